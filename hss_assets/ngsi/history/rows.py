"""The rows of `ngsi_history`: one for each attribute of each notified entity."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from hss_assets.ngsi.history.observation_time import observation_times
from hss_assets.ngsi.receive.notification import Notification
from hss_assets.ngsi.rules.routing import Routers
from hss_assets.ngsi.values import as_json, as_text

ENTITY_COLUMNS = (
    *("service", "service_path", "entity_id", "entity_type"),
    *("routed_service", "routed_service_path", "routed_entity_id", "routed_entity_type", "destination"),
)
ATTRIBUTE_COLUMNS = ("attr_name", "attr_type", "attr_value", "attr_md", "notified_attr_name")


class HistoryRows:
    """Columns in the making. What an entity's rows share is held once, with an index into it for each row."""

    def __init__(self) -> None:
        self.entities: dict[tuple[str, ...], int] = {}
        self.entity_index: list[int] = []
        self.attributes: list[Any] = []
        """The values of `ATTRIBUTE_COLUMNS`, row after row."""
        self.observed_ms: list[int] = []
        self.recv_ms: list[int] = []
        self.numbers: list[int] = []

    def destinations(self) -> Counter[str]:
        """How many rows each routed service, path and destination has."""
        entities, counts = list(self.entities), Counter[str]()
        for index, count in Counter(self.entity_index).items():
            *_, service, path, _, _, destination = entities[index]
            counts[f"{service} {path} {destination}"] += count
        return counts


def route_to_rows(
    notifications: Iterable[Notification],
    routers: Routers,
    time_attribute: str | None,
) -> HistoryRows:
    """Each notification is routed by the version of the rules that it names."""
    rows = HistoryRows()
    version = None
    for notification in notifications:
        if version != notification.rules:
            version, router = notification.rules, routers.get(notification.rules)
        for path, entity in notification.entities():
            notified = (notification.service, path, entity.id, entity.type)
            route = router.route(*notified)
            times = observation_times(entity, notification.recv_ms, time_attribute)
            before = len(rows.observed_ms)
            for attribute, time in zip(entity.attributes, times, strict=True):
                if routed := router.apply(route, attribute):
                    name, kind, value, metadata = routed
                    described = as_json(metadata) if metadata else "[]"
                    rows.attributes += (name, kind, as_text(value), described, attribute[0])
                    rows.observed_ms.append(time)
            count = len(rows.observed_ms) - before
            names = (*notified, route.service, route.service_path, *route.mapped[2:4], route.destination)
            rows.entity_index += [rows.entities.setdefault(names, len(rows.entities))] * count
            rows.recv_ms += [notification.recv_ms] * count
            rows.numbers += [notification.number] * count
    return rows
