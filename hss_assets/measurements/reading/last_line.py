"""The last line of a file that has no final line end, as a copy that stalled has not."""

import re
from collections.abc import Sequence

_FIGURE = re.compile(r"(\d+)([.,]\d+)?")
_LINES_FOR_DIGITS = 3
_LINES_FOR_STEADY = 8
_LINES_FOR_DECIMALS = 20


def is_cut_short(cell: str, above: Sequence[str]) -> bool:
    """Whether the last cell is only the beginning of the form that those above it have.

    `12` under `1234.5` is, and so is `2025-01-1` under whole times. `950` under `1200` is not.
    """
    figures = [_FIGURE.fullmatch(other.strip()) for other in above]
    if figures and all(figures) and _lacks_digits(cell.strip(), [found for found in figures if found]):
        return True
    form = _form(cell)
    forms = [_form(other) for other in above]
    if not (form.lstrip("-").startswith("9") and forms and all(f.startswith(form) for f in forms)):
        return False
    rests = [other.removeprefix(form) for other in forms]
    marks = min(len(rest.replace("9", "")) for rest in rests)
    if marks > 1 and not re.fullmatch(r"-?[9.,]+", forms[0]):
        return True
    if marks and all(rest.startswith("9") for rest in rests) and not all(figures):
        return len(forms) >= _LINES_FOR_DIGITS
    has_fixed_decimals = len(set(rests)) == 1 and re.search(r"[.,]9+$", forms[0]) is not None
    return has_fixed_decimals and bool(rests[0]) and len(forms) >= _LINES_FOR_DECIMALS


def _lacks_digits(cell: str, above: Sequence[re.Match[str]]) -> bool:
    """A whole number far below those above it, and like them with more digits."""
    if not re.fullmatch(r"[1-9]\d{0,17}", cell):
        return False
    wholes, value = [float(figure[1]) for figure in above], int(cell)
    low, high = min(wholes), max(wholes)
    fits = any(low / 2 < (value + 1) * 10**more and value * 10**more < 2 * high for more in range(1, 9))
    if 2 * sum(bool(figure[2]) for figure in above) > len(above):
        return fits and 5 * value < low
    is_steady = len(above) >= _LINES_FOR_STEADY and high < 2 * low
    return fits and (5 if is_steady else 50) * value < low and len(above) >= _LINES_FOR_DIGITS


def _form(cell: str) -> str:
    return re.sub(r"\d", "9", cell.strip())
