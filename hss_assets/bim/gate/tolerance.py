"""Values compared as IDS 1.0 says: a real number may be off by a millionth of itself plus a millionth."""

import math
import re
from typing import Any

from ifctester.facet import Restriction

_TOLERANCE = 1e-6
_WHOLE = re.compile(r"\s*[-+]?\d+\s*")
BOUNDS = {
    "minInclusive": (1, True),
    "minExclusive": (1, False),
    "maxInclusive": (-1, True),
    "maxExclusive": (-1, False),
}
"""The side on which a value must lie, and whether the bound itself will do."""


class Tolerant(Restriction):
    """Stands in for a facet's value, which ifctester compares with the model's by `==`."""

    def __init__(self, wanted: str | Restriction) -> None:
        options = wanted.options if isinstance(wanted, Restriction) else {"enumeration": [str(wanted)]}
        super().__init__(options)

    def __eq__(self, actual: object) -> bool:
        return actual is not None and all(_meets(actual, *option) for option in self.options.items())

    def __str__(self) -> str:
        texts = {kind: " or ".join(map(str, _listed(value))) for kind, value in self.options.items()}
        return ", ".join(text if kind == "enumeration" else f"{kind} {text}" for kind, text in texts.items())


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _slack(number: float) -> float:
    # The last term is for a value on the very edge, which binary fractions may put on either side.
    return (abs(number) + 1) * _TOLERANCE + 4 * math.ulp(abs(number) + _TOLERANCE)


def _meets(actual: Any, kind: str, wanted: Any) -> bool:
    if kind == "enumeration":
        return any(_equals(actual, str(one)) for one in _listed(wanted))
    if kind in BOUNDS and isinstance(actual, float):
        side, is_inclusive = BOUNDS[kind]
        beyond, slack = side * (actual - float(wanted)), _slack(float(wanted))
        return beyond >= -slack if is_inclusive else beyond > slack
    # Of several patterns, XML Schema asks for any one.
    return any(Restriction({kind: one}) == actual for one in _listed(wanted))


def _equals(actual: Any, wanted: str) -> bool:
    if isinstance(actual, bool):
        return wanted in (("true", "1") if actual else ("false", "0"))
    if isinstance(actual, int):
        return bool(_WHOLE.fullmatch(wanted)) and int(wanted) == actual
    if isinstance(actual, float):
        try:
            return abs(actual - float(wanted)) <= _slack(float(wanted)) < math.inf
        except ValueError:
            return False
    return bool(actual == wanted)
