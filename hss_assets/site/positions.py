"""Longitudes and latitudes as people type them."""

import re

from hss_assets.site.targets import LonLat

_DEGREES = re.compile(r"([NESW]?)\s*([+-]?\d+(?:[.,]\d*)?)\s*°?\s*([NESW]?)", re.IGNORECASE)


def place_of(east: str | None, north: str | None) -> LonLat | None:
    longitude, latitude = _degrees(east or "", "E", "W"), _degrees(north or "", "N", "S")
    if longitude is None or latitude is None or abs(longitude) > 180 or abs(latitude) > 90:
        return None
    return longitude, latitude


def _degrees(text: str, ahead: str, behind: str) -> float | None:
    """Such as `-9.17`, `9,17°` or `9.17 W`."""
    found = _DEGREES.fullmatch(text.replace("\N{MINUS SIGN}", "-"))
    if not found or (side := (found[1] + found[3]).upper()) not in ("", ahead, behind):
        return None
    degrees = float(found[2].replace(",", "."))
    return -abs(degrees) if side == behind else degrees
