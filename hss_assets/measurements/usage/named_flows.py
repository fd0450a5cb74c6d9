"""Measures whose name gives a carrier or a direction, as `gas_kwh` does. Each is a series of its own."""

import polars as pl

from hss_assets.measurements.model.fields import DEFAULT_CARRIER, DEFAULT_DIRECTION, MEASURE
from hss_assets.measurements.model.units import Meaning, meaning_of, unit_of_measure


def rows_with_named_flows(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds a row of that carrier and direction for each value, in the plain unit."""
    measures = [name for name in rows.columns if name.startswith(MEASURE)]
    added = []
    for name in measures:
        if meaning := _named(name.removeprefix(MEASURE)):
            flow, is_volume = _flow(meaning), meaning.unit.measure == "m3"
            units = {other: unit_of_measure(other.removeprefix(MEASURE)) for other in measures}
            plain = [
                pl.col(n).is_not_null() for n, u in units.items() if u and (u.measure == "m3") == is_volume
            ]
            is_own = pl.all_horizontal(
                flow[column].fill_null(default) == pl.col(column).fill_null(default)
                for column, default in (("carrier", DEFAULT_CARRIER), ("direction", DEFAULT_DIRECTION))
            )
            own = rows.filter(pl.col(name).is_not_null(), ~(is_own & pl.any_horizontal(False, *plain)))
            value = (pl.col(name) * meaning.unit.factor).alias(MEASURE + meaning.unit.measure)
            added.append(own.with_columns(**flow).select(pl.exclude(measures), value))
    return pl.concat([rows, *added], how="diagonal") if added else rows


def steps_with_named_flows(steps: pl.DataFrame) -> pl.DataFrame:
    added = [
        steps.filter(name=name).with_columns(
            **_flow(meaning), name=pl.lit(meaning.unit.measure), value=pl.col("value") * meaning.unit.factor
        )
        for name in steps["name"].unique().sort()
        if (meaning := _named(name))
    ]
    return pl.concat([steps, *added])


def _named(measure: str) -> Meaning | None:
    return None if unit_of_measure(measure) else meaning_of(measure)


def _flow(meaning: Meaning) -> dict[str, pl.Expr]:
    carrier = pl.col("carrier")
    if meaning.carrier:
        # `heat_kwh` in a row of district heating is that.
        carrier = (
            pl.when(carrier.str.contains(meaning.carrier, literal=True))
            .then(carrier)
            .otherwise(pl.lit(meaning.carrier))
        )
    return {"carrier": carrier, "direction": pl.coalesce(pl.lit(meaning.direction, pl.String), "direction")}
