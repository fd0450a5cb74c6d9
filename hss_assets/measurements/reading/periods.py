"""From stamps to periods in UTC: time zones, the hour that comes twice, and durations.

Times are milliseconds since 1970. The rows of a series must all be there, in the order of their lines.
"""

import polars as pl

from hss_assets.measurements.model import DAY_MS

_SERIES = ("delivery", "provider", "meter", "event")
_STEPS_AROUND = 7
_LONGEST_REGULAR_STEP = 1.5


def place_periods(rows: pl.DataFrame, zone: str, infer: bool, calendar_step: str | None) -> pl.DataFrame:
    """Add `start_ms` and `end_ms`, null where they cannot be had.

    Rows have `start` or `end` or both, each with its `_zoned` flag, and may have a `duration`.
    """
    lead = "start" if "start" in rows else "end"
    sign = 1 if lead == "start" else -1
    rows = rows.with_columns(stamp=_to_utc(rows, lead, zone))
    stamp = pl.col("stamp")
    if "slot" in rows:
        # Slots count elapsed time, so a day on which the clocks change has more or fewer of them.
        rows = rows.with_columns(stamp + (pl.col("slot") - 1) * pl.col("duration"))

    other = pl.lit(None, pl.Int64)
    if calendar_step:
        other = _calendar_shift(stamp, zone, calendar_step if sign > 0 else f"-{calendar_step}")
    elif "duration" in rows:
        other = stamp + sign * pl.col("duration")
    elif infer and not ("instant" in rows and rows["instant"].all()):
        rows = rows.join(
            _inferred(rows, sign), on=[*_SERIES, "stamp"], how="left", maintain_order="left", nulls_equal=True
        )
        other = stamp + sign * pl.col("step")
    if lead == "start" and "end" in rows:
        given = pl.when("end_zoned").then("end").otherwise(_end_after(stamp, zone))
        other = pl.when(pl.col("end").is_null()).then(other).otherwise(given)

    start, end = (stamp, other) if sign > 0 else (other, stamp)
    if "instant" in rows:
        read_at = pl.coalesce(end, start) if "end" in rows else start
        start, end = (pl.when("instant").then(read_at).otherwise(side) for side in (start, end))
    return rows.with_columns(start_ms=start, end_ms=end)


def _on_clock(wall: pl.Expr, zone: str, ambiguous: str) -> pl.Expr:
    local = wall.cast(pl.Datetime("ms")).dt.replace_time_zone(
        zone, ambiguous=pl.lit(ambiguous), non_existent="null"
    )
    return local.dt.epoch("ms")


def _candidates(wall: pl.Expr, zone: str, is_end: bool) -> list[pl.Expr]:
    """The instants that a wall clock's time can mean. An end may be told by the clock before it changed."""
    instants = [_on_clock(wall, zone, which) for which in ("earliest", "latest")]
    if is_end:
        instants += [_on_clock(wall - 1, zone, which) + 1 for which in ("earliest", "latest")]
    return instants


def _end_after(start: pl.Expr, zone: str) -> pl.Expr:
    if zone == "UTC":
        return pl.col("end")
    instants = _candidates(pl.col("end"), zone, is_end=True)
    plain = pl.when(instants[0] == instants[1]).then(instants[0])
    soonest = pl.min_horizontal(pl.when(instant > start).then(instant) for instant in instants)
    # 02:45 to 03:00 ends on the old clock, but a whole night that ends at 03:00 ends on the new one.
    lasts_as_written = pl.col("end") - pl.col("start") == soonest - start
    short = soonest - start <= DAY_MS // 24
    return pl.coalesce(pl.when(lasts_as_written & short).then(soonest), plain, soonest, instants[0])


def _to_utc(rows: pl.DataFrame, name: str, zone: str) -> pl.Series:
    if zone == "UTC" or rows[f"{name}_zoned"].all():
        return rows[name]
    wall = pl.col(name)
    instants = _candidates(wall, zone, name == "end")
    times = rows.select(*_SERIES, name, f"{name}_zoned").with_columns(
        early=pl.when(f"{name}_zoned").then(wall).otherwise(pl.min_horizontal(instants)),
        late=pl.when(f"{name}_zoned").then(wall).otherwise(pl.max_horizontal(instants)),
    )
    twice = pl.col("early") != pl.col("late")
    if not times.select(twice.any()).item():
        return times["early"]

    # Counting each time's occurrences copes with the two hours in sequence and with them interleaved.
    # Where a time occurs once, it belongs to the second hour if the clock has already stepped back.
    night = [*_SERIES, wall // DAY_MS]
    order = pl.when(pl.col("newest_first")).then(-pl.col("row").cast(pl.Int64)).otherwise("row")
    repeated = (
        times.with_row_index("row")
        .with_columns(newest_first=(wall.diff().sign().sum() < 0).over(_SERIES))
        .filter(twice)
        .sort(order)
        .with_columns(
            seen=pl.int_range(pl.len()).over(*_SERIES, name),
            count=pl.len().over(*_SERIES, name),
            stepped_back=(wall.diff() <= 0).fill_null(False).cum_max().over(night),
        )
    )
    after_both = instants[0] == instants[1]
    is_late = pl.when(pl.col("count") > 1).then(pl.col("seen") * 2 >= pl.col("count"))
    late = repeated.filter(is_late.otherwise(pl.col("stepped_back") | after_both))
    return times["early"].clone().scatter(late["row"], late["late"]) if late.height else times["early"]


def _calendar_shift(stamp: pl.Expr, zone: str, step: str) -> pl.Expr:
    local = stamp.cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone).dt.replace_time_zone(None)
    wall = local.dt.offset_by(step).dt.epoch("ms")
    return pl.coalesce(_candidates(wall, zone, is_end=True))


def _inferred(rows: pl.DataFrame, sign: int) -> pl.DataFrame:
    """Each stamp reaches to its neighbour. Across a gap it lasts only as long as those around it."""
    step, usual = pl.col("step"), pl.col("usual")
    nearby = step.rolling_quantile(0.5, "lower", _STEPS_AROUND, min_samples=1, center=True)
    return (
        rows.select(*_SERIES, "stamp")
        .drop_nulls("stamp")
        .unique()
        .sort("stamp", descending=sign < 0)
        .with_columns(step=(pl.col("stamp").shift(-1) - pl.col("stamp")).abs().over(_SERIES))
        .with_columns(usual=nearby.over(_SERIES).cast(pl.Int64))
        .select(
            *_SERIES, "stamp", step=pl.when(step <= usual * _LONGEST_REGULAR_STEP).then(step).otherwise(usual)
        )
    )
