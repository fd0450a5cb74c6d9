"""The bodies of City2TABULA's replies."""

import base64
import hashlib
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
import polars as pl
import shapely

from hss_assets.city.api.places import Found, buildings_in, buildings_named, details, in_degrees
from hss_assets.city.countries import load_country
from hss_assets.city.datasets import folders, regions
from hss_assets.city.features.credits import credits_for
from hss_assets.city.features.schema import ROOM_HEIGHT_M
from hss_assets.city.features.stages import has_database
from hss_assets.city.links.scoring import BEST
from hss_assets.city.readers.import_options import Box
from hss_assets.city.readers.model import GROUND
from hss_assets.errors import HssError, InputError
from hss_assets.settings import Settings

Body = dict[str, Any]

MOST_BUILDINGS = 20_000
PAGE_VERTICES = 75_000
_PAGE_BUILDINGS = 5000
_TRIANGLE_VERTICES = 4

_BUILDING = """dataset_id function_code use_type residential min_height max_height number_of_storeys
    footprint_area area_total_roof area_total_wall area_party_wall area_total_floor tabula_variant_code
    has_attached_neighbour attached_neighbour_class attached_neighbour_id""".split()  # noqa: SIM905
_SHARING = ("is_party_wall", "neighbour_object_id")
_SURFACE = (
    "azimuth",
    "tilt",
    "horizontal_extent",
    "slope_extent",
    "height",
    "area_below_precision",
    "is_valid",
    "is_planar",
    *_SHARING,
)


def coverage(settings: Settings, country: str, area: Box) -> Body:
    found = buildings_in(settings, country, area)
    links = found.links_of(found.index)
    return {"count": int((links["match_type"] == BEST).sum()), "configured": has_database(settings, country)}


def buildings(settings: Settings, country: str, found: Found, *, with_links: bool) -> Body:
    if len(found) > MOST_BUILDINGS:
        raise InputError(
            f"That is {len(found):,} buildings, and a reply holds {MOST_BUILDINGS:,}. Ask for fewer."
        )
    if not len(found):
        return {"buildings": [], "attributions": []}
    rows = details(found.index, [*_BUILDING, "use_dataset_id", "surfaces"])
    links = found.links_of(rows if with_links else rows.clear())
    ways, kinds = _ways(links), dict(links.group_by("object_id").agg(pl.min("match_type")).iter_rows())
    listed = [
        {
            "object_id": (name := row["object_id"]),
            "osm_id": ways.get(name, [""])[0],
            "osm_ids": ways.get(name, []),
            "match_type": kinds.get(name, 0),
            "room_height": ROOM_HEIGHT_M,
            **{column: row[column] for column in _BUILDING},
            "surfaces": [
                _surface(row, surface, _SURFACE) | {"area": surface["surface_area"]}
                for surface in row["surfaces"]
            ],
        }
        for row in rows.iter_rows(named=True)
    ]
    return {"buildings": listed, "attributions": credits_for(settings, country, rows)}


def geometry(
    settings: Settings, country: str, ids: Sequence[str], with_surfaces: bool, srid: int | None
) -> Body:
    own, as_degrees = load_country(settings, country).srid, srid == 4326
    if srid not in (None, 4326, own):
        raise InputError(f"srid must be 4326, or left out for the country's own, {own}.")
    found = buildings_named(settings, country, ids)
    if not len(found):
        return {"buildings": [], "attributions": []}
    rows = details(found.index, ["dataset_id", "building_footprint_geom", *["surfaces"] * with_surfaces])
    footprints = shapely.force_2d(shapely.from_wkb(rows["building_footprint_geom"].to_numpy()))
    listed = []
    for row, footprint in zip(rows.iter_rows(named=True), _geojson(footprints, own, as_degrees), strict=True):
        listed.append(
            {"object_id": row["object_id"], "dataset_id": row["dataset_id"], "footprint_geojson": footprint}
        )
        if with_surfaces:
            shapes = _geojson(_shapes(row["surfaces"]), own, as_degrees)
            listed[-1]["surfaces"] = [
                _surface(row, surface, _SHARING) | {"geojson": shape}
                for surface, shape in zip(row["surfaces"], shapes, strict=True)
            ]
    return {"buildings": listed, "attributions": credits_for(settings, country, rows)}


