"""Reads deliveries: small ones many at a time, and a large one block by block in bounded memory."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
import polars as pl

from hss_assets.errors import InputError
from hss_assets.measurements.model.fields import Kind
from hss_assets.measurements.prefetch import prefetch
from hss_assets.measurements.reading.documents import read_document, unpacked
from hss_assets.measurements.reading.exports.standard_rows import ExportBlock
from hss_assets.measurements.reading.headers import kind_of
from hss_assets.measurements.reading.layout import Layout, lay_out, path_values
from hss_assets.measurements.reading.outcome import Outcome
from hss_assets.measurements.reading.plugins import Function, call_function
from hss_assets.measurements.reading.records import read_records
from hss_assets.measurements.reading.rows import RowMaker, make_meters
from hss_assets.measurements.settings import Collector
from hss_assets.storage.blocks import Block
from hss_assets.storage.delimited import NoHeader
from hss_assets.storage.full_disk import full_disk

BATCH_CELLS = 1_500_000
ROWS_IN_MEMORY = 1_000_000
_BUCKETS = 1024
_MAX_RAW_CHARS = 10_000
_REJECTED = {"delivery": pl.Int64, "line": pl.Int64, "reason": pl.String, "raw": pl.String}

Batch = tuple[Kind | Literal["rejected"], pl.DataFrame]


@dataclass(frozen=True)
class Document:
    id: int
    path: str
    open: Callable[[], BinaryIO]
    received_ms: int = field(default_factory=lambda: time.time_ns() // 10**6)
    tally: Mapping[str, int] = field(default_factory=dict)
    """For an excerpt of a file: that of the lines which it leaves out."""


class Reader:
    """Reads one collector's documents. `outcomes` is complete once `read` is exhausted."""

    def __init__(
        self, name: str, collector: Collector, function: Function | None = None, scratch: Path | None = None
    ) -> None:
        self._name = name
        self._collector = collector
        self._function = function
        self._scratch = scratch
        self._maker = RowMaker(collector)
        self._paths: dict[int, dict[str, str]] = {}
        self.outcomes: dict[int, Outcome] = defaultdict(Outcome)

    def read(self, documents: Iterable[Document]) -> Iterator[Batch]:
        waiting: dict[tuple[tuple[str, ...], bool, bool], dict[int, Block]] = defaultdict(dict)
        cells, exports = 0, []
        for document in documents:
            try:
                with closing(self._blocks(document)) as blocks:
                    first, *more = islice(blocks, 2)
                    if isinstance(first, ExportBlock) and self._collector.is_mapped:
                        exports.append(document)
                        continue
                    self._begin(document, first)
                    if more:
                        with closing(prefetch(chain([first], more, blocks))) as coming:
                            yield from self._read_large(document, coming)
                        continue
            except (InputError, pl.exceptions.PolarsError) as error:
                if not isinstance(error, InputError) and (full := full_disk(error)):
                    raise full from error
                self._fail([document.id], error)
                continue
            waiting[first.header, first.points_expected, first.counts_from_1904][document.id] = first
            cells += first.cells.height * first.cells.width + 10 * len(first.malformed) + 100
            if cells >= BATCH_CELLS:
                while waiting:
                    yield from self._read_small(waiting.popitem()[1])
                cells = 0
        for group in waiting.values():
            yield from self._read_small(group)
        for delivery, outcome in self.outcomes.items():
            if not (outcome.rows or outcome.rejected or outcome.error):
                outcome.warnings.append(
                    "It gave no row: it has none, or none with a value that passes the filters."
                )
            outcome.warnings = list(dict.fromkeys(outcome.warnings + self._maker.warnings(delivery)))
            outcome.tally, outcome.conventions = (
                self._maker.tally(delivery),
                self._maker.conventions(delivery),
            )
        if exports:
            unmapped = Reader(self._name, self._collector.unmapped(), None, self._scratch)
            yield from unmapped.read(exports)
            self.outcomes.update(unmapped.outcomes)

    def _blocks(self, document: Document) -> Generator[Block, None, None]:
        with unpacked(document.open) as stream:
            if self._function:
                yield from read_records(call_function(self._function, stream, document.path))
            else:
                yield from read_document(stream, document.path, self._name, self._collector)

    def _begin(self, document: Document, first: Block) -> None:
        outcome = self.outcomes[document.id]
        outcome.kind = kind_of(first.header, self._collector)
        self._maker.received_ms[document.id] = document.received_ms
        if document.tally:
            self._maker.resume(document.id, document.tally)
        if outcome.kind == "measurements":
            self._paths[document.id] = path_values(self._name, self._collector, document.path)

    def _fail(self, deliveries: Iterable[int], error: Exception) -> None:
        for delivery in deliveries:
            self.outcomes[delivery] = Outcome(error=str(error), is_table=not isinstance(error, NoHeader))

    def _pick(self, blocks: dict[int, Block]) -> tuple[Layout, pl.DataFrame]:
        """The model's fields as text, from blocks that share a header."""
        header = next(iter(blocks.values())).header
        layout = lay_out(header, self._collector, {d: self._paths.get(d, {}) for d in blocks})
        cells = pl.concat([block.cells for block in blocks.values()], rechunk=True)
        if any(block.padded for block in blocks.values()):
            cells = _unpadded(cells)
        # Files that were joined end to end repeat their header.
        named = [pl.nth(index).eq_missing(name) for index, name in enumerate(header) if name][-3:]
        is_header = pl.all_horizontal(named) if named else pl.lit(False)
        filled = cells.select(pl.any_horizontal(pl.all().is_not_null()) & ~is_header).to_series()
        cells = cells.with_columns(
            delivery=np.repeat(list(blocks), [len(block.lines) for block in blocks.values()]),
            line=np.concatenate([block.lines for block in blocks.values()]),
        )
        for delivery, block in blocks.items():
            self.outcomes[delivery].warnings += (*block.warnings, *layout.warnings)
            self.outcomes[delivery].open_line = block.open_line
            if not (self._function or isinstance(block, ExportBlock)):
                lasts = [*block.lines[-1:].tolist(), *(bad.line for bad in block.malformed)]
                self.outcomes[delivery].last_line = max(lasts, default=self.outcomes[delivery].last_line)
        return layout, layout.pick(cells if filled.all() else cells.filter(filled))

    def _read_small(self, blocks: dict[int, Block]) -> Iterator[Batch]:
        try:
            layout, rows = self._pick(blocks)
            if layout.kind == "meters":
                good, bad = make_meters(rows)
            else:
                parsed = self._maker.parse(rows, next(iter(blocks.values())))
                refused = {d: why for d in blocks if (why := self._maker.objection(d))}
                for delivery, why in refused.items():
                    self._fail([delivery], InputError(why))
                    del blocks[delivery]
                rows = self._maker.settle(parsed)
                if refused:
                    rows = rows.filter(pl.col("delivery").is_in(list(blocks)))
                good, bad = self._maker.finish(rows, layout)
        except InputError as error:
            self._fail(blocks, error)
            return
        except pl.exceptions.PolarsError as error:
            # Whatever one file does to Polars must not hold back the others.
            if len(blocks) == 1:
                self._fail(blocks, error)
            for delivery, block in blocks.items() if len(blocks) > 1 else ():
                yield from self._read_small({delivery: block})
            return
        yield from self._emit(layout.kind, good, _with_raw(bad, blocks), _malformed(blocks))

    def _read_large(self, document: Document, blocks: Iterable[Block]) -> Iterator[Batch]:
        """Where rows depend on others of their series, they wait on disk and return series by series."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            held: list[Path] = []
            surveyed = False
            for block in blocks:
                one = {document.id: block}
                layout, rows = self._pick(one)
                if layout.kind == "meters":
                    good, bad = make_meters(rows)
                    yield from self._emit("meters", good, _with_raw(bad, one), _malformed(one))
                    continue
                parsed = self._maker.parse(rows, block)
                if not surveyed and self._maker.needs_more(document.id):
                    self._survey(document)
                    surveyed = True
                if objection := self._maker.objection(document.id):
                    raise InputError(objection)
                rows = self._maker.settle(parsed)
                is_zoned = all(timestamps.zoned.all() for timestamps in parsed.timestamps.values())
                if layout.infers_duration or not (is_zoned or self._collector.time_zone in (None, "UTC")):
                    held.append(_hold(_with_raw(rows, one), Path(folder) / f"{len(held)}.parquet"))
                    yield from self._emit(layout.kind, pl.DataFrame(), _malformed(one))
                else:
                    good, bad = self._maker.finish(rows, layout)
                    yield from self._emit(layout.kind, good, _with_raw(bad, one), _malformed(one))
            for rows in _by_series(held):
                yield from self._emit("measurements", *self._maker.finish(rows, layout))

    def _survey(self, document: Document) -> None:
        with closing(self._blocks(document)) as blocks:
            for block in blocks:
                self._maker.parse(self._pick({document.id: block})[1], block)
                if not self._maker.needs_more(document.id):
                    return

    def _emit(self, kind: Kind, good: pl.DataFrame, *bad: pl.DataFrame) -> Iterator[Batch]:
        rejected = pl.concat([frame.select(*_REJECTED).cast(_REJECTED) for frame in bad])  # type: ignore[arg-type]
        if rejected.height:
            rejected = rejected.with_columns(pl.col("raw").str.head(_MAX_RAW_CHARS))
            for delivery, count in rejected["delivery"].value_counts().rows():
                self.outcomes[delivery].rejected += count
            yield "rejected", rejected.sort("delivery", "line")
        if not good.height:
            return
        period = []
        if kind == "measurements":
            start, end = pl.col("start_at").dt.epoch("ms"), pl.col("end_at").dt.epoch("ms")
            period = [start.min().alias("first"), pl.max_horizontal(end.max(), start.max() + 1).alias("last")]
        for delivery, count, *bounds in good.group_by("delivery").agg(pl.len(), *period).rows():
            outcome = self.outcomes[delivery]
            outcome.rows += count
            if bounds:
                first, last = outcome.period_ms or bounds
                outcome.period_ms = (min(first, bounds[0]), max(last, bounds[1]))
        yield kind, good


def _unpadded(cells: pl.DataFrame) -> pl.DataFrame:
    def tidy(column: pl.Series) -> pl.Series:
        if column.str.starts_with('="').any():
            column = column.str.replace(r'^="(.*)"$', "$1")
        column = column.str.strip_chars()
        empty = (column == "").fill_null(False)
        return column.set(empty, None) if empty.any() else column

    return pl.DataFrame([tidy(column) for column in cells])


def _with_raw(rows: pl.DataFrame, blocks: dict[int, Block]) -> pl.DataFrame:
    parts = [
        part.with_columns(raw=pl.Series(blocks[delivery].raw(part["line"].to_list()), dtype=pl.String))
        for (delivery,), part in rows.partition_by("delivery", as_dict=True).items()
    ]
    return pl.concat(parts) if parts else rows.with_columns(raw=pl.lit(None, pl.String))


def _malformed(blocks: dict[int, Block]) -> pl.DataFrame:
    rows = [(delivery, *rejection) for delivery, block in blocks.items() for rejection in block.malformed]
    return pl.DataFrame(rows, _REJECTED, orient="row")


def _hold(rows: pl.DataFrame, file: Path) -> Path:
    bucket = pl.struct("provider", "meter", "event").hash() % _BUCKETS
    rows = rows.with_columns(bucket=bucket).sort("bucket", maintain_order=True)
    rows.write_parquet(file, compression="lz4", row_group_size=8192)
    return file


def _by_series(files: Sequence[Path]) -> Iterator[pl.DataFrame]:
    if not files:
        return
    held = pl.concat([pl.scan_parquet(file, glob=False) for file in files], how="diagonal")
    sizes = held.group_by("bucket").len().sort("bucket").collect(engine="streaming")
    groups = sizes.group_by(group=pl.col("len").cum_sum() // ROWS_IN_MEMORY, maintain_order=True)
    for _, low, high in groups.agg(low=pl.min("bucket"), high=pl.max("bucket")).rows():
        yield held.filter(pl.col("bucket").is_between(low, high)).drop("bucket").collect()
