"""A frame: the way from a model's own coordinates to the Earth."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hss_assets.bim.georeference import Georeference, Point
from hss_assets.bim.model import Content
from hss_assets.bim.placement.walls import Walls
from hss_assets.geo import heights
from hss_assets.geo.crs import LonLat, MapSystem, level_plane_at, map_system

_EARTH_RADIUS_M = 6_371_000
# National grids stay within a part in a thousand. Web Mercator is out by 0.7 % even on the equator.
_MOST_DISTORTION = 0.005


@dataclass(frozen=True)
class Subject:
    """A model to be placed."""

    file: str
    georeference: Georeference
    centre_m: Point  # of its elements; a stray one far away does not move it
    low_m: Point
    high_m: Point
    content: Content | None = None
    read_walls: Callable[[], Walls] | None = field(default=None, compare=False)

    @property
    def anchor_m(self) -> Point:
        """The point that stays put when map coordinates are corrected: the site's origin, if it is near."""
        origin = self.georeference.site_axes.origin_m
        return origin if math.dist(origin[:2], self.centre_m[:2]) < 1_000 else self.centre_m


@dataclass(frozen=True)
class Frame:
    """The model's point `pivot_m` stands at `position`, and the model is scaled and turned about it."""

    crs: str
    position: Point  # east and north in the unit of `crs`, and the height in metres
    pivot_m: Point = (0.0, 0.0, 0.0)
    rotation_deg: float = 0.0  # anticlockwise
    scale: Point = (1.0, 1.0, 1.0)
    above_sea_level: bool = True

    @property
    def system(self) -> MapSystem:
        return map_system(self.crs)

    def to_map(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = ((points[..., :2] - self.pivot_m[:2]) * self.scale[:2] / self.system.unit_m).T
        cos, sin = math.cos(math.radians(self.rotation_deg)), math.sin(math.radians(self.rotation_deg))
        return self.position[0] + cos * x - sin * y, self.position[1] + sin * x + cos * y

    def to_lonlat(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack(self.system.to_lonlat(*self.to_map(points)))

    def to_ecef(self, points: np.ndarray, geoid_grid: Path | None) -> np.ndarray:
        longitudes, latitudes, heights_m = self.to_geodetic(points, geoid_grid).T
        return heights.to_ecef(longitudes, latitudes, heights_m, None)

    def to_geodetic(self, points: np.ndarray, geoid_grid: Path | None) -> np.ndarray:
        """Longitudes, latitudes and heights above the ellipsoid."""
        longitudes, latitudes = self.to_lonlat(points).T
        heights_m = self.position[2] + (points[:, 2] - self.pivot_m[2]) * self.scale[2]
        if geoid_grid and self.above_sea_level:
            heights_m = heights_m + heights.geoid_heights_m(geoid_grid, longitudes, latitudes)
        return np.column_stack([longitudes, latitudes, heights_m])

    def height_m(self, point: Point) -> float:
        return self.position[2] + (point[2] - self.pivot_m[2]) * self.scale[2]

    def on_map(self, point: Point) -> tuple[float, float]:
        x, y = self.to_map(np.array(point))
        return float(x), float(y)

    def locate(self, point: Point) -> LonLat | None:
        return self.system.locate(*self.on_map(point))

    def covers(self, point: Point) -> bool:
        return self.system.covers(*self.on_map(point))

    def raised(self, height_m: float) -> "Frame":
        return replace(self, position=(*self.position[:2], self.position[2] + height_m))

    def at_true_size(self, anchor_m: Point) -> "Frame":
        """Where the map would stretch the model, a level frame that agrees with this one at the anchor."""
        at = self.on_map(anchor_m)
        place = self.system.locate(*at)
        if place is None or not (self.system.is_geographic or self.system.distortion(*at) > _MOST_DISTORTION):
            return self
        height_m = self.position[2] + anchor_m[2] - self.pivot_m[2]
        level = level_frame(place, height_m, anchor_m, self.rotation_deg + self.system.grid_north_deg(*at))
        return replace(level, above_sea_level=self.above_sea_level)


def map_frame(system: MapSystem, position: Point, pivot_m: Point = (0.0, 0.0, 0.0), **more: Any) -> Frame:
    """Its heights count from where the system's do."""
    return Frame(
        system.definition, position, pivot_m, above_sea_level=not system.has_ellipsoidal_heights, **more
    )


def level_frame(place: LonLat, height_m: float, pivot_m: Point, rotation_deg: float) -> Frame:
    # The map lies on the ellipsoid, and would spread what stands above it.
    scale = _EARTH_RADIUS_M / (_EARTH_RADIUS_M + height_m)
    return Frame(level_plane_at(*place), (0.0, 0.0, height_m), pivot_m, rotation_deg, (scale, scale, 1.0))


@dataclass(frozen=True)
class Placement:
    frame: Frame
    method: str  # for people, such as "map conversion, ETRS89 / UTM zone 32N"
    is_known: bool = True  # or else the place is made up, since tiles must stand somewhere
