"""A file's coordinates in its country's system, east first."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from pyproj import CRS, Transformer

from hss_assets.city.readers.crs_rules import CrsRules, WrongCrs
from hss_assets.city.readers.header import Bounds
from hss_assets.city.readers.source import BadFile
from hss_assets.errors import SettingsError
from hss_assets.geo import transformations
from hss_assets.geo.crs_names import horizontal_code, is_same_system
from hss_assets.geo.crs_search import CLOSELY, is_within

METRES_PER_DEGREE = 111_320

_WITH_ZONE: dict[tuple[int | None, float], int] = {(25832, 32): 4647, (25833, 33): 5650}
"""German files may put the UTM zone before each easting, under the same name. EPSG has codes for that."""


@dataclass(frozen=True)
class Reprojection:
    source: int
    target: int
    is_north_first: bool
    doubt: str | None = None
    is_astray: bool = False
    """The coordinates contradict the CRS that the file declares, so nothing tells where it lies."""

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Heights keep their datum; only their unit follows the target's."""
        if self.is_north_first:
            points = points[:, [1, 0, 2]]
        if not is_same_system(self.source, self.target):
            east, north = transformer(self.source, self.target).transform(points[:, 0], points[:, 1])
            points = np.column_stack([east, north, points[:, 2]])
        if (ratio := _height_unit_m(self.source) / _height_unit_m(self.target)) != 1:
            points = points * (1, 1, ratio)
        # Scaled integers leave noise in the last digits, which would make equal buildings differ.
        return np.ascontiguousarray(points.round(12 if system(self.target).is_geographic else 7))

    def transformation(self, sample: tuple[float, float]) -> transformations.Transformation | None:
        """What `apply` does at a point as the file writes it; None if that changes no system."""
        if is_same_system(self.source, self.target):
            return None
        east, north = sample[::-1] if self.is_north_first else sample
        return transformations.transformation_at(system(self.source), system(self.target), east, north)

    def bounds(self, declared: Bounds) -> Bounds:
        a, b, c, d = declared
        return transform_bounds((b, a, d, c) if self.is_north_first else declared, self.source, self.target)


