"""The views that the energy flow works from: hours by their series' number, since names are slower."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import combinations

from hss_assets.measurements.model.carriers import known_carrier
from hss_assets.measurements.model.currencies import currency_named, money_in
from hss_assets.measurements.model.fields import CURRENCY, HOUR_MS, MEASURE
from hss_assets.measurements.model.templates import match_pattern
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.store.schema import rows_table, usage_table
from hss_assets.measurements.usage.catalogue import Catalogue
from hss_assets.measurements.usage.series import Series, locations_differ, register
from hss_assets.meter_namesakes import HANDOVER_DAYS
from hss_assets.settings import Settings
from hss_assets.storage.tables.quoting import sql_name
from hss_assets.storage.tables.views import Connection, View

_WHOLE_BILL = re.compile(r"(?:(?:total|gross|amount|bill|billed|in|(?:inc|incl|including) (?:vat|tax)) )*")
_NET_BILL = re.compile(r"(?:(?:total|net|amount|in|(?:ex|exc|excl|excluding) (?:vat|tax)) )+")
_SUPPLY = {
    "energy",
    "usage",
    "consumption",
    "supply",
    "commodity",
    "import",
    "day",
    "night",
    "peak",
    "offpeak",
}
_EXTRAS = {
    "standing",
    "fixed",
    "charge",
    "network",
    "delivery",
    "demand",
    "capacity",
    "levy",
    "tax",
    "vat",
    "off",
}
_HOURS = """
    SELECT series, month, period_start, covered_ms, coalesce(energy_kwh, volume_m3 * kwh_per_m3) AS kwh,
        if(energy_kwh IS NULL AND kwh_per_m3 IS NULL, volume_m3, NULL) AS bare_m3,
        if(energy_kwh IS NULL, volume_m3 * kwh_per_m3, NULL) AS kwh_from_m3
    FROM _usage JOIN _energy_series USING (series) WHERE kind = 'energy'"""
_ROW_COUNTS = """
    SELECT provider_id, meter_id, month, count(*) AS rows FROM _rows
    WHERE kind = 'measurements' AND state = 'current' GROUP BY ALL"""
_ROW_PERIODS = """
    SELECT provider_id, meter_id, epoch_ms(start_at) AS start_ms, epoch_ms(end_at) AS end_ms FROM _rows
    WHERE kind = 'measurements' AND state = 'current'"""


def energy_views(settings: Settings) -> list[View]:
    usage, rows = {"_usage": usage_table(settings)}, {"_rows": rows_table(settings)}
    series = ("_energy_series",)
    return [
        View("_energy_series", partial(_series, settings), usage),
        View("_energy_hours", _HOURS, uses=series),
        View("_carbon_factors", "FROM _yearly_factors", uses=series),
        View("_outside_hours", partial(_outside, settings), uses=series),
        View("_billed_hours", partial(_billed, settings), rows, (*series, "_namesakes")),
        View("_row_counts", _ROW_COUNTS, rows),
        View("_row_periods", _ROW_PERIODS, rows),
    ]


def _series(settings: Settings, connection: Connection) -> str:
    catalogue, retired = (
        Catalogue(connection, settings),
        settings.section(MeasurementsSettings).retired_meters,
    )
    catalogue.register_series("_catalogued")
    catalogue.register_factors("_yearly_factors", margin_years=1)
    meters = {series.meter_id for series in catalogue.series}
    gone = [(meter,) for meter in meters if any(match_pattern(p, meter) is not None for p in retired)]
    register(connection, "_retired", {"meter_id": str}, gone)
    return "SELECT *, meter_id IN (FROM _retired) AS is_retired FROM _catalogued"


def _outside(settings: Settings, connection: Connection) -> str:
    """A reading at an instant stands for its hour."""
    meter = settings.section(MeasurementsSettings).weather_meter
    register(connection, "_weather_meter", {"meter_id": str}, [(meter,)])
    return f"""
        SELECT month, period_start, avg(if(contains(name, 'celsius'), mean, (mean - 32) / 1.8)) AS celsius,
            max(if(weight_ms > 0, least(weight_ms, {HOUR_MS}), {HOUR_MS})) AS covered_ms
        FROM (
            SELECT *, coalesce(weighted / nullif(weight_ms, 0), sum / nullif(count, 0)) AS mean FROM _usage
            WHERE kind = 'measures' AND regexp_matches(name, '(^|[^a-z])(celsius|fahrenheit)$')
                AND series IN (SELECT series FROM _energy_series SEMI JOIN _weather_meter USING (meter_id))
            QUALIFY length(name) = min(length(name)) OVER (PARTITION BY series, period_start)
        ) GROUP BY ALL"""


def _billed(settings: Settings, connection: Connection) -> str:
    """What bills state, for the series whose energy they are for. Where two currencies meet, it is null.

    A cost `is_loose` if that series only stands for its meter, wherever this is.
    """
    usual = settings.section(MeasurementsSettings).currency
    stored = connection.sql("FROM _rows").columns
    costs = [sql_name(name) for name in stored if name.startswith(MEASURE + "cost")]
    spans, choices = [], []
    if costs:
        stated = sql_name(CURRENCY) if CURRENCY in stored else "NULL::VARCHAR"
        query = f"""SELECT provider_id, meter_id, event_id, {stated},
                epoch_ms(min(start_at)), epoch_ms(max(end_at))
            FROM _rows WHERE kind = 'measurements' AND state = 'current'
                AND coalesce({", ".join(costs)}) IS NOT NULL GROUP BY 1, 2, 3, 4"""
        spans = [
            (*r[:3], currency_named(r[3], usual) or "", *r[4:]) for r in connection.sql(query).fetchall()
        ]
        choices = list(_cost_measures(connection, usual))
    names = dict.fromkeys(("provider_id", "meter_id", "event_id", "stated"), str)
    register(connection, "_currencies", names | {"first_ms": int, "last_ms": int}, spans)
    kinds = {"series": int, "name": str, "target": int, "rank": int, "factor": float, "named": str}
    register(connection, "_costs", kinds | {"is_supply": bool, "is_loose": bool}, choices)
    return f"""
        WITH amounts AS (
            SELECT series, target, month, period_start, rank, any_value(named) AS named,
                if(rank = 2, sum(sum * factor), arg_min(sum * factor, name)) AS cost,
                max(weight_ms) AS billed_ms, bool_or(is_loose) AS is_loose
            FROM _usage JOIN _costs USING (series, name) WHERE kind = 'measures'
            GROUP BY series, target, month, period_start, rank HAVING bool_or(is_supply)
            QUALIFY rank = min(rank) OVER (PARTITION BY series, target, period_start)
        )
        SELECT target AS series, month, period_start, cost, billed_ms, is_loose,
            coalesce(named, if(min(stated) = max(stated), min(stated), NULL)) AS currency
        FROM amounts a JOIN _energy_series s USING (series) LEFT JOIN _currencies c
            ON (c.provider_id, c.meter_id, c.event_id) = (s.provider_id, s.meter_id, s.event_id)
            AND epoch_ms(period_start) BETWEEN first_ms - {HOUR_MS - 1} AND greatest(last_ms - 1, first_ms)
        GROUP BY a.series, target, month, period_start, cost, billed_ms, is_loose, named"""


def _cost_measures(connection: Connection, usual: str | None) -> Iterator[tuple[object, ...]]:
    """A whole bill wins over one without tax, and that over the sum of its parts. A price is no cost."""
    fields = ", ".join(Series._fields)
    series = {
        row[0]: Series(*row) for row in connection.sql(f"SELECT {fields} FROM _energy_series").fetchall()
    }
    query = "SELECT DISTINCT series FROM _usage WHERE kind = 'energy'"
    metered = defaultdict(list)
    for (number,) in sorted(connection.sql(query).fetchall()):
        metered[series[number].meter_id.casefold()].append(series[number])
    query = "SELECT DISTINCT series, name FROM _usage WHERE kind = 'measures' AND name LIKE 'cost%'"
    costs = [(series[number], name) for number, name in connection.sql(query).fetchall()]
    query = "SELECT meter_id, carrier, direction, providers FROM _namesakes WHERE is_one"
    twins = {(*supply, *providers) for *supply, providers in connection.sql(query).fetchall()}
    are_at_once, billed_at = cache(partial(_are_at_once, connection)), defaultdict(set)
    for own, _ in costs:
        billed_at[own.provider_id, own.supply].add(own.location)
    for own, name in costs:
        currency, factor, words = money_in(re.sub("^costs?", "", name))
        carrier = next(filter(None, map(known_carrier, words)), None)
        words = tuple(word for word in words if not known_carrier(word))
        text = "".join(f"{word} " for word in words)
        rank = 0 if _WHOLE_BILL.fullmatch(text) else 1 if _NET_BILL.fullmatch(text) else 2
        if rank < 2 or set(words) <= _SUPPLY | _EXTRAS:
            targets = _billed_series(own, carrier, metered[own.meter_id.casefold()], twins)
            there = own if own in targets else None
            # Bills that have one address may have kept it, and a moved meter's bills may be late to follow.
            if not there and len(billed_at[own.provider_id, own.supply]) > 1 and are_at_once(tuple(targets)):
                there = _addressed(own, targets)
            named = currency and currency_named(currency, usual)
            is_supply = rank < 2 or not _SUPPLY.isdisjoint(words)
            yield own.series, name, (there or targets[0]).series, rank, factor, named, is_supply, not there


def _billed_series(
    own: Series, carrier: str | None, metered: list[Series], twins: set[tuple[str, ...]]
) -> list[Series]:
    """A bill may come from another provider than the readings, and need not repeat their carrier."""
    flows = [other for other in metered if other.direction == own.direction]
    if own in flows and carrier in (None, own.carrier):
        return [own]
    same = [other for other in flows if other.carrier == (carrier or own.carrier)]
    candidates = same or (flows if not carrier and own.carrier == "electricity" else [])
    theirs = [other for other in candidates if other.provider_id == own.provider_id] or candidates
    theirs = [other for other in theirs if other.meter_id == own.meter_id] or theirs
    providers = sorted({other.provider_id for other in theirs})
    if len({other.carrier for other in theirs}) != 1 or any(
        (*theirs[0].supply, *pair) not in twins for pair in combinations(providers, 2)
    ):
        return [own]
    fullest = max(providers, key=lambda name: len({s.location for s in theirs if s.provider_id == name}))
    return [other for other in theirs if other.provider_id == fullest]


def _are_at_once(connection: Connection, series: Sequence[Series]) -> bool:
    """Whether they are read in several locations, and for longer than a move takes."""
    query = """SELECT count(*) FROM (
        SELECT period_start FROM _usage JOIN _energy_series s USING (series)
        WHERE kind = 'energy' AND series IN (SELECT unnest(?))
        GROUP BY 1 HAVING count(DISTINCT s.location) > 1)"""
    if len({one.location for one in series}) < 2:
        return False
    ((hours,),) = connection.execute(query, [[one.series for one in series]]).fetchall()
    return bool(hours > 24 * HANDOVER_DAYS)


def _addressed(bill: Series, targets: list[Series]) -> Series | None:
    there = [one for one in targets if not locations_differ(bill, one)]
    there = [one for one in there if one.location] or there
    return there[0] if len({one.location for one in there}) == 1 else None
