"""The names that city files give to coordinate systems."""

import re
from functools import cache
from typing import TYPE_CHECKING

from hss_assets.geo.terrain.local_zeros import LOCAL_ZEROS

if TYPE_CHECKING:
    from pyproj import CRS

_EPSG = re.compile(r"EPSG(?:\.xml#|[:/ ]+(?:\d{1,2}(?:\.\d+)*[:/])?)(\d{4,6})(?!\d)", re.IGNORECASE)
_NAMED = {
    "etrs89_utm32": 25832,
    "etrs89_utm33": 25833,
    "de_dhdn_3gk2": 31466,
    "de_dhdn_3gk3": 31467,
    "de_dhdn_3gk4": 31468,
    "de_dhdn_3gk5": 31469,
    "crs84": 4326,
}

HeightDatum = str
"""`ellipsoid`, `sea`, or a key of `LOCAL_ZEROS`."""


def epsg_code(name: str) -> int | None:
    """The EPSG code in a URN, URL or short name; of a compound name, the first."""
    name = name.strip()
    if re.fullmatch(r"[0-9]{4,6}", name):
        return int(name)
    if found := _EPSG.search(name):
        return int(found[1])
    return next((code for word, code in _NAMED.items() if word in name.lower()), None)


@cache
def horizontal_code(code: int) -> int | None:
    """A code without its heights, such as 28992 for 7415; None unless EPSG has it as a place on a map."""
    if (crs := _registered(code)) is None:
        return None
    flat = crs.sub_crs_list[0] if crs.is_compound else crs
    if not (flat.is_projected or flat.is_geographic):
        return None
    return (flat.to_2d().to_epsg() or code) if len(crs.axis_info) > 2 else code


def height_datum(name: str | None, given: int | None = None) -> HeightDatum | None:
    """What heights count from, if a CRS says so. A flat `given` one keeps those of its like."""
    name = (name or "").strip()
    if given and (_datum_of(given) or not is_same_system(given, epsg_code(name) or given)):
        return _datum_of(given)
    if re.search(r"(_h|-h|crs84h)$", name, re.IGNORECASE):
        return "ellipsoid"
    codes = [*_EPSG.findall(name), *re.findall(r"(?:^|\+)(\d{4,6})$", name)]
    # The AdV's names give the system of heights after a star.
    return next(filter(None, (_datum_of(int(code)) for code in codes)), "sea" if "*" in name else None)


@cache
def _datum_of(code: int) -> HeightDatum | None:
    if (crs := _registered(code)) is None:
        return None
    if crs.is_vertical:
        heights = crs.sub_crs_list[-1] if crs.is_compound else crs
        name = f"EPSG:{heights.to_epsg()}"
        return name if name in LOCAL_ZEROS else "sea"
    return "ellipsoid" if len(crs.axis_info) > 2 else None


def is_same_system(code: int, other: int) -> bool:
    if code == other:
        return True
    flat = horizontal_code(code)
    return flat is not None and flat == horizontal_code(other)


def _registered(code: int) -> "CRS | None":
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        return CRS.from_epsg(code)
    except CRSError:
        return None
