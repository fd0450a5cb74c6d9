"""Rows into periods of fixed length. A row that spans periods is split in proportion."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hss_assets.measurements import registers
from hss_assets.measurements.model import HOUR_MS, MEASURE, REGISTER, SERIES
from hss_assets.measurements.store.table import scan_file
from hss_assets.measurements.units import unit_of_measure

PIECES_IN_MEMORY = 1_500_000

_RUNS = dict.fromkeys(("series", "start", "end", "period", "length"), pl.Int64) | {"energy_kwh": pl.Float64}
_STATISTICS = {
    "count": pl.sum("count"),
    "sum": pl.sum("sum"),
    "min": pl.min("min"),
    "max": pl.max("max"),
    "weighted": pl.sum("weighted"),
    "weight_ms": pl.sum("weight_ms"),
}


@dataclass(frozen=True)
class Usage:
    series: pl.DataFrame
    """`series`, a hash of the columns that tell series apart, and those columns."""
    energy: pl.DataFrame
    measures: pl.DataFrame


def compute_usage(
    files: Sequence[Path], edges: pl.DataFrame, start_ms: int, end_ms: int, period_ms: int = HOUR_MS
) -> Usage:
    """The usage of one month. `edges` has the registers' readings around it."""
    window = _Window(start_ms, end_ms, period_ms)
    readings = [registers.context_of(edges, start_ms, end_ms)]
    for file in files:
        rows = scan_file(file)
        readings.append(registers.readings_in(rows).filter(pl.col("at_ms").is_between(start_ms, end_ms - 1)))
        names = [name for name in rows.collect_schema() if name.startswith(MEASURE)]
        names = [name for name in names if not name.startswith(MEASURE + REGISTER)]
        if names:
            times = {"start": pl.col("start_at").dt.epoch("ms"), "end": pl.col("end_at").dt.epoch("ms")}
            window.add(rows.select(*SERIES, *names, **times).collect())
    steps = registers.steps(pl.concat(readings))
    for (name,), part in steps.partition_by("name", as_dict=True).items():
        counted = part.select(*SERIES, pl.col("value").alias(MEASURE + name), start="start_ms", end="end_ms")
        window.add(counted, from_register=True)
    return window.result()


