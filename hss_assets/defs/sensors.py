"""The sensor of a flow: a survey of each of its stages, turned into run requests.

A tick costs Dagster more than a survey costs hss, so the stages of a flow share one.
"""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from hss_assets.defs.materialize import LOOSE_FILES, verdict
from hss_assets.defs.partition_status import mismarked, update_partitions
from hss_assets.defs.resources import SiteResource
from hss_assets.defs.specs import Job
from hss_assets.defs.worker_mismatch import expectation
from hss_assets.errors import HssError
from hss_assets.flows import SECTIONS, STAGES, loose_files
from hss_assets.operations import webhook
from hss_assets.progress import announce
from hss_assets.reconcile.attempt import describe
from hss_assets.reconcile.keys import to_key
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.rota import Rota
from hss_assets.reconcile.stage import Stage, fingerprint
from hss_assets.reconcile.survey import BRIEFLY, Status, survey, sweep_scratch, wants_daemon_run
from hss_assets.runtime.instance import LOCATION
from hss_assets.runtime.runs import (
    cause_of_failure,
    failed_starts,
    live_runs,
    must_back_off,
    partitions_in_flight,
    run_tags,
)
from hss_assets.settings import Settings

MOST_REQUESTS = 25
"""How many runs of one stage may be queued at once, so that its backlog does not hold up other flows."""

_SECONDS_BETWEEN_FAILURES = 300
_SECONDS_BETWEEN_FULL_LOOKS = 300
_PATIENCE_SECONDS = 4
_POLL_SECONDS = 0.1
# The daemon goes round every 5 s, and each tick costs it a fiftieth of a core. Flows that gather their input
# in batches sit out a round or two.
_INTERVAL_SECONDS = {"measurements": 8, "ngsi": 8, "site": 13, "energy": 13}
_MOST_NAMED = 10


@dataclass
class _Tick:
    cursors: list[str] = field(default_factory=list)
    requests: list[dg.RunRequest] = field(default_factory=list)
    statuses: list[Status] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    events: list[Any] = field(default_factory=list)
    loose_files: list[str] = field(default_factory=list)


def build_sensors(
    site: SiteResource, jobs: Iterable[Job], targets: Iterable[Any]
) -> list[dg.SensorDefinition]:
    """`targets` are the jobs as Dagster has them."""
    named = {target.name: target for target in targets}
    flows: dict[str, list[Job]] = {}
    for job in sorted(jobs, key=lambda job: STAGES.index(job.stage)):
        flows.setdefault(job.stage.flow, []).append(job)
    return [_sensor(flow, site, own, [named[job.stage.name] for job in own]) for flow, own in flows.items()]


