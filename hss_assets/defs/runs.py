"""What surrounds a run: its attempt, the sign that it is alive, and the runs that follow it."""

import json
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager

import dagster as dg

from hss_assets.changes.attempt import Attempt, begin
from hss_assets.changes.keys import from_key, to_key
from hss_assets.changes.ledger import Ledger
from hss_assets.changes.stage import Stage
from hss_assets.changes.survey import Status, hand_over, survey, wants_daemon_run
from hss_assets.defs.disagreement import refuse_disagreement
from hss_assets.defs.history import PARTITION_TAG, alive, forget_old_runs, partitions_in_flight
from hss_assets.errors import InputError, OutageError
from hss_assets.files.locks import hold
from hss_assets.flows import connect_s3, followers_of
from hss_assets.progress import announce
from hss_assets.settings import Settings

log = logging.getLogger(__name__)

STAGE_TAG = "hss/stage"
OPTIONS_TAG = "hss/options"
REASON_TAG = "hss/reason"

MOST_REQUESTS = 25
"""How many runs of one stage may be queued at once, so that its backlog does not hold up other flows."""

_REQUEST_SECONDS = 60


def partitions_of(stage: type[Stage]) -> dg.DynamicPartitionsDefinition:
    return dg.DynamicPartitionsDefinition(name=stage.name)


def run_tags(stage: Stage, partition: str, reason: str) -> dict[str, str]:
    printable = reason.encode(errors="replace").decode()
    return {PARTITION_TAG: to_key(partition), STAGE_TAG: stage.name, REASON_TAG: printable[:200]}


class RunScope:
    """Holds one attempt across all of a run's assets."""

    def __init__(self, stage: Stage, asset_keys: Sequence[str], stack: ExitStack) -> None:
        self.stage = stage
        self.attempt: Attempt[Stage] | None = None
        self._unbuilt = set(asset_keys)
        self._stack = stack

    @contextmanager
    def step(self, context: dg.AssetExecutionContext, asset_key: str) -> Iterator[Attempt[Stage]]:
        attempt = self.attempt = self.attempt or self._begin(context)
        with attempt.watched():
            yield attempt
            self._unbuilt.discard(asset_key)
            if not self._unbuilt:
                attempt.finish()

    def end(self, run: dg.DagsterRun) -> None:
        """A run that Dagster cut short between two assets must back off too. A person may ask for a part."""
        is_whole = STAGE_TAG in run.tags and not run.parent_run_id
        if self.attempt and is_whole and self._unbuilt and not self.attempt.withdrawn:
            self.attempt.fail(OutageError(f"Its last run ended before {min(self._unbuilt)} was built."))

    def _begin(self, context: dg.AssetExecutionContext) -> Attempt[Stage]:
        partition = from_key(context.partition_key)
        # Anyone can add a key in the UI, so only a name that the stage itself lists gets near a path.
        if partition not in self.stage.partitions():
            raise InputError(f"{partition} has no input now. What was built from it stays.")
        options = json.loads(context.run.tags.get(OPTIONS_TAG, "{}"))
        if STAGE_TAG not in context.run.tags:
            options["manual"] = True
        else:
            refuse_disagreement(context.instance, context.run, self.stage, partition)
        return self._stack.enter_context(begin(self.stage, partition, options, context.run.run_id))


def scope_resource(
    stage_type: type[Stage], settings: Settings, assets: Sequence[str]
) -> dg.ResourceDefinition:
    @dg.resource(description="Holds the partition's lock for the run, and writes its receipt.")
    def scope(context: dg.InitResourceContext) -> Iterator[RunScope]:
        stage = stage_type(settings.reload(), connect_s3)
        run, instance = context.run, context.instance
        assert run and instance
        with alive(settings, run.run_id):
            with ExitStack() as stack:
                held = RunScope(stage, assets, stack)
                yield held
                held.end(run)
            if held.attempt and run.remote_job_origin:
                _announce_outcome(stage, held.attempt.partition)
            if held.attempt:
                _ask_for_followers(instance, run, stage, held.attempt.partition)
            forget_old_runs(instance, run)

    return scope


def _announce_outcome(stage: Stage, partition: str) -> None:
    if last := Ledger(stage.settings, stage.name, partition).last():
        outcome = f"{'held' if last.held else 'failed'}: {last.error}" if last.error else f"{last.outcome}."
        announce(f"{stage.name} {partition}: {outcome}")


def add_partitions(instance: dg.DagsterInstance, stage: Stage, partitions: Iterable[str]) -> None:
    if keys := [to_key(partition) for partition in partitions]:
        instance.add_dynamic_partitions(stage.name, keys)


def queueing(stage: Stage) -> AbstractContextManager[None]:
    """Or the sensor and each run that ends would all queue what is due."""
    return hold(stage.settings.locks / "queue" / f"{stage.name}.lock")


def note_request(stage: Stage, partition: str) -> None:
    """For the sensor, whose request becomes a run only after its tick."""
    Ledger(stage.settings, stage.name, partition).remember("requested", time.time())


def _is_requested(stage: Stage, status: Status) -> bool:
    """If that request came to nothing, the sensor makes it again."""
    at = Ledger(stage.settings, stage.name, status.partition or "").recall("requested") or 0
    return time.time() - at < _REQUEST_SECONDS and not (status.last and status.last.at >= at)


def _ask_for_followers(
    instance: dg.DagsterInstance, run: dg.DagsterRun, stage: Stage, partition: str
) -> None:
    followers = followers_of(stage)
    hand_over(stage, partition, followers)
    if run.remote_job_origin is None:
        # A command started this run, and goes on to the next stage by itself.
        return
    for follower in followers:
        try:
            with queueing(follower):
                _enqueue_due(instance, run, follower)
        except Exception:
            log.warning("The %s sensor will take up what follows this run.", follower.name, exc_info=True)


def _enqueue_due(instance: dg.DagsterInstance, run: dg.DagsterRun, stage: Stage) -> None:
    """Queue runs as the stage's sensor would at its next tick. Dagster has no public call for this."""
    from dagster._core.run_coordinator import SubmitRunContext

    from hss_assets.definitions import build_definitions

    assert run.remote_job_origin and run.job_code_origin
    stopped = any(
        state.instigator_name == f"{stage.flow}_sensor" and not state.is_running
        for state in instance.all_instigator_state()
    )
    if stopped:
        return
    flying = partitions_in_flight(instance, stage)
    due = [
        (s.partition, s.reason)
        for s in survey(stage)
        if wants_daemon_run(stage, s)
        and s.partition
        and s.partition not in flying
        and not _is_requested(stage, s)
    ]
    if not due:
        return
    job = build_definitions(stage.settings).resolve_job_def(stage.name)
    for partition, reason in due[: max(0, MOST_REQUESTS - len(flying))]:
        add_partitions(instance, stage, [partition])
        follower = instance.create_run_for_job(
            job,
            tags=run_tags(stage, partition, reason),
            remote_job_origin=run.remote_job_origin.repository_origin.get_job_origin(stage.name),
            job_code_origin=run.job_code_origin._replace(job_name=stage.name),
        )
        instance.run_coordinator.submit_run(SubmitRunContext(follower, None))  # type: ignore[arg-type]
