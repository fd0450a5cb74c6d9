"""The `[publish]` table."""

from pathlib import Path
from string import Formatter
from typing import Any, ClassVar, Self
from urllib.parse import quote

from pydantic import Field, SecretStr, field_validator, model_validator

from hss_assets.settings import Group, Section, Settings
from hss_assets.storage.outbox import processing_outbox
from hss_assets.storage.stores.access import S3Settings, SftpSettings

BUILTIN = "builtin"


class StoreSettings(Group):
    """A local folder, unless `sftp` or `s3` is given."""

    root: str | None = None
    """The folder or key prefix. The local default is under `var/derived/publish/`."""
    path: str = "{name}"
    """The folder of an archive's tiles, below `root`."""
    public_url: str | None = None
    """The address of the tiles or the WFS, with `{name}` or `{path}`, where hss does not serve them."""
    sftp: SftpSettings | None = None
    s3: S3Settings | None = None

    @field_validator("path")
    @classmethod
    def _is_one_archives_own(cls, template: str) -> str:
        if _placeholders(template) != {"name"}:
            raise ValueError("it must hold {name}, and no other placeholder")
        if template.startswith("/") or {"..", "."} & set(template.split("/")):
            raise ValueError("it must stay below `root`; put the leading folders there")
        return template.rstrip("/")

    @field_validator("public_url")
    @classmethod
    def _is_an_address(cls, template: str | None) -> str | None:
        if template is not None:
            used = _placeholders(template)
            if not template.startswith(("http://", "https://")) or not used or used - {"name", "path"}:
                raise ValueError("it must start with http:// or https:// and hold {name} or {path}")
        return template

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.sftp and self.s3:
            raise ValueError("give `sftp` or `s3`, not both")
        return self

    @property
    def is_local(self) -> bool:
        return not (self.sftp or self.s3)

    def path_of(self, name: str) -> str:
        return self.path.format(name=name)

    def url_of(self, name: str) -> str | None:
        if self.public_url is None:
            return None
        return self.public_url.format(name=quote(name, safe=""), path=quote(self.path_of(name)))


class TileStoreSettings(StoreSettings):
    """`path` and `public_url` name the folder that holds an archive's `tileset.json`."""

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if not self.is_local and not self.public_url:
            raise ValueError("set `public_url` to the address at which viewers find this store's files")
        return self


class DataStoreSettings(StoreSettings):
    """`path` names an archive's GeoPackage, and `public_url` its WFS."""

    path: str = "{name}/{name}.gpkg"
    """The place of an archive's GeoPackage, below `root`."""

    @field_validator("path")
    @classmethod
    def _names_a_geopackage(cls, template: str) -> str:
        return template if template.lower().endswith(".gpkg") else template + "/{name}.gpkg"


class BackendSettings(Group):
    backend: str = BUILTIN
    """`builtin`, `manual`, a plug-in's name or, for the WFS, `mapserver`."""
    options: dict[str, Any] = Field(default_factory=dict)
    """A table for the plug-in."""
    secret: SecretStr | None = None
    """A secret for the plug-in."""


class PublishSettings(Section):
    table: ClassVar[str] = "publish"

    inbox: str | None = None
    """The folder of archives to publish. The default is `bim.outbox`."""
    keyword: str = Field("NIFI", pattern=r"^[\w.:-]+( [\w.:-]+)*$")
    """Marks the catalogue items that hss may reuse."""
    initial_roles: tuple[str, ...] = ("hss-reader",)
    """The roles that may see a new Publication."""
    grace_seconds: float = Field(3600, ge=0)
    """How long replaced tiles stay for open viewers."""
    max_files: int = Field(500_000, ge=1)
    """How many files an archive may hold."""
    max_unpacked_gb: float = Field(50, gt=0)
    """How large it may be when unpacked."""
    database_url: SecretStr | None = None
    """A PostgreSQL database for the catalogue, in place of SQLite."""
    tiles: TileStoreSettings = TileStoreSettings()
    data: DataStoreSettings = DataStoreSettings()
    wfs: BackendSettings = BackendSettings()
    catalogue: BackendSettings = BackendSettings()

    @model_validator(mode="after")
    def _wfs_can_be_reached(self) -> Self:
        if self.wfs.backend != BUILTIN and not self.data.public_url:
            raise ValueError(f"set `data.public_url` to the address of a service on {self.wfs.backend}")
        return self


def inbox_of(settings: Settings) -> Path:
    inbox = settings.section(PublishSettings).inbox
    return settings.path(inbox, "publish.inbox") if inbox else settings.path(processing_outbox(settings))


def tiles_root(settings: Settings) -> Path:
    """The folder that `/files` serves."""
    return _local_root(settings, settings.section(PublishSettings).tiles, "tiles")


def data_root(settings: Settings) -> Path:
    """The folder that the built-in WFS reads."""
    return _local_root(settings, settings.section(PublishSettings).data, "data")


def _local_root(settings: Settings, store: StoreSettings, default: str) -> Path:
    return (
        settings.path(store.root) if store.is_local and store.root else settings.derived / "publish" / default
    )


def _placeholders(template: str) -> set[str]:
    return {field for _, field, _, _ in Formatter().parse(template) if field is not None}
