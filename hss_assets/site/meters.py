"""What each meter says about where it belongs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hss_assets.meter_hierarchy import Hierarchy
from hss_assets.site.table import KINDS, THINGS, Kind
from hss_assets.storage.tables.views import Connection

Key = tuple[str, str]
"""A provider and a meter id."""

_REPORTING = "SELECT provider_id, meter_id, location, bool_or(has_energy) FROM series GROUP BY ALL"
_BUILDING_NAMES = (
    "SELECT provider_id, meter_id, arg_max(building_name, start_at) FROM measurements GROUP BY ALL"
)
_NOT_SUPPLEMENTAL = {"provider_id", "meter_id", "purpose", "location", "parent", "collector", "source_file"}
_WORDS: dict[str, Kind] = {
    **{kind: kind for kind in KINDS},
    "room": "space",
    "floor": "storey",
    "level": "storey",
    "circuit": "system",
    "zone": "system",
}
_NAMED = re.compile(rf"\s*({'|'.join(_WORDS)})\s*:\s*(\S.*?)\s*", re.IGNORECASE | re.DOTALL)
_ID_COLUMNS: dict[str, Kind] = {name: kind for word, kind in _WORDS.items() for name in (word, f"{word}id")}
_LONGITUDE, _LATITUDE = (
    re.compile(rf"(gps|geo|wgs84|meter|location|position)*({names})(gps|wgs84|decimal|deg|degrees|dd)*")
    for names in ("longitude|lon|lng|long", "latitude|lat")
)


@dataclass(frozen=True)
class Mention:
    kind: Kind
    target_id: str
    source: str
    with_rest: str = ""
    """With the nameless levels that follow it, since a room may be called "Hall / Entrance"."""


@dataclass(frozen=True)
class Meter:
    """A meter at one location. One that was moved is several of these."""

    key: Key
    location: str | None
    mentions: tuple[Mention, ...]
    """In the order that they count: the location's deepest level, up to its top, then supplemental values."""
    position: tuple[str, str] | None
    """The longitude and latitude as they were written."""
    above: tuple[Key, ...]
    building_name: str | None = None
    """What its readings or its record call its building."""

    def __str__(self) -> str:
        return f"Meter {self.key[1]} ({self.key[0]})"


def read_meters(connection: Connection) -> tuple[list[Meter], list[Meter]]:
    """Those that report energy, under the names that their usage has, and those that only have a record.

    Then the rest, such as a thermometer, or gas that has no calorific value yet.
    """
    records = {
        (r["provider_id"], r["meter_id"]): r
        for r in connection.sql("FROM meters").to_arrow_table().to_pylist()
    }
    series = connection.sql(_REPORTING).fetchall()
    names = sorted({row[:2] for row in series})
    hierarchy = Hierarchy({key: record["parent"] for key, record in records.items()}, names)
    reports_as: dict[Key, list[Key]] = defaultdict(list)
    for key in names:
        reports_as[hierarchy.identity(key)].append(key)
    has_names = "building_name" in connection.sql("FROM measurements").columns
    called = {row[:2]: row[2] for row in connection.sql(_BUILDING_NAMES).fetchall()} if has_names else {}

    def described(provider: str, meter_id: str, location: str | None) -> Meter:
        key = (provider, meter_id)
        record = records.get(hierarchy.identity(key), {})
        values = _supplemental(record)
        # Readings often carry a coarse location, such as the country, and leave the rest to the record.
        own, recorded = ([*_in_path(path, "location")] for path in (location, record.get("location")))
        by_path = own if any(mention.kind in THINGS for mention in own) else [*own, *recorded]
        mentions = (*by_path, *_in_values(values))
        above = tuple(name for ancestor in hierarchy.above(key) for name in reports_as[ancestor])
        name = called.get(key) or values.get("buildingname")
        return Meter(key, location, mentions, _position(values), above, name and str(name))

    reporting = {row[:3] for row in series if row[3]}
    heard = {hierarchy.identity(row[:2]) for row in reporting}
    linked = reporting | {(*key, record["location"]) for key, record in records.items() if key not in heard}
    rest = {row[:3] for row in series} - linked
    return [described(*row) for row in sorted(linked, key=str)], [
        described(*r) for r in sorted(rest, key=str)
    ]


def _supplemental(record: Mapping[str, Any]) -> dict[str, str]:
    return {
        re.sub(r"[\W_]", "", name.casefold()): str(value).strip()
        for name, value in record.items()
        if name not in _NOT_SUPPLEMENTAL and value is not None and str(value).strip()
    }


def _in_path(path: str | None, source: str) -> Iterator[Mention]:
    rest = ""
    for part in reversed((path or "").split("/")):
        if found := _NAMED.fullmatch(part):
            whole = (part + rest).partition(":")[2].strip()
            yield Mention(_ID_COLUMNS[found[1].lower()], found[2], source, whole)
        rest = "" if ":" in part else f"/{part}{rest}"


def _in_values(values: Mapping[str, str]) -> Iterator[Mention]:
    for name, value in values.items():
        named = list(_in_path(value, "supplemental"))
        yield from named
        if name in _ID_COLUMNS and not named:
            yield Mention(_ID_COLUMNS[name], value, "supplemental")


def _position(values: Mapping[str, str]) -> tuple[str, str] | None:
    longitude, latitude = (
        next((value for name, value in values.items() if names.fullmatch(name)), "")
        for names in (_LONGITUDE, _LATITUDE)
    )
    return (longitude, latitude) if longitude or latitude else None
