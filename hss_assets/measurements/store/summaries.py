"""Keeps the index up to date. Data files never change, so each is summarised once."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from hss_assets.changes.stage import fingerprint
from hss_assets.files.atomic import replacing
from hss_assets.measurements import registers
from hss_assets.measurements.model import HOUR_MS
from hss_assets.measurements.months import month_bounds_ms, months_between
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.store.index import Index, read_index, rows_folder, write_index
from hss_assets.measurements.store.table import RowFile, scan_file
from hss_assets.settings import Settings

_METERS = {"provider_id": pl.String, "meter_id": pl.String} | dict.fromkeys(
    ("first", "last", "rows"), pl.Int64
)


def register_edges(settings: Settings) -> pl.DataFrame:
    """The first and last few readings of each register in each data file."""
    file = rows_folder(settings) / "_register_edges.parquet"
    return scan_file(file).collect() if file.exists() else pl.DataFrame(schema=registers.READINGS)


def refresh_index(settings: Settings, table_id: str, files: Sequence[RowFile]) -> Index:
    """The caller holds the table's lock."""
    folder, before = rows_folder(settings), read_index(settings)
    names = [f"{file.place.folder}/{file.path.name}" for file in files]
    if (before.table_id, before.files) == (table_id, names):
        return before
    current = {
        name: file
        for name, file in zip(names, files, strict=True)
        if file.period_ms and file.place.state == "current"
    }
    known = set(before.files)
    edges = _summarised(folder / "_register_edges.parquet", current, known, _edges, registers.READINGS)
    meters = _summarised(folder / "_meters_seen.parquet", current, known, _meters, _METERS)

    month_files: dict[str, list[str]] = defaultdict(list)
    for name, file in current.items():
        assert file.period_ms
        first, last = file.period_ms
        for month in months_between(first, max(first, last - 1)):
            month_files[month].append(name)
    spans = edges.group_by(registers.KEY).agg(first=pl.min("at_ms"), last=pl.max("at_ms"))
    for first, last in spans.select("first", "last").unique().rows():
        for month in months_between(first, last):
            month_files.setdefault(month, [])
    digests = {
        month: fingerprint(held, registers.context_of(edges, *month_bounds_ms(month)).rows())
        for month, held in month_files.items()
    }

    last_seen = (
        meters.group_by("provider_id", "meter_id")
        .agg(pl.max("last"), spacing=(pl.max("last") - pl.min("first")) / (pl.sum("rows") - 1).clip(1))
        .sort("provider_id", "meter_id")
        .rows()
    )
    newest = max((last for _, _, last, _ in last_seen), default=0)
    patience_ms = settings.section(MeasurementsSettings).silent_after_hours * HOUR_MS
    live = before.live if newest == before.newest_ms else time.time() * 1000 - newest < patience_ms
    index = Index(table_id, names, digests, dict(month_files), last_seen, live)
    write_index(settings, index)
    return index


def _summarised(
    cache: Path,
    files: dict[str, RowFile],
    known: set[str],
    summarise: Callable[[RowFile], pl.DataFrame],
    schema: Mapping[str, Any],
) -> pl.DataFrame:
    parts = [pl.DataFrame(schema={**schema, "file": pl.String})]
    kept = files.keys() & known if cache.exists() else set()
    if kept:
        parts.append(scan_file(cache).filter(pl.col("file").is_in(list(kept))).collect())
    parts += [
        summarise(file).with_columns(file=pl.lit(name)) for name, file in files.items() if name not in kept
    ]
    summary = pl.concat(parts)
    with replacing(cache, sole_writer=True) as hidden:
        summary.write_parquet(hidden)
    return summary


def _edges(file: RowFile) -> pl.DataFrame:
    return registers.nearest(registers.readings_in(file.scan()), first=True, last=True)


def _meters(file: RowFile) -> pl.DataFrame:
    return (
        file.scan()
        .group_by("provider_id", "meter_id")
        .agg(
            first=pl.min("start_at").dt.epoch("ms"),
            last=pl.max("end_at").dt.epoch("ms"),
            rows=pl.len().cast(pl.Int64),
        )
        .collect()
    )
