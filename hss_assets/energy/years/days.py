"""Each meter's local days, summed from its hours. An array is by meter and day."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache

import numpy as np
import pyarrow as pa

from hss_assets.energy.years.calendar import HOUR_MS, Calendar
from hss_assets.energy.years.meters import Meter
from hss_assets.energy.years.moves import Cut, Cuts
from hss_assets.storage.tables.views import Connection

_HALF_A_DAY = 0.5
_PLAUSIBLE_CELSIUS = (-70, 50)
_USUAL = 0.95
_LONG_PERIOD_MS = 7 * 24 * HOUR_MS
_KW = f"kwh * {HOUR_MS} / least(nullif(covered_ms, 0), {HOUR_MS})"


@dataclass(frozen=True)
class Days:
    kwh: np.ndarray
    coverage: np.ndarray
    """The share of the day whose energy is known."""
    bare_m3: np.ndarray
    """The volume that has no calorific value."""
    least_kw: np.ndarray
    """Of the day's hours. NaN without readings."""
    is_even: np.ndarray
    """All its hours are alike, as they are where a longer reading was spread over them."""
    by_series: dict[int, np.ndarray]
    series_from_volume: set[int]
    """Those whose energy was worked out from a volume."""
    under: dict[tuple[int, int], np.ndarray]
    """By a sub-meter and the nearest meter above it that read at the time: the kWh that both counted."""
    billed: dict[int, dict[str, np.ndarray]]
    """By meter and currency, which is empty if nobody named it."""
    billed_share: np.ndarray
    celsius: np.ndarray
    """The day's mean outside, or NaN."""
    cut_periods: dict[tuple[int, int], tuple[date, date]]
    """By meter and the day on which a year begins: the bill, or the time between two readings, around it."""
    count_rows: Callable[[Meter], int]
    """In the year before and this one. It is slow, and seldom needed."""


def read_days(
    connection: Connection,
    calendar: Calendar,
    meters: Sequence[Meter],
    duplicates: Sequence[Sequence[Meter]],
    cuts: Cuts,
) -> Days:
    """Of each set of `duplicates`, an hour is taken from the finest that has it, as usage does."""
    first, last = calendar.utc_months
    in_time = f"month BETWEEN '{first}' AND '{last}'"
    members = [(s.number, m.index, len(m.series) > 1) for m in meters for s in m.series]
    _register(connection, "_members", members, series=pa.int64(), meter=pa.int64(), is_split=pa.bool_())
    connection.register("_calendar", calendar.hours())
    hours = _finest_hours(connection, calendar, duplicates, in_time)
    _register_cut(connection, "_hours", hours, cuts.of_energy, "kwh", "bare_m3", "kwh_from_m3")
    _register_cut(connection, "_placed", "FROM _billed_hours", cuts.of_loose_costs, "cost", only="is_loose")
    _register_cut(connection, "_bills", "FROM _placed", cuts.of_costs, "cost")
    shape = len(meters), len(calendar.days)
    meter_of = {series: meter for series, meter, _ in members}

    found = _arrays(
        connection,
        f"""SELECT series, day, sum(kwh * share) AS kwh, sum(bare_m3 * share) AS m3,
            sum(covered_ms * share) FILTER (kwh IS NOT NULL) AS ms, count(kwh_from_m3) AS converted,
            min({_KW}) AS least, max({_KW}) AS most
        FROM _hours JOIN _calendar USING (period_start) GROUP BY 1, 2""",
    )
    numbers, series = np.unique(found["series"], return_inverse=True)
    places = np.array([meter_of[number] for number in numbers.tolist()], int)[series], found["day"]
    kwh, covered, bare = (_summed(shape, places, found[name]) for name in ("kwh", "ms", "m3"))
    each = _summed((len(numbers), shape[1]), (series, found["day"]), found["kwh"])
    by_series = defaultdict(lambda: np.zeros(shape[1]), zip(numbers.tolist(), each, strict=True))
    least, most = np.full(shape, np.nan), np.full(shape, np.nan)
    least[places], most[places] = found["least"], found["most"]
    if any(is_split for *_, is_split in members):
        joined = _arrays(
            connection,
            f"""SELECT meter, day, min({_KW}) AS least, max({_KW}) AS most FROM (
                SELECT meter, period_start, sum(kwh) AS kwh, sum(covered_ms) AS covered_ms
                FROM _hours JOIN _members USING (series) WHERE is_split GROUP BY 1, 2
            ) JOIN _calendar USING (period_start) GROUP BY 1, 2""",
        )
        least[joined["meter"], joined["day"]], most[joined["meter"], joined["day"]] = (
            joined["least"],
            joined["most"],
        )

    @cache
    def row_counts() -> dict[tuple[str, str], int]:
        query = f"SELECT provider_id, meter_id, sum(rows) FROM _row_counts WHERE {in_time} GROUP BY ALL"
        return {row[:2]: row[2] for row in connection.sql(query).fetchall()}

    is_even = np.isclose(least, most, rtol=1e-9, atol=0)
    return Days(
        kwh,
        _coverage(covered / calendar.day_ms),
        bare,
        least,
        is_even,
        by_series,
        set(found["series"][found["converted"] > 0].tolist()),
        _under(connection, meters, shape[1]),
        *_billed(connection, calendar, shape, in_time),
        _celsius(connection, calendar, in_time),
        _cut_periods(connection, calendar, meters, is_even),
        lambda meter: row_counts().get((meter.provider, meter.id), 0),
    )


