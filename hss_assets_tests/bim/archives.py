"""An archive unpacked, and read as its users would."""

import json
import sqlite3
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import pyogrio

from hss_assets.bim.convert import convert
from hss_assets.bim.settings import Options
from hss_assets.geo.settings import NO_GEOID
from hss_assets.settings import load_settings
from hss_assets_tests.support.gltf import read_tileset


class Archive:
    def __init__(self, path, scratch):
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        with zipfile.ZipFile(path) as archive:
            archive.extractall(self.folder)
        self.geopackage = self.folder / f"{path.stem}.gpkg"
        self.manifest = json.loads((self.folder / "manifest.json").read_text())
        self.warnings = "\n".join(text for text in self.manifest["warnings"] if text != NO_GEOID)

    def tileset(self):
        return read_tileset(self.folder / "3dtiles")

    def features(self):
        return pyogrio.read_dataframe(self.geopackage, layer="features")

    def sql(self, query):
        with closing(sqlite3.connect(self.geopackage)) as database:
            return database.execute(query).fetchall()


def converted(source, scratch):
    """With no geoid, so that heights are the same on every machine."""
    target = scratch / "out.zip"
    convert(source, target, Options.of(load_settings(scratch, {"HSS_GEO_GEOID_GRID": "none"})), accept=True)
    return Archive(target, scratch)
