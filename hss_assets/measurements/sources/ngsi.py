"""NGSI entities as a collector's source. New history becomes a CSV delivery, read like any other."""

import io
import time
from pathlib import Path
from typing import TYPE_CHECKING

from hss_assets.measurements.model.templates import pattern_source, placeholders
from hss_assets.measurements.reading.headers import named_columns
from hss_assets.measurements.settings import Collector
from hss_assets.measurements.sources.deliveries import Arrival, Deliveries
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings
from hss_assets.storage.names import slug
from hss_assets.storage.tables.delta import Table, latest_commit

if TYPE_CHECKING:
    import polars as pl

_MARK = "ngsi"
_ENTITY = {
    "entity_id": "routed_entity_id",
    "entity_type": "routed_entity_type",
    "service_path": "service_path",
}
_UNIT = ".unit"


def history_version(settings: Settings) -> str:
    """Changes with each commit to the history."""
    return str(latest_commit(_history(settings)) or "")


def collect_entities(settings: Settings, name: str, collector: Collector) -> list[Arrival]:
    """Deliver the attributes routed since the last time. Routing the past again replaces all deliveries."""
    import polars as pl
    import pyarrow as pa

    assert collector.ngsi
    snapshot = Table(_history(settings), pa.schema([])).snapshot()
    if snapshot is None:
        return []
    history = pl.scan_delta(snapshot).filter(
        pl.col("service").str.to_lowercase() == collector.ngsi.service.lower()
    )
    routed = pl.col("routed_at").dt.epoch("us")
    oldest, newest = history.select(oldest=routed.min(), newest=routed.max()).collect().row(0)
    if newest is None:
        return []

    kept = Deliveries(settings)
    wanted = [*(value.column for value in collector.values), *named_columns(collector)]
    stamped = not (collector.start or collector.end)
    selection = fingerprint(collector.ngsi.model_dump(), sorted(wanted), stamped)
    before, reached = kept.notes(name).get(_MARK, (None, 0))
    afresh = before != selection or oldest > reached
    if not afresh and newest <= reached:
        return []
    attributes = [pattern_source(column.removesuffix(_UNIT)) for column in wanted]
    rows = history.filter(
        routed > (0 if afresh else reached),
        pl.any_horizontal(pl.col("attr_name").str.contains(pattern) for pattern in attributes),
        *(
            pl.col(stored).str.contains(pattern_source(getattr(collector.ngsi, key)))
            for key, stored in _ENTITY.items()
        ),
    )
    month = pl.col("observed_at").dt.to_string("%Y-%m")
    arrivals = []
    for label in rows.select(month.unique().sort()).collect().to_series():
        table = _as_table(rows.filter(month == label).collect(), wanted, stamped)
        sha256, size = kept.store(
            io.BytesIO(table.write_csv().encode()), kept.folder / "incoming" / slug(name)
        )
        arrivals.append(Arrival(f"{label}/{newest}-{time.time_ns()}.csv", sha256, size, newest * 1000, _MARK))
    stale = [delivery.id for delivery in kept.of(name) if delivery.mark == _MARK] if afresh else []
    return kept.record(name, arrivals, withdraw=stale, notes={_MARK: (selection, newest)})


def _history(settings: Settings) -> Path:
    return settings.derived / "ngsi" / "history"


def _as_table(rows: "pl.DataFrame", wanted: list[str], stamped: bool) -> "pl.DataFrame":
    """One line for each entity and time, with a column for each attribute; the later notification wins."""
    import polars as pl

    unit = pl.col("attr_md").str.json_path_match("$[?(@.name == 'unitCode')].value")
    rows = rows.sort("notification").select(
        "attr_name", "attr_value", unit=unit, **_ENTITY,
        observed_at=pl.col("observed_at").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ"),
    )  # fmt: skip
    index = [*_ENTITY, "observed_at"]
    folded = {column.casefold() for column in wanted}
    columns = {}
    for attribute in sorted(set(rows["attr_name"]) - set(index)):
        mine = pl.col("attr_name") == attribute
        columns[attribute] = pl.col("attr_value").filter(mine).last()
        if (attribute + _UNIT).casefold() in folded:
            columns[attribute + _UNIT] = pl.col("unit").filter(mine).last()
    table = rows.group_by(index).agg(**columns).sort("observed_at", *_ENTITY)
    present = {column.casefold() for column in table.columns}
    absent = [c for c in wanted if c.casefold() not in present and "*" not in c and not placeholders(c)]
    table = table.with_columns(pl.lit(None, pl.String).alias(column) for column in dict.fromkeys(absent))
    return table.with_columns(startAt="observed_at") if stamped else table
