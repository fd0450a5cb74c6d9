"""The elements of all groups as one table, behind the `elements` and `element_properties` views.

An element's properties are nested in its row, so one commit changes both views. Each model has a Parquet
file of its own, so a commit writes only the models that changed.
"""

import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from hss_assets.settings import Settings
from hss_assets.storage.names import slug
from hss_assets.storage.tables.delta import Table, Writer, table_exists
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
    ]


def has_rows(settings: Settings, name: str) -> bool:
    """Without opening the table, so a sensor can ask."""
    return table_exists(_path(settings)) and any((_path(settings) / slug(name)).glob("*.parquet"))


def shows_rows(settings: Settings, name: str) -> bool:
    """Exactly: removed rows stay on disk for as long as the table's history."""
    snapshot = _table(settings).snapshot() if has_rows(settings, name) else None
    return snapshot is not None and any(Path(uri).parent.name == slug(name) for uri in snapshot.file_uris())


def store_rows(settings: Settings, group: "Group") -> None:
    import pyarrow.parquet as pq

    table = _table(settings)
    folder = table.path / slug(group.name)
    wanted = {member.version[:32]: member for member in group.members}
    with table.writer() as writer:
        live = _live_files(writer, folder)
        kept = {file.name[:32]: file for file in live if file.name[:32] in wanted and file.is_file()}
        # A name is never used twice, because Delta remembers the names that it has removed.
        added = {key: folder / f"{key}-{uuid.uuid4().hex}.parquet" for key in wanted if key not in kept}
        folder.mkdir(exist_ok=True)
        for key, file in added.items():
            pq.write_table(_rows(group.name, wanted[key], table.schema), file, compression="zstd")
        removed = set(live) - set(kept.values())
        if added or removed:
            writer.swap_files(added.values(), removed, statistics=["group_name"])
        if removed:
            writer.vacuum()


def remove_rows(settings: Settings, name: str) -> None:
    if table_exists(_path(settings)):
        with _table(settings).writer() as writer:
            if live := _live_files(writer, writer.folder / slug(name)):
                writer.swap_files([], live)


def _live_files(writer: Writer, folder: Path) -> list[Path]:
    files = map(Path, writer.delta.file_uris())
    return [folder / file.name for file in files if file.parent.name == folder.name]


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
