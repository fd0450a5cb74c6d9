"""A series of the usage table, the levels of its location, and small tables beside it in SQL."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hss_assets.meter_namesakes import may_be_together, supply_of
from hss_assets.storage.tables.quoting import sql_text
from hss_assets.storage.tables.views import Connection

_SQL_TYPES = {int: "BIGINT", float: "DOUBLE", str: "VARCHAR", bool: "BOOLEAN"}


class Series(NamedTuple):
    series: int
    provider_id: str
    meter_id: str
    event_id: str
    location: str | None
    carrier: str
    direction: str
    purpose: str | None
    kwh_per_m3: float | None

    @property
    def supply(self) -> tuple[str, ...]:
        return supply_of(self.meter_id, self.carrier, self.direction)


def location_levels(location: str | None) -> list[tuple[str, str]]:
    """`region:eu/country:uk` as levels and values. A part with no name has its depth as its level."""
    parts = _parts(location)
    named = (re.fullmatch(r"([^:]+?)\s*:\s*(.*)", part, re.DOTALL) for part in parts)
    return [
        (found[1].casefold(), found[2]) if found else (str(depth), part)
        for depth, (part, found) in enumerate(zip(parts, named, strict=True), 1)
    ]


def locations_differ(*pair: Series) -> bool:
    here, there = (dict(location_levels((one.location or "").casefold())) for one in pair)
    return any(here[level] != there[level] for level in here.keys() & there)


def are_together(buildings: Mapping[tuple[str, str, str | None], set[str]], *pair: Series) -> bool:
    """Whether their places allow it. `buildings` are by provider, meter and location."""
    ours, theirs = (buildings.get((one.provider_id, one.meter_id, one.location), set()) for one in pair)
    return may_be_together(ours, theirs, locations_differ(*pair))


def location_down_to(location: str | None, depth: int) -> str | None:
    return "/".join(_parts(location)[:depth]) or None


def _parts(location: str | None) -> list[str]:
    return [part.strip() for part in (location or "").split("/") if part.strip()]


def register(connection: Connection, name: str, types: Mapping[str, type], rows: Sequence[Any]) -> None:
    # As JSON: PyArrow and DuckDB import pandas to convert a list, which takes longer than most questions.
    shape = json.dumps([{column: _SQL_TYPES[kind] for column, kind in types.items()}])
    values = json.dumps([dict(zip(types, row, strict=True)) for row in rows])
    connection.execute(
        f"CREATE OR REPLACE TEMP TABLE {name} AS "
        f"SELECT unnest(from_json_strict({sql_text(values)}, {sql_text(shape)}), recursive := true)"
    )
