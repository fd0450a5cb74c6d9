"""The meter records that are current."""

from typing import TYPE_CHECKING

from hss_assets.measurements.store.index import read_index, rows_folder
from hss_assets.meter_hierarchy import Meter
from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import empty_table

if TYPE_CHECKING:
    import pyarrow as pa


COLUMNS = ("provider_id", "meter_id", "purpose", "location", "carrier", "direction", "parent")


def current_meters(settings: Settings) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([(name, pa.string()) for name in (*COLUMNS, "collector", "source_file")])
    tables = [
        pq.ParquetFile(rows_folder(settings) / name).read() for name in read_index(settings).meter_files
    ]
    return pa.concat_tables([empty_table(schema), *tables], promote_options="permissive")


def parents_of(meters: "pa.Table") -> dict[Meter, str | None]:
    providers, ids, parents = (meters[name].to_pylist() for name in ("provider_id", "meter_id", "parent"))
    return dict(zip(zip(providers, ids, strict=True), parents, strict=True))
