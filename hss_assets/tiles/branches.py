"""A branch: the finished tiles of one source, in a folder of their own, for use in any number of builds."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from hss_assets.errors import InputError
from hss_assets.tiles.content import Source, encode_content
from hss_assets.tiles.frames import find_frame
from hss_assets.tiles.meshes import Meshes, ToEcef
from hss_assets.tiles.metadata import property_columns
from hss_assets.tiles.overviews import Overviews
from hss_assets.tiles.parts import prepare_parts
from hss_assets.tiles.planning import PlannedTile, feature_sizes, plan_overviews, plan_tiles
from hss_assets.tiles.settings import TilesSettings
from hss_assets.tiles.textures import fit_texture, thumbnail

# Raise it with any change to what is written, so that stored branches are built again.
FORMAT_VERSION = 1
_OVERVIEWS_VERSION = 1
MAX_TILE_BYTES = 4_000_000
_INDEX = "branch.json"
# An instance adds few bytes but is still drawn, so it counts for this share of its triangles.
_INSTANCE_WEIGHT = 1 / 4
# Tiles of 1.0 hold fewer triangles, so that their top levels still fit in a first view.
_UNCOMPRESSED_WEIGHT = 4.0
# Of an overview's textures together, for each triangle of its budget; and of the grid that it is stored on.
_PIXELS_PER_TRIANGLE = 8
_STEPS_ACROSS_A_CELL = 8
# About what a first view has room for.
_TRIANGLES_WITHOUT_OVERVIEWS = 1_000_000


@dataclass(frozen=True)
class Tile:
    """`low` and `high` bound the tile and all below it, in its branch's frame."""

    file: str
    size_bytes: int
    triangles: int
    low: list[float]
    high: list[float]
    geometric_error: float
    children: list["Tile"]
    moved_m: float | None = None
    """For an overview, which its children replace: how far its surfaces are from the true ones, at most."""

    def walk(self) -> Iterator["Tile"]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Branch:
    folder: Path
    root: Tile | None
    """None when the source draws nothing."""
    to_ecef: list[list[float]]
    reused: bool

    @property
    def tiles(self) -> list[Tile]:
        return list(self.root.walk()) if self.root else []


def needs_overviews(triangles: int) -> bool:
    """For a tileset with so many in all. A smaller one is soon loaded whole, and is smaller without."""
    return triangles > _TRIANGLES_WITHOUT_OVERVIEWS


def build_branch(
    store: Path,
    key: str,
    load: Callable[[], Meshes],
    settings: TilesSettings,
    to_ecef: ToEcef | None = None,
    *,
    overviews: bool = False,
) -> Branch:
    """The tiles of one source, from `store` if they were built before under the same `key`.

    The key must change with the source's geometry, placement, ids and properties. Without `to_ecef`, the
    positions are EPSG:4978. Processes may build branches into one store at the same time.
    `overviews` are for a source of a tileset that `needs_overviews`.
    """
    identity = ascii((FORMAT_VERSION, settings.model_dump(), (key, _OVERVIEWS_VERSION) if overviews else key))
    folder = store / _digest(identity.encode())
    if branch := _read_branch(folder):
        return branch
    hidden = store / f".{uuid.uuid4().hex}.tmp"
    hidden.mkdir(parents=True)
    try:
        root, matrix = _write_tiles(load(), hidden, settings, to_ecef, overviews)
        index = {"format": FORMAT_VERSION, "root": root, "to_ecef": matrix.tolist()}
        (hidden / _INDEX).write_bytes(orjson.dumps(index))
        # File by file, the index last: a second builder of the same key then only repeats the same bytes.
        folder.mkdir(exist_ok=True)
        for file in sorted(hidden.iterdir(), key=lambda file: file.name == _INDEX):
            os.replace(file, folder / file.name)
    finally:
        shutil.rmtree(hidden, ignore_errors=True)
    return Branch(folder, root, matrix.tolist(), reused=False)


def prune_branches(store: Path, keep: Iterable[Branch]) -> None:
    """Remove every other branch, and whatever a killed build left. No build may be using the store."""
    kept = {branch.folder.name for branch in keep}
    for folder in store.glob("*"):
        if folder.name not in kept:
            shutil.rmtree(folder, ignore_errors=True)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _read_branch(folder: Path) -> Branch | None:
    """None unless the branch is whole. Nothing is flushed when written, so a power cut can damage a tile."""

    def revive(tile: dict[str, Any]) -> Tile:
        return Tile(**{**tile, "children": [revive(child) for child in tile["children"]]})

    try:
        index = orjson.loads((folder / _INDEX).read_bytes())
        branch = Branch(folder, index["root"] and revive(index["root"]), index["to_ecef"], reused=True)
        whole = all(tile.file.startswith(_digest((folder / tile.file).read_bytes())) for tile in branch.tiles)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    return branch if whole else None


