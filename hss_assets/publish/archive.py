"""An archive, unpacked and checked: one tileset, and at most one GeoPackage."""

import hashlib
import html
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import orjson

from hss_assets.errors import InputError
from hss_assets.publish.layers import FEATURE_ID, Layer, prepare
from hss_assets.publish.tile_names import ROOT, read_json
from hss_assets.storage.archives import Limits, UnpackedFile, unpack
from hss_assets.tiles.archive import MANIFEST
from hss_assets.tiles.validation import validate_tileset
from hss_assets.wording import first_few

_SIMPLE_TYPES = ("POINT", "LINESTRING", "POLYGON", "GEOMETRY", "GEOMETRYCOLLECTION")


@dataclass(frozen=True)
class GeoPackage:
    file: Path
    sha256: str
    """Of the file as it came, before it was indexed."""
    layers: tuple[Layer, ...]
    linked: bool
    """False if the archive's manifest says that these FeatureIDs are not the tiles'."""

    @property
    def joined_layer(self) -> Layer | None:
        """The layer in which a viewer looks up a picked tile feature."""
        return next((layer for layer in self.layers if layer.feature_id and self.linked), None)


@dataclass(frozen=True)
class Archive:
    name: str
    tileset_folder: Path
    tileset_files: Mapping[str, UnpackedFile]
    tiles_version: str
    credits: tuple[str, ...]
    geopackage: GeoPackage | None
    unused_files: tuple[str, ...]
    unrecognised_tiles: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def version(self) -> str:
        data = self.geopackage.sha256 if self.geopackage else ""
        return hashlib.sha256(f"{self.tiles_version} {data}".encode()).hexdigest()[:16]


def open_archive(file: Path, scratch: Path, limits: Limits) -> Archive:
    if not file.stem.isprintable():
        raise InputError(f"The name {file.name!a} holds characters that no address can. Rename the file.")
    files = unpack(file, scratch, limits)
    top = _tileset_folder(file.name, files)
    try:
        summary = validate_tileset(scratch / top)
    except InputError as cause:
        raise InputError(f"{file.name}: {cause}") from cause
    tiles = {path: files[str(top / path)] for path in summary.files}
    geopackages = sorted(path for path in files if path.lower().endswith(".gpkg"))
    if len(geopackages) > 1:
        raise InputError(f"{file.name} holds several GeoPackages: {first_few(geopackages)}. Keep one.")
    geopackage = None
    for path in geopackages:
        if (log := files.get(f"{path}-wal")) and log.size:
            raise InputError(f"{file.name}: {path} was open when it was zipped. Close it, and zip it again.")
        layers = prepare(scratch / path, f"{file.name}: {path}")
        geopackage = GeoPackage(scratch / path, files[path].sha256, layers, _is_linked(scratch / MANIFEST))
    used = {*geopackages, MANIFEST, *(str(top / path) for path in tiles)}
    return Archive(
        name=file.stem,
        tileset_folder=scratch / top,
        tileset_files=tiles,
        tiles_version=hashlib.sha256(repr(sorted(tiles.items())).encode()).hexdigest(),
        credits=_credits(scratch / top / ROOT),
        geopackage=geopackage if geopackage and geopackage.layers else None,
        unused_files=tuple(sorted(files.keys() - used)),
        unrecognised_tiles=summary.unrecognised,
        warnings=tuple(_warnings(geopackage)) if geopackage else (),
    )


def _tileset_folder(archive: str, files: Iterable[str]) -> PurePosixPath:
    paths = [PurePosixPath(path) for path in sorted(files)]
    tilesets = [path for path in paths if path.name == ROOT]
    if not tilesets:
        near = next((path for path in paths if path.name.lower() == ROOT), None)
        mend = f"Rename {near}; servers mind the case." if near else "Zip the folder of a 3D Tiles tileset."
        raise InputError(f"{archive} holds no {ROOT}. {mend}")
    depth = min(len(path.parts) for path in tilesets)
    topmost = [path for path in tilesets if len(path.parts) == depth]
    if len(topmost) > 1:
        raise InputError(
            f"{archive} holds several top-most tilesets: {first_few([str(path) for path in topmost])}. "
            "Give each an archive of its own."
        )
    return topmost[0].parent


def _is_linked(manifest: Path) -> bool:
    """Another tool's file of that name may hold anything."""
    with suppress(OSError, ValueError, AttributeError):
        return orjson.loads(manifest.read_bytes()).get("linked") is not False
    return True


def _credits(tileset: Path) -> tuple[str, ...]:
    """The credits that CesiumJS shows: `asset.extras.cesium.credits`."""
    credits = read_json(tileset)["asset"]
    for key in ("extras", "cesium", "credits"):
        credits = credits.get(key) if isinstance(credits, dict) else None
    if not isinstance(credits, list):
        return ()
    return tuple(
        html.unescape(str(credit["html"]))
        for credit in credits
        if isinstance(credit, dict) and "html" in credit
    )


def _warnings(geopackage: GeoPackage) -> Iterable[str]:
    name = geopackage.file.name
    if not geopackage.layers:
        yield f"{name} holds no table of features or attributes, so there is no WFS."
    elif not geopackage.linked:
        yield f"{name} numbers its features unlike the tiles, so a picked feature shows no properties."
    elif geopackage.joined_layer is None:
        yield f"No layer of {name} has the column {FEATURE_ID}, so a picked feature shows no properties."
    for layer in geopackage.layers:
        if layer.geometry and layer.geometry.crs is None:
            yield f"The layer {layer.table} has no coordinate system, so it cannot be reprojected."
        if layer.geometry and layer.geometry.type.removeprefix("MULTI") not in _SIMPLE_TYPES:
            yield f"The layer {layer.table} is of type {layer.geometry.type}; the built-in WFS omits curves."
