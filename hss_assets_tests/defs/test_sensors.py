"""A sensor's tick against a real Dagster home, with runs that no process stands behind."""

import shutil
import threading
import time

import dagster as dg
import pytest

from hss_assets.bim.stage import BimStage
from hss_assets.defs import sensors
from hss_assets.defs.jobs import IO_MANAGER, define_job
from hss_assets.defs.resources import SiteResource
from hss_assets.defs.specs import Asset, Job, Report
from hss_assets.errors import OutageError
from hss_assets.reconcile.asset_graph import GRAPH
from hss_assets.reconcile.attempt import begin
from hss_assets.runtime import runs as history
from hss_assets.runtime.instance import open_instance
from hss_assets.runtime.runs import run_tags
from hss_assets_tests.operations.helpers import receiver
from hss_assets_tests.support.dagster_ui import add_run

State = dg.DagsterRunStatus


class Flow:
    """The bim stage, with assets that convert nothing."""

    def __init__(self, site, instance):
        self.site, self.instance, self.cursor = site, instance, None
        self.stage = BimStage(site.settings, None)
        self.first = lambda: Report("1")
        self.define(recipe=1)

    def define(self, recipe):
        assets = {key: Asset(lambda _: self.first(), set()) for key in GRAPH["bim"]}
        job, resource = Job(BimStage, "", recipe, assets=assets), SiteResource.of(self.site.settings)
        resources = dg.Definitions(resources={"hss_site": resource, IO_MANAGER: dg.InMemoryIOManager()})
        self.definitions = dg.Definitions.merge(define_job(job, resource), resources)
        (self.sensor,) = sensors.build_sensors(resource, [job], self.definitions.jobs)
        self.cursor = None

    def drop(self, *groups):
        for group in groups:
            self.site.write(f"inbox/{group}/model.ifc", str(time.time()))

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor)
        result = self.sensor(context)
        self.cursor, self.requests = result.cursor, result.run_requests
        return [request.partition_key for request in result.run_requests or ()]

    def run(self, group, reason=""):
        self.instance.add_dynamic_partitions("bim", [group])
        tags = run_tags(self.stage, group, reason)
        job = self.definitions.resolve_job_def("bim")
        return job.execute_in_process(
            instance=self.instance, partition_key=group, tags=tags, raise_on_error=False
        ).run_id

    def add_run(self, job, group, status):
        return add_run(self.instance, job, status, "hss", tags={history.PARTITION_TAG: group})

    def receipt(self, group):
        with begin(self.stage, group) as attempt:
            attempt.finish()


@pytest.fixture
def flow(site):
    with open_instance(site.settings) as instance:
        yield Flow(site, instance)


def skip_ahead(monkeypatch, seconds):
    now = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: now)


def test_a_dead_run_is_found_when_nothing_is_due_and_a_strangers_is_left(flow, monkeypatch):
    flow.drop("a")
    assert flow.tick() == ["a"]
    flow.run("a")
    assert flow.tick() == []
    added = [flow.add_run(job, "a", State.STARTED) for job in ("bim", "publish", "another_project")]
    skip_ahead(monkeypatch, 301)
    assert flow.tick() == []
    statuses = [flow.instance.get_run_by_id(run.run_id).status for run in added]
    assert statuses == [State.FAILURE, State.FAILURE, State.STARTED]


def test_runs_that_fail_before_they_leave_a_record_back_off(flow, monkeypatch):
    flow.drop("a", "b")
    for _ in range(7):
        flow.instance.report_run_failed(flow.add_run("bim", "a", State.STARTING))
    assert flow.tick() == ["b"]
    skip_ahead(monkeypatch, 301)
    assert flow.tick() == ["a", "b"]


def test_runs_that_cannot_start_are_told_once_and_again_after_a_recovery(site):
    with receiver() as hook, open_instance(site.settings) as instance:
        site.variables["HSS_ALERTS_WEBHOOK_URL"] = hook.url
        flow = Flow(site, instance)

        def told_after_a_failure():
            instance.report_run_failed(flow.add_run("bim", "a", State.STARTING), "No more processes.")
            flow.tick()
            return [(f["job"], f["partition"], f["error"]) for call in hook.calls for f in call["failures"]]

        flow.drop("a")
        told = [("bim", "a", "Its runs cannot start: No more processes.")]
        assert [told_after_a_failure() for _ in range(3)] == [[], told, told]
        flow.receipt("a")
        flow.drop("a")
        assert [told_after_a_failure() for _ in range(2)] == [told, told * 2]


def test_a_run_that_dagster_cannot_record_is_repeated_once(flow):
    flow.drop("a")
    flow.first = lambda: Report("1", {"not storable": object()})
    flow.run("a")
    assert flow.tick() == ["a"]
    flow.run("a", flow.requests[0].tags[history.REASON_TAG])
    assert flow.tick() == []


def test_what_another_code_version_built_is_recorded_again(flow):
    flow.drop("a")
    flow.run("a")
    assert flow.tick() == []
    flow.define(recipe=2)
    assert flow.tick() == ["a"]
    flow.run("a")
    assert flow.tick() == []


def test_the_longest_wait_goes_first(flow, monkeypatch):
    monkeypatch.setattr(sensors, "MOST_REQUESTS", 2)
    flow.drop("a", "b")
    flow.receipt("b")
    flow.receipt("a")
    flow.drop("a", "b", "c")
    assert flow.tick() == ["c", "b"]


def test_a_lost_home_starts_no_run_for_a_partition_with_nothing_to_do(flow):
    flow.drop("built", "emptied")
    flow.receipt("built")
    flow.receipt("emptied")
    (flow.site.data / "inbox/emptied/model.ifc").unlink()
    assert flow.tick() == ["built"]
    assert flow.instance.get_dynamic_partitions("bim") == ["built"]


def test_an_input_that_cannot_be_listed_fails_a_tick_but_not_each_one(flow):
    flow.drop("a")
    flow.run("a")
    shutil.rmtree(flow.site.data / "inbox")
    with pytest.raises(dg.Failure, match="inbox is gone"):
        flow.tick()
    assert (flow.tick(), flow.instance.get_dynamic_partitions("bim")) == ([], ["a"])
    flow.drop("a")
    assert flow.tick() == ["a"]


def test_old_runs_are_forgotten_but_not_a_quiet_partitions_or_the_last_good_one(flow, monkeypatch):
    def down():
        raise OutageError("down")

    monkeypatch.setattr(history, "KEPT_RUNS", 1)
    flow.drop("quiet", "busy")
    quiet, forgotten, good = map(flow.run, ["quiet", "busy", "busy"])
    flow.first = down
    _, *failed = map(flow.run, ["busy"] * 3)
    assert set(flow.instance.get_run_ids()) == {quiet, good, *failed}
    assert flow.instance.all_logs(good)
    assert not (flow.site.settings.var / f"dagster/history/runs/{forgotten}.db").exists()


def test_files_that_are_about_to_settle_do_not_wait_for_another_tick(site):
    site.variables["HSS_SETTLE_SECONDS"] = "0.2"
    with open_instance(site.settings) as instance:
        flow = Flow(site, instance)
        flow.drop("a")
        assert flow.tick() == ["a"]


def test_what_a_run_is_about_to_deliver_does_not_wait_for_another_tick(flow):
    begun = threading.Event()

    def deliver():
        with history.alive(flow.site.settings, "upstream"):
            begun.set()
            time.sleep(1)
            flow.drop("a")

    upstream = threading.Thread(target=deliver)
    upstream.start()
    begun.wait()
    assert flow.tick() == ["a"]
    upstream.join()
