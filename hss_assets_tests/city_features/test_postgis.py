import pytest

from hss_assets.errors import OutageError
from hss_assets_tests.city import files
from hss_assets_tests.city.files import block
from hss_assets_tests.city_features.towns import TABULA, gable, house, pylovo_file, way

ODD = 'B "x", \\ {y};\' --'


def test_the_variables_alone_write_nothing(town, db_variables):
    town.site.variables |= db_variables
    town.put("t.gml", {"A": block()})
    town.extract()
    assert ("city_postgis", "germany") not in town.site.status("city")


def test_a_table_of_an_earlier_version_gains_the_new_columns(town, db_variables, ask):
    town.site.variables |= db_variables | {"HSS_CITY_POSTGIS": "true"}
    town.put("t.gml", files.document(house("A", block(), storeysAboveGround=2)))
    town.extract()
    town.mirror()
    ask("ALTER TABLE city2tabula.lod2_building DROP stated_storeys")
    ask("UPDATE city2tabula.lod2_building SET hss_version = 'earlier'")
    town.mirror()
    assert ask("SELECT stated_storeys FROM city2tabula.lod2_building") == [(2,)]


def test_c2ts_tables_follow_the_features(town, db_variables, ask):
    town.site.variables |= db_variables | {"HSS_CITY_POSTGIS": "true", "HSS_CITY_PYLOVO_GEOPACKAGE": "p.gpkg"}
    town.site.write("tabula/germany.csv", TABULA)
    pylovo_file(town.site.data / "p.gpkg", res={"7": way(0, 0)}, oth={})
    town.put("t.json", files.cityjson({"A": gable(), ODD: block(10), "C": block(50)}))
    town.extract()
    town.link()
    town.mirror()
    joined = """
        SELECT b.country_code, l.osm_id, a.credit, b.attached_neighbour_id, b.min_height_unit, b.flags,
            ST_Area(b.building_footprint_geom), ST_SRID(l.geom), b.tabula_variant_code LIKE 'DE.%', b.comment
        FROM city2tabula.lod2_building b JOIN city2tabula.building_link l USING (object_id, country_code)
        JOIN city2tabula.dataset_attribution a USING (dataset_id) WHERE object_id = 'A'
    """
    assert ask(joined) == [("DE", "7", "© Survey office", [ODD], "m", [], 80, 25832, True, None)]
    assert ask("SELECT attached_neighbour_id FROM city2tabula.lod2_building WHERE object_id = 'C'") == [([],)]
    shared = """
        SELECT neighbour_object_id, surface_area, ST_ZMax(geom), ST_SRID(geom) FROM city2tabula.lod2_surface
        WHERE is_party_wall AND building_object_id = 'A'
    """
    assert ask(shared) == [(ODD, 48, 6, 25832)]
    assert not any(town.mirror().values())

    town.put("t.json", files.cityjson({"A": gable(), "C": block(50)}))
    town.credit(credit="New")
    town.extract()
    town.link()
    written = {name: count for name, count in town.mirror().items() if count}
    assert written == {"lod2_building": 1, "lod2_surface": 7, "dataset_attribution": 1}
    ours = town.site.sql("SELECT id::VARCHAR, surface_area FROM surfaces ORDER BY 1")
    assert ask("SELECT id::text, surface_area FROM city2tabula.lod2_surface ORDER BY 1") == ours
    assert ask("SELECT object_id FROM city2tabula.building_link ORDER BY 1") == [("A",), ("C",)]

    ask("DROP TABLE city2tabula.lod2_surface")
    assert town.mirror()["lod2_surface"] == len(ours)


def test_a_table_that_hss_did_not_create_is_left_alone(town, db_variables, ask):
    town.site.variables |= db_variables | {"HSS_CITY_POSTGIS": "true"}
    ask(f"CREATE DATABASE {db_variables['DB_NAME']}_de", "postgres")
    ask("CREATE SCHEMA city2tabula; CREATE TABLE city2tabula.lod2_surface AS SELECT 'theirs' AS id")
    town.put("t.gml", {"A": block()})
    town.extract()
    with pytest.raises(OutageError, match=r"city2tabula\.lod2_surface that hss did not create"):
        town.mirror()
    assert ask("SELECT * FROM city2tabula.lod2_surface") == [("theirs",)]
    assert ask("SELECT tablename FROM pg_tables WHERE schemaname = 'city2tabula'") == [("lod2_surface",)]
