"""A meter that was moved, where only one of its providers says so. The others' figures follow that one's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from hss_assets.energy.years.meters import Meter
from hss_assets.storage.tables.views import Connection

Cut = tuple[int, int, int]
"""A series in usage, a time in ms, and the series that has its hours from then on."""

_LONG_AGO_MS = -(1 << 52)
_ARRIVALS = """
    SELECT epoch_ms(period_start), meter FROM (
        SELECT period_start, min(meter) AS meter
        FROM _energy_hours JOIN (SELECT unnest($1) AS series, unnest($2) AS meter) USING (series)
        WHERE month BETWEEN $3 AND $4 GROUP BY 1
    ) QUALIFY meter IS DISTINCT FROM lag(meter) OVER (ORDER BY period_start) ORDER BY 1"""


def follow_moves(
    connection: Connection, meters: list[Meter], twins: Sequence[Sequence[Meter]], months: tuple[str, str]
) -> list[Cut]:
    """Adds to `meters`, so that each of these `twins` is one of them for each building."""
    cuts: list[Cut] = []
    numbers = count(-1, -1)
    for own in twins:
        moved = [meter for meter in own if meter.was_moved]
        guides = [(s.number, m.index) for m in moved if m.provider == moved[0].provider for s in m.series]
        if not guides or len(moved) == len(own):
            continue
        found = connection.execute(_ARRIVALS, [*map(list, zip(*guides, strict=True)), *months]).fetchall()
        arrivals = defaultdict(list)
        for nth, (ms, guide) in enumerate(found):
            arrivals[meters[guide].owners].append(ms if nth else _LONG_AGO_MS)
        for whole in (meter for meter in own if not meter.was_moved):
            stored = whole.series
            for nth, (owners, times) in enumerate(arrivals.items()):
                part = _another(whole, meters) if nth else whole
                part.owners = owners
                part.series = [replace(one, number=next(numbers), cut_from=one.number) for one in stored]
                cuts += [(one.stored, ms, one.number) for one in part.series for ms in times]
    return cuts


def _another(meter: Meter, meters: list[Meter]) -> Meter:
    part = replace(meter, index=len(meters), other_providers=[], rivals=[])
    for sub in (sub for sub in meters if meter in sub.above):
        sub.above = [*sub.above, part]
    meters.append(part)
    return part
