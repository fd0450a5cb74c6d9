"""The rows of `ngsi_history`: one for each attribute of each notified entity."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any

from hss_assets.ngsi.entities import Entity
from hss_assets.ngsi.receive.notification import Notification
from hss_assets.ngsi.rules.routing import Routers
from hss_assets.ngsi.values import as_json, as_text, read_time

ENTITY_COLUMNS = (
    *("service", "service_path", "entity_id", "entity_type"),
    *("routed_service", "routed_service_path", "routed_entity_id", "routed_entity_type", "destination"),
)
ATTRIBUTE_COLUMNS = ("attr_name", "attr_type", "attr_value", "attr_md", "notified_attr_name")
_SOURCES = ("TimeInstant", "timestamp", "observedAt", "modifiedAt", "dateModified")
# A lower rank wins. Each name counts first as an attribute, then one higher as metadata.
_RANKS = {name: 2 * index for index, name in enumerate(_SOURCES, 1)}
_RECEPTION_RANK = max(_RANKS.values()) + 2
_LAST_OBSERVATION_RANK = _RANKS["observedAt"] + 1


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
    notifications: Iterable[Notification], routers: Routers, time_attribute: str | None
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


def observation_times(entity: Entity, received_ms: int, time_attribute: str | None) -> list[int]:
    """A time for each attribute, in milliseconds since 1970.

    An attribute that states when it was observed keeps that time, unless an attribute of the entity
    outranks it. The others take the entity's time: the latest of the best rank found anywhere in it.
    """
    ranks = _ranks(time_attribute)
    # A candidate is (rank, -time), so that the least one is the best.
    stated = shared = (_RECEPTION_RANK, -received_ms)
    if entity.modified_at is not None and (time := read_time(entity.modified_at)) is not None:
        stated = (ranks["modifiedAt"], -time)
    own: dict[int, tuple[int, int]] = {}
    for index, (name, _, value, metadata) in enumerate(entity.attributes):
        rank = ranks.get(name)
        if rank is not None and (time := read_time(value)) is not None:
            stated = min(stated, (rank, -time))
        for item in metadata:
            rank = ranks.get(item["name"])
            if rank is not None and (time := read_time(item["value"])) is not None:
                candidate = (rank + 1, -time)
                own[index] = min(own.get(index, candidate), candidate)
                shared = min(shared, candidate)
    best = min(stated, shared)
    times = [-best[1]] * len(entity.attributes)
    for index, candidate in own.items():
        if candidate[0] <= max(_LAST_OBSERVATION_RANK, best[0]):
            times[index] = -min(stated, candidate)[1]
    return times


@cache
def _ranks(time_attribute: str | None) -> dict[str, int]:
    return {**_RANKS, time_attribute: 0} if time_attribute else _RANKS
