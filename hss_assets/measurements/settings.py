"""The `[measurements]` table of `hss.toml`."""

import codecs
import zoneinfo
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hss_assets.errors import InputError
from hss_assets.measurements.model.durations import calendar_step, duration_ms
from hss_assets.measurements.model.fields import DIRECTIONS
from hss_assets.measurements.model.templates import placeholders
from hss_assets.reconcile.listing import list_names
from hss_assets.settings import Group, Section, Settings
from hss_assets.storage.stores.access import S3Settings
from hss_assets.storage.workbooks import tables_named

HTTP_COLLECTOR = "http"
INFER = "infer"
SITE_TABLES = ("carbon_intensity", "buildings", "shares", "tariffs")
"""They lie beside the collectors' folders."""


def checked_zone(name: str) -> str:
    try:
        return zoneinfo.ZoneInfo(name).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        for known in zoneinfo.available_timezones():
            if known.casefold() == name.casefold():
                return known
    raise ValueError(f"{name!r} is not a time zone; name one such as Europe/Berlin or UTC")


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding; name one such as utf-8 or cp1252") from None


def _from_columns(template: str) -> str:
    if not placeholders(template):
        raise ValueError(f'put the name of the column in braces: "{{{template}}}"')
    return template


def _duration(text: str) -> str:
    if text != INFER and not placeholders(text) and not (calendar_step(text) or duration_ms(text)):
        raise ValueError('give a length such as "15min" or "1 month", a column in braces, or "infer"')
    return text


def _direction(text: str) -> str:
    if not placeholders(text) and text.casefold() not in DIRECTIONS:
        raise ValueError('give "import", "export", "generation", or a column in braces')
    return text


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Zone = Annotated[str, AfterValidator(checked_zone)]
Template = Annotated[str, Field(min_length=1)]
TimeTemplate = Annotated[str, AfterValidator(_from_columns)]
Patterns = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class SeriesSettings(Group):
    """What a row belongs to. A collector says it for all its values, and a value for itself."""

    provider: Template | None = None
    meter: Template | None = None
    event: Template | None = None
    location: Template | None = None
    carrier: Template | None = None
    direction: Annotated[str, AfterValidator(_direction)] | None = None
    where: dict[str, Patterns] = Field(default_factory=dict)
    unless: dict[str, Patterns] = Field(default_factory=dict)


class Value(SeriesSettings):
    """A column of numbers, or every column that a pattern matches."""

    column: Template
    unit: Template | None = None
    measure: Template | None = None
    scale: float = 1
    cumulative: bool = False

    @model_validator(mode="after")
    def _has_one_name(self) -> Self:
        if self.unit and self.measure:
            raise ValueError("give `unit` for energy, power or volume, or else `measure`, but not both")
        return self


class Bucket(S3Settings):
    prefix: str = ""
    scan_seconds: float = Field(60, ge=0)


class Entities(Group):
    """The NGSI entities whose attributes are a collector's rows."""

    service: str
    service_path: str = "*"
    entity_type: str = "*"
    entity_id: str = "*"


class Collector(SeriesSettings):
    folder: str | None = None
    s3: Bucket | None = None
    ngsi: Entities | None = None
    files: Patterns = ()
    on_replace: Literal["period", "all"] = "period"
    duplicates: Literal["add", "last"] | None = None

    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    separator: str | None = Field(None, pattern=r"^[\t!#-~]$")
    header_line: int | None = Field(None, ge=0, le=200)
    decimal: Literal[".", ","] | None = None
    missing: Patterns = ()
    records: str | None = None
    sheets: Patterns = ()
    function: str | None = Field(None, pattern=r"^.+:\w+$")

    time_zone: Zone | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    time_format: str | None = None

    path: str | None = None
    id: TimeTemplate | None = None
    start: TimeTemplate | None = None
    end: TimeTemplate | None = None
    duration: Annotated[str, AfterValidator(_duration)] | None = None
    slot: TimeTemplate | None = None
    values: tuple[Value, ...] = ()
    supplemental: dict[str, Template] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if sum(source is not None for source in (self.folder, self.s3, self.ngsi)) > 1:
            raise ValueError("give only one of `folder`, `s3` and `ngsi`")
        if self.slot and (
            self.end or not duration_ms(self.duration or "") or calendar_step(self.duration or "")
        ):
            raise ValueError('`slot` needs a `duration` such as "15min", and no `end`')
        if self.ngsi and not self.values:
            raise ValueError("name the attributes to collect in `values`")
        if self.ngsi and self.duration in (None, INFER) and not all(v.cumulative for v in self.values):
            raise ValueError("notifications arrive one by one, so give the `duration` that each covers")
        return self

    @property
    def is_mapped(self) -> bool:
        return bool(self.values or self.start or self.end)

    def unmapped(self) -> "Collector":
        """What of its settings holds for a file in a format that needs none."""
        names = ("on_replace", "duplicates", "encoding", "sheets", "time_zone", "date_order")
        constants = [name for name in ("provider", "location") if not placeholders(getattr(self, name) or "")]
        return Collector(**{name: getattr(self, name) for name in (*names, *constants)})

    def transform(self) -> dict[str, Any]:
        """The settings that decide which rows a delivery gives, as opposed to where it comes from."""
        return self.model_dump(mode="json", exclude={"folder", "s3", "files"}, exclude_defaults=True)


Intensity = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Carbon(Group):
    """Intensities are grams of CO2e per kWh."""

    table: str | None = None
    country: str | None = None
    countries: dict[str, Intensity] = Field(default_factory=dict)
    carriers: dict[str, Intensity] = Field(default_factory=dict)


class MeasurementsSettings(Section):
    table: ClassVar[str] = "measurements"

    folder: str = "measurements"
    time_zone: Zone = "UTC"
    batch_seconds: float = Field(5, ge=0)
    silent_after_hours: float = Field(48, gt=0)
    retired_meters: Patterns = ()
    calorific_values: dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]] = Field(
        default_factory=dict
    )
    """kWh per m³, by carrier."""
    weather_meter: str | None = None
    currency: Annotated[str, Field(pattern="^[A-Za-z]{3}$"), AfterValidator(str.upper)] | None = None
    collectors: dict[str, Collector] = Field(default_factory=dict)
    carbon: Carbon = Carbon()

    def collector(self, name: str) -> Collector:
        return self.collectors.get(name) or Collector()

    def in_site_zone(self, collector: Collector) -> Collector:
        """A collector that names no time zone has the site's, if that is set."""
        if collector.time_zone or "time_zone" not in self.model_fields_set:
            return collector
        return collector.model_copy(update={"time_zone": self.time_zone})


def carbon_file(settings: Settings) -> Path | None:
    config = settings.section(MeasurementsSettings)
    if config.carbon.table:
        return settings.path(config.carbon.table)
    return site_table(settings, "carbon_intensity")


def site_table(settings: Settings, stem: str) -> Path | None:
    """One of `SITE_TABLES`, as CSV or as a workbook."""
    folder = settings.path(settings.section(MeasurementsSettings).folder)
    names = tables_named(stem, list_names(folder, folders=False))
    if len(names) > 1:
        raise InputError(f"{folder} has both {' and '.join(names)}. Keep one.")
    return folder / names[0] if names else None
