"""Writes the tiles of one source as they were planned, each under a hash of its content."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from hss_assets.errors import InputError
from hss_assets.tiles.content import Source, encode_content
from hss_assets.tiles.frames import find_frame
from hss_assets.tiles.meshes import Meshes, ToEcef
from hss_assets.tiles.metadata import property_columns
from hss_assets.tiles.overviews import Overviews
from hss_assets.tiles.parts import Parts, prepare_parts
from hss_assets.tiles.planning import PlannedTile, feature_sizes, plan_overviews, plan_tiles
from hss_assets.tiles.settings import TilesSettings
from hss_assets.tiles.textures import fit_texture, thumbnail

MAX_TILE_BYTES = 4_000_000
# An instance adds few bytes but is still drawn, so it counts for this share of its triangles.
_INSTANCE_WEIGHT = 1 / 4
# Tiles of 1.0 hold fewer triangles, so that their top levels still fit in a first view.
_UNCOMPRESSED_WEIGHT = 4.0
# Of an overview's textures together, for each triangle of its budget; and of the grid that it is stored on.
_PIXELS_PER_TRIANGLE = 8
_STEPS_ACROSS_A_CELL = 8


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


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def write_tiles(
    meshes: Meshes, folder: Path, settings: TilesSettings, to_ecef: ToEcef | None, overviews: bool
) -> tuple[Tile | None, np.ndarray]:
    parts = prepare_parts(meshes)
    if parts is None:
        return None, np.eye(4)
    frame = find_frame(parts.low.min(axis=0), parts.high.max(axis=0), to_ecef, settings.tolerance_m / 20)
    part_textures = _texture_rows(parts)
    textures = {
        row: fit_texture(meshes.textures[row]) for row in np.unique(part_textures).tolist() if row >= 0
    }
    sizes_m = feature_sizes(parts) * frame.metres_per_unit
    source = Source(parts, frame, sizes_m, part_textures, textures, property_columns(meshes), settings)

    weights = parts.triangle_counts * (_UNCOMPRESSED_WEIGHT if settings.version == "1.0" else 1.0)
    if settings.instancing:
        weights[np.bincount(parts.shapes)[parts.shapes] >= 16] *= _INSTANCE_WEIGHT
    planned = (plan_overviews if overviews else plan_tiles)(parts, sizes_m, weights)
    with ThreadPoolExecutor(2) as threads:
        if not planned.overview_budget:
            return _write_tile(source, planned, folder, threads.map), frame.to_ecef
        write_overview = partial(_write_overview, source, Overviews(parts, frame.metres_per_unit))

        def begin(node: PlannedTile) -> Callable[[], list[Tile]]:
            """Returns what waits for it."""
            own = threads.submit(
                write_overview if node.overview_budget else partial(_write_tile, source), node, folder
            )
            below = list(map(begin, node.children))
            if below:
                return lambda: [_above([tile for wait in below for tile in wait()], own.result())]
            # What does not fit in a leaf goes beside it.
            return lambda: [replace(tile, geometric_error=0.0, children=[]) for tile in own.result().walk()]

        return begin(planned)()[0], frame.to_ecef


def _texture_rows(parts: Parts) -> np.ndarray:
    """Each part's, or -1."""
    if parts.meshes.part_textures is None or parts.meshes.uvs is None:
        return np.full(len(parts.shapes), -1)
    return parts.meshes.part_textures.astype(np.int64)


def _write_overview(source: Source, overviews: Overviews, planned: PlannedTile, folder: Path) -> Tile:
    """Without its children."""
    overview = overviews.of(planned.parts, planned.overview_budget)
    parts, settings = prepare_parts(overview.meshes), source.settings
    if parts is None:
        # Nothing but slivers: the largest stands for them.
        tile = _write_tile(source, PlannedTile(planned.parts[:1], []), folder)
        return replace(
            tile, triangles=0, geometric_error=float(overview.left_out_m), moved_m=settings.tolerance_m
        )
    rows = _texture_rows(parts)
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
    return Tile(
        file=_save(content.data, settings, folder),
        size_bytes=len(content.data),
        triangles=0,
        low=content.low.tolist(),
        high=content.high.tolist(),
        geometric_error=float(overview.left_out_m),
        children=[],
        moved_m=float(overview.moved_m + tolerance_m),
    )


def _above(children: list[Tile], overview: Tile) -> Tile:
    tiles = overview, *children
    moved_m = max(tile.moved_m or 0 for tile in tiles)
    return replace(
        overview,
        low=np.min([tile.low for tile in tiles], axis=0).tolist(),
        high=np.max([tile.high for tile in tiles], axis=0).tolist(),
        geometric_error=max(moved_m, *(tile.geometric_error for tile in tiles)),
        children=children,
        moved_m=moved_m,
    )


def _save(data: bytes, settings: TilesSettings, folder: Path) -> str:
    file = digest(data) + (".b3dm" if settings.version == "1.0" else ".glb")
    (folder / file).write_bytes(data)
    return file


def _write_tile(
    source: Source, planned: PlannedTile, folder: Path, each: Callable[..., Iterable[Tile]] = map
) -> Tile:
    """`each` maps a function over its children."""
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
    children = list(each(lambda child: _write_tile(source, child, folder), below))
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
