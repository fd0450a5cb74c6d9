"""Which columns hold readings, in what unit, of which carrier, and which way they flow."""

import re
from collections import defaultdict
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
from hss_assets.measurements.proposal.costs import choose_costs
from hss_assets.measurements.proposal.questions import Answers, Question
from hss_assets.measurements.proposal.sample import Column
from hss_assets.wording import first_few

TEMPERATURES = ("celsius", "fahrenheit")
UNKNOWN_UNIT = "unit not known"

_AGREES = 0.9
_LEAST_READINGS = 3
_SURE_RISES = 12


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
    paid_for: str | None = None
    """Of a cost: the `pattern` of the amount whose series it joins."""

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
    has_periods: bool,
    answers: Answers,
) -> list[Found]:
    """`columns` hold no time and no id. `slots` is one of a day's columns, with the pattern for all."""
    units = [column for column in columns if is_unit_column(column)]
    numeric = [column for column in columns if column.numbers is not None]
    labels = {column.label.casefold() for column in numeric}
    for key, name in answers.given:
        if key in ("cost", "add", "cumulative") and name and name.casefold() not in labels:
            raise InputError(f"--{key} names {name}, which is none of its columns of numbers.")
    money: list[Column] = []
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
        every = [_read(c, columns, units) for c in numeric if not _is_left_out(c, answers)]
        money = [v.column for v in every if v.is_cost or answers.get("cost", v.column.label)]
        every = [v for v in every if v.column not in money and not words.OTHER_TIME.search(v.column.words)]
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
    values = [_described(value, title) for value in values]
    if not slots:
        values = [replace(v, is_cumulative=_counts_up(v, meters, has_periods, answers)) for v in values]
    values = _with_directions(values, answers)
    values = _added_up(_without_repeats(values), values, answers)
    return values + _costs(money, values, answers)


def _is_left_out(column: Column, answers: Answers) -> bool:
    named = ((key, (name or "").casefold(), answer) for (key, name), answer in answers.given.items())
    return not {("unit", column.label.casefold(), "none"), ("add", column.label.casefold(), "no")}.isdisjoint(
        named
    )


def _is_part(value: Found) -> bool:
    return bool(words.TARIFF.search(value.column.words) or words.PHASE.search(value.column.words))


def _rivals(value: Found, values: Sequence[Found]) -> list[Found]:
    return [o for o in values if o.is_amount and (o.flow, o.kinds) == (value.flow, value.kinds)]


def _added_up(values: list[Found], with_totals: Sequence[Found], answers: Answers) -> list[Found]:
    """Imports add up unasked only as tariffs or phases, or where the file has their total."""
    if answers.open:
        return values
    kept = []
    for value in values:
        own = _rivals(value, values)
        first = next(filter(_is_part, own), own[0]) if own else value
        is_settled = (
            value is first
            or not value.is_amount
            or value.flow[1] != "import"
            or _is_part(value)
            or any(total not in own and _is_sum(total, own) for total in _rivals(value, with_totals))
        )
        text = f"Is {value.column.label} further energy, to be added to {first.column.label}?"
        if is_settled or answers.confirms(Question("add", text, "yes", value.column.label)):
            kept.append(value)
    return kept


def _costs(money: Sequence[Column], values: Sequence[Found], answers: Answers) -> list[Found]:
    """A cost is for the carrier that it names, or else for the file's only supply."""
    amounts = [value for value in values if value.is_amount]
    bought = [value for value in amounts if value.flow[1] == "import"] or amounts
    carriers = {value.flow[0] for value in bought}
    by_carrier: dict[str | None, list[Column]] = defaultdict(list)
    for column in money if bought else ():
        # What is paid for exports is no part of what imports cost.
        if (words.direction_in(column.described) or bought[0].flow[1:])[0] == bought[0].flow[1]:
            by_carrier[words.carrier_in(column.described) if len(carriers) > 1 else None].append(column)
    found = []
    for carrier, columns in by_carrier.items():
        own = [value for value in bought if carrier in (None, value.flow[0])]
        if len({value.flow for value in own}) == 1 and all(
            _is_part(value) or len(_rivals(value, own)) == 1 for value in own
        ):
            found += [
                Found(cost.column, cost.column.name, measure=cost.measure, paid_for=own[0].pattern)
                for cost in choose_costs(columns, answers)
            ]
        else:
            answers.remarks.append(
                f"No cost is taken from {first_few([column.label for column in columns], 8)}, since nothing "
                "says which of the file's carriers or meters it is for. Price those in tariffs.csv."
            )
    return found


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
        return replace(value, measure="cost")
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


