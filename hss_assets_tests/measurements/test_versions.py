"""What a new version of a file does to the rows of the earlier ones."""

from datetime import timedelta

import pytest

from hss_assets.measurements.store.comparison import FEW
from hss_assets_tests.measurements.collecting import HEADER, at, collect, withdraw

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


STORIES = {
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
