"""Rows that share an id: which one is current. The result depends on the deliveries, not on their order."""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.measurements.store.deliveries import Deliveries
from hss_assets.measurements.store.schema import ID
from hss_assets.measurements.store.table import RowFile

HASHES_IN_MEMORY = 8_000_000
RIVALS_IN_MEMORY = 1_000_000
_BOOKKEEPING = ("delivery", "line", "collector", "source_file", "reason")


class Fate(IntEnum):
    AS_IS = 0
    CURRENT = 1
    SUPERSEDED = 2
    OVERWRITTEN = 3
    COLLIDES = 4
    DROPPED = 5
    REPLACED = 6
    """It is dropped, once it has done away with its id in earlier versions of its file."""


REASONS = {
    Fate.OVERWRITTEN: "A later line of the file has the same id and other values, and is used instead.",
    Fate.COLLIDES: "Its default id equals that of a row of another provider, meter or event. "
    "Give it a sourceUniqueId.",
}
Fates = dict[Path, np.ndarray]


def find_contested(
    stirred: Sequence[RowFile], others: Sequence[RowFile], gone: Sequence[RowFile]
) -> np.ndarray:
    """The sorted hashes that a stirred file shares with any, or a loser with a file that is gone."""
    losers = [file for file in (*stirred, *others) if file.place.state != "current"]
    gone = gone if losers else ()
    slices = sum(file.rows for file in (*stirred, *gone)) // HASHES_IN_MEMORY + 1
    found = []
    for low, high in _hash_ranges(slices):
        probe = _gathered(stirred, low, high)
        shared = [probe[1:][probe[1:] == probe[:-1]]]
        for hashes, files in ((probe, others), (_gathered(gone, low, high), losers)):
            if len(hashes):
                shared += [_common(hashes, _between(file.hashes(), low, high)) for file in files]
        found.append(_distinct(np.concatenate(shared)))
    return np.concatenate(found)


def settle_contests(
    files: Sequence[RowFile], contested: np.ndarray, fates: Fates, deliveries: Deliveries, scratch: Path
) -> None:
    """Enter in `fates` what becomes of each row whose id's hash is contested."""
    if not len(contested):
        return
    files = [file for file in files if len(_common(contested, file.hashes()))]
    slices = sum(int(_among(contested, file.hashes()).sum()) for file in files) // RIVALS_IN_MEMORY + 1
    held: dict[int, list[Path]] = defaultdict(list)
    for number, file in enumerate(files):
        rivals = _rivals(file, contested, fates.setdefault(file.path, np.zeros(file.rows, np.uint8)))
        rivals = rivals.with_columns(file=pl.lit(number, pl.UInt32), slice=pl.col(ID).hash() % slices)
        for (index,), part in rivals.partition_by("slice", as_dict=True).items():
            held[index].append(scratch / f"rivals-{index}-{number}.arrow")
            part.write_ipc(held[index][-1], compression="lz4")
    for parts in held.values():
        rivals = pl.concat(pl.read_ipc(part.read_bytes()) for part in parts)
        verdicts = _decide(rivals.join(_ranks(deliveries, rivals), on="delivery", how="left"))
        for (number,), part in verdicts.partition_by("file", as_dict=True).items():
            fates[files[number].path][part["row"].to_numpy()] = part["fate"].to_numpy()


def decide_alone(rows: pl.DataFrame) -> np.ndarray:
    """The fate of each row of one delivery, were it the only one."""
    rivals = _keys(rows.with_row_index("row").with_columns(replaced=False).filter(pl.col(ID).is_duplicated()))
    verdicts = _decide(rivals.with_columns(file=0, rank=0, source=0))
    fates = np.full(rows.height, Fate.CURRENT, np.uint8)
    fates[verdicts["row"].to_numpy()] = verdicts["fate"].to_numpy()
    return fates


