"""One name for each floor of a building, whatever its disciplines call it."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# More than a slab and its finishes are thick, and less than half a storey.
_SAME_FLOOR_M = 0.75
_ON_THE_FLOOR_M = 0.05


@dataclass(frozen=True)
class Storey:
    file: str
    building: int
    name: str | None
    elevation_m: float
    height_m: float
    """In the frame that the files share. NaN if its own has no place there."""

    def distance_m(self, other: "Storey") -> float:
        apart = abs(self.height_m - other.height_m)
        return abs(self.elevation_m - other.elevation_m) if math.isnan(apart) else apart


def name_levels(storeys: Sequence[Storey]) -> list[str | None]:
    """A storey joins the nearest level that an earlier file has founded, or else founds one."""
    founded: dict[int, list[int]] = defaultdict(list)
    founders = []
    for number, storey in enumerate(storeys):
        known = founded[storey.building]
        near = [(rank, other) for other in known if (rank := _rank(storey, storeys[other]))]
        founders.append(min(near)[1] if near else number)
        if not near:
            known.append(number)
    names: dict[int, str | None] = {}
    for known in founded.values():
        names |= dict(zip(known, _distinct_names([storeys[number] for number in known]), strict=True))
    return [names[founder] for founder in founders]


def storeys_at(
    storeys: Sequence[Storey], buildings: np.ndarray, floors_m: np.ndarray, heights_m: np.ndarray
) -> np.ndarray:
    """Each one's storey in its building: at the height of its own floor, or else below it; or -1."""
    found = np.full(len(buildings), -1)
    for building in np.unique(buildings[buildings >= 0]).tolist():
        own = [row for row, one in enumerate(storeys) if one.building == building]
        if not (own := [row for row in own if not math.isnan(storeys[row].height_m)]):
            continue
        rows, levels_m = np.flatnonzero(buildings == building), [storeys[row].height_m for row in own]
        apart = np.abs(floors_m[rows, None] - levels_m)
        above = heights_m[rows, None] - levels_m
        above = np.where(above > -_ON_THE_FLOOR_M, above, np.inf)
        found[rows] = np.select(
            [apart.min(axis=1) < _SAME_FLOOR_M, above.min(axis=1) < np.inf],
            [np.take(own, apart.argmin(axis=1)), np.take(own, above.argmin(axis=1))],
            -1,
        )
    return found


def _rank(storey: Storey, level: Storey) -> tuple[bool, float] | None:
    """None if they are two floors. The storeys of one file are, unless they have one name too."""
    apart, has_its_name = storey.distance_m(level), storey.name == level.name
    is_stated_alike = has_its_name and not abs(storey.elevation_m - level.elevation_m) > _SAME_FLOOR_M
    is_near = apart < _SAME_FLOOR_M or (is_stated_alike and (storey.file != level.file or math.isnan(apart)))
    if not is_near or (storey.file == level.file and not has_its_name):
        return None
    return not has_its_name, 0.0 if math.isnan(apart) else apart


def _distinct_names(levels: list[Storey]) -> list[str | None]:
    counts = Counter(level.name for level in levels)
    seen: Counter[str | None] = Counter()
    names = []
    for level in levels:
        name = level.name
        if not (name and counts[name] == 1) and not math.isnan(level.elevation_m):
            name = f"{name} ({level.elevation_m:+.2f} m)" if name else f"{level.elevation_m:+.2f} m"
        seen[name] += 1
        names.append(f"{name} ({seen[name]})" if name and seen[name] > 1 else name)
    return names
