import datetime as dt
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hss_assets.errors import InputError, OutageError
from hss_assets.storage.tables.delta import Table
from hss_assets.storage.tables.views import View, connect

SCHEMA = pa.schema([("part", pa.string()), ("n", pa.int64()), ("at", pa.timestamp("us", "UTC"))])
NOON = dt.datetime(2024, 1, 2, 12, tzinfo=dt.UTC)


@pytest.fixture
def table(tmp_path):
    return Table(tmp_path / "a* (b) é 50%=x" / "table", SCHEMA, ("part",))


def rows(part, *numbers):
    return pa.table({"part": [part] * len(numbers), "n": numbers, "at": [NOON] * len(numbers)}, SCHEMA)


def query(table, sql):
    with connect([View("v", "SELECT * FROM _t", {"_t": table})], sql) as connection:
        return connection.sql(sql).fetchall()


def test_a_table_never_written_is_empty_and_typed(table):
    assert query(table, "SELECT count(*), max(n) + 1 FROM v") == [(0, None)]
    assert table.scan().collect().columns == SCHEMA.names


@pytest.mark.parametrize("name", ["1", "NULL", "O'Brien, é", "a%20b", "x/y", "[*]?", "a=b", "') OR 1=1 --"])
def test_replacing_touches_one_partition_whatever_its_name(table, name):
    with table.writer() as writer:
        writer.append(rows("other", 1))
        writer.append(rows(name, 2, 3))
        writer.replace(rows(name, 4), {"part": [name]})
    assert query(table, "SELECT * FROM v ORDER BY n") == [("other", 1, NOON), (name, 4, NOON)]
    assert table.scan().sort("n").collect()["part"].to_list() == ["other", name]


def test_an_added_column_is_null_in_older_rows(table):
    with table.writer() as writer:
        writer.append(rows("a", 1))
        writer.append(rows("a", 2).append_column("extra", pa.array(["x"])))
    assert query(table, "SELECT n, extra FROM v ORDER BY n") == [(1, None), (2, "x")]


@pytest.mark.parametrize("name", ["a", "a b,é%"])
def test_files_are_swapped_in_one_commit(table, name):
    with table.writer() as writer:
        writer.append(rows(name, 1))
        (old,) = map(Path, writer.delta.file_uris())
        writer.append(rows(name, 2))
        new = rows(name, 7, 9).drop_columns("part").append_column("extra", pa.array(["x", "y"]))
        pq.write_table(new, old.with_name("new.parquet"))
        writer.swap_files([old.with_name("new.parquet")], [old], schema=new.schema, statistics=["n", "at"])
    assert query(table, "SELECT part, n, extra FROM v ORDER BY n") == [
        (name, 2, None),
        (name, 7, "x"),
        (name, 9, "y"),
    ]
    assert table.scan().filter(pl.col("n") > 8, pl.col("at") == NOON).collect()["n"].to_list() == [9]
    assert len(table.snapshot().file_uris(file_pruning_predicate="n > 8")) == 1
    with table.writer() as writer:
        writer.vacuum(0)
    assert not old.exists()
    assert query(table, "SELECT sum(n) FROM v") == [(18,)]


def test_writers_take_turns_from_look_up_to_commit(table):
    def add_next(_):
        with table.writer() as writer:
            writer.append(rows("a", table.scan().collect().height))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_next, range(8)))
    assert query(table, "SELECT list(n ORDER BY n) FROM v") == [(list(range(8)),)]


def test_each_commit_and_its_files_are_flushed_to_disk(table, monkeypatch):
    flushed = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    for name in ("a", "a b,é%20"):
        with table.writer() as writer:
            writer.append(rows(name, 1))
    files = [file for file in table.path.rglob("*") if file.is_file()]
    assert len(files) == 5
    assert [file for file in files if file.stat().st_ino not in flushed] == []


def test_a_table_opens_without_its_early_commits(table):
    for number in range(12):
        with table.writer() as writer:
            writer.append(rows("a", number))
    for commit in sorted((table.path / "_delta_log").glob("*.json"))[:9]:
        commit.unlink()
    assert query(table, "SELECT sum(n) FROM v") == [(66,)]


def test_a_damaged_table_is_named_with_its_mend(table):
    with table.writer() as writer:
        writer.append(rows("a", 1))
    max((table.path / "_delta_log").glob("*.json")).write_text('{"add": {"pa')
    with pytest.raises(OutageError, match=r"(?s)table cannot be read.*back-up"):
        table.scan()


def test_a_path_that_delta_lake_cannot_write_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"because of the \[ in"), Table(tmp_path / "a[1]", SCHEMA).writer():
        pass


def test_a_newer_format_is_refused_untouched(table):
    with replace(table, format_version=2).writer() as writer:
        writer.append(rows("a", 1))
    before = sorted(table.path.rglob("*"))
    with pytest.raises(InputError, match="Upgrade hss"), table.writer():
        pass
    assert sorted(table.path.rglob("*")) == before
