"""Changed and removed source files, applied to a country's table in one commit."""

import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import astuple, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hss_assets.city import schema
from hss_assets.city.database.table import DATA_FILE, Snapshot
from hss_assets.city.readers.parse_dataset import read_keys
from hss_assets.storage.tables.delta import Writer

_BUILDING = ["lod", "object_id"]
_COPY = ["source_file", "object_id"]
FILE_BYTES = 24 << 20
"""In memory. A corrected tile rewrites one or two such files."""
SMALL_FILE_BYTES = 1 << 20
MOST_SMALL_FILES = 8
WRITERS = 2

_REPETITIVE = [*schema.ORIGIN.names, "geometry_lod", "faces.list.element.type", "parts.list.element.type"]


@dataclass(frozen=True)
class FileChange:
    origin: Mapping[str, Any]
    """The values of `schema.ORIGIN`."""
    rows: Path
    take: np.ndarray | None
    """Which of the parsed rows are wanted; None for all."""
    count: int

    @property
    def source_file(self) -> str:
        return self.origin["source_file"]


@dataclass(frozen=True)
class Counts:
    """Of current buildings. `unchanged` counts those that a changed file holds as they were."""

    added: int = 0
    updated: int = 0
    removed: int = 0
    unchanged: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        return (
            f"{self.added} added, {self.updated} updated, {self.removed} removed, {self.unchanged} unchanged"
        )


def apply(
    writer: Writer,
    snapshot: Snapshot,
    changes: Sequence[FileChange],
    dropped: Collection[str],
    is_gone: Callable[[str], bool],
    *,
    keep_existing: bool = False,
) -> Counts:
    """With `keep_existing`, a changed file only adds buildings, as in City2TABULA."""
    changed = {change.source_file: change for change in changes}
    leaving = [*dropped, *(() if keep_existing else changed)]
    columns = [*_BUILDING, "source_file", "digest", *schema.STANDING.names, DATA_FILE]
    copies = snapshot.copies()
    own = copies.filter(pl.col("source_file").is_in([*dropped, *changed])).select(columns).collect()
    arriving = _arriving(changes)
    ids = pl.concat([own["object_id"], arriving["object_id"]]).unique()
    touched = pl.concat([own.select(_BUILDING), arriving.select(_BUILDING)])
    before = copies.filter(pl.col("object_id").is_in(ids.implode())).select(columns).collect()
    before = before.join(touched, on=_BUILDING, how="semi")
    staying = before.filter(~pl.col("source_file").is_in(leaving))
    arriving = arriving.join(staying, on=_COPY, how="anti")
    after = _ranked(pl.concat([staying, arriving], how="diagonal"), is_gone, keep_existing)

    is_altered = (pl.col("is_current") != pl.col("was_current")) | (
        pl.col("has_yielded") != pl.col("had_yielded")
    )
    stale = {*own[DATA_FILE], *after.filter(is_altered)[DATA_FILE].drop_nulls()}
    rewritten = sorted({*map(Path, stale), *stragglers(snapshot.data_files)})
    standing = after.select(*_COPY, *schema.STANDING.names)
    new = arriving.select(_COPY).join(standing, on=_COPY).partition_by("source_file", as_dict=True)
    rows = chain(
        chain.from_iterable(_remaining_rows(file, leaving, standing, changed) for file in rewritten),
        chain.from_iterable(_new_rows(c, new[c.source_file,]) for c in changes if (c.source_file,) in new),
    )
    added = pack(rows, writer.folder)
    if added or rewritten:
        writer.swap_files(added, rewritten, statistics=schema.BOUNDS)
    return _counted(before.filter("is_current"), after.filter("is_current"))


def set_standing(writer: Writer, copies: pl.DataFrame) -> None:
    """Give these copies, each of which names its data file, another `is_current`."""
    files = sorted(map(Path, copies[DATA_FILE].unique()))
    standing = copies.select(*_COPY, "is_current")
    rows = chain.from_iterable(_remaining_rows(file, [], standing, {}) for file in files)
    writer.swap_files(pack(rows, writer.folder), files, statistics=schema.BOUNDS)


def _arriving(changes: Sequence[FileChange]) -> pl.DataFrame:
    keys = [read_keys(change.rows).select(["object_id", "digest"]) for change in changes]
    keys = [k if c.take is None else k.filter(c.take) for k, c in zip(keys, changes, strict=True)]
    table = pa.concat_tables([schema.PARSED.empty_table().select(["object_id", "digest"]), *keys])
    file = np.repeat(np.arange(len(keys)), [len(k) for k in keys])
    return pl.DataFrame(table.combine_chunks()).with_columns(
        lod=pl.Series([change.origin["lod"] for change in changes], dtype=pl.Int32).gather(file),
        source_file=pl.Series([change.source_file for change in changes], dtype=pl.String).gather(file),
    )


