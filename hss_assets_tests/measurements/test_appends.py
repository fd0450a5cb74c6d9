"""A logger that appends to one file: what is kept and read follows from what it added."""

import gzip
import hashlib
import io
import json
import random
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from pytest import approx

from hss_assets.errors import InputError
from hss_assets.measurements.maintenance import STORES
from hss_assets.measurements.sources.contents import Contents
from hss_assets.measurements.sources.deliveries import Deliveries
from hss_assets.measurements.sources.shrinking import shrink_versions
from hss_assets.measurements.store import appends
from hss_assets.measurements.store.index import rows_folder
from hss_assets_tests.measurements.collecting import HEADER, at, collect, usage, withdraw
from hss_assets_tests.support.site import Site

LOG = "measurements/c/log.csv"
MAPPED = """[measurements.collectors.c]
time_zone = "Europe/Berlin"
meter = "{Meter}"
start = "{Time}"
duration = "infer"
values = [{ column = "kWh" }]
"""


def lines(first, last, watts=None):
    """Minutes of one meter."""
    start = at("2024-01-10T00:00")
    return "".join(
        f"p,m,e,{start + timedelta(minutes=n):%Y-%m-%dT%H:%M:%SZ},60000,{watts or 600 + n * 7919 % 5003}\n"
        for n in range(first, last)
    )


def append(site, text, path=LOG):
    file = site.data / path
    site.write(
        path,
        (file.read_bytes() if file.exists() else b"") + (text.encode() if isinstance(text, str) else text),
    )


def kept_bytes(site):
    return sum(file.stat().st_size for file in (site.settings.kept / "measurements/content").rglob("*.zst"))


def tables(site):
    return (
        site.sql("SELECT * FROM measurements ORDER BY ALL"),
        site.sql("SELECT source_file, line, reason FROM rejected_rows ORDER BY ALL"),
    )


def rebuilt(site):
    shutil.rmtree(rows_folder(site.settings))
    return collect(site, usage=False)["c"]


def test_a_line_is_kept_and_read_alone(site):
    append(site, f"{HEADER}\n{lines(0, 20_000)}")
    collect(site)
    size, files = kept_bytes(site), set(rows_folder(site.settings).rglob("kind=*/**/*.parquet"))
    before = usage(site)["totals"][0]["energy_kwh"]
    append(site, lines(20_000, 20_001, 60_000))
    loaded = collect(site)["c"]
    assert (loaded.rows_read, loaded.rows) == (1, 20_001)
    assert size > 50_000 and kept_bytes(site) - size < 300
    assert len(set(rows_folder(site.settings).rglob("kind=*/**/*.parquet")) - files) == 1
    assert usage(site)["totals"][0]["energy_kwh"] == approx(before + 1)
    withdraw(site, "c", "log.csv")
    assert usage(site)["totals"][0]["energy_kwh"] == approx(before)


def test_a_table_is_made_again_from_one_reading_and_each_row_keeps_its_rank(site):
    append(site, f"{HEADER}\n{lines(0, 2, 1)}")
    collect(site)
    append(site, lines(2, 4, 1))
    collect(site)
    site.write("measurements/c/corrections.csv", f"{HEADER}\n{lines(1, 6, 2)}")
    collect(site)
    for minute in (4, 6):
        append(site, lines(minute, minute + 1, 1))
        collect(site)
    assert site.sql(WATTS) == [([1, 2, 2, 2, 1, 2, 1],)]
    assert rebuilt(site).rows_read == 6 + 5
    assert site.sql(WATTS) == [([1, 2, 2, 2, 1, 2, 1],)]


WATTS = "SELECT list(watts ORDER BY start_at) FROM measurements"
WRITERS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "carriage returns": lambda text: text.replace("\n", "\r").encode(),
    "line ends first": lambda text: ("\r\n" * text.startswith("p,") + text.rstrip()).encode(),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_correction_outlives_a_rebuild_however_the_logger_writes(site, writer):
    for text in (f"{HEADER}\n{lines(0, 2, 1)}", lines(2, 3, 1), None, lines(3, 4, 1)):
        if text:
            append(site, WRITERS[writer](text), LOG + ".gz" * (writer == "gzip"))
        else:
            site.write("measurements/c/corrections.csv", f"{HEADER}\n{lines(1, 3, 2)}")
        collect(site, usage=False)
    assert site.sql(WATTS) == [([1, 2, 2, 1],)]
    rebuilt(site)
    assert site.sql(WATTS) == [([1, 2, 2, 1],)]


