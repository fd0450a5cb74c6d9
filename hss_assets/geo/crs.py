"""Coordinate systems as users name them, and what is true of one at a given place.

Coordinates are always east then north, whatever order the system's authority prefers.
"""

import math
import re
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from pyproj import CRS, Geod
from pyproj.exceptions import CRSError, ProjError

from hss_assets.errors import InputError
from hss_assets.geo.transformations import Transformation, area_of, transformation_at, transformer
from hss_assets.text import read_text

LonLat = tuple[float, float]

_WGS84 = Geod(ellps="WGS84")
_EPSG_CODE = re.compile(r"\bEPSG[\s:_/-]*(?:[\d.]+[:/])?(\d{4,6})\b", re.IGNORECASE)
# As EPSG, Esri ("ETRS_1989_UTM_Zone_32N") and Autodesk ("ETRS89.UTM-32N", "UTM84-32N") write it.
_UTM_ZONE = re.compile(r"(?:(ETRS(?:19)?89)UTM|WGS(?:19)?84UTM|UTM84)(?:ZONE)?(\d\d?)(?(1)N?|([NS]))")
# Countries stretch one zone over their whole territory, as Germany does UTM 32 and Norway UTM 33.
_MARGIN_DEG = (8.0, 1.5)


class MapSystem:
    """The horizontal part of a projected or geographic system. Get one from `map_system`."""

    def __init__(self, definition: str) -> None:
        self.definition = definition
        whole = CRS.from_user_input(definition)
        # For a mere word, PROJ answers with whichever name is most alike.
        if not re.search(r"[\[{=:]|^\d+$", definition) and whole.name.lower() != definition.lower():
            raise CRSError(f"{definition} is not the name of {whole.name}")
        self._crs = whole.sub_crs_list[0] if whole.is_compound else whole.to_2d()
        if not (self._crs.is_projected or self._crs.is_geographic):
            raise CRSError(f"{whole.name} is tied to no place on Earth")
        self._to_wgs84 = transformer(self._crs, 4326)
        self.name: str = self._crs.name
        self.is_geographic: bool = self._crs.is_geographic
        self.unit_m: float = 1.0 if self.is_geographic else self._crs.axis_info[0].unit_conversion_factor
        # A compound system has a vertical datum. Any other with a third axis counts from its ellipsoid.
        self.has_ellipsoidal_heights: bool = (
            "ellipsoid" in whole.sub_crs_list[-1].name.lower()
            if whole.is_compound
            else any(axis.name.lower() == "ellipsoidal height" for axis in whole.axis_info)
        )

    def from_lonlat(self, longitude: float, latitude: float) -> tuple[float, float]:
        return self._to_wgs84.transform(longitude, latitude, direction="INVERSE")

    def to_lonlat(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._to_wgs84.transform(x, y)

    def locate(self, x: float, y: float) -> LonLat | None:
        longitude, latitude = self._to_wgs84.transform(x, y)
        return (longitude, latitude) if abs(longitude) <= 360 and abs(latitude) <= 90 else None

    def covers(self, x: float, y: float) -> bool:
        """Whether these can be real coordinates in this system, and not a model's local ones."""
        place = self.locate(x, y)
        if place is None or max(map(abs, place)) < 1:
            return False
        if self.is_geographic:
            return _within(place, self._area, (0, 0))
        # Far outside its area, a projection wraps round and may land inside again.
        if not math.dist(self.from_lonlat(*place), (x, y)) < 100:
            return False
        reach_m = math.hypot(x, y) * self.unit_m
        if reach_m < 5_000 and self._has_false_origin:
            return False
        return _within(place, self._area, _MARGIN_DEG if reach_m > 100_000 else (0, 0))

    def distortion(self, x: float, y: float) -> float:
        """By what share a length on the map differs from that on the ground, at worst."""
        step = 1 / self.unit_m
        here, east, north = (self._to_wgs84.transform(*at) for at in ((x, y), (x + step, y), (x, y + step)))
        return max(abs(distance_m(here, there) - 1) for there in (east, north))

    def grid_north_deg(self, x: float, y: float) -> float:
        """From true north to the map's north, anticlockwise."""
        if self.is_geographic:
            return 0.0
        here, north = self._to_wgs84.transform(x, y), self._to_wgs84.transform(x, y + 1 / self.unit_m)
        return -_WGS84.inv(*here, *north)[0]

    def transformation(self, x: float, y: float) -> Transformation:
        """To WGS 84, at this place."""
        return transformation_at(self._crs, 4326, x, y)

    def lacks_datum_shift(self, x: float, y: float) -> bool:
        return self.transformation(x, y).is_guess

    @cached_property
    def _parameters(self) -> dict[str, float]:
        projected = self._crs.source_crs if self._crs.is_bound else self._crs
        conversion = projected.coordinate_operation if projected else None
        return {
            parameter.name.lower(): float(parameter.value) * parameter.unit_conversion_factor
            for parameter in (conversion.params if conversion else ())
        }

    @property
    def _has_false_origin(self) -> bool:
        return any(value for name, value in self._parameters.items() if re.search("easting|northing", name))

    @cached_property
    def _area(self) -> tuple[float, float, float, float]:
        """West, south, east and north. Failing all else, it is guessed from the projection's centre."""
        if area := area_of(self._crs):
            return area
        angles = {name.split()[0]: math.degrees(value) for name, value in reversed(self._parameters.items())}
        if "longitude" not in angles:
            return -180, -90, 180, 90
        longitude, latitude = angles["longitude"], angles.get("latitude", 0.0)
        # A latitude of origin on the equator says nothing about where a zone is used.
        south, north = (latitude - 5, latitude + 10) if latitude else (-85, 85)
        return longitude - 3, south, longitude + 3, north


@cache
def map_system(definition: str) -> MapSystem:
    """From an EPSG code, WKT in any dialect, a PROJ string or an exact EPSG name."""
    try:
        return MapSystem(definition)
    except ProjError as error:
        shown = " ".join(definition.split())[:60]
        raise InputError(f"{shown!r} is not a coordinate system that is tied to the Earth.") from error


def recognise(text: str) -> MapSystem | None:
    """The system that a free text in a model names, such as "EPSG 25832 - ETRS89 / UTM zone 32N"."""
    text = text.strip()
    if "[" in text or text.startswith(("+", "{")) or text.isdigit():
        definition = text
    elif code := _EPSG_CODE.search(text):
        definition = f"EPSG:{code[1]}"
    elif zone := _UTM_ZONE.fullmatch(re.sub(r"[\W_]", "", text.upper())):
        first = 25800 if zone[1] else 32600 if zone[3] == "N" else 32700
        definition = f"EPSG:{first + int(zone[2])}"
    elif " / " in text or re.fullmatch(r"\w+:\w+", text):
        definition = text
    else:
        return None
    try:
        return map_system(definition)
    except InputError:
        return None


def named_system(text: str) -> MapSystem:
    """The system that a user names, in any of the ways of `recognise` and `map_system`."""
    return recognise(text) or map_system(text.strip())


def read_prj(file: Path) -> MapSystem:
    try:
        return named_system(read_text(file, "replace"))
    except InputError as error:
        raise InputError(
            f"{file.name} cannot be read: {error} Save it as UTF-8 text that holds WKT, or a code such as "
            "EPSG:25832."
        ) from error


def level_plane_at(longitude: float, latitude: float) -> str:
    """The definition of a map in true metres around a place, with y to true north."""
    return f"+proj=tmerc +lon_0={longitude:.11f} +lat_0={latitude:.11f} +k=1 +datum=WGS84 +type=crs"


def distance_m(a: LonLat, b: LonLat) -> float:
    return _WGS84.inv(*a, *b)[2]


def _within(place: LonLat, area: tuple[float, float, float, float], margin: tuple[float, float]) -> bool:
    west, south, east, north = area
    width = (east - west) % 360 or 360
    return (place[0] - west + margin[0]) % 360 <= width + 2 * margin[0] and (
        south - margin[1] <= place[1] <= north + margin[1]
    )
