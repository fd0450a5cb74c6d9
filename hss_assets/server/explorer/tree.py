"""A model's tree, one node's children at a time."""

import sqlite3
from collections.abc import Sequence
from typing import Literal

from hss_assets.server.explorer.scopes import COLUMNS, Json, Scope, records

Step = Literal["building", "level", "space", "class", "system", "file"]

PAGE = 200
_LABEL = "coalesce(nullif(trim(coalesce({0}, '') || ' ' || coalesce(nullif({1}, {0}), '')), ''), {2})"
ROOM_LABEL = _LABEL.format("name", "long_name", "global_id")
SYSTEM_LABEL = _LABEL.format("system", "description", "system_id")
_FEW = 30
"""So many objects are listed as they are, and not by class."""


def children(model: sqlite3.Connection, scope: Scope, steps: Sequence[Step], offset: int) -> Json:
    """By the first of `steps` that tells its objects apart. Each node has what it adds to the `scope`."""
    for index, step in enumerate(steps):
        nodes = _groups(model, scope, step)
        is_few = step == "class" and scope.given and sum(node["count"] for node in nodes) <= _FEW
        is_telling = any(node["scope"][step] is not None or step == "space" for node in nodes)
        if step == "system" or (is_telling and not is_few):
            page = [node | {"kind": step} for node in nodes[offset : offset + PAGE]]
            return {"nodes": page, "steps": steps[index + 1 :], "more": len(nodes) > offset + PAGE}
    test, values = scope.condition()
    query = f"""SELECT feature_id, global_id, coalesce(nullif(name, ''), class, global_id) AS label, class
        FROM objects WHERE {test} ORDER BY label, feature_id LIMIT ? OFFSET ?"""
    rows = records(model, query, [*values, PAGE + 1, offset])
    nodes = [
        {"kind": "object", "label": row["label"], "class": row["class"]}
        | {
            "scope": {"object": row["global_id"]}
            if row["feature_id"] is None
            else {"feature": row["feature_id"]}
        }
        for row in rows[:PAGE]
    ]
    return {"nodes": nodes, "steps": [], "more": len(rows) > PAGE}


def _groups(model: sqlite3.Connection, scope: Scope, step: Step) -> list[Json]:
    test, values = scope.condition()
    if step == "system":
        query = f"""SELECT system_id, {SYSTEM_LABEL}, count(*) FROM system_members
            WHERE {"1" if not scope.given else f"global_id IN (SELECT global_id FROM objects WHERE {test})"}
            GROUP BY 1 ORDER BY 2"""
        return [_node(step, *row) for row in model.execute(query, values)]
    counts = dict(
        model.execute(f"SELECT {COLUMNS[step]}, count(*) FROM objects WHERE {test} GROUP BY 1", values)
    )
    labels = _places(model, scope, step)
    if step == "space":
        # Each room is listed on its own level alone, with all that it holds.
        query = "SELECT count(*) FROM objects WHERE space_id = ?"
        held = {room: model.execute(query, [room]).fetchone()[0] for room in labels}
        if not held and counts.keys() <= {None}:
            return []
        counts = held | ({None: counts[None]} if None in counts else {})
        return [_node(step, room, labels.get(room), count) for room, count in counts.items()] or [
            _node(step, None, None, 0)
        ]
    labels |= {value: value for value in counts if value is not None and value not in labels}
    return [_node(step, value, label, counts.get(value, 0)) for value, label in labels.items()] + (
        [_node(step, None, None, counts.get(None, 0))] if None in counts and None not in labels else []
    )


def _places(model: sqlite3.Connection, scope: Scope, step: Step) -> dict[str | None, str | None]:
    """In their order, and also those that hold no object."""
    test, values = scope.on_rooms()
    queries = {
        "building": f"SELECT DISTINCT building, building FROM spaces WHERE {test} ORDER BY 1",
        "level": f"""SELECT level, level FROM (
                SELECT building, level, coalesce(bottom_m, elevation_m) AS height FROM storeys
                UNION ALL SELECT building, level, bottom_m FROM spaces
            ) WHERE {test} GROUP BY 1 ORDER BY min(height) DESC""",
        "space": f"""SELECT global_id, {ROOM_LABEL} FROM spaces WHERE {test} ORDER BY length(name), name""",
    }
    return dict(model.execute(queries[step], values)) if step in queries else {}


def _node(step: Step, value: str | None, label: str | None, count: int) -> Json:
    return {"scope": {step: value}, "label": label, "count": count}
