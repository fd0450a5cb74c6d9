import json

import polars as pl
import pyarrow as pa
import pytest

from hss_assets.ngsi.receive.raw_table import marking
from hss_assets.storage.tables.delta import Table, tidy_table
from hss_assets_tests.operations.helpers import age

HOUR = 3600
PARTS = ["plain", "a b,é%20"]


@pytest.fixture
def table(tmp_path):
    return Table(
        tmp_path / "a* (b) é 50%=x" / "t", pa.schema({"part": pa.string(), "n": pa.int64()}), ("part",)
    )


def put(table, number):
    with table.writer() as writer:
        writer.replace(pa.table([PARTS, [number] * 2], table.schema), {"part": PARTS})


def pass_time(table, seconds):
    """Delta Lake reads the clock itself, so its files and its log are made older instead."""
    for commit in (table.path / "_delta_log").glob("*.json"):
        actions = [json.loads(line) for line in commit.read_text().splitlines()]
        for action in actions:
            if "remove" in action:
                action["remove"]["deletionTimestamp"] -= seconds * 1000
        commit.write_text("".join(f"{json.dumps(action)}\n" for action in actions))
    age(seconds, *table.path.rglob("*"))


def data_files(table):
    return [file for file in table.path.glob("*/*.parquet") if file.parent.name != "_delta_log"]


def test_a_replaced_file_stays_for_its_readers_however_old_and_then_goes_without_a_commit(table):
    put(table, 1)
    pass_time(table, 100 * HOUR)
    reader = table.scan()
    put(table, 2)
    assert tidy_table(table.path, 1, 1) == 0
    assert reader.collect()["n"].to_list() == [1, 1]
    pass_time(table, 2 * HOUR)
    version = table.snapshot().version()
    assert tidy_table(table.path, 1, 1) == 2
    assert (len(data_files(table)), table.snapshot().version()) == (2, version)
    assert table.scan().collect().sort("part").rows() == [(part, 2) for part in sorted(PARTS)]


def test_a_longer_history_also_holds_for_the_tables_own_writers(table):
    put(table, 1)
    tidy_table(table.path, 1, 72)
    put(table, 2)
    pass_time(table, 71 * HOUR)
    with table.writer() as writer:
        assert writer.vacuum() == 0
    pass_time(table, 2 * HOUR)
    assert tidy_table(table.path, 1, 72) == 2


def test_a_table_that_is_being_written_is_left_alone(table):
    put(table, 1)
    with table.writer():
        unfinished = table.path / "part=plain" / "long-in-the-making.parquet"
        unfinished.write_bytes(b"")
        age(5 * HOUR, unfinished)
        assert (tidy_table(table.path, 1, 1), unfinished.exists()) == (0, True)
    assert (tidy_table(table.path, 1, 1), unfinished.exists()) == (1, False)


def test_the_log_of_a_stream_is_cut_and_its_mark_stays(tmp_path):
    table = Table(tmp_path / "t", pa.schema({"n": pa.int64()}))
    with table.writer() as writer:
        for number in range(105):
            pl.DataFrame({"n": [number]}).write_parquet(file := table.path / f"{number}.parquet")
            writer.swap_files([file], [], commit_properties=None if number else marking({"spool": 7}))
    age(2 * HOUR, *table.path.rglob("*"))
    tidy_table(table.path, 1, 1)
    assert len(list((table.path / "_delta_log").glob("*.json"))) < 10
    assert table.snapshot().transaction_version("spool") == 7
    assert table.scan().collect()["n"].sum() == 104 * 105 // 2
