"""The zip that is published: a tileset, its GeoPackage and a manifest."""

import datetime as dt
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import orjson

from hss_assets.storage.atomic import replacing
from hss_assets.tiles.validation import validate_tileset

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


def write_archive(target: Path, name: str, tileset: Path, geopackage: Path, about: Mapping[str, Any]) -> None:
    """It appears whole or not at all. `about` goes into the manifest."""
    files = validate_tileset(tileset).files
    created = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
    manifest = {"format": FORMAT_VERSION, "name": name, "created": created, **about}
    with (
        replacing(target, sole_writer=True) as hidden,
        zipfile.ZipFile(
            hidden, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive,
    ):
        archive.writestr(MANIFEST, orjson.dumps(manifest, option=orjson.OPT_INDENT_2))
        for file in files:
            archive.write(tileset / file, f"3dtiles/{file}")
        archive.write(geopackage, f"{name}.gpkg")


def read_manifest(
    archive: Path, is_wanted: Callable[[dict[str, Any]], bool] = lambda _: True
) -> dict[str, Any] | None:
    """None if the archive is missing, damaged or not wanted; empty if it has no manifest of ours."""
    try:
        with zipfile.ZipFile(archive) as opened:
            if MANIFEST not in opened.namelist():
                return {}
            manifest = orjson.loads(opened.read(MANIFEST))
            manifest = manifest if isinstance(manifest, dict) else {}
            return manifest if is_wanted(manifest) and opened.testzip() is None else None
    except (FileNotFoundError, zipfile.BadZipFile, zlib.error, ValueError):
        return None
