"""What bills state as their cost, and whose energy each is for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple, get_type_hints

from hss_assets.measurements.model.carriers import known_carrier
from hss_assets.measurements.model.currencies import currency_named, money_in
from hss_assets.measurements.model.fields import CURRENCY, HOUR_MS, MEASURE
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.usage.series import Series, are_together, register
from hss_assets.meter_namesakes import are_side_by_side
from hss_assets.settings import Settings
from hss_assets.site_buildings import buildings_of_meters
from hss_assets.storage.tables.quoting import sql_name
from hss_assets.storage.tables.views import Connection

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
_DAYS_AT_ONCE = """
    WITH days AS (
        SELECT DISTINCT s.location, period_start::DATE AS day FROM _usage JOIN _energy_series s USING (series)
        WHERE kind = $1 AND series IN (SELECT unnest($2)) AND s.location IS NOT NULL
            AND coalesce(energy_kwh, volume_m3, sum) != 0)
    SELECT (SELECT count(*) FROM (SELECT day FROM days GROUP BY 1 HAVING count(*) > 1)),
        (SELECT coalesce(min(own), 0) FROM (SELECT count(*) AS own FROM days GROUP BY location))"""


class _Cost(NamedTuple):
    """A series' measure, and the `target` whose energy it pays for."""

    series: int
    name: str
    target: int
    rank: int
    factor: float
    named: str
    """The currency in its name, or nothing."""
    is_supply: bool
    is_loose: bool
    """The target only stands for its meter, wherever this is."""
    is_from_another: bool
    """From another provider than the target's."""


def billed_hours(settings: Settings, connection: Connection) -> str:
    """What bills state, for the series whose energy they are for. Where two currencies meet, it is null."""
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
        choices = list(_cost_measures(connection, settings, usual))
    names = dict.fromkeys(("provider_id", "meter_id", "event_id", "stated"), str)
    register(connection, "_currencies", names | {"first_ms": int, "last_ms": int}, spans)
    register(connection, "_costs", get_type_hints(_Cost), choices)
    return f"""
        WITH amounts AS (
            SELECT series, target, month, period_start, rank, any_value(nullif(named, '')) AS named,
                if(rank = 2, sum(sum * factor), arg_min(sum * factor, name)) AS cost,
                max(weight_ms) AS billed_ms, bool_or(is_loose) AS is_loose,
                bool_or(is_from_another) AS is_from_another
            FROM _usage JOIN _costs USING (series, name) WHERE kind = 'measures'
            GROUP BY series, target, month, period_start, rank HAVING bool_or(is_supply)
            QUALIFY rank = min(rank) OVER (PARTITION BY series, target, period_start)
        )
        SELECT target AS series, month, period_start, cost, billed_ms, is_loose, is_from_another,
            coalesce(named, if(min(stated) = max(stated), min(stated), NULL)) AS currency
        FROM amounts a JOIN _energy_series s USING (series) LEFT JOIN _currencies c
            ON (c.provider_id, c.meter_id, c.event_id) = (s.provider_id, s.meter_id, s.event_id)
            AND epoch_ms(period_start) BETWEEN first_ms - {HOUR_MS - 1} AND greatest(last_ms - 1, first_ms)
        GROUP BY a.series, target, month, period_start, cost, billed_ms, is_loose, is_from_another, named"""


