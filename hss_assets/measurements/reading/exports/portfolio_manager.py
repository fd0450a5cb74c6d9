"""ENERGY STAR Portfolio Manager's exports: a portfolio's meter entries, or a report's monthly use."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta

import polars as pl

from hss_assets.measurements.model.carriers import carrier_named
from hss_assets.measurements.model.units import Unit, find_unit
from hss_assets.measurements.reading.exports.standard_rows import Found, Row, event_of, export_blocks
from hss_assets.measurements.reading.numbers import read_numbers
from hss_assets.measurements.reading.whole_columns import settle_days, settle_numbers
from hss_assets.measurements.settings import Collector
from hss_assets.storage.blocks import Block, Rejection
from hss_assets.storage.delimited import Head, NoHeader, split

_PROPERTY = ("portfoliomanagerid", "portfoliomanagerpropertyid", "propertyid")
_METER = ("portfoliomanagermeterid", "meterid")
_ON_SITE = "onsiterenewablesystemenergy"
_AMOUNTS = {
    "usagequantity": "usageunits",
    f"{_ON_SITE}usedonsite": f"{_ON_SITE}usedonsiteunits",
    f"{_ON_SITE}exportedoffsite": f"{_ON_SITE}exportedoffsiteunits",
}
_MONTHLY_USE = re.compile(r"(.+?) Use\b(.*?)\(([^()]+)\)", re.IGNORECASE)
_NO_VALUE = r"(?i)^not (available|applicable)$"
_CARRIERS = {
    "^electric": "electricity",
    "chilled": "district cooling",
    "district hot water": "district heating",
    "fuel oil|kerosene": "oil",
    "potable|reclaimed|water|^other.*(indoor|outdoor)": "water",
}
_WASTE = re.compile(r"^(disposed|recycled|composted|donated)", re.IGNORECASE)
_MULTIPLES = {"hundred": 1e2, "thousand": 1e3, "million": 1e6}
_TON_HOUR_KBTU = 12
_DAY = timedelta(days=1)


def may_be_portfolio(text: str) -> bool:
    return re.search(r"(?i)portfolio.?manager|usage.?/?.?quantity|property.?id", text[:20_000]) is not None


def read_portfolio(
    texts: Sequence[str], provider: str, collector: Collector, counts_from_1904: bool = False
) -> Iterator[Block] | None:
    """None if none of these sheets is Portfolio Manager's."""
    for missing_in, rows in ((_lacks_for_entries, _entries), (_lacks_for_months, _months)):
        for text in filter(may_be_portfolio, texts):
            try:
                shape = Head.find(text, missing_in, "").shape()
            except NoHeader:
                continue
            block = split(shape.data_of(text) + "\n", shape.lines_above_data + 1, shape)[0]
            found = [
                *rows(_Sheet(replace(block, counts_from_1904=counts_from_1904)), collector),
                *block.malformed,
            ]
            return export_blocks("Portfolio Manager", provider, found)
    return None


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _lacks_for_entries(header: Sequence[str]) -> list[str]:
    names = set(map(_folded, header))
    needed = [_PROPERTY, _METER, *([n] for n in ("metertype", "startdate", "usagequantity", "usageunits"))]
    return [spellings[0] for spellings in needed if names.isdisjoint(spellings)]


def _lacks_for_months(header: Sequence[str]) -> list[str]:
    names = set(map(_folded, header))
    is_there = "month" in names and names & set(_PROPERTY) and any(map(_MONTHLY_USE.fullmatch, header))
    return [] if is_there else ["Month"]


