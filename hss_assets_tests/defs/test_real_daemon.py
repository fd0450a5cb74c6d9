"""What only the real daemon can show: sensors, the queue, the UI's launches. All share one `hss up`."""

import json
import re
import shutil

import dagster as dg
import httpx
import pytest

from hss_assets.demo.buildings import office, pump_house, pump_plant
from hss_assets.runtime.instance import open_instance
from hss_assets_tests.support.daemon import hss_up
from hss_assets_tests.support.dagster_ui import add_run
from hss_assets_tests.support.site import Site
from hss_assets_tests.support.waiting import until

BIM_ASSETS = ["bim/inbox_group", "bim/tileset", "bim/geopackage", "bim/archive"]
SECOND = "Hall 2, é"
SENSOR = """{ sensorOrError(sensorSelector: {
    repositoryLocationName: "hss", repositoryName: "__repository__", sensorName: "%s_sensor"
}) { ... on Sensor { sensorState { %s } } } }"""


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("up") / "data")
    site.variables["HSS_SETTLE_SECONDS"] = "1"
    with open_instance(site.settings) as instance:
        theirs = add_run(instance, "__ASSET_JOB", dg.DagsterRunStatus.STARTED, "hss", ["bim/costs"])
    with hss_up(site) as running:
        running.their_run = theirs.run_id
        for group in ("plant", SECOND):
            pump_plant().write(site.data / "inbox" / group / "plant.ifc")
        at_rest(running)
        yield running


def at_rest(up):
    def quiet():
        states = up.site.status("bim", "publish")
        if {status.state for status in states.values()} != {"fresh"}:
            return False
        runs = [status for _, name in states for status in up.runs(name, "bim", "publish", "__ASSET_JOB")]
        return set(runs) <= {"SUCCESS", "FAILURE"}

    until(quiet, "everything to be built")


def sensor_state(up, flow, fields):
    return up.ask(SENSOR % (flow, fields))["sensorState"]


def files_in(up, group):
    return {row[0] for row in up.site.sql(f"SELECT source_file FROM elements WHERE group_name = '{group}'")}


def archives(up):
    return {file.name: file.stat().st_mtime_ns for file in (up.site.data / "outbox").iterdir()}


def test_a_dropped_model_is_built_and_published_once_and_another_group_is_left_alone(up):
    before = archives(up)
    assert sorted(before) == [f"{SECOND}.zip", "plant.zip"]
    assert up.runs("plant", "bim", "publish") == ["SUCCESS", "SUCCESS"]
    assert httpx.get(f"{up.url}/files/plant/tileset.json").json()["asset"]["version"] == "1.1"

    pump_house().write(up.site.data / "inbox/plant/house.ifc")
    at_rest(up)
    assert files_in(up, "plant") == {"plant.ifc", "house.ifc"}
    assert archives(up)[f"{SECOND}.zip"] == before[f"{SECOND}.zip"]
    assert up.runs(SECOND, "bim") == ["SUCCESS"]


def test_the_console_has_a_line_for_each_run_and_for_a_mistyped_setting(up):
    assert "bim plant: built.\n" in up.log.read_text()
    settings = up.site.data / "hss.toml"
    before = settings.read_text() if settings.exists() else ""
    settings.write_text(f"{before}\n[measurements]\nfoldr = 'x'\n")
    told = re.compile(r" measurements: .*did you mean `folder`\?")
    until(lambda: told.search(up.log.read_text()), "the mistake to be told")
    settings.write_text(before)
    failed = "ticks(statuses: [FAILURE]) { id }"
    until(lambda: sensor_state(up, "measurements", failed)["ticks"], "the tick to have failed")
    assert not re.search("Traceback|Stack Trace", up.log.read_text())


