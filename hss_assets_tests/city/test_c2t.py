import json
import logging

import dagster as dg
import pytest

from hss_assets.cli.c2t_options import configure_logs, parse_flags
from hss_assets.demo import city as demo
from hss_assets.runtime.instance import open_instance
from hss_assets_tests.city.driving import City, areas, volume
from hss_assets_tests.city.files import EAST, NORTH, block, gml

TWO = {"A": block(), "B": block(x=100)}
AROUND_A = f"{EAST - 5},{NORTH - 5},{EAST + 20},{NORTH + 20}"


def test_gos_spellings_of_flags():
    flags = parse_flags(
        ["--import-data=true", "-prune=false", "-bbox", "-3.7,40,-3.6,41,4326", "-bbox-mode=contains"]
    )
    assert (flags.imports, flags.prune, flags.bbox, flags.bbox_mode) == (
        True,
        False,
        "-3.7,40,-3.6,41,4326",
        "contains",
    )
    for wrong in ([], ["-reset"], ["-bbox", "1,2,3,4", "-prune"], ["-import-data", "-bbox"]):
        with pytest.raises(SystemExit, match="2"):
            parse_flags(wrong)


def test_version_needs_no_country(c2t):
    assert c2t("-v", COUNTRY="") == c2t("-version")
    assert c2t("-v")[1].startswith("c2t ")


def test_wrong_variables_are_named(c2t):
    assert c2t("-import-data", COUNTRY="")[1].startswith("c2t: COUNTRY is not set")
    assert "[city.countries.atlantis]" in c2t("-import-data", COUNTRY="Atlantis")[1]
    assert c2t("-import-data", IMPORT_LIMIT="ten") == (
        1,
        'c2t: IMPORT_LIMIT must be a whole number, not "ten".\n',
    )


def test_dotenv_wins_over_the_shell_and_the_databases_variables_are_harmless(site, c2t):
    (site.data.parent / ".env").write_text(
        '\ufeffexport COUNTRY="United Kingdom"\r\nDB_NAME=x\r\nIMPORT_LIMIT=\r\n'
    )
    code, said = c2t("-import-data", IMPORT_LIMIT="ten")
    assert (code, said.splitlines()[-1]) == (0, "united_kingdom: nothing to import.")


def test_logs_as_json(monkeypatch, capsys):
    logger = logging.getLogger("hss_assets")
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler()])
    configure_logs({"LOG_FORMAT": "json", "LOG_LEVEL": "warn"})
    logger.info("quiet")
    logger.warning("loud")
    logger.setLevel(logging.INFO)
    assert json.loads(capsys.readouterr().err)["msg"] == "loud"


def test_the_demo_block_through_a_cron_line_shows_in_dagster(city, c2t, history_on_disk):
    demo.write(city.site.data)
    code, said = c2t("-create-db")
    assert (code, "warning" in said, said.splitlines()[-1]) == (
        0,
        False,
        "germany: 17 buildings from 2 files.",
    )
    assert (c2t("-import-data"), city.site.sync("city")) == ((0, "germany: nothing changed.\n"), {})
    assert c2t("-import-data", "-bbox", AROUND_A) == (0, "germany: nothing changed.\n")
    with open_instance(city.site.settings) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey(["city", "database"]))
    metadata = event.asset_materialization.metadata
    assert (metadata["added"].value, "data:image/png" in metadata["map"].value) == (17, True)
    terraced = next(row for row in city.rows() if row["object_id"] == "DEMO_south_02")
    assert (volume(terraced), areas(terraced)["Ground"]) == (pytest.approx(6.5 * 10 * (6.2 + 4.2 / 2)), 65)
    assert all(volume(row) > 30 for row in city.rows())


def test_an_invalid_folder_fails_every_run_of_its_country_alone(city, c2t):
    city.put("t.gml", TWO)
    City(city.site, "denmark").put("t.gml", TWO)
    city.site.write("lod2/germany/b/gml/t.gml", gml(TWO))
    for _ in range(2):
        code, said = c2t("-import-data")
        assert (code, said.count("lod2/germany/b/attribution.json is missing")) == (1, 1)
        assert "lod2/germany/b/attribution.json" in city.site.sync("city")["city", "germany"]
    assert city.site.sql("SELECT DISTINCT country FROM buildings") == [("denmark",)]
    assert c2t("-reset-db", COUNTRY="germany")[0] == 1
    (city.site.data / "lod2/germany/b").rename(city.site.data / "lod2/germany/.b")
    assert (c2t("-import-data")[0], len(city.rows())) == (0, 2)


def test_a_bad_file_fails_every_run_and_the_good_ones_are_imported(city, c2t):
    city.put("good.gml", TWO)
    city.put("bad.gml", gml(TWO)[:900])
    for flag in ("-import-data", "-import-data", "-reset-db"):
        code, said = c2t(flag)
        assert (code, "gml/bad.gml, line 5" in said, len(city.rows())) == (1, True, 2)


def test_a_country_on_request_waits_for_c2t(city, c2t):
    city.site.write("hss.toml", "[city.countries.germany]\non_request = true")
    city.put("t.gml", TWO)
    assert city.site.sync("city") == {}
    assert c2t("-import-data", "-bbox", "1,2,3,4,99999")[0] == 1
    assert c2t("-import-data", "-bbox", AROUND_A)[0] == 0
    city.put("t.gml", {**TWO, "C": block(y=10)})
    city.site.sync("city")
    assert set(city.heights()) == {"A"}
    assert (c2t("-import-data")[0], set(city.heights())) == (0, {"A", "B", "C"})


def test_a_limit_holds_for_c2t_alone_and_is_never_skipped(city, c2t):
    city.put("t.gml", TWO)
    for _ in range(2):
        code, said = c2t("-import-data", IMPORT_LIMIT=1)
        assert (code, "running" in said, len(city.rows())) == (0, True, 1)
    city.site.variables["IMPORT_LIMIT"] = "1"
    city.site.sync("city")
    assert len(city.rows()) == 2


def test_sync_attribution_imports_nothing_and_prune_reports_its_count(city, c2t):
    tile = city.put("t.gml", TWO)
    city.update()
    tile.unlink()
    city.put("u.gml", {"C": block(y=50)})
    city.credit(credit="New")
    assert c2t("-sync-attribution")[0] == 0
    assert (city.site.sql("SELECT credit FROM dataset_attribution"), set(city.heights())) == (
        [("New",)],
        {"A", "B"},
    )
    assert "1 added, 0 updated, 2 removed" in c2t("-import-data", "-prune")[1]


def test_citydb_srid_is_remembered_for_the_sensor_and_changed_by_a_reset(city, c2t):
    city.put("t.gml", gml(TWO, crs="EPSG:25833"))
    assert c2t("-import-data")[0] == 1
    assert (c2t("-import-data", CITYDB_SRID=25833)[0], city.site.sync("city")) == (0, {})
    city.put("t.gml", gml({"C": block()}))
    code, said = c2t("-import-data", CITYDB_SRID=25832)
    assert (code, "-reset-db" in said, set(city.heights())) == (1, True, {"A", "B"})
    assert c2t("-reset-db", CITYDB_SRID=25832)[0] == 0
    assert city.site.sql("SELECT object_id, srid FROM buildings") == [("C", 25832)]
