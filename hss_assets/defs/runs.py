"""What surrounds a run: its attempt, and the sign that it is alive."""

import json
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import dagster as dg

from hss_assets.changes.attempt import Attempt, begin
from hss_assets.changes.keys import from_key, to_key
from hss_assets.changes.ledger import Ledger
from hss_assets.changes.stage import Stage
from hss_assets.changes.survey import hand_over
from hss_assets.defs.disagreement import refuse_disagreement
from hss_assets.errors import InputError, OutageError
from hss_assets.flows import connect_s3, followers_of
from hss_assets.progress import announce
from hss_assets.runtime.runs import PARTITION_TAG, WORKERS_TAG, alive, forget_old_runs
from hss_assets.settings import Settings

STAGE_TAG = "hss/stage"
OPTIONS_TAG = "hss/options"
REASON_TAG = "hss/reason"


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
            if WORKERS_TAG in run.tags:
                instance.report_engine_event(f"Taken by the worker on {socket.gethostname()}.", run)
            with ExitStack() as stack:
                held = RunScope(stage, assets, stack)
                yield held
                held.end(run)
            if held.attempt and run.remote_job_origin:
                _announce_outcome(stage, held.attempt.partition)
            if held.attempt:
                hand_over(stage, held.attempt.partition, followers_of(stage))
            forget_old_runs(instance, run)

    return scope


def _announce_outcome(stage: Stage, partition: str) -> None:
    if last := Ledger(stage.settings, stage.name, partition).last():
        outcome = f"{'held' if last.held else 'failed'}: {last.error}" if last.error else f"{last.outcome}."
        announce(f"{stage.name} {partition}: {outcome}")


def add_partitions(instance: dg.DagsterInstance, stage: Stage, partitions: Iterable[str]) -> None:
    if keys := [to_key(partition) for partition in partitions]:
        instance.add_dynamic_partitions(stage.name, keys)
