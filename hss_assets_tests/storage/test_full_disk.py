"""What real libraries raise on a device that has no room."""

import sqlite3
from contextlib import closing

import duckdb
import polars as pl
import pytest

from hss_assets.storage.full_disk import full_disk

FULL = "/dev/full"


def rows(count):
    return pl.DataFrame({"a": range(count)}).select(pl.col("a").hash())


def fill_a_database():
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("PRAGMA max_page_count = 1; CREATE TABLE a (b)")


@pytest.mark.parametrize(
    "write",
    [
        lambda: rows(1).write_parquet(FULL),
        lambda: rows(900).write_parquet(FULL),
        lambda: rows(100_000).write_parquet(FULL),
        lambda: rows(100_000).write_ipc(FULL),
        lambda: duckdb.connect().sql(f"COPY (SELECT 1) TO '{FULL}' (FORMAT parquet, USE_TMP_FILE false)"),
        fill_a_database,
    ],
)
def test_each_librarys_words_for_it_are_known(write):
    with pytest.raises((OSError, pl.exceptions.PolarsError, duckdb.Error, sqlite3.Error)) as raised:
        write()
    assert "disk is full" in str(full_disk(raised.value))


def test_a_damaged_file_is_not_taken_for_it(tmp_path):
    rows(100).write_parquet(file := tmp_path / "a.parquet")
    whole = file.read_bytes()
    for content in (whole[:-20], whole[:-8] + b"\x05\0\0\0PAR1"):
        file.write_bytes(content)
        with pytest.raises(pl.exceptions.PolarsError) as raised:
            pl.read_parquet(file)
        assert full_disk(raised.value) is None
