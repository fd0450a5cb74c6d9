"""The back ends for hss's own server: both write to the catalogue."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, ClassVar

from hss_assets.publish.backends.interface import (
    BackendContext,
    NameTaken,
    Outcome,
    PublicationSpec,
    ServiceSpec,
)
from hss_assets.publish.catalogue import Catalogue, Conflict, Edit
from hss_assets.publish.items import TILES_PROTOCOL, Data, Datasource, Item, Product, Publication, Service
from hss_assets.publish.reuse import create_or_update, find_reusable, made_by_flow, remove_with_links


class _CatalogueItems:
    kinds: ClassVar[tuple[type[Item], ...]]

    def __init__(self, context: BackendContext) -> None:
        self._settings = context.settings
        self._keyword = context.keyword

    def made_for(self, name: str) -> list[str]:
        with closing(Catalogue(self._settings)) as catalogue:
            entries = made_by_flow(catalogue.read(), self.kinds, name, self._keyword)
        return [f"the {entry.item.label}" for entry in entries]

    def withdraw(self, name: str) -> None:
        with self._editing() as edit:
            for entry in made_by_flow(edit, self.kinds, name, self._keyword):
                remove_with_links(edit, entry)

    @contextmanager
    def _editing(self) -> Iterator[Edit]:
        with closing(Catalogue(self._settings)) as catalogue, catalogue.edit() as edit:
            yield edit

    def _ensure(
        self,
        edit: Edit,
        wanted: Item,
        archive: str,
        done: list[str],
        initially: Mapping[str, Any] | None = None,
    ) -> str:
        entry, is_new = create_or_update(edit, wanted, archive, self._keyword, initially)
        done.append(f"{'Created' if is_new else 'Reused'} the {wanted.label}")
        return entry.id


class BuiltinWfs(_CatalogueItems):
    kinds = (Service, Product, Data)

    def publish(self, spec: ServiceSpec) -> Outcome:
        name, keywords = spec.name, (self._keyword,)
        done: list[str] = []
        with self._editing() as edit:
            data = self._ensure(edit, Data(path=spec.data_path, title=name, keywords=keywords), name, done)
            product = self._ensure(
                edit, Product(name=name, title=name, keywords=keywords, data_ids=(data,)), name, done
            )
            try:
                self._ensure(
                    edit,
                    Service(name=name, title=name, keywords=keywords, product_ids=(product,)),
                    name,
                    done,
                )
            except Conflict as cause:
                raise NameTaken(
                    f'The WFS service name "{name}" is taken by a service without the keyword '
                    f"{self._keyword}. Give it the keyword, rename it, or rename the archive."
                ) from cause
        return Outcome(done)


class BuiltinCatalogue(_CatalogueItems):
    kinds = (Publication, Datasource)

    def rename(self, old: str, new: str) -> None:
        """The next `publish` of `new` then reuses the Publication, unless it has one already."""
        with self._editing() as edit:
            entries = edit.all(Publication)
            if all(entry.item.title != new for entry in entries):
                for entry in entries:
                    if entry.made_for == old and entry.item.title == old:
                        renamed = entry.item.model_copy(update={"title": new})
                        edit.change(replace(entry, made_for=new), renamed, {**entry.written, "title": new})

    def publish(self, spec: PublicationSpec) -> Outcome:
        name = spec.title
        source = Datasource(
            title=name, protocol=TILES_PROTOCOL, url=spec.tileset_url, feature_info=spec.feature_info
        )
        done: list[str] = []
        with self._editing() as edit:
            wanted = Publication(
                title=name,
                protocol=TILES_PROTOCOL,
                datasource_ids=(self._ensure(edit, source, name, done),),
                credits=tuple(spec.credits),
                version=spec.version,
            )
            present = find_reusable(edit, wanted, name, self._keyword)
            if present is None or present.item.version != spec.version:
                published_at = datetime.now(UTC)
            else:
                published_at = present.item.published_at or datetime.now(UTC)
            wanted = wanted.model_copy(update={"published_at": published_at})
            self._ensure(edit, wanted, name, done, initially={"roles": spec.initial_roles})
        return Outcome(done)
