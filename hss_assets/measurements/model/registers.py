"""Cumulative registers. Their readings are stored as they came, and differenced when usage is built.

What a reading means may show only months later, so each register's whole past is looked at, thinned out where
it simply rises. That gives its special steps. A month needs those, and its own readings.
"""

from itertools import pairwise

import numpy as np
import polars as pl

from hss_assets.measurements.model.fields import (
    DAY_MS,
    DEFAULT_CARRIER,
    DEFAULT_DIRECTION,
    MEASURE,
    REGISTER,
    SERIES,
)
from hss_assets.measurements.model.register_faults import ANOTHER_METER, AROUND, SLIGHT, STARK, steps_of
from hss_assets.measurements.model.units import unit_of_measure

_NAMES = dict.fromkeys((*SERIES, "name"), pl.String)
READINGS = {**_NAMES, "at_ms": pl.Int64, "value": pl.Float64}
THINNED = {**READINGS, "is_thinned": pl.Boolean}
STEPS = (
    _NAMES
    | dict.fromkeys(("start", "end"), pl.Int64)
    | dict.fromkeys(("value", "before", "after"), pl.Float64)
)
"""A step that cannot be known has no value, and so shows as a gap. `before` and `after` are its readings."""

KEY = pl.struct(
    "provider_id",
    "meter_id",
    "event_id",
    "name",
    pl.col("carrier").fill_null(DEFAULT_CARRIER),
    pl.col("direction").fill_null(DEFAULT_DIRECTION),
).hash()
_KWH_PER_M3 = 10
"""Only to judge whether a step is large."""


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


def thinned(readings: pl.DataFrame) -> pl.DataFrame:
    """Of a month in which a register only rises, and by slight steps: its ends, and a reading a day."""
    value, place = pl.col("value"), pl.int_range(pl.len())
    step = value.diff().fill_null(0)
    is_plain = step.is_between(0, SLIGHT * value.first()).all() & (step.max() <= STARK * step.mean() / 4)
    is_end = (place <= AROUND) | (place + AROUND + 1 >= pl.len())
    keep = (~is_plain | is_end | ((pl.col("at_ms") // DAY_MS).diff() > 0)).over("key")
    rows = _in_order(readings).with_columns(keep=keep)
    return (
        rows.with_columns(is_thinned=~pl.col("keep").shift(fill_value=True)).filter("keep").select(*THINNED)
    )


def special_steps(readings: pl.DataFrame) -> pl.DataFrame:
    """From whole registers' `thinned` readings: the steps that leave a month or are no plain difference."""
    rows = _old_meter_first(_in_order(readings))
    if rows.is_empty():
        return pl.DataFrame(schema=STEPS)
    key, at, value, is_thinned, is_twin = (
        rows[name].to_numpy() for name in ("key", "at_ms", "value", "is_thinned", "is_twin")
    )
    month = at.astype("datetime64[ms]").astype("datetime64[M]")
    found = []
    for low, high in pairwise([0, *(np.flatnonzero(key[1:] != key[:-1]) + 1).tolist(), len(key)]):
        steps = steps_of(
            at[low:high], value[low:high], is_thinned[low:high], _kwh_per_unit(rows["name"][low])
        )
        first, last = steps.first + low, steps.last + low
        is_special = (last - first > 1) | (steps.amount != value[last] - value[first])
        is_special |= (month[first] != month[last]) | is_twin[first] | is_twin[last]
        found.append([column[is_special] for column in (first, last, steps.amount)])
    first, last, amount = map(np.concatenate, zip(*found, strict=True))
    return rows[first].select(
        *_NAMES,
        start="at_ms",
        end=at[last],
        value=pl.Series(amount, nan_to_null=True),
        before="value",
        after=value[last],
    )


def steps(readings: pl.DataFrame, special: pl.DataFrame) -> pl.DataFrame:
    """What each register counted, from a month's readings and the special steps that meet it."""
    if readings.is_empty():
        return special
    following = pl.col("key") == pl.col("key").shift(-1)
    plain = (
        _in_order(readings)
        .with_columns(end=pl.col("at_ms").shift(-1), after=pl.col("value").shift(-1))
        .filter(following, pl.col("end") > pl.col("at_ms"))
        .rename({"at_ms": "start", "value": "before"})
        .join_asof(
            special.select("start", key=KEY, until="end").sort("start"),
            on="start",
            by="key",
            check_sortedness=False,
        )
        .filter(pl.col("start") >= pl.col("until").fill_null(0))
        .with_columns(value=pl.col("after") - pl.col("before"))
    )
    return pl.concat([plain.select(*STEPS), special.select(*STEPS)])


def _in_order(readings: pl.DataFrame) -> pl.DataFrame:
    """Of an instant's readings the highest, and those of another meter."""
    rows = readings.with_columns(key=KEY).sort("key", "at_ms", "value")
    return rows.filter(
        ~_at_same_instant(-1) | (pl.col("value").diff(-1) < -ANOTHER_METER * pl.col("value").shift(-1))
    )


def _at_same_instant(offset: int) -> pl.Expr:
    return pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift(offset)) for name in ("key", "at_ms"))


def _old_meter_first(rows: pl.DataFrame) -> pl.DataFrame:
    """Of two readings at an exchange, the one that carries on the count; the other a millisecond later."""
    rows = rows.with_columns(is_twin=_at_same_instant(1) | _at_same_instant(-1))
    if not rows["is_twin"].any():
        return rows
    value, sure = pl.col("value"), pl.when(~pl.col("is_twin")).then("value")
    distance = pl.coalesce((value - sure.forward_fill()).abs(), -(value - sure.backward_fill()).abs())
    rows = rows.sort("key", "at_ms", distance.over("key"), maintain_order=True)
    return rows.with_columns(pl.col("at_ms") + pl.int_range(pl.len()).over("key", "at_ms"))


def _kwh_per_unit(name: str) -> float:
    unit = unit_of_measure(name)
    return 1 if unit is None else unit.factor * (_KWH_PER_M3 if unit.measure == "m3" else 1)
