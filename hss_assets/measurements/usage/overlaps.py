"""Rows of one series that overlap, as pieces that do not: the finer win, and the coarser supply the rest."""

from typing import NamedTuple

import numpy as np

_PEER_RATIO = 1.5
"""Rows whose lengths differ by less are equally fine, as months are, and the days when the clocks change."""
_TOUCH = 0.05
"""Neighbours may overlap by this share, as bills do that both name the day of the reading."""
_AGREEMENT = 0.01


class Pieces(NamedTuple):
    start: np.ndarray
    end: np.ndarray
    amount: np.ndarray

    def only(self, which: np.ndarray) -> "Pieces":
        return Pieces(*(column[which] for column in self))


def counted_once(rows: Pieces, is_power: np.ndarray) -> tuple[Pieces, np.ndarray]:
    """Also returns the starts of the rows that disagree with those they overlap.

    An amount `is_power` if it was worked out from watts, and so shrinks with its row.
    """
    lasts = rows.end > rows.start
    lines, is_power = _added_up(rows.only(lasts), is_power[lasts])
    length = lines.end - lines.start
    pieces, disputed = lines.only(np.empty(0, int)), [lines.start[:0]]
    left = np.unique(length)
    while len(left):
        is_level = (length >= left[0]) & (length < left[0] * _PEER_RATIO)
        left = left[left >= left[0] * _PEER_RATIO]
        peers, overlapped = _side_by_side(lines.only(is_level), is_power[is_level])
        rest, contradicted = _remainders(peers, pieces)
        pieces = _joined(pieces, rest)
        disputed += [overlapped, contradicted]
    return _joined(pieces, rows.only(~lasts)), np.sort(np.concatenate(disputed))


def _joined(one: Pieces, other: Pieces) -> Pieces:
    both = Pieces(*map(np.concatenate, zip(one, other, strict=True)))
    return both.only(both.start.argsort(kind="stable"))


def _added_up(rows: Pieces, is_power: np.ndarray) -> tuple[Pieces, np.ndarray]:
    """Lines for one period are parts of it. One that was credited in full says nothing of that period."""
    if not len(is_power):
        return rows, is_power
    order = np.lexsort((rows.amount, -rows.end, rows.start))
    rows = rows.only(order)
    first = np.flatnonzero(np.concatenate([[True], (np.diff(rows.start) != 0) | (np.diff(rows.end) != 0)]))
    net, gross = (np.add.reduceat(amount, first) for amount in (rows.amount, np.abs(rows.amount)))
    stands = np.abs(net) >= 1e-9 * gross
    return Pieces(rows.start[first], rows.end[first], net).only(stands), is_power[order][first][stands]


def _side_by_side(rows: Pieces, is_power: np.ndarray) -> tuple[Pieces, np.ndarray]:
    """Each of equally fine rows, in order, begins where those before it end."""
    reached = np.concatenate([rows.start[:1], np.maximum.accumulate(rows.end)[:-1]])
    start, length = np.clip(reached, rows.start, rows.end), rows.end - rows.start
    only_touches = start - rows.start <= _TOUCH * length
    amount = np.where(only_touches & ~is_power, rows.amount, rows.amount * ((rows.end - start) / length))
    return Pieces(start, rows.end, amount).only(start < rows.end), rows.start[~only_touches]


def _remainders(rows: Pieces, finer: Pieces) -> tuple[Pieces, np.ndarray]:
    """What the finer pieces leave of each row, spread over the time that they leave."""
    if not len(finer.start):
        return rows, rows.start[:0]
    edges = np.unique(np.concatenate([rows.start, rows.end, finer.start, finer.end]))
    start, end = edges[:-1], edges[1:]
    row, piece = (_holding(pieces, start) for pieces in (rows, finer))
    start, end, row, piece = (column[row >= 0] for column in (start, end, row, piece))
    is_open, count = piece < 0, len(rows.start)
    taken = np.where(is_open, 0, (finer.amount / (finer.end - finer.start))[piece] * (end - start))
    rest = rows.amount - np.bincount(row, taken, count)
    open_ms = np.bincount(row, is_open * (end - start), count)
    # Only where the finer rows go both ways, as a net meter's do, can the rest be of the other sign.
    is_spent = (rest * rows.amount <= 0) & (np.bincount(row, taken * rows.amount[row] < 0, count) == 0)
    is_lost = (is_spent | (open_ms == 0)) & (np.abs(rest) > _AGREEMENT * np.abs(rows.amount))
    start, end, row = start[is_open], end[is_open], row[is_open]
    return Pieces(start, end, np.where(is_spent, 0, rest)[row] * ((end - start) / open_ms[row])), rows.start[
        is_lost
    ]


def _holding(pieces: Pieces, instants: np.ndarray) -> np.ndarray:
    """The piece that each instant is in, or -1."""
    place = pieces.start.searchsorted(instants, "right") - 1
    return np.where((place >= 0) & (instants < pieces.end[place]), place, -1)
