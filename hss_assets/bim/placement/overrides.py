"""`group.toml`: the user's last word on where a group stands."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from hss_assets.bim.plant.settings import Axes
from hss_assets.errors import InputError
from hss_assets.geo.crs import MapSystem, map_system, named_system
from hss_assets.settings import Group, describe_mistakes, read_toml


class Origin(Group):
    """Where the models' point (0, 0, 0) stands."""

    latitude: float | None = Field(None, ge=-90, le=90)
    longitude: float | None = Field(None, ge=-180, le=180)
    easting: float | None = None
    northing: float | None = None
    height_m: float = Field(0.0, ge=-12_000, le=12_000)

    def on_map(self, system: MapSystem) -> tuple[float, float]:
        if self.longitude is None or self.latitude is None:
            return self.easting or 0.0, self.northing or 0.0
        return system.from_lonlat(self.longitude, self.latitude)


class Overrides(Group):
    crs: str | None = None
    origin: Origin | None = None
    rotation_deg: float | None = None
    height_offset_m: float = Field(0.0, ge=-12_000, le=12_000)
    heights: Literal["sea level", "ellipsoid"] | None = None
    gltf: Axes = Axes()
    obj: Axes = Axes()

    @field_validator("crs", mode="before")
    @classmethod
    def _know_the_crs(cls, crs: Any) -> str:
        try:
            return named_system(str(crs)).definition
        except InputError as error:
            raise ValueError(f'{error} Write a code such as "EPSG:25832".') from error

    @field_validator("origin", mode="before")
    @classmethod
    def _refuse_a_list(cls, origin: Any) -> Any:
        if not isinstance(origin, dict | Origin):
            raise ValueError("name the numbers, as in origin = { latitude = 48.78, longitude = 9.18 }")
        return origin

    @model_validator(mode="after")
    def _require_a_whole_origin(self) -> Self:
        if self.origin is None:
            if self.rotation_deg is not None:
                raise ValueError("`rotation_deg` needs an `origin` to turn about")
            return self
        given = self.origin.model_fields_set - {"height_m"}
        if given != {"latitude", "longitude"} and not (self.crs and given == {"easting", "northing"}):
            raise ValueError(
                "`origin` needs `latitude` and `longitude`; or, with `crs`, `easting` and `northing`"
            )
        if self.crs and not (system := map_system(self.crs)).covers(*self.origin.on_map(system)):
            raise ValueError(f"`origin` lies outside the area of {system.name}")
        return self


def read_overrides(file: Path) -> Overrides:
    try:
        return Overrides.model_validate(read_toml(file, InputError))
    except ValidationError as error:
        raise InputError(f"{file.name}: {describe_mistakes(Overrides, error)}") from error
