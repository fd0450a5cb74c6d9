"""Dagster's record of runs: which are alive, which failed unseen, and which are no longer kept."""

import datetime as dt
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import dagster as dg

from hss_assets.changes.decision import retry_delay
from hss_assets.changes.keys import from_key
from hss_assets.changes.stage import Stage
from hss_assets.changes.survey import Status
from hss_assets.files.locks import is_held
from hss_assets.flows import STAGES
from hss_assets.settings import Settings

PARTITION_TAG = "dagster/partition"

KEPT_RUNS = 100
"""For each job, partition and outcome. A stream makes thousands of runs a day, of 150 kB each."""

_START_PATIENCE_SECONDS = 90
_State = dg.DagsterRunStatus
_UNFINISHED = [_State.QUEUED, _State.NOT_STARTED, _State.STARTING, _State.STARTED, _State.CANCELING]


def alive_lock(settings: Settings, run_id: str) -> Path:
    return settings.locks / "runs" / f"{run_id}.lock"


def partitions_in_flight(instance: dg.DagsterInstance, stage: Stage) -> set[str]:
    """The partitions with a queued or live run.

    Dead runs of any stage are marked as failed, since each holds a place that the queue waits for.
    """
    flying = set()
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        flows = {key.path[0] for key in run.asset_selection or ()}
        if not any(run.job_name == other.name or other.flow in flows for other in STAGES):
            # `dagster dev` may share its home with other projects.
            continue
        if _is_dead(instance, stage.settings, record):
            instance.report_run_failed(run, "The run's process died. What it was building is built again.")
            alive_lock(stage.settings, run.run_id).unlink(missing_ok=True)
        elif PARTITION_TAG in run.tags and (run.job_name == stage.name or stage.flow in flows):
            flying.add(from_key(run.tags[PARTITION_TAG]))
    return flying


def failing_to_start(instance: dg.DagsterInstance, stage: Stage, statuses: Iterable[Status]) -> set[str]:
    """The partitions that must back off because their runs fail before they can leave a record."""
    lasts = {status.partition: status.last for status in statuses if status.due}
    if not lasts:
        return set()
    now = time.time()
    recent = dg.RunsFilter(
        job_name=stage.name,
        statuses=[_State.FAILURE],
        updated_after=dt.datetime.fromtimestamp(now - 3600, dt.UTC),
    )
    failures = defaultdict(list)
    for record in instance.get_run_records(recent):
        partition = from_key(record.dagster_run.tags.get(PARTITION_TAG, ""))
        last, ended = lasts.get(partition), record.end_time or now
        if not last or (ended > last.at and record.dagster_run.run_id != last.run_id):
            failures[partition].append(ended)
    return {name for name, ends in failures.items() if 0 <= now - max(ends) < retry_delay(len(ends))}


def forget_old_runs(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """Successes are counted apart, so that a long outage does not push out the last good one."""
    tags = {PARTITION_TAG: run.tags.get(PARTITION_TAG, "")}
    for statuses in ([_State.SUCCESS], [_State.FAILURE, _State.CANCELED]):
        alike = dg.RunsFilter(job_name=run.job_name, tags=tags, statuses=statuses)
        for run_id in instance.get_run_ids(alike, limit=KEPT_RUNS + 10)[KEPT_RUNS:]:
            instance.delete_run(run_id)
            # Dagster empties a run's own SQLite file, and leaves it.
            for suffix in ("db", "db-wal", "db-shm"):
                Path(instance.root_directory, "history", "runs", f"{run_id}.{suffix}").unlink(missing_ok=True)


def _is_dead(instance: dg.DagsterInstance, settings: Settings, record: dg.RunRecord) -> bool:
    run = record.dagster_run
    alive = alive_lock(settings, run.run_id)
    if run.status is _State.QUEUED or is_held(alive):
        return False
    if alive.exists():
        # A run removes this file before it lets go, so one that is left over means a kill. It is
        # looked at twice because a run that is just starting makes the file, then locks it.
        time.sleep(0.1)
        return not is_held(alive) and alive.exists()
    # It is starting or ending, or died doing so.
    latest = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    heard_at = latest[0].timestamp if latest else record.update_timestamp.timestamp()
    return time.time() - heard_at > _START_PATIENCE_SECONDS
