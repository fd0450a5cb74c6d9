"""The figures of meters that share an id, by local year: whether they agree, and which is the finer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cmp_to_key
from itertools import pairwise, starmap
from zoneinfo import ZoneInfo

import numpy as np

from hss_assets.measurements.model.fields import HOUR_MS
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.usage.series import Series, register
from hss_assets.meter_namesakes import namesakes_agree
from hss_assets.settings import Settings
from hss_assets.storage.tables.quoting import sql_text
from hss_assets.storage.tables.views import Connection

Namesake = tuple[Series, ...]
"""One provider's series of a supply."""

_CLEARLY_FINER = 5
_MOST_DAYS = 0.9
_HOURS = """
    SELECT meter, period_start, sum(coalesce(energy_kwh, volume_m3 * kwh_per_m3, volume_m3)) AS amount,
        sum(volume_m3) AS m3, count(coalesce(energy_kwh, volume_m3 * kwh_per_m3)) AS energies,
        max(covered_ms) AS ms, count(DISTINCT known_location) AS locations
    FROM _usage JOIN _namesake_series USING (series) WHERE kind = 'energy' GROUP BY ALL"""
_CALENDAR = """
    SELECT period_start, timezone({zone}, period_start)::DATE AS day FROM (
        SELECT unnest(generate_series(
            min(period_start) - INTERVAL 25 HOURS, max(period_start) + INTERVAL 25 HOURS, INTERVAL 1 HOUR
        )) AS period_start FROM _usage SEMI JOIN _namesake_series USING (series) WHERE kind = 'energy')"""
_DAYS = f"""
    SELECT meter, day, sum(amount) AS amount, sum(ms)::DOUBLE AS ms, coalesce(sum(m3), 0) AS m3,
        sum(energies) > 0 AS has_energy, min(locations) AS locations,
        coalesce(min(amount / nullif(ms, 0)) < 0.999999 * max(amount / nullif(ms, 0)), false) AS is_uneven
    FROM ({_HOURS}) JOIN _namesake_days USING (period_start) WHERE amount IS NOT NULL GROUP BY ALL"""


@dataclass(frozen=True)
class _Year:
    number: int
    days: slice
    start_ms: int
    changes_a_day: Mapping[int, float]
    """Of the meters that have figures in it."""
    spacing_ms: Mapping[tuple[str, str], float]
    with_energy: set[int]
    """The others have only a volume, with no calorific value."""

    def finest_first(self, meters: Iterable[Namesake]) -> list[Namesake]:
        by_provider = sorted(meters, key=lambda meter: meter[0].provider_id)
        return sorted(by_provider, key=cmp_to_key(self._coarser_by))

    def _coarser_by(self, one: Namesake, other: Namesake) -> int:
        if has_more := (_key(other) in self.with_energy) - (_key(one) in self.with_energy):
            return has_more
        ours, theirs = (self.spacing_ms.get((m[0].provider_id, m[0].meter_id), 0) for m in (one, other))
        # Figures that never change do not show how often they were read.
        if max(ours, theirs) > _CLEARLY_FINER * min(ours, theirs) > 0:
            return 1 if ours > theirs else -1
        return int(np.sign(self.changes_a_day.get(_key(other), -1) - self.changes_a_day.get(_key(one), -1)))


