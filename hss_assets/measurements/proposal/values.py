"""Which columns hold readings, in what unit, of which carrier, and which way they flow."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from hss_assets.errors import InputError
from hss_assets.measurements.model.carriers import GAS, carrier_named
from hss_assets.measurements.model.currencies import money_in
from hss_assets.measurements.model.units import (
    THERM,
    UNIT_NAMES,
    find_unit,
    unit_in_header,
    with_units_joined,
)
from hss_assets.measurements.proposal import vocabulary as words
from hss_assets.measurements.proposal.questions import Answers, Question
from hss_assets.measurements.proposal.sample import Column

TEMPERATURES = ("celsius", "fahrenheit")
UNKNOWN_UNIT = "unit not known"

_AGREES = 0.9
_LEAST_READINGS = 3


@dataclass(frozen=True)
class Found:
    column: Column
    pattern: str
    """Its name, or what matches the columns of a day."""
    unit: str | None = None
    """A template."""
    measure: str | None = None
    kinds: frozenset[str] = frozenset()
    """What its units are stored as: `kwh`, `watts` or `m3`."""
    carrier: str | None = None
    direction: str | None = None
    is_cumulative: bool = False

    @property
    def is_cost(self) -> bool:
        return (self.measure or "").startswith("cost")

    @property
    def is_amount(self) -> bool:
        return bool(self.kinds) or self.measure == UNKNOWN_UNIT

    @property
    def flow(self) -> tuple[str, str]:
        return self.carrier or "electricity", self.direction or "import"


def is_unit_column(column: Column) -> bool:
    units = column.distinct[:20]
    return bool(units) and 2 * sum(bool(find_unit(text)) for text in units) >= len(units)


def find_values(
    columns: Sequence[Column],
    slots: tuple[Column, str] | None,
    meters: pl.Series,
    title: str,
    answers: Answers,
) -> list[Found]:
    """`columns` hold no time and no id. `slots` is one of a day's columns, with the pattern for all."""
    units = [column for column in columns if is_unit_column(column)]
    numeric = [column for column in columns if column.numbers is not None]
    if slots:
        # The unit may be named only in the day's total, or above the table.
        named = next(
            (
                unit
                for text in (slots[0].described, *(c.described for c in numeric))
                if (unit := _unit_in(text))
            ),
            None,
        )
        found = [_with_unit(Found(*slots), units[:1], named or _unit_in(title))]
    else:
        every = [_read(column, columns, units) for column in numeric]
        found = [value for value in every if not words.NO_AMOUNT.search(value.column.words)]
        if not any(value.kinds for value in found):
            found += [v for v in every if v.kinds == {"kwh"} and re.search(r"\b(net|per)\b", v.column.words)]
    sure = [value for value in found if value.kinds or value.measure in TEMPERATURES]
    unsure = [value for value in found if not (value.kinds or value.measure)]
    likely = [
        v for v in unsure if words.carrier_in(v.column.described) or words.direction_in(v.column.described)
    ]
    if not sure:
        likely = likely or [
            v for v in unsure if words.VALUE.search(v.column.words) or words.READING.search(v.column.words)
        ]
    named_units = [value for value in unsure if ("unit", value.column.title) in answers.given]
    asked = named_units or likely or ([] if sure else unsure)
    asked += [value for value in likely if value not in asked]
    values = [
        _answered(value, title, answers) if value in asked else value
        for value in found
        if value in (*sure, *asked)
    ]
    values = [value for value in values if value.kinds or value.measure]
    if not values:
        raise InputError("no column of it has numbers that may be readings. Name them in `values` by hand.")
    values = _with_directions([_described(value, meters, title, bool(slots)) for value in values], answers)
    values = _without_repeats(values)
    costs = [value for value in found if value.is_cost]
    totals = [cost for cost in costs if words.TOTAL.search(cost.column.words)]
    has_amounts = any(value.is_amount for value in values)
    return values + (chosen if has_amounts and len(chosen := totals or costs) == 1 else [])


def _unit_in(text: str) -> str | None:
    unit, text = unit_in_header(text), with_units_joined(text)
    return next((word for word in re.findall(r"[^\W_]+", text) if unit and find_unit(word) == unit), None)


def _read(column: Column, columns: Sequence[Column], units: Sequence[Column]) -> Found:
    value, named = Found(column, column.name), _unit_in(column.described)
    money = money_in(column.described)
    is_money = (
        money.currency or column.is_mostly(r"\p{Sc}") or (words.COST.search(column.words) and not units)
    )
    if not named and (is_money or column.words.startswith(("cost", "kosten"))):
        parts = (
            "cost",
            {"$": "dollars"}.get(money.currency or "", money.currency),
            "cents" * (money.factor != 1),
        )
        return replace(value, measure="_".join(filter(None, parts)).lower())
    if not named and words.TEMPERATURE.search(column.words):
        scales = zip(TEMPERATURES, (words.CELSIUS, words.FAHRENHEIT), strict=True)
        return replace(
            value, measure=next((name for name, said in scales if said.search(column.words)), None)
        )
    beside = [unit for unit in units if abs(columns.index(unit) - columns.index(column)) == 1]
    says_amount = words.VALUE.search(column.words) or words.direction_in(column.described)
    if not beside and says_amount and len(units) == 1:
        beside = list(units)
    return _with_unit(value, [] if named else beside[-1:], named)


def _with_unit(value: Found, columns: Sequence[Column], named: str | None) -> Found:
    units = [
        unit for text in (columns[0].distinct if columns else [named or ""]) if (unit := find_unit(text))
    ]
    return replace(
        value,
        unit=f"{{{columns[0].name}}}" if columns else named,
        kinds=frozenset(unit.measure for unit in units),
        carrier=GAS if THERM in units else None,
    )


