"""What the catalogue holds: data, products and services for the WFS; Datasources and Publications."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints

TILES_PROTOCOL = "OGC 3D Tiles"
WFS_TYPE = "WFS"


def _below_the_data_root(path: str) -> str:
    if {"", ".", ".."} & set(path.split("/")) or "\0" in path:
        raise ValueError("give a path below the data root, such as site/site.gpkg")
    return path


def _without_repeats(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(values))


Name = Annotated[str, StringConstraints(min_length=1, max_length=1000)]
Names = Annotated[tuple[Name, ...], AfterValidator(_without_repeats)]
Url = Annotated[str, StringConstraints(pattern=r"^(https?://[^/\s]|/[^/\\\s])")]
"""An address that starts with a slash is on hss's own server."""


class Fields(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_max_length=100_000)


class Item(Fields):
    """The part of a catalogue entry that people can edit."""

    kind: ClassVar[str]
    noun: ClassVar[str]
    key_fields: ClassVar[tuple[str, ...]]
    """The flow reuses an item in which these are equal."""
    link_field: ClassVar[str | None] = None
    """The field that holds ids of `link_kind`."""
    link_kind: ClassVar[str | None] = None

    title: str = ""
    description: str = ""

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(getattr(self, field) for field in self.key_fields)

    @property
    def links(self) -> tuple[str, ...]:
        return getattr(self, self.link_field) if self.link_field else ()

    @property
    def label(self) -> str:
        return f'{self.noun} "{self.key[0]}"'


class MapItem(Item):
    keywords: Names = ()


class Data(MapItem):
    kind = "data"
    noun = "data item"
    key_fields = ("path",)

    path: Annotated[Name, AfterValidator(_below_the_data_root)]


class Product(MapItem):
    kind = "products"
    noun = "product"
    key_fields = ("name",)
    link_field = "data_ids"
    link_kind = Data.kind

    name: Name
    data_ids: Names = ()


class Service(MapItem):
    kind = "services"
    noun = "service"
    key_fields = ("name", "type")
    link_field = "product_ids"
    link_kind = Product.kind

    name: Annotated[Name, Field(pattern=r"^[^/]+$")]
    type: Literal["WFS", "WMS", "WMTS", "WCS"] = "WFS"
    enabled: bool = True
    product_ids: Names = ()


class FeatureInfo(Fields):
    """Where a viewer finds the properties of a picked feature."""

    id_property: Name
    wfs_url: Url
    feature_type: Name


class Datasource(Item):
    kind = "datasources"
    noun = "Datasource"
    key_fields = ("title", "protocol", "url")

    title: Name
    protocol: Name = TILES_PROTOCOL
    url: Url
    feature_info: FeatureInfo | None = None


class Publication(Item):
    kind = "publications"
    noun = "Publication"
    key_fields = ("title", "protocol")
    link_field = "datasource_ids"
    link_kind = Datasource.kind

    title: Name
    protocol: Name = TILES_PROTOCOL
    thumbnail: Url | None = None
    tags: Names = ()
    roles: Names = ()
    credits: tuple[str, ...] = ()
    datasource_ids: Names = ()
    version: str | None = None
    published_at: AwareDatetime | None = None


KINDS: dict[str, type[Item]] = {
    model.kind: model for model in (Data, Product, Service, Datasource, Publication)
}
