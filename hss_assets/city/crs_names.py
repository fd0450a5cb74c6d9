"""The names that city files give to coordinate systems."""

import re
from functools import cache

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
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        crs = CRS.from_epsg(code)
    except CRSError:
        return None
    flat = crs.sub_crs_list[0] if crs.is_compound else crs
    if not (flat.is_projected or flat.is_geographic):
        return None
    return (flat.to_2d().to_epsg() or code) if len(crs.axis_info) > 2 else code


def is_same_system(code: int, other: int) -> bool:
    if code == other:
        return True
    flat = horizontal_code(code)
    return flat is not None and flat == horizontal_code(other)
