"""Which rows the table holds after deliveries, replacements and withdrawals."""

import os
import random
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from hss_assets.measurements.reading import delimited
from hss_assets.measurements.store import commit, conflicts, ingest
from hss_assets.measurements.store.index import read_index, rows_folder
from hss_assets_tests.measurements.collecting import collect, deliver, meter, row, table, withdraw
from hss_assets_tests.support.site import Site


def load(site, *names):
    return collect(site, *names, usage=False)


def values(site):
    return [value for (value,) in site.sql("select value from measurement_values order by start_at, value")]


def day(number, watts, **more):
    return row(f"2024-01-{number:02}", watts=watts, **more)


def test_the_latest_delivery_wins_whatever_its_collector(site):
    deliver(site, "two/old.csv", row("2024-01-01", id="x", watts=1))
    load(site)
    deliver(site, "one/new.csv", row("2024-02-01", id="x", watts=2))
    load(site)
    assert site.sql("select month(start_at), source_file, watts from measurements") == [(2, "new.csv", 2)]


def test_a_new_time_alone_reads_and_changes_nothing(site):
    first = deliver(site, "c/a.csv", day(1, 1))
    deliver(site, "c/b.csv", day(1, 2))
    load(site)
    os.utime(first, (2**32, 2**32))
    assert (load(site)["c"].files_read, values(site)) == ([], [2])


@pytest.mark.parametrize(("rule", "expected"), [("period", [1, 20, 3, 40, 5]), ("all", [20, 40])])
def test_a_replaced_file_replaces_its_rows(site, rule, expected):
    site.write("hss.toml", f'[measurements.collectors.c]\non_replace = "{rule}"')
    deliver(site, "c/latest.csv", *(day(n, n) for n in range(1, 6)))
    load(site)
    deliver(site, "c/latest.csv", day(2, 20), day(4, 40))
    load(site)
    assert values(site) == expected
    deliver(site, "c/latest.csv", day(2, "oops"))
    load(site)
    assert values(site) == expected


def test_a_run_looks_only_at_deliveries_that_changed(site, tmp_path):
    def looked_at():
        return [delivery.path for delivery in ingest.ingest(site.settings, "http", tmp_path).deliveries]

    kept = ingest.Deliveries(site.settings)
    for n in (1, 2):
        kept.record_request("http", f"{n}.csv", table(day(n, n)).encode())
        assert looked_at() == [f"{n}.csv"]
    assert looked_at() == []
    site.write("hss.toml", '[measurements.collectors.http]\nmeter = "other"')
    assert looked_at() == ["1.csv", "2.csv"]


@pytest.mark.parametrize("size", [0, 1, 4 << 20, (13 << 20) + 5])
def test_a_kept_delivery_reads_back_byte_for_byte(site, size):
    body, kept = random.Random(size).randbytes(size), ingest.Deliveries(site.settings)
    kept.record_request("http", "a.csv", body)
    with kept.read(kept.record_request("http", "a.csv", body)) as stream:
        assert stream.read() == body


def test_a_vanished_file_keeps_its_rows_and_a_mended_collector_reads_it_again(site):
    text = "providerId,meterId,eventId,startAt,duration,measurement.watts\np,m,e,01/02/2024 12:00,1,5\n"
    file = site.write("measurements/c/a.csv", text)
    assert "date_order" in load(site)["c"].unreadable[0]
    shutil.rmtree(file.parent)
    for order, month in (("dmy", 2), ("mdy", 1)):
        site.write("hss.toml", f'[measurements.collectors.c]\ndate_order = "{order}"')
        load(site)
        assert site.sql("select month(start_at) from measurements") == [(month,)]


def test_settings_that_no_longer_fit_leave_the_last_good_rows(site):
    deliver(site, "c/a.csv", day(1, 1))
    load(site)
    site.write("hss.toml", '[measurements.collectors.c]\nmeter = "{absent}"')
    assert "absent" in load(site)["c"].unreadable[0]
    assert values(site) == [1]


