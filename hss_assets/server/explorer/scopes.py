"""A scope is a part of a model: the objects of a level, a room, a class, a system or a file."""

import sqlite3
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Json = dict[str, Any]
Condition = tuple[str, list[Any]]

COLUMNS = {
    "building": "building",
    "level": "level",
    "storey": "storey",
    "space": "space_id",
    "class": "class",
    "file": "source_file",
    "feature": "feature_id",
}
_RELATED = {
    "system": "global_id IN (SELECT global_id FROM system_members WHERE system_id = ?)",
    "object": """global_id IN (WITH RECURSIVE parts (id) AS (
        SELECT ? UNION SELECT global_id FROM objects JOIN parts ON parent_id = id) SELECT id FROM parts)""",
    "network": """global_id IN (WITH RECURSIVE joined (id) AS (
        SELECT ? UNION SELECT to_id FROM connections JOIN joined ON from_id = id
        UNION SELECT from_id FROM connections JOIN joined ON to_id = id) SELECT id FROM joined)""",
}


class Scope(BaseModel):
    """All that is given must hold. A null stands for the objects that have no such thing."""

    model_config = ConfigDict(extra="forbid")

    building: str | None = None
    level: str | None = None
    storey: str | None = None
    space: str | None = Field(None, description="A room's GlobalId.")
    kind: str | None = Field(None, alias="class")
    file: str | None = None
    system: str | None = Field(None, description="A system's GlobalId.")
    feature: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    object: str | None = Field(None, description="An object's GlobalId, for it and its parts.")
    network: str | None = Field(None, description="An object's GlobalId, for all that ports join to it.")

    @property
    def given(self) -> Json:
        return self.model_dump(by_alias=True, exclude_unset=True)

    def condition(self) -> Condition:
        """On the table `objects`."""
        # A room holds its lamp, though the lamp be filed on the storey above.
        given = {k: v for k, v in self.given.items() if not (self.space and k in ("building", "level"))}
        tests = [_RELATED.get(key) or f"{COLUMNS[key]} IS ?" for key in given]
        return " AND ".join(tests) or "1", list(given.values())

    def on_rooms(self) -> Condition:
        """On the table `spaces`, or on `storeys` if it names no room."""
        names = {"building": "building", "level": "level", "space": "global_id"}
        if not self.given.keys() <= names.keys():
            return "0", []
        return " AND ".join(f"{names[key]} IS ?" for key in self.given) or "1", list(self.given.values())


def any_of(scopes: Sequence[Scope]) -> Condition:
    conditions = [scope.condition() for scope in scopes]
    tests = " OR ".join(f"coalesce({test}, 0)" for test, _ in conditions)
    return f"({tests or 0})", [value for _, values in conditions for value in values]


def records(model: sqlite3.Connection, query: str, values: Sequence[Any] = ()) -> list[Json]:
    cursor = model.execute(query, values)
    return [dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor]


def feature_runs(model: sqlite3.Connection, scope: Scope) -> list[int]:
    """The first FeatureID of each unbroken run, and the one after its last. Parts are numbered in runs."""
    test, values = scope.condition()
    query = f"SELECT DISTINCT feature_id FROM objects WHERE {test} AND feature_id IS NOT NULL"
    numbers = sorted(number for (number,) in model.execute(query, values))
    inner = (edge for a, b in pairwise(numbers) if b > a + 1 for edge in (a + 1, b))
    return [numbers[0], *inner, numbers[-1] + 1] if numbers else []


def extent(model: sqlite3.Connection, scope: Scope) -> Json | None:
    """In degrees and heights above the ellipsoid, with the height of its floor if it is a level."""
    (test, values), (on_rooms, room_values) = scope.condition(), scope.on_rooms()
    box = "minx, miny, maxx, maxy, bottom_m, top_m"
    (found,) = records(
        model,
        f"""SELECT min(minx) AS west, min(miny) AS south, max(maxx) AS east, max(maxy) AS north,
            min(bottom_m) AS bottom_m, max(top_m) AS top_m
        FROM (
            SELECT {box} FROM objects CROSS JOIN rtree_features_geom r ON r.id = feature_id WHERE {test}
            UNION ALL SELECT {box} FROM spaces JOIN rtree_spaces_geom r ON r.id = spaces.fid WHERE {on_rooms}
        )""",
        [*values, *room_values],
    )
    if "level" in scope.given and "space" not in scope.given:
        # Of the disciplines' storeys, the finished floor is the highest.
        query = f"SELECT max(bottom_m) FROM storeys WHERE {on_rooms}"
        (found["floor_m"],) = model.execute(query, room_values).fetchone()
    return None if found["west"] is None else found