def _rivals(file: RowFile, contested: np.ndarray, fates: np.ndarray) -> pl.DataFrame:
    rows = file.read().with_row_index("row").with_columns(replaced=fates == Fate.REPLACED)
    return _keys(rows.filter(_among(contested, rows[ID].hash().to_numpy()) & (fates != Fate.DROPPED)))


def _keys(rows: pl.DataFrame) -> pl.DataFrame:
    # Files differ in their columns, so an empty value must count for the same as an absent column.
    values = [
        pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash(seed=_seed(name)))
        for name in rows.columns
        if name not in ("row", "replaced", *_BOOKKEEPING)
    ]
    parts = pl.lit(None, pl.UInt64)
    if "default_id" in rows:
        parts = pl.when("default_id").then(pl.struct("provider_id", "meter_id", "event_id").hash())
    return rows.select(
        "row", ID, "delivery", "line", "replaced", values=pl.sum_horizontal(values), parts=parts
    )


def _seed(name: str) -> int:
    return pl.Series([name]).hash().item()


def _ranks(deliveries: Deliveries, rivals: pl.DataFrame) -> pl.DataFrame:
    found = deliveries.with_ids(rivals["delivery"].unique().to_list())
    found.sort(key=lambda d: (d.modified_ns, d.path, d.collector, d.id))
    sources: dict[tuple[str, str], int] = {}
    rows = [(d.id, rank, sources.setdefault((d.collector, d.path), rank)) for rank, d in enumerate(found)]
    return pl.DataFrame(rows, dict.fromkeys(("delivery", "rank", "source"), pl.Int64), orient="row")


def _decide(rivals: pl.DataFrame) -> pl.DataFrame:
    """`file`, `row` and `fate`. Each rule sees only the rows that those before it left."""
    # Numbers group far faster than long texts.
    left = rivals.with_columns(pl.col(ID).rank("dense")).sort("rank", "line", "file", "row")
    verdicts = []

    def rule(fate: Fate, applies: pl.Expr) -> None:
        nonlocal left
        marked = left.select(applies.fill_null(False)).to_series()
        verdicts.append(left.filter(marked).select("file", "row", fate=pl.lit(int(fate), pl.UInt8)))
        left = left.filter(~marked)

    in_one_file = (ID, "delivery", "parts")
    rule(Fate.DROPPED, pl.col("replaced") | (pl.col("delivery") < pl.max("delivery").over(ID, "source")))
    rule(Fate.DROPPED, ~pl.struct(*in_one_file, "values").is_last_distinct())
    rule(Fate.OVERWRITTEN, ~pl.struct(in_one_file).is_last_distinct())
    rule(Fate.COLLIDES, pl.col("parts") != pl.col("parts").first(ignore_nulls=True).over(ID))
    rule(Fate.SUPERSEDED, ~pl.col(ID).is_last_distinct())
    rule(Fate.CURRENT, pl.col(ID).is_not_null())
    return pl.concat(verdicts)


def _hash_ranges(count: int) -> list[tuple[int, int]]:
    return [((index << 64) // count, ((index + 1) << 64) // count - 1) for index in range(count)]


def _between(hashes: np.ndarray, low: int, high: int) -> np.ndarray:
    return hashes[hashes.searchsorted(np.uint64(low)) : hashes.searchsorted(np.uint64(high), "right")]


def _gathered(files: Sequence[RowFile], low: int, high: int) -> np.ndarray:
    # Each part is copied, so that only one file is mapped at a time.
    hashes = np.concatenate(
        [np.empty(0, np.uint64), *(_between(f.hashes(), low, high).copy() for f in files)]
    )
    hashes.sort()
    return hashes


def _distinct(hashes: np.ndarray) -> np.ndarray:
    hashes.sort()
    return hashes[np.concatenate([[True], hashes[1:] != hashes[:-1]])] if len(hashes) else hashes


def _among(sorted_hashes: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    return sorted_hashes.take(sorted_hashes.searchsorted(hashes), mode="clip") == hashes


def _common(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    few, many = sorted((one, other), key=len)
    return few[_among(many, few)] if len(few) else few.copy()