class Years:
    """The figures of some meters by local day."""

    def __init__(self, connection: Connection, meters: Iterable[Namesake], settings: Settings) -> None:
        from hss_assets.measurements.store.summaries import spacings_ms

        zone = settings.section(MeasurementsSettings).time_zone
        meters = list(dict.fromkeys(meters))
        self._agreements: dict[tuple[int, ...], dict[int, bool | None]] = {}
        self._rows = {_key(meter): row for row, meter in enumerate(meters)}
        members = [(s.series, row, s.kwh_per_m3, s.location) for row, own in enumerate(meters) for s in own]
        types = {"series": int, "meter": int, "kwh_per_m3": float, "known_location": str}
        register(connection, "_namesake_series", types, members)
        connection.execute(
            f"CREATE OR REPLACE TEMP TABLE _namesake_days AS {_CALENDAR.format(zone=sql_text(zone))}"
        )
        calendar = connection.sql("SELECT day, count(*) AS hours FROM _namesake_days GROUP BY 1 ORDER BY 1")
        days, hours = calendar.fetchnumpy().values()
        found, self._day_ms = connection.sql(_DAYS).fetchnumpy(), hours * float(HOUR_MS)
        places = found["meter"], np.searchsorted(days, found["day"])
        self._amount, self._m3, self._coverage, self._locations, is_uneven, has_energy = np.zeros(
            (6, len(self._rows), len(days))
        )
        self._locations[places] = found["locations"]
        self._amount[places], self._coverage[places] = found["amount"], found["ms"] / self._day_ms[places[1]]
        self._m3[places], is_uneven[places], has_energy[places] = (
            found["m3"],
            found["is_uneven"],
            found["has_energy"],
        )
        rate = self._amount / np.where(self._coverage > 0, self._coverage * self._day_ms, 1)

        def year(number: int, own: slice) -> _Year:
            steps = ~np.isclose(rate[:, own][:, 1:], rate[:, own][:, :-1], rtol=1e-7, atol=0)
            changes = is_uneven[:, own].sum(axis=1) + steps.sum(axis=1)
            read = (self._coverage[:, own] > 0).sum(axis=1)
            start_ms, end_ms = (
                int(datetime(n, 1, 1, tzinfo=ZoneInfo(zone)).timestamp()) * 1000 for n in (number, number + 1)
            )
            daily = {key: changes[row] / read[row] for key, row in self._rows.items() if read[row]}
            with_energy = {key for key, row in self._rows.items() if has_energy[row, own].any()}
            return _Year(number, own, start_ms, daily, spacings_ms(settings, start_ms, end_ms), with_energy)

        firsts, starts = np.unique(days.astype("datetime64[Y]"), return_index=True)
        spans = starmap(slice, pairwise([*starts.tolist(), len(days)]))
        self.each = [year(first.year, own) for first, own in zip(firsts.tolist(), spans, strict=True)]

    def has(self, meters: Iterable[Namesake]) -> bool:
        return all(_key(meter) in self._rows for meter in meters)

    def shared_by(self, meters: Iterable[Namesake]) -> list[_Year]:
        return [year for year in self.each if all(_key(meter) in year.changes_a_day for meter in meters)]

    def agreement(self, pair: Sequence[Namesake]) -> dict[int, bool | None]:
        """By each year in which both have figures."""
        if (keys := tuple(map(_key, pair))) not in self._agreements:
            self._agreements[keys] = {
                year.number: self._agree_in(year, keys) for year in self.shared_by(pair)
            }
        return self._agreements[keys]

    def _agree_in(self, year: _Year, keys: Sequence[int]) -> bool | None:
        both, is_by_energy = [self._rows[key] for key in keys], year.with_energy.issuperset(keys)
        if not (
            is_by_energy or self._m3[both, year.days].any(axis=1).all() or year.with_energy.isdisjoint(keys)
        ):
            return None
        amounts, coverage = (self._amount if is_by_energy else self._m3)[both], self._coverage[both]
        agree = namesakes_agree(amounts, coverage, self._day_ms, year.days)
        if agree is not False:
            return agree
        # A provider that has the meter in several locations may lack one's bill or file.
        read = (self._locations[row, year.days][self._coverage[row, year.days] > 0] for row in both)
        usual = [[np.quantile(counts, _MOST_DAYS, method="lower")] for counts in read]
        is_complete = self._locations[both] >= usual
        if coverage[~is_complete].any():
            return bool(namesakes_agree(amounts, coverage * is_complete, self._day_ms, year.days))
        return False


def _key(meter: Namesake) -> int:
    """It stays the same when the meter is given a location."""
    return meter[0].series