def _finest_hours(
    connection: Connection, calendar: Calendar, duplicates: Sequence[Sequence[Meter]], in_time: str
) -> str:
    hours = f"FROM _energy_hours WHERE {in_time}"
    twins = list(
        {(series.stored, own[0].index) for own in duplicates for meter in own for series in meter.series}
    )
    if twins:
        _register(connection, "_duplicates", twins, series=pa.int64(), finest=pa.int64())
        is_before = f"epoch_ms(period_start) < {calendar.start_ms(calendar.now.start)}"
        connection.execute(f"""CREATE TEMP TABLE _finest_hours AS
            SELECT h.* FROM ({hours}) h JOIN _duplicates USING (series)
            JOIN _namesake_ranks r ON r.series = h.series AND year = {calendar.year} - ({is_before})::INTEGER
            QUALIFY rank = min(rank) OVER (PARTITION BY finest, period_start)""")
        hours = f"FROM ({hours}) ANTI JOIN _duplicates USING (series) UNION ALL FROM _finest_hours"
    return hours


def _register_cut(
    connection: Connection, name: str, hours: str, cuts: Sequence[Cut], *amounts: str, only: str = "true"
) -> None:
    if cuts:
        types = dict.fromkeys(Cut._fields, pa.int64()) | {"share": pa.float64()}
        _register(connection, f"{name}_cuts", cuts, **types)
        shared = ", ".join(f"{amount} * coalesce(share, 1) AS {amount}" for amount in amounts)
        hours = f"""SELECT h.* REPLACE (coalesce(part, series) AS series, {shared}) FROM ({hours}) h
            ASOF LEFT JOIN (SELECT DISTINCT whole, from_ms FROM {name}_cuts)
                ON whole = if({only}, series, NULL) AND epoch_ms(period_start) >= from_ms
            LEFT JOIN {name}_cuts USING (whole, from_ms)"""
    connection.execute(f"CREATE TEMP VIEW {name} AS {hours}")


def _cut_periods(
    connection: Connection, calendar: Calendar, meters: Sequence[Meter], is_even: np.ndarray
) -> dict[tuple[int, int], tuple[date, date]]:
    edges = [
        (meter.index, meter.provider, meter.id, day, calendar.start_ms(day))
        for day in (0, calendar.now.start, calendar.now.stop)
        for meter in meters
        if is_even[meter.index, min(day, calendar.now.stop - 1)]
    ]
    if not edges:
        return {}
    names = dict.fromkeys(("provider_id", "meter_id"), pa.string())
    _register(connection, "_edges", edges, meter=pa.int64(), **names, day=pa.int64(), edge=pa.int64())
    query = f"""
        SELECT meter, day, max(ms) FILTER (ms <= edge) AS since, min(ms) FILTER (ms >= edge) AS until
        FROM (
            SELECT meter, day, edge, unnest([start_ms, end_ms]) AS ms
            FROM _row_periods JOIN _edges USING (provider_id, meter_id)
        ) GROUP BY 1, 2 HAVING until - since > {_LONG_PERIOD_MS}"""

    def day_of(ms: int) -> date:
        return datetime.fromtimestamp(ms / 1000, calendar.zone).date()

    return {
        (meter, day): (day_of(since), day_of(until - 1))
        for meter, day, since, until in connection.sql(query).fetchall()
    }


def _coverage(shares: np.ndarray) -> np.ndarray:
    """Series that run side by side, as two tariffs' registers do, must all be there."""
    for row in (row for row in shares if row.max() > 1.5):
        row /= max(round(np.quantile(row[row > 0], _USUAL)), 1)
    return np.minimum(shares, 1)


