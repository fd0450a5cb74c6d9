"""What the flow asks of a map server and of a catalogue. A plug-in implements one of the two protocols."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from hss_assets.errors import OutageError
from hss_assets.publish.items import FeatureInfo
from hss_assets.publish.layers import Layer
from hss_assets.settings import Settings
from hss_assets.storage.stores.store import Store


class NameTaken(OutageError):
    """Someone else's service has the name. It is retried, because freeing the name changes no input."""


@dataclass(frozen=True)
class BackendContext:
    """What a back end is made from."""

    settings: Settings
    keyword: str
    options: Mapping[str, Any]
    secret: str | None = field(repr=False)
    data_store: Store
    """The map server's data root."""


@dataclass(frozen=True)
class ServiceSpec:
    name: str
    data_path: str
    """The GeoPackage, from the data root. It is in place by now."""
    url: str
    layers: Sequence[Layer]


@dataclass(frozen=True)
class PublicationSpec:
    title: str
    tileset_url: str
    feature_info: FeatureInfo | None
    initial_roles: Sequence[str]
    credits: Sequence[str]
    version: str
    """Differs whenever the tiles or the GeoPackage do."""


@dataclass(frozen=True)
class Outcome:
    done: Sequence[str] = ()
    """What was created or reused, for the run's report."""
    to_do: Sequence[str] = ()
    """What a person has to do."""


class Backend(Protocol):
    """Each call may be repeated at any time. Raise `OutageError` to have the run retried."""

    def made_for(self, name: str) -> Sequence[str]:
        """In words, what `withdraw` would remove."""

    def withdraw(self, name: str) -> None:
        """Remove what `publish` created for this archive, and nothing else."""


class WfsBackend(Backend, Protocol):
    def publish(self, spec: ServiceSpec) -> Outcome:
        """Create or update the data item, the product and the WFS service."""


class CatalogueBackend(Backend, Protocol):
    def publish(self, spec: PublicationSpec) -> Outcome:
        """Create or update the Datasource and the Publication."""
