"""A real `hss up`, PostgreSQL, Redis and two workers. The tests share them, and follow one another."""

import re
import signal
import time
import zipfile
from collections import Counter
from contextlib import ExitStack, closing, suppress

import dagster as dg
import httpx
import psutil
import pytest

from hss_assets.demo.ifc import Building
from hss_assets.reconcile.ledger import Ledger
from hss_assets.runtime.instance import open_instance
from hss_assets.runtime.runs import PARTITION_TAG
from hss_assets.storage.cluster.settings import BROKER_VARIABLE, DATABASE_VARIABLE
from hss_assets.storage.locks import is_held
from hss_assets_tests.support.daemon import Worker, hss_up
from hss_assets_tests.support.processes import is_alive
from hss_assets_tests.support.servers import Postgres, Redis, running
from hss_assets_tests.support.site import Site
from hss_assets_tests.support.waiting import until

pytestmark = pytest.mark.long

GROUPS = [f"hut-{number:02}" for number in range(40)]


class Cluster:
    def __init__(self, folder, stack):
        self._stack = stack
        self.postgres = stack.enter_context(running(Postgres))
        self.redis = stack.enter_context(running(Redis))
        environment = stack.enter_context(pytest.MonkeyPatch.context())
        environment.setenv(DATABASE_VARIABLE, self.postgres.url_with_password("postgres"))
        environment.setenv(BROKER_VARIABLE, self.redis.url)
        self.site = Site(folder / "data")
        self.site.variables["HSS_SETTLE_SECONDS"] = "1"
        (folder / "mount").symlink_to(self.site.data)
        self.up = stack.enter_context(hss_up(self.site))
        self.instance = stack.enter_context(open_instance(self.site.settings))

    def start_workers(self):
        self.first = Worker(self.site, "first", 1)
        self._stack.callback(self.first.kill)
        self.second = Worker(self.site, "second", 2, self.site.data.parent / "mount")
        self._stack.callback(self.second.kill)

    def leave_one_slot(self):
        """Swap the last worker for one that a single run keeps fully busy."""
        self.second.process.terminate()
        assert self.second.process.wait(90) == 0
        self.second = Worker(self.site, "third", 1, self.site.data.parent / "mount")
        self._stack.callback(self.second.kill)

    def drop(self, group):
        hut = Building(group, (500_000, 5_400_000, 0))
        hut.storey("Ground floor", 0)
        hut.add("IfcWall", f"Wall of {group}", hut.shape(hut.box((0, 0, 0), (4, 0.3, 3), None)))
        hut.write(self.site.data / "inbox" / f".{group}" / "hut.ifc")
        (self.site.data / "inbox" / f".{group}").rename(self.site.data / "inbox" / group)

    def runs(self, job, group=None):
        """Oldest first."""
        tags = {PARTITION_TAG: group} if group else None
        return self.instance.get_runs(dg.RunsFilter(job_name=job, tags=tags), ascending=True)

    def history(self, group, job="bim"):
        return [run.status.value for run in self.runs(job, group)]

    def published(self):
        return {run.tags[PARTITION_TAG] for run in self.runs("publish") if run.is_success}

    def await_publication(self, *groups):
        until(lambda: self.published() >= set(groups), f"{groups[-1]} to be published", seconds=500)

    def freeze_a_conversion(self, *workers):
        """Stop a run in its tracks while it reads a model. Returns its process and its group."""

        def frozen():
            for process in [run for worker in workers for run in worker.runs()]:
                with suppress(psutil.NoSuchProcess):
                    if process.children():
                        process.suspend()
                        group = self._group_in(process)
                        if group and not (self.site.data / f"outbox/{group}.zip").exists():
                            return process, group
                        process.resume()
            return None

        return until(frozen, "a conversion to begin", pause=0.05)

    def _group_in(self, process):
        for run in self.instance.get_runs(
            dg.RunsFilter(job_name="bim", statuses=[dg.DagsterRunStatus.STARTED])
        ):
            if any(f"(pid: {process.pid})" in event.message for event in self.instance.all_logs(run.run_id)):
                return run.tags[PARTITION_TAG]
        return None


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


def test_a_run_whose_message_redis_loses_is_asked_for_anew(cluster):
    cluster.drop("early")
    until(lambda: [r for r in cluster.runs("bim") if "dagster-celery/task_id" in r.tags], "a run to be sent")
    cluster.redis.stop()
    cluster.redis.start()
    cluster.start_workers()
    cluster.await_publication("early")
    assert cluster.history("early") == ["FAILURE", "SUCCESS"]


def test_the_run_of_a_killed_worker_is_made_again_by_the_other(cluster):
    cluster.drop("orphan")
    run, group = cluster.freeze_a_conversion(cluster.first, cluster.second)
    if run not in cluster.first.runs():
        cluster.first, cluster.second = cluster.second, cluster.first
    cluster.first.kill()
    cluster.await_publication(group)
    assert cluster.history(group) == ["FAILURE", "SUCCESS"]


