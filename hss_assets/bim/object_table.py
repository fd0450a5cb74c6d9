"""The data of all groups as one table, behind `objects`, `spaces` and the other views of a model.

Each row names its view, so one commit changes them all. A group has one Parquet file, since a change to any
of its models can move the others' objects to another room or level.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from hss_assets.bim.data.views import COLUMNS, WITH_FOOTPRINTS
from hss_assets.bim.group_rows import GroupRows
from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import Table
from hss_assets.storage.tables.views import View

if TYPE_CHECKING:
    import pyarrow as pa

    from hss_assets.bim.group import Group

_KEYS = {"global_id", "source_file"}
_OF_DRAWN_OBJECTS = """
    UNION ALL SELECT group_name, global_id, unnest(properties, recursive := true), source_file
    FROM _bim_elements SEMI JOIN _bim_objects USING (group_name, feature_id)"""


def views(settings: Settings, elements: Table) -> Iterator[View]:
    objects = {"_bim_objects": _table(settings)}
    for name, own in COLUMNS.items():
        # Or a join of `objects` and `quantities` would have them twice.
        shown = [
            column
            for column in own
            if name != "objects" or column not in COLUMNS["quantities"].keys() - _KEYS
        ]
        columns = ", ".join(f'"{column}"' for column in (*shown, *["footprint"] * (name in WITH_FOOTPRINTS)))
        sql = f"SELECT group_name, {columns} FROM _bim_objects WHERE view_name = '{name}'"
        if name == "object_properties":
            yield View(name, sql + _OF_DRAWN_OBJECTS, objects | {"_bim_elements": elements})
        else:
            yield View(name, sql, objects)


def rows_of(settings: Settings, name: str) -> GroupRows:
    return GroupRows(_path(settings), lambda: _table(settings), name)


def store_rows(settings: Settings, group: "Group") -> None:
    import pyarrow.parquet as pq

    def write(_: str, file: Path, schema: "pa.Schema") -> None:
        with pq.ParquetWriter(file, schema, compression="zstd") as writer:
            for view in COLUMNS:
                for rows in group.federation.rows(view):
                    writer.write_table(_widened(rows, {"group_name": group.name, "view_name": view}, schema))

    rows_of(settings, group.name).replace([group.data_version[:32]] if group.members else [], write)


def _path(settings: Settings) -> Path:
    return settings.derived / "lake" / "objects"


def _table(settings: Settings) -> Table:
    import pyarrow as pa

    columns = dict.fromkeys(("group_name", "view_name", "footprint"), "string")
    for own in COLUMNS.values():
        columns |= own
    return Table(
        _path(settings), pa.schema({name: pa.type_for_alias(kind) for name, kind in columns.items()})
    )


def _widened(rows: "pa.Table", constants: dict[str, str], schema: "pa.Schema") -> "pa.Table":
    import pyarrow as pa
    import shapely

    known = dict(zip(rows.column_names, rows.columns, strict=True))
    known |= {name: pa.repeat(value, len(rows)) for name, value in constants.items()}
    if "footprint" in known:
        outlines = shapely.from_wkb(known["footprint"].to_numpy())
        known["footprint"] = pa.array(shapely.to_wkt(outlines, rounding_precision=9), pa.string())
    return pa.table([known.get(one.name, pa.nulls(len(rows), one.type)) for one in schema], schema=schema)
