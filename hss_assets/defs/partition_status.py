"""Keeps Dagster's partitions, and its marks on them, in line with what `hss status` says."""

from collections.abc import Collection, Sequence

import dagster as dg

from hss_assets.defs.specs import Job
from hss_assets.defs.tables import table_metadata
from hss_assets.reconcile.keys import from_key, to_key
from hss_assets.reconcile.stage import Stage
from hss_assets.reconcile.survey import Status, offered_partitions
from hss_assets.runtime.runs import REASON_TAG

_CODE_VERSION_TAG = "dagster/code_version"
_ROWS = "dagster/row_count"
_PAGE = 500
_Mark = dg.AssetPartitionStatus


def update_partitions(
    instance: dg.DagsterInstance, job: Job, stage: Stage, statuses: Sequence[Status], flying: Collection[str]
) -> None:
    """A partition's history stays, and shows again if it returns. Open-source Dagster cannot wipe it."""
    if (offered := offered_partitions(stage, statuses)) is None:
        return
    known = set(instance.get_dynamic_partitions(stage.name))
    if new := [key for key in map(to_key, offered) if key not in known]:
        instance.add_dynamic_partitions(stage.name, new)
    gone = known - {to_key(name) for name in (*offered, *flying)}
    for key in gone:
        instance.delete_dynamic_partition(stage.name, key)
    # A withdrawal is no run, so its new total is reported here.
    for name, asset in job.assets.items():
        if gone and asset.rows and (total := table_metadata(stage, asset.rows, None)):
            instance.report_runless_asset_event(dg.AssetObservation(name.split("/"), metadata=total))


def mismarked(instance: dg.DagsterInstance, job: Job, statuses: Sequence[Status]) -> dict[str, str]:
    """Why a partition needs a run that only repeats its last one, and so reuses every output.

    Dagster's home was lost, a command recorded the run in another instance, or it died after its receipt.
    """
    reason = f"Dagster has no record of it from code version {job.recipe}"
    settled = {
        to_key(s.partition): s
        for s in statuses
        if s.partition and s.last and s.state in ("fresh", "failed", "held") and not (s.idle or s.retry)
    }
    if not settled:
        return {}
    assets = [dg.AssetKey.from_user_string(name) for name in job.assets]
    marks = [instance.get_status_by_partition(key, list(settled), job.partitions) or {} for key in assets]
    versions = _code_versions(instance, assets[-1], set(settled))
    fresh = [from_key(key) for key, status in settled.items() if status.state == "fresh"]
    # Only a materialisation sets off what others have built on a table.
    tables = [key for key, asset in zip(assets, job.assets.values(), strict=True) if asset.rows]
    has_shrunk = fresh and any(_has_shrunk(instance, table) for table in tables)
    wrong = {fresh[0]: "rows were withdrawn"} if has_shrunk else {}
    for key, status in settled.items():
        shown = {of_asset.get(key) for of_asset in marks}
        is_built = shown == {_Mark.MATERIALIZED} and versions.get(key) == str(job.recipe)
        if not (is_built if status.state == "fresh" else _Mark.FAILED in shown):
            last = status.last and status.last.run_id and instance.get_run_by_id(status.last.run_id)
            # If one such run did not help, another would not.
            if not (last and last.tags.get(REASON_TAG) == reason):
                wrong[from_key(key)] = reason
    return wrong


def _has_shrunk(instance: dg.DagsterInstance, asset: dg.AssetKey) -> bool:
    """Since its last materialisation, by the count that `update_partitions` reported."""
    seen = next(iter(instance.fetch_observations(asset, 1).records), None)
    built = instance.get_latest_materialization_event(asset) if seen else None
    if not (seen and built and seen.timestamp > built.timestamp):
        return False
    before, now = built.asset_materialization, seen.asset_observation
    return bool(before and now and before.metadata.get(_ROWS) != now.metadata.get(_ROWS))


def _code_versions(instance: dg.DagsterInstance, asset: dg.AssetKey, keys: set[str]) -> dict[str, str | None]:
    """Of each partition's latest materialisation. A look-up for each would take many times as long."""
    found: dict[str, str | None] = {}
    while wanted := sorted(keys - found.keys())[:_PAGE]:
        latest = instance.fetch_materializations(
            dg.AssetRecordsFilter(asset, asset_partitions=wanted), len(wanted)
        )
        for event in (record.asset_materialization for record in latest.records):
            if event and event.partition:
                found.setdefault(event.partition, (event.tags or {}).get(_CODE_VERSION_TAG))
        if not latest.has_more:
            found = dict.fromkeys(wanted) | found
    return found
