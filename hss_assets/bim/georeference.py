"""What a model file says about its own place on Earth, as written, before anything is believed."""

from dataclasses import dataclass

Point = tuple[float, float, float]


@dataclass(frozen=True)
class MapConversion:
    """IfcMapConversion, or the property set that stands in for it in IFC2x3."""

    crs_names: tuple[str, ...]  # every text that may name the CRS, the likeliest first
    eastings: float
    northings: float
    height: float
    rotation_deg: float = 0.0  # from grid east to the model's x axis, anticlockwise
    scale: float | None = None
    axis_factors: tuple[float, float, float] = (1.0, 1.0, 1.0)
    map_unit_m: float | None = None  # None where the file names no map unit
    means_any_foot: bool = False  # the unit is the mere word, which does not say whose foot
    vertical_datum: str | None = None
    is_crs_alone: bool = False  # the file names a CRS and has no conversion to it

    @property
    def has_ellipsoidal_heights(self) -> bool:
        return "ellips" in (self.vertical_datum or "").lower()


@dataclass(frozen=True)
class SitePosition:
    latitude: float
    longitude: float
    elevation_m: float = 0.0


@dataclass(frozen=True)
class Axes:
    origin_m: Point = (0.0, 0.0, 0.0)
    rotation_deg: float = 0.0


@dataclass(frozen=True)
class Georeference:
    length_unit_m: float = 1.0  # the unit that the file's coordinates were written in
    conversion: MapConversion | None = None
    site: SitePosition | None = None  # of the origin of `site_axes`
    site_axes: Axes = Axes()  # in model coordinates
    world_axes: Axes = Axes()  # the context's WorldCoordinateSystem, where some exporters put the offset
    true_north_deg: float = 0.0  # from the model's y axis to true north, anticlockwise
    project_ids: tuple[str, ...] = ()  # the GlobalIds of its project and sites
    building_ids: tuple[str, ...] = ()
