from contextlib import closing

import httpx
import pytest

from hss_assets.city.api.runs import find_run
from hss_assets_tests.city.files import block
from hss_assets_tests.city_features.towns import TABULA, degrees, pylovo_variables, way
from hss_assets_tests.support.daemon import hss_up
from hss_assets_tests.support.waiting import until


@pytest.mark.long
def test_a_region_outlives_a_killed_daemon_is_published_and_follows_its_files(
    unasked, postgres, db_variables
):
    site = unasked.site
    site.variables |= db_variables | pylovo_variables(postgres, res={"1": way(0, 0), "2": way(20, 0)}, oth={})
    site.variables |= {"HSS_CITY_POSTGIS": "true"}
    site.write("tabula/germany.csv", TABULA)
    site.write("hss.toml", "[city.datasets.a-lod2]\nheight_offset = 0\n")
    unasked.put("t.gml", {"A": block(), "far": block(500)})
    with hss_up(site) as up:
        asked = {"country": "germany", **degrees(-5, -5, 45, 15)}
        run_id = httpx.post(f"{up.url}/api/v1/runs", json=asked, timeout=180).json()["run_id"]
        up.freeze_run("city_features", "germany")
    assert find_run(site.settings, run_id).stage == "extract_features"

    def mirrored():
        with closing(postgres.connect(f"{db_variables['DB_NAME']}_de")) as connection:
            cursor = connection.cursor()
            cursor.execute(
                "SELECT object_id, max_height, osm_id FROM city2tabula.lod2_building "
                "LEFT JOIN city2tabula.building_link USING (object_id) ORDER BY 1"
            )
            return cursor.fetchall()

    with hss_up(site) as up, httpx.Client(base_url=up.url, timeout=180) as client:

        def tileset():
            reply = client.get("/files/city-germany-lod2/tileset.json")
            return reply.is_success and reply.text

        until(lambda: find_run(site.settings, run_id).is_finished, "the region", 400)
        assert client.get(f"/api/v1/runs/{run_id}").json()["status"] == "completed"
        assert mirrored() == [("A", 6, "1")]
        first = until(tileset, "the Publication", 400)

        unasked.put("t.gml", {"A": block(height=9), "B": block(20), "far": block(500)})
        until(lambda: mirrored() == [("A", 9, "1"), ("B", 6, "2")], "the corrected tile", 400)
        until(lambda: tileset() != first, "the new Publication", 400)
        assert up.stop() == (0, [])
