"""The table of the site's buildings and their meters. The site flow writes it, and usage reads it too."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import Table


def buildings_folder(settings: Settings) -> Path:
    return settings.derived / "site" / "buildings"


def buildings_table(settings: Settings) -> Table:
    import pyarrow as pa

    meter = dict.fromkeys(("provider_id", "meter_id"), pa.string())
    allotted = meter | {"location": pa.string(), "share": pa.float64(), "above": pa.list_(pa.struct(meter))}
    columns = {
        **dict.fromkeys(("building", "name", "use", "place"), pa.string()),
        "floor_area_m2": pa.float64(),
        **dict.fromkeys(("floor_area_source", "country", "object_id", "group_name"), pa.string()),
        "is_listed": pa.bool_(),
        "shared_by": pa.list_(pa.string()),
        "meters": pa.list_(pa.struct(allotted)),
        "twins": pa.list_(pa.string()),
    }
    return Table(buildings_folder(settings), pa.schema(columns))


def store_buildings(settings: Settings, rows: list[dict[str, Any]]) -> None:
    """Every year's figures follow this table, so it is left alone when nothing in it changed."""
    import pyarrow as pa

    table = buildings_table(settings)
    new = pa.Table.from_pylist(rows, table.schema)
    with table.writer() as writer:
        if _rows_in(writer.delta.file_uris()) != new.to_pylist():
            writer.overwrite(new)
            writer.vacuum()


def buildings_of_meters(settings: Settings) -> dict[tuple[str, str, str | None], set[str]]:
    """By provider, meter and location, as they were last linked."""
    snapshot, found = buildings_table(settings).snapshot(), defaultdict(set)
    for row in _rows_in(snapshot.file_uris() if snapshot else (), ["building", "meters"]):
        for meter in row["meters"] if row["building"] else ():
            found[meter["provider_id"], meter["meter_id"], meter["location"]].add(row["building"])
    return found


def _rows_in(files: Iterable[str], columns: list[str] | None = None) -> list[dict[str, Any]]:
    """A lost file must not stop the run that writes it again."""
    import pyarrow.parquet as pq

    kept = (file for file in map(Path, files) if file.exists())
    return [row for file in kept for row in pq.ParquetFile(file).read(columns).to_pylist()]
