"""Currencies by their codes and signs, and what the name of a cost says."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

SIGN = r"[A-Z]{0,2}\p{Sc}|EUR|USD|GBP|CHF|SEK|NOK|DKK|PLN|zł|CZK|Kč|AUD|CAD|[SNDd]?[Kk]r\.?"
"""As a cell may have it beside an amount, for Polars."""

_NAMES = {
    "EUR": "€ euro euros",
    "GBP": "£ pound pounds sterling",
    "USD": "us$",
    "CAD": "c$ ca$",
    "AUD": "a$ au$",
    "NZD": "nz$",
    "BRL": "r$",
    "INR": "₹",
    "PLN": "zł",
    "CZK": "kč",
    "SEK": "skr",
    "NOK": "nkr",
    "DKK": "dkr",
    "$": "$ dollar dollars",
    "kr": "kr kr.",
}
_BY_NAME = {name: code for code, names in _NAMES.items() for name in names.split()}
_SHARED_SIGNS = {"$": ("USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN"), "kr": ("SEK", "NOK", "DKK", "ISK")}
_HUNDREDTHS = {"p": "GBP", "pence": "GBP", "rp": "CHF", **dict.fromkeys(("c", "ct", "cent", "cents", "¢"))}
_WORD = re.compile(r"[a-z]{0,2}[$]|[€£¢₹]|[^\W_]+")


class Money(NamedTuple):
    currency: str | None
    factor: float
    """To whole units of it, from pence or cents."""
    words: tuple[str, ...]
    """The rest of the name."""


def currency_named(text: str | None, usual: str | None) -> str | None:
    """A sign that several currencies share is the site's `usual` one, if that has it. So is none."""
    if not text:
        return usual
    text = unicodedata.normalize("NFKC", text).strip()
    code = _BY_NAME.get(text.casefold(), text.upper().removesuffix("."))
    if usual in _SHARED_SIGNS.get(code, ()):
        return usual
    return "USD" if code == "$" else code


def money_in(name: str) -> Money:
    """What a name such as `cost_eur` or `Unit rate (p/kWh)` says of its money."""
    currency, factor, rest = None, 1.0, []
    for word in _WORD.findall(name.casefold()):
        if word in _HUNDREDTHS:
            currency, factor = currency or _HUNDREDTHS[word], 0.01
        elif word in _BY_NAME or (word != "all" and word.upper() in _codes()):
            currency = _BY_NAME.get(word, word.upper())
        else:
            rest.append(word)
    return Money(currency, factor, tuple(rest))


@cache
def _codes() -> frozenset[str]:
    import pycountry

    return frozenset(currency.alpha_3 for currency in pycountry.currencies)
