"""What the rows of a dry run add up to, by the same rules as the site's usage."""

import tempfile
from pathlib import Path

import polars as pl

from hss_assets.measurements.model import registers
from hss_assets.measurements.model.carriers import UNKNOWN
from hss_assets.measurements.model.fields import DEFAULT_CARRIER, DEFAULT_DIRECTION, LATEST_MS
from hss_assets.measurements.usage.month import Month, Part
from hss_assets.measurements.usage.sums import compute_usage

_FLOW = ("meter_id", "carrier", "direction")


def totals_of(rows: pl.DataFrame, summed: str) -> pl.DataFrame:
    """By meter, carrier and direction: energy, volume, and the measures that `summed` matches."""
    special = registers.special_steps(registers.thinned(registers.readings_in(rows.lazy())))
    whole, reach = (
        Part(0, 2 * LATEST_MS),
        pl.DataFrame(schema={"meter_id": pl.String, "low": pl.Int64, "high": pl.Int64}),
    )
    with tempfile.TemporaryDirectory() as folder:
        rows.write_parquet(file := Path(folder) / "rows.parquet")
        usage, _ = compute_usage(Month(whole, [file], special, reach), whole, whole.end_ms)
    others = usage.measures.filter(pl.col("name").str.contains(summed)).pivot(
        "name", index="series", values="sum"
    )
    figures = pl.concat([usage.energy.select("series", "energy_kwh", "volume_m3"), others], how="diagonal")
    names = [name for name in figures.columns if name != "series" and figures[name].count()]
    carrier = pl.when(pl.col("name") == "volume").then(pl.lit(UNKNOWN)).otherwise(pl.lit(DEFAULT_CARRIER))
    series = usage.series.with_columns(
        pl.col("carrier").fill_null(carrier), pl.col("direction").fill_null(DEFAULT_DIRECTION)
    )
    sums = (pl.when(pl.count(name) > 0).then(pl.sum(name)).alias(name) for name in names)
    return figures.join(series, on="series").group_by(_FLOW).agg(sums).sort(_FLOW)
