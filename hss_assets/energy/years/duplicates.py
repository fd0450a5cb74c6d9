"""One meter that two providers report, as where an operator's intervals lie beside a supplier's bills.

Whether they are one, and which is the finer, is as usage has it. A moved meter is judged in each place.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

from hss_assets.energy.years.calendar import Calendar
from hss_assets.energy.years.days import Days
from hss_assets.energy.years.meters import Meter
from hss_assets.energy.years.moves import Cuts, Spread, cut_by_building
from hss_assets.meter_namesakes import chained, may_be_together
from hss_assets.storage.tables.views import Connection


@dataclass(frozen=True)
class _Comparison:
    is_apart: bool
    """Their locations differ."""
    is_one: bool
    agree: dict[int, bool | None]
    """By each year in which both have figures."""


@dataclass(frozen=True)
class Duplicates:
    twins: list[tuple[Meter, ...]]
    """The meters of each are one, wherever it stood."""
    by_place: list[list[Meter]]
    """The same for each place, with the finest first."""
    cuts: Cuts


def find_duplicates(connection: Connection, meters: list[Meter], calendar: Calendar) -> Duplicates:
    """Namesakes that differ become `rivals`.

    Whatever is above one of a set is above all of it, and all of it is above their sub-meters.
    """
    namesakes, year = _read_namesakes(connection), calendar.year
    query = "SELECT series, year, rank FROM _namesake_ranks"
    ranks = {row[:2]: row[2] for row in connection.sql(query).fetchall()}
    compared = dict(_pairs(namesakes, meters))

    def may_be_one(*pair: Meter) -> bool:
        ours, theirs = map(_buildings, pair)
        return pair in compared and may_be_together(
            ours, theirs, compared[pair].is_apart and not compared[pair].is_one
        )

    def finest_first(own: Sequence[Meter]) -> list[Meter]:
        meet_now = any(year in compared[pair].agree for pair in combinations(own, 2))
        number = year if meet_now else year - 1
        return sorted(own, key=lambda meter: (ranks.get((meter.series[0].stored, number), 0), meter.index))

    spread = (Spread(_guides(finest_first(own), compared), own) for own in _twins(compared))
    cuts = cut_by_building(connection, meters, [own for own in spread if own.guides], calendar)
    compared = dict(_pairs(namesakes, meters))
    same = chained((pair for pair, found in compared.items() if found.is_one), may_be_one)
    sets = [finest_first(own) for own in dict.fromkeys(same.values())]
    finest = _finest(sets)
    for pair in (pair for pair, found in compared.items() if found.agree.get(year) is False):
        one, other = (finest.get(meter, meter) for meter in pair)
        if one is other:
            one.providers_differ |= not _are_chained_in(year, same[one], compared)
        elif may_be_one(*pair) and other not in one.rivals:
            one.rivals.append(other)
    _share_uppers(meters, {meter: own for own in sets for meter in own})
    return Duplicates(_twins(compared), sets, cuts)


def _twins(compared: dict[tuple[Meter, ...], _Comparison]) -> list[tuple[Meter, ...]]:
    same = chained((pair for pair, found in compared.items() if found.is_one), lambda *_: True)
    return list(dict.fromkeys(same.values()))


def _guides(twins: Sequence[Meter], compared: dict[tuple[Meter, ...], _Comparison]) -> list[str]:
    """The providers that have it in several buildings, or that came or went when it was moved."""

    def is_elsewhere_in_turn(*pair: Meter) -> bool:
        is_in_turn = all(agree is None for agree in compared[pair].agree.values())
        return is_in_turn and not may_be_together(_buildings(pair[0]), _buildings(pair[1]), False)

    changed = {pair[0] for pair in permutations(twins, 2) if is_elsewhere_in_turn(*pair)}
    return list(dict.fromkeys(m.provider for m in twins if m.has_several_homes or m in changed))


def _finest(sets: Sequence[Sequence[Meter]]) -> dict[Meter, Meter]:
    return {meter: own[0] for own in sets for meter in own}


def _buildings(meter: Meter) -> set[str]:
    return {building for building, _ in meter.owners if building}


def _read_namesakes(connection: Connection) -> dict[tuple[str, ...], _Comparison]:
    """By their supply and their two providers."""
    found: dict[tuple[str, ...], _Comparison] = {}
    query = "SELECT meter_id, carrier, direction, providers, is_apart, is_one, years, agree FROM _namesakes"
    for *supply, providers, is_apart, is_one, years, agree in connection.sql(query).fetchall():
        found[*supply, *providers] = _Comparison(is_apart, is_one, dict(zip(years, agree, strict=True)))
    return found


def _pairs(
    found: dict[tuple[str, ...], _Comparison], meters: Sequence[Meter]
) -> Iterator[tuple[tuple[Meter, ...], _Comparison]]:
    """Each pair of namesakes, in both orders."""
    supplies: dict[tuple[str, ...], list[Meter]] = defaultdict(list)
    for meter in (meter for meter in meters if meter.series and meter.is_counted):
        supplies[meter.supply].append(meter)
    for key in sorted({key[:3] for key in found}):
        for pair in permutations(supplies[key], 2):
            if comparison := found.get((*key, *sorted(meter.provider for meter in pair))):
                yield pair, comparison
            elif pair[0].provider == pair[1].provider:
                yield pair, _Comparison(is_apart=False, is_one=False, agree={})


def _are_chained_in(year: int, own: Sequence[Meter], compared: dict[tuple[Meter, ...], _Comparison]) -> bool:
    pairs = [pair for pair in combinations(own, 2) if compared[pair].agree.get(year)]
    return len(chained(pairs, lambda *_: True).get(own[0], ())) == len(own)


def _share_uppers(meters: Sequence[Meter], same: dict[Meter, list[Meter]]) -> None:
    stated = {meter: meter.above for meter in meters}
    for meter in meters:
        own = same.get(meter, [meter])
        uppers = (twin for one in own for upper in stated[one] for twin in same.get(upper, [upper]))
        meter.above = [upper for upper in dict.fromkeys(uppers) if upper not in own]


def merge_duplicates(duplicates: Sequence[Sequence[Meter]], meters: Sequence[Meter], days: Days) -> None:
    """The finest of each set takes the others in. `days` have each hour from one of them alone."""
    for fine, *others in duplicates:
        for coarse in others:
            _merge_days(fine.index, coarse.index, days)
            fine.series, coarse.series = [*fine.series, *coarse.series], []
            if coarse.provider not in (fine.provider, *fine.other_providers):
                fine.other_providers.append(coarse.provider)
            # Shares may be stated for one provider alone.
            if (len(coarse.owners), len(_buildings(coarse))) > (len(fine.owners), len(_buildings(fine))):
                fine.owners = coarse.owners
    finest = _finest(duplicates)
    for meter in meters:
        meter.above = list(dict.fromkeys(finest.get(upper, upper) for upper in meter.above))
        meter.made_from = meter.made_from and finest.get(meter.made_from, meter.made_from)


def _merge_days(kept: int, gone: int, days: Days) -> None:
    """The cost of the coarser wins, since it is the bill."""
    for array in (days.kwh, days.coverage, days.bare_m3):
        array[kept] += array[gone]
        array[gone] = 0
    days.coverage[kept] = np.minimum(days.coverage[kept], 1)
    ours, theirs = days.billed_share[kept], days.billed_share[gone]
    # Where both have billed only a part of a day, it is taken for the same part.
    unbilled = np.clip(np.divide(ours - theirs, ours, out=np.zeros(len(ours)), where=ours > 0), 0, 1)
    costs = {currency: cost * unbilled for currency, cost in days.billed.get(kept, {}).items()}
    for currency, cost in days.billed.pop(gone, {}).items():
        costs[currency] = costs.get(currency, 0) + cost
    days.billed[kept] = {currency: cost for currency, cost in costs.items() if cost.any()}
    days.billed_share[kept], days.billed_share[gone] = ours * unbilled + theirs, 0
    for sub, upper in [pair for pair in days.under if gone in pair]:
        pair = (kept, upper) if sub == gone else (sub, kept)
        days.under[pair] = days.under.get(pair, 0) + days.under.pop((sub, upper))
