"""The rows and register steps that a month's usage is worked out from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from hss_assets.measurements.model import registers
from hss_assets.measurements.model.fields import (
    DEFAULT_CARRIER,
    DEFAULT_DIRECTION,
    MEASURE,
    REGISTER,
    SERIES,
    SHORTEST_DAY_MS,
)
from hss_assets.measurements.model.lines import TOTAL, Lines
from hss_assets.measurements.model.months import moment
from hss_assets.measurements.model.units import Meaning, meaning_of, unit_of_measure
from hss_assets.measurements.store.table import scan_file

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
    """Those that meet it, or their meter's reach."""
    reach: pl.DataFrame
    """The `meter_id`s with rows that are partly outside it, each with its time from `low` to `high`."""

    def rows_in(self, file: Path, part: Part, *, detailed: bool = False) -> pl.DataFrame:
        """A part's rows with their measures, and those beyond the month that its own may overlap.

        If `detailed`, with what tells overlapping rows apart.
        """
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
        tariff = Lines(stored.names()).tariff(times["end"] - times["start"] >= SHORTEST_DAY_MS)
        details = ("default_id", "delivery", tariff.replace(TOTAL, "").alias("tariff")) if detailed else ()
        return rows_with_named_flows(rows.filter(wanted).select(*SERIES, *names, *details, **times).collect())

    def beyond(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Those that are at least partly outside the month, and within their meter's reach."""
        outside = rows.filter((self.whole.start_ms > _START) | (self.whole.end_ms < _END))
        return (
            outside.join(self.reach, on="meter_id")
            .filter(pl.col("high") > _START, pl.col("low") < _END)
            .drop("low", "high")
        )

    def steps(self, part: Part, reaching: Collection[str]) -> pl.DataFrame:
        """What the part's registers counted in the month; for meters that are `reaching`, beyond it too."""
        wanted = self.whole.has_time("start_at") & part.has_meter()
        if reaching:
            wanted |= pl.col("meter_id").is_in(list(reaching))
        readings = [registers.readings_in(scan_file(file).filter(wanted)) for file in self.files]
        found = pl.concat([pl.DataFrame(schema=registers.READINGS), *readings])
        steps = registers.steps(found, self.special_steps.filter(part.has_meter()))
        return steps_with_named_flows(steps.drop_nulls("value"))


def _instant(ms: int) -> pl.Expr:
    return pl.lit(moment(ms), pl.Datetime("us", "UTC"))


def rows_with_named_flows(rows: pl.DataFrame) -> pl.DataFrame:
    """A measure that names its carrier or direction, as `gas_kwh` does, adds a row in the plain unit."""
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
