"""A branch: the finished tiles of one source, in a folder of their own, for use in any number of builds."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from hss_assets.tiles.meshes import Meshes, ToEcef
from hss_assets.tiles.settings import TilesSettings
from hss_assets.tiles.tree import Tile, digest, write_tiles

# Raise it with any change to what is written, so that stored branches are built again.
FORMAT_VERSION = 1
_OVERVIEWS_VERSION = 1
_INDEX = "branch.json"
# About what a first view has room for.
_TRIANGLES_WITHOUT_OVERVIEWS = 1_000_000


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
    folder = store / digest(identity.encode())
    if branch := _read_branch(folder):
        return branch
    hidden = store / f".{uuid.uuid4().hex}.tmp"
    hidden.mkdir(parents=True)
    try:
        root, matrix = write_tiles(load(), hidden, settings, to_ecef, overviews)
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


def _read_branch(folder: Path) -> Branch | None:
    """None unless the branch is whole. Nothing is flushed when written, so a power cut can damage a tile."""

    def revive(tile: dict[str, Any]) -> Tile:
        return Tile(**{**tile, "children": [revive(child) for child in tile["children"]]})

    try:
        index = orjson.loads((folder / _INDEX).read_bytes())
        branch = Branch(folder, index["root"] and revive(index["root"]), index["to_ecef"], reused=True)
        whole = all(tile.file.startswith(digest((folder / tile.file).read_bytes())) for tile in branch.tiles)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    return branch if whole else None
