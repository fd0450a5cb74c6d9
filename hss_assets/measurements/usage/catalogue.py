"""The usage table's series, joined to their meters and to carbon factors as these are now.

Nothing of this is stored, so a new meter record or carbon table shows at once, with no rebuild.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property

from hss_assets.measurements.model.carriers import UNKNOWN, carrier_named
from hss_assets.measurements.model.fields import DEFAULT_CARRIER, DEFAULT_DIRECTION, SERIES
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.store.meters import COLUMNS, current_meters, parents_of
from hss_assets.measurements.usage.carbon import factors, load_intensities, source_of
from hss_assets.measurements.usage.series import Series, location_levels, register
from hss_assets.measurements.usage.twins import Namesakes, Twin
from hss_assets.meter_hierarchy import Hierarchy, Meter
from hss_assets.meter_namesakes import FOR_EVER_MS
from hss_assets.settings import Settings
from hss_assets.storage.tables.views import Connection


class Catalogue:
    """The series that the connection's `_usage` holds."""

    def __init__(self, connection: Connection, settings: Settings, usage: str = "_usage") -> None:
        self._connection, self._settings = connection, settings
        query = f"""SELECT series, {", ".join(SERIES)}, bool_and(name IS NOT NULL), min(month), max(month)
            FROM {usage} WHERE kind = 'series'"""
        stored = connection.execute(f"{query} GROUP BY ALL ORDER BY ALL").fetchall()
        years = [int(month[:4]) for row in stored for month in row[-2:]]
        self._years = range(min(years, default=0), max(years, default=-1) + 1)
        meters = current_meters(settings)
        records = {(row["provider_id"], row["meter_id"]): row for row in meters.select(COLUMNS).to_pylist()}
        self._hierarchy = Hierarchy(parents_of(meters), {row[1:3] for row in stored})
        given = settings.section(MeasurementsSettings).calorific_values
        calorific = {carrier_named(carrier): kwh for carrier, kwh in given.items()}
        self.series: list[Series] = []
        for number, provider, meter, event, location, carrier, direction, only_volume, _, _ in stored:
            record = records.get(self._hierarchy.identity((provider, meter)), {})
            location = location or record.get("location")
            carrier = carrier or record.get("carrier") or (UNKNOWN if only_volume else DEFAULT_CARRIER)
            direction = direction or record.get("direction") or DEFAULT_DIRECTION
            self.series.append(
                Series(
                    number,
                    provider,
                    meter,
                    event,
                    location,
                    carrier,
                    direction,
                    record.get("purpose"),
                    calorific.get(carrier),
                )
            )
        self._namesakes = Namesakes(connection, settings)
        self.series = self._namesakes.with_places(self.series)

    def register_namesakes(self) -> str:
        return self._namesakes.register(self.series)

    def register_series(self, name: str) -> None:
        types = dict.fromkeys(Series._fields, str) | {"series": int, "kwh_per_m3": float}
        register(self._connection, name, types, self.series)

    def register_factors(self, name: str, margin_years: int = 0) -> None:
        """`series`, `year`, `kg_per_kwh` and its `source`. Only what is imported has a factor."""
        config = self._settings.section(MeasurementsSettings).carbon
        years = range(self._years.start - margin_years, self._years.stop + margin_years)
        by_carrier = {carrier_named(carrier): grams for carrier, grams in config.carriers.items()}
        by_country = defaultdict(list)
        rows = []
        for series in (series for series in self.series if series.direction == DEFAULT_DIRECTION):
            if series.carrier in by_carrier:
                source = "the setting measurements.carbon.carriers"
                rows += [(series.series, year, by_carrier[series.carrier] / 1000, source) for year in years]
            elif series.carrier == DEFAULT_CARRIER:
                country = dict(location_levels(series.location)).get("country") or config.country
                by_country[country].append(series.series)
        intensities = load_intensities(self._settings)
        for country, year, grams in factors(intensities, filter(None, by_country), years):
            source = source_of(self._settings, intensities, country, year)
            rows += [(number, year, grams / 1000, source) for number in by_country[country]]
        register(
            self._connection, name, {"series": int, "year": int, "kg_per_kwh": float, "source": str}, rows
        )

    def register_nesting(
        self, name: str, chosen: Sequence[Series], group: Callable[[Series], Hashable]
    ) -> bool:
        """Say which chosen series lie above which, and whether any do.

        Series with the same ones above them are a family. `<name>` has each one's `family`, and
        `<name>_above` the `series` above each, with whether it is in the `same_group` and `is_twin`,
        `from_ms` and `until_ms`. The finer of two twins is above the other, which then only fills its gaps.
        """
        by_meter = defaultdict(list)
        for series in chosen:
            by_meter[self._identity(series), series.carrier, series.direction].append(series)
        numbered = {series.series: series for series in chosen}
        finer, twins = defaultdict(set), defaultdict(set)
        for fine, coarse, from_ms, until_ms in self.twins:
            finer[coarse.series].add((fine.series, from_ms, until_ms, True))
            twins[fine.series].add(coarse)
            twins[coarse.series].add(fine)

        @cache
        def over(meter: Meter, carrier: str, direction: str) -> frozenset[int]:
            ancestors = self._hierarchy.above(meter)
            upper = [other for a in ancestors for other in by_meter.get((a, carrier, direction), ())]
            return frozenset(one.series for other in upper for one in (other, *twins[other.series]))

        families: dict[Hashable, int] = {}
        members, above = [], []
        for series in chosen:
            meters = map(self._identity, (series, *twins[series.series]))
            mains = frozenset().union(*(over(m, series.carrier, series.direction) for m in meters))
            # A record may name its own twin as its parent.
            mains -= {series.series, *(twin.series for twin in twins[series.series])}
            spans = finer[series.series] | {(number, -FOR_EVER_MS, FOR_EVER_MS, False) for number in mains}
            if upper := frozenset(span for span in spans if span[0] in numbered):
                key = (upper, group(series))
                if key not in families:
                    families[key] = len(families)
                    above += [(families[key], n, *how, group(numbered[n]) == key[-1]) for n, *how in upper]
                members.append((series.series, families[key]))
        register(self._connection, name, {"series": int, "family": int}, members)
        types: dict[str, type] = dict.fromkeys(("family", "series", "from_ms", "until_ms"), int)
        register(self._connection, f"{name}_above", types | {"is_twin": bool, "same_group": bool}, above)
        return bool(members)

    @cached_property
    def twins(self) -> list[Twin]:
        return self._namesakes.twins(self.series)

    def real_meter(self, series: Series) -> Meter:
        """Its provider and meter; or those of one of its twins, the same for them all."""
        own = series.provider_id, series.meter_id
        return self._first_twins.get(series.series, own)

    @cached_property
    def _first_twins(self) -> dict[int, Meter]:
        first: dict[int, Meter] = {}
        for twin in self.twins:
            names = [(one.provider_id, one.meter_id) for one in (twin.fine, twin.coarse)]
            for one in (twin.fine, twin.coarse):
                first[one.series] = min([*names, first.get(one.series, names[0])])
        return first

    def _identity(self, series: Series) -> Meter:
        return self._hierarchy.identity((series.provider_id, series.meter_id))


def with_nesting(energy: str, nesting: str, any_nested: bool) -> str:
    """SQL that marks a row `under_any` meter with energy in its period, or `under_own`: in its group."""
    if not any_nested:
        return f"SELECT *, false AS under_any, false AS under_own FROM ({energy})"
    return f"""
        SELECT e.*, upper_meter.family IS NOT NULL AS under_any,
            coalesce(upper_meter.same_group, false) AS under_own
        FROM ({energy}) e LEFT JOIN {nesting} member USING (series) LEFT JOIN (
            SELECT family, period_start, bool_or(same_group) AS same_group
            FROM ({energy}) JOIN {nesting}_above USING (series)
            WHERE epoch_ms(period_start) >= from_ms AND epoch_ms(period_start) < until_ms GROUP BY ALL
        ) upper_meter ON upper_meter.family = member.family AND upper_meter.period_start = e.period_start"""
