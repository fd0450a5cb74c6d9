"""The elements of all groups as one table, behind the `elements` and `element_properties` views.

An element's properties are nested in its row, so one commit changes both views. Each model has a Parquet
file of its own, so a commit writes only the models that changed.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from hss_assets.bim import object_table
from hss_assets.bim.group_rows import GroupRows
from hss_assets.bim.revisions import views as history
from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import Table
from hss_assets.storage.tables.views import View

if TYPE_CHECKING:
    import pyarrow as pa

    from hss_assets.bim.group import Group, Member

_PROPERTY_COLUMNS = ["pset", "name", "value", "unit"]


def views(settings: Settings) -> list[View]:
    tables = {"_bim_elements": _table(settings)}
    unnested = "SELECT group_name, feature_id, unnest(properties, recursive := true) FROM _bim_elements"
    return [
        View("elements", "SELECT * EXCLUDE (properties) FROM _bim_elements", tables),
        View("element_properties", unnested, tables),
        *object_table.views(settings, tables["_bim_elements"]),
        *history.views(settings),
    ]


def has_rows(settings: Settings, name: str) -> bool:
    return all(rows.exist() for rows in _rows_of(settings, name))


def shows_rows(settings: Settings, name: str) -> bool:
    return any(rows.are_shown() for rows in _rows_of(settings, name))


def store_rows(settings: Settings, group: "Group") -> None:
    import pyarrow.parquet as pq

    wanted = {member.version[:32]: member for member in group.members}

    def write(key: str, file: Path, schema: "pa.Schema") -> None:
        pq.write_table(_rows(group.name, wanted[key], schema), file, compression="zstd")

    elements, _ = _rows_of(settings, group.name)
    elements.replace(wanted, write)
    object_table.store_rows(settings, group)


def remove_rows(settings: Settings, name: str) -> None:
    for rows in _rows_of(settings, name):
        rows.remove()


def _rows_of(settings: Settings, name: str) -> tuple[GroupRows, GroupRows]:
    """Its elements, and the objects that come and go with them."""
    return GroupRows(_path(settings), lambda: _table(settings), name), object_table.rows_of(settings, name)


def _path(settings: Settings) -> Path:
    return settings.derived / "lake" / "elements"


def _table(settings: Settings) -> Table:
    import pyarrow as pa

    texts = ("global_id", "name", "class", "storey", "source_file", "footprint")
    columns = {
        "group_name": pa.string(),
        "feature_id": pa.int64(),
        **dict.fromkeys(texts, pa.string()),
        "properties": pa.list_(pa.struct(dict.fromkeys(_PROPERTY_COLUMNS, pa.string()))),
    }
    return Table(_path(settings), pa.schema(columns))


def _rows(name: str, member: "Member", schema: "pa.Schema") -> "pa.Table":
    import numpy as np
    import pyarrow as pa
    import shapely

    elements, properties = member.model.elements(), member.model.properties()
    starts = np.searchsorted(properties["element"].to_numpy(), np.arange(len(elements) + 1))
    nested = pa.StructArray.from_arrays(
        [properties[column].combine_chunks() for column in _PROPERTY_COLUMNS], _PROPERTY_COLUMNS
    )
    columns = [
        pa.repeat(name, len(elements)),
        member.feature_ids,
        *elements.select(["global_id", "name", "class", "storey"]).columns,
        pa.repeat(member.file, len(elements)),
        pa.array(shapely.to_wkt(member.footprints(elements), rounding_precision=9), pa.string()),
        pa.ListArray.from_arrays(starts.astype(np.int32), nested),
    ]
    return pa.table(columns, schema=schema)
