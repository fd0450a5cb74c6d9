"""What both readers make of a building, before its coordinates become arrays."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Protocol

import msgspec
import numpy as np

WALL = "WallSurface"
ROOF = "RoofSurface"
GROUND = "GroundSurface"
CEILING = "OuterCeilingSurface"
CAVITY = "CavitySurface"
SHELL_TYPES = frozenset((WALL, ROOF, GROUND))

BUILDING = "Building"
PART = "BuildingPart"
VOLUMES = frozenset((BUILDING, PART))

NO_SURFACE = -1
CODE_SPACE = "CodeSpace"
"""Ends the name of the attribute that says which list the code of a function or usage is from."""

ORPHAN = "it is a BuildingPart whose Building is not in the file"
ASTRAY = "its coordinates do not fit its CRS, so it is on no map"
NO_HEIGHT = "it has heights that its land cannot have, such as a marker for no value, so it gets none"
LAND_M = -500, 9000


class Part(msgspec.Struct, gc=False):
    """The building itself, one of its parts, or an installation such as a dormer."""

    id: str | None
    type: str
    parent: int | None
    attributes: dict[str, Any]


class Surface(msgspec.Struct, gc=False):
    id: str | None
    type: str
    attributes: dict[str, Any]
    host: int | None = None
    """For an opening, the surface that it is in."""


class Face(msgspec.Struct, gc=False):
    part: int
    surface: int
    rings: list[Any]
    """The outer ring, then the holes, each in the reader's own form."""
    id: str | None = None
    line: int = 0
    in_solid: bool = False
    is_reversed: bool = False
    is_spare: bool = False
    """From a second description of the same part. It counts only if the first lacks its type."""
    placement: tuple[int, tuple[float, ...]] | None = None
    """Of a face of a CityJSON template: the vertex that it is anchored at, and its matrix."""


class Building(msgspec.Struct, gc=False):
    id: str | None
    parts: list[Part] = msgspec.field(default_factory=list)
    surfaces: list[Surface] = msgspec.field(default_factory=list)
    faces: list[Face] = msgspec.field(default_factory=list)
    addresses: list[dict[str, Any]] = msgspec.field(default_factory=list)
    lod: str | None = None
    issues: list[str] = msgspec.field(default_factory=list)

    def note(self, issue: str) -> None:
        """For one that may come up many times, and is listed once."""
        if issue not in self.issues:
            self.issues.append(issue)


class Reader(Protocol):
    crs_names: set[str]
    """Every name of a coordinate system that the file has given so far."""
    skipped: Counter[str]
    """The city objects that are no buildings, by type."""
    follows_crs_axes: bool
    """Whether the format orders coordinates as their CRS does, and not always east first."""

    def buildings(self) -> Iterator[Building]: ...

    def coordinates(self, buildings: Sequence[Building]) -> tuple[np.ndarray, np.ndarray]:
        """The (n, 3) points and the ring sizes of the buildings yielded since the last call."""


_Offer = tuple[str, int | None, frozenset[float]]
"""A part's type, its parent, and the levels that it has."""


def choose_levels(
    parts: Sequence[Part], levels: Sequence[Iterable[float]], wanted: int
) -> tuple[Sequence[float | None], str | None]:
    """The level of detail to read of each part, and the building's as people write it, such as 2 or 2.2.

    It is the wanted one, else the nearest that the file has. A part that lacks the building's level
    falls back to its own best, unless that would describe the same volume twice.
    """
    offers = [(part.type, part.parent, frozenset(held)) for part, held in zip(parts, levels, strict=True)]
    return _chosen(tuple(offers), wanted)


@lru_cache(256)
def _chosen(offers: tuple[_Offer, ...], wanted: int) -> tuple[Sequence[float | None], str | None]:
    """Cached, since most buildings of a file offer the same."""

    def rank(level: float) -> tuple[bool, bool, float]:
        is_above = level >= wanted + 1
        return level >= 1, not is_above, -level if is_above else level

    offered = [level for kind, _, held in offers if kind in VOLUMES for level in held]
    offered = offered or [level for _, _, held in offers for level in held]
    if not offered:
        return (None,) * len(offers), None
    best = max(offered, key=rank)
    chosen = [
        max((level for level in held if int(level) == int(best)), default=None) for _, _, held in offers
    ]
    parents = {parent for kind, parent, _ in offers if kind == PART}
    for index, (kind, parent, held) in enumerate(offers):
        if chosen[index] is None and kind == PART and index not in parents:
            is_covered = parent is not None and chosen[parent] is not None
            if not is_covered:
                chosen[index] = max((level for level in held if level >= 1), key=rank, default=None)
    used = [
        (offer[0] in VOLUMES, level) for offer, level in zip(offers, chosen, strict=True) if level is not None
    ]
    return tuple(chosen), f"{max(used)[1]:g}"