def _ranked(copies: pl.DataFrame, is_gone: Callable[[str], bool], keep_existing: bool) -> pl.DataFrame:
    """The first path in sort order wins. A file that is gone can no longer be corrected, so it comes last."""
    copies = copies.rename({"is_current": "was_current", "has_yielded": "had_yielded"})
    rivals = copies.filter(pl.struct(_BUILDING).is_duplicated())["source_file"].unique()
    gone = pl.col("source_file").is_in(
        pl.Series([file for file in rivals if is_gone(file)], dtype=pl.String).implode()
    )
    is_new = ~pl.col("was_current").fill_null(False)
    copies = copies.sort([is_new, "source_file"] if keep_existing else [gone, "source_file"], nulls_last=True)
    winner = pl.col("source_file").first().over(_BUILDING)
    return copies.with_columns(
        is_current=pl.col("source_file") == winner,
        has_yielded=(pl.col("source_file") < winner) & (not keep_existing),
    )


def _new_rows(change: FileChange, standing: pl.DataFrame) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(str(change.rows)) as file:
        reader = pa.ipc.open_file(file)
        ids = standing["object_id"].to_arrow().cast(pa.string())
        for index in range(reader.num_record_batches):
            batch = reader.get_batch(index)
            position = pc.index_in(batch["object_id"], ids)
            if position.null_count:
                batch, position = batch.filter(position.is_valid()), position.drop_null()
            origin = [pa.repeat(pa.scalar(change.origin[f.name], f.type), len(batch)) for f in schema.ORIGIN]
            flags = [standing[name].to_arrow().take(position) for name in schema.STANDING.names]
            yield pa.RecordBatch.from_arrays([*batch.columns, *origin, *flags], schema=schema.STORED)


def _remaining_rows(
    file: Path, leaving: Sequence[str], standing: pl.DataFrame, changed: Mapping[str, FileChange]
) -> list[pa.RecordBatch]:
    rows = pq.ParquetFile(file).read().cast(schema.STORED)
    rows = rows.filter(pc.invert(pc.is_in(rows["source_file"], pa.array(leaving, pa.string()))))
    small = pl.DataFrame(rows.select(["object_id", *schema.ORIGIN.names, *schema.STANDING.names]))
    small = small.update(standing, on=_COPY)
    if kept := [changed[name].origin for name in small["source_file"].unique() if name in changed]:
        origins = pl.DataFrame(pa.Table.from_pylist(kept, schema.ORIGIN))
        small = small.update(origins, on="source_file", include_nulls=True)
    for field in (*schema.ORIGIN, *schema.STANDING):
        column = small[field.name].to_arrow().cast(field.type)
        rows = rows.set_column(schema.STORED.get_field_index(field.name), field, column)
    return rows.to_batches()


def _counted(before: pl.DataFrame, after: pl.DataFrame) -> Counts:
    both = before.join(after, on=_BUILDING)
    updated = int((both["digest"] != both["digest_right"]).sum())
    return Counts(len(after) - len(both), updated, len(before) - len(both), len(both) - updated)


def pack(batches: Iterable[pa.RecordBatch], folder: Path) -> list[Path]:
    """Write the batches and return their files. A file that no commit takes up is left to the next vacuum."""
    files: list[Path] = []
    with ThreadPoolExecutor(WRITERS) as pool:
        writing: deque[Future[None]] = deque()
        for group in _groups(batches):
            files.append(folder / f"{uuid.uuid4()}.parquet")
            writing.append(pool.submit(_write, group, files[-1]))
            if len(writing) > WRITERS:
                writing.popleft().result()
        for write in writing:
            write.result()
    return files


def stragglers(files: Sequence[Path]) -> list[Path]:
    """The small files, once many small imports have left too many."""
    small = [file for file in files if file.stat().st_size < SMALL_FILE_BYTES]
    return small if len(small) > MOST_SMALL_FILES + len(files) // 10 else []


def _groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if size + batch.nbytes > FILE_BYTES and group:
            yield group
            group, size = [], 0
        if batch.num_rows:
            group.append(batch)
            size += batch.nbytes
    if group:
        yield group


def _write(batches: list[pa.RecordBatch], file: Path) -> None:
    pq.write_table(
        pa.Table.from_batches(batches, schema.STORED),
        file,
        compression="zstd",
        use_dictionary=_REPETITIVE,
        write_statistics=[*schema.BOUNDS, "object_id", "source_file", "lod", "is_current"],
    )
