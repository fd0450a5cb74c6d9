"""What each meter says about where it belongs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hss_assets.meter_hierarchy import Hierarchy
from hss_assets.site.table import KINDS, Kind
from hss_assets.storage.tables.views import Connection

Key = tuple[str, str]
"""A provider and a meter id."""

_REPORTING = "SELECT DISTINCT provider_id, meter_id, location FROM series WHERE has_energy"
_NOT_SUPPLEMENTAL = {"provider_id", "meter_id", "purpose", "location", "parent", "collector", "source_file"}
_NAMED = re.compile(rf"\s*({'|'.join(KINDS)})\s*:\s*(\S.*?)\s*", re.IGNORECASE | re.DOTALL)
_ID_COLUMNS: dict[str, Kind] = {name: kind for kind in KINDS for name in (kind, f"{kind}id")}
_LONGITUDE, _LATITUDE = (
    re.compile(rf"(gps|geo|wgs84|meter|location|position)*({names})(gps|wgs84|decimal|deg|degrees|dd)*")
    for names in ("longitude|lon|lng|long", "latitude|lat")
)


@dataclass(frozen=True)
class Mention:
    kind: Kind
    target_id: str
    source: str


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

    def __str__(self) -> str:
        return f"Meter {self.key[1]} ({self.key[0]})"


def read_meters(connection: Connection) -> list[Meter]:
    """Those that report, under the names that their usage has, and those that only have a record."""
    records = {
        (r["provider_id"], r["meter_id"]): r
        for r in connection.sql("FROM meters").to_arrow_table().to_pylist()
    }
    reporting = connection.sql(_REPORTING).fetchall()
    names = sorted({row[:2] for row in reporting})
    hierarchy = Hierarchy({key: record["parent"] for key, record in records.items()}, names)
    reports_as: dict[Key, list[Key]] = defaultdict(list)
    for key in names:
        reports_as[hierarchy.identity(key)].append(key)
    silent = [(*key, record["location"]) for key, record in records.items() if key not in reports_as]
    meters = []
    for provider, meter_id, location in sorted([*reporting, *silent], key=str):
        key = (provider, meter_id)
        record = records.get(hierarchy.identity(key), {})
        values = _supplemental(record)
        # Readings often carry a coarse location, such as the country, and leave the rest to the record.
        by_path = [*_in_path(location, "location")] or _in_path(record.get("location"), "location")
        mentions = (*by_path, *_in_values(values))
        above = tuple(name for ancestor in hierarchy.above(key) for name in reports_as[ancestor])
        meters.append(Meter(key, location, mentions, _position(values), above))
    return meters


def _supplemental(record: Mapping[str, Any]) -> dict[str, str]:
    return {
        re.sub(r"[\W_]", "", name.casefold()): str(value).strip()
        for name, value in record.items()
        if name not in _NOT_SUPPLEMENTAL and value is not None and str(value).strip()
    }


def _in_path(path: str | None, source: str) -> Iterator[Mention]:
    for part in reversed((path or "").split("/")):
        if found := _NAMED.fullmatch(part):
            yield Mention(_ID_COLUMNS[found[1].lower()], found[2], source)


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
