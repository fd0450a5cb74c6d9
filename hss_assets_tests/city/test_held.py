import gzip
import json
import shutil

import pytest

from hss_assets.city.readers.import_options import Box
from hss_assets.cli.main import main
from hss_assets.errors import InputError
from hss_assets_tests.city.driving import City
from hss_assets_tests.city.files import EAST, NORTH, block, sequence
from hss_assets_tests.support import needs

DATASET = ("city_dataset", "lod2/germany/a")


def street(numbers, prefix="h", height=3, y=0):
    """The ids do not sort as the lines do."""
    return {f"{prefix}{n * 7 % 41}": block(x=20 * n, y=y, height=height) for n in numbers}


FORTY = range(40)
HELD = {
    "the last line": ("t.jsonl", street(range(39)), 39),
    "all but the header": ("t.jsonl", {}, 0),
    "a sequence called .json": ("t.json", street(range(38)), 38),
    "a new edition that stalled": ("t.jsonl", street(range(30), height=4), 30),
    "a new edition a little short": ("t.jsonl", street(range(32), height=4), 32),
    "one two short, with a demolition": ("t.jsonl", street(range(1, 38), height=4), 37),
    "one with new ids a little short": ("t.jsonl", street(range(37), "new"), 37),
    "one with new ids that stalled": ("t.jsonl", street(range(20), "new"), 20),
    "an export that ended early": ("t.gml", street(range(30)), 30),
    "an export with a filter left on": ("t.gml", street(range(1, 40, 2)), 20),
    "an empty export": ("t.gml", {}, 0),
    "another tile under its name": ("t.gml", street(FORTY, "other", y=1000), 40),
}
APPLIED = {
    "a demolition": ("t.jsonl", street([*range(5), *range(6, 40)])),
    "the last of a document": ("t.gml", street(range(39))),
    "a correction that also drops the last": ("t.jsonl", street(range(39), height=4)),
    "the last replaced by another": ("t.jsonl", street([*range(39), 40])),
    "new ids": ("t.jsonl", street(FORTY, "new")),
    "another order": ("t.jsonl", street(FORTY[::-1])),
}


@pytest.mark.parametrize(("name", "shapes", "left"), HELD.values(), ids=HELD)
def test_a_loss_that_looks_like_an_accident_is_held_until_it_is_accepted(city, name, shapes, left):
    city.put(name, street(FORTY))
    city.update()
    city.put(name, shapes)
    city.put("other.gml", {"X": block(y=-100)})
    city.update()
    assert (city.site.status("city")[DATASET].state, set(city.heights())) == ("held", {*street(FORTY), "X"})
    assert city.update(accept=True).buildings == left + 1


@pytest.mark.parametrize(("name", "shapes"), APPLIED.values(), ids=APPLIED)
def test_an_ordinary_correction_is_applied(city, name, shapes):
    city.put(name, street(FORTY))
    city.update()
    city.put(name, shapes)
    city.update()
    assert (city.errors, set(city.heights())) == ([], set(shapes))


def test_a_file_that_is_split_loses_nothing(city):
    city.put("t.jsonl", street(FORTY))
    city.update()
    city.put("t.jsonl", street(range(20)))
    city.put("u.jsonl", street(range(20, 40)))
    assert (city.update().buildings, city.errors) == (40, [])


def test_a_hold_needs_no_derived_file_and_ends_with_the_whole_file(city):
    city.put("t.jsonl.gz", gzip.compress(sequence(street(range(3))).encode()))
    city.update()
    shutil.rmtree(city.site.settings.derived)
    city.put("t.jsonl.gz", gzip.compress(sequence(street(range(2))).encode()))
    assert (city.update().buildings, len(city.errors)) == (3, 1)
    city.put("t.jsonl.gz", gzip.compress(sequence(street(range(4))).encode()))
    assert (city.update().buildings, city.errors) == (4, [])


def test_accepting_one_cut_does_not_accept_the_next(city):
    for count in (4, 3):
        city.put("t.jsonl", street(range(count)))
        city.update(accept=True)
    city.put("t.jsonl", street(range(2)))
    assert city.update().buildings == 3


def test_a_box_does_not_let_a_cut_file_through(city):
    everywhere = Box(EAST - 50, NORTH - 50, EAST + 500, NORTH + 50)
    city.site.write("hss.toml", "[city]\non_request = true")
    city.put("t.jsonl", street(range(3)))
    city.update(box=everywhere)
    city.put("t.jsonl", street(range(2)))
    with pytest.raises(InputError, match="hss accept city lod2/germany/a"):
        city.update(box=everywhere)
    assert (len(city.rows()), city.accept(), city.update(box=everywhere).buildings) == (3, True, 2)


def test_delft_cut_at_the_end_of_a_line_by_the_commands(site, monkeypatch, capsys):
    lines = needs.shared("data/city/nl-3dbag-delft-10.city.jsonl").read_bytes().splitlines(keepends=True)
    city = City(site, "netherlands")
    monkeypatch.setattr("hss_assets.sync.running.show_logs", lambda: None)
    for name, value in (site.variables | {"HSS_WORKERS": "1"}).items():
        monkeypatch.setenv(name, value)

    def hss(*arguments):
        capsys.readouterr()
        return main(["--data", str(site.data), *arguments]), capsys.readouterr().out

    city.put("delft.city.jsonl", b"".join(lines))
    city.update()
    city.put("delft.city.jsonl", b"".join(lines[:7]))
    assert (hss("sync")[0], len(city.rows())) == (1, 10)
    (held,) = [p for p in json.loads(hss("status", "--json")[1])["partitions"] if p["state"] == "held"]
    assert "delft.city.jsonl ends earlier than it did" in held["error"]
    assert "4 of its 10 buildings" in held["error"]
    assert (hss("accept", "city", held["partition"], "--yes")[0], len(city.rows())) == (0, 6)