def test_an_old_line_that_is_appended_again_undoes_no_correction(site):
    append(site, f"{HEADER}\n{lines(0, 3, 1)}")
    collect(site, usage=False)
    site.write("measurements/c/corrections.csv", f"{HEADER}\n{lines(1, 2, 2)}")
    collect(site, usage=False)
    append(site, lines(1, 4, 1))
    collect(site, usage=False)
    assert site.sql(WATTS) == [([1, 2, 1, 1],)]
    rebuilt(site)
    assert site.sql(WATTS) == [([1, 2, 1, 1],)]


@pytest.mark.parametrize(("early", "late"), [(5, 9999), (65535, 5)])
def test_a_marker_is_told_by_values_of_its_meter_far_above(site, early, late):
    def rare(minute, watts):
        return lines(minute, minute + 1, watts).replace("p,m,", "p,rare,")

    for text in (f"{HEADER}\n{lines(0, 400, 7)}{rare(400, early)}{lines(400, 4000, 7)}", rare(4000, late)):
        append(site, text)
        collect(site, usage=False)
    assert site.sql("SELECT sum(watts) FROM measurements WHERE meter_id = 'rare'") == [(5,)]


@pytest.mark.parametrize(("piece", "left"), [(0, 5000), (0, 0), (1, None), (2, 90)])
def test_a_kept_piece_that_is_lost_or_damaged_is_taken_from_the_log_again(site, piece, left):
    texts = [f"{HEADER}\n{lines(0, 6000)}", lines(6000, 6001), lines(6001, 6002)]
    for text in texts:
        append(site, text)
        collect(site, usage=False)
    kept = Deliveries(site.settings)
    file = kept.contents.file(kept.of("c")[piece].sha256)
    file.unlink() if left is None else file.write_bytes(file.read_bytes()[:left])
    assert not rebuilt(site).unreadable
    assert site.sql("SELECT count(*) FROM measurements") == [(6002,)]
    assert [kept.read(d).read().decode() for d in kept.of("c")] == ["".join(texts[:n]) for n in (1, 2, 3)]


def test_lines_before_one_that_spoils_the_file_stay_also_in_a_new_table(site):
    append(site, f"{HEADER}\n")
    for text in (*(lines(n, n + 1, 1) for n in range(5)), lines(2, 3, 9), lines(5, 6), lines(6, 7)):
        append(site, text)
        loaded = collect(site, usage=False)["c"]
    for result in (loaded, rebuilt(site)):
        assert "lines 4 and 7 give different figures" in result.unreadable[0]
        assert site.sql("SELECT count(*), sum(watts) FROM measurements") == [(5, 5)]


def test_a_log_that_was_edited_or_rotated_is_appended_to_cheaply_again(site):
    for text in (lines(0, 3000), lines(0, 10, 5) + lines(10, 3000), lines(3000, 6000)):
        site.write(LOG, f"{HEADER}\n{text}")
        collect(site, usage=False)
        append(site, lines(last := text.count("\n") + 3000 * ("T00:00:00" not in text[:40]), last + 1))
        assert collect(site, usage=False)["c"].rows_read == 1
    assert site.sql("SELECT count(*), count(*) FILTER (watts = 5) FROM measurements") == [(6001, 10)]


def standard_log(rng):
    def line(n):
        value = rng.choices([str(rng.randint(1, 900)), "-999", "9999", "oops", ""], [200, 1, 1, 2, 2])[0]
        return lines(n, n + 1, value or " ").replace("p,m,", f"p,{rng.choice('ab')},") * rng.choice(
            [1] * 40 + [2]
        )

    return "", f"A title\n{HEADER}\n" + "".join(map(line, range(900)))


def local_log(rng):
    """Through the hour that comes twice, with decimal commas, gaps and a meter that is seldom read."""
    rows = []
    for n in range(450):
        time = (at("2024-10-23T00:00") + n * timedelta(minutes=15)).astimezone(ZoneInfo("Europe/Berlin"))
        for meter, share in (("a", 0.97), ("b", 1), ("rare", 0.01)):
            if rng.random() < share:
                rows.append(
                    f"{meter};{time:%d.%m.%Y %H:%M};{rng.randint(1, 999) / 100}\r\n".replace(
                        ".", ","
                    ).replace(",", ".", 2)
                )
    return MAPPED, "Meter;Time;kWh\r\n" + "".join(rows)


def json_log(rng):
    names = HEADER.split(",")
    records = (dict(zip(names, line.split(","), strict=True)) for line in lines(0, 700).splitlines())
    return "", "".join(json.dumps(record | rng.choice([{}, {"note": "x"}])) + "\n" for record in records)