def surfaces(settings: Settings, country: str, area: Box, cursor: str) -> Body:
    """A page of whole buildings. It holds at least one, however many vertices that has."""
    after = _from_cursor(cursor)
    found = buildings_in(settings, country, area)
    left = found.index.filter(pl.col("object_id") > after)
    if not len(left):
        return {"buildings": [], "attributions": [], "next_cursor": None}
    counts = details(left.head(_PAGE_BUILDINGS), ["surface_count_roof", "surface_count_wall"])
    least = _TRIANGLE_VERTICES * (counts["surface_count_roof"] + counts["surface_count_wall"]).to_numpy()
    rows = details(left.head(_fitting(least)), ["dataset_id", "srid", "surfaces"]).with_columns(
        pl.col("surfaces").list.filter(pl.element().struct["surface_type"] != GROUND)
    )
    shapes = shapely.from_wkb(rows["surfaces"].explode().drop_nulls().struct["geom"].to_numpy())
    owner = np.repeat(np.arange(len(rows)), rows["surfaces"].list.len().to_numpy())
    rows = rows.head(_fitting(np.bincount(owner, shapely.get_num_coordinates(shapes), len(rows))))
    drawn = iter(_geojson(shapes[owner < len(rows)], rows["srid"][0], as_degrees=True))
    ways = _ways(found.links_of(rows))
    listed = [
        {
            "object_id": row["object_id"],
            "osm_ids": ways.get(row["object_id"], []),
            "surfaces": [_surface(row, one, ()) | {"geometry": next(drawn)} for one in row["surfaces"]],
        }
        for row in rows.iter_rows(named=True)
    ]
    last = base64.urlsafe_b64encode(listed[-1]["object_id"].encode()).decode().rstrip("=")
    return {
        "buildings": listed,
        "attributions": credits_for(settings, country, rows),
        "next_cursor": last if len(listed) < len(left) else None,
    }


def datasets(settings: Settings, country: str | None) -> Body:
    """One entry for each model folder of each valid dataset, or for each of its regions."""
    listed = []
    for name in folders.dataset_names(settings.data, country):
        dataset = folders.open_dataset(settings.data / name, name)
        if not dataset.attribution:
            continue
        named = _regions(dataset)
        places: dict[tuple[str, str], int] = {}
        for entry in folders.list_models(dataset.folder).entries:
            kind, region, *_ = entry.path.split("/")
            place = kind, region if region in named else ""
            places[place] = places.get(place, 0) + 1
        for (kind, region), files in sorted(places.items()):
            listed.append(
                {
                    "country": folders.country_of(name),
                    "dataset_id": dataset.attribution.dataset_id,
                    "provider": dataset.attribution.provider,
                    "lod": dataset.lod,
                    "format": "citygml" if kind == folders.GML_FOLDER else "cityjson",
                    **(
                        {"region": region, "name": named[region].name, "bbox": named[region].bbox}
                        if region
                        else {}
                    ),
                    "files": files,
                }
            )
    return {"datasets": listed}


def _fitting(vertices: np.ndarray) -> int:
    """How many buildings fill a page."""
    return max(1, int((vertices.cumsum() <= PAGE_VERTICES).sum()))


def _regions(dataset: folders.Dataset) -> dict[str, regions.Region]:
    file = dataset.folder / regions.FILE_NAME
    try:
        return regions.read_regions(file, f"{dataset.name}/{file.name}") if file.is_file() else {}
    except InputError as error:
        # It is not the caller's fault.
        raise HssError(str(error)) from error


def _ways(links: pl.DataFrame) -> dict[str, list[str]]:
    return dict(links.drop_nulls("osm_id").group_by("object_id").agg("osm_id").iter_rows())


def _surface(building: Body, surface: Body, columns: Sequence[str]) -> Body:
    """Its id is the one that the view `surfaces` gives it."""
    key = f"{building['lod']}:{building['object_id']}:{surface['face']}:{surface['piece']}"
    named = {"id": uuid.UUID(hashlib.md5(key.encode()).hexdigest()), "type": surface["surface_type"]}
    return named | {column: surface[column] for column in columns}


def _shapes(surfaces: Sequence[Body]) -> np.ndarray:
    return shapely.from_wkb(np.array([surface["geom"] for surface in surfaces], object))


def _geojson(shapes: np.ndarray, srid: int, as_degrees: bool) -> list[Body | None]:
    """As PostGIS writes it, with a `crs` unless it is in degrees."""
    crs = {} if as_degrees else {"crs": {"type": "name", "properties": {"name": f"EPSG:{srid}"}}}
    texts = shapely.to_geojson(in_degrees(shapes, srid) if as_degrees else shapes)
    return [text and orjson.loads(text) | crs for text in texts]


def _from_cursor(cursor: str) -> str:
    try:
        return base64.b64decode(cursor + "=" * (-len(cursor) % 4), b"-_", validate=True).decode()
    except ValueError:
        raise InputError("cursor must be the next_cursor of an earlier reply.") from None
