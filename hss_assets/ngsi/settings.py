"""The `[ngsi]` table. Where Cygnus has a setting, it has the same name here."""

import posixpath
import re
from datetime import datetime
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from hss_assets.settings import Group, Section, Settings
from hss_assets.storage.postgres import Address
from hss_assets.storage.stores.access import S3Settings

DataModel = Literal[
    "dm-by-service-path", "dm-by-entity", "dm-by-entity-type", "dm-by-fixed-entity-type", "dm-by-attribute"
]
Network = Annotated[str, AfterValidator(lambda text: str(ip_network(text, strict=False)))]
PARTITION_COLUMN = "service_key"


class Layout(Group):
    """All that decides which records a sink makes of a notification."""

    enable_grouping: bool = False
    """Apply the grouping rules."""
    enable_name_mappings: bool = False
    """Apply the name mappings."""
    enable_content_mappings: bool = False
    """Apply the content mappings."""
    enable_encoding: bool = False
    """Encode names as Cygnus does, with `xffff` and `x002f`."""
    enable_lowercase: bool = False
    """Write names in lower case. Set it on a disk that ignores letter case."""
    data_model: DataModel = "dm-by-entity"
    """What each table or file holds."""
    attr_metadata_store: bool = True
    """Write the metadata too."""
    start_at: datetime | None = None
    """Leave out what arrived before this time, such as `2026-03-01T12:00:00Z`."""


class PostgresLayout(Layout):
    attr_persistence: Literal["row", "column"] = "row"
    """Whether an attribute is a row or a column."""
    attr_native_types: bool = False
    """Make a new column `double precision`, `boolean` or `timestamptz` if its first value is one."""
    default_schema: str = Field("default_service", pattern=r"^[a-z0-9_]{1,63}$")
    """The schema of the service `default`."""


class FileLayout(Layout):
    file_format: Literal["json-row", "json-column", "csv-row", "csv-column"] = "json-row"
    csv_separator: str = Field(",", pattern=r'^[^"\r\n]$')


class PostgresSinkSettings(PostgresLayout):
    host: str = "localhost"
    port: int = Field(5432, ge=1, le=65535)
    database: str = "postgres"
    username: str = "postgres"
    password: SecretStr | None = None
    sslmode: Literal["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] | None = None

    @property
    def server(self) -> Address:
        password = self.password.get_secret_value() if self.password else None
        return Address(self.host, self.port, self.database, self.username, password, self.sslmode)


class FileSinkSettings(FileLayout):
    folder: str = ""
    """A folder of the sink's own or, with `s3`, its prefix."""
    s3: S3Settings | None = None

    @model_validator(mode="after")
    def _has_a_place(self) -> Self:
        if not self.folder and not self.s3:
            raise ValueError("give `folder`, or `s3` with a bucket")
        return self


class NgsiSettings(Section):
    table: ClassVar[str] = "ngsi"

    notification_target: str = Field("/notify", pattern=r"^/[A-Za-z0-9._~/-]*$")
    """The path of the route."""
    default_service: str = Field("default", pattern=r"^[A-Za-z0-9_]{1,50}$")
    """For a request that names no service."""
    default_service_path: str = Field("/", pattern=r"^/[A-Za-z0-9_]{0,49}$")
    """For a request that names no path."""
    time_attribute: str | None = None
    """The attribute or metadata that holds the time of observation. It applies to past rows too."""
    spool_mb: int = Field(2048, ge=1)
    """How much may wait for a run before senders get 503."""
    max_services: int = Field(1000, ge=1)
    """A notification for one more service gets 400."""
    batch_seconds: float = Field(10, ge=0)
    """The pause between two runs of a service or sink."""
    host: str = "127.0.0.1"
    """The address of the listener that needs no token."""
    port: int | None = Field(None, ge=1, le=65535)
    """Its port. Setting one opens it."""
    allow_from: tuple[Network, ...] = ()
    """The addresses and networks that may send to it."""
    postgresql: dict[str, PostgresSinkSettings] = Field(default_factory=dict)
    files: dict[str, FileSinkSettings] = Field(default_factory=dict)

    @property
    def sinks(self) -> dict[str, PostgresSinkSettings | FileSinkSettings]:
        return {**self.postgresql, **self.files}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.port and not self.allow_from:
            raise ValueError('`port` takes no token, so list its senders: allow_from = ["10.0.0.7"]')
        if twice := sorted(self.postgresql.keys() & self.files.keys()):
            raise ValueError(f"two sinks are named {twice[0]}")
        if odd := [name for name in self.sinks if not re.fullmatch(r"[A-Za-z0-9_-]{1,50}", name)]:
            raise ValueError(f"the sink name {odd[0]!r} must be up to 50 letters, digits, - and _")
        writers: dict[object, str] = {}
        for name, sink in self.files.items():
            place = (sink.s3 and (sink.s3.endpoint_url, sink.s3.bucket), posixpath.normpath(sink.folder))
            if (first := writers.setdefault(place, name)) != name:
                raise ValueError(f"the sinks {first} and {name} write to one folder; give each its own")
        return self


def history_path(settings: Settings) -> Path:
    return settings.derived / "ngsi" / "history"
