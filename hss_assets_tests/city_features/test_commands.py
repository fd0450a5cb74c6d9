from contextlib import closing

import pytest

from hss_assets_tests.city.files import block
from hss_assets_tests.city_features.towns import pylovo_tables, pylovo_variables, way


def test_from_an_import_to_links_and_back(unasked, c2t, postgres):
    unasked.put("t.gml", {"A": block(), "B": block(20), "C": block(40)})
    assert "-import-data` first" in c2t("-extract-features")[1]
    assert (c2t("-import-data")[0], unasked.features()) == (0, {})
    assert "2 buildings have features" in c2t("-extract-features", BUILDING_LIMIT=2)[1]
    assert "3 buildings have features" in c2t("-extract-features", STOREY_HEIGHT=2)[1]
    assert not unasked.site.status("city")["city_features", "germany"].due
    assert set(unasked.column("full_storeys").values()) == {3}

    code, said = c2t("-link-pylovo")
    assert code == 0 and "No PyLovo is configured" in said
    pylovo = pylovo_variables(postgres, res={"1": way(0, 0)}, oth={})
    assert c2t("-link-pylovo", **pylovo)[1].endswith("1 a link.\n")
    pylovo_tables(postgres, pylovo["PYLOVO_FDW_DBNAME"], oth={"2": way(20, 0)})
    assert c2t("-link-pylovo", "-relink", **pylovo)[1].endswith("2 a link.\n")

    unasked.put("t.gml", {"A": block(height=12)})
    assert c2t("-import-data")[0] == 0
    assert (unasked.column("max_height"), len(unasked.links())) == ({"A": 12}, 1)

    assert c2t("-reset-city2tabula")[0] == 0
    assert (unasked.site.sync("city"), unasked.features(), unasked.links()) == ({}, {}, [])
    assert list(unasked.heights()) == ["A"]


def test_relink_alone_is_an_error(c2t, capsys):
    with pytest.raises(SystemExit):
        c2t("-relink")
    assert "-relink goes with -link-pylovo" in capsys.readouterr().err


def test_one_command_imports_measures_links_and_fills_postgis(unasked, c2t, postgres, db_variables):
    unasked.put("t.gml", {"A": block()})
    variables = db_variables | pylovo_variables(postgres, res={"1": way(0, 0)}, oth={})
    assert (
        c2t("-create-db", "-extract-features", "-link-pylovo", HSS_CITY_POSTGIS="true", **variables)[0] == 0
    )
    with (
        closing(postgres.connect(f"{db_variables['DB_NAME']}_de")) as connection,
        connection.cursor() as cursor,
    ):
        cursor.execute(
            "SELECT osm_id, footprint_area FROM city2tabula.lod2_building, city2tabula.building_link"
        )
        assert cursor.fetchall() == [("1", 80)]
