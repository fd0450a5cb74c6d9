"""Supplies: a meter, with those that took its place when it was exchanged or its provider changed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hss_assets.energy.years.calendar import Calendar
from hss_assets.energy.years.days import Days
from hss_assets.energy.years.meters import Meter
from hss_assets.meter_namesakes import HANDOVER_DAYS


@dataclass(eq=False)
class Supply:
    meters: list[Meter]
    """In turn."""
    kwh: np.ndarray
    coverage: np.ndarray
    """It is whole from the day on which a meter was retired."""
    is_in_use: bool
    """In this year, as far as anyone has said."""
    weights: dict[str | None, float]
    """Each building's part of it, which is negative where it is taken off that one's main meter."""
    is_main: bool
    read_shares: tuple[float, float]
    """Of the year before and of this one, with nothing added for a retired meter."""
    last_day: int

    @property
    def meter(self) -> Meter:
        return self.meters[-1]


def find_supplies(meters: Sequence[Meter], calendar: Calendar, days: Days) -> list[Supply]:
    spans = {}
    for meter in meters:
        if len(read := np.flatnonzero((days.coverage[meter.index] > 0) | (days.bare_m3[meter.index] != 0))):
            spans[meter] = int(read[0]), int(read[-1])
    lines: dict[tuple[object, ...], list[list[Meter]]] = defaultdict(list)
    for meter in sorted(spans, key=spans.__getitem__):
        own = lines[meter.carrier, meter.direction, meter.owners, meter.is_made_on_site, *meter.above]
        first, last = spans[meter]
        ended = [
            line
            for line in own
            if abs(first - (end := spans[line[-1]][1]) - 0.5) <= HANDOVER_DAYS
            and last > end
            # Of meters in no building, nothing but their id says that they serve the same.
            and (meter.owners[0][0] is not None or meter.id == line[-1].id)
        ]
        if ended:
            min(ended, key=lambda line: line[-1].id != meter.id).append(meter)
        else:
            own.append([meter])
    moved_on = {
        (meter.provider, meter.id, meter.carrier, meter.direction): last
        for meter, (_, last) in sorted(spans.items(), key=lambda item: item[1][1])
    }
    for meter in (meter for meter in meters if meter.is_silent):
        lines[(meter,)].append([meter])
    supplies = []
    for line in (line for own in lines.values() for line in own):
        meter, places = line[-1], [each.index for each in line]
        last = spans[meter][1] if meter in spans else len(calendar.days) - 1
        coverage = np.minimum(days.coverage[places].sum(axis=0), 1)
        read_shares = calendar.share_of(coverage, calendar.before), calendar.share_of(coverage, calendar.now)
        key = meter.provider, meter.id, meter.carrier, meter.direction
        has_left = meter.is_retired or moved_on.get(key, last) > last
        if meter.is_retired:
            coverage[last:] = 1
        upper = next((m for m in meter.above if m in spans and spans[m][1] >= calendar.now.start), None)
        weights = defaultdict(float, meter.owners)
        for building, share in upper.owners if upper else ():
            weights[building] -= share
        weighing = {building: weight for building, weight in weights.items() if abs(weight) > 1e-9}
        is_in_use = last >= calendar.now.start or not has_left
        kwh = days.kwh[places].sum(axis=0)
        supplies.append(Supply(line, kwh, coverage, is_in_use, weighing, not upper, read_shares, last))
    return supplies
