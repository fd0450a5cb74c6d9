"""An assembly and its parts describe the same matter, so each quantity stays with only one of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

Shares = dict[str | None, float]
"""Each material's share of a volume. NaN where the model does not say."""

_LENGTH, _VOLUME = 0, 2
# Parts that come to less than this are fittings of a whole that has a body of its own.
_MOST = 0.5


class Role(IntEnum):
    """What a part is to its whole. One that has only pieces or cores keeps the quantities itself."""

    ELEMENT = 0  # in its own right, as a truss's beam is
    PIECE = 1  # a layer, pour or panel
    CORE = 2  # as long as its cable


@dataclass
class Takeoff:
    """By object. `values` and `is_stated` have a column each for length, area and volume."""

    values: np.ndarray
    is_stated: np.ndarray
    shares: list[Shares]


def parts_by_whole(wholes: Sequence[int]) -> dict[int, list[int]]:
    """`wholes` has each object's assembly or -1, without circles."""
    parts_of = defaultdict(list)
    for part, whole in enumerate(wholes):
        if whole >= 0:
            parts_of[whole].append(part)
    return dict(parts_of)


def below(whole: int, parts_of: dict[int, list[int]]) -> list[int]:
    found = list(parts_of[whole])
    for part in found:
        found += parts_of.get(part, ())
    return found


def count_once(takeoff: Takeoff, wholes: Sequence[int], roles: Sequence[Role]) -> None:
    """In place."""
    parts_of = parts_by_whole(wholes)
    outermost_first = [whole for whole in parts_of if wholes[whole] < 0]
    for whole in outermost_first:
        outermost_first += [part for part in parts_of[whole] if part in parts_of]
        if len(takeoff.shares[whole]) == 1:
            for part in parts_of[whole]:
                takeoff.shares[part] = takeoff.shares[part] or takeoff.shares[whole]

    values, totals, all_stated = takeoff.values, takeoff.values.copy(), takeoff.is_stated.copy()
    for whole in reversed(outermost_first):
        parts, inner = parts_of[whole], below(whole, parts_of)
        are_pieces = all(roles[part] != Role.ELEMENT for part in parts)
        are_cores = all(roles[part] == Role.CORE for part in parts)
        for measure in range(3):
            own, theirs = values[whole, measure], totals[parts, measure]
            are_stated = all_stated[parts, measure].all()
            if are_pieces and np.isnan(own):
                if measure == _VOLUME or len(parts) == 1:
                    own = theirs.sum()
                elif measure == _LENGTH and are_cores:
                    own = theirs.max()
                else:
                    # Only their shapes could tell whether they lie side by side or behind one another.
                    values[inner, measure] = np.nan
                    continue
                values[whole, measure] = own
                takeoff.is_stated[whole, measure] = are_stated
            are_as_good = are_stated or not takeoff.is_stated[whole, measure]
            make_it_up = theirs.sum() >= _MOST * own
            if np.isnan(own) or (make_it_up and are_as_good and not are_pieces):
                values[whole, measure] = np.nan
                totals[whole, measure], all_stated[whole, measure] = theirs.sum(), are_stated
                if measure == _VOLUME and not np.isnan(theirs).all():
                    takeoff.shares[whole] = {}
                continue
            if measure == _VOLUME:
                if make_it_up and any(takeoff.shares[part] for part in inner):
                    takeoff.shares[whole] = _mixture(takeoff, inner)
                for part in inner:
                    takeoff.shares[part] = {}
            values[inner, measure] = np.nan
            totals[whole, measure], all_stated[whole, measure] = own, takeoff.is_stated[whole, measure]


def _mixture(takeoff: Takeoff, parts: list[int]) -> Shares:
    volumes = takeoff.values[parts, _VOLUME]
    mixed: Counter[str | None] = Counter()
    for part, portion in zip(parts, volumes / np.nansum(volumes), strict=True):
        if not np.isnan(portion):
            for material, share in (takeoff.shares[part] or {None: 1.0}).items():
                mixed[material] += share * portion
    return dict(mixed)
