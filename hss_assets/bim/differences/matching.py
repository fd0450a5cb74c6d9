"""Which row of one revision is which row of another.

A GlobalId settles it. Where an exporter has issued new ones, class, shape and place do, but only for an
element that has one candidate and is that one's only candidate.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import shapely

from hss_assets.bim.differences.sides import Side

_NEAR_M = 0.01
_AREA_SHARE = 0.02
# A wall whose door has moved a little is still that wall.
_MOMENT_SHARE = 0.005
# A view from aslant, in which what stands above another does not hide it.
_ASLANT = np.array([[1, 0], [0, 1], [0.37, 0.61]])
_MOST_COINCIDENT = 64

Key = Callable[[Side, int], Hashable | None]


def match(old: Side, new: Side) -> np.ndarray:
    """For each new row the old one, or -1."""
    partners = np.full(len(new), -1)
    if not (len(old) and len(new)):
        return partners

    def free() -> tuple[np.ndarray, np.ndarray]:
        return np.setdiff1d(np.arange(len(old)), partners), np.flatnonzero(partners < 0)

    def by_key(key: Key, *, in_order: bool = False) -> None:
        ours, theirs = (_grouped(side, rows, key) for side, rows in zip((old, new), free(), strict=True))
        for value in ours.keys() & theirs.keys():
            if in_order or len(ours[value]) == len(theirs[value]) == 1:
                for before, after in zip(ours[value], theirs[value], strict=False):
                    partners[after] = before

    by_key(_id_and_file)
    by_key(_id)
    # On the Earth, and then as drawn, for a model that was placed anew.
    for on_earth in (True, False):
        before, after = _by_shape(old, new, *free(), on_earth=on_earth)
        partners[after] = before
    by_key(_id_and_name, in_order=True)
    by_key(_id, in_order=True)
    by_key(_telling_name)
    return partners


def _id(side: Side, row: int) -> Any:
    """A part of a plant model may have only a name."""
    return side.texts("global_id")[row] or ("name", side.texts("name")[row])


def _id_and_file(side: Side, row: int) -> Any:
    return _id(side, row), side.files[side.file_rows[row]]


def _id_and_name(side: Side, row: int) -> Any:
    return _id(side, row), side.texts("name")[row]


def _telling_name(side: Side, row: int) -> Any:
    """A room's number tells which it is, and so does the name of what has no shape. A wall's does not."""
    name, kind = side.texts("name")[row], side.texts("class")[row]
    tells = kind == "IfcSpace" or not side.has_shape[row]
    return (kind, name, side.texts("storey")[row]) if name and tells else None


def _grouped(side: Side, rows: np.ndarray, key: Key) -> dict[Hashable, list[int]]:
    groups = defaultdict(list)
    for row in rows.tolist():
        groups[key(side, row)].append(row)
    groups.pop(None, None)
    return groups


def _by_shape(
    old: Side, new: Side, ours: np.ndarray, theirs: np.ndarray, *, on_earth: bool
) -> tuple[np.ndarray, np.ndarray]:
    if not (len(ours) and len(theirs)):
        return ours[:0], theirs[:0]
    ours, theirs = _worth_trying(old, ours), _worth_trying(new, theirs)
    here, there = (side.on_earth[0] if on_earth else side.centre for side in (old, new))
    tree = shapely.STRtree(shapely.points(here[ours] @ _ASLANT))
    found = tree.query(shapely.points(there[theirs] @ _ASLANT), "dwithin", 4 * _NEAR_M)
    a, b = ours[found[1]], theirs[found[0]]
    classes = [np.array(side.texts("class"), object) for side in (old, new)]
    spreads = [side.spread_on_earth if on_earth else side.spreads[1] for side in (old, new)]
    same_box = np.abs(old.size[a] - new.size[b]).max(axis=1) <= _NEAR_M
    is_turned = on_earth & (np.abs(old.on_earth[2][a] - new.on_earth[2][b]).max(axis=(1, 2)) > 1e-4)
    centroids = [side.on_earth[1] if on_earth else side.centroid for side in (old, new)]
    slack_m = np.maximum(_NEAR_M, _MOMENT_SHARE * old.size[a].max(axis=1))
    alike = (
        (classes[0][a] == classes[1][b])
        & (old.has_shape[a] == new.has_shape[b])
        & (np.linalg.norm(here[a] - there[b], axis=1) <= _NEAR_M)
        & (same_box | (is_turned & old.has_shape[a]))
        & (np.abs(spreads[0][a] - spreads[1][b]).max(axis=(1, 2)) <= slack_m)
        & ~(np.linalg.norm(centroids[0][a] - centroids[1][b], axis=1) > slack_m)
        & ~(np.abs(old.area[a] - new.area[b]) > _AREA_SHARE * old.area[a])
    )
    a, b = a[alike], b[alike]
    alone = (np.bincount(a)[a] == 1) & (np.bincount(b)[b] == 1)
    return a[alone], b[alone]


def _worth_trying(side: Side, rows: np.ndarray) -> np.ndarray:
    """Not a heap of elements in one spot, each of which would be tried against all the others."""
    rows = rows[np.isfinite(side.centre[rows]).all(axis=1)]
    spots = list(map(tuple, np.round(side.centre[rows] / _NEAR_M).tolist()))
    counts = Counter(spots)
    return rows[np.array([counts[spot] <= _MOST_COINCIDENT for spot in spots], bool)]