def place(
    rules: CrsRules,
    names: Collection[str],
    sample: tuple[float, float] | None,
    is_gml: bool,
    is_mirrored: Callable[[], bool] = lambda: False,
) -> Reprojection:
    """Decide from the declared names and one typical point, as the file writes it."""
    try:
        source = rules.source_code(names, sample)
    except WrongCrs as refusal:
        if sample:
            _refuse_mislabelled(rules, refusal.code, sample, is_gml)
        raise
    if sample is None:
        return Reprojection(source, rules.srid, False)
    if not (rules.given or is_same_system(source, rules.srid)):
        _refuse_mislabelled(rules, source, sample, is_gml)
    source = _WITH_ZONE.get((horizontal_code(source), sample[0] // 1e6), source)
    is_north_first = _is_north_first(rules, source, sample, is_gml)
    if is_north_first is None and is_gml and is_mirrored():
        raise BadFile(
            f"its coordinates fit EPSG:{source} in either order, and with east first its buildings are "
            "inside out, as in a mirror. Say in hss.toml which comes first:\n"
            f'[city.datasets.{rules.dataset_id}]\naxis_order = "north_first"  # or "east_first"'
        )
    reprojection = Reprojection(source, rules.srid, bool(is_north_first))
    placed = reprojection.apply(np.array([[*sample, 0.0]]))[0]
    at = f"its coordinates, such as {sample[0]:.10g} {sample[1]:.10g},"
    is_impossible = system(rules.srid).is_geographic and (abs(placed[0]) > 360 or abs(placed[1]) > 90)
    if is_impossible or not np.isfinite(placed).all():
        raise BadFile(
            f"{at} cannot be in EPSG:{source}. Name their real CRS in hss.toml:{rules.setting(source)}"
        )
    if fits(rules.srid, placed[0], placed[1]):
        if (shift := reprojection.transformation(sample)) and shift.is_guess:
            raise BadFile(
                f"no shift is known from the datum of EPSG:{source} to that of EPSG:{rules.srid} where it "
                "lies, so it would be up to some hundred metres off. Install PROJ's grid for that, or "
                f"convert the file to EPSG:{rules.srid}."
            )
        return reprojection
    doubt = (
        f"{at} lie far outside the area of EPSG:{rules.srid}. Check its country, its CRS and its axis order"
    )
    is_astray = not (rules.given or fits(source, *sample[:: -1 if reprojection.is_north_first else 1]))
    if is_astray:
        doubt += f". Its buildings are on no map until `city.datasets.{rules.dataset_id}.crs` names their CRS"
    return Reprojection(source, rules.srid, reprojection.is_north_first, doubt, is_astray)


def _refuse_mislabelled(rules: CrsRules, declared: int, sample: tuple[float, float], is_gml: bool) -> None:
    """Converting coordinates that are in the country's system already would move them abroad."""
    converted = Reprojection(declared, rules.srid, bool(_is_north_first(rules, declared, sample, is_gml)))
    east, north, _ = converted.apply(np.array([[*sample, 0.0]]))[0]
    if fits(rules.srid, *sample) and not fits(rules.srid, east, north):
        raise BadFile(
            f"its CRS is declared as EPSG:{declared}, and that of {rules.country} is EPSG:{rules.srid}. Its "
            f"coordinates look like the latter already, so converting them would misplace it. "
            f"Name their real CRS in hss.toml:{rules.setting(rules.srid)}"
        )


def _is_north_first(rules: CrsRules, code: int, sample: tuple[float, float], is_gml: bool) -> bool | None:
    """Files in a north-first system come in both orders, so the order that lands in its area is taken.

    Where both do, as in a system for the whole world, the country's area decides. None if nothing does.
    """
    if rules.axis_order:
        return rules.axis_order == "north_first"
    crs = system(code)
    if crs.axis_info[0].direction != "north":
        return False
    for area, margin in product((code, rules.srid), (CLOSELY, 1)):
        as_written, swapped = (
            fits(area, *transformer(code, area).transform(*point), margin) for point in (sample, sample[::-1])
        )
        if as_written != swapped:
            return swapped
    return is_gml and abs(sample[0]) <= 90 if crs.is_geographic else None


@cache
def system(code: int) -> CRS:
    flat = horizontal_code(code)
    if flat is None:
        raise SettingsError(f"EPSG:{code} is not a projected or geographic coordinate system.")
    return CRS.from_epsg(flat)


@cache
def transformer(source: int, target: int) -> Transformer:
    return transformations.transformer(system(source), system(target))


@cache
def _height_unit_m(code: int) -> float:
    crs = CRS.from_epsg(code)
    has_length = len(crs.axis_info) > 2 or crs.is_projected
    return crs.axis_info[-1].unit_conversion_factor if has_length else 1.0


def fits(code: int, east: float, north: float, margin: float = 1) -> bool:
    """Whether a point lies in or near the area that a system is meant for."""
    return is_within(system(code).area_of_use, *transformer(code, 4326).transform(east, north), margin)


def transform_bounds(bounds: Bounds, source: int, target: int) -> Bounds:
    return bounds if is_same_system(source, target) else transformer(source, target).transform_bounds(*bounds)


def metres_per_unit(code: int, north: float) -> np.ndarray:
    """Near enough to tell a wall from a roof, for x, y and z at this northing or latitude."""
    if system(code).is_geographic:
        return np.array([METRES_PER_DEGREE * np.cos(np.radians(north)), METRES_PER_DEGREE, 1.0])
    return np.array([*[system(code).axis_info[0].unit_conversion_factor] * 2, _height_unit_m(code)])
