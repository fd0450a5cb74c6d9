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
    """A template. The default is the collector's name."""
    meter: Template | None = None
    """A template. The default is `"{column}"`."""
    event: Template | None = None
    """A template. The default, such as `gas import`, keeps carriers and directions apart."""
    location: Template | None = None
    """A template. The default comes from the meter's record."""
    carrier: Template | None = None
    """A template, with the same default."""
    direction: Annotated[str, AfterValidator(_direction)] | None = None
    """A template for `import`, `export` or `generation`, with the same default."""
    where: dict[str, Patterns] = Field(default_factory=dict)
    """Keep only the lines that match, as in `{ Column = "pattern" }`. A list of patterns works too."""
    unless: dict[str, Patterns] = Field(default_factory=dict)
    """Leave out the lines that match."""


class Value(SeriesSettings):
    """A column of numbers, or every column that a pattern matches."""

    column: Template
    """A name, a number such as `#3`, or a pattern, which takes the columns not yet taken."""
    unit: Template | None = None
    """A template. The default is the unit in the column's name."""
    measure: Template | None = None
    """In place of `unit`, a name for anything else, such as `celsius` or `cost`."""
    scale: float = 1
    """A factor, such as a transformer's ratio."""
    cumulative: bool = False
    """Whether the column is a register that counts up."""

    @model_validator(mode="after")
    def _has_one_name(self) -> Self:
        if self.unit and self.measure:
            raise ValueError("give `unit` for energy, power or volume, or else `measure`, but not both")
        return self


class Bucket(S3Settings):
    prefix: str = ""
    """The folder in the bucket."""
    scan_seconds: float = Field(60, ge=0)
    """How often the bucket is listed."""


class Entities(Group):
    """The NGSI entities whose attributes are a collector's rows."""

    service: str
    """The FIWARE service whose entities are the source."""
    service_path: str = "*"
    """A pattern."""
    entity_type: str = "*"
    """A pattern."""
    entity_id: str = "*"
    """A pattern."""


class Collector(SeriesSettings):
    folder: str | None = None
    """The folder to read, with its subfolders. The default is `measurements/<name>`."""
    s3: Bucket | None = None
    ngsi: Entities | None = None
    files: Patterns = ()
    """Patterns of the files to read. The default is every known format."""
    on_replace: Literal["period", "all"] = "period"
    """With "all", a new version of a file drops every row of the old ones."""
    duplicates: Literal["add", "last"] | None = None
    """Whether lines with one period and different figures add up, or the last wins."""

    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """Needed for other text than UTF-8 or UTF-16, such as `cp1252`."""
    separator: str | None = Field(None, pattern=r"^[\t!#-~]$")
    """The character between cells."""
    header_line: int | None = Field(None, ge=0, le=200)
    """The number of the header's line, or 0 if there is none."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    missing: Patterns = ()
    """Further texts that mean no value."""
    records: str | None = None
    """Which list of a JSON file holds the readings, such as `"data.gas"`."""
    sheets: Patterns = ()
    """Patterns of the sheets to read. The default is every visible one that fits."""
    function: str | None = Field(None, pattern=r"^.+:\w+$")
    """A Python reader, as `"FILE.py:NAME"`."""

    time_zone: Zone | None = None
    """For times with no zone. A logger that stays on UTC+1 needs `Etc/GMT-1`."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year."""
    time_format: str | None = None
    """A strftime format, for times that hss does not recognise."""

    path: str | None = None
    """A pattern for the end of a file's path, such as `"{building}/{meter}_*.csv"`."""
    id: TimeTemplate | None = None
    """A template for `sourceUniqueId`."""
    start: TimeTemplate | None = None
    """A template for the start of the period."""
    end: TimeTemplate | None = None
    """A template for its end. Give it alone where a timestamp marks the end."""
    duration: Annotated[str, AfterValidator(_duration)] | None = None
    """Such as `"15min"`, `"1 month"` or `"{minutes} min"`. The default, `"infer"`, reaches to the next
    timestamp."""
    slot: TimeTemplate | None = None
    """A template for the number of a period within its day, from 1."""
    values: tuple[Value, ...] = ()
    """The columns of figures. The default is the `measurement.*` columns."""
    supplemental: dict[str, Template] = Field(default_factory=dict)
    """Further text to keep, as `{ name = "template" }`."""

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
    """Another place for `carbon_intensity.csv`."""
    country: str | None = None
    """The country of locations that name none."""
    countries: dict[str, Intensity] = Field(default_factory=dict)
    """Grams per kWh by country, such as `{ de = 380 }`. They win over the table."""
    carriers: dict[str, Intensity] = Field(default_factory=dict)
    """The same by carrier, such as `{ gas = 202 }`."""


class MeasurementsSettings(Section):
    table: ClassVar[str] = "measurements"

    folder: str = "measurements"
    """Holds a folder for each collector."""
    time_zone: Zone = "UTC"
    """The zone of the site's days and years, and of times that name none."""
    batch_seconds: float = Field(5, ge=0)
    """The pause between two runs of a collector."""
    silent_after_hours: float = Field(48, gt=0)
    """When a meter counts as silent, unless twice its usual interval is longer."""
    retired_meters: Patterns = ()
    """Patterns of the ids of meters that are no longer expected to report."""
    calorific_values: dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]] = Field(
        default_factory=dict
    )
    """kWh per m³ by carrier, such as `{ gas = 10.4 }`. Include the bill's correction factor."""
    weather_meter: str | None = None
    """The id of the meter that has the outside temperature."""
    currency: Annotated[str, Field(pattern="^[A-Za-z]{3}$"), AfterValidator(str.upper)] | None = None
    """The currency of amounts that name none, such as `"EUR"`."""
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