def _write_tiles(
    meshes: Meshes, folder: Path, settings: TilesSettings, to_ecef: ToEcef | None, overviews: bool
) -> tuple[Tile | None, np.ndarray]:
    parts = prepare_parts(meshes)
    if parts is None:
        return None, np.eye(4)
    frame = find_frame(parts.low.min(axis=0), parts.high.max(axis=0), to_ecef, settings.tolerance_m / 20)
    part_textures = np.full(len(parts.shapes), -1)
    if parts.meshes.part_textures is not None and meshes.uvs is not None:
        part_textures = parts.meshes.part_textures.astype(np.int64)
    textures = {
        row: fit_texture(meshes.textures[row]) for row in np.unique(part_textures).tolist() if row >= 0
    }
    sizes_m = feature_sizes(parts) * frame.metres_per_unit
    source = Source(parts, frame, sizes_m, part_textures, textures, property_columns(meshes), settings)

    weights = parts.triangle_counts * (_UNCOMPRESSED_WEIGHT if settings.version == "1.0" else 1.0)
    if settings.instancing:
        weights[np.bincount(parts.shapes)[parts.shapes] >= 16] *= _INSTANCE_WEIGHT
    if not overviews:
        return _write_tile(source, plan_tiles(parts, sizes_m, weights), folder), frame.to_ecef
    planned = plan_overviews(parts, sizes_m, weights)
    if not planned.overview_budget:
        return _write_tile(source, planned, folder), frame.to_ecef
    return _write_overview(source, Overviews(parts, frame.metres_per_unit), planned, folder), frame.to_ecef


def _write_overview(source: Source, overviews: Overviews, planned: PlannedTile, folder: Path) -> Tile:
    children: list[Tile] = []
    for child in planned.children:
        if child.overview_budget:
            children.append(_write_overview(source, overviews, child, folder))
        else:
            # What does not fit in a leaf goes beside it.
            pieces = _write_tile(source, child, folder).walk()
            children += [replace(piece, geometric_error=0.0, children=[]) for piece in pieces]
    overview = overviews.of(planned.parts, planned.overview_budget)
    parts, settings = prepare_parts(overview.meshes), source.settings
    if parts is None:
        # Nothing but slivers: the largest stands for them.
        return _above(
            children,
            _write_tile(source, PlannedTile(planned.parts[:1], []), folder),
            settings.tolerance_m,
            overview.left_out_m,
        )
    meshes = parts.meshes
    rows = np.full(len(parts.shapes), -1)
    if meshes.part_textures is not None and meshes.uvs is not None:
        rows = meshes.part_textures.astype(np.int64)
    used = [row for row in np.unique(rows).tolist() if row >= 0]
    side_px = int(np.sqrt(_PIXELS_PER_TRIANGLE * planned.overview_budget / max(len(used), 1)))
    tolerance_m = max(overview.cell_m / _STEPS_ACROSS_A_CELL, settings.tolerance_m)
    coarse = replace(
        source,
        parts=parts,
        sizes_m=np.full(len(rows), np.inf),
        part_textures=rows,
        textures={row: thumbnail(source.textures[row], side_px) for row in used},
        settings=settings.model_copy(update={"tolerance_m": tolerance_m, "instancing": False}),
    )
    content = encode_content(coarse, np.arange(len(rows)))
    tile = Tile(
        _save(content.data, settings, folder),
        len(content.data),
        0,
        content.low.tolist(),
        content.high.tolist(),
        0,
        [],
    )
    return _above(children, tile, overview.moved_m + tolerance_m, overview.left_out_m)


def _above(children: list[Tile], overview: Tile, moved_m: float, left_out_m: float) -> Tile:
    moved_m = float(max([moved_m, *(child.moved_m or 0 for child in children)]))
    return replace(
        overview,
        triangles=0,
        low=np.min([tile.low for tile in (overview, *children)], axis=0).tolist(),
        high=np.max([tile.high for tile in (overview, *children)], axis=0).tolist(),
        geometric_error=float(max([moved_m, left_out_m, *(child.geometric_error for child in children)])),
        children=children,
        moved_m=moved_m,
    )


def _save(data: bytes, settings: TilesSettings, folder: Path) -> str:
    file = _digest(data) + (".b3dm" if settings.version == "1.0" else ".glb")
    (folder / file).write_bytes(data)
    return file


def _write_tile(source: Source, planned: PlannedTile, folder: Path) -> Tile:
    parts, below = planned.parts, list(planned.children)
    while True:
        used = [row for row in dict.fromkeys(source.part_textures[parts].tolist()) if row >= 0]
        if sum(len(source.textures[row].image) for row in used) < MAX_TILE_BYTES:
            content = encode_content(source, parts)
            if len(content.data) <= MAX_TILE_BYTES:
                break
        if len(parts) == 1:
            feature_id = source.columns["FeatureID"][source.parts.meshes.part_features[parts[0]]]
            raise InputError(f"The properties of feature {feature_id} do not fit in a tile. Shorten them.")
        # Dividing by texture, where there are several, stores no image twice.
        moved = np.arange(len(parts)) >= len(parts) // 2
        if len(used) > 1:
            moved = np.isin(source.part_textures[parts], used[len(used) // 2 :])
        below.append(PlannedTile(parts[moved], []))
        parts = parts[~moved]

    file = _save(content.data, source.settings, folder)
    children = [_write_tile(source, child, folder) for child in below]
    errors = [max(source.sizes_m[child.parts].max(), source.settings.tolerance_m) for child in below]
    return Tile(
        file=file,
        size_bytes=len(content.data),
        triangles=int(source.parts.triangle_counts[parts].sum()),
        low=np.min([content.low.tolist(), *(child.low for child in children)], axis=0).tolist(),
        high=np.max([content.high.tolist(), *(child.high for child in children)], axis=0).tolist(),
        geometric_error=float(max([0, *errors, *(child.geometric_error for child in children)])),
        children=children,
    )
