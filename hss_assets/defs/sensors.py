"""The sensor of a flow: a survey of each of its stages, turned into run requests.

A tick costs Dagster more than a survey costs hss, so the stages of a flow share one.
"""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from hss_assets.changes.attempt import describe
from hss_assets.changes.keys import to_key
from hss_assets.changes.ledger import Ledger
from hss_assets.changes.stage import Stage, fingerprint
from hss_assets.changes.survey import Status, survey, sweep_scratch, wants_daemon_run
from hss_assets.defs.disagreement import expectation
from hss_assets.defs.runs import add_partitions, run_tags
from hss_assets.errors import HssError
from hss_assets.flows import SECTIONS, STAGES, connect_s3
from hss_assets.operations import webhook
from hss_assets.progress import announce
from hss_assets.runtime.runs import (
    cause_of_failure,
    failed_starts,
    live_runs,
    must_back_off,
    partitions_in_flight,
)
from hss_assets.settings import Settings

MOST_REQUESTS = 25
"""How many runs of one stage may be queued at once, so that its backlog does not hold up other flows."""

_SECONDS_BETWEEN_FAILURES = 300
_PATIENCE_SECONDS = 4
_POLL_SECONDS = 0.1
# The daemon goes round every 5 s, and each tick costs it a fiftieth of a core. Flows that gather their input
# in batches sit out a round or two.
_INTERVAL_SECONDS = {"measurements": 8, "ngsi": 8, "site": 13}
_MOST_NAMED = 10


@dataclass
class _Tick:
    cursors: list[str] = field(default_factory=list)
    """One for each stage."""
    requests: list[dg.RunRequest] = field(default_factory=list)
    statuses: list[Status] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def build_sensors(settings: Settings, jobs: Iterable[Any]) -> list[dg.SensorDefinition]:
    """For the stages that have a job among `jobs`."""
    named = {job.name: job for job in jobs}
    flows: dict[str, dict[type[Stage], Any]] = {}
    for stage in STAGES:
        if stage.name in named:
            flows.setdefault(stage.flow, {})[stage] = named[stage.name]
    return [_sensor(flow, stages, settings) for flow, stages in flows.items()]


def _sensor(flow: str, jobs: Mapping[type[Stage], Any], settings: Settings) -> dg.SensorDefinition:
    failed_at, current = -math.inf, settings

    @dg.sensor(
        name=f"{flow}_sensor",
        jobs=list(jobs.values()),
        minimum_interval_seconds=_INTERVAL_SECONDS.get(flow, 1),
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Compares what is built with what is there, and runs the partitions that differ.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        nonlocal failed_at, current
        try:
            current = current.reload()
            current.refuse_unknown_tables(SECTIONS)
            tick = _tick(context, [stage(current, connect_s3) for stage in jobs])
            webhook.report_problem(settings, "settings", None)
        except HssError as error:
            webhook.report_problem(settings, "settings", str(error))
            tick = _Tick(errors=[str(error)])
        cursor = " ".join(tick.cursors)
        if tick.requests:
            return dg.SensorResult(run_requests=tick.requests, cursor=cursor)
        errors = " ".join(list(dict.fromkeys(tick.errors))[:_MOST_NAMED])
        # Each failed tick is logged with its traceback, and kept for a month.
        if errors and time.monotonic() - failed_at >= _SECONDS_BETWEEN_FAILURES:
            failed_at = time.monotonic()
            announce(f"{flow}: {errors}")
            raise dg.Failure(errors)
        return dg.SensorResult(skip_reason=errors or _summary(tick.statuses), cursor=cursor)

    return sensor


def _tick(context: dg.SensorEvaluationContext, stages: Sequence[Stage]) -> _Tick:
    tick = _Tick()
    for stage, statuses in zip(stages, _survey_patiently(stages), strict=True):
        webhook.report_failures(stage, statuses)
        tick.statuses += statuses
        tick.errors += [status.error for status in statuses if status.error and status.last is None]
        # Asking Dagster's databases costs more than all the rest of an idle tick. The cursor names the
        # partitions that Dagster was last seen to know, and is lost along with them. It also names the
        # minute, so that a dead run is found even when no partition is the worse for it.
        names = [status.partition for status in statuses]
        cursor = fingerprint(stage.name, names, time.time() // 60)[:16]
        stirring = any(status.state == "running" or status.due or status.retry for status in statuses)
        try:
            sweep_scratch(stage)
            if stirring or cursor not in (context.cursor or ""):
                requests, complete = _requests(context.instance, stage, statuses)
                tick.requests += requests
                cursor = cursor if complete else "backlog"
        except (HssError, OSError) as error:
            tick.errors.append(describe(error))
            cursor = "failed"
        tick.cursors.append(cursor)
    return tick


def _survey_patiently(stages: Sequence[Stage]) -> list[list[Status]]:
    """A tick that finds nothing due waits for files that are about to settle, or for a run to end.

    Otherwise each of those would cost a whole round of the daemon, at every step of a chain.
    """
    now, settings = time.time(), stages[0].settings
    running = live_runs(settings)
    surveys = [survey(stage) for stage in stages]
    statuses = [status for found in surveys for status in found]
    soon = [s.settles_at for s in statuses if s.settles_at and s.settles_at <= now + _PATIENCE_SECONDS]
    if any(status.due for status in statuses) or not (soon or running):
        return surveys
    for _ in range(math.ceil((max(soon) - now if soon else _PATIENCE_SECONDS) / _POLL_SECONDS)):
        time.sleep(_POLL_SECONDS)
        if not running <= live_runs(settings):
            break
    return [survey(stage) for stage in stages]


def _summary(statuses: Sequence[Status]) -> str:
    unfresh = [f"{s.partition}: {s.error or s.reason}" for s in statuses if s.state != "fresh"]
    return "; ".join(unfresh[:_MOST_NAMED]) or f"All {len(statuses)} partitions are up to date."


def _requests(
    instance: dg.DagsterInstance, stage: Stage, statuses: list[Status]
) -> tuple[list[dg.RunRequest], bool]:
    """The runs to ask for now, and whether those are all."""
    flying = partitions_in_flight(instance, stage)
    known = set(instance.get_dynamic_partitions(stage.name))
    failures = failed_starts(instance, stage, statuses)
    _report_failed_starts(instance, stage, failures)
    spared = flying | {name for name, runs in failures.items() if must_back_off(runs)}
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
    requests = [
        dg.RunRequest(
            job_name=stage.name,
            partition_key=to_key(name),
            tags=run_tags(stage, name, wanted[name]) | expectation(stage, name),
        )
        for name in chosen
    ]
    return requests, len(chosen) == len(wanted)


def _report_failed_starts(
    instance: dg.DagsterInstance, stage: Stage, failures: Mapping[str, Sequence[dg.RunRecord]]
) -> None:
    """From the second on, since stopping `hss up` fails the runs that were just starting."""
    if webhook.is_configured(stage.settings):
        latest = {name: runs[0].dagster_run.run_id for name, runs in failures.items() if len(runs) > 1}
        webhook.report_failed_starts(
            stage, {name: (run_id, cause_of_failure(instance, run_id)) for name, run_id in latest.items()}
        )


def _has_run(status: Status) -> bool:
    """Whether another run would only repeat the last one."""
    return status.last is not None and status.state in ("fresh", "failed", "held") and not status.idle
