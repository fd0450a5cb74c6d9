from contextlib import closing

import pytest

from hss_assets.errors import InputError, OutageError
from hss_assets_tests.city.files import block
from hss_assets_tests.city_features.towns import pylovo_file, pylovo_tables, pylovo_variables, way
from hss_assets_tests.support.servers import free_port

HOUSES = {name: block(20 * index) for index, name in enumerate("ABCDEF")}
WAYS = {
    "res": {"1": way(0, 0, 4), "2": way(4, 0, 6), "3": way(24, 0), "5": way(66, 0), "6": way(75, -5, 40, 20)},
    "oth": {"30": way(20, 0), "4": way(40, 0)},
}
LINKS = [
    ("A", 1, "2", "res", 1),
    ("A", 4, "1", "res", 1),
    ("B", 1, "3", "res", 0.6),
    ("B", 4, "30", "oth", 1),
    ("C", 1, "4", "oth", 1),
    ("D", 2, None, None, None),
    ("E", 1, "6", "res", 1),
    ("F", 1, "6", "res", 1),
]


@pytest.fixture
def built(town):
    town.put("t.gml", HOUSES)
    town.extract()
    return town


def test_links_from_a_geopackage_follow_it_and_the_footprints(built):
    built.site.variables["HSS_CITY_PYLOVO_GEOPACKAGE"] = "pylovo.gpkg"
    pylovo_file(built.site.data / "pylovo.gpkg", **WAYS)
    assert (built.link().linked_now, built.links()) == (6, LINKS)
    assert built.link().linked_now == 0

    built.put("t.gml", {"A": HOUSES["A"], "D": block(66), "E": block(80, height=9)})
    built.extract()
    assert (built.link().linked_now, built.links()) == (1, [*LINKS[:2], ("D", 1, "5", "res", 1), LINKS[6]])

    pylovo_file(built.site.data / "pylovo.gpkg", res={}, oth={})
    assert built.site.status("city")["city_links", "germany"].due
    assert "Check that it covers this area" in built.link().notes[0]
    assert {link[1] for link in built.links()} == {2}


def test_a_porch_that_lies_wholly_within_does_not_beat_the_houses_own_way(built):
    built.site.variables["HSS_CITY_PYLOVO_GEOPACKAGE"] = "pylovo.gpkg"
    pylovo_file(built.site.data / "pylovo.gpkg", res={"porch": way(1, 1, 2, 2), "own": way(0.02, 0)}, oth={})
    built.link()
    assert built.links()[:2] == [("A", 1, "own", "res", 0.998), ("A", 4, "porch", "res", 1)]


def test_links_from_postgis_outlast_an_outage_and_are_redone_on_request(built, postgres):
    variables = pylovo_variables(postgres, **WAYS)
    built.site.variables |= variables
    built.link()
    assert built.links() == LINKS
    pylovo_tables(postgres, variables["PYLOVO_FDW_DBNAME"], oth={})
    assert (built.link().linked_now, built.link(relink=True).linked_now) == (0, 6)
    links = built.links()
    assert ("C", 2, None, None, None) in links

    built.site.variables["PYLOVO_SCHEMA"] = "elsewhere"
    with pytest.raises(OutageError, match="schema elsewhere has no table res"):
        built.link()
    built.site.variables |= {"PYLOVO_FDW_PORT": str(free_port()), "PYLOVO_FDW_PASSWORD": "hunter2"}
    with pytest.raises(OutageError, match="refused") as caught:
        built.link()
    assert "hunter2" not in str(caught.value) and built.links() == links


def test_c2ts_own_database_is_tried_when_nothing_names_pylovo(built, postgres, db_variables):
    assert not built.site.status("city")["city_links", "germany"].due
    built.site.variables |= db_variables
    assert "No PyLovo is configured" in built.link().notes[0]
    database = f"{db_variables['DB_NAME']}_de"
    with closing(postgres.connect()) as connection:
        connection.cursor().execute(f"CREATE DATABASE {database}")
    pylovo_tables(postgres, database, **WAYS)
    assert (built.link().notes, built.links()) == ([], LINKS)


def test_a_geopackage_that_is_not_pylovos_is_refused(built):
    built.site.variables["HSS_CITY_PYLOVO_GEOPACKAGE"] = "pylovo.gpkg"
    pylovo_file(built.site.data / "pylovo.gpkg", res={})
    with pytest.raises(InputError, match="no layer oth"):
        built.link()
    built.site.write("pylovo.gpkg", "text")
    with pytest.raises(InputError, match="not a readable GeoPackage"):
        built.link()
