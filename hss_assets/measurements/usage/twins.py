"""One meter that two providers report, found from their ids, places and figures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, pairwise, product

import numpy as np

from hss_assets.measurements.model.fields import HOUR_MS
from hss_assets.measurements.usage.series import Series, location_levels, register
from hss_assets.meter_namesakes import MOST_PROVIDERS, namesakes_agree
from hss_assets.storage.tables.quoting import sql_text
from hss_assets.storage.tables.views import Connection

_CLEARLY_FINER = 5
_HOURS = """
    SELECT meter, period_start, sum(coalesce(energy_kwh, volume_m3 * kwh_per_m3, volume_m3)) AS amount,
        max(covered_ms) AS ms
    FROM _usage JOIN _namesakes USING (series) WHERE kind = 'energy' GROUP BY ALL"""
_CALENDAR = """
    SELECT period_start, timezone({zone}, period_start)::DATE AS day FROM (
        SELECT unnest(generate_series(
            min(period_start) - INTERVAL 25 HOURS, max(period_start) + INTERVAL 25 HOURS, INTERVAL 1 HOUR
        )) AS period_start FROM _usage SEMI JOIN _namesakes USING (series) WHERE kind = 'energy')"""
_DAYS = f"""
    SELECT meter, day, sum(amount) AS amount, sum(ms)::DOUBLE AS ms,
        coalesce(min(amount / nullif(ms, 0)) < 0.999999 * max(amount / nullif(ms, 0)), false) AS is_uneven
    FROM ({_HOURS}) JOIN _namesake_days USING (period_start) WHERE amount IS NOT NULL GROUP BY ALL"""


def find_twins(
    connection: Connection, series: Sequence[Series], zone: str, spacing_ms: Mapping[tuple[str, str], float]
) -> list[tuple[Series, Series]]:
    """Each series of the one that is read more often, with each of the other. One year settles it.

    `spacing_ms` is the mean time between each meter's rows.
    """
    pairs = list(_namesakes(series))
    if not pairs:
        return []
    meters = list(dict.fromkeys(meter for pair in pairs for meter in pair))
    members = [(one.series, place, one.kwh_per_m3) for place, own in enumerate(meters) for one in own]
    register(connection, "_namesakes", {"series": int, "meter": int, "kwh_per_m3": float}, members)
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE _namesake_days AS {_CALENDAR.format(zone=sql_text(zone))}"
    )
    calendar = connection.sql("SELECT day, count(*) AS hours FROM _namesake_days GROUP BY 1 ORDER BY 1")
    days, hours = calendar.fetchnumpy().values()
    found, day_ms = connection.sql(_DAYS).fetchnumpy(), hours * float(HOUR_MS)
    places = found["meter"], np.searchsorted(days, found["day"])
    amount, coverage, is_uneven = np.zeros((3, len(meters), len(days)))
    amount[places], coverage[places] = found["amount"], found["ms"] / day_ms[places[1]]
    is_uneven[places] = found["is_uneven"]
    rate = amount / np.where(coverage > 0, coverage * day_ms, 1)
    changes = is_uneven.sum(axis=1) + (~np.isclose(rate[:, 1:], rate[:, :-1], rtol=1e-7, atol=0)).sum(axis=1)
    fineness = dict(zip(meters, changes / np.maximum((coverage > 0).sum(axis=1), 1), strict=True))
    row = {meter: place for place, meter in enumerate(meters)}
    starts = np.unique(days.astype("datetime64[Y]"), return_index=True)[1].tolist()
    years = [slice(*edges) for edges in pairwise([*starts, len(days)])]
    twins: list[tuple[Series, Series]] = []
    for pair in pairs:
        fine, coarse = sorted(pair, key=fineness.__getitem__, reverse=True)
        ours, theirs = (spacing_ms.get((own[0].provider_id, own[0].meter_id), 0) for own in (fine, coarse))
        # Figures that never change do not show how often they were read.
        if ours > _CLEARLY_FINER * theirs > 0:
            fine, coarse = coarse, fine
        both = [row[fine], row[coarse]]
        if any(namesakes_agree(amount[both], coverage[both], day_ms, year) for year in years):
            twins += product(fine, coarse)
    return twins


def may_lack_place(series: Sequence[Series]) -> bool:
    """Whether one with no location has a namesake with one."""
    return any(len({bool(one.location) for one in (*a, *b)}) > 1 for a, b in _namesakes(series))


def _namesakes(series: Sequence[Series]) -> Iterator[tuple[tuple[Series, ...], tuple[Series, ...]]]:
    """Two providers' meters with one id, carrier and direction, whose locations do not tell them apart."""
    supplies: dict[tuple[str, ...], dict[str, list[Series]]] = defaultdict(lambda: defaultdict(list))
    for one in series:
        supplies[one.meter_id.casefold(), one.carrier, one.direction][one.provider_id].append(one)
    for by_provider in supplies.values():
        placed = [
            (
                tuple(own),
                [dict(location_levels(where.casefold())) for where in {s.location or "" for s in own}],
            )
            for own in (by_provider.values() if 1 < len(by_provider) <= MOST_PROVIDERS else ())
        ]
        for (ours, here), (theirs, there) in combinations(placed, 2):
            if any(all(a[level] == b[level] for level in a.keys() & b) for a, b in product(here, there)):
                yield ours, theirs
