"""Features as GeoJSON. Its coordinates are east first in every system."""

import base64
from collections.abc import Callable, Iterator
from typing import Any

import orjson
import shapely

from hss_assets.publish.layers import Kind
from hss_assets.publish.wfs import systems
from hss_assets.publish.wfs.protocol import invalid
from hss_assets.publish.wfs.selection import Batch, Page

_CONVERSIONS: dict[Kind, Callable[[Any], Any]] = {"boolean": bool, "json": orjson.Fragment}


def collection(page: Page, next_url: str | None) -> Iterator[bytes]:
    head: dict[str, Any] = {
        "type": "FeatureCollection",
        "numberMatched": page.matched,
        "numberReturned": page.returned,
    }
    used = {selection.system.crs for selection in page.selections if selection.geometry and selection.system}
    if len(used) > 1:
        raise invalid("srsName", "These feature types have different coordinate systems. Give a srsName.")
    if used - {systems.WGS84}:
        head["crs"] = {"type": "name", "properties": {"name": systems.urn(used.pop())}}
    if next_url:
        head["links"] = [{"rel": "next", "type": "application/json", "href": next_url}]
    return _chunks(orjson.dumps(head)[:-1] + b',"features":[', page)


def single(batch: Batch) -> bytes:
    return _features(batch)


def _chunks(head: bytes, page: Page) -> Iterator[bytes]:
    yield head
    for index, batch in enumerate(page.batches):
        yield (b"," if index else b"") + _features(batch)
    yield b"]}"


def _features(batch: Batch) -> bytes:
    selection = batch.selection
    names = [column.name for column in selection.columns]
    converted = [(c.name, _CONVERSIONS[c.kind]) for c in selection.columns if c.kind in _CONVERSIONS]
    features = []
    for row, geometry in zip(batch.rows, shapely.to_geojson(batch.shapes(east_first=True)), strict=True):
        values = dict(zip(names, row[2:], strict=True))
        for name, convert in converted:
            if values[name] is not None:
                values[name] = convert(values[name])
        features.append(
            {
                "type": "Feature",
                "id": f"{selection.layer.name}.{row[0]}",
                "geometry": geometry and orjson.Fragment(geometry),
                "properties": values,
            }
        )
    return orjson.dumps(features, default=lambda blob: base64.b64encode(blob).decode())[1:-1]
