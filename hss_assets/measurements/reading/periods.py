"""From stamps to periods in UTC: time zones, the hour that comes twice, and durations.

Times are milliseconds since 1970. The rows of a series must all be there, in the order of their lines.
"""

import polars as pl

from hss_assets.measurements.model.fields import DAY_MS, HOUR_MS, MEASURE

_SERIES = ("delivery", "provider", "meter", "event")
STEPS_AROUND = 7
_LONGEST_REGULAR_STEP = 1.5
_DAYS_PER_MONTH = 365.25 / 12


def place_periods(rows: pl.DataFrame, zone: str, infer: bool, calendar_step: str | None) -> pl.DataFrame:
    """Add `start_ms` and `end_ms`, null where they cannot be had.

    Rows have `start` or `end` or both, each with its `_zoned` flag, and may have a `duration`.
    `which_hour_unknown` marks those `in_repeated_hour` that nothing places.
    """
    lead = "start" if "start" in rows else "end"
    sign = 1 if lead == "start" else -1
    rows = _in_utc(rows, lead, zone)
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
            _inferred(rows, sign, zone),
            on=[*_SERIES, "stamp"],
            how="left",
            maintain_order="left",
            nulls_equal=True,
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
    short = soonest - start <= HOUR_MS
    return pl.coalesce(pl.when(lasts_as_written & short).then(soonest), plain, soonest, instants[0])


def _in_utc(rows: pl.DataFrame, name: str, zone: str) -> pl.DataFrame:
    """Adds `stamp`."""
    if zone == "UTC" or rows[f"{name}_zoned"].all():
        return rows.with_columns(stamp=name)
    wall = pl.col(name)
    instants = _candidates(wall, zone, name == "end")
    measures = [column for column in rows.columns if column.startswith(MEASURE)]
    times = rows.select(*_SERIES, *measures, name, f"{name}_zoned").with_columns(
        early=pl.when(f"{name}_zoned").then(wall).otherwise(pl.min_horizontal(instants)),
        late=pl.when(f"{name}_zoned").then(wall).otherwise(pl.max_horizontal(instants)),
    )
    twice = pl.col("early") != pl.col("late")
    if not times.select(twice.any()).item():
        return rows.with_columns(stamp=times["early"])

    # Counting each time's occurrences copes with the two hours in sequence and with them interleaved.
    # Where a time occurs once, it belongs to the second hour if the clock has already stepped back.
    night = [*_SERIES, wall // DAY_MS]
    order = pl.when(pl.col("newest_first")).then(-pl.col("row").cast(pl.Int64)).otherwise("row")
    repeated = (
        times.with_row_index("row")
        .with_columns(newest_first=(wall.diff().sign().sum() < 0).over(_SERIES))
        .filter(twice)
        .sort(order)
        .with_columns(values=pl.struct(name, *measures).hash())
        .with_columns(
            versions=pl.n_unique("values").over(*_SERIES, name),
            differs=(pl.col("values") != pl.first("values")).over(*_SERIES, name),
            seen=pl.int_range(pl.len()).over(*_SERIES, name),
            count=pl.len().over(*_SERIES, name),
            stepped_back=(wall.diff() <= 0).fill_null(False).cum_max().over(night),
        )
    )
    after_both = instants[0] == instants[1]
    is_late = (
        # Where exports that overlap were joined, each of the two readings is there several times.
        pl.when(pl.col("versions") == 2)
        .then("differs")
        .when(pl.col("count") > 1)
        .then(pl.col("seen") * 2 >= pl.col("count"))
        .otherwise(pl.col("stepped_back") | after_both)
    )
    repeated = repeated.with_columns(is_late=is_late)
    late, unknown = repeated.filter("is_late"), repeated.filter(~pl.col("is_late").any().over(night))
    return rows.with_columns(
        stamp=times["early"].clone().scatter(late["row"], late["late"]),
        which_hour_unknown=pl.int_range(pl.len()).is_in(unknown["row"].to_list()),
        in_repeated_hour=times.select(twice).to_series(),
    )


def _local(stamp: pl.Expr, zone: str) -> pl.Expr:
    return stamp.cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone).dt.replace_time_zone(None)


def _calendar_shift(stamp: pl.Expr, zone: str, step: str | pl.Expr) -> pl.Expr:
    wall = _local(stamp, zone).dt.offset_by(step).dt.epoch("ms")
    return pl.coalesce(_candidates(wall, zone, is_end=True))


def _inferred(rows: pl.DataFrame, sign: int, zone: str) -> pl.DataFrame:
    """Each stamp reaches to its neighbour. Across a gap it lasts only as long as those around it."""
    step, usual = pl.col("step"), pl.col("usual")
    nearby = step.rolling_quantile(0.5, "lower", STEPS_AROUND, min_samples=1, center=True)
    steps = (
        rows.select(*_SERIES, "stamp")
        .drop_nulls("stamp")
        .unique()
        .sort("stamp", descending=sign < 0)
        .with_columns(step=(pl.col("stamp").shift(-1) - pl.col("stamp")).abs().over(_SERIES))
        .with_columns(usual=nearby.over(_SERIES).cast(pl.Int64))
        .with_columns(step=pl.when(step <= usual * _LONGEST_REGULAR_STEP).then(step))
    )
    guessed = steps.filter(step.is_null()).with_columns(step=pl.coalesce(_by_calendar(sign, zone), usual))
    return pl.concat([steps.drop_nulls("step"), guessed]).drop("usual")


def _by_calendar(sign: int, zone: str) -> pl.Expr:
    """The `usual` step where that is whole days or months, whose length depends on the date."""
    stamp, usual = pl.col("stamp"), pl.col("usual")
    days = (usual + DAY_MS // 2) // DAY_MS
    months = (days / _DAYS_PER_MONTH).round().cast(pl.Int64)
    monthly = (
        (months > 0) & ((days - months * _DAYS_PER_MONTH).abs() < 2.5) & (_local(stamp, zone).dt.day() == 1)
    )
    step = pl.when(monthly).then(pl.format("{}mo", months * sign)).otherwise(pl.format("{}d", days * sign))
    whole_days = (days > 0) & ((usual - days * DAY_MS).abs() <= HOUR_MS)
    return (_calendar_shift(stamp, zone, pl.when(whole_days).then(step)) - stamp).abs()
