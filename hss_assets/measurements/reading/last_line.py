"""The last line of a file that has no final line end, as a copy that stalled has not."""

import re
from collections.abc import Sequence

_LINES_FOR_DIGITS = 3
_LINES_FOR_DECIMALS = 20


def is_cut_short(cell: str, above: Sequence[str]) -> bool:
    """Whether the last cell is only the beginning of the form that all those above it have.

    `12` under `1234.5` is, and so is `2025-01-1` under whole times. `950` under `1200` is not.
    """
    form = _form(cell)
    forms = [_form(other) for other in above]
    if _lacks_digits(cell.strip(), forms):
        return True
    if not (form.lstrip("-").startswith("9") and forms and all(f.startswith(form) for f in forms)):
        return False
    rests = [other.removeprefix(form) for other in forms]
    marks = min(len(rest.replace("9", "")) for rest in rests)
    if marks > 1 and not re.fullmatch(r"-?[9.,]+", forms[0]):
        return True
    if marks and all(rest.startswith("9") for rest in rests):
        return len(forms) >= _LINES_FOR_DIGITS
    has_fixed_decimals = len(set(rests)) == 1 and re.search(r"[.,]9+$", forms[0]) is not None
    return has_fixed_decimals and bool(rests[0]) and len(forms) >= _LINES_FOR_DECIMALS


def _lacks_digits(cell: str, forms: Sequence[str]) -> bool:
    """A whole number with two digits fewer than any above it. No number is cut to a lone 0."""
    wholes = [re.fullmatch(r"(9+)(?:[.,]9+)?", form) for form in forms]
    if not (re.fullmatch(r"[1-9]\d*", cell) and wholes and all(wholes)):
        return False
    return min(len(whole[1]) for whole in wholes if whole) >= len(cell) + 2


def _form(cell: str) -> str:
    return re.sub(r"\d", "9", cell.strip())
