"""The elements that were added, removed and changed between two revisions, and how."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from hss_assets.bim.differences.matching import match
from hss_assets.bim.differences.sides import Side, sides_of
from hss_assets.bim.differences.snapshots import OTHER
from hss_assets.bim.revisions.contents import Contents
from hss_assets.bim.revisions.history import ModelRecord
from hss_assets.bim.revisions.tables import CHANGES

KINDS = ("added", "removed", "changed")

_ASPECTS = ("shape", "place", "properties", "type", "storey")
_SAME_M = 0.001
# An opening that moves shifts its wall's centroid by far less than itself.
_SAME_MOMENT_M = 0.0003
_SAME_AREA_SHARE = 0.001
_SAME_NUMBER_SHARE = 1e-6

Models = Mapping[str, ModelRecord]
Detail = dict[str, str | None]


class Comparison:
    def __init__(self, contents: Contents, old: Models, new: Models) -> None:
        self._old_models = old
        self.old, self.new = sides_of(contents, old, new)
        self._partners = match(self.old, self.new)
        self._after = np.flatnonzero(self._partners >= 0)
        self._before = self._partners[self._after]

    def new_ids(self) -> dict[str, str]:
        """The former GlobalId of each element that has another now."""
        ours, theirs = self.old.texts("global_id"), self.new.texts("global_id")
        pairs = zip(self._before.tolist(), self._after.tolist(), strict=True)
        return {theirs[b]: ours[a] for a, b in pairs if ours[a] and theirs[b] and ours[a] != theirs[b]}

    def changes(self, new: Models, geoid_grid: Path | None) -> pa.Table:
        """`new` has the FeatureIDs, if its revision was built."""
        old_ids, new_ids = self.old.feature_ids(self._old_models), self.new.feature_ids(new)
        new_ids[self._after] = np.where(new_ids[self._after], new_ids[self._after], old_ids[self._before])
        added = np.flatnonzero((self._partners < 0) & (self.new.kinds != OTHER))
        removed = np.setdiff1d(np.flatnonzero(self.old.kinds != OTHER), self._before)
        removed, added = _without_lookalikes(self.old, removed, self.new, added)
        details = {row: own for row, own in sorted(self._details().items()) if self.new.kinds[row] != OTHER}
        former = [self.old.texts("global_id")[self._partners[row]] for row in details]
        ids = self.new.texts("global_id")
        how = {
            "what": [
                ", ".join(a for a in _ASPECTS if any(d["what"] == a for d in own)) for own in details.values()
            ],
            "details": list(details.values()),
            "former_id": [was if was != ids[row] else None for row, was in zip(details, former, strict=True)],
        }
        return pa.concat_tables(
            [
                _rows(self.new, added, "added", new_ids, {}),
                _rows(self.old, removed, "removed", old_ids, _outlines(self.old, removed, geoid_grid)),
                _rows(self.new, np.array(list(details), int), "changed", new_ids, how),
            ]
        )

    def _details(self) -> dict[int, list[Detail]]:
        old, new, a, b = self.old, self.new, self._before, self._after
        details: dict[int, list[Detail]] = defaultdict(list)
        if not len(a):
            return details
        reshaped, moved, distance_m = _geometry(old, new, a, b)
        for i in np.flatnonzero(reshaped):
            details[b[i]].append(_detail("shape", "size", _size(old, a[i]), _size(new, b[i])))
        for i in np.flatnonzero(moved):
            way = f"moved {distance_m[i]:.3f} m" if distance_m[i] > _SAME_M else "turned"
            details[b[i]].append(_detail("place", way, None, None))
        for what, label, column in (
            ("type", "class", "class"),
            ("type", "type", "type_name"),
            ("storey", "storey", "storey"),
            ("properties", "Name", "name"),
        ):
            ours, theirs = old.texts(column), new.texts(column)
            for before, after in zip(a.tolist(), b.tolist(), strict=True):
                if (ours[before] or None) != (theirs[after] or None):
                    details[after].append(_detail(what, label, ours[before], theirs[after]))
        were, are = old.table["properties"].take(a), new.table["properties"].take(b)
        differ = pc.not_equal(_as_text(were), _as_text(are)).to_numpy(zero_copy_only=False)
        for i in np.flatnonzero(differ):
            if found := list(_property_changes(were[i].as_py(), are[i].as_py())):
                details[b[i]] += found
        return details


def count_changes(changes: pa.Table) -> dict[str, int]:
    kinds = changes["change"].to_pylist()
    return {kind: kinds.count(kind) for kind in KINDS}


def _without_lookalikes(old: Side, removed: np.ndarray, new: Side, added: np.ndarray) -> list[np.ndarray]:
    """Shapeless objects that nothing tells apart have no match. As many as before are no change."""
    if not (len(removed) and len(added)):
        return [removed, added]

    def look(side: Side, row: int) -> tuple[Any, ...] | None:
        texts = (side.texts(column)[row] for column in ("class", "name", "type_name", "storey"))
        return None if side.has_shape[row] else tuple(texts)

    looks = [[look(side, row) for row in rows] for side, rows in ((old, removed), (new, added))]
    before, after = map(Counter, looks)
    return [
        rows[[one is None or before[one] != after[one] for one in own]]
        for rows, own in zip((removed, added), looks, strict=True)
    ]


def _detail(what: str, name: str, old: str | None, new: str | None) -> Detail:
    return {"what": what, "name": name, "old": old, "new": new}


def _size(side: Side, row: int) -> str | None:
    lengths = " × ".join(f"{length:.3f}" for length in side.size[row])
    return f"{lengths} m, {side.area[row]:.3f} m²" if side.has_shape[row] else None


def _geometry(old: Side, new: Side, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, ...]:
    """Of each pair: whether its shape changed, whether its place did, and how far it went."""

    def gap(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        return np.abs(ours[a] - theirs[b]).reshape(len(a), -1).max(axis=1)

    (old_centres, old_centroids, _), (centres, centroids, axes) = old.on_earth, new.on_earth
    step = np.einsum("nij,nj->ni", axes[b], centres[b] - old_centres[a])
    same_box = gap(old.size, new.size) <= _SAME_M
    stays = same_box & (np.abs(step).max(axis=1) <= _SAME_M)
    is_turned = gap(old.spread_on_earth, new.spread_on_earth) > _SAME_M
    drift_m = np.linalg.norm(centroids[b] - old_centroids[a], axis=1)
    is_congruent = (gap(old.spreads[0], new.spreads[0]) <= _SAME_MOMENT_M) & (
        gap(old.area, new.area) <= _SAME_AREA_SHARE * old.area[a]
    )
    shifted_within = stays & (gap(old.centroid - old.centre, new.centroid - new.centre) > _SAME_MOMENT_M)
    # A box that differs with no turn to explain it. A room has no moments that would show it.
    is_resized = ~same_box & ~is_turned & (gap(old.on_earth[2], axes) < 1e-4) & (old.spreads[0][a, 2] == 0)
    both = old.has_shape[a] & new.has_shape[b]
    is_rigid = is_congruent & ~shifted_within & ~is_resized
    reshaped = (both & ~is_rigid) | (old.has_shape[a] != new.has_shape[b])
    # A wall that grows at one end has not moved.
    is_shifted = (np.abs(step) > np.abs(new.size[b] - old.size[a]) / 2 + _SAME_M).any(axis=1)
    is_displaced = (drift_m > _SAME_M) | is_turned | (~same_box & (gap(old.on_earth[2], axes) < 1e-4))
    # An assembly has the box of its parts, whose changes are their own.
    is_point = (old.size[a] == 0).all(axis=1) & (new.size[b] == 0).all(axis=1)
    moved = np.where(is_rigid, is_displaced, is_shifted & (both | is_point))
    return reshaped, moved, np.where(is_rigid, drift_m, np.linalg.norm(step, axis=1))


def _as_text(properties: pa.ChunkedArray) -> pa.Array:
    lists = properties.combine_chunks()
    fields = [field.cast(pa.large_string()) for field in lists.values.flatten()]
    between, after = (pa.scalar(mark, pa.large_string()) for mark in "\x1f\x1e")
    rows = pc.binary_join_element_wise(*fields, between, null_handling="replace")
    return pc.binary_join(pa.ListArray.from_arrays(lists.offsets, rows), after)


def _property_changes(old: list[dict[str, Any]], new: list[dict[str, Any]]) -> Iterator[Detail]:
    ours, theirs = _by_name(old), _by_name(new)
    for name in sorted(ours.keys() | theirs.keys()):
        before, after = ours.get(name, []), theirs.get(name, [])
        if before != after and not (len(before) == len(after) and all(map(_is_same, before, after))):
            texts = ("; ".join(" ".join(filter(None, one)) for one in own) or None for own in (before, after))
            yield _detail("properties", name, *texts)


def _by_name(rows: list[dict[str, Any]]) -> dict[str, list[tuple[str, str]]]:
    values = defaultdict(set)
    for row in rows:
        values[f"{row['pset']}.{row['name']}"].add((row["value"] or "", row["unit"] or ""))
    return {name: sorted(own) for name, own in values.items()}


def _is_same(old: tuple[str, str], new: tuple[str, str]) -> bool:
    """Each export rounds its measures anew. Whole numbers and codes must be equal."""
    if old[1] != new[1] or max(len(old[0]), len(new[0])) < 9 or "." not in old[0] + new[0]:
        return old == new
    try:
        return math.isclose(float(old[0]), float(new[0]), rel_tol=_SAME_NUMBER_SHARE, abs_tol=1e-9)
    except ValueError:
        return old == new


def _outlines(side: Side, rows: np.ndarray, geoid_grid: Path | None) -> dict[str, Any]:
    footprints = np.full(len(rows), None, object)
    heights = np.full((2, len(rows)), np.nan)
    outlines = shapely.from_wkb(side.table["footprint"].take(rows).to_numpy())
    for index, frame in enumerate(side.frames):
        own = (side.file_rows[rows] == index) & side.has_shape[rows]
        if frame and own.any():
            placed = shapely.transform(outlines[own], frame.to_lonlat)
            footprints[own] = shapely.to_wkt(placed, rounding_precision=9)
            heights[:, own] = [
                frame.to_geodetic(at[rows[own]], geoid_grid)[:, 2] for at in (side.low, side.high)
            ]
    bottom, top = (pa.array(own, mask=np.isnan(own)) for own in heights)
    return {"footprint": footprints.tolist(), "bottom_m": bottom, "top_m": top}


def _rows(side: Side, rows: np.ndarray, change: str, ids: np.ndarray, more: dict[str, Any]) -> pa.Table:
    known = {
        **{name: side.table[name].take(rows) for name in ("global_id", "class", "name", "storey")},
        "change": pa.repeat(change, len(rows)),
        "source_file": pa.array(side.files, pa.string()).take(side.file_rows[rows]),
        "feature_id": pa.array(ids[rows], mask=ids[rows] == 0),
        **more,
    }
    return pa.table([known.get(one.name, pa.nulls(len(rows), one.type)) for one in CHANGES], schema=CHANGES)
