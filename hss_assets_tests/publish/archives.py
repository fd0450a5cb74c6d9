"""Archives as other tools make them, and the flow's steps without Dagster."""

import functools
import json
import posixpath
import struct
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

import geopandas
import pandas as pd
import pyogrio
import shapely

from hss_assets.flows import connect_s3
from hss_assets.publish.archive import open_archive
from hss_assets.publish.catalogue import Catalogue
from hss_assets.publish.publisher import Publisher
from hss_assets.storage.archives import Limits

LIMITS = Limits(files=10_000, unpacked_bytes=10**9)
EAST, NORTH = 513_000, 5_403_000
NAMES = ["Pump P-101", "pump p-102", "Tür <A&B>", "100% [wall]", None]


def glb(text, **more):
    """A tile that says `text`."""
    document = json.dumps({"asset": {"version": "2.0"}, "extras": text, **more}).encode()
    document += b" " * (-len(document) % 4)
    return struct.pack("<4sII I4s", b"glTF", 2, 20 + len(document), len(document), b"JSON") + document


def said(tile):
    return json.loads(tile[20:])["extras"]


def tileset(*uris, asset=None, **root):
    volume = {"boundingVolume": {"sphere": [0, 0, 0, 1]}, "geometricError": 0}
    children = [{**volume, "content": {"uri": uri}} for uri in uris]
    document = {"asset": {"version": "1.1", **(asset or {})}, "geometricError": 1}
    return json.dumps({**document, "root": {**volume, "children": children, **root}}).encode()


def seen(read, path="tileset.json", content=None):
    """What each tile says to a viewer that starts at a tileset and fetches with `read`."""
    texts = []
    for child in json.loads(content or read(path))["root"]["children"]:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), unquote(child["content"]["uri"])))
        texts += seen(read, target) if target.endswith(".json") else [said(read(target))]
    return texts


def geopackage_of(**layers):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "made.gpkg"
        for name, frame in layers.items():
            pyogrio.write_dataframe(frame, file, layer=name, dataset_options={"VERSION": "1.3"})
        return file.read_bytes()


@functools.cache
def geopackage(version="A"):
    """Elements 101 to 105. Four are 1 m squares, 10 m apart eastwards; the last has no footprint."""
    squares = [shapely.box(EAST + 10 * i, NORTH, EAST + 10 * i + 1, NORTH + 1) for i in range(4)]
    features = {
        "FeatureID": [101, 102, 103, 104, 105],
        "Name": NAMES,
        "Version": version,
        "Height": [2.5, 10.0, 9.0, None, 1.0],
        "Load bearing": [True, False, True, False, True],
        "Built": pd.to_datetime([f"202{year}-06-01T12:00:00Z" for year in range(5)]),
    }
    properties = {
        "FeatureID": [101, 101, 101, 103],
        "pset": ["Pset_Pump", "Pset_Pump", "Other", "Pset_Door"],
        "name": ["Flow", "Maker", "Flow", "Note"],
        "value": ["12.5", "Müller & Söhne", "13", "<script>"],
    }
    return geopackage_of(
        features=geopandas.GeoDataFrame(features, geometry=[*squares, None], crs=25832),
        properties=pd.DataFrame(properties),
    )


def contents(version="A"):
    return {
        "3dtiles/tileset.json": tileset("tiles/same.glb", "tiles/changing.glb"),
        "3dtiles/tiles/same.glb": glb("same"),
        "3dtiles/tiles/changing.glb": glb(version),
        "model.gpkg": geopackage(version),
    }


def write_zip(file, files, compression=zipfile.ZIP_STORED):
    file.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file


def drop(site, name="plant", files=None):
    return write_zip(site.data / "outbox" / f"{name}.zip", files or contents())


def publisher(site, name="plant"):
    return Publisher(site.settings, connect_s3, name)


def publish(site, name="plant", files=None):
    """Every step. Returns what the tiles, the WFS and the Publication steps report."""
    with tempfile.TemporaryDirectory() as scratch:
        archive = open_archive(drop(site, name, files), Path(scratch), LIMITS)
        steps = publisher(site, name)
        tiles, wfs = steps.publish_tiles(archive), steps.publish_wfs(archive)
        return tiles, wfs, steps.publish_publication(archive, "http://127.0.0.1:8000")


def entries(site, model):
    with closing(Catalogue(site.settings)) as catalogue:
        return catalogue.read().all(model)
