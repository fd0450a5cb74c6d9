import json

import pytest

from hss_assets_tests.city.driving import City
from hss_assets_tests.city.files import block, building, document, part, surfaces


@pytest.mark.parametrize("view", ["buildings", "building_parts", "building_faces", "dataset_attribution"])
def test_a_view_is_empty_before_any_import(site, view):
    assert site.sql(f"SELECT country FROM {view}") == []


def test_the_views_span_countries(site):
    body = "<bldg:function>1000</bldg:function>" + part(
        "P", f"<bldg:roofType>3100</bldg:roofType>{surfaces(block())}"
    )
    for country in ("germany", "denmark"):
        city = City(site, country)
        city.put("t.gml", document(building("B", body)))
        city.update()
    columns = "country, lod, dataset_id, object_id, source_file, attributes, footprint"
    query = f"SELECT {columns} FROM buildings ORDER BY 1"
    rows = json.loads(site.hss("sql", query, "--format", "json").stdout)
    assert [(row["country"], row["lod"], row["source_file"]) for row in rows] == [
        ("denmark", 2, "lod2/denmark/a/gml/t.gml"),
        ("germany", 2, "lod2/germany/a/gml/t.gml"),
    ]
    assert rows[0]["footprint"].startswith("MULTIPOLYGON (((5000")
    assert site.sql("SELECT DISTINCT attributes->>'function', face_count FROM buildings") == [("1000", 6)]
    assert site.sql(
        "SELECT part_id, p.attributes->>'roofType', count(*) FROM building_parts p "
        "JOIN building_faces f USING (country, lod, object_id, part) WHERE f.type = 'WallSurface' GROUP "
        "BY ALL"
    ) == [("P", "3100", 8)]
