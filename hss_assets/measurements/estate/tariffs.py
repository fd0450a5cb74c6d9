"""`tariffs.csv`: what a kWh and a day cost, from a date on."""

import re
from datetime import date

import polars as pl

from hss_assets.errors import InputError
from hss_assets.measurements.estate.table import HandTable
from hss_assets.measurements.model.carriers import carrier_named
from hss_assets.measurements.model.currencies import SIGN, currency_named, money_in
from hss_assets.measurements.model.units import find_unit
from hss_assets.measurements.settings import MeasurementsSettings, site_table
from hss_assets.settings import Settings

SCOPES = ("meter", "building", "provider", "event", "carrier")
"""The columns that say what a tariff is for."""

_COLUMNS = {
    **{scope: (f"{scope}(?:id)?",) for scope in SCOPES},
    "carrier": ("carrier", "fuel(?:type)?|commodity|utility"),
    "from": ("(?:valid|effective|date)?from(?:date)?|start(?:date|at|s)?", "date|effectivedate"),
    "to": ("(?:valid|effective|date)?(?:to|until)(?:date)?|end(?:date|at|s)?",),
    "standing_charge": ("(?:standing|fixed|daily|supply)(?:charge|fee).*",),
    "unit_rate": ("unit(?:rate|price|cost).*", "(?:energy)?(?:rate|price).*"),
    "currency": ("currency",),
}
_SCHEMA = {
    **dict.fromkeys(SCOPES, pl.String),
    "first_day": pl.Date,
    "last_day": pl.Date,
    "unit_rate": pl.Float64,
    "standing_charge": pl.Float64,
    "charged_per": pl.String,
    "currency": pl.String,
    "source": pl.String,
}
_PERIODS = {
    **dict.fromkeys(("day", "daily", "d"), "day"),
    **dict.fromkeys(("month", "monthly", "mo"), "month"),
    **dict.fromkeys(("year", "yearly", "annual", "annum", "yr", "a"), "year"),
}
_PLAIN = re.compile(
    r"(unit|energy|standing|fixed|supply|rate|price|cost|charge|fee|per|in|(ex|in)cl?|vat|net)+"
)
_HARD_CURRENCIES = ("EUR", "GBP", "USD", "CHF", "CAD", "AUD", "NZD")
_MOST_PER_KWH = 3


def read_tariffs(settings: Settings) -> pl.DataFrame:
    """The `unit_rate` is for a kWh. `first_day` and `last_day` are both included, and null if open."""
    if not (file := site_table(settings, "tariffs")):
        return pl.DataFrame(schema=_SCHEMA)
    table = HandTable(file, _COLUMNS, ["unit_rate"])
    table.refuse_other(
        lambda name: re.search("rate|price|charge|fee$|^valid|^from", name),
        "A tariff has one unit_rate and one standing_charge. "
        "Give a line for each event that has its own rate.",
    )
    usual = settings.section(MeasurementsSettings).currency
    (rate_sign, rate_factor, _), (charge_sign, charge_factor, period) = (
        _meaning(table, field) for field in ("unit_rate", "standing_charge")
    )
    rates, charges = table.numbers({f: table.spelt(f, SIGN) for f in ("unit_rate", "standing_charge")})
    signs = [table.texts(f).str.extract(SIGN, 0).to_list() for f in ("unit_rate", "standing_charge")]
    firsts, lasts = table.days("from", "to")
    rows, seen = [], dict[tuple[object, ...], tuple[object, ...]]()
    for row, (rate, charge, first, last) in enumerate(zip(rates, charges, firsts, lasts, strict=True)):
        *scope, carrier = (table.texts(name)[row] for name in SCOPES)
        if not (carrier or scope[SCOPES.index("meter")]):
            raise table.refusal(
                row, "carrier", "A tariff names its carrier, such as electricity, or its meter."
            )
        if rate is None:
            raise table.refusal(row, "unit_rate", "A tariff needs one, if only 0.")
        if (last or date.max) < (first or date.min):
            raise table.refusal(row, "to", "That is before the tariff begins.")
        stated = table.texts("currency")[row]
        named = filter(None, (stated, rate_sign, charge_sign, signs[0][row], signs[1][row]))
        currency, *others = dict.fromkeys(
            currency_named(n, currency_named(stated, usual)) for n in named
        ) or [usual]
        if others:
            raise table.refusal(
                row, "unit_rate", f"The line has both {currency} and {others[0]}. Keep to one."
            )
        if currency in _HARD_CURRENCIES and rate * rate_factor > _MOST_PER_KWH:
            mend = f"No kWh costs that many {currency}. Name the unit, as in `unit_rate (cents/kWh)`."
            raise table.refusal(row, "unit_rate", mend)
        key = (*scope, carrier and carrier_named(carrier), first)
        terms = (last, rate * rate_factor, (charge or 0) * charge_factor, period, currency)
        if seen.setdefault((*(str(part).casefold() for part in key),), terms) != terms:
            raise table.refusal(
                row, "from", "An earlier line has a tariff for the same from that day. Keep one."
            )
        rows.append((*key, *terms, f"{table.name}, line {table.lines[row]}"))
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _meaning(table: HandTable, field: str) -> tuple[str | None, float, str]:
    """What a column's name says: its currency, the factor to that for a kWh, and what it is charged for."""
    title = table.titles.get(field, "")
    currency, factor, words = money_in(re.sub("(?<=[a-z])(?=Per[A-Z]|[A-Z][a-z]{2})", " ", title))
    period = "day"
    for word in (word for word in words if not _PLAIN.fullmatch(word)):
        unit = find_unit(word)
        if field == "unit_rate" and unit and unit.measure == "kwh":
            factor /= unit.factor
        elif field == "standing_charge" and word in _PERIODS:
            period = _PERIODS[word]
        else:
            raise InputError(
                f"{table.name}: `{word}` in its column {title} is not understood. A unit rate is for a kWh, "
                "an MWh, a GJ or a therm, and a standing charge for a day, a month or a year."
            )
    return currency, factor, period
