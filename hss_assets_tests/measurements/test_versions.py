"""What a new version of a file does to the rows of the earlier ones."""

from datetime import timedelta

import pytest

from hss_assets.measurements.store.comparison import FEW
from hss_assets_tests.measurements.collecting import HEADER, Read, at, collect, deliver, row, withdraw

DAY_MS = 86_400_000


def export(*days, meter="m", **changed):
    """A day's power is its number, unless it is given as `d3=7`."""
    dates = {n: (at("2023-12-31") + timedelta(n)).date() for n in days}
    return "".join(f"p,{meter},e,{dates[n]}T00:00Z,{DAY_MS},{changed.get(f'd{n}', abs(n))}\n" for n in days)


def span(first, last, **more):
    return export(*range(first, last + 1), **more)


def save(site, *versions, name="a.csv"):
    for lines in versions:
        site.write(f"measurements/c/{name}", f"{HEADER}\n{lines}")
        loaded = collect(site, usage=False)["c"]
    return loaded


def table(site):
    query = "select meter_id, start_at::date - date '2023-12-31', watts from measurements order by all"
    return site.sql(query)


def rows(lines):
    fields = [line.split(",") for line in lines.splitlines()]
    return sorted((f[1], (at(f[3][:10]) - at("2023-12-31")).days, float(f[5])) for f in fields)


def steady(*days, meter="m"):
    return export(*days, meter=meter, **{f"d{n}": 10 for n in days})


def dated(lines, year):
    return lines.replace("2024-", f"{year}-")


def each(meters, *days):
    return "".join(steady(*days, meter=name) for name in meters)


def by_day(meters, last):
    return "".join(each(meters, day) for day in range(1, last + 1))


WEEK = range(1, 8)
STORIES = {
    "only the weekends": ([span(1, 28), export(6, 7, 13, 14, 20, 21, 27, 28)], span(1, 28)),
    "stray first line deleted as the log grows": ([export(-3000) + span(1, 9), span(1, 12)], span(1, 12)),
    "only the corrected lines": (
        [span(1, 9), export(2, 3, 6, 7, d2=1, d3=1, d6=1, d7=1)],
        span(1, 9, d2=1, d3=1, d6=1, d7=1),
    ),
    "meter id corrected in two lines": ([span(1, 3) + span(4, 5, meter="typo"), span(1, 5)], span(1, 5)),
    "year corrected throughout": ([dated(span(1, 9), 2023), span(1, 9)], span(1, 9)),
    "year corrected in most lines": (
        [steady(1, 2) + dated(steady(*range(3, 8)), 2023), steady(*WEEK)],
        steady(*WEEK),
    ),
    "the same profile a month later": (
        [span(1, 31), "".join(export(n + 31, **{f"d{n + 31}": n}) for n in range(1, 30))],
        span(1, 31) + "".join(export(n + 31, **{f"d{n + 31}": n}) for n in range(1, 30)),
    ),
    "day corrected": ([steady(11, 12, 3, 14), steady(11, 12, 13, 14)], steady(11, 12, 13, 14)),
    "last day corrected": ([steady(11, 12, 13, 4), steady(11, 12, 13, 14)], steady(11, 12, 13, 14)),
    "oldest line overwritten": ([steady(*WEEK), steady(8, *WEEK[1:])], steady(*WEEK, 8)),
    "meter id corrected as the log grows at the top": (
        [export(4, 3, 2, 1, meter="typo"), export(5, 4, 3, 2, 1)],
        span(1, 5),
    ),
    "lines deleted as the log grows": ([span(1, 10), span(1, 6) + span(10, 11)], span(1, 6) + span(10, 11)),
    "first and last line deleted": ([span(1, 9), span(2, 8)], span(2, 8)),
    "window moves back for one meter": (
        [each("ab", *range(5, 15)), each("a", *range(1, 11)) + each("b", *range(5, 11))],
        each("a", *range(1, 15)) + each("b", *range(5, 15)),
    ),
    "earlier export with a stray date": ([span(11, 20), span(1, 10) + export(12)], span(1, 20)),
    "sparse window": ([steady(-300, 1, 2), steady(1, 2, 3)], steady(-300, 1, 2, 3)),
    "a known value unreadable in the next window": ([span(1, 10), span(3, 12, d6="ERR")], span(1, 12)),
    "a known value missing in the next window": ([span(1, 10), span(3, 12, d6=-9999)], span(1, 12)),
    "an export with no values": ([span(1, 3), span(1, 3, d1="", d2="", d3="")], span(1, 3)),
    "a revised export stalls": (
        [by_day("abcd", 10), by_day("abcd", 7).replace(",10\n", ",11\n", 1)],
        by_day("abcd", 10).replace(",10\n", ",11\n", 1),
    ),
    "a longer export stalls": (
        [each("ab", 1, 2), each("a", 1, 2, 3) + each("b", 1)],
        each("a", 1, 2, 3) + each("b", 1, 2),
    ),
    "first line deleted": ([span(1, 9), span(2, 9)], span(2, 9)),
    "block deleted": ([span(1, 30), span(1, 4) + span(25, 30)], span(1, 4) + span(25, 30)),
    "last line deleted as the log grows": (
        [span(1, 9), span(1, 8) + span(10, 12)],
        span(1, 8) + span(10, 12),
    ),
    "last day deleted for each meter": (
        ["".join(span(1, last, meter=name) for name in "abcdefg") for last in (4, 3)],
        "".join(span(1, 3, meter=name) for name in "abcdefg"),
    ),
    "earlier year corrected": ([span(1, 2) + export(-362).replace(",362", ",3"), span(1, 3)], span(1, 3)),
    "year corrected as the window moves": (
        [span(1, 4) + export(-360).replace(",360", ",5") + span(6, 8), span(3, 10)],
        span(1, 10),
    ),
    "meter id corrected": ([span(1, 5, meter="typo"), span(1, 5)], span(1, 5)),
    "window moves by a day": ([span(1, 9), span(2, 10)], span(1, 10)),
    "window with nothing new": ([span(1, 9), span(2, 10), span(3, 10)], span(1, 10)),
    "window with a silent meter": (
        [span(1, 5) + span(1, 5, meter="n"), span(2, 6) + span(2, 5, meter="n")],
        span(1, 6) + span(1, 5, meter="n"),
    ),
    "window moves back": ([span(10, 20), span(5, 18)], span(5, 20)),
    "a few days exported again": ([span(1, 20), span(8, 9, d8=80)], span(1, 20, d8=80)),
    "stray date within the last version": ([span(1, 10), export(2) + span(6, 15)], span(1, 15)),
    "months on both sides": ([span(1, 10), span(11, 20), span(1, 10) + span(21, 30)], span(1, 30)),
    "export of one of two meters": (
        [span(1, 4) + span(1, 4, meter="n"), span(1, 4, meter="n")],
        span(1, 4) + span(1, 4, meter="n"),
    ),
    "next window stalls": ([span(1, 20), span(3, 18), span(3, 22)], span(1, 22)),
    "only the header": ([span(1, 3), ""], span(1, 3)),
    "there and back": ([span(1, 3), span(1, 3, d2=20), span(1, 3)], span(1, 3)),
}


