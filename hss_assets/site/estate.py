"""The site's buildings: those of its list, and those that meters name. Each has its floor area and meters."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hss_assets.site.meters import Key, Meter
from hss_assets.site.positions import place_of
from hss_assets.site.rooms import room_areas
from hss_assets.site.targets import Target, buildings_at, find_buildings
from hss_assets.storage.tables.views import Connection

Record = Mapping[str, Any]
Shares = dict[str | None, float]
"""By building. None stands for no building."""


@dataclass
class Building:
    building: str | None
    name: str | None = None
    use: str | None = None
    place: str | None = None
    floor_area_m2: float | None = None
    floor_area_source: str | None = None
    country: str | None = None
    object_id: str | None = None
    group_name: str | None = None
    is_listed: bool = False
    shared_by: list[str] = field(default_factory=list)
    """It is no building, but stands for the meters that these share in parts that nobody has stated."""
    meters: list[dict[str, Any]] = field(default_factory=list)
    twins: list[str] = field(default_factory=list)
    """Its meters that agree with a namesake. One year settles that for all, so all follow a change here."""


def as_typed(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name).lower())


class Estate:
    def __init__(self, connection: Connection, listed: Sequence[Record], named: Collection[str]) -> None:
        """`named` are the ids that meters give their buildings."""
        self._connection = connection
        self.faults: list[str] = []
        ids = {name for row in listed for name in (row["id"], row["object_id"]) if name}
        self._models = find_buildings(connection, {*named, *ids})
        places = {row["id"]: place_of(row["longitude"], row["latitude"]) for row in listed}
        housed = buildings_at(connection, sorted({place for place in places.values() if place}))
        self._buildings: dict[str | None, Building] = {}
        self._targets: dict[str, Target] = {}
        self._listed_as: dict[Target, list[str]] = defaultdict(list)
        self._spellings: list[dict[str, list[str]]] = [defaultdict(list), defaultdict(list)]
        self._unlisted: dict[str, str] = {}
        for row in listed:
            place = places[row["id"]]
            self._add_listed(row, housed.get(place) if place else None)

    def targets(self, name: str) -> list[Target]:
        """What an id stands for: a listed building, or else models; or a listed one that is called so."""
        models = self._models.get(name, [])
        by_id, by_name = (spellings.get(as_typed(name), []) for spellings in self._spellings)
        is_a_models = any(model.target_id == name for model in models)
        known = (
            [name] if name in self._targets else [] if is_a_models else by_id or ([] if models else by_name)
        )
        return [self._targets[known[0]]] if len(known) == 1 else models

    def building_of(self, target: Target) -> str:
        listed = [target.building] if target.building else self._listed_as.get(target, [])
        if len(listed) == 1:
            return listed[0]
        self._buildings.setdefault(target.target_id, _with_models(Building(target.target_id), [target]))
        return target.target_id

    def group_of(self, target: Target) -> str | None:
        listed = self._buildings[target.building] if target.building else None
        return target.group_name or (listed.group_name if listed else None)

    def unlisted(self, name: str) -> str:
        """A building that is only a name, which still has its figures."""
        known = self._unlisted.setdefault(as_typed(name), name)
        self._buildings.setdefault(known, Building(known))
        return known

    def shares(self, rows: Iterable[Record], meters: Sequence[Meter]) -> dict[Key, Shares]:
        """Those that `shares.csv` states."""
        stated: dict[tuple[str | None, str], dict[str, float | None]] = defaultdict(dict)
        for row in rows:
            targets = self.targets(row["building"])
            building = self.building_of(targets[0]) if len(targets) == 1 else self.unlisted(row["building"])
            if len(targets) != 1:
                self.faults.append(f"The shares name {row['building']}, which is not one known building.")
            own = stated[row["provider"], row["meter"]]
            own[building] = row["share"] and row["share"] + (own.get(building) or 0)
        found: dict[Key, Shares] = {}
        for (provider, name), parts in sorted(stated.items(), key=lambda item: item[0][0] or ""):
            theirs = [m.key for m in meters if provider in (None, m.key[0])]
            alike = [key for key in theirs if key[1].casefold() == name.casefold()]
            # Two providers may spell one id in two ways.
            others = [
                key for key in alike if (key[0], name) not in alike and (provider, key[1]) not in stated
            ]
            keys = [key for key in alike if key[1] == name or key in others]
            split: Shares = {building: share or 0 for building, share in parts.items()}
            split = split if any(split.values()) else {self._shared(sorted(parts)): 1}
            found |= dict.fromkeys(keys, split)
            if not keys:
                self.faults.append(f"The shares name the meter {name}, which has no readings or record.")
                # Its buildings' figures must show that they lack it.
                self.allot(Meter((provider or "", name), None, (), None, ()), split)
        return found

    def allot(self, meter: Meter, shares: Shares) -> None:
        provider, name = meter.key
        above = [{"provider_id": other[0], "meter_id": other[1]} for other in meter.above]
        for building, share in shares.items():
            own = {"provider_id": provider, "meter_id": name, "location": meter.location}
            self._buildings.setdefault(building, Building(building)).meters.append(
                own | {"share": share, "above": above}
            )
            if building and (shown := self._buildings[building]).name is None:
                shown.name = meter.building_name if len(shares) == 1 else None

    def buildings(self) -> list[Building]:
        """A stated area wins over that of a model's rooms, and that over the city model's estimate."""
        rooms = room_areas(self._connection, {one.group_name for one in self._buildings.values()})
        ids = [building.object_id for building in self._buildings.values() if building.object_id]
        query = (
            "SELECT country, object_id, floor_area_m2 FROM _floor_areas WHERE object_id IN (SELECT unnest(?))"
        )
        estimates = (
            {row[:2]: row[2] for row in self._connection.execute(query, [ids]).fetchall()} if ids else {}
        )
        for one in self._buildings.values():
            # Two wings that are one model each have only a part of its area.
            has_own = len(self._listed_as.get(Target(one.object_id or "", one.country), [])) < 2
            areas = {
                "stated": one.floor_area_m2,
                "rooms": rooms.get(one.group_name),
                "city model": estimates.get((one.country, one.object_id)) if has_own else None,
            }
            one.floor_area_source = next((source for source, area in areas.items() if area), None)
            one.floor_area_m2 = (
                float(f"{areas[one.floor_area_source]:.12g}") if one.floor_area_source else None
            )
            one.name = one.name or one.building
        return sorted(self._buildings.values(), key=lambda one: one.building or "")

    def _add_listed(self, row: Record, around: Target | None) -> None:
        name, models = row["id"], []
        for wanted in filter(None, (name, row["object_id"])):
            found = self._models.get(wanted, [])
            models += [around] if around in found else found if len(found) == 1 else []
            if wanted == row["object_id"] and len(found) != 1 and around not in found:
                self.faults.append(
                    f"The list gives {name} the object_id {wanted}, which is not one building's."
                )
        if (
            around
            and not row["object_id"]
            and not any(bool(m.country) == bool(around.country) for m in models)
        ):
            models.append(around)
        stated = {key: row[key] for key in ("name", "use", "place", "floor_area_m2")}
        self._buildings[name] = _with_models(Building(name, **stated, is_listed=True), models)
        self._targets[name] = replace(models[0] if models else Target(name), building=name)
        for model in set(models):
            self._listed_as[model].append(name)
        for spellings, text in zip(self._spellings, (name, row["name"]), strict=True):
            spellings[as_typed(text or "")].append(name)

    def _shared(self, buildings: list[str]) -> str:
        if len(buildings) == 1:
            return buildings[0]
        names = " and ".join(self._buildings[each].name or each for each in buildings)
        shared = Building(" + ".join(buildings), f"Shared by {names}", shared_by=buildings)
        return str(self._buildings.setdefault(shared.building, shared).building)


def _with_models(building: Building, models: Iterable[Target]) -> Building:
    for model in models:
        if model.country:
            building.country, building.object_id = model.country, model.target_id
        building.group_name = model.group_name or building.group_name
    return building
