"""A filter's syntax tree as an SQLite condition. The caller's values are always bound, never spliced in."""

import json
import math
import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import shapely
from pygeofilter import ast

from hss_assets.publish.layers import Column, Geometry, Layer
from hss_assets.publish.wfs import systems
from hss_assets.publish.wfs.filter_parsing import HasId, IgnoringCase, Shape
from hss_assets.publish.wfs.protocol import invalid, local_name
from hss_assets.publish.wfs.shapes import Relation, in_layer_system, related_rows
from hss_assets.storage.tables.quoting import sql_name

MOST_SPATIAL_OPERATORS = 32

_BOOLEANS = {"true": 1, "1": 1, "false": 0, "0": 0}
_METRES = {
    "m": 1.0,
    "meter": 1.0,
    "meters": 1.0,
    "metre": 1.0,
    "metres": 1.0,
    "9001": 1.0,
    "km": 1e3,
    "ft": 0.3048,
}
_CONVERSE = {"within": "contains", "contains": "within"}


def column_named(layer: Layer, name: str, parameter: str) -> Column | Geometry:
    """Letter case does not matter."""
    wanted = local_name(name)
    values: list[Column | Geometry] = [*layer.columns, *([layer.geometry] if layer.geometry else [])]
    for value in values:
        if value.name.lower() == wanted.lower():
            return value
    names = ", ".join(value.name for value in values)
    raise invalid(parameter, f"{layer.name} has no property {wanted}. It has {names}.")


class Condition:
    """`sql` is true for the rows of `layer`, called `f`, that pass. It takes `values`."""

    def __init__(
        self, connection: sqlite3.Connection, layer: Layer, node: ast.Node | None, srs_name: str | None
    ) -> None:
        self._connection = connection
        self._layer = layer
        self._srs_name = srs_name
        self._spatial_operators = 0
        self.values: list[Any] = []
        self.sql = "1" if node is None else self._condition(node)

    def _condition(self, node: Any) -> str:
        match node:
            case ast.Combination():
                return f"({self._condition(node.lhs)} {node.op.value} {self._condition(node.rhs)})"
            case ast.Not():
                # A filter is true or false, where SQL's NOT would leave out the rows that lack the value.
                return f"NOT coalesce({self._condition(node.sub_node)}, 0)"
            case ast.Comparison():
                return self._comparison(node.lhs, node.op.value, node.rhs)
            case IgnoringCase(comparison=inner):
                return self._comparison(inner.lhs, inner.op.value, inner.rhs, ignore_case=True)
            case ast.Between():
                low = self._comparison(node.lhs, ">=", node.low)
                return f"({low} AND {self._comparison(node.lhs, '<=', node.high)})"
            case ast.Like():
                return self._like(node)
            case ast.IsNull():
                value = self._property(node.lhs)
                return f"{value.sql if isinstance(value, Column) else 'f.' + sql_name(value.source)} IS NULL"
            case HasId():
                return self._among(self._layer.key, self._keys(node.ids))
            case ast.SpatialComparisonPredicate() | ast.SpatialDistancePredicate():
                return self._spatial(node)
        raise invalid("filter", "The filter holds something that is no condition that this WFS supports.")

    def _comparison(self, left: Any, operator: str, right: Any, ignore_case: bool = False) -> str:
        column = next((self._column(side) for side in (left, right) if isinstance(side, ast.Attribute)), None)
        kind = column.kind if column else "string"
        sides = []
        for side in (left, right):
            sql = (
                self._bind(_typed(side, kind, operator)) if isinstance(side, str) else self._column(side).sql
            )
            if kind in ("date", "dateTime"):
                sql = f"julianday({sql})"
            elif ignore_case and kind == "string":
                sql = f"casefold({sql})"
            sides.append(sql)
        return f" {operator} ".join(sides)

    def _like(self, node: ast.Like) -> str:
        column = self._column(node.lhs)
        if not isinstance(node.pattern, str):
            raise invalid("filter", "PropertyIsLike needs a Literal as its pattern.")
        parts = list(_pattern_parts(node, node.pattern))
        if node.nocase and node.pattern.isascii():
            # Much quicker than the classes below, but it folds ASCII letters only.
            like = "".join(
                {"*": "%", "?": "_"}[c] if wild else re.sub(r"[%_\\]", r"\\\g<0>", c) for c, wild in parts
            )
            return f"{column.sql} LIKE {self._bind(like)} ESCAPE '\\'"
        glob = "".join(c if wild else _glob_class(c, node.nocase) for c, wild in parts)
        return f"{column.sql} GLOB {self._bind(glob)}"

    def _spatial(self, node: Any) -> str:
        self._spatial_operators += 1
        if self._spatial_operators > MOST_SPATIAL_OPERATORS:
            raise invalid("filter", f"A filter may have {MOST_SPATIAL_OPERATORS} spatial operators.")
        name, reference, shape = node.op.value.lower(), node.lhs, node.rhs
        if isinstance(reference, Shape):
            name, reference, shape = _CONVERSE.get(name, name), shape, reference
        geometry = self._layer.geometry if reference is None else self._property(reference)
        if not isinstance(geometry, Geometry) or not isinstance(shape, Shape):
            raise invalid(
                "filter", f"A spatial operator needs a GML shape and a geometry of {self._layer.name}."
            )
        reach = _reach(node, geometry) if isinstance(node, ast.SpatialDistancePredicate) else None
        relation: Relation
        if reach is None:
            relation = getattr(shapely, "intersects" if name == "disjoint" else name)
        else:
            relation = partial(shapely.dwithin, distance=reach)
        outline = in_layer_system(shape, geometry, self._srs_name)
        rows = related_rows(self._connection, self._layer, geometry, relation, outline, reach or 0)
        among = self._among(self._layer.row_id, rows)
        if name in ("disjoint", "beyond"):
            return f"(f.{sql_name(geometry.source)} IS NOT NULL AND NOT {among})"
        return among

    def _keys(self, ids: Any) -> list[int]:
        """An id is `<type>.<number>`, or the number alone."""
        pattern = re.compile(rf"(?:{re.escape(self._layer.name)}\.)?(-?\d{{1,19}})")
        return [int(found[1]) for text in ids if (found := pattern.fullmatch(local_name(text)))]

    def _among(self, column: str, numbers: list[int]) -> str:
        return f"f.{sql_name(column)} IN (SELECT value FROM json_each({self._bind(json.dumps(numbers))}))"

    def _property(self, node: Any) -> Column | Geometry:
        if not isinstance(node, ast.Attribute) or not node.name:
            raise invalid("filter", "An operator lacks the name of its property.")
        return column_named(self._layer, node.name, "filter")

    def _column(self, node: Any) -> Column:
        value = self._property(node)
        if isinstance(value, Geometry):
            raise invalid("filter", f"{value.name} is a geometry, and needs a spatial operator.")
        return value

    def _bind(self, value: Any) -> str:
        self.values.append(value)
        return "?"


