"""One meter that two providers report, found from their ids, places and figures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations, pairwise, product, starmap
from typing import NamedTuple

from hss_assets.errors import InputError
from hss_assets.measurements.usage.namesake_years import Namesake, Years
from hss_assets.measurements.usage.series import (
    Series,
    are_together,
    location_down_to,
    location_levels,
    locations_differ,
    register,
)
from hss_assets.meter_namesakes import FOR_EVER_MS, MOST_PROVIDERS, chained
from hss_assets.settings import Settings
from hss_assets.site_buildings import buildings_of_meters
from hss_assets.storage.tables.views import Connection

_Pair = tuple[Namesake, Namesake]


class Twin(NamedTuple):
    """Two series of one meter, and the time in which the first is the finer."""

    fine: Series
    coarse: Series
    from_ms: int
    until_ms: int


class Namesakes:
    """Compares the meters that share an id. Their figures are read once, and only if there are any."""

    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection, self._settings = connection, settings
        self._years: Years | None = None

    def with_places(self, series: Sequence[Series]) -> list[Series]:
        """One that has no location takes that of its twins, as far as it is beyond doubt.

        Buildings have no say here, since they are found from these locations.
        """
        pairs = list(_namesakes(series, {}))
        if all(len({bool(one.location) for one in (*a, *b)}) == 1 for a, b in pairs):
            return list(series)
        apart = self._given_own_buildings()
        places: dict[int, str | None] = {}
        for own in self._sets(pairs):
            every = [one for meter in own for one in meter]
            is_restated = any((one.provider_id, one.meter_id.casefold()) in apart for one in every)
            for meter in own:
                locations = [one.location for one in every if one.location and one not in meter]
                place = _undisputed(locations, {"building"} if is_restated else set())
                places |= {one.series: place for one in meter}
        return [one._replace(location=one.location or places.get(one.series)) for one in series]

    def twins(self, series: Sequence[Series]) -> list[Twin]:
        """One year settles that two are one. Each has its own finer one: a smart meter may come later."""
        twins: list[Twin] = []
        for own in self._sets(self._linked_pairs(series)):
            years = self._years_of(own)
            orders = {year.number: year.finest_first(own) for year in years.each}
            for pair in combinations(own, 2):
                shared = years.shared_by(pair)
                edges = [-FOR_EVER_MS, *(year.start_ms for year in shared[1:]), FOR_EVER_MS]
                order = [sorted(pair, key=orders[year.number].index) for year in shared] or [list(pair)]
                for both, span in zip(order, pairwise(edges), strict=True):
                    twins += (Twin(fine, coarse, *span) for fine, coarse in product(*both))
        return twins

    def register(self, series: Sequence[Series]) -> str:
        """What the figures say of each pair, and whether it counts as one.

        `_ranks` has each one's place among its namesakes in each local year. The finest has 0.
        """
        import pyarrow as pa

        ranks, rows = [], []
        if supplies := list(_supplies(series)):
            years = self._years_of([meter for supply in supplies for meter in supply])
            ranks = [
                (one.series, year.number, place)
                for year, supply in product(years.each, supplies)
                for place, meter in enumerate(year.finest_first(supply))
                for one in meter
            ]
            same = {meter: own for own in self._sets(self._linked_pairs(series)) for meter in own}
            for pair in (pair for supply in supplies for pair in combinations(supply, 2)):
                agree, providers = years.agreement(pair), [meter[0].provider_id for meter in pair]
                is_apart = all(starmap(locations_differ, product(*pair)))
                is_one = pair[1] in same.get(pair[0], ())
                rows.append((*pair[0][0].supply, providers, is_apart, is_one, [*agree], [*agree.values()]))
        register(self._connection, "_ranks", {"series": int, "year": int, "rank": int}, ranks)
        columns = dict.fromkeys(("meter_id", "carrier", "direction"), pa.string()) | {
            "providers": pa.list_(pa.string()),
            **dict.fromkeys(("is_apart", "is_one"), pa.bool_()),
            "years": pa.list_(pa.int64()),
            "agree": pa.list_(pa.bool_()),
        }
        named = [dict(zip(columns, row, strict=True)) for row in rows]
        self._connection.register("_compared", pa.Table.from_pylist(named, pa.schema(columns)))
        return "FROM _compared"

    def _given_own_buildings(self) -> set[tuple[str, str]]:
        """The providers' meters that `shares.csv` names apart from their namesakes."""
        from hss_assets.measurements.estate.shares import read_shares

        # A mistake in that table fails the site's run, and is reported there.
        with suppress(InputError):
            named = read_shares(self._settings).select("provider", "meter").drop_nulls().rows()
            return {(provider, meter.casefold()) for provider, meter in named}
        return set()

    def _linked_pairs(self, series: Sequence[Series]) -> list[_Pair]:
        return list(_namesakes(series, buildings_of_meters(self._settings))) if any(_supplies(series)) else []

    def _sets(self, pairs: Sequence[_Pair]) -> list[tuple[Namesake, ...]]:
        """The meters of each are one. Two in different places may be, if the one ends as the other begins."""
        if not pairs:
            return []
        years, possible = (
            self._years_of([meter for pair in pairs for meter in pair]),
            set(map(frozenset, pairs)),
        )
        same = chained(
            (pair for pair in pairs if any(years.agreement(pair).values())),
            lambda *pair: frozenset(pair) in possible or set(years.agreement(pair).values()) <= {None},
        )
        return list(dict.fromkeys(same.values()))

    def _years_of(self, meters: Sequence[Namesake]) -> Years:
        if not (self._years and self._years.has(meters)):
            self._years = Years(self._connection, meters, self._settings)
        return self._years


def _supplies(series: Sequence[Series]) -> Iterator[list[Namesake]]:
    """Several providers' meters with one id, carrier and direction, in the order of the providers."""
    supplies: dict[tuple[str, ...], dict[str, list[Series]]] = defaultdict(lambda: defaultdict(list))
    for one in series:
        supplies[one.supply][one.provider_id].append(one)
    for by_provider in supplies.values():
        if 1 < len(by_provider) <= MOST_PROVIDERS:
            yield [tuple(by_provider[provider]) for provider in sorted(by_provider)]


def _namesakes(
    series: Sequence[Series], buildings: Mapping[tuple[str, str, str | None], set[str]]
) -> Iterator[_Pair]:
    """The pairs of a supply whose places do not tell them apart."""
    together = partial(are_together, buildings)
    for supply in _supplies(series):
        yield from (pair for pair in combinations(supply, 2) if any(starmap(together, product(*pair))))


def _undisputed(locations: Sequence[str], doubtful: set[str]) -> str | None:
    """The fullest, down to the first level that is `doubtful` or that they give differently."""
    values = defaultdict(set)
    for level, value in (part for location in locations for part in location_levels(location.casefold())):
        values[level].add(value)
    fullest = max(locations, key=lambda location: len(location_levels(location)), default="")
    for depth, (level, _) in enumerate(location_levels(fullest)):
        if level in doubtful or len(values[level]) > 1:
            return location_down_to(fullest, depth)
    return fullest or None
