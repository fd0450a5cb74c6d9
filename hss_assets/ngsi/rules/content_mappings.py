"""Content mappings: declarative changes to values, chosen by the names that name mapping gave."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from hss_assets.errors import InputError
from hss_assets.ngsi.rules.findings import Findings, text_at, unknown_keys
from hss_assets.ngsi.rules.java_regex import JavaPattern
from hss_assets.ngsi.values import as_text

ENTITY_KEYS = ("service", "servicePath", "entityId", "entityType")
ATTRIBUTE_KEYS = ("attributeName", "attributeType")
_ACTIONS = ("drop", "pick", "lookup", "default", "scale", "offset", "newAttributeType", "newUnitCode")
_UNCHANGED = object()
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


class UnfitValue(InputError):
    """The value is not of the kind that its content mapping expects."""


@dataclass(frozen=True, eq=False)
class ContentMapping:
    place: str
    patterns: dict[str, JavaPattern]
    drop: bool
    pick: tuple[str, ...]
    lookup: dict[str | Decimal | None, Any]
    """By text, and also by number where the text is one, so that "1.0" finds 1."""
    default: Any
    linear: tuple[Decimal, Decimal] | None
    new_type: str | None
    new_unit_code: str | None

    def covers(self, keys: tuple[str, ...], names: tuple[str, ...]) -> bool:
        return all(
            key not in self.patterns or self.patterns[key].match(name)
            for key, name in zip(keys, names, strict=True)
        )

    def change(self, value: Any) -> Any:
        """Pick, then look up, then scale. Null stays null."""
        for step in self.pick:
            value = _picked(value, step)
        if value is not None and self.lookup:
            key = Decimal(str(value)) if type(value) in (int, float) else as_text(value)
            value = self.lookup.get(key, value if self.default is _UNCHANGED else self.default)
        return value if value is None or self.linear is None else _scaled(value, *self.linear)


def _picked(value: Any, step: str) -> Any:
    if value is None:
        return None
    if isinstance(value, dict) and step in value:
        return value[step]
    if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
        return value[int(step)]
    raise UnfitValue(f"the value has no field `{step}`")


def _scaled(value: Any, scale: Decimal, offset: Decimal) -> int | float:
    try:
        # In decimals, so that 3 times 0.1 is 0.3.
        result = Decimal(str(value)) * scale + offset
        finite = math.isfinite(result)
    except ArithmeticError:
        finite = False
    if not finite:
        raise UnfitValue("the value is not a number")
    return int(result) if result == result.to_integral_value() else float(result)


def read_content_mappings(entries: list[Any], findings: Findings) -> list[ContentMapping]:
    mappings = []
    for index, entry in enumerate(entries):
        try:
            mappings.append(_read_entry(entry, findings, f"contentMappings[{index}]"))
        except InputError as error:
            findings.errors.append(str(error))
    return mappings


def _read_entry(entry: Any, findings: Findings, place: str) -> ContentMapping:
    if not isinstance(entry, dict):
        raise InputError(f"{place} must be a JSON object.")
    # A misspelt pattern key would widen the entry to every attribute, so it is an error.
    if unknown := unknown_keys(entry, (*ENTITY_KEYS, *ATTRIBUTE_KEYS, *_ACTIONS)):
        raise InputError(f"{place}: unknown key {', '.join(unknown)}.")
    actions = [key for key in _ACTIONS if key in entry]
    if not actions:
        raise InputError(f"{place} changes nothing. Give it one of {', '.join(_ACTIONS)}.")
    if not isinstance(entry.get("drop", False), bool) or (entry.get("drop") and len(actions) > 1):
        raise InputError(f"{place}: `drop` is true or false, and true goes with no other change.")
    lookup = entry.get("lookup", {})
    if not isinstance(lookup, dict) or ("default" in entry and not lookup):
        raise InputError(f'{place}: `lookup` must be an object such as {{"0": "off", "1": "on"}}.')
    pick = entry.get("pick", [])
    steps = pick.split(".") if isinstance(pick, str) else pick
    if not isinstance(steps, list) or not all(type(step) in (str, int) and step != "" for step in steps):
        raise InputError(f'{place}: `pick` must be a path such as "phases.L1", or a list of keys.')
    scale, offset = entry.get("scale", 1), entry.get("offset", 0)
    if not {type(scale), type(offset)} <= {int, float}:
        raise InputError(f"{place}: `scale` and `offset` must be numbers, without quotes.")
    sources = {key: text_at(entry, key, place) for key in (*ENTITY_KEYS, *ATTRIBUTE_KEYS)}
    return ContentMapping(
        place=place,
        patterns={key: findings.pattern(f"{place}.{key}", s) for key, s in sources.items() if s is not None},
        drop=entry.get("drop", False),
        pick=tuple(map(str, steps)),
        lookup=lookup | {Decimal(key): new for key, new in lookup.items() if _NUMBER.fullmatch(key)},
        default=entry.get("default", _UNCHANGED),
        linear=(Decimal(str(scale)), Decimal(str(offset))) if {"scale", "offset"} & entry.keys() else None,
        new_type=text_at(entry, "newAttributeType", place),
        new_unit_code=text_at(entry, "newUnitCode", place),
    )
