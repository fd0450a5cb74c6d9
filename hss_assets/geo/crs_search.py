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

from hss_assets.geo.crs_names import horizontal_code

Point = tuple[float, float]

# Countries use one zone far beyond its edges: Austria's eastern one reaches Vorarlberg, 5° to its west.
MARGIN_EAST_DEGREES = 8
MARGIN_NORTH_DEGREES = 2
CLOSELY = 0.05
"""The share of those margins that a system's own files need."""
_AXES = re.compile(r" \((E-N|N-E)\)$")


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


def is_borne_out(code: int, sample: Point, srid: int) -> bool:
    """Whether the point cannot be in a country's own system, and this one puts it in that country."""
    return not is_possible(sample, srid) and _lands(
        horizontal_code(code) or code, sample, srid, CLOSELY, CLOSELY
    )


@cache
def systems_named(name: str, sample: Point, srid: int) -> list[int]:
    """The one of exactly this name; else those of this datum or projection that the point fits.

    Those on the datum of `srid` come first. Of two that differ only in the order of their axes, one is given.
    """
    wanted = _folded(re.split(r"\*| \+ ", name)[0].rpartition(":")[2])
    exact = [info for info in _register() if _folded(info.name) == wanted]
    # A datum shares its name with its system of degrees, and is also written over metres.
    if exact and (exact[0].type == PJType.PROJECTED_CRS or max(map(abs, sample)) <= 360):
        return [int(exact[0].code)]
    systems: dict[str, int] = {}
    for info in _register():
        plain = _AXES.sub("", info.name)
        is_named = wanted in map(_folded, plain.split(" / "))
        if is_named and (plain == info.name or plain not in systems):
            systems[plain] = int(info.code)
    found = [code for code in systems.values() if _lands(code, sample, srid, CLOSELY, 1)]
    home = CRS.from_epsg(horizontal_code(srid) or srid).datum
    return sorted(found, key=lambda code: (code != srid, CRS.from_epsg(code).datum != home))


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

    # A system is listed once for each of its areas.
    listed = sorted(query_crs_info("EPSG", [PJType.PROJECTED_CRS, PJType.GEOGRAPHIC_2D_CRS]), key=size)
    return list({info.code: info for info in listed}.values())


def _folded(name: str) -> str:
    """People leave out the word zone, and the N of the northern hemisphere."""
    return re.sub(r"(?<=utm\d\d)n$", "", re.sub(r"[^a-z0-9+]|zone", "", name.lower()))
