"""What is known of a table's data files. They never change, so each is summarised once."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from hss_assets.storage.atomic import replacing


def summarised(
    cache: Path,
    names: Collection[str],
    summarise: Callable[[list[str]], pl.DataFrame],
    schema: Mapping[str, Any],
) -> pl.DataFrame:
    """Each name stands for rows that never change. `summarise` gets the new ones, and gives each as `of`."""
    schema = {**schema, "of": pl.String}
    stored = stored_summary(cache, schema)
    known = stored.filter(pl.col("of").is_in(list(names)))
    new = sorted(set(names).difference(known["of"].unique()))
    summary = pl.concat([known, summarise(new).select(list(schema))]) if new else known
    if new or len(known) < len(stored) or not cache.exists():
        store_summary(summary, cache)
    return summary


def stored_summary(file: Path, schema: Mapping[str, Any]) -> pl.DataFrame:
    if not file.exists():
        return pl.DataFrame(schema=schema)
    return pl.read_parquet(file, glob=False, hive_partitioning=False)


def store_summary(rows: pl.DataFrame, file: Path) -> None:
    with replacing(file) as hidden:
        rows.write_parquet(hidden)
