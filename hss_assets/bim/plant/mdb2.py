"""An `.mdb2` file: a plant's objects, each named by a moniker, and their labels."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hss_assets.bim.plant.jet import Database
from hss_assets.errors import InputError

_NEEDED = {
    "linkage": ("linkage_index",),
    "labels": ("linkage_index", "label_name_index", "label_value_index"),
    "label_names": ("label_name_index", "label_name"),
    "label_values": ("label_value_index", "label_value"),
}
_OPTIONAL = {
    "linkage": ("moniker", "dmrslinkage", "file_name"),
    "labels": ("label_line_number",),
    "label_names": (),
    "label_values": ("label_value_numeric",),
}
_NUMERIC = ("label_line_number", "label_value_numeric")


@dataclass(frozen=True)
class Labels:
    objects: pl.DataFrame
    """`object` (its row), `moniker`, `global_id`, `name` and `class`."""
    labels: pl.DataFrame
    """`object`, `name` and `value`, in each object's own order."""
    dangling: int
    """Labels that are left out, because their object, name or value is not in the file."""


def read_labels(path: Path) -> Labels:
    linkage, labels, names, values = _read_tables(Database(path))
    linkage = linkage.with_row_index("object")
    text, number = pl.col("label_value"), pl.col("label_value_numeric")
    # Blank text with a zero is how the format says "no value".
    spelt = pl.when(number.is_finite() & (number != 0)).then(number.cast(pl.String).str.strip_suffix(".0"))
    values = values.select(
        "label_value_index", value=pl.when(text.str.strip_chars() != "").then(text).otherwise(spelt)
    )
    names = names.select("label_name_index", name=_filled("label_name")).drop_nulls()
    _refuse_repeats(linkage, "linkage", "linkage_index")
    found = (
        labels.with_row_index("row")
        .join(linkage.select("linkage_index", "object"), "linkage_index")
        .join(_refuse_repeats(names.unique(), "label_names", "label_name_index"), "label_name_index")
        .join(_refuse_repeats(values.unique(), "label_values", "label_value_index"), "label_value_index")
        .sort("object", "label_line_number", "row", nulls_last=True)
        .select("object", "name", "value")
    )
    titles = (
        found.filter(pl.col("name").str.to_lowercase() == "name").drop_nulls().unique("object", keep="first")
    )
    objects = linkage.join(titles, "object", how="left", maintain_order="left").select(
        "object",
        _filled("moniker").alias("moniker"),
        pl.coalesce(_filled("moniker"), _filled("dmrslinkage")).alias("global_id"),
        pl.col("value").alias("name"),
        _filled("file_name").alias("class"),
    )
    return Labels(objects, found, dangling=len(labels) - len(found))


def _read_tables(database: Database) -> list[pl.DataFrame]:
    if absent := [table for table in _NEEDED if table not in database.tables]:
        raise InputError(
            f"It lacks the table {' and the table '.join(absent)}. Export it again, with labels."
        )
    tables = []
    for table, needed in _NEEDED.items():
        present = database.columns(table)
        if absent := [column for column in needed if column not in present]:
            raise InputError(f"Its table {table} lacks {' and '.join(absent)}. Export it again, with labels.")
        wanted = (*needed, *_OPTIONAL[table])
        rows = database.read(table, [column for column in wanted if column in present])
        rows = rows.with_columns(pl.lit(None).alias(column) for column in wanted if column not in present)
        kinds = {
            column: pl.Int64 if column.endswith("_index") else pl.Float64 if column in _NUMERIC else pl.String
            for column in wanted
        }
        tables.append(rows.select(pl.col(column).cast(kind, strict=False) for column, kind in kinds.items()))
    return tables


def _filled(column: str) -> pl.Expr:
    return pl.col(column).str.strip_chars().replace("", None)


def _refuse_repeats(rows: pl.DataFrame, table: str, key: str) -> pl.DataFrame:
    """With one key for two things, any choice could put a label on the wrong object."""
    keys = rows[key].drop_nulls()
    if keys.n_unique() < len(keys):
        repeated = keys.filter(keys.is_duplicated()).min()
        raise InputError(f"Its table {table} has two rows with the {key} {repeated!r}. Export it again.")
    return rows
