"""How the walls of two models meet when they are laid over one another in their own coordinates."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

Meeting = Literal["clashing", "clear", "interlocking"]

_CLASSES = "^Ifc(Wall|CurtainWall|Plate)"
_TOUCHING_M = 0.005
_SHARED_HEIGHT_M = 0.5
_CLASH_M2 = 0.002
_MOST_CLASHING = 0.25
_MOST_COMPARED = 100
_TURNS = (np.arange(16) + 0.5) / 16 * 2 * np.pi
_PUSHES_M = 0.05 * np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])
# Joints on one side stop eight pushes, and those in a corner twelve. Opposite ones stop all but two at most.
_WEDGED = 14


@dataclass(frozen=True)
class Walls:
    plans: np.ndarray  # shapely geometries
    bottoms_m: np.ndarray
    tops_m: np.ndarray
    has_windows: bool


def find_walls(elements: pa.Table, boxes_m: np.ndarray) -> Walls:
    walls, windows = (
        np.flatnonzero(pc.match_substring_regex(elements["class"], classes).fill_null(False).to_numpy())
        for classes in (_CLASSES, "^IfcWindow")
    )
    plans = shapely.from_wkb(elements["footprint"].to_numpy()[walls])
    return Walls(plans, boxes_m[0, walls, 2], boxes_m[1, walls, 2], bool(len(windows)))


def meeting_of(a: Walls, b: Walls) -> Meeting:
    """Two designs often touch along an axis by chance, but only parts of one are wedged in one another."""
    step = len(a.plans) // _MOST_COMPARED + 1
    rows, others = shapely.STRtree(b.plans).query(a.plans[::step], "dwithin", _TOUCHING_M)
    rows = rows * step
    shared_m = np.minimum(a.tops_m[rows], b.tops_m[others]) - np.maximum(
        a.bottoms_m[rows], b.bottoms_m[others]
    )
    rows, others = rows[shared_m > _SHARED_HEIGHT_M], others[shared_m > _SHARED_HEIGHT_M]
    shared_m2 = shapely.area(shapely.intersection(a.plans[rows], b.plans[others]))
    clashing = np.unique(rows[shared_m2 > _CLASH_M2])
    if len(clashing) > _MOST_CLASHING * len(np.unique(rows)):
        return "clashing"
    joints = ~np.isin(rows, clashing)
    ours, theirs = a.plans[rows[joints]], b.plans[others[joints]]

    def is_stopped(push_m: np.ndarray) -> bool:
        pushed = shapely.transform(ours, partial(np.add, push_m))
        return bool((shapely.area(shapely.intersection(pushed, theirs)) > shared_m2[joints] + 1e-4).any())

    return "interlocking" if sum(map(is_stopped, _PUSHES_M)) >= _WEDGED else "clear"