def _answered(value: Found, title: str, answers: Answers) -> Found:
    column = value.column.title or value.column.name
    is_day = value.pattern != value.column.name
    text = f"What is the unit of {'its readings' if is_day else column}? The file does not say."
    example = "m3" if words.carrier_in(column) in (GAS, "water") else "kWh"
    example = "celsius" if words.TEMPERATURE.search(value.column.words) else example
    stated = re.search(r"(?i)\b(?:in|units?|einheit|eenheid)\b\W*(\S+)", title)
    named = answers.get("unit", column) or (stated and _unit_in(stated[1]))
    named = named or answers.ask(Question("unit", text, example, None if is_day else column))
    if not named:
        return replace(value, measure=UNKNOWN_UNIT)
    scale = next((name for name in TEMPERATURES if named.casefold().lstrip("°") in (name, name[0])), None)
    if scale or named == "none":
        return replace(value, measure=scale)
    if not find_unit(named):
        raise InputError(f"{named} is no unit. Give one of {UNIT_NAMES}; celsius or fahrenheit; or none.")
    return _with_unit(value, [], named)


def _described(value: Found, meters: pl.Series, title: str, is_day: bool) -> Found:
    if not value.is_amount:
        return value
    text = value.column.described
    direction, word = words.direction_in(text) or (None, None)
    # What leaves an inverter is what the panels made.
    if word in (None, "out") and words.INVERTER.search(words.words_of(title)):
        direction = "generation"
    counts_up = not is_day and "watts" not in value.kinds and _counts_up(value.column, meters)
    return replace(
        value, carrier=words.carrier_in(text) or value.carrier, direction=direction, is_cumulative=counts_up
    )


def _with_directions(values: list[Found], answers: Answers) -> list[Found]:
    """Among sources of power, a column that names no direction may be one more, even if it names a fuel."""
    has_sources = sum(value.direction == "generation" for value in values) > 1
    found = []
    for value in values:
        column = value.column.title or value.column.name
        answer = answers.given.get(("direction", column))
        if value.is_amount and not (answer or value.direction):
            question = Question(
                "direction", f"Is {column} import, export or generation?", "generation", column
            )
            answer = answers.ask(question) if has_sources else answers.get("direction")
        carrier = None if answer == "generation" and value.carrier == GAS else value.carrier
        found.append(replace(value, direction=answer or value.direction, carrier=carrier))
    return found


def _counts_up(column: Column, meters: pl.Series) -> bool:
    """A register hardly ever falls, in the order of the lines or against it."""
    assert column.numbers is not None
    rows = pl.DataFrame({"meter": meters, "value": column.numbers}).drop_nulls("value")
    steps = rows.select(step=pl.col("value").diff().over("meter"))["step"].drop_nulls()
    rises, falls = sorted(((steps > 0).sum(), (steps < 0).sum()), reverse=True)
    is_named = bool(words.READING.search(column.words))
    if len(steps) + 1 < _LEAST_READINGS or not rises:
        return is_named and bool((rows["value"] > 0).all())
    is_far_along = rows["value"].median() > 20 * steps.abs().median()  # type: ignore[operator]
    return bool(falls <= rises / 30 and (is_named or rises >= 12 or (is_far_along and rises >= 5)))


def _without_repeats(values: list[Found]) -> list[Found]:
    """Leaves out what tells of the same energy again: a power, a register, a phase or a total."""
    kept = list(values)
    for value in (value for value in values if value.is_amount):
        rivals = [
            other for other in kept if other is not value and other.is_amount and other.flow == value.flow
        ]
        alike = [o for o in rivals if (o.kinds, o.is_cumulative) == (value.kinds, value.is_cumulative)]
        is_power = value.kinds == {"watts"}
        if (
            (is_power and any("kwh" in other.kinds for other in values))
            or (
                value.is_cumulative
                and any(not o.is_cumulative and o.kinds != {"watts"} and o.kinds for o in rivals)
            )
            or (
                words.PHASE.search(value.column.words)
                and any(words.TOTAL.search(o.column.words) for o in alike)
            )
            or _is_sum(value, alike)
        ):
            kept.remove(value)
    return kept


def _is_sum(value: Found, parts: Sequence[Found]) -> bool:
    own = value.column.numbers
    if not parts or own is None or not own.abs().sum():
        return False
    if len(parts) == 1 and not words.TOTAL.search(value.column.words):
        return False
    total = pl.select(pl.sum_horizontal(part.column.numbers for part in parts)).to_series()
    return bool(((own - total).abs() <= 0.01 * own.abs() + 0.002).mean() >= _AGREES)  # type: ignore[operator]


def with_carriers(values: Sequence[Found], hints: Sequence[str], answers: Answers) -> list[Found]:
    """A volume has no usual carrier. `hints` are texts about the whole file, the most telling first."""
    named = {value.carrier for value in values if value.carrier}
    hinted = None if named else next(filter(None, map(words.carrier_in, hints)), None)
    found = []
    for value in values:
        column = value.column.title or value.column.name
        carrier = answers.given.get(("carrier", column)) or value.carrier or answers.get("carrier") or hinted
        if not carrier and "m3" in value.kinds:
            carrier = answers.ask(Question("carrier", f"What is {column} a volume of?", "gas", column))
        found.append(replace(value, carrier=carrier and carrier_named(carrier)) if value.is_amount else value)
    return found