def _typed(text: str, kind: str, operator: str) -> Any:
    """A literal as a value of the column that it is compared with."""
    word = text.strip()
    with suppress(ValueError, KeyError):
        match kind:
            case "long" | "double":
                return (
                    int(word)
                    if re.fullmatch(r"[+-]?\d{1,19}", word) and abs(int(word)) < 2**63
                    else float(word)
                )
            case "boolean":
                return _BOOLEANS[word.lower()]
            case "date" | "dateTime":
                return datetime.fromisoformat(word).isoformat()
            case _:
                return text
    if kind in ("long", "double") and operator == "=":
        # A search may try one text on several properties.
        return text
    raise invalid("filter", f"{text!r} is no value of the type {kind}.")


def _pattern_parts(node: ast.Like, pattern: str) -> Iterator[tuple[str, bool]]:
    """Each character, and whether it is a wildcard: `*` for any text, `?` for one character."""
    characters = iter(pattern)
    for character in characters:
        if character == node.escapechar:
            yield next(characters, character), False
        elif character in (node.wildcard, node.singlechar):
            yield "*" if character == node.wildcard else "?", True
        else:
            yield character, False


def _glob_class(character: str, ignore_case: bool) -> str:
    cases = (
        {c for c in (character, character.lower(), character.upper()) if len(c) == 1}
        if ignore_case
        else {character}
    )
    return f"[{''.join(sorted(cases))}]" if len(cases) > 1 or character in "*?[" else character


def _reach(node: ast.SpatialDistancePredicate, geometry: Geometry) -> float:
    """The distance in the layer's unit."""
    unit_m = systems.metres_per_unit(geometry.crs) if geometry.crs else None
    if unit_m is None:
        raise invalid("filter", "DWithin and Beyond need a layer in a projected coordinate system.")
    factor = _METRES.get(re.split("[:#/]", node.units)[-1].lower())
    if factor is None or not 0 <= node.distance < math.inf:
        raise invalid("filter", "Give a distance of zero or more, in m, km or ft.")
    return node.distance * factor / unit_m
