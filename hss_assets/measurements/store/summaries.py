"""Keeps the index up to date. Data files never change, so each is summarised once."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from hss_assets.measurements.model import registers
from hss_assets.measurements.model.fields import HOUR_MS, MEASURE, SUPPLEMENTAL
from hss_assets.measurements.model.months import moment, month_bounds_ms, months_between
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.store.index import RECIPE, Index, read_index, rows_folder, write_index
from hss_assets.measurements.store.table import RowFile
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings
from hss_assets.storage.tables.summaries import store_summary, stored_summary, summarised

_SPANS_FILE, _STEPS_FILE = "_spans.parquet", "_register_steps.parquet"
_SPANS = {
    **dict.fromkeys(("provider_id", "meter_id"), pl.String),
    **dict.fromkeys(("first", "last", "first_to_leave", "rows"), pl.Int64),
    "has_register": pl.Boolean,
}
"""A meter's rows in one file. `first_to_leave` is the earliest start of those that outlast their month."""
_SPACING = (pl.max("last") - pl.min("first")) / (pl.sum("rows") - 1).clip(1)


def special_steps(settings: Settings, month: str) -> pl.DataFrame:
    steps = stored_summary(rows_folder(settings) / _STEPS_FILE, registers.STEPS)
    return _steps_meeting(steps, month, reach_of(settings, month))


def reach_of(settings: Settings, month: str) -> pl.DataFrame:
    """Each `meter_id` with rows that are partly outside a month, and the time from `low` to `high` of all."""
    return _reach(stored_summary(rows_folder(settings) / _SPANS_FILE, _SPANS), [month]).drop("month")


def spacings_ms(settings: Settings, start_ms: int, end_ms: int) -> dict[tuple[str, str], float]:
    """By provider and meter, the mean time between its rows in the files that meet this time."""
    spans = stored_summary(rows_folder(settings) / _SPANS_FILE, _SPANS)
    meeting = spans.filter(pl.col("first") < end_ms, pl.col("last") > start_ms)
    return {row[:2]: row[2] for row in meeting.group_by("provider_id", "meter_id").agg(_SPACING).rows()}


def refresh_index(
    settings: Settings, table_id: str, files: Sequence[RowFile], columns: Iterable[str]
) -> Index:
    """The caller holds the table's lock."""
    folder, before = rows_folder(settings), read_index(settings)
    names = [f"{file.place.folder}/{file.path.name}" for file in files]
    is_whole = before.recipe == RECIPE and all(
        (folder / name).exists() for name in (_SPANS_FILE, _STEPS_FILE)
    )
    if is_whole and (before.table_id, before.files) == (table_id, names):
        return before
    current = {
        name: file
        for name, file in zip(names, files, strict=True)
        if file.period_ms and file.place.state == "current"
    }
    spans = _summarised(folder / _SPANS_FILE, current, lambda name: _spans(current[name]), _SPANS)
    steps = _follow_registers(folder, [current[name] for name in spans.filter("has_register")["of"].unique()])

    month_files: dict[str, set[str]] = defaultdict(set)
    for name, file in current.items():
        assert file.period_ms
        first, last = file.period_ms
        for month in months_between(first, max(first, last - 1)):
            month_files[month].add(name)
    for first, last in steps.select("start", "end").unique().rows():
        for month in months_between(first, last):
            month_files.setdefault(month, set())
    # What a long row adds to a month depends on the finer rows that it overlaps elsewhere.
    reach = _reach(spans, month_files)
    reached = reach.lazy().join(spans.lazy(), on="meter_id")
    reached = reached.filter(pl.col("first") < pl.col("high"), pl.col("last") > pl.col("low"))
    for month, name in reached.select("month", "of").unique().collect(engine="streaming").rows():
        month_files[month].add(name)
    listed = {month: sorted(held) for month, held in month_files.items()}
    digests = {
        month: fingerprint(held, _steps_meeting(steps, month, reach.filter(month=month)).rows())
        for month, held in listed.items()
    }

    last_seen = (
        spans.group_by("provider_id", "meter_id")
        .agg(pl.max("last"), spacing=_SPACING)
        .sort("provider_id", "meter_id")
        .rows()
    )
    newest = Index(last_seen=last_seen).newest_ms
    patience_ms = settings.section(MeasurementsSettings).silent_after_hours * HOUR_MS
    live = before.live if newest == before.newest_ms else time.time() * 1000 - newest < patience_ms
    names_buildings = not {f"{MEASURE}building_name", f"{SUPPLEMENTAL}building_name"}.isdisjoint(columns)
    index = Index(table_id, names, digests, listed, last_seen, live, RECIPE, names_buildings)
    write_index(settings, index)
    return index


