"""A meter that one of its providers has in several buildings, in turn or at once.

What the others report for it as a whole is shared out as that one's energy is.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from hss_assets.energy.years.meters import Meter
from hss_assets.meter_namesakes import FOR_EVER_MS
from hss_assets.storage.tables.views import Connection

# A stretch lasts while the same buildings have readings, and a month at most. Shares by the hour would be
# wrong for a bill, whose cost is spread evenly over its hours.
_STRETCHES = """
    WITH hours AS (
        SELECT month, period_start, meter, greatest(sum(coalesce(kwh, bare_m3)), 0) AS amount
        FROM _energy_hours JOIN (SELECT unnest($1) AS series, unnest($2) AS meter) USING (series)
        WHERE month BETWEEN $3 AND $4 GROUP BY ALL
    ), starts AS (
        SELECT period_start AS since
        FROM (SELECT month, period_start, list(meter ORDER BY meter) AS meters FROM hours GROUP BY ALL)
        QUALIFY (month, meters) IS DISTINCT FROM lag((month, meters)) OVER (ORDER BY period_start)
    )
    SELECT epoch_ms(since), meter, sum(amount) FROM hours ASOF JOIN starts ON period_start >= since
    GROUP BY ALL ORDER BY ALL"""


class Cut(NamedTuple):
    """From that time on, `part` has this share of the hours of `whole`, a series in usage."""

    whole: int
    from_ms: int
    part: int
    share: float


@dataclass(frozen=True)
class Cuts:
    of_twins: list[Cut]
    of_loose_costs: list[Cut]
    """For bills that have no energy, and do not say which building they are for."""


def follow_moves(
    connection: Connection, meters: list[Meter], twins: Sequence[Sequence[Meter]], months: tuple[str, str]
) -> Cuts:
    """Adds to `meters`, so that each of these `twins` is one of them for each building."""
    cuts = Cuts([], list(_loose_costs(connection, meters, months)))
    numbers = count(-1, -1)
    for own in twins:
        spread = [meter for meter in own if meter.has_several_homes]
        if not spread or len(spread) == len(own):
            continue
        shares = _shares(connection, [m for m in spread if m.provider == spread[0].provider], months)
        for whole in (meter for meter in own if not meter.has_several_homes):
            stored = whole.series
            for nth, (guide, stretches) in enumerate(shares.items()):
                part = _another(whole, meters) if nth else whole
                part.owners = guide.owners
                part.series = [replace(one, number=next(numbers), cut_from=one.number) for one in stored]
                cuts.of_twins.extend(
                    Cut(one.stored, ms, one.number, share) for one in part.series for ms, share in stretches
                )
    return cuts


def _loose_costs(connection: Connection, meters: Sequence[Meter], months: tuple[str, str]) -> Iterator[Cut]:
    spread = defaultdict(list)
    for meter in (meter for meter in meters if meter.has_several_homes):
        spread[meter.provider, meter.supply].append(meter)
    if not spread:
        return
    query = "SELECT DISTINCT series FROM _billed_hours WHERE is_loose AND month BETWEEN $1 AND $2"
    billed = {number for (number,) in connection.execute(query, months).fetchall()}
    for own in spread.values():
        for whole in billed.intersection(one.number for meter in own for one in meter.series):
            for guide, stretches in _shares(connection, own, months).items():
                yield from (Cut(whole, ms, guide.series[0].number, share) for ms, share in stretches)


def _shares(
    connection: Connection, guides: Sequence[Meter], months: tuple[str, str]
) -> dict[Meter, list[tuple[int, float]]]:
    """Each one's share of their energy, with the time in ms from which it holds."""
    members = [(one.number, nth) for nth, guide in enumerate(guides) for one in guide.series]
    found = connection.execute(_STRETCHES, [*map(list, zip(*members, strict=True)), *months]).fetchall()
    stretches: dict[int, dict[Meter, float]] = defaultdict(dict)
    for ms, nth, amount in found:
        stretches[ms if ms > found[0][0] else -FOR_EVER_MS][guides[nth]] = amount
    shares = defaultdict(list)
    for ms, amounts in stretches.items():
        total = sum(amounts.values())
        for guide, amount in amounts.items():
            shares[guide].append((ms, amount / total if total else 1 / len(amounts)))
    return shares


def _another(meter: Meter, meters: list[Meter]) -> Meter:
    part = replace(meter, index=len(meters), other_providers=[], rivals=[])
    for sub in (sub for sub in meters if meter in sub.above):
        sub.above = [*sub.above, part]
    meters.append(part)
    return part
