"""A group's 3D Tiles. Each model has a branch of its own, which is encoded again only when it changes."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from hss_assets import progress
from hss_assets.bim.group import Group, Member
from hss_assets.errors import InputError
from hss_assets.reconcile.stage import fingerprint
from hss_assets.tiles.meshes import Meshes
from hss_assets.tiles.settings import TilesSettings
from hss_assets.tiles.validation import validate_tileset
from hss_assets.tiles.writer import (
    Branch,
    build_branch,
    needs_overviews,
    prune_branches,
    write_empty_tileset,
    write_tileset,
)
from hss_assets.workers import map_in_processes


@dataclass(frozen=True)
class BuiltTileset:
    folder: Path
    figures: dict[str, int]
    version: str
    encoded: tuple[str, ...]  # the files whose tiles were not there yet


@dataclass(frozen=True)
class _Task:
    member: Member
    key: str
    store: Path
    settings: TilesSettings
    geoid_grid: Path | None
    overviews: bool


def build_tileset(group: Group) -> BuiltTileset:
    if group.vendor:
        converted = group.vendor.tileset()
        found = validate_tileset(converted.path)
        counts = {"files": len(found.files), "size_bytes": found.size_bytes}
        return BuiltTileset(
            converted.path, counts, converted.version, () if converted.reused else group.vendor.binz
        )
    store, options = group.workspace.cache / "tiles", group.options
    overviews = needs_overviews(sum(member.model.summary.triangles for member in group.members))
    tasks = [
        _Task(
            member,
            fingerprint(member.version, group.recipe["geoid_grid"]),
            store,
            options.tiles,
            options.geoid_grid,
            overviews,
        )
        for member in group.members
    ]
    # Starting a process takes longer than finding a branch in the store, or encoding a small one.
    large = [task for task in tasks if not task.member.model.reused] if options.workers > 1 else []
    if len(large) < 2 or sum(task.member.model.summary.triangles for task in large) < 500_000:
        large = []
    made: Iterable[tuple[_Task, Branch]] = (
        (outcome.item, outcome.result()) for outcome in map_in_processes(_build, large, options.workers)
    )
    with progress.bar("Writing tiles", len(tasks)) as bar:
        by_key = {}
        for task, branch in made:
            by_key[task.key] = branch
            bar.update()
        for task in tasks:
            if task.key not in by_key:
                by_key[task.key] = _build(task)
                bar.update()
    branches = [by_key[task.key] for task in tasks]
    folder = group.workspace.scratch / "3dtiles"
    drawn = any(branch.root for branch in branches)
    figures = asdict(
        write_tileset(branches, folder, options.tiles, is_position_unknown=group.is_position_unknown)
        if drawn
        else write_empty_tileset(folder, options.tiles)
    )
    prune_branches(store, branches)
    encoded = tuple(task.member.file for task in tasks if not by_key[task.key].reused)
    return BuiltTileset(folder, figures, fingerprint((folder / "tileset.json").read_text()), encoded)


def _build(task: _Task) -> Branch:
    to_ecef = partial(task.member.placement.frame.to_ecef, geoid_grid=task.geoid_grid)
    try:
        return build_branch(
            task.store,
            task.key,
            partial(_load, task.member),
            task.settings,
            to_ecef,
            overviews=task.overviews,
        )
    except InputError as error:
        raise InputError(f"{task.member.file}: {error}") from error


def _load(member: Member) -> Meshes:
    elements = member.model.elements()
    styled_by = {"Class": elements["class"].to_pylist(), "Storey": elements["storey"].to_pylist()}
    return replace(member.model.meshes(), feature_ids=member.feature_ids, properties=styled_by)