def test_a_file_that_fails_half_way_gives_no_rows(site, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARS", 4000)
    deliver(site, "c/a.csv", day(1, 1, id="0"))
    site.write(
        "measurements/c/b.csv", table(*(day(1, 2, id=str(n)) for n in range(400))).encode() + b"\xff\n"
    )
    assert "b.csv cannot be read" in load(site)["c"].unreadable[0]
    assert values(site) == [1]


def test_withdrawing_a_delivery_brings_back_what_it_superseded(site):
    deliver(site, "c/other.csv", day(3, 300))
    load(site)
    deliver(site, "c/latest.csv", day(1, 1), day(2, 2))
    load(site)
    file = deliver(site, "c/latest.csv", day(1, 10), day(3, 30))
    collect(site)
    assert values(site) == [10, 30]
    withdraw(site, "c", str(file))
    assert values(site) == [1, 2, 300]
    assert site.sql("select sum(energy_kwh) from usage_daily") == [(pytest.approx(0.303),)]
    file.touch()
    load(site)
    assert values(site) == [1, 2, 300]
    deliver(site, "c/latest.csv", day(3, 31))
    load(site)
    assert values(site) == [1, 2, 31]
    withdraw(site, "c")
    assert (values(site), site.sql("from usage_hourly")) == ([], [])


def test_default_ids_that_collide_are_never_merged(site):
    deliver(site, "c/a.csv", day(1, 1, provider="a-b", meter="c"))
    deliver(site, "c/b.csv", day(1, 2, provider="a", meter="b-c"))
    load(site)
    query, id = (
        "select source_unique_id, watts from measurements order by 2",
        "a-b-c-e-2024-01-01T00:00:00.000Z",
    )
    assert site.sql(query) == [(id, 1), (f"{id}#2", 2)]
    withdraw(site, "c", "a.csv")
    assert site.sql(query) == [(id, 2)]


def test_within_a_file_a_repeat_counts_once_and_a_later_line_corrects_its_id(site):
    deliver(site, "c/a.csv", day(1, 1), day(1, 1), day(2, 2, id="x"), day(2, 3, id="x"))
    load(site)
    assert (values(site), site.sql("select line from rejected_rows")) == ([1, 3], [(4,)])


def test_rejected_rows_go_when_their_file_is_mended(site):
    deliver(site, "c/a.csv", day(1, 1), day(2, "x"), day(3, 3), day(4, 4))
    assert "1 of 4 rows (25.0%)" in load(site)["c"].rejections[0]
    deliver(site, "c/a.csv", day(1, 1), day(2, 2))
    assert load(site)["c"].rejections == []
    assert (values(site), site.sql("from rejected_rows")) == ([1, 2, 3, 4], [])


def test_new_columns_appear_whatever_their_names(site):
    odd = {
        "Site": "a",
        "watts ": "text",
        "source_file": "s",
        "month": "m",
        'x"; drop': "q",
        "^.*$": "r",
        "a.b c": "d",
    }
    deliver(site, "c/a.csv", day(1, 1) | odd)
    load(site)
    deliver(site, "c/b.csv", day(2, 2, SITE="b") | {"measurement.Volts": 230})
    load(site)
    columns = "watts, volts, site, supplemental_watts, supplemental_source_file, month, "
    columns += '"x""; drop", "^.*$", "a.b c"'
    assert site.sql(f"select {columns} from measurements order by 1") == [
        (1, None, "a", "text", "s", "m", "q", "r", "d"),
        (2, 230, "b", *[None] * 6),
    ]


def test_a_meter_record_is_corrected_by_a_later_one(site):
    deliver(site, "c/a.csv", meter("m", "old"), meter("gone"))
    load(site)
    deliver(site, "c/a.csv", meter("m", "old"))
    deliver(site, "d/b.csv", meter("m", "new", Serial="7"))
    load(site)
    assert site.sql("select meter_id, purpose, serial from meters") == [("m", "new", "7")]


def test_small_files_are_merged_and_others_left_alone(site, monkeypatch):
    monkeypatch.setattr(commit, "MOST_SMALL_FILES", 2)
    deliver(site, "c/feb.csv", row("2024-02-01", watts=9))
    load(site)
    (february,) = read_index(site.settings).files
    for n in range(1, 5):
        deliver(site, f"c/{n}.csv", day(n, n))
        assert load(site)["c"].changed_months == ["2024-01"]
    assert (values(site), len(read_index(site.settings).files)) == ([1, 2, 3, 4, 9], 3)
    assert february in read_index(site.settings).files


@pytest.mark.parametrize(
    "lost", ["kind=*/*/*/*.parquet", "_readings.sqlite", "_delta_log/*.json", "_ids/*/*", "_*.*"]
)
def test_whatever_is_lost_of_the_table_is_rebuilt_from_kept_deliveries(site, lost):
    file = deliver(site, "c/a.csv", day(1, 1), day(2, 2))
    load(site)
    file.unlink()
    for path in list(rows_folder(site.settings).glob(lost)):
        path.unlink()
    deliver(site, "c/b.csv", day(2, 20))
    load(site)
    assert values(site) == [1, 20]


def test_a_run_that_dies_after_its_commit_is_repeated_even_with_the_old_settings(site, monkeypatch):
    deliver(site, "c/a.csv", day(1, 1))
    load(site)
    site.write("hss.toml", '[measurements.collectors.c]\nmeter = "other"')

    def dying(*arguments):
        commit.commit(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ingest, "commit", dying)
        load(site)
    site.write("hss.toml", "")
    load(site)
    assert site.sql("select meter_id from measurements") == [("m",)]


DELIVERIES = st.lists(
    st.tuples(
        st.sampled_from(["c/a.csv", "c/b.csv", "d/a.csv"]),
        st.dictionaries(st.sampled_from("wxyz"), st.sampled_from(["2024-01-31", "2024-02-01"]), min_size=1),
        st.booleans(),
    ),
    min_size=3,
    max_size=6,
)


@settings(max_examples=10, phases=[Phase.generate])
@given(DELIVERIES, st.booleans())
@pytest.mark.long
def test_each_id_is_that_of_its_latest_delivery_however_they_are_split_into_runs(deliveries, tight):
    query = "select source_unique_id, strftime(start_at, '%Y-%m-%d'), watts from measurements order by 1"

    def expected(count):
        files = {path: (number, rows) for number, (path, rows, _) in enumerate(deliveries[:count])}
        latest = {id: (day, number) for number, rows in sorted(files.values()) for id, day in rows.items()}
        return sorted((id, *found) for id, found in latest.items())

    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        if tight:
            patch.setattr(conflicts, "HASHES_IN_MEMORY", 3)
            patch.setattr(conflicts, "RIVALS_IN_MEMORY", 3)
        site = Site(Path(folder))
        site.write("hss.toml", '[measurements.collectors]\nc.on_replace = "all"\nd.on_replace = "all"')
        for number, (path, rows, run_now) in enumerate(deliveries):
            deliver(site, path, *(row(d, id=i, watts=number) for i, d in rows.items()))
            source = site.stages("measurements")[0].source(path[0])
            source.fetch(source.listing())
            if run_now:
                load(site, path[0])
        load(site)
        assert site.sql(query) == expected(len(deliveries))

        name = deliveries[-1][0][0]
        ingest.Deliveries(site.settings).record(name, withdraw=[len(deliveries)])
        load(site, name)
        assert site.sql(query) == expected(len(deliveries) - 1)
