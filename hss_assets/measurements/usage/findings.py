"""What a month's checks find, in sentences."""

import polars as pl

from hss_assets.measurements.model.fields import DEFAULT_CARRIER, DEFAULT_DIRECTION
from hss_assets.measurements.model.months import moment
from hss_assets.measurements.usage.month import Month
from hss_assets.measurements.usage.periods import Usage

_MOST_TOLD = 200
_MOST_EVENTS = 6
"""A meter with more has one for each job or programme, and some are bound to use the same."""
_ALIKE = 0.02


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