def _described(value: Found, title: str) -> Found:
    if not value.is_amount:
        return value
    text = value.column.described
    direction, word = words.direction_in(text) or (None, None)
    # What leaves an inverter is what the panels made.
    if word in (None, "out") and words.INVERTER.search(words.words_of(title)):
        direction = "generation"
    return replace(value, carrier=words.carrier_in(text) or value.carrier, direction=direction)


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


def _counts_up(value: Found, meters: pl.Series, has_periods: bool, answers: Answers) -> bool:
    """A register hardly ever falls, in the order of the lines or against it. Nor do some months' bills."""
    column = value.column
    if not value.is_amount or "watts" in value.kinds:
        return False
    text = f"Is {column.label} a register that counts up (yes), or each period's own use (no)?"
    question = Question("cumulative", text, "no", column.label)
    if answers.get(question.key, question.column):
        return bool(answers.confirms(question))
    assert column.numbers is not None
    rows = pl.DataFrame({"meter": meters, "value": column.numbers}).drop_nulls("value")
    steps = rows.select(step=pl.col("value").diff().over("meter"))["step"].drop_nulls()
    rises, falls = sorted(((steps > 0).sum(), (steps < 0).sum()), reverse=True)
    is_named = bool(words.READING.search(column.words))
    if len(steps) + 1 < _LEAST_READINGS or not rises:
        return is_named and bool((rows["value"] > 0).all())
    is_far_along = rows["value"].median() > 20 * steps.abs().median()  # type: ignore[operator]
    if falls > rises / 30 or not (is_named or rises >= _SURE_RISES or (is_far_along and rises >= 5)):
        return False
    if is_named or (rises >= _SURE_RISES and not has_periods):
        return True
    if has_periods and rises < _SURE_RISES and words.USED.search(column.words):
        return False
    answers.ask(question)
    return not has_periods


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


def with_carriers(
    values: Sequence[Found], columns: Sequence[Column], hints: Sequence[str], answers: Answers
) -> list[Found]:
    """A volume has no usual carrier. `hints` are texts about the whole file, the most telling first."""
    named = {value.carrier for value in values if value.carrier}
    signs = {GAS: words.GAS_ONLY, "electricity": words.ELECTRICITY_ONLY}
    shown = {name for name, sign in signs.items() if any(sign.search(column.words) for column in columns)}
    shown |= {name for v in values if v.is_cost and (name := words.carrier_in(v.column.described))}
    likely = [*(shown if len(shown) == 1 else ()), *map(words.carrier_in, hints)]
    hinted = None if named else next(filter(None, likely), None)
    found = []
    for value in values:
        column = value.column.title or value.column.name
        carrier = answers.given.get(("carrier", column)) or value.carrier or answers.get("carrier") or hinted
        if "m3" in value.kinds and carrier == hinted == "electricity":
            carrier = None
        if not carrier and "m3" in value.kinds:
            carrier = answers.ask(Question("carrier", f"What is {column} a volume of?", "gas", column))
        found.append(replace(value, carrier=carrier and carrier_named(carrier)) if value.is_amount else value)
    if unnamed := [
        v.column.label for v in found if "kwh" in v.kinds and not v.carrier and v.flow[1] == "import"
    ]:
        answers.remarks.append(
            f"Nothing names the carrier of {first_few(unnamed)}, so it is taken for electricity. "
            "If it is not, say so as in: --carrier gas"
        )
    return found
