"""A building that a box imports has the figures that it has in the whole country."""

import shutil

import pytest

from hss_assets.city.database import importing
from hss_assets.city.features.extraction import extract_features
from hss_assets.city.readers.import_options import Box
from hss_assets.reconcile.withdrawal import plan_withdrawal, withdraw
from hss_assets_tests.city.files import EAST, NORTH, block
from hss_assets_tests.city_features.test_real_files import real_town


def around(x):
    return Box(EAST + x, NORTH, EAST + x + 10, NORTH + 8, "on_tile")


def party_walls(town, **asked):
    town.update(**asked)
    town.step("city_features", extract_features)
    return town.column("area_party_wall")


@pytest.fixture
def terrace(town):
    town.put("west.gml", {"A": block(0), "B": block(10)})
    town.put("east.gml", {"C": block(20, height=3), "D": block(30)}, dataset="b")
    return town


def test_a_house_in_delft_alone_in_its_box_has_its_party_walls(site, c2t):
    real_town(site, "netherlands", "nl-3dbag-delft.city.jsonl")
    box = "-bbox", "85398,447015,85399,447017", "-bbox-mode", "on_tile"
    assert c2t("-import-data", *box, "-extract-features", COUNTRY="netherlands")[0] == 0
    theirs = "(attributes->>'b3_opp_scheidingsmuur')::DOUBLE"
    query = f"SELECT area_party_wall, {theirs} FROM buildings FULL JOIN building_features USING (object_id)"
    assert site.sql(query) == [(123.55, pytest.approx(123.55, abs=0.05))]


def test_neighbours_in_any_dataset_count_and_are_not_imported(terrace):
    assert party_walls(terrace, box=around(10)) == {"B": 48 + 24}
    assert list(terrace.heights()) == ["B"]
    terrace.pack()
    assert party_walls(terrace, box=around(20)) == {"B": 72, "C": 48}
    assert terrace.extract().computed == 2


def test_neighbours_outlive_their_files_until_those_are_pruned(terrace):
    party_walls(terrace, box=around(10))
    (terrace.site.data / "lod2/germany/b/gml/east.gml").unlink()
    shutil.rmtree(terrace.site.settings.derived)
    assert party_walls(terrace, box=around(10)) == {"B": 72}
    assert party_walls(terrace, box=around(10), prune=True) == {"B": 48}


def test_a_corrected_neighbour_is_followed(terrace):
    party_walls(terrace, box=around(10))
    terrace.put("east.gml", {"C": block(20, height=5), "D": block(30)}, dataset="b")
    assert party_walls(terrace, box=around(10)) == {"B": 48 + 40}


def test_a_neighbour_that_is_imported_far_away_leaves_the_wall_free(terrace, monkeypatch):
    """Even if the import is killed before it takes that building out of the neighbours."""
    assert party_walls(terrace, box=around(10)) == {"B": 72}
    terrace.put("far.gml", {"C": block(5000)}, dataset="c")
    monkeypatch.setattr(importing, "update_neighbours", lambda *_: None)
    assert party_walls(terrace, box=around(5000)) == {"B": 48, "C": 0}


def test_a_withdrawn_dataset_gives_no_neighbours(terrace):
    party_walls(terrace, box=around(10))
    party_walls(terrace, box=around(30))
    stages = terrace.site.stages("city")
    for step in plan_withdrawal(stages, stages[0], "lod2/germany/b", None):
        withdraw(step)
    assert party_walls(terrace, box=around(10)) == {"B": 48}
