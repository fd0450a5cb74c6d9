"""Builds one month of the usage table. Of a month that is there, only the meters and hours that changed."""

import math
import uuid
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

from hss_assets.measurements.model import registers
from hss_assets.measurements.model.fields import DAY_MS, DEFAULT_CARRIER, DEFAULT_DIRECTION, HOUR_MS
from hss_assets.measurements.model.months import moment, month_bounds_ms
from hss_assets.measurements.store.index import Index, read_index, rows_folder
from hss_assets.measurements.store.schema import usage_table
from hss_assets.measurements.store.summaries import reach_of, special_steps
from hss_assets.measurements.store.table import scan_file
from hss_assets.measurements.usage.month import Month, Part
from hss_assets.measurements.usage.periods import Usage
from hss_assets.measurements.usage.receipts import RECIPE, BuiltMonth, built_month, month_digest, record_month
from hss_assets.measurements.usage.sums import compute_usage, patched
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings
from hss_assets.storage.locks import hold

_BARS = "·▁▂▃▄▅▆▇█"
_MOST_TOLD = 200
_MOST_EVENTS = 6
"""A meter with more has one for each job or programme, and some are bound to use the same."""
_ALIKE = 0.02


def build_month(settings: Settings, month: str, *, force: bool = False) -> tuple[BuiltMonth, bool]:
    """Returns the month, and whether it could be reused because its rows had not changed."""
    table = usage_table(settings)
    with hold(settings.locks / "measurements" / f"usage-{month}.lock"):
        index = read_index(settings)
        digest = month_digest(index, month)
        before = built_month(settings, month)
        if before and not force and before.digest == digest:
            return before, True
        inputs, sources = _inputs(settings, index, month), index.month_files.get(month, [])
        basis = fingerprint(RECIPE, inputs.special_steps.rows())
        part = inputs.whole
        if before and not force and before.basis == basis:
            part = _changed_part(_paths(settings, {*sources} ^ {*before.sources}), inputs)
        usage, disputes = compute_usage(inputs, part)
        if before and part.meters is not None:
            # A row that overlaps a longer one changes what that adds to all its other hours.
            is_narrow = part != (all_hours := replace(inputs.whole, meters=part.meters))
            if is_narrow and (disputes or before.disputes.keys() & part.meters):
                part = all_hours
                usage, disputes = compute_usage(inputs, part)
            usage = patched(_stored(table.path, before, usage), usage, part)
            disputes |= {
                meter: before.disputes[meter] for meter in before.disputes.keys() - (part.meters or ())
            }
        with table.writer() as writer:
            record_month(settings, month, None)
            files = [
                _write(rows, table.path / f"kind={kind}" / f"month={month}")
                for kind, rows in vars(usage).items()
                if rows.height
            ]
            old = writer.delta.file_uris(file_pruning_predicate=[("month", "=", month)])
            if files or old:
                writer.swap_files(files, map(Path, old), schema=table.schema, statistics=("period_start",))
            names = [file.relative_to(table.path).as_posix() for file in files]
            series = fingerprint(usage.series.sort("series").rows(), sorted(usage.energy["series"].unique()))
            built = BuiltMonth(
                digest,
                names,
                usage.series.height,
                usage.energy.height,
                twin_events(usage),
                _profile(usage, month),
                sources,
                basis,
                register_gaps(inputs),
                dict(sorted(disputes.items())),
                series_digest=series,
                series_since=before.series_since if before and before.series_digest == series else digest,
            )
            record_month(settings, month, built)
            writer.vacuum()
        return built, False


def usage_of_month(settings: Settings, index: Index, month: str, period_ms: int) -> Usage:
    inputs = _inputs(settings, index, month)
    return compute_usage(inputs, inputs.whole, period_ms)[0]


def _inputs(settings: Settings, index: Index, month: str) -> Month:
    files = _paths(settings, index.month_files.get(month, ()))
    return Month(
        Part(*month_bounds_ms(month)), files, special_steps(settings, month), reach_of(settings, month)
    )


def _paths(settings: Settings, names: Iterable[str]) -> list[Path]:
    return [rows_folder(settings) / name for name in names]


