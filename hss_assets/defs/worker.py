"""A Celery worker. It loads Dagster and the jobs once, and forks a fresh process for each run."""

import gc
import logging
import os
import select
import signal
import socket
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

import dagster as dg
from celery.exceptions import CPendingDeprecationWarning
from celery.signals import worker_ready
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run_iterator
from dagster._grpc.types import ExecuteRunArgs
from dagster._serdes import unpack_value
from dagster_celery.config import TASK_EXECUTE_JOB_NAME
from dagster_celery.make_app import make_app

from hss_assets.changes.attempt import describe
from hss_assets.cluster.broker import QUEUE, TRANSPORT_OPTIONS
from hss_assets.cluster.settings import ClusterSettings
from hss_assets.definitions import build_definitions
from hss_assets.defs.history import PARTITION_TAG, alive, alive_lock
from hss_assets.defs.home import open_instance
from hss_assets.files.locks import is_held
from hss_assets.secrecy import redact
from hss_assets.settings import Settings
from hss_assets.workers import WorkerCrashed, die_with_parent

log = logging.getLogger(__name__)

_State = dg.DagsterRunStatus
_POLL_SECONDS = 2
_STOPPED = (_State.CANCELING, _State.CANCELED, _State.FAILURE)
# Only imported: a library that has started its threads would hang in a forked process.
_PRELOADED = (
    "hss_assets.bim.archive",
    "hss_assets.bim.geopackage",
    "hss_assets.bim.group",
    "hss_assets.bim.picture",
    "hss_assets.bim.tileset",
    "hss_assets.publish.publisher",
    "hss_assets.publish.backends.builtin",
    "deltalake",
    "pyarrow.compute",
    "pyarrow.dataset",
    "pyarrow.parquet",
    "pyogrio",
)


def work(settings: Settings, runs: int) -> int:
    """Returns after SIGTERM, once the runs under way have ended, or after Ctrl-C, which cancels them."""
    broker = settings.section(ClusterSettings).broker_url
    assert broker
    runner = _Runner(settings)
    app = make_app({"broker": broker.get_secret_value()})
    app.conf.update(
        # A lost message is sent again, so Redis need not track those that were taken. If it did, a run that
        # ended while Redis was away would keep its slot, and a worker with no other would never ask again.
        broker_transport_options={**TRANSPORT_OPTIONS, "ack_emulation": False},
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        # Together, these keep a busy worker from taking a run that an idle one could begin.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )

    @app.task(name=TASK_EXECUTE_JOB_NAME)
    def execute_job(execute_job_args_packed: Any) -> None:
        runner.take(unpack_value(execute_job_args_packed, ExecuteRunArgs).run_id)

    @worker_ready.connect
    def announce(**_: object) -> None:
        print(f"Working on {settings.data}, {runs} at a time. Stop with Ctrl-C.", flush=True)

    # Celery gives the root logger a handler, which would repeat every line.
    logging.getLogger("hss_assets").propagate = False
    # It also gives notice of a default that is set above, whenever Redis is lost.
    warnings.simplefilter("ignore", CPendingDeprecationWarning)
    gc.freeze()
    worker = app.Worker(
        hostname=f"hss-{os.getpid()}@{socket.gethostname()}",
        queues=[QUEUE],
        concurrency=runs,
        loglevel="WARNING",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    return int(worker.exitcode or 0)


class _Runner:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._instance = open_instance(settings)
        # From this installation: a run names the folder that `hss up` has the code in.
        self._jobs = {job.name: job for job in build_definitions(settings).resolve_all_job_defs()}
        for module in _PRELOADED:
            import_module(module)

    def take(self, run_id: str) -> None:
        """A message may come twice, or for a run that was cancelled while it waited."""
        run = self._waiting(run_id)
        if not run or is_held(alive_lock(self._settings, run_id)):
            return
        name = f"{run.job_name} {run.tags.get(PARTITION_TAG, '')}".strip()
        log.info("%s: running.", name)
        parent = os.getpid()
        ended, open_while_running = os.pipe()
        if not (child := os.fork()):
            self._be_the_run(run_id, parent)
        os.close(open_while_running)
        try:
            self._pass_on_a_cancellation(run_id, child, ended)
        finally:
            os.close(ended)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status:
            log.warning("%s did not finish: %s. It is done again.", name, WorkerCrashed(status))

    def _waiting(self, run_id: str) -> dg.DagsterRun | None:
        run = self._instance.get_run_by_id(run_id)
        return run if run and run.status is _State.STARTING else None

    def _pass_on_a_cancellation(self, run_id: str, child: int, ended: int) -> None:
        while not select.select([ended], [], [], _POLL_SECONDS)[0]:
            # Without the database, the run's lost locks end it.
            with suppress(Exception):
                run = self._instance.get_run_by_id(run_id)
                if not run or run.status in _STOPPED:
                    os.kill(child, signal.SIGINT)
                    return

    def _be_the_run(self, run_id: str, parent: int) -> NoReturn:
        status = 1
        try:
            die_with_parent(parent)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            with alive(self._settings, run_id):
                if run := self._waiting(run_id):
                    self._execute(run)
            status = 0
        except Exception as error:
            log.error("%s", describe(error))
        finally:
            sys.stdout.flush()
            os._exit(status)

    def _execute(self, run: dg.DagsterRun) -> None:
        instance = self._instance
        instance.report_engine_event(
            f"Taken by the worker on {socket.gethostname()} (pid {os.getpid()}).", run
        )
        try:
            for _ in execute_run_iterator(InMemoryJob(self._jobs[run.job_name]), run, instance):
                pass
        except BaseException as error:
            if (latest := instance.get_run_by_id(run.run_id)) and not latest.is_finished:
                instance.report_run_failed(latest, redact(f"The worker could not carry it out: {error!r}"))
            raise
