"""What the map asks about published layers: their classes and ground, and a search across them."""

import math
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from hss_assets.errors import OutageError
from hss_assets.publish.layers import column_from
from hss_assets.publish.wfs.protocol import WfsError
from hss_assets.publish.wfs.sources import FeatureType, Sources
from hss_assets.server import site_search
from hss_assets.server.access import PER_PUBLICATION, guarded_router
from hss_assets.server.published import Published
from hss_assets.settings import Settings
from hss_assets.storage.tables.quoting import sql_name

_MOST_VALUES = 500
_MOST_GROUND_POINTS = 4000

Json = dict[str, Any]


def build_router(settings: Settings) -> APIRouter:
    published = Published(settings)
    router = guarded_router("wfs", PER_PUBLICATION, prefix="/api/v1/site", lifespan=published.lifespan)

    @router.get("/layers")
    def layers(request: Request) -> list[Json]:
        """For each Datasource, its classes, storeys, points on its ground, and whether it `has_objects`."""
        found = []
        for source_id, files, type_name in published.described(request):
            # One broken layer must not take the others off the map.
            try:
                versions = tuple(file.stat().st_ctime_ns for file in files)
                found.append({"datasource_id": source_id, **_outline(files, versions, type_name)})
            except (OSError, OutageError, WfsError):
                continue
        return found

    @router.get("/search")
    def search(
        request: Request,
        q: Annotated[str, Query(max_length=200)] = "",
        limit: Annotated[int, Query(ge=1, le=1000)] = 20,
    ) -> list[Json]:
        """Features that have every word of `q`, the best first: their `datasource_id`, `feature_id`, `name`,
        `class`, and the `property` and `value` that matched.
        """
        hits = []
        for source_id, files, type_name in published.described(request) if q.strip() else ():
            try:
                with closing(Sources(files)) as sources:
                    found = site_search.search(sources.named(type_name), q, limit)
            except (OutageError, WfsError):
                continue
            hits += [(rank, {"datasource_id": source_id, **hit}) for rank, hit in found]
        return [hit for _, hit in sorted(hits, key=lambda pair: pair[0])[:limit]]

    return router


@lru_cache(maxsize=1024)
def _outline(files: tuple[Path, ...], versions: object, type_name: str) -> Json:
    with closing(Sources(files)) as sources:
        features = sources.named(type_name)
        values = {name: _values(features, name) for name in ("Class", "Storey")}
        return {
            "values": values,
            "ground": _ground(features),
            "has_objects": sources.has_model_data(type_name),
        }


def _values(features: FeatureType, name: str) -> list[str]:
    column = column_from(features.layer.columns, name)
    if column is None:
        return []
    query = f"SELECT DISTINCT CAST({column.sql} AS TEXT) FROM {sql_name(features.layer.table)} f LIMIT ?"
    return [value for (value,) in features.connection.execute(query, (_MOST_VALUES,)) if value]


def _ground(features: FeatureType) -> list[tuple[float, float, float]]:
    """Longitude, latitude and height under each building, or in a large city the lowest of each cell."""
    from hss_assets.geo.transformations import transformer

    layer, geometry = features.layer, features.layer.geometry
    height = column_from(layer.columns, "ground_height")
    if not (height and geometry and geometry.rtree and geometry.bounds and geometry.crs):
        return []
    west, south, east, north = geometry.bounds
    query = f"""
        SELECT (minx + maxx) / 2 AS x, (miny + maxy) / 2 AS y, min({height.sql})
        FROM {sql_name(layer.table)} f JOIN {sql_name(geometry.rtree)} r ON r.id = f.{sql_name(layer.row_id)}
        WHERE {height.sql} IS NOT NULL GROUP BY CAST(x / ?1 AS INTEGER), CAST(y / ?1 AS INTEGER)"""
    # A country's towns leave most cells empty, so the grid starts fine and is coarsened to fit.
    cell = max(east - west, north - south, 1e-9) / _MOST_GROUND_POINTS
    while len(rows := features.connection.execute(query, (cell,)).fetchall()) > _MOST_GROUND_POINTS:
        cell *= max(1.5, math.sqrt(len(rows) / _MOST_GROUND_POINTS))
    to_lonlat = transformer(geometry.crs, 4326)
    places = ((*to_lonlat.transform(x, y), z) for x, y, z in rows)
    return [(round(longitude, 6), round(latitude, 6), round(z, 2)) for longitude, latitude, z in places]