def _cost_measures(connection: Connection, settings: Settings, usual: str | None) -> Iterator[_Cost]:
    """A whole bill wins over one without tax, and that over the sum of its parts. A price is no cost."""
    fields = ", ".join(Series._fields)
    series = {
        row[0]: Series(*row) for row in connection.sql(f"SELECT {fields} FROM _energy_series").fetchall()
    }
    query = "SELECT DISTINCT series, name FROM _usage WHERE kind = 'measures' AND name LIKE 'cost%'"
    costs = [(series[number], name) for number, name in connection.sql(query).fetchall()]
    targets = _Targets(connection, settings, series, {own for own, _ in costs})
    for own, name in costs:
        currency, factor, words = money_in(re.sub("^costs?", "", name))
        carrier = next(filter(None, map(known_carrier, words)), None)
        words = tuple(word for word in words if not known_carrier(word))
        text = "".join(f"{word} " for word in words)
        rank = 0 if _WHOLE_BILL.fullmatch(text) else 1 if _NET_BILL.fullmatch(text) else 2
        if rank < 2 or set(words) <= _SUPPLY | _EXTRAS:
            target, is_loose = targets.of(own, carrier)
            named = (currency and currency_named(currency, usual)) or ""
            is_supply = rank < 2 or not _SUPPLY.isdisjoint(words)
            is_from_another = target.provider_id != own.provider_id
            yield _Cost(
                own.series, name, target.series, rank, factor, named, is_supply, is_loose, is_from_another
            )


class _Targets:
    """Finds the energy that a bill is for."""

    def __init__(
        self,
        connection: Connection,
        settings: Settings,
        series: Mapping[int, Series],
        bills: Iterable[Series],
    ) -> None:
        self._connection = connection
        self._are_together = partial(are_together, buildings_of_meters(settings))
        self._metered, self._bills = defaultdict(list), defaultdict(list)
        query = "SELECT DISTINCT series FROM _usage WHERE kind = 'energy'"
        for (number,) in sorted(connection.sql(query).fetchall()):
            self._metered[series[number].meter_id.casefold()].append(series[number])
        for bill in bills:
            self._bills[bill.provider_id, bill.supply].append(bill)
        query = "SELECT meter_id, carrier, direction, providers FROM _namesakes WHERE is_one"
        self._twins = {(*supply, *providers) for *supply, providers in connection.sql(query).fetchall()}

    def of(self, bill: Series, carrier: str | None) -> tuple[Series, bool]:
        """With whether the bill is loose. Its address may be an old one, unless several hold at once."""
        targets = self._meter_of(bill, carrier)
        if bill in targets:
            return bill, False
        if not bill.location:
            return targets[0], True
        there = [one for one in targets if self._are_together(bill, one)]
        if not there and self._are_at_once("measures", self._bills[bill.provider_id, bill.supply]):
            return bill, False
        there = [one for one in there if one.location] or there
        if len({one.location for one in there}) == 1 and self._are_at_once("energy", targets):
            return there[0], False
        return targets[0], True

    def _meter_of(self, bill: Series, carrier: str | None) -> list[Series]:
        """A bill may come from another provider than the readings, and need not repeat their carrier."""
        flows = [one for one in self._metered[bill.meter_id.casefold()] if one.direction == bill.direction]
        if bill in flows and carrier in (None, bill.carrier):
            return [bill]
        if not any(one.meter_id == bill.meter_id or self._are_together(bill, one) for one in flows):
            return [bill]
        same = [one for one in flows if one.carrier == (carrier or bill.carrier)]
        candidates = same or (flows if not carrier and bill.carrier == "electricity" else [])
        theirs = [one for one in candidates if one.provider_id == bill.provider_id] or candidates
        theirs = [one for one in theirs if one.meter_id == bill.meter_id] or theirs
        locations = defaultdict(set)
        for one in theirs:
            locations[one.provider_id].add(one.location)
        if len({one.carrier for one in theirs}) != 1 or any(
            (*theirs[0].supply, *pair) not in self._twins for pair in combinations(sorted(locations), 2)
        ):
            return [bill]
        fullest = max(sorted(locations), key=lambda provider: len(locations[provider]))
        return [one for one in theirs if one.provider_id == fullest]

    def _are_at_once(self, kind: str, series: Sequence[Series]) -> bool:
        if len({one.location for one in series}) < 2:
            return False
        (days,) = self._connection.execute(_DAYS_AT_ONCE, [kind, [one.series for one in series]]).fetchall()
        return bool(are_side_by_side(*days))
