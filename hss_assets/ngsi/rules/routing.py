"""Applies a set of rules to entities. Each distinct name is matched once."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from hss_assets.ngsi.entities import Attribute
from hss_assets.ngsi.rules.content_mappings import ATTRIBUTE_KEYS, ENTITY_KEYS, ContentMapping, UnfitValue
from hss_assets.ngsi.rules.grouping import GroupingRule, first_match
from hss_assets.ngsi.rules.name_mappings import MappedNames, NameMapping, map_attribute, map_entity
from hss_assets.ngsi.rules.rule_book import CONTENT, RuleBook, RuleSet
from hss_assets.ngsi.settings import Layout

_REMEMBERED_NAMES = 200_000


class Route(NamedTuple):
    """Where an entity goes, and why."""

    service: str
    service_path: str
    destination: str
    name_parts: tuple[str, ...]
    """The destination's parts: an id and a type, or what a grouping rule gave for both."""
    rule: GroupingRule | None
    mapped: MappedNames
    content: tuple[ContentMapping, ...]


class AttributePlan(NamedTuple):
    name: str
    type: str
    name_mapping: str | None
    content: ContentMapping | None


class Router:
    def __init__(self, rules: RuleSet, layout: Layout | None, unfit: Counter[str]) -> None:
        """With no layout, each feature is used when its file holds a rule."""
        self._groups = layout.enable_grouping if layout else bool(rules.grouping)
        self._grouping = rules.grouping if self._groups else []
        self._names = rules.names if not layout or layout.enable_name_mappings else []
        self._content = rules.content if not layout or layout.enable_content_mappings else []
        self._unfit = unfit
        self.route = lru_cache(_REMEMBERED_NAMES)(self._route)
        self.plan = lru_cache(_REMEMBERED_NAMES)(_plan)

    def _route(self, service: str, path: str, entity_id: str, entity_type: str) -> Route:
        mapped = map_entity(self._names, service, path, entity_id, entity_type)
        content = tuple(entry for entry in self._content if entry.covers(ENTITY_KEYS, mapped[:4]))
        rule = first_match(self._grouping, path, entity_id, entity_type)
        parts: tuple[str, ...] = (entity_id, entity_type)
        if rule:
            path, parts = rule.service_path, (rule.destination,)
        elif not self._groups:
            # As in Cygnus, grouping that is switched on decides these even when no rule matches.
            path, parts = mapped.service_path, (mapped.entity_id, mapped.entity_type)
        return Route(mapped.service, path, "_".join(parts), parts, rule, mapped, content)

    def apply(self, route: Route, attribute: Attribute) -> Attribute | None:
        """The attribute as it is stored, or None if it is dropped."""
        if not (route.mapped.attributes or route.content):
            return attribute
        name, kind, value, metadata = attribute
        name, kind, _, mapping = self.plan(route.mapped.attributes, route.content, name, kind)
        if mapping is None:
            return name, kind, value, metadata
        if mapping.drop:
            return None
        try:
            value = mapping.change(value)
        except UnfitValue as reason:
            # The unchanged value would pass for a changed one.
            value = None
            self._unfit[f"{mapping.place} met `{name}`, and {reason}"] += 1
        if mapping.new_unit_code is not None:
            metadata = [item for item in metadata if item["name"] != "unitCode"]
            metadata.append({"name": "unitCode", "type": "Text", "value": mapping.new_unit_code})
        return name, mapping.new_type or kind, value, metadata


def _plan(
    renames: tuple[NameMapping, ...], content: tuple[ContentMapping, ...], name: str, kind: str
) -> AttributePlan:
    name, kind, place = map_attribute(renames, name, kind)
    mapping = next((entry for entry in content if entry.covers(ATTRIBUTE_KEYS, (name, kind))), None)
    return AttributePlan(name, kind, place, mapping)


@dataclass
class Routers:
    """The routers of one run, and what went wrong in them."""

    book: RuleBook
    unfit: Counter[str] = field(default_factory=Counter)
    _routers: dict[tuple[str, Layout | None], Router] = field(default_factory=dict)

    def get(self, version: str, layout: Layout | None = None) -> Router:
        router = self._routers.get((version, layout))
        if router is None:
            router = self._routers[version, layout] = Router(self.book.version(version), layout, self.unfit)
        return router

    def problems(self) -> list[str]:
        unfit = [
            f"{CONTENT.name}: {what}. {count} value(s) became null." for what, count in self.unfit.items()
        ]
        return [*self.book.timeouts(), *unfit]