@pytest.mark.parametrize("story", STORIES)
def test_an_edit_corrects_a_window_adds_and_another_period_replaces_nothing(site, story):
    versions, expected = STORIES[story]
    assert save(site, *versions).held == {}
    assert table(site) == rows(expected)


@pytest.mark.parametrize(
    "cut",
    [
        span(1, 20 - FEW - 1),
        span(1, 8).replace("\n", "\r\n"),
        span(1, 20, d20=1234.5).removesuffix("34.5\n"),
    ],
    ids=["at a line's end", "saved anew", "within the last value"],
)
def test_a_beginning_of_the_last_version_is_held_and_leaves_no_trace(site, cut):
    whole = span(1, 20, d20=1234.5)
    (why,) = save(site, whole, cut).held.values()
    assert ("a.csv" in why, table(site)) == (True, rows(whole))
    assert (save(site, span(15, 22)).held, table(site)) == ({}, rows(span(1, 22)))


@pytest.mark.parametrize(
    ("whole", "part"),
    [
        (span(1, 300), span(1, 3) + span(298, 300)),
        (export(*range(30, 0, -1)), export(*range(23, 0, -1))),
        (each("abcd", *range(1, 11)), each("abcd", *WEEK)),
        (export(3, 2, 1, d1=1220), export(4, 3, 2, 1, d1=1220).removesuffix("0\n")),
    ],
    ids=["gutted", "newest first", "each meter's last days", "a known value cut"],
)
def test_other_large_losses_are_held_too(site, whole, part):
    assert (len(save(site, whole, part).held), table(site)) == (1, rows(whole))


def test_a_value_that_is_blanked_by_hand_goes(site):
    save(site, span(1, 3), span(1, 3, d2=""))
    assert table(site) == [("m", 1, 1), ("m", 2, None), ("m", 3, 3)]


