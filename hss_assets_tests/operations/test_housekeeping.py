import shutil
import time
import uuid

import dagster as dg
import pyarrow as pa
import pytest
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    InstigatorType,
    TickData,
    TickStatus,
)

from hss_assets.bim.stage import BimStage
from hss_assets.city.features.schema import IDS, ids_table
from hss_assets.cli.main import main
from hss_assets.definitions import build_definitions
from hss_assets.defs.housekeeping import do_chores
from hss_assets.defs.resources import SiteResource
from hss_assets.ngsi.receive.raw_table import RawSnapshot, empty_spool
from hss_assets.ngsi.receive.spool import Spool
from hss_assets.operations.housekeeping import is_due, last_round
from hss_assets.reconcile.attempt import begin
from hss_assets.runtime.instance import LOCATION, open_instance
from hss_assets.runtime.runs import PARTITION_TAG, STAGE_TAG, alive, alive_lock
from hss_assets_tests.ngsi.samples import entity, spool
from hss_assets_tests.operations.helpers import DAY, age, tidy
from hss_assets_tests.support.dagster_ui import add_run

State = dg.DagsterRunStatus


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def either_storage(request, monkeypatch):
    if request.param == "PostgreSQL":
        server = request.getfixturevalue("postgres")
        monkeypatch.setenv("HSS_CLUSTER_DATABASE_URL", server.url(server.create_database()))


def test_what_dead_processes_left_goes_and_nothing_else(site):
    hidden = f".{uuid.uuid4().hex}.tmp"
    dead = [
        f"outbox/{hidden}.zip",
        f"ngsi/{hidden}.conf",
        f"var/kept/ngsi/{hidden}.sqlite-wal",
        f"var/derived/publish/tiles/a/{hidden}",
        "var/kept/measurements/incoming/a/0123",
        "var/kept/city/germany/.dropped-1/0.parquet",
        "var/derived/other/_delta_log/00000000000000000007.json#1",
        "var/derived/other/part-0.parquet#1",
        "var/.new-ab12cd34/rows.parquet",
    ]
    others = [
        "outbox/.mine.tmp",
        f"inbox/a/{hidden}",
        "var/derived/publish/tiles/a/.new-wing",
        "var/kept/notes",
        "var/kept/city_features/germany/inputs/census #2/heights.csv",
        "var/tmp_exports/mine.csv",
        f"var/tmp/bim/of-a-long-run/{hidden}",
    ]
    for path in dead + others:
        site.write(path, "x")
    age(2 * DAY, *site.data.rglob("*"))
    young = [f"outbox/.{'0' * 32}.tmp.zip", "var/.new-00000000/still/at-work"]
    for path in young:
        site.write(path, "x")
    age(2 * DAY, site.data / "var/.new-00000000")
    assert tidy(site) == {"temporary files": len(dead)}
    assert [path for path in dead + others + young if (site.data / path).exists()] == others + young


def test_a_cache_goes_a_month_after_its_input_unless_that_returns(site):
    stage = BimStage(site.settings, None)
    for group in ("stays", "leaves", "returns"):
        site.write(f"inbox/{group}/model.ifc", "")
        with begin(stage, group):
            site.write(stage.cache_folder(group) / "models/a", "x")
    for group in ("leaves", "returns"):
        shutil.rmtree(site.data / "inbox" / group)
    assert tidy(site, 400 * DAY) == {}
    site.write("inbox/returns/model.ifc", "")
    assert tidy(site, 429 * DAY) == {}
    shutil.rmtree(site.data / "inbox/returns")
    assert tidy(site, 431 * DAY) == {"unused caches": 1}
    left = set((site.settings.derived / "bim").iterdir())
    assert left == {stage.cache_folder("stays"), stage.cache_folder("returns")}


def test_a_drained_spool_shrinks_and_loses_nothing(site):
    big = [entity(f"p{number}", note="x" * 100_000) for number in range(80)]
    spool(site, *big)
    assert tidy(site) == {}
    empty_spool(site.settings)
    spool(site, entity("waiting"))
    assert tidy(site) == {"megabytes of drained spool": 7}
    assert Spool(site.settings).path.stat().st_size < 100_000
    spool(site, entity("later"))
    assert empty_spool(site.settings) == 2
    raw = RawSnapshot(site.settings)
    assert sum(map(len, raw.batches(0, raw.last_number))) == 82


def test_the_small_files_of_building_ids_are_merged(site):
    (site.settings.kept / "city/germany").mkdir(parents=True)
    table = ids_table(site.settings, "germany")
    with table.writer() as writer:
        for number in range(30):
            writer.append(pa.Table.from_pylist([{"building_feature_id": number}], IDS))
    assert tidy(site) == {"small table files": 30}
    assert sorted(table.scan().collect()["building_feature_id"]) == list(range(30))


