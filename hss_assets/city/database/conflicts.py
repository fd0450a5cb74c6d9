"""Files that disagree: different ids on the same ground, or one id in different places."""

from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import shapely

from hss_assets.city import schema
from hss_assets.city.database.table import DATA_FILE, Held, Snapshot
from hss_assets.storage.json_store import read_versioned, write_versioned

SAME_GROUND = 0.5
"""Two footprints are the same ground when they share over this part of the larger."""
BUILDINGS_AT_ONCE = 20_000
FORMAT = 1


class Conflict(msgspec.Struct, frozen=True, order=True):
    files: tuple[str, str]
    count: int
    ids: tuple[str, str]
    """An example."""


class Conflicts(msgspec.Struct):
    examined: dict[str, str] = msgspec.field(default_factory=dict)
    """The state of each file when it was last looked at."""
    same_ground: list[Conflict] = msgspec.field(default_factory=list)
    same_id: list[Conflict] = msgspec.field(default_factory=list)

    def overlaps(self) -> list[str]:
        return [
            f"{c.files[0]} and {c.files[1]} have {c.count} buildings on the same ground under different "
            f"ids, such as {c.ids[0]} and {c.ids[1]}. Only one of each pair counts. If a file is an "
            "older edition, remove it and run `c2t -prune`."
            for c in self.same_ground
        ]

    def reused_ids(self) -> list[str]:
        return [
            f"{c.files[0]} and {c.files[1]} use {c.count} ids, such as {c.ids[0]}, for buildings in "
            "different places. Only those of the first file are in the database. Give the others ids of "
            "their own."
            for c in self.same_id
        ]


def find_conflicts(snapshot: Snapshot, held: Mapping[str, Held], memory: Path) -> Conflicts:
    """Only the files that changed since the findings in `memory` are examined."""
    known = read_versioned(lambda **fields: msgspec.convert(fields, Conflicts), memory, FORMAT) or Conflicts()
    states = {name: f"{file.version}:{file.copies}:{file.buildings}" for name, file in held.items()}
    if states == known.examined:
        return known
    pending = [name for name in states if states[name] != known.examined.get(name)]
    settled = states.keys() - pending
    found = {conflict.files: conflict for conflict in known.same_ground if settled.issuperset(conflict.files)}
    for group in _groups(_with_neighbours(pending, held), held):
        found |= {conflict.files: conflict for conflict in _same_ground(snapshot, group)}
    has_copies = any(file.copies > file.buildings for file in held.values())
    conflicts = Conflicts(states, sorted(found.values()), _same_id(snapshot) if has_copies else [])
    write_versioned(memory, FORMAT, msgspec.to_builtins(conflicts), durable=False)
    return conflicts


def _with_neighbours(pending: Collection[str], held: Mapping[str, Held]) -> dict[str, set[str]]:
    """For each pending file, the other files that its extent meets."""
    names = [name for name, file in held.items() if file.bounds]
    place = {name: index for index, name in enumerate(names)}
    asked = [name for name in pending if name in place]
    neighbours: dict[str, set[str]] = {}
    if asked:
        extents = shapely.box(*np.array([held[name].bounds for name in names]).T)
        for a, b in shapely.STRtree(extents).query(extents[[place[name] for name in asked]]).T.tolist():
            if asked[a] != names[b]:
                neighbours.setdefault(asked[a], set()).add(names[b])
    return neighbours


def _groups(neighbours: Mapping[str, set[str]], held: Mapping[str, Held]) -> list[dict[str, set[str]]]:
    groups: list[dict[str, set[str]]] = []
    size = BUILDINGS_AT_ONCE
    for name, others in neighbours.items():
        if size >= BUILDINGS_AT_ONCE:
            groups.append({})
            size = 0
        groups[-1][name] = others
        size += held[name].buildings
    return groups


