"""Whether two providers' meters with one id are one, as an operator's intervals and a supplier's bills are.

Usage and the energy of buildings must agree on this, or one of them would count that energy twice.
"""

from collections.abc import Callable, Hashable, Iterable, Set
from itertools import product, starmap
from typing import TypeVar

import numpy as np

T = TypeVar("T", bound=Hashable)
Days = float | np.ndarray

AGREEMENT = 0.03
HANDOVER_DAYS = 2
"""For so long a supplier or a meter may overlap with the next."""
MOST_PROVIDERS = 20
"""An id that more have is a word such as "main", and no supply's number."""
FOR_EVER_MS = 1 << 52

_WHOLE_DAY = 0.99
_DAYS_OF_A_BILL = 7


def supply_of(meter_id: str, carrier: str, direction: str) -> tuple[str, ...]:
    """What namesakes have in common."""
    return meter_id.casefold(), carrier, direction


def namesakes_agree(kwh: np.ndarray, coverage: np.ndarray, day_ms: np.ndarray, days: slice) -> bool | None:
    """Over those `days`. None where they do not overlap, or only as one supplier hands over to the next.

    The arrays are by meter and day. Either may be the one that has bills, also for a part of the time.
    """
    shortest = (coverage > 0).sum(axis=1).min()
    is_asked = np.zeros(len(day_ms), bool)
    is_asked[days] = True
    overlap = (coverage.sum(axis=0) > 1.01) & is_asked
    if overlap.sum() <= min(HANDOVER_DAYS, shortest / 2):
        return None
    kwh = kwh / np.where(coverage > 0, coverage, 1)
    is_known = (coverage.min(axis=0) >= _WHOLE_DAY) & is_asked
    return any(_matches_bills(both, day_ms, is_known, overlap) for both in (kwh, kwh[::-1]))


def _matches_bills(kwh: np.ndarray, day_ms: np.ndarray, is_known: np.ndarray, overlap: np.ndarray) -> bool:
    """Whether the first one's days add up to the periods of the second."""
    # A bill is spread evenly over its days, so only all of it can be compared with what was read in them.
    rate = kwh / day_ms
    changes = ~np.isclose(rate[:, 1:], rate[:, :-1], rtol=1e-7, atol=0)
    bills = np.cumsum(np.concatenate([[False], changes[1]]))
    is_whole = (np.bincount(bills, ~is_known) == 0)[bills]
    compared = is_whole if is_whole.any() else overlap
    differences = np.bincount(bills, (kwh[0] - kwh[1]) * compared)
    # The next bill makes up for an estimate. But two with the same periods must agree in each, or any two
    # meters of one size would pass for one.
    is_billed = compared.sum() >= _DAYS_OF_A_BILL * len(np.unique(bills[compared]))
    is_finer = (changes[0] & ~changes[1] & compared[1:]).any()
    difference = abs(differences.sum()) if is_billed and is_finer else np.abs(differences).sum()
    return bool(difference <= AGREEMENT * np.abs(kwh[:, compared].sum(axis=1)).max())


def are_side_by_side(days_of_both: Days, days_of_the_shorter: Days) -> np.ndarray:
    """Whether two places have a meter at once. At a move, the old one may report for some days more."""
    return np.greater(days_of_both, np.maximum(HANDOVER_DAYS, days_of_the_shorter / 2))


def may_be_together(ours: Set[str], theirs: Set[str], locations_differ: bool) -> bool:
    """By their buildings, since two providers may call one place by two names; else by their locations."""
    return not ours.isdisjoint(theirs) if ours and theirs else not locations_differ


def chained(agreeing: Iterable[tuple[T, ...]], may_be_one: Callable[[T, T], bool]) -> dict[T, tuple[T, ...]]:
    """Each meter with all that are the same one: it agrees with them, or with others that do.

    No chain joins two that may not be one, as a meter with no place would join those of two buildings.
    """
    same: dict[T, tuple[T, ...]] = {}
    for pair in agreeing:
        ours, theirs = (same.get(meter, (meter,)) for meter in pair)
        if ours != theirs and all(starmap(may_be_one, product(ours, theirs))):
            same |= dict.fromkeys(ours + theirs, ours + theirs)
    return same
