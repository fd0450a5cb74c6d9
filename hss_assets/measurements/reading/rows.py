"""Text fields to typed rows of the model, with a reason for each row that does not fit it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hss_assets.measurements.model.currencies import SIGN
from hss_assets.measurements.model.durations import duration_ms
from hss_assets.measurements.model.fields import (
    CURRENCY,
    DAY_MS,
    DIRECTIONS,
    EARLIEST_MS,
    LATEST_MS,
    LONGEST_DAYS,
    MEASURE,
    METER_SUPPLEMENTAL,
    MOST_DAYS_AHEAD,
    SUPPLEMENTAL,
    UNMAPPED,
)
from hss_assets.measurements.model.units import UNIT_NAMES, quantity_of
from hss_assets.measurements.reading.headers import STANDARD
from hss_assets.measurements.reading.layout import FACTOR, Layout
from hss_assets.measurements.reading.numbers import possible_markers, read_numbers, without_markers
from hss_assets.measurements.reading.outcome import INFERRED, MARKERS, REPEATED_HOUR
from hss_assets.measurements.reading.periods import place_periods
from hss_assets.measurements.reading.spellings import Ambiguity, TwoWays
from hss_assets.measurements.reading.timestamps import Timestamps, read_timestamps
from hss_assets.measurements.reading.total_lines import without_bare_totals, without_closing_totals
from hss_assets.measurements.settings import Collector
from hss_assets.storage.blocks import Block

Fault = tuple[pl.Expr, pl.Expr]
"""Which rows have it, and what to tell about them."""

_TEXT = "text:"
_DENSE_SPAN = 4
"""Numbers that span less than this many times their count are counted, which is quicker than sorting them."""
_NO_ZONE = "Times with no zone were read as UTC in {} of its rows. Set `time_zone` in `[measurements]`."
_MOST_AHEAD_MS = MOST_DAYS_AHEAD * DAY_MS
_AHEAD = f"{{}} is over {MOST_DAYS_AHEAD} days after the row was delivered. Check its year."
_DISAGREE = "endAt and duration disagree in {} of its rows; endAt was used."
_WHICH_HOUR = (
    "The file has the hour that comes twice in autumn only once, so {} of its rows were put in the first. "
    "Deliver both hours in one file, or times with their offset."
)
_ODD_DIRECTION = (
    "The direction is not import, export or generation in {} of its rows, which are summed apart."
)
_NOT_A_NUMBER = "measurement.{} is not a number in {{}} of its rows, whose other values were read."
_ROUNDED_ID = "The meterId looks like a number that a spreadsheet rounded (1.2E+17) in {} of its rows."


@dataclass(frozen=True)
class Parsed:
    """Rows whose numbers and dates may still read two ways."""

    rows: pl.DataFrame
    numbers: dict[str, TwoWays]
    timestamps: dict[str, Timestamps]


class RowMaker:
    """Turns the fields of some deliveries into rows, in three steps: `parse`, `settle` and `finish`."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self.received_ms: dict[int, int] = {}
        self._decimal = Ambiguity("decimal", (".", ","), collector.decimal, may_mix=True)
        self._order = Ambiguity("date_order", ("dmy", "mdy"), collector.date_order, may_mix=False)
        self._counts: dict[int, Counter[str]] = defaultdict(Counter)

    def parse(self, rows: pl.DataFrame, like: Block) -> Parsed:
        """`like` is one of the blocks that the rows come from."""
        numbers = {
            name: read_numbers(
                rows[name],
                like.points_expected,
                self._collector.missing,
                money=name != "duration" and quantity_of(name) == "other",
            )
            for name in rows.columns
            if name.startswith(MEASURE) or name == "duration"
        }
        timestamps = {
            name: read_timestamps(
                rows[name], self._collector, name == "end", counts_from_1904=like.counts_from_1904
            )
            for name in ("start", "end")
            if name in rows
        }
        rows = _with_currency(rows, numbers)
        self._decimal.hear(rows, numbers.values())
        self._order.hear(rows, (stamp.readings for stamp in timestamps.values()))
        return Parsed(rows, numbers, timestamps)

    def needs_more(self, delivery: int) -> bool:
        return self._decimal.is_open(delivery) or self._order.is_open(delivery)

    def objection(self, delivery: int) -> str | None:
        return self._order.objection(delivery) or self._decimal.objection(delivery)

    def warnings(self, delivery: int) -> list[str]:
        counts = self._counts[delivery].items()
        return [message.format(f"{count:,}") for message, count in counts if "{}" in message]

    def tally(self, delivery: int) -> dict[str, int]:
        return {**self._counts[delivery], **self._decimal.tally(delivery), **self._order.tally(delivery)}

    def conventions(self, delivery: int) -> list[str]:
        return [one.setting for one in (self._decimal, self._order) if one.takes_second(delivery)]

    def resume(self, delivery: int, tally: Mapping[str, int]) -> None:
        ambiguities = self._decimal, self._order
        theirs = tuple(f"{ambiguity.setting}:" for ambiguity in ambiguities)
        self._counts[delivery].update(
            {key: count for key, count in tally.items() if not key.startswith(theirs)}
        )
        for ambiguity in ambiguities:
            ambiguity.resume(delivery, tally)

    def settle(self, parsed: Parsed) -> pl.DataFrame:
        """Typed columns, and a `reason` on bad rows. Those stay: their times help to place the others."""
        rows = parsed.rows
        columns: dict[str, pl.Series] = {}
        faults = _absent("provider", "meter", "event")
        for name, timestamps in parsed.timestamps.items():
            columns[name] = self._order.answer(rows, timestamps.readings)
            if "next_day" in rows and name == next(iter(parsed.timestamps)):
                columns[name] += rows["next_day"].fill_null(False).cast(pl.Int64) * DAY_MS
            columns[_TEXT + name], columns[f"{name}_zoned"] = rows[name], timestamps.zoned
            advice = "is not a date and time. Use ISO 8601, or set `date_order` or `time_format`."
            faults.append(_unread(name, STANDARD[name], advice))
        totals = [name for name in parsed.numbers if name != "duration" and quantity_of(name) != "other"]
        counts = pl.any_horizontal(False, *(pl.col(name).is_not_null() for name in totals))
        spared: dict[str, pl.Expr] = {}
        for name, number in parsed.numbers.items():
            columns[name], columns[_TEXT + name] = self._decimal.answer(rows, number), number.text
            if name == "duration":
                columns[name] = _durations(columns[name], number.text)
                faults.append(_unread(name, name, "is not a number of milliseconds."))
            else:
                unread, told = _unread(name, f"measurement.{name.removeprefix(MEASURE)}", "is not a number.")
                if name not in totals:
                    # A cost or a temperature that cannot be read must not cost the row its energy.
                    label = name.removeprefix(MEASURE).replace("{", "{{").replace("}", "}}")
                    spared[_NOT_A_NUMBER.format(label)] = unread & counts
                    unread &= ~counts
                faults.append((unread, told))
                if (suspects := possible_markers(columns[name])).any():
                    self._count(rows, {MARKERS: pl.lit(suspects)})
                    values = without_markers(columns[name], rows["delivery"], rows["meter"])
                    is_marker = values.is_null() & columns[name].is_not_null()
                    columns[name], columns[_TEXT + name] = values, number.text.set(is_marker, None)
                if (factor := FACTOR + name.removeprefix(MEASURE)) in rows:
                    columns[name] = columns[name] * rows[factor]
        if self._collector.start and self._collector.end:
            # One date may serve both times, as in 23:45 to 00:00.
            start, end = columns["start"], columns["end"]
            wraps = ((end < start) & (end == start // DAY_MS * DAY_MS)).fill_null(False)
            columns["end"] = end + wraps.cast(pl.Int64) * DAY_MS
        if "slot" in rows:
            faults.append((pl.col("slot").fill_null(0) < 1, pl.lit("The slot is not a whole number from 1.")))
        if "unknown_unit" in rows:
            told = pl.format(f"The unit '{{}}' is none of {UNIT_NAMES}.", "unknown_unit")
            faults.append((pl.col("unknown_unit").is_not_null(), told))
        rows = _blame(rows.with_columns(**columns), faults)
        self._count(rows, spared)
        spent = (FACTOR, _TEXT + MEASURE, _TEXT + "duration")
        return rows.drop(name for name in rows.columns if name.startswith(spent))

    def finish(self, rows: pl.DataFrame, layout: Layout) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The good rows with the model's columns, and the bad ones."""
        rows = place_periods(
            rows, self._collector.time_zone or "UTC", layout.infers_duration, layout.calendar_step
        )
        if layout.infers_duration:
            self._count(rows, {INFERRED: pl.col("line").is_not_null()})
        if "in_repeated_hour" in rows:
            self._count(rows, {REPEATED_HOUR: pl.col("in_repeated_hour")})
        measures = [name for name in rows.columns if name.startswith(MEASURE)]
        if self._collector.values:
            # An export's empty cell is a gap, not a row.
            unread = pl.col("reason").str.contains("^(measurement|The unit)")
            rows = rows.filter(pl.any_horizontal(unread, *(pl.col(m).is_not_null() for m in measures)))
        rows = _blame(rows, self._period_faults(rows, layout))
        good, bad = _part(without_bare_totals(rows, (_TEXT + "start", _TEXT + "end")))
        good = without_closing_totals(good)
        self._count_warnings(good)
        if self._collector.values:
            measures = [name for name in measures if good[name].count()]
        good = _model_rows(good, measures)
        return good.with_columns(adds=True) if self._collector.duplicates == "add" else good, bad

    def _period_faults(self, rows: pl.DataFrame, layout: Layout) -> list[Fault]:
        start, end = pl.col("start_ms"), pl.col("end_ms")
        lead = "start" if "start" in rows else "end"
        zone = self._collector.time_zone
        faults = _absent(lead)
        for name in ("start", "end"):
            if name in rows:
                placed = pl.col("stamp" if name == lead else "end_ms")
                told = pl.format(f"{{}} does not exist in {zone}: the clocks went forward.", _TEXT + name)
                faults.append((pl.col(name).is_not_null() & placed.is_null(), told))
        unbounded = (
            "The duration cannot be inferred from one row. Set the collector's `duration`."
            if layout.infers_duration
            else "Neither endAt nor duration is given."
        )
        if rows.select(start.max() > min(self.received_ms.values()) + _MOST_AHEAD_MS).item():
            received = pl.col("delivery").replace_strict(self.received_ms, return_dtype=pl.Int64)
            told = pl.format(_AHEAD, _TEXT + lead)
            faults.append((start > received + _MOST_AHEAD_MS, told))
        return [
            *faults,
            (start.is_null() | end.is_null(), pl.lit(unbounded)),
            (
                (start < EARLIEST_MS) | (start >= LATEST_MS),
                pl.lit("The time is outside the years 1971 to 2099."),
            ),
            (end < start, pl.lit("The row ends before it starts: check endAt and duration.")),
            (end - start > LONGEST_DAYS * DAY_MS, pl.lit(f"The row lasts more than {LONGEST_DAYS} days.")),
        ]

    def _count_warnings(self, rows: pl.DataFrame) -> None:
        conditions = {}
        if not self._collector.time_zone:
            timestamps = [name for name in ("start", "end") if name in rows]
            conditions[_NO_ZONE] = pl.any_horizontal(
                pl.col(name).is_not_null() & ~pl.col(f"{name}_zoned") for name in timestamps
            )
        if {"start", "end", "duration"} <= set(rows.columns) and "instant" not in rows:
            conditions[_DISAGREE] = pl.col("end_ms") - pl.col("start_ms") != pl.col("duration")
        if "which_hour_unknown" in rows:
            conditions[_WHICH_HOUR] = pl.col("which_hour_unknown")
        if "direction" in rows:
            conditions[_ODD_DIRECTION] = ~pl.col("direction").is_in(set(DIRECTIONS.values()))
        meters = rows["meter"].unique()
        if rounded := meters.filter(meters.str.contains(r"^[0-9][.,][0-9]+E\+[0-9]{2}$")).to_list():
            conditions[_ROUNDED_ID] = pl.col("meter").is_in(rounded)
        self._count(rows, conditions)

    def _count(self, rows: pl.DataFrame, conditions: dict[str, pl.Expr]) -> None:
        for message, condition in conditions.items():
            for delivery, count in (
                rows.select(pl.col("delivery").filter(condition))["delivery"].value_counts().rows()
            ):
                self._counts[delivery][message] += count


def _with_currency(rows: pl.DataFrame, numbers: dict[str, TwoWays]) -> pl.DataFrame:
    """The sign beside a cost is kept, so that two currencies are never added."""
    signs = [
        number.text.str.extract(SIGN, 0)
        for name, number in numbers.items()
        if name.startswith(MEASURE + "cost") and number.second is not None
    ]
    if not any(sign.count() for sign in signs):
        return rows
    stated = [CURRENCY] if CURRENCY in rows else []
    return rows.with_columns(pl.coalesce(*stated, *signs).alias(CURRENCY))


def make_meters(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    faults = _absent("provider", "meter", "purpose")
    if "parent" in rows:
        faults.append((pl.col("parent") == pl.col("meter"), pl.lit("The meter is its own parent.")))
    good, bad = _part(_blame(rows, faults))
    meters = good.select(
        "delivery",
        "line",
        *(
            pl.col(name).alias(METER_SUPPLEMENTAL + name.removeprefix(SUPPLEMENTAL))
            for name in _supplemental(good)
        ),
        # No measurement's id holds a NUL, so meters compete only with each other.
        source_unique_id=pl.concat_str("provider", "meter", separator="\0"),
        provider_id="provider",
        meter_id="meter",
        purpose="purpose",
        **_optional(good, ("location", "carrier", "direction", "parent")),
    )
    return meters, bad


def _model_rows(rows: pl.DataFrame, measures: Sequence[str]) -> pl.DataFrame:
    given = rows["id"] if "id" in rows else pl.repeat(None, rows.height, dtype=pl.String, eager=True)
    ids = given
    if given.null_count():
        # Formatting is slow, and there are few minutes and few distinct seconds within them.
        minute, rest = rows["start_ms"] // 60_000, rows["start_ms"] % 60_000
        stamp = _spelt(minute, 60_000, "-%Y-%m-%dT%H:%M:"), _spelt(rest, 1, "%S%.3fZ")
        default = pl.concat_str("provider", pl.lit("-"), "meter", pl.lit("-"), "event", *stamp)
        ids = rows.select(pl.coalesce(given, default) if given.count() else default).to_series()
    return rows.select(
        "delivery",
        "line",
        *measures,
        *_supplemental(rows),
        *([UNMAPPED] if UNMAPPED in rows else []),
        source_unique_id=ids,
        default_id=given.is_null(),
        provider_id="provider",
        meter_id="meter",
        event_id="event",
        start_at=(pl.col("start_ms") * 1000).cast(pl.Datetime("us", "UTC")),
        end_at=(pl.col("end_ms") * 1000).cast(pl.Datetime("us", "UTC")),
        **_optional(rows, ("location", "carrier", "direction")),
    )


def _spelt(counts: pl.Series, unit_ms: int, form: str) -> pl.Series:
    """Each count of units since 1970 in that form, which is worked out once for equal ones."""
    numbers = counts.to_numpy()
    least = numbers.min()
    if numbers.max() - least < _DENSE_SPAN * len(numbers):
        present = np.bincount(numbers - least) > 0
        distinct, places = np.flatnonzero(present) + least, (np.cumsum(present) - 1)[numbers - least]
    else:
        distinct, places = np.unique(numbers, return_inverse=True)
    return pl.Series(distinct * unit_ms).cast(pl.Datetime("ms")).dt.to_string(form).gather(places)


def _supplemental(rows: pl.DataFrame) -> list[str]:
    """A column with neither a name nor a value is only a separator too many."""
    names = [name for name in rows.columns if name.startswith(SUPPLEMENTAL)]
    return [name for name in names if rows[name].count() or not name.startswith(SUPPLEMENTAL + "column_")]


def _optional(rows: pl.DataFrame, names: Sequence[str]) -> dict[str, pl.Expr]:
    return {name: pl.col(name) if name in rows else pl.lit(None, pl.String) for name in names}


def _durations(numbers: pl.Series, text: pl.Series) -> pl.Series:
    if numbers.count() < text.count():
        worded = {word: duration_ms(word) for word in text.filter(numbers.is_null()).unique().drop_nulls()}
        numbers = numbers.fill_null(text.replace_strict(worded, default=None, return_dtype=pl.Float64))
    return numbers.clip(-LATEST_MS, LATEST_MS).round().cast(pl.Int64)


def _absent(*names: str) -> list[Fault]:
    return [(pl.col(name).is_null(), pl.lit(f"{STANDARD[name]} is empty.")) for name in names]


def _unread(name: str, label: str, problem: str) -> Fault:
    text = pl.col(_TEXT + name)
    told = pl.concat_str(pl.lit(f"{label} '"), text.str.head(80), pl.lit(f"' {problem}"))
    return text.is_not_null() & pl.col(name).is_null(), told


def _blame(rows: pl.DataFrame, faults: Sequence[Fault]) -> pl.DataFrame:
    """Give each row that has no `reason` yet that of its first fault."""
    if "reason" not in rows:
        rows = rows.with_columns(reason=pl.lit(None, pl.String))
    present = rows.select(has.any().alias(str(index)) for index, (has, _) in enumerate(faults)).row(0)
    reasons = [pl.when(has).then(told) for (has, told), found in zip(faults, present, strict=True) if found]
    return rows.with_columns(reason=pl.coalesce("reason", *reasons)) if reasons else rows


def _part(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    told = rows.select(name for name in ("delivery", "line", "reason", "raw") if name in rows)
    if not rows["reason"].count():
        return rows, told.clear()
    bad = told.drop_nulls("reason").unique(["delivery", "line"], keep="first", maintain_order=True)
    return rows.filter(pl.col("reason").is_null()), bad
