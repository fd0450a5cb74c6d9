"""Cumulative registers. Their readings are stored as they came, and differenced when usage is built.

That way the step from one file's last reading to the next file's first is not lost.
"""

import polars as pl

from hss_assets.measurements.model import MEASURE, REGISTER, SERIES

KEY = ("provider_id", "meter_id", "event_id", "name")
READINGS = {**dict.fromkeys((*SERIES, "name"), pl.String), "at_ms": pl.Int64, "value": pl.Float64}
_CONTEXT = 4
_ABSURD_RATE = 100
_ABSURD_LEAP = 1000


def register_columns(rows: pl.LazyFrame) -> list[str]:
    return [name for name in rows.collect_schema() if name.startswith(MEASURE + REGISTER)]


def readings_in(rows: pl.LazyFrame) -> pl.DataFrame:
    parts = [
        rows.drop_nulls(column).select(
            *SERIES,
            name=pl.lit(column.removeprefix(MEASURE + REGISTER)),
            at_ms=pl.col("start_at").dt.epoch("ms"),
            value=column,
        )
        for column in register_columns(rows)
    ]
    return pl.concat(parts).collect() if parts else pl.DataFrame(schema=READINGS)


def nearest(readings: pl.DataFrame, *, first: bool, last: bool) -> pl.DataFrame:
    """The few readings at either end of each register that its neighbours' steps depend on."""
    group = (*KEY, pl.col("value") == 0)
    place = pl.int_range(pl.len())
    keep = (first & (place < _CONTEXT)) | (last & (place + _CONTEXT >= pl.len()))
    return readings.sort("at_ms", "value").filter(keep.over(group))


def context_of(edges: pl.DataFrame, start_ms: int, end_ms: int) -> pl.DataFrame:
    """The readings just outside a month, of the registers that run through some of it."""
    if edges.is_empty():
        return pl.DataFrame(schema=READINGS)
    at = pl.col("at_ms")
    edges = edges.select(*READINGS).filter(((at.min() < end_ms) & (at.max() >= start_ms)).over(KEY))
    before = nearest(edges.filter(at < start_ms), first=False, last=True)
    return pl.concat([before, nearest(edges.filter(at >= end_ms), first=True, last=False)]).sort(
        *KEY, "at_ms"
    )


def steps(readings: pl.DataFrame) -> pl.DataFrame:
    """What each register counted from one reading to the next, as `start`, `end` (in ms) and `value`.

    A step that cannot be known has no value, and so shows as a gap. `before` and `after` are its readings.
    """
    value, at = pl.col("value"), pl.col("at_ms")

    def neighbour(column: pl.Expr, offset: int) -> pl.Expr:
        return pl.when(pl.col("key").shift(offset) == pl.col("key")).then(column.shift(offset))

    rows = readings.with_columns(key=pl.struct(KEY).hash()).sort("key", "at_ms", "value")
    rows = rows.filter(at.ne_missing(neighbour(at, -1)))

    # A logger that cannot reach its meter writes zeros, or one stray value, and then carries on.
    nonzero = pl.when(value != 0).then(value)
    resumes = (nonzero.backward_fill() >= nonzero.forward_fill()).over("key")
    rows = rows.filter(~((value == 0) & resumes).fill_null(False))
    before, after = neighbour(value, 1), neighbour(value, -1)
    spike = (value > after) & (after > before) & (value - before > _ABSURD_RATE * (after - before))
    rows = rows.filter(~(((value < before) & (after >= before)) | spike).fill_null(False))

    rise, length = after - value, neighbour(at, -1) - at
    rate = pl.when(rise > 0).then(rise / length)
    usual = pl.max_horizontal(neighbour(rate, 1), neighbour(rate, -1))
    # A register that falls far has started again from zero, unless it is another meter's, already used.
    restarted = (
        (after >= 0)
        & (after < value / 2)
        & (after / length <= _ABSURD_RATE * usual).fill_null(after < value / _ABSURD_RATE)
    )
    # A charger may go from standby to full power, but that does not add a tenth to its lifetime's count.
    leaps = ((rate > _ABSURD_LEAP * usual) & (rise > value / 10)).fill_null(False)
    return rows.select(
        *SERIES,
        "name",
        start=at,
        end=neighbour(at, -1),
        value=pl.when((rise >= 0) & ~leaps).then(rise).when(restarted).then(after),
        before=value,
        after=after,
    ).drop_nulls("end")
