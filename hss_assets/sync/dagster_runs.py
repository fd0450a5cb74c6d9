"""Runs that a command starts and waits for. They need no daemon, and show in the UI like any other."""

import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from hss_assets.definitions import build_definitions
from hss_assets.defs.assets import JOBS
from hss_assets.defs.partition_status import update_partitions
from hss_assets.errors import OutageError
from hss_assets.operations.housekeeping import JOB, Round, last_round
from hss_assets.reconcile.keys import to_key
from hss_assets.reconcile.stage import Stage
from hss_assets.reconcile.survey import Status
from hss_assets.runtime.instance import LOCATION, open_instance
from hss_assets.runtime.runs import PARTITION_TAG, STAGE_TAG, alive, partitions_in_flight, run_tags
from hss_assets.settings import Settings
from hss_assets.storage.full_disk import full_disk

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}

_built: list[tuple[Settings, dg.Definitions]] = []


def execute(
    instance: dg.DagsterInstance, stage: Stage, partition: str, reason: str, options: Mapping[str, Any] | None
) -> str | None:
    """Materialise a partition's assets in this process. Returns the error, or None on success."""
    tags = run_tags(stage, partition, reason)
    config = {"ops": {f"build_{stage.name}": {"config": options}}} if options else {}
    run_id = str(uuid.uuid4())
    with alive(stage.settings, run_id):
        # Where no sensor runs, this is what marks killed runs as failed.
        partitions_in_flight(instance, LOCATION, stage)
        instance.add_dynamic_partitions(stage.name, [to_key(partition)])
        result = (
            _definitions(stage.settings)
            .resolve_job_def(stage.name)
            .execute_in_process(
                run_config={**_QUIET, **config},
                instance=instance,
                run_id=run_id,
                partition_key=tags.pop(PARTITION_TAG),
                tags=tags,
                raise_on_error=False,
            )
        )
    return None if result.success else _first_error(result)


def execute_housekeeping(settings: Settings) -> Round:
    started = time.time()
    last_round(settings)
    with open_instance(settings) as instance:
        job = _definitions(settings).resolve_job_def(JOB)
        result = job.execute_in_process(_QUIET, instance, raise_on_error=False, tags={STAGE_TAG: JOB})
    done = last_round(settings)
    if not done or done.at < started:
        raise OutageError(f"The housekeeping did not finish: {_first_error(result)}")
    return done


def show_partitions(instance: dg.DagsterInstance, stage: Stage, statuses: Sequence[Status]) -> None:
    job = next(job for job in JOBS if job.stage.name == stage.name)
    update_partitions(instance, job, stage, statuses, partitions_in_flight(instance, LOCATION, stage))


def _definitions(settings: Settings) -> dg.Definitions:
    """Built once for all the runs of a command."""
    if not _built or _built[0][0] != settings:
        _built[:] = [(settings, build_definitions(settings))]
    return _built[0][1]


def _first_error(result: dg.ExecuteInProcessResult) -> str:
    errors = [e for event in result.all_events if (e := getattr(event.event_specific_data, "error", None))]
    if any(error.cls_name in ("KeyboardInterrupt", "DagsterExecutionInterruptedError") for error in errors):
        # Dagster takes Ctrl-C for the end of one run, and the command would go on to the next.
        raise KeyboardInterrupt
    if not errors:
        return "The run was cancelled before it finished."
    if errors[0].cls_name == "Failure":
        return errors[0].message.partition(": ")[2].strip()
    message = (errors[0].cause or errors[0]).message.strip()
    return str(full_disk(message) or f"Unexpected {message}")
