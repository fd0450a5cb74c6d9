"""What the routes of the publish flow share: the catalogue, our own address, and who may see what."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from fastapi import HTTPException, Request

from hss_assets.operations.settings import ServerSettings
from hss_assets.publish.catalogue import Catalogue, Entry, Snapshot
from hss_assets.publish.items import WFS_TYPE, Data, Datasource, Product, Publication, Service
from hss_assets.publish.settings import data_root
from hss_assets.server.access import caller_of
from hss_assets.settings import Settings

FILES = "/files/"
WFS = "/ogc/wfs/"


class Published:
    def __init__(self, settings: Settings) -> None:
        self.catalogue = Catalogue(settings)
        self._data_root = data_root(settings)
        self._public_url = (settings.section(ServerSettings).public_url or "").rstrip("/")

    @asynccontextmanager
    async def lifespan(self, app: object) -> AsyncIterator[None]:
        yield
        self.catalogue.close()

    def wfs_named(self, catalogue: Snapshot, name: str) -> tuple[Service, tuple[Path, ...]] | None:
        """An enabled service with its GeoPackages."""
        for entry in catalogue.all(Service):
            if entry.item.key == (name, WFS_TYPE) and entry.item.enabled:
                products = catalogue.linked(Product, entry.item)
                paths = (data.item.path for p in products for data in catalogue.linked(Data, p.item))
                return entry.item, tuple(self._data_root / path for path in dict.fromkeys(paths))
        return None

    def sources_of(self, request: Request) -> dict[str, Entry[Datasource]]:
        """The Datasources of the Publications that the caller may see."""
        catalogue, caller = self.catalogue.read(), caller_of(request)
        allowed = (entry.item for entry in catalogue.all(Publication) if caller.has_any(entry.item.roles))
        return {entry.id: entry for item in allowed for entry in catalogue.linked(Datasource, item)}

    def described(
        self, request: Request, only: str | None = None
    ) -> Iterator[tuple[str, tuple[Path, ...], str]]:
        """Each of those that our own WFS describes, with its files and feature type."""
        catalogue = self.catalogue.read()
        for source_id, entry in self.sources_of(request).items():
            info = entry.item.feature_info
            if info and info.wfs_url.startswith(WFS) and only in (None, source_id):
                name = unquote(urlsplit(info.wfs_url).path.removeprefix(WFS))
                if found := self.wfs_named(catalogue, name):
                    yield source_id, found[1], info.feature_type

    def base_url(self, request: Request) -> str:
        return self._public_url or str(request.base_url).rstrip("/")

    def admit(self, request: Request, route: str, name: str) -> None:
        """Let through a caller with a role of any Publication that uses this tileset or WFS."""
        caller = caller_of(request)
        if caller.may_do_all:
            return
        if not caller.has_any(_roles(self.catalogue.read(), self._public_url).get((route, name), ())):
            raise HTTPException(403, "This needs a role of a Publication that uses it.")


@lru_cache(maxsize=4)
def _roles(catalogue: Snapshot, public_url: str) -> dict[tuple[str, str], set[str]]:
    """The roles that open each of our own tilesets and services."""
    roles: dict[tuple[str, str], set[str]] = defaultdict(set)
    for publication in catalogue.all(Publication):
        for source in catalogue.linked(Datasource, publication.item):
            info = source.item.feature_info
            for address in (source.item.url, info.wfs_url if info else ""):
                url = address.removeprefix(public_url)
                for route in (FILES, WFS):
                    if url.startswith(route):
                        name = unquote(urlsplit(url).path.removeprefix(route).partition("/")[0])
                        roles[route, name] |= set(publication.item.roles)
    return dict(roles)
