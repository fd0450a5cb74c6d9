"""The housekeeping job and its schedule."""

import time
from collections.abc import Callable, Iterable
from functools import partial

import dagster as dg

from hss_assets.errors import OutageError
from hss_assets.flows import all_stores, connect_s3, open_upkeeps
from hss_assets.operations.housekeeping import (
    JOB,
    Round,
    common_chores,
    is_due,
    keep_house,
    last_round,
    report_last_round,
)
from hss_assets.operations.upkeep import Chore
from hss_assets.runtime.instance import open_instance
from hss_assets.runtime.retention import dagster_chores
from hss_assets.runtime.runs import alive
from hss_assets.settings import Settings


def build(settings: Settings) -> dg.Definitions:
    job = _job(settings)

    @dg.schedule(
        name=f"{JOB}_schedule",
        job=job,
        cron_schedule="0 * * * *",
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Runs the housekeeping every `retention.every_hours`.",
    )
    def schedule() -> dg.RunRequest | dg.SkipReason:
        current = settings.reload()
        report_last_round(current)
        return dg.RunRequest() if is_due(current, time.time()) else dg.SkipReason("It is not due.")

    return dg.Definitions(jobs=[job], schedules=[schedule])


def do_chores(instance: dg.DagsterInstance, settings: Settings, now: float) -> Round:
    sources: list[Callable[[], Iterable[Chore]]] = [
        lambda: common_chores(settings, all_stores(), now),
        *(partial(upkeep.chores, settings, connect_s3, now) for upkeep in open_upkeeps()),
        partial(dagster_chores, instance, settings, now),
    ]
    return keep_house(settings, sources, now)


def execute_housekeeping(settings: Settings) -> Round:
    """In this process. The run shows in the UI like any other."""
    # It imports the definitions, which import this.
    from hss_assets.defs.execution import QUIET

    started = time.time()
    last_round(settings)
    with open_instance(settings) as instance:
        result = _job(settings).execute_in_process(QUIET, instance, raise_on_error=False)
    done = last_round(settings)
    if not done or done.at < started:
        failure = result.failure_data_for_node("tidy")
        error = failure and failure.error and (failure.error.cause or failure.error)
        if not error or error.cls_name in ("KeyboardInterrupt", "DagsterExecutionInterruptedError"):
            raise KeyboardInterrupt
        raise OutageError(f"The housekeeping did not finish: {error.message.strip()}")
    return done


def _job(settings: Settings) -> dg.JobDefinition:
    @dg.op(name="tidy", out=dg.Out(dg.Nothing))
    def tidy(context: dg.OpExecutionContext) -> None:
        with alive(settings, context.run.run_id):
            done = do_chores(context.instance, settings.reload(), time.time())
        context.log.info("Removed: %s.", ", ".join(f"{name} {n:,}" for name, n in done.removed.items()))
        if done.errors:
            raise dg.Failure("\n".join(done.errors), allow_retries=False)

    @dg.job(
        name=JOB,
        executor_def=dg.in_process_executor,
        description="Removes what the retention settings no longer keep. Received data is never removed.",
    )
    def job() -> None:
        tidy()

    return job