def _follow_registers(folder: Path, files: Sequence[RowFile]) -> pl.DataFrame:
    by_month: dict[str, list[RowFile]] = defaultdict(list)
    for file in files:
        by_month[file.place.month].append(file)
    months = {fingerprint(sorted(file.path.name for file in own)): own for own in by_month.values()}

    def thin(month: str) -> pl.DataFrame:
        return registers.thinned(pl.concat(registers.readings_in(file.scan()) for file in months[month]))

    readings = _summarised(folder / "_register_readings.parquet", months, thin, registers.THINNED)
    steps = registers.special_steps(readings.drop("of")).sort(*registers.STEPS)
    store_summary(steps, folder / _STEPS_FILE)
    return steps


def _steps_meeting(steps: pl.DataFrame, month: str, reach: pl.DataFrame) -> pl.DataFrame:
    start_ms, end_ms = month_bounds_ms(month)
    low, high = pl.col("low").fill_null(start_ms), pl.col("high").fill_null(end_ms)
    reached = steps.join(reach, on="meter_id", how="left", maintain_order="left")
    return reached.filter(pl.col("start") < high, pl.col("end") > low).select(*registers.STEPS)


def _reach(spans: pl.DataFrame, months: Iterable[str]) -> pl.DataFrame:
    schema = {"month": pl.String, "start": pl.Int64, "end": pl.Int64}
    bounds = pl.LazyFrame([(month, *month_bounds_ms(month)) for month in months], schema, orient="row")
    return (
        spans.lazy()
        .drop_nulls("first_to_leave")
        .join_where(bounds, pl.col("first_to_leave") < pl.col("end"), pl.col("last") > pl.col("start"))
        .group_by("month", "meter_id")
        .agg(
            low=pl.min_horizontal("first_to_leave", "start").min(),
            high=pl.max_horizontal("last", "end").max(),
        )
        .collect()
    )


def _summarised(
    cache: Path, names: Collection[str], summarise: Callable[[str], pl.DataFrame], schema: Mapping[str, Any]
) -> pl.DataFrame:
    def each(new: list[str]) -> pl.DataFrame:
        return pl.concat(summarise(name).with_columns(of=pl.lit(name)) for name in new)

    return summarised(cache, names, each, schema)


def _spans(file: RowFile) -> pl.DataFrame:
    rows = file.scan()
    end_ms = month_bounds_ms(file.place.month)[1]
    leaves = (
        pl.col("end_at") > pl.lit(moment(end_ms)) if file.period_ms and file.period_ms[1] > end_ms else False
    )
    counters = [pl.col(name).is_not_null().any() for name in registers.register_columns(rows)]
    return (
        rows.with_columns(leaves=pl.when(leaves).then("start_at"))
        .group_by("provider_id", "meter_id")
        .agg(
            first=pl.min("start_at").dt.epoch("ms"),
            last=pl.max("end_at").dt.epoch("ms"),
            first_to_leave=pl.min("leaves").dt.epoch("ms"),
            rows=pl.len().cast(pl.Int64),
            has_register=pl.any_horizontal(False, *counters),
        )
        .collect()
    )
