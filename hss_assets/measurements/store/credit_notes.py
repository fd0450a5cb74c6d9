"""Lines for one period, some of them negative: which are a charge and the credit note that takes it back."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hss_assets.measurements.store.edits import Fate


class Line(NamedTuple):
    place: int
    """In the order of delivery, and then of the lines."""
    delivery: int
    amount: float
    whole: int
    """A hash of all that the line says."""


def settle_credit_notes(lines: Sequence[Line], *, is_bill: bool) -> dict[int, Fate]:
    """The fates of the credits and of what they cancel, by place. The other lines still compete.

    Short periods are not credited later: there, a negative figure in a later file is a correction.
    """
    fates: dict[int, Fate] = {}
    for amount in {line.amount for line in lines if line.amount < 0}:
        credits = [line for line in lines if line.amount == amount]
        credit = credits[-1]
        earlier = [
            line
            for line in lines
            if line.amount > 0
            and (line.delivery == credit.delivery or (is_bill and line.place < credit.place))
        ]
        charges = [line for line in earlier if line.amount == -amount]
        if charges:
            fates |= {line.place: Fate.SUPERSEDED for line in (*credits, *charges)}
            fates |= {charges[0].place: Fate.CURRENT, credit.place: Fate.CURRENT}
            if _is_billed_again(charges, credits):
                del fates[charges[-1].place]
        elif is_bill and earlier:
            fates |= {line.place: Fate.SUPERSEDED for line in credits}
            # A later bill with a new figure has the part that was credited in it.
            known = {line.amount for line in earlier}
            if all(line.amount in known for line in lines if line.amount > 0):
                fates[credit.place] = Fate.CURRENT
    return fates


def _is_billed_again(charges: Sequence[Line], credits: Sequence[Line]) -> bool:
    """Whether the same figure is charged once more, and is not the first charge in a second export."""
    most = [max(Counter(line.delivery for line in lines).values()) for lines in (charges, credits)]
    first, last = charges[0], charges[-1]
    return most[0] > most[1] or (
        first.place < credits[0].place <= credits[-1].place < last.place and first.whole != last.whole
    )
