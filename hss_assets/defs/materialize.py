"""What a run does: one attempt at a partition, and its results as Dagster's events."""

import shlex
import socket
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from hss_assets.defs.resources import SiteResource
from hss_assets.defs.specs import Job, Report
from hss_assets.defs.tables import table_metadata
from hss_assets.defs.worker_mismatch import refuse_disagreement
from hss_assets.errors import HeldError, HssError, InputError
from hss_assets.flows import followers_of, loose_files
from hss_assets.progress import announce
from hss_assets.reconcile.asset_graph import GRAPH
from hss_assets.reconcile.attempt import Attempt, begin, describe
from hss_assets.reconcile.keys import from_key
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.stage import Stage
from hss_assets.reconcile.survey import hand_over, offered_partitions, survey
from hss_assets.redaction import scrub
from hss_assets.runtime.runs import STAGE_TAG, WORKERS_TAG, alive, forget_old_runs
from hss_assets.storage.full_disk import full_disk

LOOSE_FILES = "no_loose_files"

_MOST_FINDINGS = 200


@dataclass
class _Built:
    reports: dict[str, Report] = field(default_factory=dict)
    errors: list[Exception] = field(default_factory=list)


def carry_out(
    context: dg.AssetExecutionContext, job: Job, site: SiteResource, options: dict[str, Any]
) -> Iterator[Any]:
    run = context.run
    try:
        stage = job.stage(site.settings(), site.connect_s3)
        with alive(stage.settings, run.run_id):
            if WORKERS_TAG in run.tags:
                context.instance.report_engine_event(f"Taken by the worker on {socket.gethostname()}.", run)
            forget_old_runs(context.instance, run)
            if context.selected_asset_keys:
                yield from _materialise(context, job, stage, options)
            else:
                yield from _check(context, job, stage)
    except Exception as error:
        scrub(error)
        if isinstance(error, HeldError) and context.has_partition_key:
            command = shlex.join(["hss", "accept", job.stage.flow, from_key(context.partition_key)])
            metadata = {"state": "held", "accept with": command}
            raise dg.Failure(describe(error), metadata, allow_retries=False) from error
        if isinstance(error, HssError | OSError) or full_disk(error):
            raise dg.Failure(describe(error), allow_retries=False) from error
        raise


def _materialise(
    context: dg.AssetExecutionContext, job: Job, stage: Stage, options: dict[str, Any]
) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
    """The results are given once the partition is free, since Dagster may never come back for the next."""
    run, partition = context.run, from_key(context.partition_key)
    # Anyone can add a key in the UI, so only a name that the stage itself lists gets near a path.
    if partition not in stage.partitions():
        raise InputError(f"{partition} has no input now. What was built from it stays.")
    if STAGE_TAG in run.tags:
        refuse_disagreement(context.instance, run, stage, partition)
    else:
        options["manual"] = True
    checks = context.selected_asset_check_keys
    wanted = {key.to_user_string() for key in (*context.selected_asset_keys, *(c.asset_key for c in checks))}
    built = _build(job, stage, partition, wanted, options, run.run_id)
    if run.remote_job_origin:
        _announce_outcome(stage, partition)
    for name, report in built.reports.items():
        key, rows = dg.AssetKey.from_user_string(name), job.assets[name].rows
        if key in context.selected_asset_keys:
            counts = table_metadata(stage, rows, partition) if rows else {}
            metadata = {**counts, **report.metadata, "reused": report.reused}
            yield dg.MaterializeResult(key, metadata, data_version=dg.DataVersion(report.version))
        for check in checks:
            if check.asset_key == key:
                yield dg.AssetCheckResult(**verdict(stage, check, report.problems.get(check.name, ())))
    held = {k: v for error in built.errors if isinstance(error, HeldError) for k, v in error.findings.items()}
    # The loose files are about no partition, so one that fails must not void their check.
    for check in checks:
        if check.name in (LOOSE_FILES, *held) and check.asset_key.to_user_string() not in built.reports:
            yield dg.AssetCheckResult(**verdict(stage, check, held.get(check.name, ())))
    if built.errors:
        raise built.errors[0]


def _check(context: dg.AssetExecutionContext, job: Job, stage: Stage) -> Iterator[Any]:
    """Of the run's partition, or of all. Findings come from building, which reuses what is up to date."""
    checks = context.selected_asset_check_keys
    findings: dict[dg.AssetCheckKey, list[str]] = {check: [] for check in checks}
    only = from_key(context.partition_key) if context.has_partition_key else None
    statuses = survey(stage) if any(check.name != LOOSE_FILES for check in checks) else []
    offered = offered_partitions(stage, statuses) or ()
    for status in statuses:
        if status.partition is None:
            raise InputError(status.error)
        if status.partition not in offered or only not in (None, status.partition):
            continue
        built = _Built()
        if status.state == "fresh" and not status.idle:
            built = _build(job, stage, status.partition, job.assets, {}, context.run.run_id)
        why = describe(built.errors[0]) if built.errors else status.error or status.reason
        for check in checks:
            report = built.reports.get(check.asset_key.to_user_string())
            found = report.problems.get(check.name, ()) if report else [f"Not checked: {why}"]
            findings[check] += [text if only else f"{status.partition}: {text}" for text in found]
    # In a run with no partition, Dagster fails to turn a result into an evaluation.
    kind = dg.AssetCheckResult if only else dg.AssetCheckEvaluation
    for check in checks:
        yield kind(**verdict(stage, check, findings[check]))


def _build(
    job: Job, stage: Stage, partition: str, wanted: Collection[str], options: Mapping[str, Any], run_id: str
) -> _Built:
    with begin(stage, partition, options, run_id) as attempt:
        built = _Built() if attempt.withdrawn else _build_assets(job, attempt, wanted)
    hand_over(stage, partition, followers_of(stage))
    return built


def _build_assets(job: Job, attempt: Attempt[Stage], wanted: Collection[str]) -> _Built:
    """One that fails stops only those that are made from it. The receipt takes them all."""
    attempt.wanted = wanted
    built = _Built()
    for key, sources in GRAPH[job.stage.name].items():
        if key not in wanted or any(source in wanted and source not in built.reports for source in sources):
            continue
        try:
            report = job.assets[key].build(attempt)
            for found in report.problems.values():
                attempt.warn(found)
            if len(built.reports) + 1 == len(job.assets):
                attempt.finish()
            built.reports[key] = report
        except Exception as error:
            attempt.fail(error)
            built.errors.append(error)
    return built


def _announce_outcome(stage: Stage, partition: str) -> None:
    if last := Ledger(stage.settings, stage.name, partition).last():
        outcome = f"{'held' if last.held else 'failed'}: {last.error}" if last.error else f"{last.outcome}."
        announce(f"{stage.name} {partition}: {outcome}")


def verdict(stage: Stage, check: dg.AssetCheckKey, found: Sequence[str] = ()) -> dict[str, Any]:
    """The fields of a check's result."""
    if check.name == LOOSE_FILES:
        found = loose_files(stage.settings, stage.flow)
    fields = {"asset_key": check.asset_key, "check_name": check.name, "severity": dg.AssetCheckSeverity.WARN}
    if not found:
        return {**fields, "passed": True}
    more = f" ({len(found) - 1} more in the metadata)" if len(found) > 1 else ""
    metadata = {"findings": len(found), "details": dg.MetadataValue.json(list(found[:_MOST_FINDINGS]))}
    return {**fields, "passed": False, "description": found[0] + more, "metadata": metadata}