class _Sheet:
    def __init__(self, block: Block) -> None:
        cell = pl.all().str.strip_chars().str.replace(r"^([0-9]+)\.0$", "$1")
        cells = block.cells.select(pl.when((cell != "") & ~cell.str.contains(_NO_VALUE)).then(cell))
        is_header = pl.all_horizontal(pl.nth(i).eq_missing(n) for i, n in enumerate(block.header) if n)
        filled = cells.select(pl.any_horizontal(pl.all().is_not_null()) & ~is_header).to_series()
        self.block, self._cells = block, cells.filter(filled)
        self.lines: list[int] = block.lines[filled.to_numpy()].tolist()
        self.raw = block.raw(self.lines)

    def column(self, *names: str) -> pl.Series:
        folded = list(map(_folded, self.block.header))
        place = next((folded.index(name) for name in names if name in folded), None)
        empty = pl.Series([None] * len(self.lines), dtype=pl.String)
        return empty if place is None else self._cells.to_series(place)

    def numbers(self, names: Iterable[str], collector: Collector) -> list[list[float | str | None]]:
        """A cell that is no number stays text."""
        columns = [read_numbers(self.column(n), self.block.points_expected, money=n == "cost") for n in names]
        return [
            [text if number is None else number for number, text in zip(numbers, column.text, strict=True)]
            for numbers, column in zip(
                settle_numbers(self.lines, columns, collector.decimal), columns, strict=True
            )
        ]

    def days(self, texts: Sequence[pl.Series], collector: Collector) -> list[list[date | None]]:
        return settle_days(
            self.lines, texts, collector.date_order, counts_from_1904=self.block.counts_from_1904
        )

    def buildings(self) -> list[dict[str, str | None]]:
        return [
            {"location": known and f"building:{known}", "building_name": name}
            for known, name in zip(self.column(*_PROPERTY), self.column("propertyname"), strict=True)
        ]


def _entries(sheet: _Sheet, collector: Collector) -> Iterator[Found]:
    dates = [sheet.column(name) for name in ("startdate", "enddate", "deliverydate")]
    starts, ends, deliveries = sheet.days(dates, collector)
    *amounts, costs = sheet.numbers((*_AMOUNTS, "cost"), collector)
    units = [sheet.column(name).to_list() for name in _AMOUNTS.values()]
    meters, kinds, names, entry_ids = (
        sheet.column(*spellings).to_list()
        for spellings in (_METER, ["metertype"], ["metername"], ["meterconsumptionid"])
    )
    ends = _days_after(meters, starts, ends)
    for at, building in enumerate(sheet.buildings()):
        line, raw, kind = sheet.lines[at], sheet.raw[at], kinds[at] or ""
        start, end, carrier = starts[at], ends[at], _carrier(kind)
        cells = building | {"meterId": meters[at], "carrier": carrier, "meter_name": names[at]}
        if not start and (delivered := deliveries[at]):
            # As Portfolio Manager does, a delivery of fuel is taken for its month's use.
            start, end = _month_of(delivered)
            cells["sourceUniqueId"] = f"{meters[at]}-{entry_ids[at] or delivered}"
        used, on_site, exported = ((amounts[n][at], units[n][at] or units[0][at]) for n in range(3))
        if _WASTE.match(kind) or all(amount is None for amount, _ in (used, on_site, exported)):
            continue
        if not (start and end and kind):
            yield Rejection(
                line, "It lacks its Meter Type, or a Start Date and End Date that are dates.", raw
            )
            continue
        try:
            flows = _flows(kind, *(_measure(*amount) for amount in (used, on_site, exported)))
        except ValueError as cause:
            yield Rejection(line, str(cause), raw)
            continue
        cells |= {"startAt": f"{start} 00:00", "endAt": f"{end} 00:00"}
        cost = {} if costs[at] is None else {"measurement.cost": str(costs[at]), "currency": "$"}
        for direction, (measure, amount) in flows.items():
            flow = {"eventId": event_of(carrier, direction), "direction": direction}
            yield Row(line, raw, cells | flow | {f"measurement.{measure}": f"{amount:.15g}", **cost})
            cost = {}


Amount = tuple[str, float] | None


def _flows(kind: str, used: Amount, on_site: Amount, exported: Amount) -> dict[str, tuple[str, float]]:
    if not re.search(r"(?i)solar|wind", kind):
        return {"import": used} if used else {}
    parts = [part for part in (on_site or used, exported) if part]
    generated = {"generation": (parts[0][0], sum(amount for _, amount in parts))}
    return generated | ({"export": exported} if exported else {})


