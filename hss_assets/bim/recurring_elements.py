"""Elements that recur in another model, known by their class and box, since GlobalIds may all be new."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from hss_assets.bim.model_cache import CachedModel
from hss_assets.bim.placement.frame import Frame

_CELL_M = 0.02
# So that no round length lies on the edge of a cell, where the least noise would decide.
_CELL_OFFSET = 0.381966
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_NUDGE_M = 1.0
_LEAST_OVERLAP = 0.1
_VOTERS, _MOST_VOTES, _SHIFTS_TRIED = 64, 200_000, 3


@dataclass(frozen=True)
class Boxes:
    """Of a model's drawn elements."""

    labels: np.ndarray  # a number for each one's class or name
    sizes_m: np.ndarray  # along the model's axes
    centres_m: np.ndarray  # Earth-centred
    axes: np.ndarray  # a row for each of the model's, Earth-centred

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def kinds(self) -> np.ndarray:
        return _keys(self.labels, self.sizes_m)

    @property
    def bounds_m(self) -> tuple[np.ndarray, np.ndarray]:
        reaches_m = self.sizes_m.max(axis=1, keepdims=True) / 2
        return (self.centres_m - reaches_m).min(axis=0), (self.centres_m + reaches_m).max(axis=0)

    def sample(self, count: int) -> "Boxes":
        rows = np.linspace(0, len(self) - 1, min(count, len(self))).astype(int)
        return Boxes(self.labels[rows], self.sizes_m[rows], self.centres_m[rows], self.axes)


def boxes_of(model: CachedModel, frame: Frame, label: str = "class") -> Boxes:
    low, high = model.boxes_m()
    drawn = ~np.isnan(low[:, 0])
    texts = pc.dictionary_encode(model.elements()[label].fill_null("").combine_chunks())
    numbers = np.array([zlib.crc32(text.encode()) for text in texts.dictionary.to_pylist()], np.uint64)
    tripod = model.summary.centre_m + np.vstack([np.zeros(3), np.eye(3)])
    points = frame.to_ecef(np.vstack([tripod, (low + high)[drawn] / 2]), None)
    labels = numbers[texts.indices.to_numpy()[drawn]]
    return Boxes(labels, (high - low)[drawn], points[4:], points[1:4] - points[0])


def count_twins(a: Boxes, b: Boxes) -> int:
    """How many elements of `a` recur in `b`, all shifted alike, and so little that both cannot be built."""
    rows = np.flatnonzero(np.isin(a.kinds, b.kinds))
    if not len(rows):
        return 0
    kinds, sizes_m, origin = a.kinds[rows], a.sizes_m[rows] + _CELL_M, a.centres_m[0]
    ours, theirs = ((centres - origin) @ a.axes.T for centres in (a.centres_m[rows], b.centres_m))
    taken, totals = np.unique(_keys(b.kinds, theirs), return_counts=True), [0]
    for shift_m in (np.zeros(3), *_likely_shifts(kinds, ours, b.kinds, theirs)):
        keys, firsts, counts = np.unique(_keys(kinds, ours + shift_m), return_index=True, return_counts=True)
        _, here, there = np.intersect1d(keys, taken[0], assume_unique=True, return_indices=True)
        if len(here) and _collide(ours[firsts[here]], sizes_m[firsts[here]], shift_m):
            totals.append(int(np.minimum(counts[here], taken[1][there]).sum()))
    return max(totals)


def _likely_shifts(
    our_kinds: np.ndarray, ours: np.ndarray, their_kinds: np.ndarray, theirs: np.ndarray
) -> list[np.ndarray]:
    """Elements of rare kinds vote, each for the way to every element that is like it."""
    order = np.argsort(their_kinds, kind="stable")
    starts, ends = (np.searchsorted(their_kinds[order], our_kinds, side) for side in ("left", "right"))
    rarer_half = np.argsort(ends - starts, kind="stable")[: max(len(ours) // 2, _VOTERS)]
    voters = rarer_half[:: len(rarer_half) // (_VOTERS + 1) + 1]
    voters = voters[: np.searchsorted(np.cumsum((ends - starts)[voters]), _MOST_VOTES) + 1]
    shifts_m = np.concatenate([theirs[order[starts[row] : ends[row]]] - ours[row] for row in voters])
    cells = _keys(np.zeros(len(shifts_m), np.uint64), shifts_m)
    _, firsts, votes = np.unique(cells, return_index=True, return_counts=True)
    ranked = firsts[np.lexsort((np.linalg.norm(shifts_m[firsts], axis=1), -votes))]
    return [np.median(shifts_m[cells == cells[first]], axis=0) for first in ranked[:_SHIFTS_TRIED]]


def _collide(centres_m: np.ndarray, sizes_m: np.ndarray, shift_m: np.ndarray) -> bool:
    """The next house of a terrace is a whole house away, and a return pipe runs clear of its flow."""
    length_m = np.linalg.norm(shift_m)
    is_near = length_m <= _NUDGE_M or length_m < np.ptp(centres_m @ shift_m) / length_m / 2
    shared_m3 = np.maximum(sizes_m - np.abs(shift_m), 0).prod(axis=1).sum()
    return bool(is_near and shared_m3 > _LEAST_OVERLAP * sizes_m.prod(axis=1).sum())


def _keys(labels: np.ndarray, lengths_m: np.ndarray) -> np.ndarray:
    keys = labels
    for cells in np.floor(lengths_m / _CELL_M + _CELL_OFFSET).astype(np.int64).view(np.uint64).T:
        keys = (keys ^ keys >> np.uint64(29)) * _MIXER + cells
    return keys
