"""Runs with no process behind them, and a worker that disagrees with `hss up`."""

import time

import dagster as dg
import pytest

from hss_assets.bim.stage import BimStage
from hss_assets.defs.worker_mismatch import expectation, refuse_disagreement
from hss_assets.errors import SettingsError
from hss_assets.reconcile.attempt import begin
from hss_assets.runtime.instance import LOCATION, open_instance
from hss_assets.runtime.runs import (
    PARTITION_TAG,
    STAGE_TAG,
    WORKERS_TAG,
    alive,
    fail_dead_runs,
    partitions_in_flight,
)
from hss_assets.settings import load_settings
from hss_assets.storage.cluster.settings import BROKER_VARIABLE, DATABASE_VARIABLE
from hss_assets_tests.support.servers import HOST, free_port

State = dg.DagsterRunStatus


def add_run(instance, status, tags=None, job="bim"):
    return instance.add_run(
        dg.DagsterRun(job, tags={PARTITION_TAG: "a", STAGE_TAG: job, **(tags or {})}, status=status)
    )


def statuses(instance, runs):
    return [instance.get_run_by_id(run.run_id).status for run in runs]


def test_a_run_killed_while_starting_gives_up_its_place_at_the_restart(site):
    with open_instance(site.settings) as instance:
        runs = [
            add_run(instance, State.STARTING),
            add_run(instance, State.STARTING, job="housekeeping"),
            add_run(instance, State.STARTING, {WORKERS_TAG: "true"}),
            add_run(instance, State.NOT_STARTED),
        ]
        with alive(site.settings, runs[-1].run_id):
            fail_dead_runs(instance, LOCATION, site.settings, 0)
        assert statuses(instance, runs) == [State.FAILURE] * 3 + [State.NOT_STARTED]


def test_a_run_waits_for_a_worker_however_long_it_takes(site, database, monkeypatch):
    monkeypatch.setenv(BROKER_VARIABLE, f"redis://{HOST}:{free_port()}")
    with open_instance(site.settings) as instance:
        runs = [add_run(instance, state, {WORKERS_TAG: "true"}) for state in (State.STARTING, State.STARTED)]
        tomorrow = time.time() + 86_400
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        assert partitions_in_flight(instance, LOCATION, BimStage(site.settings, None)) == {"a"}
        fail_dead_runs(instance, LOCATION, site.settings, 0)
        assert statuses(instance, runs) == [State.STARTING, State.FAILURE]


def test_a_worker_with_other_settings_is_told_so_but_a_change_since_the_request_is_not(site):
    def launch():
        return add_run(instance, State.STARTING, expectation(BimStage(settings_of_up, None), "a"))

    def work(run):
        stage = BimStage(site.settings, None)
        refuse_disagreement(instance, run, stage, "a")
        with begin(stage, "a", run_id=run.run_id) as attempt:
            attempt.finish()

    cluster = {BROKER_VARIABLE: f"redis://{HOST}", DATABASE_VARIABLE: f"postgresql://{HOST}/unused"}
    settings_of_up = load_settings(site.data, site.environment | cluster)
    with open_instance(site.settings) as instance:
        site.write("inbox/a/model.ifc", "")
        for content in ("one", "three"):
            run = launch()
            site.write("inbox/a/model.ifc", content)
            work(run)
        site.variables["HSS_GEO_GEOID_GRID"] = str(site.write("another.gtx", ""))
        work(launch())
        with pytest.raises(SettingsError, match="the same HSS_"):
            work(launch())
        del site.variables["HSS_GEO_GEOID_GRID"]
        work(launch())
