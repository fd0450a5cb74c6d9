"""Rows of one series that overlap, as pieces that do not: the finer win, and the coarser supply the rest."""

from typing import NamedTuple

import numpy as np

from hss_assets.measurements.model.fields import DAY_MS, HOUR_MS, SHORTEST_BILL_MS

_PEER_RATIO = 1.5
"""Rows whose lengths differ by less are equally fine, as months are, and the days when the clocks change."""
_TOUCH = 0.05
"""Neighbours may overlap by this share, as rows do whose clock jitters."""
_AGREEMENT = 0.01
_MOST_DATED_CREDITS = 2


class Pieces(NamedTuple):
    start: np.ndarray
    end: np.ndarray
    amount: np.ndarray
    series: np.ndarray

    def only(self, which: np.ndarray) -> "Pieces":
        return Pieces(*(column[which] for column in self))


def counted_once(
    rows: Pieces, is_power: np.ndarray, counted: Pieces | None = None
) -> tuple[Pieces, np.ndarray]:
    """Also returns the starts of the rows that disagree with those they overlap.

    An amount `is_power` if it was worked out from watts, and so shrinks with its row. What a register
    `counted` wins over all rows.
    """
    lasts = rows.end > rows.start
    is_cancelled, is_refund = _credits(rows)
    stands = lasts & ~is_cancelled & ~is_refund
    lines, is_power = _added_up(rows.only(stands), is_power[stands])
    lines = _from_the_day_after(lines, is_power)
    order = lines.start.argsort(kind="stable")
    lines, is_power = lines.only(order), is_power[order]
    length = lines.end - lines.start
    pieces, disputed = lines.only(np.empty(0, int)), [lines.start[:0]]
    if counted is not None and len(counted.start):
        pieces = _side_by_side(_joined(pieces, counted), np.zeros(len(counted.start), bool))[0]
    has_register, left = bool(len(pieces.start)), np.unique(length)
    while len(left):
        is_level = (length >= left[0]) & (length < left[0] * _PEER_RATIO)
        left = left[left >= left[0] * _PEER_RATIO]
        peers, overlapped = _side_by_side(lines.only(is_level), is_power[is_level])
        rest, contradicted = _remainders(peers, pieces)
        pieces = _joined(pieces, rest)
        disputed += [overlapped] if has_register else [overlapped, contradicted]
    return _joined(pieces, rows.only(~lasts | is_refund)), np.sort(np.concatenate(disputed))


def tariffs_added_up(rows: Pieces, is_power: np.ndarray, tariff: np.ndarray) -> tuple[Pieces, np.ndarray]:
    """Tariffs run side by side, each with its own periods. Their rows become one for each stretch of time."""
    named = np.unique(tariff[tariff > 0])
    if len(named) < 2:
        return rows, is_power
    each = [counted_once(rows.only(tariff == n), is_power[tariff == n])[0] for n in named]
    parts = Pieces(*map(np.concatenate, zip(*each, strict=True)))
    edges = np.unique(np.concatenate([parts.start, parts.end]))
    first, last = edges.searchsorted(parts.start), edges.searchsorted(parts.end)
    part = np.repeat(np.arange(len(first)), last - first)
    stretch = last[part] - (np.cumsum(last - first)[part] - np.arange(len(part))).astype(int)
    share = np.diff(edges)[stretch] / (parts.end - parts.start)[part]
    stretches = Pieces(edges[stretch], edges[stretch + 1], parts.amount[part] * share, parts.series[part])
    rest = tariff == 0
    both = Pieces(*map(np.concatenate, zip(stretches, rows.only(rest), strict=True)))
    return both, np.concatenate([np.zeros(len(part), bool), is_power[rest]])


def _credits(rows: Pieces) -> tuple[np.ndarray, np.ndarray]:
    """Of credit notes whose period is no bill's: those that cancel bills, with these; and the refunds."""
    is_bill = rows.end - rows.start >= SHORTEST_BILL_MS
    is_cancelled, is_refund = np.zeros_like(is_bill), np.zeros_like(is_bill)
    if not (is_bill & (rows.amount > 0)).any():
        return is_cancelled, is_refund
    # One may be dated on the day that it was issued. A net meter has more short rows, and of both signs.
    if (~is_bill).sum() <= _MOST_DATED_CREDITS and (rows.amount[~is_bill] < 0).all():
        is_refund = ~is_bill
    for credit in np.flatnonzero(is_bill & (rows.amount < 0)):
        start, end, amount = rows.start[credit], rows.end[credit], -rows.amount[credit]
        met = (rows.start < end) & (rows.end > start) & ~is_cancelled
        same = met & (rows.start == start) & (rows.end == end)
        charges = met & ~same & is_bill & (rows.amount > 0)
        if (rows.amount[same] == amount).any() or (met & ~is_bill & (rows.amount < 0)).any():
            continue
        inside = charges & (rows.start >= start) & (rows.end <= end)
        if np.isclose(rows.amount[inside].sum(), amount):
            is_cancelled |= inside
            is_cancelled[credit] = True
        elif not (rows.amount[same] > 0).any():
            # A larger one took back bills that have since been replaced.
            is_refund[credit] = 2 * amount < rows.amount[charges].sum()
    return is_cancelled, is_refund


def _from_the_day_after(rows: Pieces, is_power: np.ndarray) -> Pieces:
    """Bills that both name the day of the reading count in full, so the later one begins when that ends."""
    is_bill = (rows.end - rows.start > SHORTEST_BILL_MS) & ~is_power
    ends = np.unique(rows.end[is_bill])
    if not len(ends):
        return rows
    end = ends.take(ends.searchsorted(rows.start + DAY_MS - HOUR_MS), mode="clip")
    shares_a_day = is_bill & (np.abs(end - rows.start - DAY_MS) <= HOUR_MS) & ~np.isin(rows.start, ends)
    return rows._replace(start=np.where(shares_a_day, end, rows.start))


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
    return rows.only(first)._replace(amount=net).only(stands), is_power[order][first][stands]


def _side_by_side(rows: Pieces, is_power: np.ndarray) -> tuple[Pieces, np.ndarray]:
    """Each of equally fine rows, in order, begins where those before it end."""
    reached = np.concatenate([rows.start[:1], np.maximum.accumulate(rows.end)[:-1]])
    start, length = np.clip(reached, rows.start, rows.end), rows.end - rows.start
    only_touches = start - rows.start <= _TOUCH * length
    amount = np.where(only_touches & ~is_power, rows.amount, rows.amount * ((rows.end - start) / length))
    return Pieces(start, rows.end, amount, rows.series).only(start < rows.end), rows.start[~only_touches]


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
    amount = np.where(is_spent, 0, rest)[row] * ((end - start) / open_ms[row])
    return Pieces(start, end, amount, rows.series[row]), rows.start[is_lost]


def _holding(pieces: Pieces, instants: np.ndarray) -> np.ndarray:
    """The piece that each instant is in, or -1."""
    place = pieces.start.searchsorted(instants, "right") - 1
    return np.where((place >= 0) & (instants < pieces.end[place]), place, -1)
