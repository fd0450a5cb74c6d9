"""The sensor of a stage: a survey, turned into run requests."""

import math
import time
from typing import Any

import dagster as dg

from hss_assets.changes.keys import to_key
from hss_assets.changes.ledger import Ledger
from hss_assets.changes.stage import Stage, fingerprint
from hss_assets.changes.survey import Status, survey, sweep_scratch, wants_daemon_run
from hss_assets.defs.history import failing_to_start, partitions_in_flight
from hss_assets.defs.runs import MOST_REQUESTS, add_partitions, run_tags
from hss_assets.errors import HssError
from hss_assets.flows import SECTIONS, connect_s3
from hss_assets.settings import Settings

_SECONDS_BETWEEN_FAILURES = 300


def build_sensor(stage_type: type[Stage], settings: Settings, job: Any) -> dg.SensorDefinition:
    failed_at = -math.inf

    @dg.sensor(
        name=f"{stage_type.name}_sensor",
        job=job,
        minimum_interval_seconds=1,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Compares what is built with what is there, and runs the partitions that differ.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        nonlocal failed_at
        try:
            current = settings.reload()
            current.refuse_unknown_tables(SECTIONS)
            return _tick(context, stage_type(current, connect_s3))
        except HssError as error:
            # Each failed tick is logged with its traceback, and kept for a month.
            if time.monotonic() - failed_at < _SECONDS_BETWEEN_FAILURES:
                return dg.SensorResult(skip_reason=str(error), cursor=context.cursor)
            failed_at = time.monotonic()
            raise dg.Failure(str(error)) from None

    return sensor


def _tick(context: dg.SensorEvaluationContext, stage: Stage) -> dg.SensorResult:
    sweep_scratch(stage)
    statuses = survey(stage)
    # Opening Dagster's databases costs more than all the rest of an idle tick. The cursor names the
    # partitions that Dagster was last seen to know, and is lost along with them. It also names the
    # minute, so that a dead run is found even when no partition is the worse for it.
    cursor = fingerprint([status.partition for status in statuses], time.time() // 60)[:16]
    requests: list[dg.RunRequest] = []
    if context.cursor != cursor or any(
        status.state == "running" or status.due or status.retry for status in statuses
    ):
        requests, complete = _requests(context.instance, stage, statuses)
        cursor = cursor if complete else "backlog"
    if requests:
        return dg.SensorResult(run_requests=requests, cursor=cursor)
    if unlisted := [status.error for status in statuses if status.error and status.last is None]:
        raise HssError(" ".join(unlisted[:10]))
    unfresh = [f"{s.partition}: {s.error or s.reason}" for s in statuses if s.state != "fresh"]
    summary = "; ".join(unfresh[:10]) or f"All {len(statuses)} partitions are up to date."
    return dg.SensorResult(skip_reason=summary, cursor=cursor)


def _requests(
    instance: dg.DagsterInstance, stage: Stage, statuses: list[Status]
) -> tuple[list[dg.RunRequest], bool]:
    """The runs to ask for now, and whether those are all."""
    flying = partitions_in_flight(instance, stage)
    known = set(instance.get_dynamic_partitions(stage.name))
    spared = flying | failing_to_start(instance, stage, statuses)
    wanted = {}
    # The longest since its last run goes first, so that busy or failing partitions starve no other.
    for status in sorted(statuses, key=lambda status: status.last.at if status.last else 0):
        if status.partition is None or status.partition in spared:
            continue
        if wants_daemon_run(stage, status):
            # A run that ended since the survey has left a newer record.
            if Ledger(stage.settings, stage.name, status.partition).last() == status.last:
                wanted[status.partition] = status.reason
        elif _has_run(status) and to_key(status.partition) not in known:
            # Dagster's home was lost. The run reuses every output, and gives the UI its history back.
            wanted[status.partition] = "Dagster has no record of it"
    chosen = list(wanted)[: max(0, MOST_REQUESTS - len(flying))]
    # One that runs on request only needs its key too, or the UI could not ask for it.
    listed = {status.partition for status in statuses if status.partition} - wanted.keys()
    add_partitions(
        instance, stage, [name for name in (*chosen, *sorted(listed)) if to_key(name) not in known]
    )
    # With no run key: a key is spent for ever, and each request here names a new attempt.
    requests = [dg.RunRequest(partition_key=to_key(n), tags=run_tags(stage, n, wanted[n])) for n in chosen]
    return requests, len(chosen) == len(wanted)


def _has_run(status: Status) -> bool:
    """Whether another run would only repeat the last one."""
    return status.last is not None and status.state in ("fresh", "failed") and not status.idle