def _days_after(
    meters: Sequence[str | None], starts: Sequence[date | None], ends: Sequence[date | None]
) -> list[date | None]:
    """An End Date is the next bill's start for some meters, and the day before that for others."""
    begun, shown = set(zip(meters, starts, strict=True)), defaultdict[str | None, Counter[bool]](Counter)
    for meter, end in zip(meters, ends, strict=True):
        if end and ((meter, end) in begun or (meter, end + _DAY) in begun):
            shown[meter][(meter, end) not in begun] += 1

    def after(meter: str | None, start: date | None, end: date) -> date:
        if (meter, end) in begun and end != start:
            return end
        is_included = end == start or (meter, end + _DAY) in begun
        if not is_included and shown[meter]:
            is_included = shown[meter].most_common(1)[0][0]
        elif not is_included:
            is_included = start is not None and end.day != start.day
        return end + _DAY * is_included

    return [end and after(meter, start, end) for meter, start, end in zip(meters, starts, ends, strict=True)]


def _months(sheet: _Sheet, collector: Collector) -> Iterator[Found]:
    spelt = sheet.column("month").str.replace(r"^(\p{L}{3,9})[- ]([0-9]{2})$", "$1 20$2")
    spelt = spelt.str.replace(r"^(\p{L}{3,9})[- ]([0-9]{4})$", "1 $1 $2")
    (months,) = sheet.days([spelt], collector)
    uses = [found for name in sheet.block.header if (found := _MONTHLY_USE.fullmatch(name))]
    # The column for the grid alone is what was bought. One for both adds what was generated on site.
    uses.sort(key=lambda use: "grid" not in use[2].lower() or "renewable" in use[2].lower())
    flows: dict[tuple[str, str], re.Match[str]] = {}
    for use in uses:
        is_generated = re.search(r"(?i)renewable|onsite", use[2]) and "grid" not in use[2].lower()
        flows.setdefault((_carrier(use[1]), "generation" if is_generated else "import"), use)
    amounts = sheet.numbers([_folded(use[0]) for use in flows.values()], collector)
    for at, (building, known) in enumerate(zip(sheet.buildings(), sheet.column(*_PROPERTY), strict=True)):
        line, raw = sheet.lines[at], sheet.raw[at]
        for ((carrier, direction), use), column in zip(flows.items(), amounts, strict=True):
            try:
                if not (measured := _measure(column[at], use[3])):
                    continue
                if not ((month := months[at]) and known):
                    raise ValueError("It lacks its property's id, or a Month such as Jan-24.")
            except ValueError as cause:
                yield Rejection(line, str(cause), raw)
                continue
            start, end = _month_of(month)
            cells = {"meterId": f"{known} {carrier}", "eventId": event_of(carrier, direction)}
            cells |= {"carrier": carrier, "direction": direction}
            cells |= {"startAt": f"{start} 00:00", "endAt": f"{end} 00:00"}
            yield Row(line, raw, building | cells | {f"measurement.{measured[0]}": f"{measured[1]:.15g}"})


def _month_of(day: date) -> tuple[date, date]:
    first = day.replace(day=1)
    return first, (first + 31 * _DAY).replace(day=1)


def _carrier(kind: str) -> str:
    known = (carrier for words, carrier in _CARRIERS.items() if re.search(words, kind, re.IGNORECASE))
    return next(known, None) or carrier_named(kind.rstrip(":"))


def _measure(amount: float | str | None, unit_name: str | None) -> Amount:
    if amount is None:
        return None
    if isinstance(amount, str):
        raise ValueError(f"The quantity '{amount[:80]}' is not a number.")
    if not (unit := _unit(unit_name or "")):
        raise ValueError(f"The unit '{unit_name or ''}' is no energy or volume. Export the meter in kBtu.")
    return unit.measure, amount * unit.factor


def _unit(name: str) -> Unit | None:
    """By its words where it has them: an MCF is a million cubic feet here, and a thousand elsewhere."""
    name = name.casefold()
    factor = next((factor for word, factor in _MULTIPLES.items() if word in name), 1)
    if "gal" in name:
        base = next((f"{land}gal" for land in ("us", "uk") if re.search(rf"\b{land}\b", name)), "")
    elif re.fullmatch(r"ton.?hours?", name):
        base, factor = "kbtu", _TON_HOUR_KBTU
    elif spelt := re.search(r"\((?:hundred|thousand|million)? *(.+?)\)", name):
        base = spelt[1]
    else:
        base = "" if name in ("mcf", "mbtu") else name.replace("mwh", "MWh")
    unit = find_unit(base)
    return unit and Unit(unit.measure, unit.factor * factor)
