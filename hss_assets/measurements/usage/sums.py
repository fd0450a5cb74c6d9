"""The usage of a month, or of some of its meters and hours."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.measurements.model.fields import HOUR_MS, LATEST_MS, MEASURE, SERIES, SHORTEST_BILL_MS
from hss_assets.measurements.model.months import moment
from hss_assets.measurements.model.units import quantity_of
from hss_assets.measurements.prefetch import prefetch
from hss_assets.measurements.usage.month import Month, Part
from hss_assets.measurements.usage.overlaps import Pieces, counted_once, tariffs_added_up
from hss_assets.measurements.usage.periods import TOTALS, Arrays, Usage, Window, streams, with_series_in_use

_START, _END = pl.col("start"), pl.col("end")


def compute_usage(month: Month, part: Part, period_ms: int = HOUR_MS) -> tuple[Usage, dict[str, str | None]]:
    """Also returns the meters whose rows overlap, each with where these disagree, if they do."""
    window, around = Window(part.start_ms, part.end_ms, period_ms), Window(0, 2 * LATEST_MS, 2 * LATEST_MS)
    coarse: set[str] = set()

    def read(file: Path) -> tuple[Arrays, Arrays]:
        rows = month.rows_in(file, part)
        if rows.is_empty():
            return {}, {}
        is_coarse = (_END - _START > HOUR_MS) & pl.any_horizontal(pl.col(f"^{MEASURE}.*$").is_not_null())
        coarse.update(rows.select(pl.col("meter_id").filter(is_coarse).unique()).to_series())
        return window.prepared(_within(rows, part)), around.prepared(month.beyond(rows))

    for inside, outside in prefetch(map(read, month.files)):
        window.add(inside)
        around.add(outside)
    steps = month.steps(part, coarse & {str(key[1]) for key in around.series})
    series = {*window.series, *around.series, *steps.select(SERIES).unique().rows()}
    split = {str(stream[1]) for stream, count in Counter(streams(list(series))).items() if count > 1}
    tangled = window.overlapping() | around.overlapping() | split | (coarse & set(steps["meter_id"].unique()))
    disputes: dict[str, str | None] = dict.fromkeys(sorted(tangled))
    theirs = replace(part, meters=list(disputes))
    if disputes:
        window.forget(disputes)
        disputes |= _add_once(window, month, theirs, steps.filter(theirs.has_meter()))
        steps = steps.filter(~theirs.has_meter())
    for counted in _as_rows(window, _within(steps, part)):
        window.add(counted, from_register=True)
    return window.result(), disputes


def _as_rows(window: Window, steps: pl.DataFrame) -> list[Arrays]:
    by_name = steps.partition_by("name", as_dict=True)
    return [window.prepared(own.rename({"value": MEASURE + name})) for (name,), own in by_name.items()]


def _within(rows: pl.DataFrame, part: Part) -> pl.DataFrame:
    meets = rows.select(
        (part.end_ms > _START) & ((part.start_ms < _END) | (part.start_ms <= _START))
    ).to_series()
    return rows if meets.all() else rows.filter(meets)


def _add_once(window: Window, month: Month, part: Part, steps: pl.DataFrame) -> dict[str, str]:
    """Add the rows and steps of meters that have overlaps, so that energy, volume and cost count once."""
    rows = window.prepared(_rows_around(month, part), detailed=True)
    is_power, tariff = rows.pop("is_power", np.empty(0, bool)), rows.pop("tariff", np.empty(0, int))
    adding = [name for name in rows if _adds_up(name)]
    counters = _as_rows(window, steps)
    for source in (rows, *counters):
        window.add({n: v for n, v in source.items() if n not in (adding if source is rows else TOTALS)})
    keys = window.series
    numbers: dict[object, int] = {}
    stream_of = np.array([numbers.setdefault(stream, len(numbers)) for stream in streams(keys)], int)
    disputes: dict[str, str] = {}
    for name in dict.fromkeys((*adding, *TOTALS)):
        measured, counted = _pieces([rows], name), _pieces(counters if name in TOTALS else [], name)
        filled = np.flatnonzero(~np.isnan(rows.get(name, np.empty(0))))
        powers, tariffs = is_power[filled] & (name == TOTALS[0]), tariff[filled]
        places, step_places = (_by_stream(stream_of[p.series], len(numbers)) for p in (measured, counted))
        parts = []
        for own, own_steps in zip(places, step_places, strict=True):
            if not (len(own) or len(own_steps)):
                continue
            lines, are_power = tariffs_added_up(measured.only(own), powers[own], tariffs[own])
            pieces, disputed = counted_once(lines, are_power, counted.only(own_steps))
            parts.append(pieces)
            disputed = disputed[(disputed >= part.start_ms) & (disputed < part.end_ms)]
            if len(disputed) and name in TOTALS:
                provider, meter, event, *_ = keys[measured.series[own[0]]]
                told = (
                    f"Rows of meter {meter} ({provider}, event {event}) overlap and do not add up: "
                    f"{len(disputed):,} from {moment(disputed[0]):%Y-%m-%d %H:%M} UTC on. "
                    "That time counts once, from the finer or the earlier rows."
                )
                disputes[str(meter)] = min(disputes.get(str(meter), told), told)
        if parts:
            columns = map(np.concatenate, zip(*parts, strict=True))
            window.add(dict(zip(("start", "end", name, "series"), columns, strict=True)))
    return disputes


def _rows_around(month: Month, part: Part) -> pl.DataFrame:
    frames = [rows for file in month.files if (rows := month.rows_in(file, part, detailed=True)).height]
    if not frames:
        return pl.DataFrame()
    frame = pl.concat(frames, how="diagonal")
    if not frame["default_id"].all():
        # A second export that gives the same readings new ids.
        same = [name for name in frame.columns if name not in ("default_id", "delivery")]
        is_latest = pl.col("delivery") == pl.max("delivery").over(same)
        frame = frame.filter(is_latest | pl.col("default_id").all().over(same))
    frame = _without_corrected_bills(frame)
    inside = frame.filter(month.whole.start_ms <= _START, month.whole.end_ms >= _END)
    return pl.concat([inside, month.beyond(frame)])


def _without_corrected_bills(rows: pl.DataFrame) -> pl.DataFrame:
    """A later delivery may give a bill's period a day or two differently."""
    length = _END - _START
    figure = pl.coalesce(
        pl.lit(None, pl.Float64),
        *(n for n in rows.columns if quantity_of(n) in ("energy", "volume") and n.startswith(MEASURE)),
    )
    rows = rows.with_columns(is_bill=length >= SHORTEST_BILL_MS, is_credit=figure < 0)
    alike = (*SERIES, "tariff", "is_bill", "is_credit")
    has_credit = pl.col("is_credit").any().over(SERIES)
    corrected = (
        (_START.diff(offset).abs() + _END.diff(offset).abs()).is_between(1, length // 10)
        & (pl.col("delivery").diff(offset) < 0)
        for offset in (1, -1)
    )
    is_corrected = (
        pl.col("is_bill") & ~has_credit & pl.any_horizontal(corrected).over(alike, order_by="start")
    )
    return rows.filter(~is_corrected.fill_null(False)).drop("is_bill", "is_credit")


def _adds_up(name: str) -> bool:
    is_volume = name.startswith(MEASURE) and quantity_of(name) == "volume"
    return name in TOTALS or is_volume or name.startswith(MEASURE + "cost")


def _pieces(sources: Sequence[Arrays], name: str) -> Pieces:
    found = [Pieces(*(rows[n] for n in ("start", "end", name, "series"))) for rows in sources if name in rows]
    empty = Pieces(*(np.empty(0, kind) for kind in (int, int, float, int)))
    pieces = Pieces(*map(np.concatenate, zip(empty, *found, strict=True)))
    return pieces.only(~np.isnan(pieces.amount))


def _by_stream(stream: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(stream.argsort(kind="stable"), np.cumsum(np.bincount(stream, minlength=count))[:-1])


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
