"""Finding a coordinate system in EPSG's register by a plain name, or by the coordinates that are in it."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

from pyproj import CRS, Transformer
from pyproj.database import CRSInfo, query_crs_info
from pyproj.enums import PJType
from pyproj.exceptions import ProjError

from hss_assets.city.crs_names import horizontal_code

Point = tuple[float, float]

# Countries use one zone far beyond its edges: Austria's eastern one reaches Vorarlberg, 5° to its west.
MARGIN_EAST_DEGREES = 8
MARGIN_NORTH_DEGREES = 2
CLOSELY = 0.05
"""The share of those margins that a system's own files need."""


def is_within(area: Any, longitude: float, latitude: float, margin: float) -> bool:
    """`area` is a system's area of use, which pyproj's stubs give two types."""
    if area is None:
        return True
    width = (area.east - area.west) % 360 or 360
    east, north = margin * MARGIN_EAST_DEGREES, margin * MARGIN_NORTH_DEGREES
    return (
        abs(longitude) <= 360
        and (longitude - area.west + east) % 360 <= width + 2 * east
        and area.south - north <= latitude <= area.north + north
    )


def is_possible(sample: Point, srid: int) -> bool:
    """Whether the point can be in a country's own system."""
    return _lands(horizontal_code(srid) or srid, sample, srid, 1, 1)


def systems_named(name: str, sample: Point, srid: int) -> list[int]:
    """Those of this name, datum or projection that put the point in their area, and near that of `srid`."""
    wanted = _folded(name.partition("*")[0].rpartition(":")[2])
    return [
        int(info.code)
        for info in _register()
        if wanted in map(_folded, (info.name, *info.name.split(" / ")))
        and _lands(int(info.code), sample, srid, CLOSELY, 1)
    ]


@cache
def systems_fitting(sample: Point, srid: int) -> list[int]:
    """A few that put the point in their own area and in that of `srid`, the most local first."""
    return list(islice(_fitting(sample, srid), 3))


def _fitting(sample: Point, srid: int) -> Iterator[int]:
    home = _area_of(srid)
    for info in _register():
        area = info.area_of_use
        is_near = not (home and area) or (
            area.west <= home.east
            and area.east >= home.west
            and area.south <= home.north
            and area.north >= home.south
        )
        if is_near and _lands(int(info.code), sample, srid, CLOSELY, 0):
            yield int(info.code)


def _lands(code: int, sample: Point, srid: int, own_margin: float, margin: float) -> bool:
    crs = CRS.from_epsg(code)
    try:
        to_degrees = Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
    except ProjError:
        return False
    orders = (sample, sample[::-1]) if crs.axis_info[0].direction == "north" else (sample,)
    places = [to_degrees.transform(*point) for point in orders]
    if crs.prime_meridian and crs.prime_meridian.longitude:
        places = [Transformer.from_crs(crs, 4326, always_xy=True).transform(*point) for point in orders]
    return any(
        is_within(crs.area_of_use, *place, own_margin) and is_within(_area_of(srid), *place, margin)
        for place in places
    )


@cache
def _area_of(srid: int) -> Any:
    return CRS.from_epsg(horizontal_code(srid) or srid).area_of_use


@cache
def _register() -> list[CRSInfo]:
    def size(info: CRSInfo) -> float:
        area = info.area_of_use
        return ((area.east - area.west) % 360 or 360) * (area.north - area.south) if area else 360 * 180

    return sorted(query_crs_info("EPSG", [PJType.PROJECTED_CRS, PJType.GEOGRAPHIC_2D_CRS]), key=size)


def _folded(name: str) -> str:
    return re.sub(r"[^a-z0-9+]", "", name.lower())
