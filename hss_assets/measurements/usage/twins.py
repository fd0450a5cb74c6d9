"""One meter that two providers report, found from their ids, places and figures."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cmp_to_key
from itertools import combinations, pairwise, product, starmap
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from hss_assets.measurements.model.fields import HOUR_MS
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.usage.series import Series, location_levels, register
from hss_assets.meter_namesakes import MOST_PROVIDERS, chained, namesakes_agree
from hss_assets.settings import Settings
from hss_assets.storage.tables.quoting import sql_text
from hss_assets.storage.tables.views import Connection

FOR_EVER_MS = 1 << 52

_Meter = tuple[Series, ...]
"""One provider's series of a supply."""

_CLEARLY_FINER = 5
_HOURS = """
    SELECT meter, period_start, sum(coalesce(energy_kwh, volume_m3 * kwh_per_m3, volume_m3)) AS amount,
        max(covered_ms) AS ms
    FROM _usage JOIN _namesake_series USING (series) WHERE kind = 'energy' GROUP BY ALL"""
_CALENDAR = """
    SELECT period_start, timezone({zone}, period_start)::DATE AS day FROM (
        SELECT unnest(generate_series(
            min(period_start) - INTERVAL 25 HOURS, max(period_start) + INTERVAL 25 HOURS, INTERVAL 1 HOUR
        )) AS period_start FROM _usage SEMI JOIN _namesake_series USING (series) WHERE kind = 'energy')"""
_DAYS = f"""
    SELECT meter, day, sum(amount) AS amount, sum(ms)::DOUBLE AS ms,
        coalesce(min(amount / nullif(ms, 0)) < 0.999999 * max(amount / nullif(ms, 0)), false) AS is_uneven
    FROM ({_HOURS}) JOIN _namesake_days USING (period_start) WHERE amount IS NOT NULL GROUP BY ALL"""


class Twin(NamedTuple):
    """Two series of one meter, and the time in which the first is the finer."""

    fine: Series
    coarse: Series
    from_ms: int
    until_ms: int


def find_twins(connection: Connection, series: Sequence[Series], settings: Settings) -> list[Twin]:
    """One year settles that two are one. Each year has its own finer one, as a smart meter may come later."""
    pairs = list(_namesakes(series))
    if not pairs:
        return []
    years = _Years(connection, [meter for pair in pairs for meter in pair], settings)
    possible = set(map(frozenset, pairs))
    same = chained(
        (pair for pair in pairs if any(years.agreement(pair).values())),
        lambda *pair: frozenset(pair) in possible,
    )
    twins: list[Twin] = []
    for own in dict.fromkeys(same.values()):
        orders = {year.number: year.finest_first(own) for year in years.each}
        for pair in combinations(own, 2):
            shared = years.shared_by(pair)
            edges = [-FOR_EVER_MS, *(year.start_ms for year in shared[1:]), FOR_EVER_MS]
            order = [sorted(pair, key=orders[year.number].index) for year in shared] or [list(pair)]
            for both, span in zip(order, pairwise(edges), strict=True):
                twins += (Twin(fine, coarse, *span) for fine, coarse in product(*both))
    return twins


def register_namesakes(connection: Connection, series: Sequence[Series], settings: Settings) -> str:
    """What the figures say of each pair of namesakes, for those who know more of their places.

    `_ranks` has each one's place among them in each local year. The finest has 0.
    """
    import pyarrow as pa

    ranks, pairs = [], []
    if supplies := list(_supplies(series)):
        years = _Years(connection, [meter for supply in supplies for meter in supply], settings)
        ranks = [
            (one.series, year.number, place)
            for year, supply in product(years.each, supplies)
            for place, meter in enumerate(year.finest_first(supply))
            for one in meter
        ]
        together = set(_namesakes(series))
        for pair in (pair for supply in supplies for pair in combinations(supply, 2)):
            agree, providers = years.agreement(pair), [meter[0].provider_id for meter in pair]
            pairs.append(
                (*_supply_of(pair[0][0]), providers, pair not in together, [*agree], [*agree.values()])
            )
    register(connection, "_ranks", {"series": int, "year": int, "rank": int}, ranks)
    columns = dict.fromkeys(("meter_id", "carrier", "direction"), pa.string()) | {
        "providers": pa.list_(pa.string()),
        "is_apart": pa.bool_(),
        "years": pa.list_(pa.int64()),
        "agree": pa.list_(pa.bool_()),
    }
    rows = [dict(zip(columns, pair, strict=True)) for pair in pairs]
    connection.register("_compared", pa.Table.from_pylist(rows, pa.schema(columns)))
    return "FROM _compared"


