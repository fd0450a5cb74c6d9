"""The usage of a month, or of some of its meters and hours, from the files of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.measurements import registers
from hss_assets.measurements.ahead import ahead
from hss_assets.measurements.model import HOUR_MS, LATEST_MS, MEASURE, REGISTER, SERIES
from hss_assets.measurements.months import moment
from hss_assets.measurements.store.table import scan_file
from hss_assets.measurements.units import quantity_of
from hss_assets.measurements.usage.overlaps import Pieces, counted_once
from hss_assets.measurements.usage.periods import TOTALS, Arrays, Usage, Window, with_series_in_use

_START, _END = pl.col("start"), pl.col("end")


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


@dataclass(frozen=True)
class Month:
    """What a month's usage is worked out from."""

    whole: Part
    files: Sequence[Path]
    special_steps: pl.DataFrame
    reach: pl.DataFrame
    """The `meter_id`s with rows that are partly outside it, each with its time from `low` to `high`."""

    def rows_in(self, file: Path, part: Part, *columns: str) -> pl.DataFrame:
        """A part's rows with their measures, and those beyond the month that its own may overlap."""
        rows = scan_file(file)
        stored = rows.collect_schema()
        names = [
            name for name in stored if name.startswith(MEASURE) and not name.startswith(MEASURE + REGISTER)
        ]
        if not names:
            return pl.DataFrame()
        wanted = part.meets_row()
        if self.reach.height:
            low, high = self.reach.select(pl.min("low"), pl.max("high")).row(0)
            wanted |= replace(part, start_ms=low, end_ms=self.whole.start_ms).meets_row()
            wanted |= replace(part, start_ms=self.whole.end_ms, end_ms=high).meets_row()
        times = {"start": pl.col("start_at").dt.epoch("ms"), "end": pl.col("end_at").dt.epoch("ms")}
        return rows.filter(wanted).select(*SERIES, *names, *columns, **times).collect()

    def beyond(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Those that are at least partly outside the month, and within their meter's reach."""
        outside = rows.filter((self.whole.start_ms > _START) | (self.whole.end_ms < _END))
        return (
            outside.join(self.reach, on="meter_id")
            .filter(pl.col("high") > _START, pl.col("low") < _END)
            .drop("low", "high")
        )


def compute_usage(month: Month, part: Part, period_ms: int = HOUR_MS) -> tuple[Usage, dict[str, str | None]]:
    """Also returns the meters whose rows overlap, each with where these disagree, if they do."""
    window, around = Window(part.start_ms, part.end_ms, period_ms), Window(0, 2 * LATEST_MS, 2 * LATEST_MS)
    readings = [pl.DataFrame(schema=registers.READINGS)]

    def read(file: Path) -> tuple[Arrays, Arrays]:
        own = scan_file(file).filter(month.whole.has_time("start_at"), part.has_meter())
        readings.append(registers.readings_in(own))
        rows = month.rows_in(file, part)
        if rows.is_empty():
            return {}, {}
        return window.prepared(_within(rows, part)), around.prepared(month.beyond(rows))

    for inside, outside in ahead(map(read, month.files)):
        window.add(inside)
        around.add(outside)
    disputes: dict[str, str | None] = dict.fromkeys(sorted(window.overlapping() | around.overlapping()))
    if disputes:
        window.forget(disputes)
        disputes |= _add_once(window, month, replace(part, meters=list(disputes)))
    steps = registers.steps(pl.concat(readings), month.special_steps.filter(part.has_meter()))
    for (name,), counted in (
        _within(steps.drop_nulls("value"), part).partition_by("name", as_dict=True).items()
    ):
        window.add(window.prepared(counted.rename({"value": MEASURE + name})), from_register=True)
    return window.result(), disputes


def _within(rows: pl.DataFrame, part: Part) -> pl.DataFrame:
    meets = rows.select(
        (part.end_ms > _START) & ((part.start_ms < _END) | (part.start_ms <= _START))
    ).to_series()
    return rows if meets.all() else rows.filter(meets)


def _add_once(window: Window, month: Month, part: Part) -> dict[str, str]:
    """Add the rows of meters that have overlaps, so that energy, volume and cost count once."""
    frames = [month.rows_in(file, part, "default_id", "delivery") for file in month.files]
    frame = pl.concat([rows for rows in frames if rows.height], how="diagonal")
    if not frame["default_id"].all():
        # A second export that gives the same readings new ids.
        same = [name for name in frame.columns if name not in ("default_id", "delivery")]
        is_latest = pl.col("delivery") == pl.max("delivery").over(same)
        frame = frame.filter(is_latest | pl.col("default_id").all().over(same))
    frame = pl.concat(
        [frame.filter(month.whole.start_ms <= _START, month.whole.end_ms >= _END), month.beyond(frame)]
    )
    rows = window.prepared(frame, mark_power=True)
    is_power = rows.pop("is_power")
    adding = [
        n
        for n in rows
        if n in TOTALS
        or n.startswith(MEASURE + "cost")
        or (n.startswith(MEASURE) and quantity_of(n) == "volume")
    ]
    window.add({name: column for name, column in rows.items() if name not in adding})
    disputes: dict[str, str] = {}
    series = rows["series"]
    for name in adding:
        parts = []
        for low, high in pairwise([0, *(np.flatnonzero(np.diff(series)) + 1), len(series)]):
            own = low + np.flatnonzero(~np.isnan(rows[name][low:high]))
            pieces, disputed = counted_once(
                Pieces(*(rows[n][own] for n in ("start", "end", name))), is_power[own] & (name == TOTALS[0])
            )
            parts.append((np.full(len(pieces.start), series[low]), *pieces))
            disputed = disputed[(disputed >= part.start_ms) & (disputed < part.end_ms)]
            if len(disputed) and name in TOTALS:
                provider, meter, event, *_ = window.series_at(series[low])
                disputes[str(meter)] = min(
                    disputes.get(str(meter), "~"),
                    (
                        f"Rows of meter {meter} ({provider}, event {event}) overlap and do not add up: "
                        f"{len(disputed):,} from {moment(disputed[0]):%Y-%m-%d %H:%M} UTC on. "
                        "That time counts once, from the finer or the earlier rows."
                    ),
                )
        columns = map(np.concatenate, zip(*parts, strict=True))
        window.add(dict(zip(("series", "start", "end", name), columns, strict=True)))
    return disputes


def _instant(ms: int) -> pl.Expr:
    return pl.lit(moment(ms), pl.Datetime("us", "UTC"))


def patched(old: Usage, new: Usage, part: Part) -> Usage:
    """`old`, with `new` in place of what it had of the part."""
    redone = pl.col("series").is_in(old.series.filter(part.has_meter())["series"].implode())
    redone &= part.has_time("period_start")
    return with_series_in_use(
        Usage(
            pl.concat([old.series, new.series]).unique("series", maintain_order=True),
            pl.concat([old.energy.filter(~redone), new.energy]),
            pl.concat([old.measures.filter(~redone), new.measures]),
        )
    )
