"""Green Button: an Atom feed of ESPI's resources, which name each other by their links."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

from hss_assets.errors import InputError
from hss_assets.measurements.model.fields import REGISTER
from hss_assets.measurements.model.units import find_unit
from hss_assets.measurements.reading.exports.standard_rows import Found, Row, event_of, export_blocks
from hss_assets.storage.blocks import Block, Rejection
from hss_assets.storage.delimited import NoHeader

_UNITS = {
    "72": "Wh",
    "31": "J",
    "132": "Btu",
    "169": "therm",
    "38": "W",
    "42": "m3",
    "119": "ft3",
    "128": "usgal",
    "130": "ukgal",
    "134": "litres",
}
_OTHER_UNITS = {
    "5": "amperes",
    "29": "volts",
    "33": "hertz",
    "61": "va",
    "63": "var",
    "71": "vah",
    "73": "varh",
}
_COMMODITIES = {
    "1": "electricity",
    "2": "electricity",
    "7": "gas",
    "8": "lpg",
    "9": "water",
    "10": "district steam",
    "11": "water",
    "12": "district heating",
    "13": "district cooling",
}
_SERVICES = {"0": "electricity", "1": "gas", "2": "water", "5": "district heating", "6": "district cooling"}
_FORWARD, _REVERSE, _NET = "1", "19", "4"
_COUNTING_UP = ("1", "2", "3", "9")
_EXTREMES = ("8", "9")
_COST_PARTS = 100_000
"""A cost is in hundred-thousandths of its currency."""
_OWN_ID_CHARS = 5
_RESOURCES = ("UsagePoint", "MeterReading", "ReadingType", "IntervalBlock")


class _Reading(NamedTuple):
    line: int
    start: str | None = None
    duration: str | None = None
    value: str | None = None
    cost: str | None = None
    tariff: str | None = None


@dataclass
class _Entry:
    line: int
    title: str
    own: list[str]
    """Its address, and that of the list that it is in."""
    related: list[str]
    fields: dict[str, str] = field(default_factory=dict)
    readings: list[_Reading] = field(default_factory=list)


def is_xml(stream: io.BufferedReader) -> bool:
    head = stream.peek(512)[:512].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    return re.match(rb"<(\?xml|!--|!DOCTYPE|(\w+:)?(feed|entry)\b)", head) is not None


def read_green_button(stream: io.BufferedReader, provider: str) -> Iterator[Block]:
    entries = _entries(stream)
    if not (entries["IntervalBlock"] or entries["UsageSummary"]):
        raise NoHeader("it is XML, and has no Green Button readings. Save it as CSV, or give a `function`.")
    return export_blocks("Green Button", provider, _rows(entries))


def _entries(stream: io.BufferedReader) -> dict[str, list[_Entry]]:
    from lxml import etree

    found: dict[str, list[_Entry]] = defaultdict(list)
    stream.read(len(head := stream.peek(512)) - len(head.lstrip()))
    try:
        for _, entry in etree.iterparse(stream, tag="{*}entry", resolve_entities=False, remove_comments=True):
            if entry.getroottree().docinfo.doctype:
                raise InputError("it has a DOCTYPE, which no Green Button file has. Remove it.")
            links = [(link.get("rel"), link.get("href", "").rstrip("/")) for link in entry.iter("{*}link")]
            own = [href for wanted in ("self", "up") for rel, href in links if rel == wanted and href]
            related = [href for rel, href in links if rel == "related" and href]
            for resource in entry.iterfind("{*}content/*"):
                name = etree.QName(resource).localname.removeprefix("ElectricPower")
                if name in (*_RESOURCES, "UsageSummary"):
                    title = (entry.findtext("{*}title") or "").strip()
                    found[name].append(_filled(_Entry(entry.sourceline, title, own, related), resource))
            entry.clear()
    except etree.XMLSyntaxError as cause:
        raise InputError(f"its XML is damaged or cut short: {cause.msg}. Download it again.") from cause
    return found


def _filled(entry: _Entry, resource: Any) -> _Entry:
    for child in resource.iterchildren("*"):
        name, leaves = _local(child), _leaves(child)
        if name == "IntervalReading":
            parts = (leaves.get(part) for part in ("start", "duration", "value", "cost"))
            tariff = leaves.get("tou") or leaves.get("consumptionTier")
            entry.readings.append(_Reading(child.sourceline, *parts, tariff))  # type: ignore[call-arg]
        else:
            entry.fields |= {
                part if part == name else f"{name}.{part}": text for part, text in leaves.items()
            }
    return entry


def _leaves(element: Any) -> dict[str, str]:
    return {_local(leaf): text for leaf in element.iter("*") if (text := (leaf.text or "").strip())}


def _local(element: Any) -> str:
    return str(element.tag.rpartition("}")[2])


def _owner(entry: _Entry, candidates: list[_Entry]) -> _Entry | None:
    """The one that links to it, or that its address lies under. Failing that, the only one."""
    for is_owner in (
        lambda other: not set(other.related).isdisjoint(entry.own),
        lambda other: any(own.startswith(f"{above}/") for above in other.own[:1] for own in entry.own),
    ):
        if len(owners := list(filter(is_owner, candidates))) == 1:
            return owners[0]
    return _sole(candidates)


def _sole(entries: list[_Entry]) -> _Entry | None:
    """Some files repeat a resource."""
    return entries[0] if entries and all(_same(entry, entries[0]) for entry in entries) else None


def _same(one: _Entry, other: _Entry) -> bool:
    return (one.own, one.related, one.fields) == (other.own, other.related, other.fields)


def _reading_type(meter_reading: _Entry | None, types: list[_Entry]) -> _Entry | None:
    related = meter_reading.related if meter_reading else []
    for related_to in (lambda kind: kind.own[:1], lambda kind: kind.own):
        if found := _sole([kind for kind in types if not set(related).isdisjoint(related_to(kind))]):
            return found
    return types[0] if types and all(kind.fields == types[0].fields for kind in types) else None


def _meter_id(point: _Entry | None, entry: _Entry) -> str:
    """Many utilities number each customer's usage points from 1, so a short id takes the customer's too."""
    for address in (*(point.own[:1] if point else ()), *entry.own):
        if found := re.search(r"(?:([^/]+)/)?UsagePoint/([^/?]+)", address, re.IGNORECASE):
            is_own = len(found[2]) >= _OWN_ID_CHARS or found[1] in (None, "resource")
            return found[2] if is_own else f"{found[1]}-{found[2]}"
    return (point and (point.title or "".join(point.own[:1]))) or "usage point"


def _rows(entries: dict[str, list[_Entry]]) -> Iterator[Found]:
    channels: dict[tuple[str, int], tuple[_Entry | None, dict[str, str], list[_Reading]]] = {}
    owners: dict[tuple[str, ...], _Entry | None] = {}
    for block in (block for block in entries["IntervalBlock"] if block.readings):
        if (key := tuple(block.own)) not in owners:
            owners[key] = _owner(block, entries["MeterReading"])
        kind = _reading_type(owners[key], entries["ReadingType"])
        if kind is None or "uom" not in kind.fields:
            raise InputError(
                f"no ReadingType gives the unit of the readings from line {block.line} on. "
                "Download it again, or as CSV."
            )
        point = _owner(owners[key] or block, entries["UsagePoint"])
        if point is None and entries["UsagePoint"] and "usagepoint/" not in "".join(block.own).lower():
            raise InputError(f"no link tells which UsagePoint the readings from line {block.line} on are of.")
        channel = channels.setdefault((_meter_id(point, block), id(kind)), (point, kind.fields, []))
        channel[2].extend(block.readings)

    counted = {
        (meter, kind.get("flowDirection"))
        for (meter, _), (_, kind, _) in channels.items()
        if _is_amount(kind)
    }
    for (meter, _), (point, fields, readings) in channels.items():
        yield from _channel(meter, point, fields, readings, {flow for own, flow in counted if own == meter})
    priced = {
        meter for (meter, _), (*_, readings) in channels.items() if any(_number(r.cost) for r in readings)
    }
    for summary in entries["UsageSummary"]:
        point = _owner(summary, entries["UsagePoint"])
        if (meter := _meter_id(point, summary)) not in priced:
            kinds = [kind for (own, _), (_, kind, _) in channels.items() if own == meter]
            yield from _bill(meter, point, summary, kinds)


def _is_amount(kind: dict[str, str]) -> bool:
    return _UNITS.get(kind["uom"], "W") != "W"


def _channel(
    meter: str, point: _Entry | None, kind: dict[str, str], readings: list[_Reading], flows: set[str | None]
) -> Iterator[Found]:
    """`flows` are the directions in which the meter counts energy or a volume."""
    flow, unit = kind.get("flowDirection"), find_unit(_UNITS.get(kind["uom"], ""))
    scale = 10.0 ** max(-30, min(30, _number(kind.get("powerOfTenMultiplier")) or 0))
    direction, carrier = "export" if flow == _REVERSE else "import", _carrier(point, kind)
    event = event_of(carrier, direction)
    is_again = flow not in (None, "0", _FORWARD, _REVERSE) and (flow != _NET or _FORWARD in flows)
    if unit is None:
        measure = event = _OTHER_UNITS.get(kind["uom"], f"uom_{kind['uom']}")
        if kind["uom"] not in _OTHER_UNITS:
            yield f"Meter {meter} has readings in the unit numbered {kind['uom']}, which are in no total."
    elif not _is_amount(kind) and (flows or kind.get("dataQualifier") in _EXTREMES):
        measure, event = "demand", f"{event} demand"
    else:
        measure, scale = unit.measure, scale * unit.factor
        if is_again:
            measure, event = f"repeated_{measure}", f"flow {flow}"
    values = [value for r in sorted(readings, key=_start) if (value := _number(r.value)) is not None]
    # Utilities give these kinds to plain intervals too.
    if kind.get("accumulationBehaviour") in _COUNTING_UP and _is_amount(kind) and _counts_up(values):
        measure = REGISTER + measure
    if flow == _REVERSE and max(values, default=0) <= 0:
        scale = -scale
    series = _series(meter, point, carrier, kind) | {"eventId": event, "direction": direction}
    has_costs = any(_number(reading.cost) for reading in readings)
    for reading in readings:
        period = _period(reading.start, reading.duration or kind.get("intervalLength"))
        raw = f"start {reading.start}, duration {reading.duration}, value {reading.value}"
        if period is None or (reading.value and _number(reading.value) is None):
            yield Rejection(reading.line, "Its start, duration or value is not a number.", raw)
        elif reading.value:
            start, end = period
            cells = {"startAt": end if measure.startswith(REGISTER) else start, "endAt": end}
            cells[f"measurement.{measure}"] = _scaled(reading.value, scale)
            if has_costs and _number(reading.cost) is not None and not is_again:
                cells["measurement.cost"] = _scaled(reading.cost, 1 / _COST_PARTS)
            yield Row(
                reading.line, raw, series | cells | ({"tariff": reading.tariff} if reading.tariff else {})
            )


def _counts_up(values: list[float]) -> bool:
    falls = sum(after < before for before, after in pairwise(values))
    return len(values) > 1 and values[-1] > values[0] and falls <= len(values) / 50


def _bill(meter: str, point: _Entry | None, summary: _Entry, kinds: list[dict[str, str]]) -> Iterator[Row]:
    """A usage summary's cost; and its energy, for a meter that has no readings."""
    fields, used = summary.fields, "overallConsumptionLastPeriod."
    period = _period(fields.get("billingPeriod.start"), fields.get("billingPeriod.duration"))
    cells = {}
    if _number(fields.get("billLastPeriod")):
        cells["measurement.cost"] = _scaled(fields["billLastPeriod"], 1 / _COST_PARTS)
    unit = find_unit(_UNITS.get(fields.get(f"{used}uom", ""), ""))
    if unit and not kinds and _number(fields.get(f"{used}value")) is not None:
        scale = 10.0 ** max(-30, min(30, _number(fields.get(f"{used}powerOfTenMultiplier")) or 0))
        cells[f"measurement.{unit.measure}"] = _scaled(fields[f"{used}value"], scale * unit.factor)
    if period and cells:
        kind = {"uom": fields.get(f"{used}uom", ""), **(kinds[0] if kinds else {}), **fields}
        carrier = _carrier(point, kind)
        event = event_of(carrier, "bill" if kinds else "import")
        times = {"eventId": event, "startAt": period[0], "endAt": period[1]}
        yield Row(summary.line, "UsageSummary", _series(meter, point, carrier, kind) | times | cells)


