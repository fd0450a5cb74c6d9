"""Writing a tileset: `build_branch` for each source, then `write_tileset` for them all.

Only one source's geometry is in memory at a time, and a source that has not changed is not encoded again.
"""

import html
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from hss_assets.errors import InputError
from hss_assets.storage.atomic import write_atomically
from hss_assets.tiles.branches import Branch, build_branch, needs_overviews, prune_branches
from hss_assets.tiles.hierarchy import describe, gather, limit_first_view
from hss_assets.tiles.settings import TilesSettings

__all__ = [
    "Branch",
    "Tileset",
    "build_branch",
    "needs_overviews",
    "prune_branches",
    "write_empty_tileset",
    "write_tileset",
]

FIRST_VIEW_BYTES = 4_900_000
_JSON_BYTES_PER_TILE = 400


@dataclass(frozen=True)
class Tileset:
    tiles: int
    triangles: int
    size_bytes: int
    largest_tile_bytes: int
    first_view_bytes: int
    """The most that a viewer loads to show the whole, from any side."""


def write_tileset(
    branches: Sequence[Branch],
    folder: Path,
    settings: TilesSettings,
    credits: Sequence[str] = (),
    *,
    is_position_unknown: bool = False,
) -> Tileset:
    """Put `tileset.json` and its tiles into a new or empty `folder`. `credits` are plain text."""
    tiles = [(branch.folder, tile) for branch in branches for tile in branch.tiles]
    if not tiles:
        raise InputError("There is nothing to draw: no element has any triangles.")
    root = gather(branches)
    # A vast tileset's JSON must not take the whole budget, or its first view would be empty.
    reserved = min(_JSON_BYTES_PER_TILE * len(tiles), FIRST_VIEW_BYTES // 2)
    first_view_bytes = limit_first_view(root, FIRST_VIEW_BYTES - reserved)

    asset: dict[str, Any] = {"version": settings.version, "extras": {"generator": "hss"}}
    if is_position_unknown:
        asset["extras"]["position"] = "unknown"
    if credits := list(dict.fromkeys(credits)):
        shown = [{"html": html.escape(credit), "showOnScreen": True} for credit in credits]
        asset["extras"] |= {"credits": credits, "cesium": {"credits": shown}}
    # Viewers show nothing while this error looks small, so it is several times the size of the whole.
    error = float(f"{4 * max(root.diagonal, root.geometric_error):.4g}")
    text = orjson.dumps({"asset": asset, "geometricError": error, "root": describe(root, error)})

    folder.mkdir(parents=True, exist_ok=True)
    for origin, tile in tiles:
        (folder / tile.file).unlink(missing_ok=True)
        try:
            os.link(origin / tile.file, folder / tile.file)
        except OSError:
            shutil.copyfile(origin / tile.file, folder / tile.file)
    write_atomically(folder / "tileset.json", text, durable=False)
    sizes = {tile.file: tile.size_bytes for _, tile in tiles}
    return Tileset(
        tiles=len(sizes),
        triangles=sum(tile.triangles for _, tile in tiles),
        size_bytes=sum(sizes.values()) + len(text),
        largest_tile_bytes=max(sizes.values()),
        first_view_bytes=first_view_bytes + len(text),
    )


def write_empty_tileset(folder: Path, settings: TilesSettings) -> Tileset:
    """A valid tileset that shows nothing, for data that has no geometry."""
    root = {"boundingVolume": {"region": [0, 0, 1e-6, 1e-6, 0, 1]}, "geometricError": 0, "refine": "ADD"}
    text = orjson.dumps({"asset": {"version": settings.version}, "geometricError": 0, "root": root})
    write_atomically(folder / "tileset.json", text, durable=False)
    return Tileset(
        tiles=0, triangles=0, size_bytes=len(text), largest_tile_bytes=0, first_view_bytes=len(text)
    )
