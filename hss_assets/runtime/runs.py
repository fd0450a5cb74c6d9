"""Dagster's record of runs: which are hss's, which of those are alive, and which are no longer kept."""

import datetime as dt
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg

from hss_assets.errors import OutageError
from hss_assets.operations.housekeeping import JOB as HOUSEKEEPING
from hss_assets.reconcile.asset_graph import GRAPH, STAGE_OF
from hss_assets.reconcile.decision import retry_delay
from hss_assets.reconcile.keys import from_key, to_key
from hss_assets.reconcile.stage import Stage
from hss_assets.reconcile.survey import Status
from hss_assets.runtime.instance import LOCATION
from hss_assets.settings import Settings
from hss_assets.storage.cluster.broker import waiting_messages
from hss_assets.storage.cluster.settings import ClusterSettings
from hss_assets.storage.locks import hold, is_held

PARTITION_TAG = "dagster/partition"
STAGE_TAG = "hss/stage"
REASON_TAG = "hss/reason"
WORKERS_TAG = "dagster-celery/task_id"

KEPT_RUNS = 100
"""For each job, partition and outcome. A stream makes thousands of runs a day."""

_START_PATIENCE_SECONDS = 90
_QUEUE_PATIENCE_SECONDS = 15
_LEFT_THE_QUEUE = "The run is no longer in the workers' queue."
_State = dg.DagsterRunStatus
_UNFINISHED = [_State.QUEUED, _State.NOT_STARTED, _State.STARTING, _State.STARTED, _State.CANCELING]
_ours: set[str] = set()


def run_tags(stage: Stage, partition: str, reason: str) -> dict[str, str]:
    printable = reason.encode(errors="replace").decode()
    return {PARTITION_TAG: to_key(partition), STAGE_TAG: stage.name, REASON_TAG: printable[:200]}


def location_of(run: dg.DagsterRun) -> str:
    """A command's run has none, and counts as one of `hss up`."""
    return run.remote_job_origin.location_name if run.remote_job_origin else LOCATION


def is_own(instance: dg.DagsterInstance, run: dg.DagsterRun, location: str) -> bool:
    """Whether it is hss's alone, to be marked as failed or deleted. Other teams may share the instance."""
    if run.remote_job_origin is None:
        return run.tags.get(STAGE_TAG) == run.job_name
    if location_of(run) != location:
        return False
    if run.job_name in (*GRAPH, HOUSEKEEPING):
        return True
    if not ((assets := _assets_of(run)) and assets <= STAGE_OF.keys()):
        return False
    # Others may check hss's assets too.
    checks = instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION_PLANNED)
    return {check.step_key for check in checks} <= {f"build_{stage}" for stage in GRAPH}


def alive_lock(settings: Settings, run_id: str) -> Path:
    return settings.locks / "runs" / f"{run_id}.lock"


def live_runs(settings: Settings) -> set[str]:
    """With those that were killed and are not yet reported."""
    return {lock.stem for lock in (settings.locks / "runs").glob("*.lock")}


@contextmanager
def alive(settings: Settings, run_id: str) -> Iterator[None]:
    """Hold the sign that a run is alive. Whoever starts the run may have taken it already."""
    if run_id in _ours:
        yield
        return
    lock = alive_lock(settings, run_id)
    with hold(lock):
        _ours.add(run_id)
        try:
            yield
        finally:
            _ours.discard(run_id)
            lock.unlink(missing_ok=True)


def partitions_in_flight(instance: dg.DagsterInstance, location: str, stage: Stage) -> set[str]:
    """The partitions with a queued or live run.

    Dead runs of any stage are marked as failed, since each holds a place that the queue waits for.
    """
    return {
        from_key(run.tags[PARTITION_TAG])
        for run in fail_dead_runs(instance, location, stage.settings, _START_PATIENCE_SECONDS)
        if PARTITION_TAG in run.tags
        and (
            _assets_of(run) & GRAPH[stage.name].keys()
            or (run.job_name == stage.name and is_own(instance, run, location))
        )
    }


def fail_dead_runs(
    instance: dg.DagsterInstance, location: str, settings: Settings, patience_seconds: float
) -> list[dg.DagsterRun]:
    """Returns the other unfinished runs. Another team's is dead only if it was killed in one of our steps."""
    living = []
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        lock = alive_lock(settings, run.run_id)
        if run.status is _State.QUEUED or is_held(lock):
            is_dead = False
        elif lock.exists():
            # A run removes this file before it lets go, so one that is left over means a kill. It is
            # looked at twice because a run that is just starting makes the file, then locks it.
            time.sleep(0.1)
            is_dead = not is_held(lock) and lock.exists()
        else:
            is_dead = is_own(instance, run, location) and _is_lost(
                instance, settings, record, patience_seconds
            )
        if is_dead:
            _report_death(instance, settings, run)
        else:
            living.append(run)
    return living


