"""Forgetting Dagster's old runs and ticks, and what it leaves behind of them."""

import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import dagster as dg
import sqlalchemy as sa
from dagster._core.scheduler.instigation import TickStatus
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable
from dagster._core.storage.runs.schema import RunsTable, RunTagsTable
from dagster._core.storage.schedules.schema import JobTickTable

from hss_assets.defs.history import PARTITION_TAG
from hss_assets.files.locks import is_held
from hss_assets.flows import STAGES
from hss_assets.operations.housekeeping import JOB
from hss_assets.operations.settings import RetentionSettings
from hss_assets.operations.upkeep import DAY_SECONDS, Chore
from hss_assets.settings import Settings

_PAGE = 500
_State = dg.DagsterRunStatus
_FLOWS = {stage.flow for stage in STAGES}
_JOBS = {JOB, *(stage.name for stage in STAGES)}


def dagster_chores(instance: dg.DagsterInstance, settings: Settings, now: float) -> Iterator[Chore]:
    config = settings.section(RetentionSettings)
    yield Chore("Dagster's runs", partial(_forget_runs, instance, now - config.run_days * DAY_SECONDS))
    yield Chore("Dagster's check results", partial(_forget_checks, instance))
    yield Chore("Dagster's run tags", partial(_forget_tags, instance))
    yield Chore("Dagster's ticks", partial(_forget_ticks, instance, config, now))
    yield Chore("lock files", partial(_remove_run_locks, instance, settings))


def _forget_runs(instance: dg.DagsterInstance, before: float) -> int:
    """Each partition keeps its last success and its last failure, or the UI would show it as never built."""
    ended = dg.RunsFilter(statuses=[_State.SUCCESS, _State.FAILURE, _State.CANCELED])
    seen, old, cursor = set(), [], None
    while records := instance.get_run_records(ended, limit=_PAGE, cursor=cursor):
        for record in records:
            run = record.dagster_run
            assets = frozenset(run.asset_selection or ())
            # `dagster dev` may share its home with other projects.
            is_ours = run.job_name in _JOBS or any(key.path[0] in _FLOWS for key in assets)
            kind = (run.job_name, run.tags.get(PARTITION_TAG), assets, run.is_success)
            if is_ours and kind in seen and record.update_timestamp.timestamp() < before:
                old.append(run.run_id)
            seen.add(kind)
        cursor = records[-1].dagster_run.run_id
    for run_id in old:
        instance.delete_run(run_id)
    return len(old)


def _forget_checks(instance: Any) -> int:
    """Dagster keeps a run's check results for ever, also when the run is deleted."""
    return _delete_orphans(instance, instance.event_log_storage.index_connection, AssetCheckExecutionsTable)


def _forget_tags(instance: Any) -> int:
    """On SQLite, which it does not ask to keep foreign keys, it keeps the tags too."""
    return _delete_orphans(instance, instance.run_storage.connect, RunTagsTable)


def _delete_orphans(
    instance: Any, connect: Callable[[], AbstractContextManager[sa.Connection]], table: sa.Table
) -> int:
    # In this order, since a run is recorded before anything names it.
    with connect() as connection:
        named = set(connection.scalars(sa.select(table.c.run_id).distinct()))
    with instance.run_storage.connect() as connection:
        # A result that was reported without a run names none.
        gone = list(filter(None, named - set(connection.scalars(sa.select(RunsTable.c.run_id)))))
    deleted = 0
    for start in range(0, len(gone), _PAGE):
        with connect() as connection:
            doomed = table.c.run_id.in_(gone[start : start + _PAGE])
            deleted += connection.execute(table.delete().where(doomed)).rowcount
    return deleted


def _forget_ticks(instance: Any, config: RetentionSettings, now: float) -> int:
    """Also those of sensors that are stopped or gone, which Dagster's daemon never purges."""

    def older(seconds: float) -> Any:
        return JobTickTable.c.timestamp < dt.datetime.fromtimestamp(now - seconds, dt.UTC)

    ours = [
        state.selector_id
        for state in instance.all_instigator_state()
        if state.instigator_name.removesuffix("_sensor").removesuffix("_schedule") in _JOBS | _FLOWS
    ]
    idle = (JobTickTable.c.status == TickStatus.SKIPPED.value) & older(config.idle_tick_hours * 3600)
    deleted = 0
    for selector in ours:
        own = JobTickTable.c.selector_id == selector
        with instance.schedule_storage.connect() as connection:
            # The daemon goes on from the latest tick.
            latest = connection.scalar(sa.select(sa.func.max(JobTickTable.c.id)).where(own)) or 0
            doomed = own & (JobTickTable.c.id < latest) & (idle | older(config.tick_days * DAY_SECONDS))
            deleted += connection.execute(JobTickTable.delete().where(doomed)).rowcount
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
