"""When an attribute was observed, by QuantumLeap's order of preference."""

from functools import cache

from hss_assets.ngsi.entities import Entity
from hss_assets.ngsi.values import read_time

_SOURCES = ("TimeInstant", "timestamp", "observedAt", "modifiedAt", "dateModified")
# A lower rank wins. Each name counts first as an attribute, then one higher as metadata.
_RANKS = {name: 2 * index for index, name in enumerate(_SOURCES, 1)}
_RECEPTION_RANK = max(_RANKS.values()) + 2
_LAST_OBSERVATION_RANK = _RANKS["observedAt"] + 1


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