def _under(connection: Connection, meters: Sequence[Meter], days: int) -> dict[tuple[int, int], np.ndarray]:
    families: dict[tuple[int, ...], int] = {}
    subs = [
        (meter.index, families.setdefault(tuple(upper.index for upper in meter.above), len(families)))
        for meter in meters
        if meter.above
    ]
    if not subs:
        return {}
    uppers = [(family, upper, rank) for above, family in families.items() for rank, upper in enumerate(above)]
    _register(connection, "_subs", subs, meter=pa.int64(), family=pa.int64())
    _register(connection, "_uppers", uppers, family=pa.int64(), meter=pa.int64(), rank=pa.int64())
    found = _arrays(
        connection,
        """WITH nearest AS (
            SELECT family, period_start, arg_min(meter, rank) AS upper
            FROM _hours JOIN (FROM _members JOIN _uppers USING (meter)) USING (series)
            WHERE kwh IS NOT NULL GROUP BY 1, 2
        )
        SELECT meter, upper, day, sum(kwh * share) AS kwh
        FROM _hours JOIN (FROM _members JOIN _subs USING (meter)) USING (series)
            JOIN nearest USING (family, period_start) JOIN _calendar USING (period_start) GROUP BY 1, 2, 3""",
    )
    pairs, rows = np.unique(found["meter"] * len(meters) + found["upper"], return_inverse=True)
    sums = _summed((len(pairs), days), (rows, found["day"]), found["kwh"])
    return {divmod(pair, len(meters)): row for pair, row in zip(pairs.tolist(), sums, strict=True)}


def _billed(
    connection: Connection, calendar: Calendar, shape: tuple[int, int], in_time: str
) -> tuple[dict[int, dict[str, np.ndarray]], np.ndarray]:
    """Another provider's cost for a meter is its bill, so it replaces the one that came with the readings."""
    found = _arrays(
        connection,
        f"""SELECT meter, currency, day, sum(cost * share) AS cost,
            sum(least(billed_ms, {HOUR_MS}) * share) AS ms
        FROM (
            SELECT meter, currency, period_start, sum(cost) AS cost, sum(billed_ms) AS billed_ms
            FROM _bills JOIN _members USING (series)
            WHERE {in_time} AND currency IS NOT NULL GROUP BY meter, currency, period_start, is_from_another
            QUALIFY is_from_another = max(is_from_another) OVER (PARTITION BY meter, period_start)
        ) JOIN _calendar USING (period_start) GROUP BY 1, 2, 3""",
    )
    billed: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
    for currency in sorted(set(found["currency"])):
        own = found["currency"] == currency
        places, rows = np.unique(found["meter"][own], return_inverse=True)
        sums = _summed((len(places), shape[1]), (rows, found["day"][own]), found["cost"][own])
        for place, row in zip(places.tolist(), sums, strict=True):
            billed[place][currency] = row
    shares = _summed(shape, (found["meter"], found["day"]), found["ms"]) / calendar.day_ms
    return dict(billed), np.minimum(shares, 1)


def _celsius(connection: Connection, calendar: Calendar, in_time: str) -> np.ndarray:
    """A few readings a day serve if they are spread over it; some hours of the night alone do not."""
    found = _arrays(
        connection,
        f"""SELECT day, sum(celsius * covered_ms * share) / sum(covered_ms * share) AS celsius,
            epoch_ms(max(period_start)) - epoch_ms(min(period_start)) + {HOUR_MS} AS span_ms,
            count(*) AS hours
        FROM _outside_hours JOIN _calendar USING (period_start)
        WHERE {in_time} AND celsius BETWEEN {_PLAUSIBLE_CELSIUS[0]} AND {_PLAUSIBLE_CELSIUS[1]} GROUP BY 1""",
    )
    celsius = np.full(len(calendar.days), np.nan)
    is_daily = len(found["day"]) and np.median(found["hours"]) == 1
    known = is_daily | (found["span_ms"] >= _HALF_A_DAY * calendar.day_ms[found["day"]])
    celsius[found["day"][known.astype(bool)]] = found["celsius"][known.astype(bool)]
    return celsius


def _register(
    connection: Connection, name: str, rows: Sequence[tuple[object, ...]], **types: pa.DataType
) -> None:
    columns = [pa.array([row[n] for row in rows], kind) for n, kind in enumerate(types.values())]
    connection.register(name, pa.Table.from_arrays(columns, list(types)))


def _arrays(connection: Connection, query: str) -> dict[str, np.ndarray]:
    """A null number is NaN."""
    table = connection.sql(query).to_arrow_table()
    return {name: table[name].to_numpy() for name in table.column_names}


def _summed(shape: tuple[int, int], places: tuple[np.ndarray, np.ndarray], values: np.ndarray) -> np.ndarray:
    cells = places[0] * shape[1] + places[1]
    return np.bincount(cells, np.nan_to_num(values), shape[0] * shape[1]).astype(float).reshape(shape)