def _carrier(point: _Entry | None, kind: dict[str, str]) -> str | None:
    service = _SERVICES.get(point.fields.get("ServiceCategory.kind", "")) if point else None
    return "gas" if kind["uom"] == "169" else service or _COMMODITIES.get(kind.get("commodity", ""))


def _series(meter: str, point: _Entry | None, carrier: str | None, kind: dict[str, str]) -> dict[str, Any]:
    import pycountry

    currency = pycountry.currencies.get(numeric=kind.get("currency", "").zfill(3))
    named = {"meter_name": point and point.title, "currency": currency and currency.alpha_3}
    return {"meterId": meter, "carrier": carrier} | {name: text for name, text in named.items() if text}


def _period(start: str | None, duration: str | None) -> tuple[str, str] | None:
    first, seconds = _number(start), _number(duration)
    if first is None or seconds is None:
        return None
    try:
        opens, closes = (datetime.fromtimestamp(round(at), UTC) for at in (first, first + seconds))
    except (ValueError, OverflowError, OSError):
        return None
    return opens.isoformat(), closes.isoformat()


def _start(reading: _Reading) -> float:
    return _number(reading.start) or 0


def _scaled(text: str | None, scale: float) -> str:
    return f"{float(text or 0) * scale + 0:.15g}"


def _number(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if math.isfinite(number) else None
