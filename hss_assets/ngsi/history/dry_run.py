"""What a notification would become, without storing it."""

import codecs
import time
from dataclasses import dataclass
from typing import Any

from hss_assets.errors import InputError
from hss_assets.ngsi.entities import load_json
from hss_assets.ngsi.history.rows import ATTRIBUTE_COLUMNS, ENTITY_COLUMNS, route_to_rows
from hss_assets.ngsi.receive.notification import MAX_BODY_BYTES, Notification, accept
from hss_assets.ngsi.rules.routing import Router, Routers
from hss_assets.ngsi.rules.rule_book import RuleBook
from hss_assets.ngsi.settings import NgsiSettings
from hss_assets.ngsi.values import as_json, iso_time
from hss_assets.settings import Settings


@dataclass(frozen=True)
class Preview:
    rows: list[dict[str, Any]]
    problems: list[str]


def preview(settings: Settings, body: bytes, headers: dict[str, str], *, explain: bool = False) -> Preview:
    """The `ngsi_history` rows of a notification, of an entity, or of a list of entities."""
    if len(body) > MAX_BODY_BYTES:
        raise InputError(f"A notification may have up to {MAX_BODY_BYTES >> 20} MB.")
    config = settings.section(NgsiSettings)
    routers = Routers(RuleBook(settings))
    state = routers.book.current()
    headers = {"content-type": "application/json", **headers}
    notification = accept(headers, _as_notification(body), config, time.time_ns() // 10**6)
    made = route_to_rows([notification._replace(rules=state.version)], routers, config.time_attribute)

    entities, width = list(made.entities), len(ATTRIBUTE_COLUMNS)
    rows: list[dict[str, Any]] = [
        {
            **dict(zip(ENTITY_COLUMNS, entities[entity], strict=True)),
            **dict(zip(ATTRIBUTE_COLUMNS, made.attributes[row * width : (row + 1) * width], strict=True)),
            "recv_time": iso_time(notification.recv_ms),
            "observed_at": iso_time(made.observed_ms[row]),
        }
        for row, entity in enumerate(made.entity_index)
    ]
    problems = [*state.errors, *state.warnings, *routers.problems()]
    if explain:
        explanations, dropped = _explain(notification, routers.get(state.version))
        rows = [{**row, "explain": why} for row, why in zip(rows, explanations, strict=True)]
        problems += dropped
    return Preview(rows, problems)


def _as_notification(body: bytes) -> bytes:
    body = body.removeprefix(codecs.BOM_UTF8)
    content = load_json(body)
    if isinstance(content, dict) and content.get("type", content.get("@type")) not in (None, "Notification"):
        content = [content]
    return as_json({"data": content}).encode() if isinstance(content, list) else body


def _explain(notification: Notification, router: Router) -> tuple[list[dict[str, Any]], list[str]]:
    explanations, dropped = [], []
    for path, entity in notification.entities():
        route = router.route(notification.service, path, entity.id, entity.type)
        for name, kind, _, _ in entity.attributes:
            plan = router.plan(route.mapped.attributes, route.content, name, kind)
            if plan.content and plan.content.drop:
                dropped.append(f"{plan.content.place} drops `{name}` of `{entity.id}`.")
                continue
            explanations.append(
                {
                    "grouping_rule": route.rule.as_written() if route.rule else None,
                    "name_mapping": plan.name_mapping or route.mapped.deepest_entry,
                    "content_mapping": plan.content.place if plan.content else None,
                }
            )
    return explanations, dropped
