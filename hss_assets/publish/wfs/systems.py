"""Coordinate systems as WFS clients name them, with the axis order that each spelling implies."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from hss_assets.geo.transformations import transformer
from hss_assets.publish.layers import Bounds, Geometry
from hss_assets.publish.wfs.protocol import invalid

WGS84 = "EPSG:4326"

_AUTHORITY_ORDER = re.compile(
    r"(?:urn:(?:x-)?ogc:def:crs:EPSG:(?:[\d.]*:)?|https?://www\.opengis\.net/def/crs/EPSG/[\d.]+/)(\d{1,9})",
    re.I,
)
_EAST_FIRST = re.compile(r"(?:EPSG:|http://www\.opengis\.net/gml/srs/epsg\.xml#)(\d{1,9})", re.I)
_CRS84 = re.compile(r"(?:.*[:/])?CRS:?84", re.I)


@dataclass(frozen=True)
class System:
    crs: str
    label: str
    """The `srsName` that says this system and this axis order."""
    north_first: bool


def urn(crs: str) -> str:
    return f"urn:ogc:def:crs:{crs.replace(':', '::')}"


def named(srs_name: str, parameter: str = "srsName") -> System:
    """A URN or an OGC address has the authority's axis order; a plain `EPSG:n` has east first."""
    name = srs_name.strip()
    if _CRS84.fullmatch(name):
        return System(WGS84, "urn:ogc:def:crs:OGC:1.3:CRS84", False)
    found = _AUTHORITY_ORDER.fullmatch(name) or _EAST_FIRST.fullmatch(name)
    crs = _parsed(f"EPSG:{found[1]}") if found else None
    if not found or crs is None or not (crs.is_projected or crs.is_geographic):
        raise invalid(parameter, f"{name} is no known system on the ground. Try {urn(WGS84)} or EPSG:3857.")
    code = f"EPSG:{found[1]}"
    if found.re is _EAST_FIRST:
        return System(code, f"http://www.opengis.net/gml/srs/epsg.xml#{found[1]}", False)
    first, second = (axis.direction for axis in crs.axis_info[:2])
    return System(code, urn(code), first in ("north", "south") and second in ("east", "west"))


def default_system(geometry: Geometry | None) -> System | None:
    """The layer's own system, or WGS 84 if no EPSG code names it. None if it has no place on Earth."""
    return _default_system(geometry.crs) if geometry and geometry.crs else None


def reprojected(shapes: np.ndarray, source: str, target: str, *, swap: bool = False) -> np.ndarray:
    """Heights stay as they are. A shape that has no place in the target becomes None."""
    if source == target and not swap:
        return shapes

    def move(points: np.ndarray) -> np.ndarray:
        x, y = points[:, 0].copy(), points[:, 1].copy()
        if source != target:
            _transformer(source, target).transform(x, y, inplace=True)
        points[:, 0], points[:, 1] = (y, x) if swap else (x, y)
        return points

    moved = shapely.transform(shapes, move, include_z=None)
    moved[~np.isfinite(shapely.bounds(moved)).all(axis=1)] = None
    return moved


def reprojected_bounds(bounds: Bounds, source: str, target: str) -> Bounds | None:
    try:
        moved = _transformer(source, target).transform_bounds(*bounds)
    except ProjError:
        return None
    return moved if all(map(math.isfinite, moved)) else None


def metres_per_unit(crs: str) -> float | None:
    """None for a system in degrees."""
    parsed = _parsed(crs)
    return parsed.axis_info[0].unit_conversion_factor if parsed and parsed.is_projected else None


@lru_cache(maxsize=256)
def _default_system(crs: str) -> System | None:
    parsed = _parsed(crs)
    if parsed is None or not (parsed.is_projected or parsed.is_geographic):
        return None
    return named(urn(crs if crs.startswith("EPSG:") else WGS84))


@lru_cache(maxsize=256)
def _parsed(crs: str) -> CRS | None:
    try:
        return CRS(crs)
    except ProjError:
        return None


@lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> Transformer:
    return transformer(CRS(source).to_2d(), CRS(target).to_2d())