class _Window:
    """Sums up one file at a time, so that memory follows the result and not the rows."""

    def __init__(self, start_ms: int, end_ms: int, period_ms: int) -> None:
        self._start, self._end, self._period = start_ms, end_ms, period_ms
        self._series: dict[tuple[str | None, ...], int] = {}
        self._runs: dict[bool, list[pl.DataFrame]] = {False: [], True: []}
        self._measures: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame, from_register: bool = False) -> None:
        start, end = pl.col("start"), pl.col("end")
        rows = rows.filter(start < self._end, (end > self._start) | (start >= self._start))
        if rows.is_empty():
            return
        names = [name for name in rows.columns if name.startswith(MEASURE)]
        units = {name: unit_of_measure(name.removeprefix(MEASURE)) for name in names}
        read = {n: pl.col(n) * unit.factor for n, unit in units.items() if unit and unit.measure == "kwh"}
        powered = [
            pl.col(name) * (unit.factor / 1000) * (end - start) / HOUR_MS
            for name, unit in units.items()
            if unit and unit.measure == "watts"
        ]
        others = [name for name in names if name not in read]
        energy = pl.coalesce(*(read[name] for name in sorted(read)), *powered, pl.lit(None, pl.Float64))
        rows = rows.select("start", "end", *others, energy_kwh=energy, series=self._numbered(rows))
        for pieces in self._split(rows):
            self._runs[from_register].append(_runs(pieces.drop_nulls("energy_kwh"), self._period))
            self._measures += [_statistics(pieces, name) for name in others]

    def result(self) -> Usage:
        measured, counted = (self._energy(self._runs[which]) for which in (False, True))
        # Where a series has a register, its power readings tell of the same energy.
        energy = pl.concat([counted, measured.join(counted, on=("series", "period"), how="anti")])
        stamp = (pl.col("period") * self._period * 1000).cast(pl.Datetime("us", "UTC")).alias("period_start")
        measures = pl.concat(self._measures) if self._measures else _statistics(_no_pieces(), MEASURE)
        series = [(number, *key) for key, number in self._series.items()]
        return Usage(
            pl.DataFrame(series, {"series": pl.Int64} | dict.fromkeys(SERIES, pl.String), orient="row"),
            energy.sort("series", "period").with_columns(stamp).drop("period"),
            measures.group_by("name", "series", "period")
            .agg(**_STATISTICS)
            .with_columns(stamp)
            .drop("period"),
        )

    def _numbered(self, rows: pl.DataFrame) -> pl.Series:
        varying = [name for name in SERIES if rows[name].null_count() < rows.height]
        groups = rows.select(varying).with_row_index("row").group_by(varying).agg("row")
        numbers = []
        for found in groups.drop("row").iter_rows(named=True):
            key = tuple(map(found.get, SERIES))
            if key not in self._series:
                digest = hashlib.blake2b(json.dumps(key).encode(), digest_size=8).digest()
                self._series[key] = int.from_bytes(digest, signed=True)
            numbers.append(self._series[key])
        spread = groups.select("row", series=pl.Series(numbers, dtype=pl.Int64)).explode("row")
        return pl.zeros(rows.height, pl.Int64, eager=True).scatter(spread["row"], spread["series"])

    def _split(self, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Each row's part in each period, with its `share` of the row and whether it `opens` it."""
        start, end, period = pl.col("start"), pl.col("end"), pl.col("period")
        rows = rows.with_columns(
            period=start.clip(self._start) // self._period,
            until=pl.max_horizontal(start, end.clip(None, self._end) - 1) // self._period + 1,
        )
        if rows.select(((start >= self._start) & (end <= (period + 1) * self._period)).all()).item():
            yield rows.with_columns(share=1.0, opens=True, length=end - start)
            return
        batch = (pl.col("until") - period).cum_sum() // PIECES_IN_MEMORY
        for part in rows.with_columns(batch=batch).partition_by("batch"):
            low, high = (
                pl.max_horizontal(start, period * self._period),
                pl.min_horizontal(end, (period + 1) * self._period),
            )
            share = pl.when(end > start).then((high - low) / (end - start)).otherwise(1.0)
            yield (
                part.with_columns(period=pl.int_ranges("period", "until"))
                .explode("period")
                .with_columns(start=low, end=high, share=share, opens=low == start, length=high - low)
                .with_columns(pl.col("energy_kwh") * pl.col("share"))
            )

    def _energy(self, runs: list[pl.DataFrame]) -> pl.DataFrame:
        covered = (pl.col("end") - pl.col("start")).sum()
        return (
            _runs(pl.concat([pl.DataFrame(schema=_RUNS), *runs]), self._period)
            .group_by("series", "period")
            .agg(pl.sum("energy_kwh"), covered_ms=covered, overlap_ms=pl.sum("length") - covered)
        )


def _runs(pieces: pl.DataFrame, period_ms: int) -> pl.DataFrame:
    """Merge the pieces of a series and period that touch or overlap. `length` sums them, overlap and all."""
    series, period = pl.col("series"), pl.col("period")
    group = ((series != series.shift()) | (period != period.shift())).fill_null(True).cum_sum()
    # Lifting each series and period above the one before lets one running maximum serve them all.
    lift = (group.cast(pl.Int64) * 2 - period) * period_ms
    reached = (pl.col("end") + pl.col("lift")).cum_max().shift()
    return (
        pieces.select(*_RUNS)
        .sort("series", "start")
        .with_columns(lift=lift)
        .with_columns(run=(pl.col("start") + pl.col("lift") > reached).fill_null(True).cum_sum().set_sorted())
        .group_by("run")
        .agg(series.first(), pl.first("start"), pl.max("end"), period.first(), pl.sum("length", "energy_kwh"))
        .drop("run")
    )


def _statistics(pieces: pl.DataFrame, name: str) -> pl.DataFrame:
    value = pl.col(name)
    return (
        pieces.drop_nulls(name)
        .with_columns(part=value * pl.col("share"), weighted=value * pl.col("length"))
        .group_by("series", "period")
        .agg(
            count=pl.sum("opens").cast(pl.Int64),
            sum=pl.sum("part"),
            min=value.min(),
            max=value.max(),
            weighted=pl.sum("weighted"),
            weight_ms=pl.sum("length"),
        )
        .with_columns(name=pl.lit(name.removeprefix(MEASURE)))
    )


def _no_pieces() -> pl.DataFrame:
    return pl.DataFrame(schema={**_RUNS, MEASURE: pl.Float64, "share": pl.Float64, "opens": pl.Boolean})
