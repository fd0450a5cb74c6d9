"""Finds the rows that share an id, in bounded memory, and has `deduplicate` decide about them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.measurements.sources.deliveries import Deliveries
from hss_assets.measurements.store.deduplicate import decide, rivals_of, unsettled_lines
from hss_assets.measurements.store.edits import Edits, Fate
from hss_assets.measurements.store.schema import ID
from hss_assets.measurements.store.table import RowFile

HASHES_IN_MEMORY = 8_000_000
RIVALS_IN_MEMORY = 1_000_000


def shared_hashes(
    stirred: Sequence[RowFile], others: Sequence[RowFile], gone: Sequence[RowFile]
) -> np.ndarray:
    """The sorted hashes that a stirred file shares with any, or that any shares with a file that is gone."""
    slices = sum(file.rows for file in (*stirred, *gone)) // HASHES_IN_MEMORY + 1
    found = []
    for low, high in _hash_ranges(slices):
        probe = _gathered(stirred, low, high)
        shared = [probe[1:][probe[1:] == probe[:-1]]]
        for hashes, files in ((probe, others), (_gathered(gone, low, high), [*stirred, *others])):
            if len(hashes):
                shared += [_common(hashes, _between(file.hashes(), low, high)) for file in files]
        found.append(_distinct(np.concatenate(shared)))
    return np.concatenate(found)


def find_unsettled(files: Sequence[RowFile], scratch: Path) -> dict[int, str]:
    """The deliveries in these new files that have lines which may add up or correct each other."""
    found: dict[int, str] = {}
    for rivals in _rivals(files, shared_hashes(files, (), ()), Edits(), scratch):
        own = rivals.with_columns(pl.format("{}:{}", "delivery", ID).alias(ID), rank=0, source=0, received=0)
        found = unsettled_lines(decide(own.filter(pl.col(ID).is_duplicated()))) | found
    return found


def own_rivals(
    files: Sequence[RowFile], shared: np.ndarray, edits: Edits, delivery: int, scratch: Path
) -> Iterator[pl.DataFrame]:
    """In slices, the rows of one delivery that share an id with one of these hashes, ready to `decide`."""
    for rivals in _rivals(files, shared, edits, scratch):
        own = rivals.filter(~pl.col("replaced"), delivery=delivery).filter(pl.col(ID).is_duplicated())
        if own.height:
            yield own.with_columns(rank=0, source=0, received=0)


def settle_conflicts(
    files: Sequence[RowFile], shared: np.ndarray, edits: Edits, kept: Deliveries, scratch: Path
) -> set[tuple[int, int]]:
    """Enter what becomes of each row whose id has one of these hashes.

    Returns the deliveries that lost a figure to one which came with them, each with that one.
    """
    ties: set[tuple[int, int]] = set()
    for rivals in _rivals(files, shared, edits, scratch):
        verdicts = decide(_ranked(rivals, kept))
        for (number,), part in verdicts.partition_by("file", as_dict=True).items():
            edits.mark(files[number], part["row"].to_numpy(), part["fate"].to_numpy())
            renumbered = part.filter(pl.col("nth") != pl.col("new_nth"))
            edits.number(files[number], "nth", renumbered["row"].to_numpy(), renumbered["new_nth"].to_numpy())
        losers, winners = (verdicts.filter(fate=fate) for fate in (Fate.SUPERSEDED, Fate.CURRENT))
        tied = losers.join(winners, on=["id", "period", "quantity", "flow", "received"])
        differ = tied.filter(
            pl.col("numbers") != pl.col("numbers_right"), pl.col("since") != pl.col("since_right")
        )
        ties.update(differ.select("delivery", "delivery_right").unique().rows())
    return ties


def _rivals(
    files: Sequence[RowFile], shared: np.ndarray, edits: Edits, scratch: Path
) -> Iterator[pl.DataFrame]:
    """In slices, each with all the rows of its ids."""
    if not len(shared):
        return
    involved = {n: file for n, file in enumerate(files) if len(_common(shared, file.hashes()))}
    slices = sum(int(_among(shared, f.hashes()).sum()) for f in involved.values()) // RIVALS_IN_MEMORY + 1
    held: dict[int, list[Path]] = defaultdict(list)
    for number, file in involved.items():
        fates = edits.fates(file)
        rows = edits.read(file).with_row_index("row").with_columns(replaced=fates == Fate.REPLACED)
        # A replaced row matters only for an id that its file gave.
        spent = rows["replaced"] & rows["default_id"] if "default_id" in rows else False
        rows = rows.filter(
            _among(shared, rows[ID].hash().to_numpy()) & (fates != Fate.DROPPED), ~pl.lit(spent)
        )
        rivals = rivals_of(rows).with_columns(
            file=pl.lit(number, pl.UInt32), slice=pl.col(ID).hash() % slices
        )
        for (index,), part in rivals.partition_by("slice", as_dict=True).items():
            held[index].append(scratch / f"rivals-{index}-{number}.arrow")
            part.write_ipc(held[index][-1], compression="lz4")
    for parts in held.values():
        yield pl.concat(pl.read_ipc(part.read_bytes()) for part in parts)


def _ranked(rivals: pl.DataFrame, kept: Deliveries) -> pl.DataFrame:
    found = kept.with_ids({*rivals["delivery"].unique(), *rivals["since"].unique()})
    found.sort(key=lambda delivery: (delivery.rank, delivery.id))
    sources: dict[tuple[str, str], int] = {}
    rows = [
        (d.id, rank, d.received_ns, sources.setdefault((d.collector, d.path), rank))
        for rank, d in enumerate(found)
    ]
    known = pl.DataFrame(rows, dict.fromkeys(("of", "rank", "received", "source"), pl.Int64), orient="row")
    return rivals.join(known.drop("source"), left_on="since", right_on="of", how="left").join(
        known.select("of", "source"), left_on="delivery", right_on="of", how="left"
    )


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
