"""Grouping rules: the first rule whose pattern covers an entity picks its path and destination."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from hss_assets.errors import InputError
from hss_assets.ngsi.rules.findings import Findings, text_at
from hss_assets.ngsi.rules.java_regex import JavaPattern

KEYS = ("fields", "regex", "destination", "fiware_service_path")
FIELDS = ("servicePath", "entityId", "entityType")


class DiscardedRule(InputError):
    """A rule that Cygnus skips while it keeps the others."""


@dataclass(frozen=True)
class GroupingRule:
    id: int
    fields: tuple[str, ...]
    pattern: JavaPattern
    destination: str
    service_path: str

    def as_written(self) -> dict[str, Any]:
        values = (list(self.fields), self.pattern.source, self.destination, self.service_path)
        return {"id": self.id, **dict(zip(KEYS, values, strict=True))}


def read_rules(entries: list[Any], findings: Findings) -> list[GroupingRule]:
    rules = []
    for position, entry in enumerate(entries, 1):
        named = isinstance(entry, dict) and "id" in entry
        place = f"rule {entry['id']}" if named else f"the rule in position {position}"
        try:
            rules.append(read_rule(entry, place, findings))
        except DiscardedRule as reason:
            findings.warnings.append(f"{reason} It is discarded.")
        except InputError as error:
            findings.errors.append(str(error))
    for rule_id, count in Counter(rule.id for rule in rules).items():
        if count > 1:
            findings.warnings.append(
                f"the id {rule_id} is repeated: {count} rules have it. All of them apply."
            )
    return rules


def read_rule(entry: Any, place: str, findings: Findings) -> GroupingRule:
    if not isinstance(entry, dict):
        raise InputError(f"{place} must be a JSON object.")
    for key in KEYS:
        if entry.get(key) in (None, "", []):
            raise DiscardedRule(f"{place}: `{key}` is {'empty' if key in entry else 'missing'}.")
    source, destination, path = (text_at(entry, key, place) or "" for key in KEYS[1:])
    if not path.startswith("/"):
        raise DiscardedRule(f"{place}: its fiware_service_path `{path}` does not start with /.")
    fields = entry["fields"]
    if not isinstance(fields, list) or not all(isinstance(name, str) for name in fields):
        raise InputError(f'{place}: `fields` must be a list such as ["entityId", "entityType"].')
    if type(entry.get("id")) is not int:
        raise InputError(f"{place}: `id` must be a whole number, without quotes.")
    findings.warnings += [
        f"{place}: the field `{name}` adds nothing. The fields are {', '.join(FIELDS)}."
        for name in fields
        if name not in FIELDS
    ]
    return GroupingRule(entry["id"], tuple(fields), findings.pattern(place, source), destination, path)


def first_match(
    rules: list[GroupingRule], service_path: str, entity_id: str, entity_type: str
) -> GroupingRule | None:
    values = dict(zip(FIELDS, (service_path, entity_id, entity_type), strict=True))
    subjects: dict[tuple[str, ...], str] = {}
    for rule in rules:
        subject = subjects.get(rule.fields)
        if subject is None:
            subject = subjects[rule.fields] = "".join(values.get(name, "") for name in rule.fields)
        if rule.pattern.match(subject):
            return rule
    return None
