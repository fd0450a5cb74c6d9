"""The rooms, storeys and systems that meters name, by GlobalId or by what the models call them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from hss_assets.site.estate import as_typed
from hss_assets.site.meters import Mention, Meter
from hss_assets.site.table import PLACES, Kind, Link
from hss_assets.storage.tables.views import Connection

_GLOBAL_ID = re.compile(r"[0-3][\w$]{21}", re.ASCII)
# The group, the id that is linked to, its storey's, its building's name, its own GlobalId, and its names.
_NAMES = {
    "storey": """SELECT group_name, level_id, level_id, building, global_id, [name, level]
        FROM storeys JOIN _levels USING (group_name, global_id)""",
    "space": """SELECT s.group_name, s.global_id, level_id, building, s.global_id,
            [name, long_name, name || ' ' || long_name]
        FROM spaces s LEFT JOIN _levels l ON l.group_name = s.group_name AND l.global_id = s.storey_id""",
    "system": "SELECT DISTINCT group_name, system_id, NULL, NULL, system_id, [system] FROM system_members",
}
_ALIASES = "SELECT alias, global_id, group_name FROM global_id_aliases WHERE alias IN (SELECT unnest(?))"
_NOUNS = {"storey": "storey", "space": "room", "system": "system"}


@dataclass(frozen=True)
class _Place:
    group_name: str
    target_id: str
    storey_id: str | None
    building: str | None


class Places:
    def __init__(self, connection: Connection, meters: Sequence[Meter]) -> None:
        self._by_id: dict[tuple[str, str], set[_Place]] = defaultdict(set)
        self._by_name: dict[tuple[str, str], set[_Place]] = defaultdict(set)
        self._groups: dict[str, set[str]] = defaultdict(set)
        for kind in {mention.kind for meter in meters for mention in meter.mentions}.intersection(PLACES):
            for *fields, global_id, names in connection.sql(_NAMES[kind]).fetchall():
                place = _Place(*fields)
                self._groups[kind].add(place.group_name)
                self._by_id[kind, global_id].add(place)
                for name in filter(None, names):
                    self._by_name[kind, as_typed(name.strip())].add(place)
        named = {(m.kind, m.target_id) for meter in meters for m in meter.mentions if m.kind in PLACES}
        self._add_former_ids(connection, named - self._by_id.keys())

    def _add_former_ids(self, connection: Connection, unknown: Collection[tuple[str, str]]) -> None:
        """An exporter may have given a place a new GlobalId."""
        rows = connection.execute(_ALIASES, [[name for _, name in unknown]]).fetchall() if unknown else []
        for (alias, global_id, group), kind in product(rows, PLACES):
            present = self._by_id.get((kind, global_id), ()) if (kind, alias) in unknown else ()
            self._by_id[kind, alias].update(place for place in present if place.group_name == group)

    def links(self, meter: Meter, groups: Collection[str] | None, dead_ends: list[str]) -> Iterator[Link]:
        """`groups` are the models of the meter's building, or None if it names no building."""
        storey = None
        for kind in PLACES:
            mention = next((mention for mention in meter.mentions if mention.kind == kind), None)
            found = self._find(meter, mention, groups, storey if kind == "space" else None) if mention else []
            if mention and len(found) == 1:
                storey = found[0] if kind == "storey" else storey
                group, target = found[0].group_name, found[0].target_id
                yield Link(
                    *meter.key, meter.location, kind, target, mention.source, None, group, None, meter.above
                )
            elif mention and (found or self._should_know(kind, mention.target_id, groups)):
                fault = f"fits {len(found)} of them" if found else "is in none of its models"
                dead_ends.append(
                    f"{meter} names the {_NOUNS[kind]} {mention.target_id}, which {fault}. "
                    "Give its GlobalId, or its name with its building and storey."
                )

    def _find(
        self, meter: Meter, mention: Mention, groups: Collection[str] | None, storey: _Place | None
    ) -> list[_Place]:
        if by_id := self._by_id.get((mention.kind, mention.target_id)):
            return [place for place in by_id if place.group_name in (groups or ())] or list(by_id)
        keys = [(mention.kind, as_typed(name)) for name in (mention.with_rest, mention.target_id)]
        named = next((self._by_name[key] for key in keys if key in self._by_name), set())
        # A group may hold several buildings, which go by their names in the model.
        buildings = {as_typed(each.target_id) for each in meter.mentions if each.kind == "building"}
        housed = [place for place in named if as_typed(place.building or "") in buildings]
        grouped = [place for place in named if groups is None or place.group_name in groups]
        found = [place for place in grouped if place in housed] or grouped or ([] if groups else housed)
        if storey is None:
            return found
        return [p for p in found if (p.group_name, p.storey_id) == (storey.group_name, storey.target_id)]

    def _should_know(self, kind: Kind, name: str, groups: Collection[str] | None) -> bool:
        """Where no model has such things, `floor:2` is only a level of a location."""
        modelled = self._groups[kind] if groups is None else self._groups[kind].intersection(groups)
        return bool(modelled or _GLOBAL_ID.fullmatch(name))