@pytest.mark.parametrize(
    ("make", "seed"),
    [
        (standard_log, 1),
        *(pytest.param(make, 1, marks=pytest.mark.long) for make in (local_log, json_log)),
        *(pytest.param(make, 2, marks=pytest.mark.long) for make in (standard_log, local_log)),
    ],
)
def test_any_cuts_give_what_reading_each_version_whole_gives(tmp_path, monkeypatch, make, seed):
    monkeypatch.setattr(appends, "WINDOW_BYTES", 3000)
    rng = random.Random(seed)
    settings, text = make(rng)
    data, path = text.encode(), LOG.replace("csv", "jsonl") if make is json_log else LOG
    cuts = sorted(rng.sample(range(len(data) * 2 // 3, len(data)), 7))
    cuts = [*(cut if n % 2 else data.index(b"\n", cut) + 1 for n, cut in enumerate(cuts)), len(data)]
    ours, whole = Site(tmp_path / "ours"), Site(tmp_path / "whole")
    read_alone = 0
    for cut in sorted(set(cuts)):
        for site in (ours, whole):
            site.write("hss.toml", settings)
            site.write(path, data[:cut])
        loaded = collect(ours, usage=False)["c"]
        with monkeypatch.context() as patch:
            patch.setattr(Deliveries, "extends", lambda *_: False)
            expected = collect(whole, usage=False)["c"]
        assert tables(ours) == tables(whole)
        assert (loaded.warnings, loaded.unreadable, loaded.held) == (
            expected.warnings,
            expected.unreadable,
            {},
        )
        read_alone += loaded.rows_read < expected.rows_read / 2
    assert read_alone >= 6
    rebuilt(ours)
    assert tables(ours) == tables(whole)


def test_later_lines_are_judged_with_the_dates_of_the_whole_file(site):
    site.write("hss.toml", MAPPED.replace('"infer"', '"1h"'))
    rows = (f"m{n};0{day}.02.2024 00:00;1\n" for day in (1, 2) for n in range(2000))
    append(site, "Meter;Time;kWh\n" + "".join(rows))
    collect(site, usage=False)
    append(site, "".join(f"m;02.{day}.2024 00:00;1\n" for day in range(13, 29)))
    with_dates = collect(site, usage=False)["c"]
    assert "reads two ways" in with_dates.unreadable[0]
    assert site.sql("SELECT count(*) FROM measurements") == [(4000,)]


class Unseekable(io.BytesIO):
    def seekable(self):
        return False


@pytest.mark.parametrize("stream", [io.BytesIO, Unseekable])
def test_every_content_reads_back_from_any_place(tmp_path, stream):
    rng, contents = random.Random(0), Contents(tmp_path / "content")
    data, last, versions = b"", None, {}
    for step in range(30):
        data = (data[1:] if step % 11 == 10 else data) + rng.randbytes(rng.choice([0, 1, 50, 100_000]))
        last = contents.put(stream(data), tmp_path / "incoming", last)
        assert last == (hashlib.sha256(data).hexdigest(), len(data))
        versions[last.sha256] = data
    for sha256, expected in versions.items():
        start = rng.randint(0, len(expected))
        assert contents.read(sha256).read() == expected
        assert contents.read(sha256, start).read() == expected[start:]
        assert contents.head(sha256) == expected[: 256 << 10]
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.zst")) < 3 * len(data)


def test_a_lost_beginning_is_named(site):
    for text in (f"{HEADER}\n{lines(0, 5)}", lines(5, 6)):
        append(site, text)
        collect(site, usage=False)
    kept = Deliveries(site.settings)
    first, second = kept.of("c")
    kept.record("c", withdraw=[first.id])
    kept.contents.file(first.sha256).unlink()
    assert first.sha256 in STORES[0].damage(kept.folder / "deliveries.sqlite")
    with pytest.raises(InputError, match=f"{first.sha256}.zst, is gone"):
        kept.read(second).read()


def test_versions_that_an_earlier_release_kept_whole_shrink_and_none_is_lost(site, monkeypatch):
    texts = [
        f"{HEADER}\n{lines(first, last)}" for first, last in ((0, 3000), (0, 3001), (0, 3002), (1, 3003))
    ]
    with monkeypatch.context() as patch:
        patch.setattr(Contents, "_link_to", lambda *_: None)
        for text in texts:
            site.write(LOG, text)
            collect(site, usage=False)
    kept, size, rows = Deliveries(site.settings), kept_bytes(site), tables(site)
    with closing(sqlite3.connect(kept.folder / "deliveries.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    assert [shrink_versions(site.settings), shrink_versions(site.settings)] == [2, 0]
    assert kept_bytes(site) == approx(size / 2, rel=0.05)
    assert [kept.read(delivery).read().decode() for delivery in kept.of("c")] == texts
    rebuilt(site)
    assert tables(site) == rows
