"""The tables beside a revision's record: its changes, its results at the gate, and its new GlobalIds."""

from collections.abc import Collection
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hss_assets.bim.revisions.history import FORMAT, History
from hss_assets.storage.atomic import replacing
from hss_assets.storage.formats import naming_damage, refuse_newer

_FORMAT_KEY = b"hss.format"


def _texts(names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names.split(), pa.string())


CHANGES = pa.schema(
    _texts("global_id change what class name storey source_file former_id")
    | {"feature_id": pa.int64(), "details": pa.list_(pa.struct(_texts("what name old new")))}
    # Of what was removed: its footprint as WKT, and its heights above the ellipsoid.
    | {"footprint": pa.string(), "bottom_m": pa.float64(), "top_m": pa.float64()}
)
RESULTS = pa.schema(
    _texts("specification global_id")
    | {"passed": pa.bool_()}
    | _texts("reason class name source_file ids_file instructions")
)
ALIASES = pa.schema(_texts("global_id first_id"))


def write_table(file: Path, table: pa.Table) -> None:
    with replacing(file) as hidden:
        pq.write_table(table.replace_schema_metadata({_FORMAT_KEY: str(FORMAT)}), hidden, compression="zstd")


def format_of(file: Path) -> int:
    return int(pq.read_schema(file).metadata[_FORMAT_KEY])


def read_table(file: Path) -> pa.Table | None:
    if not file.exists():
        return None
    with naming_damage(file), pq.ParquetFile(file) as opened:
        refuse_newer(file, int(opened.schema_arrow.metadata[_FORMAT_KEY]), FORMAT)
        return opened.read()


def first_ids(history: History, ids: Collection[str | None]) -> dict[str, str]:
    """For those of these GlobalIds that took the place of another, the element's first."""
    files = sorted(history.folder.glob("[0-9]*.aliases.parquet"))
    if not files:
        return {}
    aliases = pa.concat_tables(filter(None, map(read_table, files)))
    found = aliases.filter(pc.is_in(aliases["global_id"], pa.array(list(ids), pa.string())))
    return dict(zip(found["global_id"].to_pylist(), found["first_id"].to_pylist(), strict=True))