@pytest.mark.parametrize("minutes", [60, 1440])
def test_a_corrected_zone_moves_every_row(site, minutes):
    for hours in (0, 1):
        first = at("2024-01-10") + timedelta(hours=hours)
        deliver(
            site, "c/a.csv", *(row(first + timedelta(minutes=n * minutes), minutes, kwh=n + 1) for n in WEEK)
        )
        collect(site, usage=False)
    assert site.sql("select count(*), sum(kwh) from measurements") == [(7, 35)]


@pytest.mark.parametrize(("kwh", "total"), [(3, 8), (5, 5)], ids=["another export", "a correction"])
def test_another_direction_replaces_only_the_same_figures(site, kwh, total):
    for line in (row(kwh=5, direction="import"), row(kwh=kwh, direction="export")):
        deliver(site, "c/a.csv", line)
        collect(site, usage=False)
    assert site.sql("select sum(kwh) from measurements") == [(total,)]


@pytest.mark.parametrize("counts", [(2, 4), (4, 3), (3, 2), (24, 1), (1, 24)], ids=str)
def test_the_same_day_at_another_resolution_replaces_the_old_rows(site, counts):
    for count in counts:
        minutes = 1440 // count
        starts = (at("2024-01-10") + timedelta(minutes=n * minutes) for n in range(count))
        deliver(site, "c/a.csv", *(row(start, minutes, kwh=count) for start in starts))
        collect(site, usage=False)
    assert site.sql("select kwh from measurements") == [(count,)] * count


def test_a_file_that_is_moved_onto_another_is_its_next_version(site):
    save(site, span(1, 3))
    save(site, span(1, 5), name="a.new.csv")
    (site.data / "measurements/c/a.new.csv").rename(site.data / "measurements/c/a.csv")
    collect(site, usage=False)
    save(site, span(1, 4))
    assert table(site) == rows(span(1, 4))


def test_equal_files_whose_name_gives_the_day_are_two(site):
    settings = 'start = "{file} {t}"\nduration = "1h"\ntime_zone = "UTC"\nvalues = [{ column = "kWh" }]'
    site.write("hss.toml", f"[measurements.collectors.c]\n{settings}")
    for day in ("2024-01-01", "2024-01-02"):
        site.write(f"measurements/c/{day}.csv", "t,kWh\n00:00,1\n")
        collect(site, usage=False)
        (site.data / f"measurements/c/{day}.csv").unlink()
    assert site.sql("select count(*) from measurements") == [(2,)]


@pytest.mark.parametrize(
    "above", [["1234.5"], ["1200", "1220", "1190"], ["1234.5", "1230", "1236.5"]], ids=str
)
def test_a_last_value_that_lacks_digits_is_rejected(above):
    lines = "".join(export(n, **{f"d{n}": value}) for n, value in enumerate([*above, 12], 1))
    assert len(Read(f"{HEADER}\n{lines.rstrip()}").rejected) == 1


@pytest.mark.parametrize("values", [["14.2", "11.7", "12.9", "9"], ["5200", "4100", "60"]], ids=str)
def test_a_low_last_value_with_no_line_end_is_whole(values):
    lines = "".join(export(n, **{f"d{n}": value}) for n, value in enumerate(values, 1))
    assert Read(f"{HEADER}\n{lines.rstrip()}")["watts"] == list(map(float, values))


def test_a_cut_last_line_is_never_stored(site):
    figures = {f"d{n}": 1230.5 + n for n in range(1, 6)}
    loaded = save(site, span(1, 5, **figures).removesuffix("35.5\n"))
    assert ("ends in the middle" in loaded.rejections[1], table(site)) == (True, rows(span(1, 4, **figures)))
    assert (save(site, span(1, 5, **figures).rstrip()).rejections, len(table(site))) == ([], 5)


def test_a_correction_outlasts_copies_renames_and_a_growing_original(site):
    save(site, span(1, 2, d1=900))
    save(site, export(1), name="fixed.csv")
    save(site, span(1, 2, d1=900), name="copy.csv")
    assert table(site) == rows(span(1, 2))
    (site.data / "measurements/c/a.csv").rename(site.data / "measurements/c/log.csv")
    collect(site, usage=False)
    save(site, span(1, 4, d1=900), span(1, 3, d1=900), name="log.csv")
    assert table(site) == rows(span(1, 3))
    withdraw(site, "c", "fixed.csv")
    assert table(site) == rows(span(1, 3, d1=900))


def test_files_that_come_together_and_disagree_go_by_name_and_are_named(site):
    site.write("measurements/c/10.csv", f"{HEADER}\n{export(1, d1=10)}")
    (warning,) = save(site, export(1, d1=9), name="9.csv").warnings
    assert (table(site), warning.startswith("9.csv and 10.csv")) == ([("m", 1, 10)], True)
