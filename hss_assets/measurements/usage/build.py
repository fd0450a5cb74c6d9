"""Builds one month of the usage table."""

import math
import uuid
from pathlib import Path

import polars as pl

from hss_assets.files.locks import hold
from hss_assets.measurements.model import DAY_MS, HOUR_MS
from hss_assets.measurements.months import month_bounds_ms
from hss_assets.measurements.store.index import Index, read_index, rows_folder
from hss_assets.measurements.store.schema import usage_table
from hss_assets.measurements.store.summaries import register_edges
from hss_assets.measurements.usage.periods import Usage, compute_usage
from hss_assets.measurements.usage.receipts import BuiltMonth, built_month, month_digest, record_month
from hss_assets.settings import Settings

_MOST_OVERLAPS = 200
_BARS = "·▁▂▃▄▅▆▇█"


def build_month(settings: Settings, month: str, *, force: bool = False) -> tuple[BuiltMonth, bool]:
    """Returns the month, and whether it could be reused because its rows had not changed."""
    table = usage_table(settings)
    with hold(settings.locks / "measurements" / f"usage-{month}.lock"):
        index = read_index(settings)
        digest = month_digest(index, month)
        if not force and (built := built_month(settings, month)) and built.digest == digest:
            return built, True
        usage = usage_of_month(settings, index, month)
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
            )
            record_month(settings, month, built)
            writer.vacuum()
        return built, False


def usage_of_month(settings: Settings, index: Index, month: str, period_ms: int = HOUR_MS) -> Usage:
    files = [rows_folder(settings) / name for name in index.month_files.get(month, ())]
    return compute_usage(files, register_edges(settings), *month_bounds_ms(month), period_ms)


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
