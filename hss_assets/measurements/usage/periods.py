"""Rows into periods of fixed length. A row that spans periods is split in proportion."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hss_assets.measurements.model.fields import DEFAULT_CARRIER, DEFAULT_DIRECTION, HOUR_MS, MEASURE, SERIES
from hss_assets.measurements.model.units import unit_of_measure

PIECES_IN_MEMORY = 500_000
TOTALS = ("energy_kwh", "volume_m3")

Arrays = dict[str, np.ndarray]
"""Columns of equal length. Times are in ms, and NaN is an empty value."""
Key = tuple[str | None, ...]
"""A series' value of each of `SERIES`."""

_KEY = {"series": pl.Int64, "period": pl.Int64}
_TIMES = ("series", "start", "end", "period", "length", "share", "opens")
_TOTAL = _KEY | {"amount": pl.Float64, "covered_ms": pl.Int64, "overlap_ms": pl.Int64}
_SUMS = {"count": pl.Int64, "sum": pl.Float64, "weighted": pl.Float64, "weight_ms": pl.Int64}
_MEASURES = _KEY | _SUMS | {"min": pl.Float64, "max": pl.Float64, "name": pl.String}


@dataclass(frozen=True)
class Usage:
    series: pl.DataFrame
    """`series`, a hash of the columns that tell series apart, and those columns. One with a volume and no
    energy has the `name` "volume"."""
    energy: pl.DataFrame
    measures: pl.DataFrame


def with_series_in_use(usage: Usage) -> Usage:
    with_energy = usage.energy.group_by("series").agg(
        name=pl.when(pl.count("energy_kwh") == 0).then(pl.lit("volume"))
    )
    used = pl.concat([with_energy["series"], usage.measures["series"].unique()])
    series = usage.series.select("series", *SERIES).filter(pl.col("series").is_in(used.implode()))
    return replace(usage, series=series.join(with_energy, on="series", how="left", maintain_order="left"))


def streams(series: Sequence[Key]) -> list[Key]:
    """What each series measures. One file may spell out a default or the location, and another not."""
    flows = [(*key[:3], key[4] or DEFAULT_CARRIER, key[5] or DEFAULT_DIRECTION) for key in series]
    places: dict[Key, set[str]] = defaultdict(set)
    for flow, key in zip(flows, series, strict=True):
        places[flow].update(filter(None, key[3:4]))
    return [
        (*flow, key[3]) if len(places[flow]) > 1 else flow for flow, key in zip(flows, series, strict=True)
    ]


