"""Lines for one period, some of them negative: which are a charge and the credit note that takes it back."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hss_assets.measurements.store.edits import Fate


class Line(NamedTuple):
    place: int
    """In the order of delivery, and then of the lines."""
    delivery: int
    received: int
    amount: float
    tariff: str
    whole: int
    """A hash of all that the line says."""


def settle_credit_notes(lines: Sequence[Line], *, is_bill: bool) -> dict[int, Fate]:
    """The fates of the credits and of what they cancel, by place. The other lines still compete.

    Short periods are not credited later: there, a negative figure in a later file is a correction.
    """
    fates: dict[int, Fate] = {}
    for amount, tariff in sorted({(line.amount, line.tariff) for line in lines if line.amount < 0}):
        credits = [line for line in lines if (line.amount, line.tariff) == (amount, tariff)]
        credit = credits[-1]
        billed = [line for line in lines if line.amount > 0 and len({tariff, line.tariff} - {""}) < 2]
        earlier = [
            line
            for line in billed
            if line.delivery == credit.delivery
            or (is_bill and (line.place < credit.place or line.received == credit.received))
        ]
        if charges := [line for line in earlier if line.amount == -amount]:
            fates |= {line.place: Fate.SUPERSEDED for line in (*credits, *charges)}
            fates |= {charges[0].place: Fate.CURRENT, credit.place: Fate.CURRENT}
            if _is_billed_again(charges, credits):
                del fates[charges[-1].place]
        elif is_bill and (parts := _tariffs_credited(earlier, -amount)):
            figures = {(part.amount, part.tariff) for part in parts}
            copies = [line for line in earlier if (line.amount, line.tariff) in figures]
            fates |= {line.place: Fate.SUPERSEDED for line in (*credits, *copies)}
            fates |= {line.place: Fate.CURRENT for line in (credit, *parts)}
        elif is_bill and earlier:
            fates |= {line.place: Fate.SUPERSEDED for line in credits}
            # A later bill with a new figure has the part that was credited in it.
            if {line.amount for line in billed} == {line.amount for line in earlier}:
                fates |= {line.place: Fate.CURRENT for line in _separate(credits, billed)}
    return fates


def _is_billed_again(charges: Sequence[Line], credits: Sequence[Line]) -> bool:
    """Whether the same figure is charged once more, and is not the first charge in a second export."""
    most = [max(Counter(line.delivery for line in lines).values()) for lines in (charges, credits)]
    first, last = charges[0], charges[-1]
    return most[0] > most[1] or (
        first.place < credits[0].place <= credits[-1].place < last.place and first.whole != last.whole
    )


def _tariffs_credited(charges: Sequence[Line], amount: float) -> list[Line]:
    """The lines of one bill, each of another tariff, that add up to it."""
    bills: dict[int, dict[str, Line]] = defaultdict(dict)
    for line in charges:
        if line.tariff:
            bills[line.delivery].setdefault(line.tariff, line)
    found = (list(parts.values()) for parts in bills.values())
    return next((parts for parts in found if math.isclose(sum(p.amount for p in parts), amount)), [])


def _separate(credits: Sequence[Line], billed: Sequence[Line]) -> list[Line]:
    """Those of equal credits that are no copies. A file that has the bill too lists all so far."""
    with_bill = {line.delivery for line in billed}
    since = max((c.delivery for c in credits if c.delivery in with_bill), default=0)
    return list({credit.whole: credit for credit in credits if credit.delivery >= since}.values())
