"""From a request to its answer."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from hss_assets.errors import OutageError
from hss_assets.publish.items import Service
from hss_assets.publish.wfs import geojson, gml
from hss_assets.publish.wfs.capabilities import capabilities, stored_queries
from hss_assets.publish.wfs.protocol import GEOJSON, V2, WfsError
from hss_assets.publish.wfs.requests import WfsRequest
from hss_assets.publish.wfs.selection import Page, select_page
from hss_assets.publish.wfs.shapes import BATCH_ROWS
from hss_assets.publish.wfs.sources import LONGEST_QUERY_S, Sources

XML = "application/xml"


@dataclass(frozen=True)
class Answer:
    media_type: str
    body: bytes | Iterator[bytes]


@dataclass(frozen=True)
class Wfs:
    service: Service
    files: Sequence[Path]
    url: str
    page_size: int

    def answer(self, request: WfsRequest) -> Answer:
        """Whatever is wrong with the request is raised here, before the first byte of a long answer."""
        with ExitStack() as stack:
            sources = stack.enter_context(closing(Sources(self.files)))
            if request.operation != "GetFeature":
                return Answer(XML, self._describe(request, sources))
            media_type = GEOJSON if request.geojson else request.version.gml_format
            try:
                page = select_page(sources, request, self._count(request))
                chunks = self._encode(request, page)
                if page.returned <= BATCH_ROWS:
                    return Answer(media_type, b"".join(chunks))
            except sqlite3.Error as cause:
                raise _explained(cause) from cause
            return Answer(media_type, _closing_after(chunks, stack.pop_all()))

    def _describe(self, request: WfsRequest, sources: Sources) -> bytes:
        layers = [feature_type.layer for feature_type in sources.types]
        if request.operation == "GetCapabilities":
            return capabilities(self.service, layers, request.version, self.url, self.page_size)
        if request.operation == "DescribeFeatureType":
            asked = dict.fromkeys(sources.named(query.type_name).layer for query in request.queries)
            return gml.schema(asked or layers, request.version)
        return stored_queries(layers, described=request.operation == "DescribeStoredQueries")

    def _count(self, request: WfsRequest) -> int | None:
        """Version 1.1 has no way to say that more follows, so there the whole result is sent."""
        return self.page_size if request.count is None and request.version is V2 else request.count

    def _encode(self, request: WfsRequest, page: Page) -> Iterator[bytes]:
        names = ",".join(dict.fromkeys(selection.layer.name for selection in page.selections))
        describe = {"service": "WFS", "version": request.version.number, "request": "DescribeFeatureType"}
        schema_url = f"{self.url}?{urlencode({**describe, 'typeName': names})}"
        if request.by_id and not request.hits:
            batch = next(page.batches, None)
            if batch is None:
                raise WfsError("NotFound", "id", "There is no feature with that id.", 404)
            return iter(
                [geojson.single(batch) if request.geojson else gml.single(batch, request.version, schema_url)]
            )
        links = self._links(request, page)
        if request.geojson:
            return geojson.collection(page, links.get("next"))
        return gml.collection(page, request.version, schema_url, links, request.hits)

    def _links(self, request: WfsRequest, page: Page) -> dict[str, str]:
        count = self._count(request)
        if not (request.parameters and count) or request.hits:
            return {}
        pages = {}
        if request.start + count < page.matched:
            pages["next"] = {"startindex": request.start + count, "count": count}
        if request.start:
            pages["previous"] = {
                "startindex": max(0, request.start - count),
                "count": min(count, request.start),
            }
        return {
            name: f"{self.url}?{urlencode({**request.parameters, **page})}" for name, page in pages.items()
        }


def _closing_after(chunks: Iterator[bytes], stack: ExitStack) -> Iterator[bytes]:
    with stack:
        yield from chunks


def _explained(cause: sqlite3.Error) -> Exception:
    code = getattr(cause, "sqlite_errorcode", None)
    if code == sqlite3.SQLITE_INTERRUPT:
        return WfsError(
            "OperationProcessingFailed", "filter", f"The query took over {LONGEST_QUERY_S} s. Narrow it."
        )
    if code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_TOOBIG):
        return WfsError("OperationProcessingFailed", "filter", f"The query cannot be run: {cause}.")
    return OutageError(f"The GeoPackage cannot be read: {cause}.")
