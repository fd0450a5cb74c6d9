"""Rows into periods of fixed length. A row that spans periods is split in proportion."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.measurements import registers
from hss_assets.measurements.ahead import ahead
from hss_assets.measurements.model import HOUR_MS, MEASURE, REGISTER, SERIES
from hss_assets.measurements.months import moment
from hss_assets.measurements.store.table import scan_file
from hss_assets.measurements.units import unit_of_measure

PIECES_IN_MEMORY = 500_000

Arrays = dict[str, np.ndarray]
"""Columns of equal length. Times are in ms, and NaN is an empty value."""

_KEY = {"series": pl.Int64, "period": pl.Int64}
_ENERGY = _KEY | {"energy_kwh": pl.Float64, "covered_ms": pl.Int64, "overlap_ms": pl.Int64}
_SUMS = {"count": pl.Int64, "sum": pl.Float64, "weighted": pl.Float64, "weight_ms": pl.Int64}
_MEASURES = _KEY | _SUMS | {"min": pl.Float64, "max": pl.Float64, "name": pl.String}


@dataclass(frozen=True)
class Usage:
    series: pl.DataFrame
    """`series`, a hash of the columns that tell series apart, and those columns."""
    energy: pl.DataFrame
    measures: pl.DataFrame


@dataclass(frozen=True)
class Part:
    """Whole periods of a month, for some meter ids or for all."""

    start_ms: int
    end_ms: int
    meters: list[str] | None = None

    def has_meter(self) -> pl.Expr:
        return pl.lit(True) if self.meters is None else pl.col("meter_id").is_in(self.meters)

    def has_time(self, column: str) -> pl.Expr:
        return pl.col(column).is_between(_instant(self.start_ms), _instant(self.end_ms), closed="left")

    def meets_row(self) -> pl.Expr:
        # An instant at the very start belongs here, and a row that ends then does not.
        start, end, low = pl.col("start_at"), pl.col("end_at"), _instant(self.start_ms)
        return (start < _instant(self.end_ms)) & ((end > low) | (start >= low)) & self.has_meter()


def compute_usage(
    files: Sequence[Path], context: pl.DataFrame, month: Part, part: Part, period_ms: int = HOUR_MS
) -> tuple[Usage, pl.DataFrame]:
    """The usage of a part of a month, and the month's steps of those meters' registers that are unknown.

    `context` has the registers' readings around the month.
    """
    window = _Window(part.start_ms, part.end_ms, period_ms)
    readings = [context.filter(part.has_meter())]
    times = {"start": pl.col("start_at").dt.epoch("ms"), "end": pl.col("end_at").dt.epoch("ms")}

    def read(file: Path) -> Arrays:
        rows = scan_file(file)
        readings.append(registers.readings_in(rows.filter(month.has_time("start_at"), part.has_meter())))
        names = [name for name in rows.collect_schema() if name.startswith(MEASURE)]
        if names := [name for name in names if not name.startswith(MEASURE + REGISTER)]:
            return window.prepared(rows.filter(part.meets_row()).select(*SERIES, *names, **times).collect())
        return {}

    for rows in ahead(filter(None, map(read, files))):
        window.add(rows)
    start, end = pl.col("start"), pl.col("end")
    steps = registers.steps(pl.concat(readings))
    known = steps.drop_nulls("value").filter(start < part.end_ms, end > part.start_ms)
    for (name,), counted in known.partition_by("name", as_dict=True).items():
        window.add(window.prepared(counted.rename({"value": MEASURE + name})), from_register=True)
    unknown = steps.filter(pl.col("value").is_null(), end > month.start_ms, end <= month.end_ms)
    return window.result(), unknown


def _instant(ms: int) -> pl.Expr:
    return pl.lit(moment(ms), pl.Datetime("us", "UTC"))


def patched(old: Usage, new: Usage, part: Part) -> Usage:
    """`old`, with `new` in place of what it had of the part."""
    redone = pl.col("series").is_in(old.series.filter(part.has_meter())["series"].implode())
    redone &= part.has_time("period_start")
    return _with_series_in_use(
        Usage(
            pl.concat([old.series, new.series]).unique("series", maintain_order=True),
            pl.concat([old.energy.filter(~redone), new.energy]),
            pl.concat([old.measures.filter(~redone), new.measures]),
        )
    )


def _with_series_in_use(usage: Usage) -> Usage:
    used = pl.concat([usage.energy["series"], usage.measures["series"]]).unique()
    return replace(usage, series=usage.series.filter(pl.col("series").is_in(used.implode())))


class _Window:
    """Sums up one file at a time, so that memory follows the result and not the rows."""

    def __init__(self, start_ms: int, end_ms: int, period_ms: int) -> None:
        self._start, self._end, self._period = start_ms, end_ms, period_ms
        self._series: dict[tuple[str | None, ...], int] = {}
        self._runs: dict[bool, list[Arrays]] = {False: [], True: []}
        self._measures = [pl.DataFrame(schema=_MEASURES)]

    def prepared(self, frame: pl.DataFrame) -> Arrays:
        """Its rows as `add` takes them, which another thread may be doing meanwhile."""
        if frame.is_empty():
            return {}
        units = {
            n: unit_of_measure(n.removeprefix(MEASURE))
            for n in sorted(frame.columns)
            if n.startswith(MEASURE)
        }
        read = {n: pl.col(n) * unit.factor for n, unit in units.items() if unit and unit.measure == "kwh"}
        hours = (pl.col("end") - pl.col("start")) / HOUR_MS
        powered = [
            pl.col(n) * hours * (u.factor / 1000) for n, u in units.items() if u and u.measure == "watts"
        ]
        others = [name for name in units if name not in read]
        energy = pl.coalesce(*read.values(), *powered, pl.lit(None, pl.Float64))
        rows = {c.name: c.to_numpy() for c in frame.select("start", "end", *others, energy_kwh=energy)}
        return _ordered(rows | {"series": self._numbered(frame)})

    def add(self, rows: Arrays, from_register: bool = False) -> None:
        others = [name for name in rows if name.startswith(MEASURE)]
        for pieces in self._split(rows):
            pieces["energy_kwh"] = pieces["energy_kwh"] * pieces["share"]
            self._runs[from_register].append(self._merged(_with_value(pieces, "energy_kwh")))
            self._measures += [_statistics(_with_value(pieces, name), name) for name in others]

    def result(self) -> Usage:
        measured, counted = (self._energy(self._runs[which]) for which in (False, True))
        # Where a series has a register, its power readings tell of the same energy.
        energy = pl.concat(
            [counted, measured.join(counted, on=list(_KEY), how="anti", maintain_order="left")]
        )
        measures = (
            pl.concat(self._measures)
            .group_by("name", *_KEY)
            .agg(pl.sum(*_SUMS), pl.min("min"), pl.max("max"))
        )
        hashes = pl.Series("series", map(_stable_hash, self._series), pl.Int64)
        series = pl.DataFrame(list(self._series), dict.fromkeys(SERIES, pl.String), orient="row")
        stamp = (pl.col("period") * self._period * 1000).cast(pl.Datetime("us", "UTC"))
        energy, measures = (
            rows.with_columns(hashes.gather(rows["series"]), period_start=stamp).drop("period")
            for rows in (energy, measures)
        )
        return _with_series_in_use(Usage(series.with_columns(hashes), energy, measures))

    def _numbered(self, frame: pl.DataFrame) -> np.ndarray:
        """Each row's series, counted from 0 in this window."""
        hashes = frame.select(pl.struct(name for name in SERIES if frame[name].count()).hash()).to_series()
        first = hashes.arg_unique()
        numbers = [
            self._series.setdefault(key, len(self._series)) for key in frame.select(SERIES)[first].rows()
        ]
        return hashes.replace_strict(hashes.gather(first), numbers, return_dtype=pl.Int64).to_numpy()

    def _split(self, rows: Arrays) -> Iterator[Arrays]:
        """Each row's part in each period, with its `share` of the row and whether it `opens` it."""
        first = np.maximum(rows["start"], self._start) // self._period
        last = np.maximum(first, (np.minimum(rows["end"], self._end) - 1) // self._period)
        counts = last - first + 1
        reached = np.cumsum(counts)
        limits = np.unique(reached.searchsorted(np.arange(0, reached[-1], PIECES_IN_MEMORY), "right"))
        for low, high in zip(limits, [*limits[1:], len(counts)], strict=True):
            row = np.repeat(np.arange(low, high), counts[low:high])
            pieces = {name: column[row] for name, column in rows.items()}
            period = last[row] - (
                reached[row] - np.arange(reached[high - 1] - len(row), reached[high - 1]) - 1
            )
            start = np.maximum(pieces["start"], period * self._period)
            end = np.minimum(pieces["end"], (period + 1) * self._period)
            length, whole = end - start, pieces["end"] - pieces["start"]
            share = np.divide(length, whole, out=np.ones(len(row)), where=whole > 0)
            opens = start == pieces["start"]
            yield _ordered(
                pieces
                | {
                    "start": start,
                    "end": end,
                    "period": period,
                    "length": length,
                    "share": share,
                    "opens": opens,
                }
            )

    def _merged(self, pieces: Arrays) -> Arrays:
        """Join the pieces of a series and period that touch. `length` sums them, overlap and all."""
        # Lifting each series and period above the one before lets one running maximum serve them all.
        lift = (np.cumsum(_begins_group(pieces)) * 2 - pieces["period"]) * self._period
        begins = np.ones(len(lift), bool)
        begins[1:] = (pieces["start"] + lift)[1:] > np.maximum.accumulate(pieces["end"] + lift)[:-1]
        at = np.flatnonzero(begins)
        return {
            **{name: pieces[name][at] for name in (*_KEY, "start")},
            **{name: np.add.reduceat(pieces[name], at) for name in ("length", "energy_kwh")},
            "end": np.maximum.reduceat(pieces["end"], at),
        }

    def _energy(self, parts: list[Arrays]) -> pl.DataFrame:
        if not parts:
            return pl.DataFrame(schema=_ENERGY)
        runs = self._merged(_ordered({name: np.concatenate([p[name] for p in parts]) for name in parts[0]}))
        at, covered = np.flatnonzero(_begins_group(runs)), runs["end"] - runs["start"]
        sums = {
            "energy_kwh": runs["energy_kwh"],
            "covered_ms": covered,
            "overlap_ms": runs["length"] - covered,
        }
        columns = {name: runs[name][at] for name in _KEY} | {
            n: np.add.reduceat(v, at) for n, v in sums.items()
        }
        return pl.DataFrame(columns, _ENERGY)


def _ordered(rows: Arrays) -> Arrays:
    """By series, then start. Rows mostly come in the order of time, and then a counting sort is enough."""

    def is_ordered(series: np.ndarray, start: np.ndarray) -> bool:
        step = np.diff(series)
        return bool(((step > 0) | ((step == 0) & (start[1:] >= start[:-1]))).all())

    series, start = rows["series"], rows["start"]
    if is_ordered(series, start):
        return rows
    order = np.argsort(series.astype(np.min_scalar_type(series.max())), kind="stable")
    if not is_ordered(series[order], start[order]):
        order = np.lexsort((start, series))
    return {name: column[order] for name, column in rows.items()}


def _with_value(pieces: Arrays, name: str) -> Arrays:
    filled = ~np.isnan(pieces[name])
    if filled.all():
        return pieces
    return {
        key: column[filled] for key, column in pieces.items() if key == name or not key.startswith(MEASURE)
    }


def _begins_group(pieces: Arrays) -> np.ndarray:
    series, period = pieces["series"], pieces["period"]
    begins = np.ones(len(series), bool)
    begins[1:] = (series[1:] != series[:-1]) | (period[1:] != period[:-1])
    return begins


def _statistics(pieces: Arrays, name: str) -> pl.DataFrame:
    at, value = np.flatnonzero(_begins_group(pieces)), pieces[name]
    terms = (
        pieces["opens"].astype(np.int64),
        value * pieces["share"],
        value * pieces["length"],
        pieces["length"],
    )
    columns = {
        **{key: pieces[key][at] for key in _KEY},
        **{key: np.add.reduceat(term, at) for key, term in zip(_SUMS, terms, strict=True)},
        "min": np.minimum.reduceat(value, at),
        "max": np.maximum.reduceat(value, at),
    }
    return pl.DataFrame(columns).with_columns(name=pl.lit(name.removeprefix(MEASURE)))


def _stable_hash(key: tuple[str | None, ...]) -> int:
    return int.from_bytes(hashlib.blake2b(json.dumps(key).encode(), digest_size=8).digest(), signed=True)