def failed_starts(
    instance: dg.DagsterInstance, location: str, stage: Stage, statuses: Iterable[Status]
) -> dict[str, list[dg.RunRecord]]:
    """For each partition that is due, the runs that failed before they could leave a record, latest first."""
    lasts = {status.partition: status.last for status in statuses if status.due}
    if not lasts:
        return {}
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
        is_unrecorded = not last or (ended > last.at and record.dagster_run.run_id != last.run_id)
        if partition in lasts and is_unrecorded and is_own(instance, record.dagster_run, location):
            failures[partition].append(record)
    return failures


def must_back_off(failures: Sequence[dg.RunRecord]) -> bool:
    now = time.time()
    return 0 <= now - (failures[0].end_time or now) < retry_delay(len(failures))


def cause_of_failure(instance: dg.DagsterInstance, run_id: str) -> str:
    kinds = dg.DagsterEventType
    events = instance.all_logs(run_id, {kinds.ENGINE_EVENT, kinds.STEP_FAILURE, kinds.RUN_FAILURE})
    for entry in events:
        if error := getattr(entry.get_dagster_event().event_specific_data, "error", None):
            return str((error.cause or error).message).strip()
    return events[-1].message if events else "See its log in the Dagster UI."


def forget_old_runs(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """Successes are counted apart, so that a long outage does not push out the last good one."""
    if STAGE_TAG not in run.tags or PARTITION_TAG not in run.tags:
        return
    tags = {name: run.tags[name] for name in (STAGE_TAG, PARTITION_TAG)}
    for statuses in ([_State.SUCCESS], [_State.FAILURE, _State.CANCELED]):
        alike = dg.RunsFilter(job_name=run.job_name, tags=tags, statuses=statuses)
        for run_id in instance.get_run_ids(alike, limit=KEPT_RUNS + 10)[KEPT_RUNS:]:
            if (old := instance.get_run_by_id(run_id)) and is_own(instance, old, location_of(run)):
                delete_run(instance, run_id)


def delete_run(instance: dg.DagsterInstance, run_id: str) -> None:
    instance.delete_run(run_id)
    # On SQLite each run has a file of its own, which Dagster empties and leaves.
    if path_of := getattr(instance.event_log_storage, "path_for_shard", None):
        for suffix in ("", "-wal", "-shm"):
            Path(path_of(run_id) + suffix).unlink(missing_ok=True)


def _assets_of(run: dg.DagsterRun) -> set[str]:
    keys = [*(run.asset_selection or ()), *(check.asset_key for check in run.asset_check_selection or ())]
    return {key.to_user_string() for key in keys}


def _is_lost(
    instance: dg.DagsterInstance, settings: Settings, record: dg.RunRecord, patience_seconds: float
) -> bool:
    """For a run that holds no lock."""
    run = record.dagster_run
    latest = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    quiet_seconds = time.time() - (latest[0].timestamp if latest else record.update_timestamp.timestamp())
    broker = settings.section(ClusterSettings).broker_url
    if not (broker and run.status is _State.STARTING and WORKERS_TAG in run.tags):
        # It is starting or ending, or died doing so.
        return quiet_seconds > patience_seconds
    # It may wait for a worker for ever, unless its message is lost: Redis was restarted, or a worker died as
    # it took the run. A worker that has only just taken it speaks before the next look.
    with suppress(OutageError):
        if quiet_seconds > _QUEUE_PATIENCE_SECONDS and not waiting_messages(broker.get_secret_value()):
            if latest and _LEFT_THE_QUEUE in latest[0].event_log_entry.message:
                return True
            instance.report_engine_event(_LEFT_THE_QUEUE, run)
    return False


def _report_death(instance: dg.DagsterInstance, settings: Settings, run: dg.DagsterRun) -> None:
    # It may have ended, or another may have reported it, since it was looked at.
    if (latest := instance.get_run_by_id(run.run_id)) and not latest.is_finished:
        instance.report_run_failed(latest, "The run's process died. What it was building is built again.")
    alive_lock(settings, run.run_id).unlink(missing_ok=True)
