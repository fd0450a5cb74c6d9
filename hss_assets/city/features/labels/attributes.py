"""The year, storeys and functions in the attributes of a building or part, however they are spelled."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from hss_assets.city.features.labels.uses import classify, in_code_list
from hss_assets.city.readers.model import CODE_SPACE

YEAR_KEYS = (
    *("yearOfConstruction", "dateOfConstruction", "constructionYear", "constructionDate", "yearBuilt"),
    *("builtYear", "buildYear", "buildingYear", "oorspronkelijkBouwjaar", "bouwjaar", "Baujahr", "GBAUJ"),
    *("annéeConstruction", "annéeDeConstruction", "annoCostruzione", "añoConstrucción", "byggår"),
    *("byggeår", "opførelsesår", "rakennusvuosi", "rokBudowy", "start_date"),
)
STOREY_KEYS = (
    *("storeysAboveGround", "floorsAboveGround", "numberOfFloorsAboveGround", "b3_bouwlagen", "bouwlagen"),
    *("aantalBouwlagen", "anzahlDerOberirdischenGeschosse", "GASTW", "building:levels"),
)
FUNCTION_KEYS = (
    *("function", "usage", "Gebäudefunktion", "Gebaeudefunktion", "Funktion", "GFK", "Nutzung"),
    *("gebruiksdoel", "currentUse", "buildingFunction", "buildingUse", "building:use"),
)
KIND_KEYS = ("building", "buildingType", "class")
"""These hold all sorts of things, so only a known word counts, and only where no function is known."""

_SETS = re.compile(
    r"(building|geba?e?ude|general|allgemeine?|alkis|bag|osm)?(attributes?|properties|tags|dat(a|en)|info)?"
)
"""Sets of attributes that are about the building itself, and not about its heating or its roof."""
_YEAR = re.compile(r"(?<!\d)(\d{4})(?:[01]\d[0-3]\d)?(?![\ds])")
_OPEN_ENDED = re.compile(r"[<>]|\b(before|after|vor|nach|bis|ab|voor|avant)\b", re.IGNORECASE)
_NO_YEAR = (1005, 1111)
"""What registers write for a year that they do not know, as they do 0 and 9999."""
_MOST_STOREYS = 200

_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Said(NamedTuple):
    year: int | None = None
    storeys: int | None = None
    functions: tuple[str, ...] = ()


def read_attributes(text: str) -> Said:
    """`text` is a JSON object. Of several keys, the first in the lists above that has a usable value."""
    fields = _fields(text)
    return _said(tuple([(key, bytes(fields[key])) for key in _telling(tuple(fields))]))


@lru_cache(16384)
def _said(fields: tuple[tuple[str, bytes], ...]) -> Said:
    """Cached, since a city has few different years, counts and functions."""
    found = sorted(
        _entries({key: msgspec.json.decode(raw) for key, raw in fields}), key=lambda entry: entry[0]
    )
    year, storeys, functions, kinds = None, None, [], []
    for (_, role), value, space in found:
        if role is YEAR_KEYS:
            year = year or _year(value)
        elif role is STOREY_KEYS:
            storeys = storeys or _storeys(value)
        elif role is FUNCTION_KEYS:
            functions += [in_code_list(word, space) for word in _texts(value)]
        else:
            kinds += [word for word in _texts(value) if not word.isdigit() and classify(word)[1] is not None]
    if kinds and all(classify(code)[1] is None for code in functions):
        functions = kinds
    return Said(year, storeys, tuple(functions))


@lru_cache(4096)
def _folded(key: str) -> str:
    return re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKD", key).lower())


_Role = tuple[int, tuple[str, ...]]
_ROLES: dict[str, _Role] = {
    _folded(key): (rank, keys)
    for keys in (YEAR_KEYS, STOREY_KEYS, FUNCTION_KEYS, KIND_KEYS)
    for rank, key in enumerate(keys)
}


def _entries(fields: dict[str, Any]) -> Iterator[tuple[_Role, Any, Any]]:
    """Each value that matters, with its role and its code space."""
    for key, value in fields.items():
        if isinstance(value, dict) and _is_set(key):
            yield from _entries(value)
        elif role := _ROLES.get(_folded(key)):
            yield role, value, fields.get(key + CODE_SPACE)


@lru_cache(4096)
def _telling(keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if _folded(key.removesuffix(CODE_SPACE)) in _ROLES or _is_set(key)]


def _is_set(key: str) -> bool:
    return bool(_folded(key) and _SETS.fullmatch(_folded(key)))


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [
            text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item)
        ]
    text = str(value).strip().removesuffix(".0")
    return [text] if text and value is not None else []


def _year(value: Any) -> int | None:
    """A span of years, such as 1949-1957 or before 1900, names none."""
    for text in _texts(value):
        years = {int(year) for year in _YEAR.findall(re.sub(r"T\d.*", "", text))}
        if len(years) == 1 and not _OPEN_ENDED.search(text):
            (year,) = years
            if 1000 < year <= 2100 and year not in _NO_YEAR:
                return year
    return None


def _storeys(value: Any) -> int | None:
    counts = (int(text) for text in _texts(value) if text.isdecimal() and len(text) < 5)
    return next((count for count in counts if 0 < count <= _MOST_STOREYS), None)