@pytest.mark.long
def test_a_manual_launch_waits_for_the_sensors_run_and_a_killed_run_frees_the_partition(up):
    office().write(up.site.data / "inbox/office/office.ifc")
    frozen = up.freeze_run("bim", "office")
    up.launch("bim", "office")
    assert up.runs("office", "bim") == ["STARTED", "QUEUED"]
    assert up.site.status("bim")["bim", "office"].state == "running"
    frozen.kill()
    at_rest(up)
    assert up.runs("office", "bim") == ["FAILURE", "SUCCESS"]
    assert files_in(up, "office") == {"office.ifc"}
    assert list((up.site.data / "var/tmp").glob("*/*")) == []


@pytest.mark.long
def test_a_backfill_from_the_ui_reuses_what_is_built(up):
    before = archives(up)
    assert up.backfill(BIM_ASSETS, ["plant", SECOND]) == "COMPLETED_SUCCESS"
    at_rest(up)
    assert up.runs(SECOND, "__ASSET_JOB") == ["SUCCESS"]
    assert archives(up) == before


@pytest.mark.long
def test_sync_is_safe_beside_it_and_a_second_up_is_refused(up):
    pump_house().write(up.site.data / "inbox" / SECOND / "house.ifc")
    assert up.site.hss("sync").returncode == 0
    assert files_in(up, SECOND) == {"plant.ifc", "house.ifc"}
    at_rest(up)
    assert "FAILURE" not in up.runs(SECOND, "bim", "publish")
    assert "already running" in up.site.hss("up").stderr


def test_a_loose_file_is_named_with_its_mend_until_it_is_moved(up):
    query = """{ assetNodeOrError(assetKey: {path: ["bim", "inbox_group"]}) { ... on AssetNode {
        assetChecksOrError { ... on AssetChecks { checks {
            name executionForLatestMaterialization { evaluation { success description } }
        } } }
    } } }"""

    def verdict():
        checks = up.ask(query)["assetChecksOrError"]["checks"]
        (latest,) = [c["executionForLatestMaterialization"] for c in checks if c["name"] == "no_loose_files"]
        return (latest and latest["evaluation"]) or {}

    loose = up.site.write("inbox/loose.ifc", "")
    until(lambda: verdict().get("success") is False, "the check to fail")
    assert (
        verdict()["description"] == f"{loose} is in no group, and is not read. Move it into a folder there."
    )
    loose.unlink()
    until(lambda: verdict().get("success"), "the check to pass")


@pytest.mark.long
def test_status_and_doctor_say_that_a_sensor_is_stopped(up):
    name = sensor_state(up, "bim", "id")["id"]
    up.ask("mutation($id: String) { stopSensor(id: $id) { __typename } }", id=name)
    (up.site.data / "inbox/plant/plant.ifc").touch()
    rows = json.loads(up.site.hss("status", "--json").stdout)["partitions"]
    told = [(row["job"], row["partition"]) for row in rows if "bim_sensor is stopped" in row["reason"]]
    assert told == [("bim", "plant")]
    assert "bim_sensor is stopped" in up.site.hss("doctor").stdout
    up.ask(
        """mutation { startSensor(sensorSelector: {
            repositoryLocationName: "hss", repositoryName: "__repository__", sensorName: "bim_sensor"
        }) { __typename } }"""
    )
    at_rest(up)


@pytest.mark.long
def test_another_teams_slow_run_is_left_alone_by_up_and_by_tidy(up):
    assert up.site.hss("tidy").returncode == 0
    with open_instance(up.site.settings) as instance:
        assert instance.get_run_by_id(up.their_run).status is dg.DagsterRunStatus.STARTED


@pytest.mark.long
def test_it_stops_cleanly_and_a_lost_dagster_home_is_filled_again_without_converting(up):
    assert up.stop() == (0, [])
    before = archives(up)
    shutil.rmtree(up.site.data / "var/dagster")
    up.start()
    until(lambda: up.runs("plant", "bim") == ["SUCCESS"], "the partition to come back")
    assert archives(up) == before
    assert up.stop() == (0, [])
