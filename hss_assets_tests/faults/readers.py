"""Reading each output as its users do, while it is being rebuilt."""

import io
import json
import tempfile
import zipfile
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import httpx
import psycopg2
import pyogrio
from botocore.exceptions import BotoCoreError, ClientError

from hss_assets_tests.faults.feed import ATTRIBUTES, ROWS_PER_POST, STOREY_M
from hss_assets_tests.support.gltf import read_tileset

PUBLICATIONS = ("hall", "shed", "city-germany-lod2")

# Each gives rows of (a delivery, how many rows that delivery should have).
_HOUSES = f"split_part(object_id, '_', 1), max_height / {STOREY_M}"
_QUERIES = {
    "elements": "SELECT source_file, storey[-1]::int FROM elements",
    "element_properties": "SELECT source_file, value::int FROM element_properties JOIN elements "
    "USING (group_name, feature_id) WHERE element_properties.name = 'Walls'",
    "building_features": f"SELECT {_HOUSES} FROM building_features",
    "measurements": "SELECT meter_id || if(meter_id = 'posted', value::text, ''), "
    f"if(meter_id = 'posted', {ROWS_PER_POST}, value) FROM measurement_values WHERE provider_id = 'site'",
    "ngsi_history": f"SELECT attr_value, {len(ATTRIBUTES)} FROM ngsi_history",
}


class Unavailable(Exception):
    """A server is down and says so, which shows no one a wrong result."""


def tiles_of(fetch):
    """What a viewer gets that starts at `tileset.json`."""
    with tempfile.TemporaryDirectory() as folder:
        root = fetch("tileset.json")
        Path(folder, "tileset.json").write_bytes(root)
        pending = [json.loads(root)["root"]]
        for tile in pending:
            pending += tile.get("children", ())
            if uri := tile.get("content", {}).get("uri"):
                Path(folder, uri).parent.mkdir(parents=True, exist_ok=True)
                try:
                    Path(folder, uri).write_bytes(fetch(uri))
                except FileNotFoundError as error:
                    raise AssertionError(f"tileset.json names {uri}, which is not there") from error
        return read_tileset(folder)


def layer_of(geopackage, layer="features"):
    return pyogrio.read_dataframe(io.BytesIO(geopackage), layer=layer).to_dict("records")


def open_archive(site, name):
    """Its tileset, its GeoPackage and its manifest."""
    with zipfile.ZipFile(site.data / "outbox" / f"{name}.zip") as archive:
        tileset = tiles_of(lambda path: archive.read(f"3dtiles/{path}"))
        return tileset, archive.read(f"{name}.gpkg"), json.loads(archive.read("manifest.json"))


def wfs_features(http, name):
    reply = http.get(f"/ogc/wfs/{name}?request=GetFeature&typeNames=features&outputFormat=json")
    if reply.status_code in (404, 503):
        raise (FileNotFoundError if reply.status_code == 404 else Unavailable)(reply.text)
    return [
        {**each["properties"], "geometry": each["geometry"]}
        for each in reply.raise_for_status().json()["features"]
    ]


def _told(features):
    """Walls say their version in their storey, and houses in their height."""
    for row in features:
        if row["Class"] == "IfcWall":
            model, count = row["Storey"].split()
            yield model, int(count)
        else:
            yield row["GlobalId"].split("_")[0], row.get("Height", row.get("max_height")) / STOREY_M


def partial_deliveries(rows):
    said = defaultdict(list)
    for delivery, count in rows:
        said[delivery].append(count)
    return {delivery: counts for delivery, counts in said.items() if set(counts) != {len(counts)}}


class Readers:
    def __init__(self, site, http):
        self.site, self.http = site, http
        self.reads = Counter()
        self.wrong = {}
        self._seen = defaultdict(set)
        self.ways = {("SQL", view): partial(site.sql, query) for view, query in _QUERIES.items()}
        for kind, read in {"tiles": self._tiles, "WFS": self._wfs, "archive": self._archive}.items():
            self.ways |= {(kind, name): partial(read, name) for name in PUBLICATIONS}
        self.ways |= {("GeoPackage", name): partial(self._geopackage, name) for name in PUBLICATIONS}
        self.ways["PostgreSQL", "city"] = partial(
            self._postgres, f"SELECT {_HOUSES} FROM city2tabula.lod2_building", "_de"
        )
        self.ways["PostgreSQL", "sink"] = partial(
            self._postgres, f"SELECT attrvalue, {len(ATTRIBUTES)} FROM plant.hall_pump"
        )

    def read_one(self, chance):
        self.read(chance.choice(list(self.ways)))

    def read(self, way):
        try:
            rows = list(self.ways[way]())
        except FileNotFoundError:
            rows = []
        except (Unavailable, httpx.TransportError, BotoCoreError, ClientError):
            return
        except Exception as error:
            self.wrong.setdefault(way, f"{type(error).__name__}: {error}")
            return
        present = {delivery for delivery, _ in rows if not delivery.startswith("annex")}
        if parts := partial_deliveries(rows):
            self.wrong.setdefault(way, f"saw a part or a mixture: {parts}")
        elif gone := self._seen[way] - present:
            self.wrong.setdefault(way, f"no longer saw {sorted(gone)[:10]}")
        self._seen[way] |= present
        self.reads[way[0]] += bool(rows)

    def _tiles(self, name):
        return _told(tiles_of(lambda path: self.site.fetch("tiles", f"{name}/{path}")).features.values())

    def _geopackage(self, name):
        return _told(layer_of(self.site.fetch("data", f"{name}/{name}.gpkg")))

    def _wfs(self, name):
        return _told(wfs_features(self.http, name))

    def _archive(self, name):
        tileset, geopackage, _ = open_archive(self.site, name)
        rows = sorted(_told(layer_of(geopackage)))
        assert rows == sorted(_told(tileset.features.values())), "its tiles and its GeoPackage disagree"
        return rows

    def _postgres(self, query, suffix=""):
        try:
            return self.site.postgres(query, suffix)[1]
        except psycopg2.errors.UndefinedTable:
            return []
        except psycopg2.OperationalError as error:
            raise Unavailable from error