def test_the_ui_terminates_a_run_on_a_worker(cluster):
    cluster.drop("cancelled")
    run, group = cluster.freeze_a_conversion(cluster.second)
    answer = cluster.up.ask(
        "mutation($id: String!) { terminateRun(runId: $id) { __typename } }",
        id=cluster.runs("bim", group)[0].run_id,
    )
    assert answer["__typename"] == "TerminateRunSuccess"
    until(lambda: is_pending(run, signal.SIGTERM), "the worker to pass it on")
    run.resume()
    cluster.await_publication(group)
    assert cluster.history(group) == ["FAILURE", "SUCCESS"]


def is_pending(process, number):
    with open(f"/proc/{process.pid}/status") as status:
        return int(re.search(r"ShdPnd:\s*(\w+)", status.read())[1], 16) >> (number - 1) & 1


def test_a_fully_busy_worker_goes_on_after_its_run_ends_while_redis_is_away(cluster):
    cluster.leave_one_slot()
    cluster.drop("away")
    run, group = cluster.freeze_a_conversion(cluster.second)
    cluster.redis.stop()
    run.resume()
    until(lambda: cluster.history(group) == ["SUCCESS"], "the run to end")
    time.sleep(1)  # Celery acknowledges the message a moment later, and shows no sign of it.
    cluster.redis.start()
    cluster.await_publication(group)
    assert cluster.history(group) == ["SUCCESS"]


def test_a_restart_of_both_servers_ends_the_run_under_way_and_all_goes_on(cluster):
    cluster.drop("restart")
    run, group = cluster.freeze_a_conversion(cluster.second)
    cluster.postgres.stop()
    cluster.redis.stop()
    until(lambda: not is_alive(run), "the run to be killed")
    cluster.postgres.start()
    cluster.redis.start()
    cluster.await_publication(group)
    assert cluster.history(group) == ["FAILURE", "SUCCESS"]
    assert "already running" in cluster.site.hss("up").stderr


def test_sync_works_beside_the_workers(cluster):
    cluster.drop("synced")
    done = cluster.site.hss("sync")
    assert done.returncode == 0, done.stderr
    assert httpx.get(f"{cluster.up.url}/files/synced/tileset.json").is_success
    until(lambda: set(cluster.history("synced")) == {"SUCCESS"}, "the sensor's run, if it made one")


def test_no_password_is_in_a_file_a_log_the_database_or_the_ui(cluster):
    shown = [cluster.up.ask("{ instance { info } }")["info"]]
    assert "PostgresRunStorage" in shown[0] and BROKER_VARIABLE in shown[0]
    with closing(cluster.postgres.connect()) as connection, connection.cursor() as cursor:
        for table in ("runs", "event_logs", "job_ticks", "daemon_heartbeats"):
            cursor.execute(f"SELECT string_agg(t::text, '') FROM {table} t")
            shown.append(cursor.fetchone()[0])
    files = [*cluster.site.data.parent.glob("*.log"), *cluster.site.data.glob("var/dagster/*.yaml")]
    shown += [file.read_text() for file in (*files, cluster.site.settings.kept / "cluster.json")]
    for password in (cluster.postgres.password, cluster.redis.password):
        assert [text for text in shown if password in text] == []


def test_both_stop_cleanly(cluster):
    cluster.second.process.terminate()
    assert cluster.second.process.wait(90) == 0
    assert cluster.up.stop() == (0, [])


@pytest.fixture
def own_cluster(tmp_path):
    with ExitStack() as stack:
        cluster = Cluster(tmp_path, stack)
        cluster.start_workers()
        yield cluster


def test_forty_groups_are_each_converted_once_though_a_worker_is_killed_half_way(own_cluster):
    cluster = own_cluster
    outbox = cluster.site.data / "outbox"
    for group in GROUPS:
        cluster.drop(group)
    until(lambda: len(list(outbox.glob("hut-*.zip"))) >= len(GROUPS) // 2, "half of the groups", seconds=400)
    run, interrupted = cluster.freeze_a_conversion(cluster.first)
    assert is_held(Ledger(cluster.site.settings, "bim", interrupted).lock)
    cluster.first.kill()
    cluster.await_publication(*GROUPS)

    assert not is_alive(run)
    expected = {group: ["SUCCESS"] for group in GROUPS} | {interrupted: ["FAILURE", "SUCCESS"]}
    assert {group: cluster.history(group) for group in GROUPS} == expected
    begun = [re.findall(r"bim (hut-\d+): built", w.log.read_text()) for w in (cluster.first, cluster.second)]
    assert all(begun)
    assert Counter(begun[0] + begun[1]) == Counter(GROUPS)
    rows = cluster.site.sql("SELECT group_name, name FROM elements WHERE group_name LIKE 'hut%' ORDER BY 1")
    assert rows == [(group, f"Wall of {group}") for group in GROUPS]
    for group in GROUPS:
        with zipfile.ZipFile(outbox / f"{group}.zip") as archive:
            assert archive.testzip() is None
    titles = [found["title"] for found in httpx.get(f"{cluster.up.url}/api/v1/publications").json()]
    assert sorted(titles) == GROUPS
    until(lambda: {s.state for s in cluster.site.status("bim", "publish").values()} == {"fresh"}, "rest")
    assert list(cluster.site.data.glob("var/tmp/bim/*")) == []
    assert not (cluster.site.settings.kept / "catalogue.sqlite").exists()
