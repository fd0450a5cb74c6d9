"""Builds one month of the usage table. Of a month that is there, only the meters and hours that changed."""

import math
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from hss_assets.changes.stage import fingerprint
from hss_assets.files.locks import hold
from hss_assets.measurements import registers
from hss_assets.measurements.model import DAY_MS, HOUR_MS
from hss_assets.measurements.months import moment, month_bounds_ms
from hss_assets.measurements.store.index import Index, read_index, rows_folder
from hss_assets.measurements.store.schema import usage_table
from hss_assets.measurements.store.summaries import register_edges
from hss_assets.measurements.store.table import scan_file
from hss_assets.measurements.usage.periods import Part, Usage, compute_usage, patched
from hss_assets.measurements.usage.receipts import RECIPE, BuiltMonth, built_month, month_digest, record_month
from hss_assets.settings import Settings

_MOST_OVERLAPS = 200
_BARS = "·▁▂▃▄▅▆▇█"


def build_month(settings: Settings, month: str, *, force: bool = False) -> tuple[BuiltMonth, bool]:
    """Returns the month, and whether it could be reused because its rows had not changed."""
    table = usage_table(settings)
    with hold(settings.locks / "measurements" / f"usage-{month}.lock"):
        index = read_index(settings)
        digest = month_digest(index, month)
        before = built_month(settings, month)
        if before and not force and before.digest == digest:
            return before, True
        whole, sources = Part(*month_bounds_ms(month)), index.month_files.get(month, [])
        context = registers.context_of(register_edges(settings), whole.start_ms, whole.end_ms)
        basis = fingerprint(RECIPE, context.rows())
        part = whole
        if before and not force and before.basis == basis:
            part = _changed_part(_paths(settings, {*sources} ^ {*before.sources}), whole)
        usage, unknown = compute_usage(_paths(settings, sources), context, whole, part)
        leaps = _leaps(unknown)
        if before and part.meters is not None:
            usage = patched(_stored(table.path, before, usage), usage, part)
            leaps |= {meter: before.leaps[meter] for meter in before.leaps.keys() - part.meters}
        with table.writer() as writer:
            record_month(settings, month, None)
            files = [
                _write(rows, table.path / f"kind={kind}" / f"month={month}")
                for kind, rows in vars(usage).items()
                if rows.height
            ]
            old = writer.delta.file_uris(file_pruning_predicate=[("month", "=", month)])
            if files or old:
                writer.swap_files(files, map(Path, old), statistics=("period_start",))
            names = [file.relative_to(table.path).as_posix() for file in files]
            built = BuiltMonth(
                digest,
                names,
                usage.series.height,
                usage.energy.height,
                _overlaps(usage),
                _profile(usage, month),
                sources,
                basis,
                dict(sorted(leaps.items())),
            )
            record_month(settings, month, built)
            writer.vacuum()
        return built, False


def usage_of_month(settings: Settings, index: Index, month: str, period_ms: int) -> Usage:
    whole, files = Part(*month_bounds_ms(month)), _paths(settings, index.month_files.get(month, ()))
    context = registers.context_of(register_edges(settings), whole.start_ms, whole.end_ms)
    return compute_usage(files, context, whole, whole, period_ms)[0]


def _paths(settings: Settings, names: Iterable[str]) -> list[Path]:
    return [rows_folder(settings) / name for name in names]


def _changed_part(files: Sequence[Path], month: Part) -> Part:
    """The meters and hours that files which came or went have rows for."""
    meters: set[str] = set()
    start_ms, end_ms = month.end_ms, month.start_ms
    for file in files:
        rows = scan_file(file).filter(month.meets_row())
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
        except FileNotFoundError:
            # A file that left the table stays on disk for only an hour.
            return month
        for meter, first, last, counts in spans.rows():
            meters.add(meter)
            # A register's reading bears on those around it, however far off.
            first, last = (month.start_ms, month.end_ms) if counts else (first, last)
            start_ms, end_ms = (
                min(start_ms, first - first % HOUR_MS),
                max(end_ms, last - last % HOUR_MS + HOUR_MS),
            )
    return Part(max(start_ms, month.start_ms), min(end_ms, month.end_ms), sorted(meters))


def _stored(folder: Path, built: BuiltMonth, like: Usage) -> Usage:
    kinds = {kind: rows.clear() for kind, rows in vars(like).items()}
    for name in built.files:
        kinds[name.partition("/")[0].removeprefix("kind=")] = scan_file(folder / name).collect()
    return Usage(**kinds)


def _leaps(unknown: pl.DataFrame) -> dict[str, str]:
    firsts = unknown.sort("end", *registers.KEY).group_by("meter_id").agg(pl.all().first(), pl.len())
    return {
        row["meter_id"]: f"The register of meter {row['meter_id']} ({row['provider_id']}) goes from "
        f"{row['before']:,.10g} to {row['after']:,.10g} at {moment(row['end']):%Y-%m-%d %H:%M} UTC, "
        f"as if the meter was changed. Such steps are left as gaps: {row['len']:,} this month."
        for row in firsts.iter_rows(named=True)
    }


def _write(rows: pl.DataFrame, folder: Path) -> Path:
    file = folder / f"{uuid.uuid4().hex}.parquet"
    rows.write_parquet(file, compression="zstd", compression_level=1, mkdir=True)
    return file


def _overlaps(usage: Usage) -> list[str]:
    found = (
        usage.energy.filter(pl.col("overlap_ms") > 0)
        .group_by("series")
        .agg(pl.sum("overlap_ms"), pl.min("period_start"))
        .join(usage.series, on="series")
        .sort("overlap_ms", "meter_id", descending=(True, False))
        .head(_MOST_OVERLAPS)
    )
    return [
        f"Rows of meter {row['meter_id']} ({row['provider_id']}, event {row['event_id']}) overlap for "
        f"{row['overlap_ms'] / 60_000:,.1f} minutes, first in the hour from "
        f"{row['period_start']:%Y-%m-%d %H:%M} UTC. The energy of each is counted."
        for row in found.iter_rows(named=True)
    ]


def _profile(usage: Usage, month: str) -> str:
    start_ms, end_ms = month_bounds_ms(month)
    covered = dict(usage.energy.group_by(pl.col("period_start").dt.day()).agg(pl.sum("covered_ms")).rows())
    most = max([1, *covered.values()])
    days = range(1, (end_ms - start_ms) // DAY_MS + 1)
    return "".join(_BARS[math.ceil(covered.get(day, 0) / most * (len(_BARS) - 1))] for day in days)
