"""The housekeeping job and its schedule."""

import time
from collections.abc import Callable, Iterable
from functools import partial

import dagster as dg

from hss_assets.defs.resources import SiteResource
from hss_assets.flows import all_stores, maintenance
from hss_assets.operations.housekeeping import (
    JOB,
    Round,
    common_chores,
    is_due,
    keep_house,
    report_last_round,
)
from hss_assets.operations.maintenance import Chore
from hss_assets.runtime.retention import dagster_chores
from hss_assets.runtime.runs import alive, location_of


@dg.op(name="hss_tidy", out=dg.Out(dg.Nothing))
def tidy(context: dg.OpExecutionContext, hss_site: SiteResource) -> None:
    with alive(hss_site.defaults(), context.run.run_id):
        done = do_chores(context.instance, location_of(context.run), hss_site, time.time())
    context.log.info("Removed: %s.", ", ".join(f"{name} {n:,}" for name, n in done.removed.items()))
    if done.errors:
        raise dg.Failure("\n".join(done.errors), allow_retries=False)


@dg.job(name=JOB, executor_def=dg.in_process_executor)
def job() -> None:
    """Removes what the retention settings no longer keep. Received data is never removed."""
    tidy()


@dg.schedule(job=job, cron_schedule="0 * * * *", default_status=dg.DefaultScheduleStatus.RUNNING)
def housekeeping_schedule(hss_site: SiteResource) -> dg.RunRequest | dg.SkipReason:
    """Runs the housekeeping every `retention.every_hours`."""
    settings = hss_site.settings()
    report_last_round(settings)
    return dg.RunRequest() if is_due(settings, time.time()) else dg.SkipReason("It is not due.")


def do_chores(instance: dg.DagsterInstance, location: str, site: SiteResource, now: float) -> Round:
    settings = site.settings()
    sources: list[Callable[[], Iterable[Chore]]] = [
        lambda: common_chores(settings, all_stores(), now),
        *(partial(chores, settings, site.connect_s3, now) for chores in maintenance("chores").values()),
        partial(dagster_chores, instance, location, settings, now),
    ]
    return keep_house(settings, sources, now)