class Window:
    """Sums up one file at a time, so that memory follows the result and not the rows."""

    def __init__(self, start_ms: int, end_ms: int, period_ms: int) -> None:
        self._start, self._end, self._period = start_ms, end_ms, period_ms
        self._series: dict[Key, int] = {}
        self._runs: dict[tuple[str, bool], list[Arrays]] = defaultdict(list)
        self._totals: dict[tuple[str, bool], pl.DataFrame] = {}
        self._measures = [pl.DataFrame(schema=_MEASURES)]

    def prepared(self, frame: pl.DataFrame, *, detailed: bool = False) -> Arrays:
        """Its rows as `add` takes them, which another thread may be doing meanwhile.

        If `detailed`, with `is_power`, and a number for the `tariff`, 0 for none.
        """
        if frame.is_empty():
            return {}
        names = [name for name in sorted(sorted(frame.columns), key=len) if name.startswith(MEASURE)]
        units = {name: unit for name in names if (unit := unit_of_measure(name.removeprefix(MEASURE)))}
        read, powers, volumes = (
            {name: pl.col(name) * unit.factor for name, unit in units.items() if unit.measure == measure}
            for measure in ("kwh", "watts", "m3")
        )
        hours = (pl.col("end") - pl.col("start")) / HOUR_MS
        energies = [*read.values(), *(watts * hours / 1000 for watts in powers.values())]
        totals = {
            name: pl.coalesce(parts)
            for name, parts in zip(TOTALS, (energies, list(volumes.values())), strict=True)
            if parts
        }
        if detailed:
            totals["tariff"] = (pl.col("tariff").rank("dense") * (pl.col("tariff") != "")).cast(pl.Int64)
            totals["is_power"] = pl.coalesce(*read.values(), pl.col("start") * None).is_null()
        rows = {
            c.name: c.to_numpy()
            for c in frame.select("start", "end", *(n for n in names if n not in read), **totals)
        }
        return _ordered(rows | {"series": self._numbered(frame)})

    def add(self, rows: Arrays, from_register: bool = False) -> None:
        names = [name for name in rows if name not in _TIMES]
        for pieces in self._split(rows) if names else ():
            for name in names:
                filled = _with_value(pieces, name)
                if name in TOTALS:
                    self._runs[name, from_register].append(
                        self._merged(filled | {"amount": filled[name] * filled["share"]})
                    )
                    self._totals.pop((name, from_register), None)
                else:
                    self._measures.append(_statistics(filled, name))

    @property
    def series(self) -> list[Key]:
        """By their number."""
        return list(self._series)

    def overlapping(self) -> set[str]:
        """The ids of the meters that have rows which overlap."""
        keys = self.series
        found = (
            self._total(name, False).filter(pl.col("overlap_ms") > 0)["series"].unique() for name in TOTALS
        )
        return {str(keys[number][1]) for numbers in found for number in numbers}

    def forget(self, meters: Collection[str]) -> None:
        theirs = [number for key, number in self._series.items() if key[1] in meters]
        self._measures = [rows.filter(~pl.col("series").is_in(theirs)) for rows in self._measures]
        self._totals.clear()
        for parts in self._runs.values():
            parts[:] = [_only(part, ~np.isin(part["series"], theirs)) for part in parts]

    def result(self) -> Usage:
        energy, volume = (self._from_best_source(name) for name in TOTALS)
        if volume.height:
            energy = energy.join(
                volume, on=list(_KEY), how="full", coalesce=True, maintain_order="left_right"
            )
            energy = energy.with_columns(pl.coalesce("covered_ms", "covered_ms_right")).drop(
                "covered_ms_right"
            )
        else:
            energy = energy.with_columns(volume_m3=pl.lit(None, pl.Float64))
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
        return with_series_in_use(Usage(series.with_columns(hashes), energy, measures))

    def _from_best_source(self, name: str) -> pl.DataFrame:
        """Where a series has a register, its other readings tell of the same energy."""
        measured, counted = (self._total(name, which) for which in (False, True))
        if counted.height:
            measured = measured.join(counted, on=list(_KEY), how="anti", maintain_order="left")
        return pl.concat([counted, measured]).drop("overlap_ms").rename({"amount": name})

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
        start, end = rows["start"], rows["end"]
        rows = _only(rows, (start < self._end) & ((end > self._start) | (start >= self._start)))
        if not len(rows["start"]):
            return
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
            **{name: np.add.reduceat(pieces[name], at) for name in ("length", "amount")},
            "end": np.maximum.reduceat(pieces["end"], at),
        }

    def _total(self, name: str, from_register: bool) -> pl.DataFrame:
        key, parts = (name, from_register), self._runs[name, from_register]
        if not any(len(part["series"]) for part in parts):
            return pl.DataFrame(schema=_TOTAL)
        if key not in self._totals:
            runs = self._merged(_ordered({n: np.concatenate([part[n] for part in parts]) for n in parts[0]}))
            at, covered = np.flatnonzero(_begins_group(runs)), runs["end"] - runs["start"]
            sums = {"amount": runs["amount"], "covered_ms": covered, "overlap_ms": runs["length"] - covered}
            columns = {n: runs[n][at] for n in _KEY} | {n: np.add.reduceat(v, at) for n, v in sums.items()}
            self._totals[key] = pl.DataFrame(columns, _TOTAL)
        return self._totals[key]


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


def _only(rows: Arrays, mask: np.ndarray) -> Arrays:
    return rows if mask.all() else {name: column[mask] for name, column in rows.items()}


def _with_value(pieces: Arrays, name: str) -> Arrays:
    return _only({key: pieces[key] for key in (*_TIMES, name)}, ~np.isnan(pieces[name]))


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


def _stable_hash(key: Key) -> int:
    return int.from_bytes(hashlib.blake2b(json.dumps(key).encode(), digest_size=8).digest(), signed=True)
