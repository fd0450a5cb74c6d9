"""Links each meter to at most one building and one element, and says which claims lead nowhere."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass

from hss_assets.site.meters import Meter, read_meters
from hss_assets.site.table import KINDS, Kind, Link
from hss_assets.site.targets import LonLat, Target, buildings_at, find_buildings, find_elements
from hss_assets.storage.tables.views import View, connect

_UNKNOWN = {
    "building": "is neither the object id of an imported building nor the name of a group",
    "element": "is the GlobalId of no element in any group (letter case counts)",
}
_DEGREES = re.compile(r"([NESW]?)\s*([+-]?\d+(?:[.,]\d*)?)\s*°?\s*([NESW]?)", re.IGNORECASE)


@dataclass(frozen=True)
class Linked:
    meters: int
    links: list[Link]
    dead_ends: list[str]


def link_meters(views: Iterable[View]) -> Linked:
    with connect(views, "meters series buildings elements") as connection:
        meters = read_meters(connection)
        named = {k: {m.target_id for meter in meters for m in meter.mentions if m.kind == k} for k in KINDS}
        known: dict[Kind, dict[str, list[Target]]] = {
            "building": find_buildings(connection, named["building"]),
            "element": find_elements(connection, named["element"]),
        }
        housed = buildings_at(connection, sorted({place for meter in meters if (place := _place(meter))}))
    links: list[Link] = []
    dead_ends: list[str] = []
    for meter in meters:
        place = _place(meter)
        for kind in KINDS:
            targets, source = _by_name(meter, kind, known[kind], place and housed.get(place), dead_ends)
            if kind == "building" and not targets and meter.position:
                targets, source = _by_position(meter, housed, dead_ends), "position"
            links += [
                Link(*meter.key, meter.location, kind, linked_by=source, above=meter.above, **asdict(target))
                for target in targets
            ]
    return Linked(len({meter.key for meter in meters}), links, list(dict.fromkeys(dead_ends)))


def _by_name(
    meter: Meter, kind: Kind, known: Mapping[str, list[Target]], around: Target | None, dead_ends: list[str]
) -> tuple[list[Target], str]:
    chosen: tuple[list[Target], str] = [], ""
    for mention in (mention for mention in meter.mentions if mention.kind == kind):
        claim, targets = f"{meter} names {kind}:{mention.target_id}", known.get(mention.target_id, [])
        if around and around in targets:
            targets = [around]
        if not targets:
            dead_ends.append(f"{claim}, which {_UNKNOWN[kind]}. Correct the id, or add the model.")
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
    if not meter.position:
        return None
    longitude, latitude = _degrees(meter.position[0], "E", "W"), _degrees(meter.position[1], "N", "S")
    if longitude is None or latitude is None or abs(longitude) > 180 or abs(latitude) > 90:
        return None
    return longitude, latitude


def _degrees(text: str, ahead: str, behind: str) -> float | None:
    """Such as `-9.17`, `9,17°` or `9.17 W`."""
    found = _DEGREES.fullmatch(text.replace("\N{MINUS SIGN}", "-"))
    if not found or (side := (found[1] + found[3]).upper()) not in ("", ahead, behind):
        return None
    degrees = float(found[2].replace(",", "."))
    return -abs(degrees) if side == behind else degrees
