"""The two Delta tables of this flow."""

from typing import TYPE_CHECKING

from hss_assets.measurements.model.fields import SERIES, UNMAPPED
from hss_assets.measurements.store.index import rows_folder, usage_folder
from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import Table

if TYPE_CHECKING:
    import pyarrow as pa

ID = "source_unique_id"


def rows_table(settings: Settings) -> Table:
    """Measures and supplemental values add their own columns.

    `since` is the earlier version of a row's file that first gave its numbers. `nth` counts the current rows
    that share a default id, from the second. `adds` is the collector's `duplicates = "add"`.
    """
    text = (ID, *SERIES, "purpose", "parent", "collector", "source_file", "reason", "raw", UNMAPPED)
    partitions = ("kind", "state", "month")
    schema = _schema(
        text + partitions,
        ("start_at", "end_at"),
        ("delivery", "line", "since", "nth"),
        flags=("default_id", "adds"),
    )
    return Table(rows_folder(settings), schema, partitions)


def usage_table(settings: Settings) -> Table:
    """A month has three kinds of row: its `series`, their hourly `energy` and volume, and `measures`."""
    partitions = ("kind", "month")
    schema = _schema(
        (*SERIES, "name", *partitions),
        ("period_start",),
        ("series", "covered_ms", "count", "weight_ms"),
        numbers=("energy_kwh", "volume_m3", "sum", "min", "max", "weighted"),
    )
    return Table(usage_folder(settings), schema, partitions)


def _schema(
    text: tuple[str, ...],
    times: tuple[str, ...],
    integers: tuple[str, ...],
    numbers: tuple[str, ...] = (),
    flags: tuple[str, ...] = (),
) -> "pa.Schema":
    import pyarrow as pa

    kinds = (pa.string(), pa.timestamp("us", "UTC"), pa.int64(), pa.float64(), pa.bool_())
    groups = zip((text, times, integers, numbers, flags), kinds, strict=True)
    return pa.schema([(name, kind) for names, kind in groups for name in names])
