"""The best way between two coordinate systems that the installed datum grids allow, and its accuracy."""

import warnings
from dataclasses import dataclass
from functools import lru_cache

from pyproj import CRS, Transformer, datadir
from pyproj.exceptions import ProjError
from pyproj.transformer import TransformerGroup

from hss_assets.geo.settings import grid_folders

WGS84 = CRS.from_epsg(4326)

_LIKE_WGS84 = (4258, 4171)
"""ETRS89 and RGF93, which PROJ takes for WGS 84 unchanged. Many national grids lead only to one of these."""
_LIKE_WGS84_ACCURACY_M = 1.0
_NOT_A_SHIFT = ("axis order change", "null geographic offset")

# pyproj's wheel looks only in a folder of its own, which has no grid.
for _folder in grid_folders():
    datadir.append_data_dir(_folder)


@dataclass(frozen=True)
class Transformation:
    """What is done to a point at one place."""

    name: str
    accuracy_m: float | None
    """As its authority states it."""
    is_guess: bool
    """PROJ knows no shift between the datums there, and applies none. That can cost hundreds of metres."""

    def summary(self) -> dict[str, object]:
        return {"name": self.name, "accuracy_m": self.accuracy_m}


@lru_cache(maxsize=128)
def transformer(source: CRS | str | int, target: CRS | str | int) -> Transformer:
    """East first. It chooses its way for each point."""
    return Transformer.from_crs(*_ends(source, target), always_xy=True)


def transformation_at(source: CRS | str | int, target: CRS | str | int, x: float, y: float) -> Transformation:
    way, ends = transformer(source, target), _ends(source, target)
    way.transform(x, y)
    try:
        used = way.get_last_used_operation()
    except ProjError:
        used = way
    steps = [step for step in used.description.split(" + ") if not step.lower().startswith(_NOT_A_SHIFT)]
    is_guess = "ballpark" in used.description.lower() and not all(map(_is_modern, ends))
    has_stand_in = ends != (CRS.from_user_input(source), CRS.from_user_input(target))
    accuracy_m = max(used.accuracy, _LIKE_WGS84_ACCURACY_M if has_stand_in else 0)
    return Transformation(" + ".join(steps), accuracy_m if used.accuracy >= 0 else None, is_guess)


def _ends(source: CRS | str | int, target: CRS | str | int) -> tuple[CRS, CRS]:
    start, end = CRS.from_user_input(source), CRS.from_user_input(target)
    if end.equals(WGS84, ignore_axis_order=True):
        return start, _stand_in_for_wgs84(start) or end
    if start.equals(WGS84, ignore_axis_order=True):
        return _stand_in_for_wgs84(end) or start, end
    return start, end


def _is_modern(crs: CRS) -> bool:
    """Every datum on the ellipsoid of GRS 80 or WGS 84 lies within a metre or two of the others."""
    assert WGS84.ellipsoid
    return bool(crs.ellipsoid and abs(crs.ellipsoid.semi_major_metre - WGS84.ellipsoid.semi_major_metre) < 1)


@lru_cache(maxsize=128)
def _stand_in_for_wgs84(crs: CRS) -> CRS | None:
    """The one to which the best installed grid leads that covers this system, if there is such a grid."""
    if _is_modern(crs) or crs.is_bound or not (area := area_of(crs)):
        return None
    longitude, latitude = (area[0] + area[2]) / 2, (area[1] + area[3]) / 2
    offers = []
    for code in _LIKE_WGS84:
        with warnings.catch_warnings():
            # It warns of each better grid that is not installed.
            warnings.simplefilter("ignore")
            ways = TransformerGroup(crs, code).transformers
        for way in ways:
            west, south, east, north = way.area_of_use.bounds if way.area_of_use else (0, 0, 0, 0)
            is_near = west < longitude < east and south < latitude < north
            if is_near and "gridshift" in way.definition and way.accuracy >= 0:
                offers.append((way.accuracy, _LIKE_WGS84.index(code)))
    return CRS.from_epsg(_LIKE_WGS84[min(offers)[1]]) if offers else None


def area_of(crs: CRS) -> tuple[float, float, float, float] | None:
    """West, south, east and north. A .prj states none, so it comes from its EPSG twin."""
    area = crs.area_of_use
    if area is None and (code := crs.to_epsg()):
        area = CRS.from_epsg(code).area_of_use
    return area.bounds if area else None
