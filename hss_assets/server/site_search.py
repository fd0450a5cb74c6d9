"""Searching a layer for what people mean: all their words, in any order."""

import re
from collections.abc import Sequence
from typing import Any

from hss_assets.publish.layers import PROPERTIES, Column, column_from
from hss_assets.publish.wfs.sources import FeatureType
from hss_assets.storage.tables.quoting import sql_name

_MOST_WORDS = 8
_NAMING = ("name", "globalid", "object_id")
# What a word costs, by where it is found. A door is what "door" means, before a cabinet that has one.
_WHOLE, _CLASS, _CLASS_START = -1000, -12, -8
_NAME_WORD, _WHOLE_PROPERTY, _NAME_START, _CLASS_PART, _NAME_PART, _COLUMN, _PROPERTY = range(1, 8)

Hit = dict[str, Any]


def search(features: FeatureType, text: str, limit: int) -> list[tuple[tuple[int, int], Hit]]:
    """The best hits, each with its rank. Properties take long to read, so they only fill the list up."""
    if features.layer.feature_id is None:
        return []
    query = _Query(features, text)
    rows = query.best(limit, with_properties=False)
    if len(rows) < limit and any(column.kind == "json" for column in features.layer.columns):
        rows = query.best(limit, with_properties=True)
    return [((cost, len(str(name))), query.hit(feature, name, *rest)) for cost, feature, name, *rest in rows]


class _Query:
    def __init__(self, features: FeatureType, text: str) -> None:
        layer = features.layer
        assert layer.feature_id
        self._connection, self._table, self._id = features.connection, layer.table, layer.feature_id
        self._naming = [column for name in _NAMING if (column := column_from(layer.columns, name))]
        self._class = column_from(layer.columns, "class")
        others = [c for c in layer.columns if c.kind in ("string", "long") and c not in self._naming]
        self._columns = [*self._naming, *others]
        self._words = list(dict.fromkeys(map(_stem, text.casefold().split())))[:_MOST_WORDS]
        # SQLite's own functions are quick, but fold ASCII letters only.
        self._fold = "{}" if text.isascii() else "casefold({})"
        self._values = {"whole": _like(" ".join(text.casefold().split()))}
        for index, word in enumerate(self._words):
            glob = re.sub(r"[*?\[]", r"[\g<0>]", word)
            self._values |= {
                f"is{index}": _like(word),
                f"has{index}": f"%{_like(word)}%",
                f"word{index}": f"*[^a-z0-9]{glob}[^a-z0-9]*",
                f"words{index}": f"*[^a-z0-9]{glob}s[^a-z0-9]*",
                f"start{index}": f"*[^a-z0-9]{glob}*",
            }

    def best(self, limit: int, *, with_properties: bool) -> list[tuple[Any, ...]]:
        indices = range(len(self._words))
        names = "".join(f"nullif({column.sql}, ''), " for column in self._naming)
        whole = " OR ".join(self._like(column.sql, ":whole") for column in (*self._naming, self._id))
        joined, cost = "", " + ".join(self._cost(index, with_properties) for index in indices)
        if with_properties:
            found = [self._like("value", f":has{index}") for index in indices]
            flags = ", ".join(f"max({test}) AS has{index}" for index, test in enumerate(found))
            joined = f"""LEFT JOIN (
                SELECT FeatureID, {flags}, max({self._like("value", ":whole")}) AS whole
                FROM {PROPERTIES} WHERE {" OR ".join(found)} GROUP BY 1
            ) p ON p.FeatureID = {self._id.sql}"""
            cost = f"min({cost}, iif(p.whole, {_WHOLE_PROPERTY * len(indices)}, {_PROPERTY * len(indices)}))"
        query = f"""
            SELECT iif({whole}, {_WHOLE}, {cost}) AS hss_cost, {self._id.sql},
                coalesce({names}NULL, NULL) AS hss_name, {self._class.sql if self._class else "NULL"},
                {", ".join(c.sql for c in self._columns)}
            FROM {sql_name(self._table)} f {joined}
            WHERE {" AND ".join(self._has(index, with_properties) for index in indices)}
            ORDER BY hss_cost, length(hss_name), 2 LIMIT :limit"""
        return self._connection.execute(query, self._values | {"limit": limit}).fetchall()

    def hit(self, feature: Any, name: str | None, kind: str | None, *values: Any) -> Hit:
        """With the value that matched: one that says more than the name, if any does."""
        unexplained = [word for word in self._words if word not in str(name or "").casefold()] or self._words
        columns = [(c.source, value) for c, value in zip(self._columns, values, strict=True) if value]
        found = _holding(columns, unexplained) or _holding(self._properties(feature), unexplained)
        source, value = found or (self._class.source if self._class else None, kind)
        return {"feature_id": feature, "name": name, "class": kind, "property": source, "value": value}

    def _properties(self, feature: Any) -> list[tuple[str, Any]]:
        if not self._connection.execute("SELECT 1 FROM pragma_table_info(?)", (PROPERTIES,)).fetchone():
            return []
        query = (
            f"SELECT name, CAST(value AS TEXT) FROM {PROPERTIES} WHERE FeatureID = ? ORDER BY length(value)"
        )
        return self._connection.execute(query, (feature,)).fetchall()

    def _has(self, index: int, with_properties: bool) -> str:
        tests = [self._in_column(column, index) for column in self._columns]
        return f"({' OR '.join([*tests, *[f'p.has{index}'] * with_properties])})"

    def _in_column(self, column: Column, index: int) -> str:
        return self._like(column.sql, f":has{index}" if column.kind == "string" else f":is{index}")

    def _cost(self, index: int, with_properties: bool) -> str:
        cases = []
        if self._class:
            kind, stem = self._class.sql, f":is{index}"
            exact = (stem, f"'ifc' || {stem}", f"'ifc' || {stem} || 'standardcase'")
            cases += [
                (_CLASS, " OR ".join(self._like(kind, pattern) for pattern in exact)),
                (_CLASS_START, self._like(kind, f"'ifc' || {stem} || '%'")),
                (_CLASS_PART, self._in_column(self._class, index)),
            ]
        for column in self._naming[:1]:
            padded = f"(' ' || lower({self._fold.format(column.sql)}) || ' ')"
            cases += [
                (_NAME_WORD, f"{padded} GLOB :word{index} OR {padded} GLOB :words{index}"),
                (_NAME_START, f"{padded} GLOB :start{index}"),
                (_NAME_PART, self._in_column(column, index)),
            ]
        cases.append((_COLUMN, self._has(index, False) if with_properties else "1"))
        whens = " ".join(f"WHEN {test} THEN {cost}" for cost, test in sorted(cases))
        return f"CASE {whens} ELSE {_PROPERTY} END"

    def _like(self, value: str, pattern: str) -> str:
        return f"{self._fold.format(value)} LIKE {pattern} ESCAPE '\\'"


def _like(text: str) -> str:
    return re.sub(r"[%_\\]", r"\\\g<0>", text)


def _stem(word: str) -> str:
    """Without the punctuation around it, and a plural's s. What is left is still a part of the word."""
    word = word.strip(",;:.!?\"'()") or word
    return word[:-1] if re.fullmatch(r"[a-z]{2,}[^s]s", word) else word


def _holding(values: Sequence[tuple[str, Any]], words: Sequence[str]) -> tuple[str, Any] | None:
    return next((pair for pair in values if any(word in str(pair[1]).casefold() for word in words)), None)