def _changed_part(files: Iterable[Path], month: Month) -> Part:
    """The meters and hours that files which came or went have rows for."""
    whole = month.whole
    meters: set[str] = set()
    start_ms, end_ms = whole.end_ms, whole.start_ms
    for file in files:
        rows = scan_file(file).filter(whole.meets_row())
        try:
            counters = [pl.col(name).is_not_null().any() for name in registers.register_columns(rows)]
            spans = (
                rows.group_by("meter_id")
                .agg(
                    first=pl.min("start_at").dt.epoch("ms"),
                    last=pl.max("end_at").dt.epoch("ms"),
                    counts=pl.any_horizontal(False, *counters),
                )
                .collect()
            )
            # With no hours of the month itself.
            around = month.rows_in(file, replace(whole, end_ms=whole.start_ms))
            reaching = scan_file(file).join(month.reach.lazy(), on="meter_id", how="semi")
            counting = registers.readings_in(reaching)["meter_id"].unique()
        except FileNotFoundError:
            # A file that left the table stays on disk for only an hour.
            return whole
        beyond = {*counting, *(month.beyond(around)["meter_id"].unique() if around.height else ())}
        for meter, first, last, counts in (*spans.rows(), *((meter, 0, 0, True) for meter in beyond)):
            meters.add(meter)
            # A register's reading bears on those around it, and so does a row beyond the month.
            first, last = (whole.start_ms, whole.end_ms) if counts else (first, last)
            start_ms, end_ms = (
                min(start_ms, first - first % HOUR_MS),
                max(end_ms, last - last % HOUR_MS + HOUR_MS),
            )
    return Part(max(start_ms, whole.start_ms), min(end_ms, whole.end_ms), sorted(meters))


def _stored(folder: Path, built: BuiltMonth, like: Usage) -> Usage:
    kinds = {kind: rows.clear() for kind, rows in vars(like).items()}
    for name in built.files:
        kinds[name.partition("/")[0].removeprefix("kind=")] = scan_file(folder / name).collect()
    return Usage(**kinds)


def _write(rows: pl.DataFrame, folder: Path) -> Path:
    file = folder / f"{uuid.uuid4().hex}.parquet"
    rows.write_parquet(file, compression="zstd", compression_level=1, mkdir=True)
    return file


def _profile(usage: Usage, month: str) -> str:
    start_ms, end_ms = month_bounds_ms(month)
    covered = dict(usage.energy.group_by(pl.col("period_start").dt.day()).agg(pl.sum("covered_ms")).rows())
    most = max([1, *covered.values()])
    days = range(1, (end_ms - start_ms) // DAY_MS + 1)
    return "".join(_BARS[math.ceil(covered.get(day, 0) / most * (len(_BARS) - 1))] for day in days)


def register_gaps(month: Month) -> dict[str, str]:
    """By meter id."""
    ends_here = pl.col("end").is_between(month.whole.start_ms, month.whole.end_ms, closed="right")
    unknown = month.special_steps.filter(pl.col("value").is_null(), ends_here)
    firsts = unknown.sort("end", maintain_order=True).group_by("meter_id").agg(pl.all().first(), pl.len())
    return {
        row["meter_id"]: f"The register of meter {row['meter_id']} ({row['provider_id']}) goes from "
        f"{row['before']:,.10g} to {row['after']:,.10g} at {moment(row['end']):%Y-%m-%d %H:%M} UTC, "
        f"as if the meter was changed. Such steps are left as gaps: {row['len']:,} this month."
        for row in firsts.sort("meter_id").iter_rows(named=True)
    }


def twin_events(usage: Usage) -> list[str]:
    """Two events of a meter with the same energy in the same hours: a bill beside its readings, perhaps."""
    flow = ("provider_id", "meter_id", "carrier", "direction")
    series = usage.series.with_columns(
        pl.col("carrier").fill_null(DEFAULT_CARRIER), pl.col("direction").fill_null(DEFAULT_DIRECTION)
    ).filter(pl.len().over(flow).is_between(2, _MOST_EVENTS))
    if series.is_empty():
        return []
    hours = usage.energy.select("series", "period_start", "energy_kwh").drop_nulls()
    kwh, other = pl.col("energy_kwh"), pl.col("energy_kwh_right")
    twins = (
        series.join(series, on=flow)
        .filter(pl.col("event_id") < pl.col("event_id_right"))
        .join(hours, on="series")
        .join(hours.rename({"series": "series_right"}), on=["series_right", "period_start"])
        .group_by("provider_id", "meter_id", "event_id", "event_id_right")
        .agg(kwh.sum(), other.sum())
        .filter(kwh > 0, (kwh - other).abs() <= _ALIKE * kwh)
        .sort(pl.all())
    )
    return [
        f"Meter {meter} ({provider}) has about {amount:,.6g} kWh under each of the events {event} and "
        f"{second}, for the same time. Both count, as two tariffs do. If they are one, give them one event."
        for provider, meter, event, second, amount, _ in twins.head(_MOST_TOLD).rows()
    ]