def _sensor(
    flow: str, resource: SiteResource, jobs: Sequence[Job], targets: Sequence[Any]
) -> dg.SensorDefinition:
    failed_at, site = -math.inf, None
    settings: Settings | None = None
    rotas: list[Rota] = []

    @dg.sensor(
        name=f"{flow}_sensor",
        jobs=targets,
        minimum_interval_seconds=_INTERVAL_SECONDS.get(flow, 1),
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Compares what is built with what is there, and runs the partitions that differ.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        nonlocal failed_at, site, settings
        # Not as a resource of the sensor, for which Dagster would open its databases at every tick.
        if site is None:
            with resource.process_config_and_initialize_cm() as resolved:
                site = resolved
        try:
            current: Settings = settings.reload() if settings else site.settings()
            if current is not settings:
                rotas[:] = [Rota() for _ in jobs]
            settings = current
            settings.refuse_unknown_tables(SECTIONS)
            tick = _tick(context, jobs, [job.stage(settings, site.connect_s3) for job in jobs], rotas)
            webhook.report_problem(settings, "settings", None)
        except HssError as error:
            webhook.report_problem(site.defaults(), "settings", str(error))
            tick = _Tick(cursors=(context.cursor or "").split(), errors=[str(error)])
        cursor = " ".join(tick.cursors)
        if tick.requests:
            return dg.SensorResult(run_requests=tick.requests, cursor=cursor, asset_events=tick.events)
        errors = " ".join(list(dict.fromkeys(tick.errors))[:_MOST_NAMED])
        # Each failed tick is logged with its traceback, and kept for a month.
        if errors and time.monotonic() - failed_at >= _SECONDS_BETWEEN_FAILURES:
            failed_at = time.monotonic()
            announce(f"{flow}: {errors}")
            raise dg.Failure(errors)
        reason = " ".join([*tick.loose_files[:_MOST_NAMED], errors or _summary(tick.statuses)])
        return dg.SensorResult(skip_reason=reason, cursor=cursor, asset_events=tick.events)

    return sensor


def _tick(
    context: dg.SensorEvaluationContext, jobs: Sequence[Job], stages: Sequence[Stage], rotas: Sequence[Rota]
) -> _Tick:
    tick, before = _Tick(), (context.cursor or "").split()
    location = context.code_location_origin.location_name if context.code_location_origin else LOCATION
    for job, stage, statuses in zip(jobs, stages, _survey_patiently(stages, rotas), strict=True):
        webhook.report_failures(stage, statuses)
        tick.statuses += statuses
        tick.errors += [status.error for status in statuses if status.error and status.last is None]
        # Asking Dagster's databases costs more than all the rest of an idle tick. The cursor names what they
        # were last seen to agree with, and is lost along with them. It also names the time, so that a dead
        # run is found even when no partition is the worse for it.
        seen = [(s.partition, s.state, s.idle, s.last and s.last.at) for s in statuses]
        cursor = fingerprint(stage.name, seen, time.time() // _SECONDS_BETWEEN_FULL_LOOKS)[:16]
        try:
            sweep_scratch(stage)
            if cursor not in before or any(s.state == "running" or s.due or s.retry for s in statuses):
                requests, is_done = _requests(
                    context.instance, location, job, stage, statuses, cursor not in before
                )
                tick.requests += requests
                cursor = cursor if is_done else "busy"
        except (HssError, OSError) as error:
            tick.errors.append(describe(error))
            cursor = "failed"
        tick.cursors.append(cursor)
        _check_loose_files(tick, job, stage, before)
    return tick


def _check_loose_files(tick: _Tick, job: Job, stage: Stage, before: Sequence[str]) -> None:
    """Evaluates the check whenever they differ from those that the cursor names."""
    for key in (key for key, asset in job.assets.items() if asset.has_input_folder):
        tick.loose_files = loose_files(stage.settings, stage.flow)
        found = [f"loose:{fingerprint(tick.loose_files)[:16]}"] if tick.loose_files else []
        tick.cursors += found
        if found != [word for word in before if word.startswith("loose:")]:
            check = dg.AssetCheckKey(dg.AssetKey.from_user_string(key), LOOSE_FILES)
            tick.events.append(dg.AssetCheckEvaluation(**verdict(stage, check)))


def _survey_patiently(stages: Sequence[Stage], rotas: Sequence[Rota]) -> list[list[Status]]:
    """A tick that finds nothing due waits for files that are about to settle, or for a run to end.

    Otherwise each of those would cost a whole round of the daemon, at every step of a chain.
    """

    def look() -> list[list[Status]]:
        return [survey(stage, patience=BRIEFLY, rota=rota) for stage, rota in zip(stages, rotas, strict=True)]

    now, settings = time.time(), stages[0].settings
    running = live_runs(settings)
    surveys = look()
    statuses = [status for found in surveys for status in found]
    soon = [s.settles_at for s in statuses if s.settles_at and s.settles_at <= now + _PATIENCE_SECONDS]
    if any(status.due for status in statuses) or not (soon or running):
        return surveys
    for _ in range(math.ceil((max(soon) - now if soon else _PATIENCE_SECONDS) / _POLL_SECONDS)):
        time.sleep(_POLL_SECONDS)
        if not running <= live_runs(settings):
            break
    return look()


def _summary(statuses: Sequence[Status]) -> str:
    unfresh = [f"{s.partition}: {s.error or s.reason}" for s in statuses if s.state != "fresh"]
    return "; ".join(unfresh[:_MOST_NAMED]) or f"All {len(statuses)} partitions are up to date."


def _requests(
    instance: dg.DagsterInstance, location: str, job: Job, stage: Stage, statuses: list[Status], is_news: bool
) -> tuple[list[dg.RunRequest], bool]:
    """The runs to ask for now, and whether that leaves nothing to look at again."""
    flying = partitions_in_flight(instance, location, stage)
    update_partitions(instance, job, stage, statuses, flying)
    failures = failed_starts(instance, location, stage, statuses)
    _report_failed_starts(instance, stage, failures)
    spared = flying | {name for name, runs in failures.items() if must_back_off(runs)}
    repeats = mismarked(instance, job, statuses) if is_news and not flying else {}
    wanted = {}
    # The longest since its last run goes first, so that busy or failing partitions starve no other.
    for status in sorted(statuses, key=lambda status: status.last.at if status.last else 0):
        if status.partition is None or status.partition in spared:
            continue
        reason = status.reason if wants_daemon_run(stage, status) else repeats.get(status.partition)
        # A run that ended since the survey has left a newer record.
        if reason and Ledger(stage.settings, stage.name, status.partition).last() == status.last:
            wanted[status.partition] = reason
    chosen = list(wanted)[: max(0, MOST_REQUESTS - len(flying))]
    # With no run key: a key is spent for ever, and each request here names a new attempt.
    requests = [
        dg.RunRequest(
            job_name=stage.name,
            partition_key=to_key(name),
            tags=run_tags(stage, name, wanted[name]) | expectation(stage, name),
        )
        for name in chosen
    ]
    return requests, not flying and len(chosen) == len(wanted)


def _report_failed_starts(
    instance: dg.DagsterInstance, stage: Stage, failures: Mapping[str, Sequence[dg.RunRecord]]
) -> None:
    """From the second on, since stopping `hss up` fails the runs that were just starting."""
    if webhook.is_configured(stage.settings):
        latest = {name: runs[0].dagster_run.run_id for name, runs in failures.items() if len(runs) > 1}
        webhook.report_failed_starts(
            stage, {name: (run_id, cause_of_failure(instance, run_id)) for name, run_id in latest.items()}
        )