def contenders(snapshot: Snapshot, files: Collection[str]) -> pl.DataFrame:
    """The copies in these files that stand for their ids: the current ones, and those that are covered."""
    building = ["lod", "object_id"]
    columns = ["source_file", *building, *schema.STANDING.names, *schema.BOUNDS, DATA_FILE]
    rows = snapshot.copies().filter(pl.col("source_file").is_in(list(files))).select(columns).collect()
    if rows["is_current"].all():
        return rows
    is_named = pl.col("object_id").is_in(rows.filter(~pl.col("is_current"))["object_id"].implode())
    firsts = (
        snapshot.copies()
        .filter(is_named)
        .select(columns)
        .sort(~pl.col("is_current"), "has_yielded", "source_file")
        .unique(building, keep="first")
        .filter(~pl.col("is_current"), pl.col("source_file").is_in(list(files)))
    )
    return pl.concat([rows.filter("is_current"), firsts.collect()])


def _same_ground(snapshot: Snapshot, group: Mapping[str, set[str]]) -> list[Conflict]:
    near = contenders(snapshot, set(group).union(*group.values())).drop_nulls("xmin")
    bounds = near.select(schema.BOUNDS).to_numpy()
    boxes = shapely.box(*bounds.T)
    own = np.flatnonzero(near["source_file"].is_in(list(group)).to_numpy())
    left, right = shapely.STRtree(boxes).query(boxes[own])
    left = own[left]
    file, lod = near["source_file"].rank("dense").to_numpy(), near["lod"].to_numpy()
    shared = np.minimum(bounds[left, 2:], bounds[right, 2:]) - np.maximum(bounds[left, :2], bounds[right, :2])
    areas = (bounds[:, 2:] - bounds[:, :2]).prod(axis=1)
    is_suspect = (file[left] != file[right]) & (lod[left] == lod[right])
    is_suspect &= shared.prod(axis=1) > SAME_GROUND / 2 * np.maximum(areas[left], areas[right])
    if not is_suspect.any():
        return []
    is_ordered = file[left] < file[right]
    pairs = np.where(is_ordered, [left, right], [right, left])[:, is_suspect]
    first, second = (_with_footprints(snapshot, near[side]) for side in np.unique(pairs, axis=1))
    a, b = (shapely.from_wkb(side["footprint"].to_numpy()) for side in (first, second))
    is_same = shapely.area(shapely.intersection(a, b)) > SAME_GROUND * np.maximum(
        shapely.area(a), shapely.area(b)
    )
    names = ["source_file", "object_id"]
    both = first.select(names).hstack(second.select(pl.col(names).name.suffix("_right")))
    return _tallied(both.filter(pl.Series(is_same)))


def _with_footprints(snapshot: Snapshot, rows: pl.DataFrame) -> pl.DataFrame:
    copies = snapshot.copies([Path(file) for file in rows[DATA_FILE].unique()])
    footprints = copies.select("source_file", "object_id", "footprint")
    return (
        rows.lazy()
        .join(footprints, on=["source_file", "object_id"], how="left", maintain_order="left")
        .collect()
    )


def _same_id(snapshot: Snapshot) -> list[Conflict]:
    columns = ["source_file", "object_id", "lod", *schema.BOUNDS]
    shadowed = snapshot.copies().filter(~pl.col("is_current")).select(*columns, object_id_right="object_id")
    is_apart = pl.any_horizontal(
        *(pl.col(f"{axis}min") > pl.col(f"{axis}max_right") for axis in "xy"),
        *(pl.col(f"{axis}max") < pl.col(f"{axis}min_right") for axis in "xy"),
    )
    pairs = snapshot.buildings().select(columns).join(shadowed, on=["lod", "object_id"]).filter(is_apart)
    return _tallied(pairs.collect(engine="streaming"))


def _tallied(pairs: pl.DataFrame) -> list[Conflict]:
    tally = (
        pairs.sort("object_id", "object_id_right")
        .group_by("source_file", "source_file_right")
        .agg(pl.len(), pl.first("object_id", "object_id_right"))
    )
    return sorted(Conflict((a, b), count, (one, other)) for a, b, count, one, other in tally.iter_rows())