@dataclass(frozen=True)
class _Year:
    number: int
    days: slice
    start_ms: int
    changes_a_day: Mapping[_Meter, float]
    """Of the meters that have figures in it."""
    spacing_ms: Mapping[tuple[str, str], float]

    def finest_first(self, meters: Iterable[_Meter]) -> list[_Meter]:
        by_provider = sorted(meters, key=lambda meter: meter[0].provider_id)
        return sorted(by_provider, key=cmp_to_key(self._coarser_by))

    def _coarser_by(self, one: _Meter, other: _Meter) -> int:
        ours, theirs = (self.spacing_ms.get((m[0].provider_id, m[0].meter_id), 0) for m in (one, other))
        # Figures that never change do not show how often they were read.
        if max(ours, theirs) > _CLEARLY_FINER * min(ours, theirs) > 0:
            return 1 if ours > theirs else -1
        return int(np.sign(self.changes_a_day.get(other, -1) - self.changes_a_day.get(one, -1)))


class _Years:
    """The figures of some meters by local day."""

    def __init__(self, connection: Connection, meters: Iterable[_Meter], settings: Settings) -> None:
        from hss_assets.measurements.store.summaries import spacings_ms

        zone = settings.section(MeasurementsSettings).time_zone
        self._rows = {meter: row for row, meter in enumerate(dict.fromkeys(meters))}
        members = [(one.series, row, one.kwh_per_m3) for own, row in self._rows.items() for one in own]
        register(connection, "_namesake_series", {"series": int, "meter": int, "kwh_per_m3": float}, members)
        connection.execute(
            f"CREATE OR REPLACE TEMP TABLE _namesake_days AS {_CALENDAR.format(zone=sql_text(zone))}"
        )
        calendar = connection.sql("SELECT day, count(*) AS hours FROM _namesake_days GROUP BY 1 ORDER BY 1")
        days, hours = calendar.fetchnumpy().values()
        found, self._day_ms = connection.sql(_DAYS).fetchnumpy(), hours * float(HOUR_MS)
        places = found["meter"], np.searchsorted(days, found["day"])
        self._amount, self._coverage, is_uneven = np.zeros((3, len(self._rows), len(days)))
        self._amount[places], self._coverage[places] = found["amount"], found["ms"] / self._day_ms[places[1]]
        is_uneven[places] = found["is_uneven"]
        rate = self._amount / np.where(self._coverage > 0, self._coverage * self._day_ms, 1)

        def year(number: int, own: slice) -> _Year:
            steps = ~np.isclose(rate[:, own][:, 1:], rate[:, own][:, :-1], rtol=1e-7, atol=0)
            changes = is_uneven[:, own].sum(axis=1) + steps.sum(axis=1)
            read = (self._coverage[:, own] > 0).sum(axis=1)
            start_ms, end_ms = (
                int(datetime(n, 1, 1, tzinfo=ZoneInfo(zone)).timestamp()) * 1000 for n in (number, number + 1)
            )
            daily = {meter: changes[row] / read[row] for meter, row in self._rows.items() if read[row]}
            return _Year(number, own, start_ms, daily, spacings_ms(settings, start_ms, end_ms))

        firsts, starts = np.unique(days.astype("datetime64[Y]"), return_index=True)
        spans = starmap(slice, pairwise([*starts.tolist(), len(days)]))
        self.each = [year(first.year, own) for first, own in zip(firsts.tolist(), spans, strict=True)]

    def shared_by(self, meters: Iterable[_Meter]) -> list[_Year]:
        return [year for year in self.each if all(meter in year.changes_a_day for meter in meters)]

    def agreement(self, pair: Sequence[_Meter]) -> dict[int, bool | None]:
        """By each year in which both have figures."""
        both = [self._rows[meter] for meter in pair]
        return {
            year.number: namesakes_agree(self._amount[both], self._coverage[both], self._day_ms, year.days)
            for year in self.shared_by(pair)
        }


def may_lack_place(series: Sequence[Series]) -> bool:
    """Whether one with no location has a namesake with one."""
    return any(len({bool(one.location) for one in (*a, *b)}) > 1 for a, b in _namesakes(series))


def _supply_of(series: Series) -> tuple[str, ...]:
    return series.meter_id.casefold(), series.carrier, series.direction


def _supplies(series: Sequence[Series]) -> Iterator[list[_Meter]]:
    """Several providers' meters with one id, carrier and direction, in the order of the providers."""
    supplies: dict[tuple[str, ...], dict[str, list[Series]]] = defaultdict(lambda: defaultdict(list))
    for one in series:
        supplies[_supply_of(one)][one.provider_id].append(one)
    for by_provider in supplies.values():
        if 1 < len(by_provider) <= MOST_PROVIDERS:
            yield [tuple(by_provider[provider]) for provider in sorted(by_provider)]


def _namesakes(series: Sequence[Series]) -> Iterator[tuple[_Meter, _Meter]]:
    """The pairs of a supply whose locations do not tell them apart."""
    for supply in _supplies(series):
        placed = [
            (own, [dict(location_levels(where.casefold())) for where in {s.location or "" for s in own}])
            for own in supply
        ]
        for (ours, here), (theirs, there) in combinations(placed, 2):
            if any(all(a[level] == b[level] for level in a.keys() & b) for a, b in product(here, there)):
                yield ours, theirs
