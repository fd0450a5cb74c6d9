"""Links each meter to a building, an element and places in a model, and says which claims lead nowhere."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from hss_assets.site.estate import Building, Estate, Record, Shares
from hss_assets.site.meters import Key, Meter, read_meters
from hss_assets.site.places import Places
from hss_assets.site.positions import place_of
from hss_assets.site.table import THINGS, Kind, Link
from hss_assets.site.targets import LonLat, Target, buildings_at, find_elements
from hss_assets.storage.tables.views import Connection, View, connect

_UNKNOWN = {
    "building": "is neither in buildings.csv, nor the object id of an imported building, nor a group's name",
    "element": "is the GlobalId of no element in any group (letter case counts)",
}


@dataclass(frozen=True)
class Linked:
    meters: int
    links: list[Link]
    dead_ends: list[str]
    buildings: list[Building]
    faults: list[str]
    """Of the list of buildings, and of the shares."""


def link_meters(
    views: Iterable[View], listed: Sequence[Record] = (), shares: Sequence[Record] = ()
) -> Linked:
    """`listed` has the rows of `buildings.csv`, and `shares` those of `shares.csv`."""
    used = "meters series measurements buildings elements spaces storeys system_members _levels _floor_areas"
    with connect(views, f"{used} global_id_aliases _namesakes") as connection:
        meters, others = read_meters(connection)
        everyone = [*meters, *others]
        named = {
            k: {m.target_id for meter in everyone for m in meter.mentions if m.kind == k} for k in THINGS
        }
        estate = Estate(connection, listed, named["building"] | {row["building"] for row in shares})
        known: dict[Kind, dict[str, list[Target]]] = {
            "building": {name: estate.targets(name) for name in named["building"]},
            "element": find_elements(connection, named["element"]),
        }
        housed = buildings_at(connection, sorted({place for meter in everyone if (place := _place(meter))}))
        links: list[Link] = []
        dead_ends: list[str] = []
        places = Places(connection, meters)
        for meter in meters:
            groups = _groups_of(meter, estate, known["building"], housed)
            links += places.links(meter, groups, dead_ends)
            for kind in THINGS:
                targets, source = _targets(meter, kind, known[kind], housed, dead_ends)
                links += [
                    Link(
                        *meter.key,
                        meter.location,
                        kind,
                        t.target_id,
                        source,
                        t.country,
                        t.group_name,
                        t.feature_id,
                        meter.above,
                    )
                    for t in targets
                ]
        _allot(estate, everyone, estate.shares(shares, everyone), known["building"], housed)
        buildings = _with_twins(connection, estate.buildings())
    return Linked(
        len({m.key for m in meters}), links, list(dict.fromkeys(dead_ends)), buildings, estate.faults
    )


def _with_twins(connection: Connection, buildings: Sequence[Building]) -> list[Building]:
    agreeing = defaultdict(list)
    query = """SELECT meter_id, concat_ws(' ', meter_id, carrier, direction, providers) FROM _namesakes
        WHERE list_contains(agree, true) ORDER BY ALL"""
    for meter_id, pair in connection.sql(query).fetchall():
        agreeing[meter_id].append(pair)
    ids = [sorted({meter["meter_id"].casefold() for meter in one.meters}) for one in buildings]
    return [
        replace(one, twins=[pair for name in own for pair in agreeing[name]])
        for one, own in zip(buildings, ids, strict=True)
    ]


def _targets(
    meter: Meter,
    kind: Kind,
    known: Mapping[str, list[Target]],
    housed: Mapping[LonLat, Target],
    dead_ends: list[str],
) -> tuple[list[Target], str]:
    place = _place(meter)
    targets, source = _by_name(meter, kind, known, place and housed.get(place), dead_ends)
    if kind == "building" and not targets and meter.position:
        return _by_position(meter, housed, dead_ends), "position"
    return targets, source


def _groups_of(
    meter: Meter, estate: Estate, known: Mapping[str, list[Target]], housed: Mapping[LonLat, Target]
) -> set[str] | None:
    """The models of its building; None if it says nothing of one."""
    if not (meter.position or any(mention.kind == "building" for mention in meter.mentions)):
        return None
    targets = _targets(meter, "building", known, housed, [])[0]
    return {group for target in targets if (group := estate.group_of(target))}


def _allot(
    estate: Estate,
    meters: Sequence[Meter],
    stated: Mapping[Key, Shares],
    known: Mapping[str, list[Target]],
    housed: Mapping[LonLat, Target],
) -> None:
    """One that names no building is in that of its other readings, or of the meter above, if that is one."""
    own: dict[Meter, Shares] = {}
    for meter in meters:
        names = [mention.target_id for mention in meter.mentions if mention.kind == "building"]
        if meter.key in stated:
            own[meter] = stated[meter.key]
        elif targets := _targets(meter, "building", known, housed, [])[0]:
            own[meter] = {estate.building_of(targets[0]): 1}
        elif names:
            own[meter] = {estate.unlisted(names[0]): 1}
    nobody: Shares = {None: 1.0}
    by_key: dict[Key, Shares] = {}
    for meter, shares in own.items():
        by_key[meter.key] = shares if by_key.get(meter.key, shares) == shares else nobody
    for meter in meters:
        inherited = next((by_key[key] for key in (meter.key, *meter.above) if key in by_key), nobody)
        estate.allot(meter, own.get(meter, inherited))


def _by_name(
    meter: Meter, kind: Kind, known: Mapping[str, list[Target]], around: Target | None, dead_ends: list[str]
) -> tuple[list[Target], str]:
    chosen: tuple[list[Target], str] = [], ""
    for mention in (mention for mention in meter.mentions if mention.kind == kind):
        claim, targets = f"{meter} names {kind}:{mention.target_id}", known.get(mention.target_id, [])
        if around and around in targets and len(targets) > 1:
            targets = [around]
        if not targets:
            dead_ends.append(f"{claim}, which {_UNKNOWN[kind]}. Correct the id, or add it.")
        elif kind == "building" and len(targets) > 1:
            namesakes = " and ".join(f"{t.target_id} ({t.country or 'a group'})" for t in targets)
            dead_ends.append(f"{claim}, which fits {namesakes}. Give the meter a longitude and latitude.")
        elif not chosen[0]:
            chosen = targets, mention.source
        elif targets != chosen[0]:
            dead_ends.append(
                f"{claim} as well as {chosen[0][0].target_id}, and is linked to the latter alone."
            )
    return chosen


def _by_position(meter: Meter, housed: Mapping[LonLat, Target], dead_ends: list[str]) -> list[Target]:
    assert meter.position
    place = _place(meter)
    if place and place in housed:
        return [housed[place]]
    fault = "is in no imported building" if place else "is not a place in decimal degrees"
    longitude, latitude = meter.position
    dead_ends.append(f"{meter} has longitude {longitude!r} and latitude {latitude!r}, which {fault}.")
    return []


def _place(meter: Meter) -> LonLat | None:
    return place_of(*meter.position) if meter.position else None
