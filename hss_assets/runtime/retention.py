"""Forgetting Dagster's old runs and ticks, and what it leaves behind of them."""

from collections.abc import Iterator
from functools import partial

import dagster as dg
import sqlalchemy as sa

# `purge_ticks` takes these, and Dagster's own retention setting counts in whole days.
from dagster._core.scheduler.instigation import TickStatus

# Dagster keeps a run's check results for ever, also when the run is deleted, and has no call to remove them.
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable

from hss_assets.operations.housekeeping import JOB
from hss_assets.operations.maintenance import DAY_SECONDS, Chore
from hss_assets.operations.settings import RetentionSettings
from hss_assets.reconcile.asset_graph import STAGE_OF
from hss_assets.runtime.runs import PARTITION_TAG, delete_run, is_own
from hss_assets.settings import Settings
from hss_assets.storage.locks import is_held

_PAGE = 500
_MOMENT_SECONDS = 1e-4
_State = dg.DagsterRunStatus
_INSTIGATORS = {f"{JOB}_schedule", *(f"{asset.partition('/')[0]}_sensor" for asset in STAGE_OF)}


def dagster_chores(
    instance: dg.DagsterInstance, location: str, settings: Settings, now: float
) -> Iterator[Chore]:
    config = settings.section(RetentionSettings)
    yield Chore(
        "Dagster's runs", partial(_forget_runs, instance, location, now - config.run_days * DAY_SECONDS)
    )
    yield Chore("Dagster's check results", partial(_forget_checks, instance))
    yield Chore("Dagster's ticks", partial(_forget_ticks, instance, location, config, now))
    yield Chore("lock files", partial(_remove_run_locks, instance, settings))


def _forget_runs(instance: dg.DagsterInstance, location: str, before: float) -> int:
    """Each partition keeps its last success and its last failure, or the UI would show it as never built."""
    ended = dg.RunsFilter(statuses=[_State.SUCCESS, _State.FAILURE, _State.CANCELED])
    seen, old, cursor = set(), [], None
    while records := instance.get_run_records(ended, limit=_PAGE, cursor=cursor):
        for record in records:
            run = record.dagster_run
            if not is_own(instance, run, location):
                continue
            kind = (
                run.job_name,
                run.tags.get(PARTITION_TAG),
                frozenset(run.asset_selection or ()),
                run.is_success,
            )
            if kind in seen and record.update_timestamp.timestamp() < before:
                old.append(run.run_id)
            seen.add(kind)
        cursor = records[-1].dagster_run.run_id
    for run_id in old:
        delete_run(instance, run_id)
    return len(old)


def _forget_checks(instance: dg.DagsterInstance) -> int:
    table, connect = AssetCheckExecutionsTable, instance.event_log_storage.index_connection  # type: ignore[attr-defined]
    is_ours = table.c.asset_key.in_([dg.AssetKey.from_user_string(key).to_string() for key in STAGE_OF])
    # In this order, since a run is recorded before anything names it.
    with connect() as connection:
        named = set(connection.scalars(sa.select(table.c.run_id).where(is_ours).distinct()))
    # A result that was reported without a run names none.
    gone = list(filter(None, named - set(instance.get_run_ids())))
    deleted = 0
    for start in range(0, len(gone), _PAGE):
        with connect() as connection:
            doomed = is_ours & table.c.run_id.in_(gone[start : start + _PAGE])
            deleted += connection.execute(table.delete().where(doomed)).rowcount
    return deleted


def _forget_ticks(instance: dg.DagsterInstance, location: str, config: RetentionSettings, now: float) -> int:
    """Also those of sensors that are stopped or gone, which Dagster's daemon never purges."""
    ages = ((config.idle_tick_hours * 3600, [TickStatus.SKIPPED]), (config.tick_days * DAY_SECONDS, None))
    deleted = 0
    for state in instance.all_instigator_state():
        names = state.instigator_origin_id, state.selector_id
        is_ours = state.origin.location_name == location and state.instigator_name in _INSTIGATORS
        # The daemon goes on from the latest tick.
        for latest in instance.get_ticks(*names, limit=1) if is_ours else ():
            for seconds, statuses in ages:
                before = min(now - seconds, latest.timestamp - _MOMENT_SECONDS)
                deleted += len(instance.get_ticks(*names, before=before, statuses=statuses))
                instance.purge_ticks(*names, before, statuses)
    return deleted


def _remove_run_locks(instance: dg.DagsterInstance, settings: Settings) -> int:
    """Those of killed runs. Any other lock file is used again, so removing it could admit two holders."""
    removed = 0
    for lock in (settings.locks / "runs").glob("*.lock"):
        run = instance.get_run_by_id(lock.stem)
        if (run is None or run.is_finished) and not is_held(lock):
            lock.unlink(missing_ok=True)
            removed += 1
    return removed
