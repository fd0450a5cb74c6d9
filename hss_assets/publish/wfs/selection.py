"""The features that a GetFeature selects: counted, paged, and read in batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from hss_assets.publish.layers import Geometry, Layer
from hss_assets.publish.wfs import systems
from hss_assets.publish.wfs.filter_sql import Condition, column_named
from hss_assets.publish.wfs.protocol import invalid
from hss_assets.publish.wfs.requests import Query, WfsRequest
from hss_assets.publish.wfs.shapes import BATCH_ROWS, decode
from hss_assets.publish.wfs.sources import Sources
from hss_assets.storage.tables.quoting import sql_name


class Selection:
    """One query on one feature type."""

    def __init__(self, sources: Sources, query: Query) -> None:
        feature_type = sources.named(query.type_name)
        self._sources = sources
        self._connection = feature_type.connection
        self.layer: Layer = feature_type.layer
        layer = self.layer
        asked = {column_named(layer, name, "propertyName").name for name in query.properties if name != "*"}
        self.columns = [column for column in layer.columns if not asked or column.name in asked]
        self.geometry = (
            layer.geometry if layer.geometry and (not asked or layer.geometry.name in asked) else None
        )
        self.system = systems.default_system(layer.geometry)
        if query.srs_name and layer.geometry:
            if self.system is None:
                raise invalid(
                    "srsName", f"{layer.name} has no coordinate system, so it cannot be given another."
                )
            self.system = systems.named(query.srs_name)
        self._condition = Condition(self._connection, layer, query.filter, query.srs_name)
        self._from = f"FROM {sql_name(layer.table)} AS f"
        if query.filter is not None:
            self._from += f" WHERE {self._condition.sql}"
        # The row id comes last, so that pages neither overlap nor skip.
        self._order = ", ".join(
            [*(self._sort_key(*key) for key in query.sort_by), f"f.{sql_name(layer.row_id)}"]
        )

    @cached_property
    def matched(self) -> int:
        return self._connection.execute(f"SELECT count(*) {self._from}", self._condition.values).fetchone()[0]

    def batches(self, start: int, count: int | None) -> Iterator["Batch"]:
        geometry = f"f.{sql_name(self.geometry.source)}" if self.geometry else "NULL"
        values = ", ".join(
            [f"f.{sql_name(self.layer.key)}", geometry, *(column.sql for column in self.columns)]
        )
        self._sources.allow_time()
        cursor = self._connection.execute(
            f"SELECT {values} {self._from} ORDER BY {self._order} LIMIT ? OFFSET ?",
            [*self._condition.values, -1 if count is None else count, start],
        )
        while rows := cursor.fetchmany(BATCH_ROWS):
            yield Batch(self, rows)
            self._sources.allow_time()

    def _sort_key(self, name: str, descends: bool) -> str:
        column = column_named(self.layer, name, "sortBy")
        if isinstance(column, Geometry):
            raise invalid("sortBy", "Features cannot be sorted by their geometry.")
        return f"{column.sql} {'DESC' if descends else 'ASC'}"


@dataclass(frozen=True)
class Batch:
    selection: Selection
    rows: list[tuple[Any, ...]]
    """The key, the geometry, then the selected columns."""

    def shapes(self, *, east_first: bool) -> np.ndarray:
        """In the system that was asked for, and in its axis order unless `east_first`."""
        geometry, system = self.selection.geometry, self.selection.system
        shapes = decode([row[1] for row in self.rows])
        if geometry and geometry.crs and system:
            return systems.reprojected(
                shapes, geometry.crs, system.crs, swap=system.north_first and not east_first
            )
        return shapes


@dataclass(frozen=True)
class Page:
    selections: list[Selection]
    matched: int
    returned: int
    batches: Iterator[Batch]


def select_page(sources: Sources, request: WfsRequest, count: int | None) -> Page:
    """The queries' results stand one after the other, and are paged as one."""
    selections = [Selection(sources, query) for query in request.queries]
    if request.hits:
        return Page(selections, sum(selection.matched for selection in selections), 0, iter(()))
    start, left, parts = request.start, count, []
    matched = 0
    for selection in selections:
        batches = selection.batches(start, left)
        first = next(batches, None)
        size = len(first.rows) if first else 0
        # A result that ends within its first batch needs no second pass to be counted.
        ended = size < min(BATCH_ROWS, BATCH_ROWS if left is None else left) and (size or not start)
        total = start + size if ended else selection.matched
        taken = max(0, total - start) if left is None else max(0, min(left, total - start))
        parts.append(chain([first] if first else [], batches))
        matched, start, left = matched + total, max(0, start - total), None if left is None else left - taken
    available = max(0, matched - request.start)
    return Page(selections, matched, available if count is None else min(count, available), chain(*parts))