def test_old_runs_go_with_their_checks_and_tags_but_each_partition_keeps_its_last(site, either_storage):
    @dg.asset(key=["bim", "archive"], check_specs=[dg.AssetCheckSpec("sound", asset=["bim", "archive"])])
    def thing():
        return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])

    job = dg.Definitions([thing], jobs=[dg.define_asset_job("bim")]).resolve_job_def("bim")
    with open_instance(site.settings) as instance:

        def add(name, partition, status):
            return add_run(instance, name, status, LOCATION, tags={PARTITION_TAG: partition}).run_id

        old = [
            job.execute_in_process(instance=instance, tags={"a": "b", STAGE_TAG: "bim"}).run_id,
            add("bim", "a", State.FAILURE),
        ]
        kept = [
            job.execute_in_process(instance=instance, tags={STAGE_TAG: "bim"}).run_id,
            add("bim", "a", State.SUCCESS),
            add("bim", "a", State.FAILURE),
            add("bim", "a", State.STARTED),
            *(add("another_project", "a", State.SUCCESS) for _ in range(2)),
        ]
        assert tidy(site, 89 * DAY) == {}
        removed = tidy(site, 91 * DAY)
        assert (removed["Dagster's runs"], set(instance.get_run_ids())) == (len(old), set(kept))
        assert "a" not in instance.get_run_tag_keys()
        key = dg.AssetCheckKey(thing.key, "sound")
        results = instance.event_log_storage.get_asset_check_execution_history(key, 10)
        assert [result.run_id for result in results] == kept[:1]


def test_idle_ticks_go_soon_and_others_later_but_a_sensor_keeps_its_last(site, either_storage):
    origin = RemoteInstigatorOrigin(
        RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("hss"), "r"), "bim_sensor"
    )
    state = InstigatorState(origin, InstigatorType.SENSOR, InstigatorStatus.STOPPED)
    names = (state.instigator_origin_id, "bim_sensor", InstigatorType.SENSOR)
    with open_instance(site.settings) as instance:
        instance.add_instigator_state(state)
        for status in (TickStatus.SKIPPED, TickStatus.SUCCESS, TickStatus.SKIPPED, TickStatus.SKIPPED):
            instance.create_tick(TickData(*names, status, time.time(), [], selector_id=state.selector_id))

        def left_after(seconds):
            tidy(site, seconds)
            return [tick.status.value for tick in instance.get_ticks(names[0], state.selector_id)]

        assert len(left_after(3000)) == 4
        assert left_after(4000) == ["SKIPPED", "SUCCESS"]
        assert left_after(8 * DAY) == ["SKIPPED"]


def test_only_the_lock_of_a_run_that_is_over_is_removed(site):
    with open_instance(site.settings) as instance:
        over, unnoticed = (
            instance.add_run(dg.DagsterRun("bim", status=s)) for s in (State.CANCELED, State.STARTED)
        )
    locks = [site.write(alive_lock(site.settings, run.run_id), "") for run in (over, unnoticed)]
    with alive(site.settings, "starting"):
        assert tidy(site) == {"lock files": 1}
    assert [lock.exists() for lock in locks] == [False, True]


def test_a_chore_that_fails_stops_no_other_and_is_tried_again_in_an_hour(site):
    site.write("hss.toml", "[bim]\noutbx = 'a'")
    site.write("var/derived/lake/elements/_delta_log/00000000000000000000.json", "damaged")
    age(2 * DAY, site.write(f"var/.{'0' * 32}.tmp", ""))
    with open_instance(site.settings) as instance:
        done = do_chores(instance, LOCATION, SiteResource.of(site.settings), now := time.time())
    assert (done.removed["temporary files"], len(done.errors)) == (1, 2)
    assert ("elements cannot be read" in done.errors[0], "did you mean `outbox`" in done.errors[1]) == (
        True,
        True,
    )
    assert [is_due(site.settings, now + seconds) for seconds in (60, 3600)] == [False, True]


@pytest.mark.parametrize(("variables", "runs"), [({}, 1), ({"HSS_RETENTION_EVERY_HOURS": "0"}, 0)])
def test_the_schedule_and_sync_each_run_it_when_it_is_due(site, monkeypatch, capfd, variables, runs):
    def requests():
        schedule = (definitions := build_definitions(site.settings)).resolve_schedule_def(
            "housekeeping_schedule"
        )
        assert schedule.default_status is dg.DefaultScheduleStatus.RUNNING
        with dg.build_schedule_context(instance, resources=definitions.resources) as context:
            return len(schedule.evaluate_tick(context).run_requests or ())

    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with open_instance(site.settings) as instance:
        assert (main(["--data", str(site.data), "sync"]), requests(), instance.get_runs()) == (0, 0, [])
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() + 6 * 3600)
        assert requests() == runs
        capfd.readouterr()
        assert main(["--data", str(site.data), "sync", "--json"]) == 0
        assert capfd.readouterr().out == '{"runs": []}\n'
        assert [(run.job_name, run.is_success) for run in instance.get_runs()] == [
            ("housekeeping", True)
        ] * runs
        assert requests() == 0
    assert not runs or last_round(site.settings).size_bytes["dagster"] > 0
