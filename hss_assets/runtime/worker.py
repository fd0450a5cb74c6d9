"""dagster-celery's worker, set up for this data folder."""

import logging
import os
import socket
import warnings
from importlib import import_module

from celery.exceptions import CPendingDeprecationWarning
from celery.signals import worker_ready
from dagster_celery.app import app

from hss_assets.runtime.deadlines import limit_dagsters_waits
from hss_assets.runtime.instance import dagster_variables
from hss_assets.settings import Settings
from hss_assets.storage.cluster.broker import QUEUE, TRANSPORT_OPTIONS
from hss_assets.storage.cluster.settings import BROKER_VARIABLE


def work(settings: Settings, runs: int) -> int:
    """Returns after SIGTERM or Ctrl-C, once the runs under way have ended."""
    os.environ.update(dagster_variables(settings))
    limit_dagsters_waits()
    app.conf.update(
        broker_url=settings.environment[BROKER_VARIABLE],
        # A run's state is in Dagster's database, and its sign of life is a lock.
        result_backend=None,
        # A run whose message is lost is asked for anew, so Redis need not track those that were taken. If it
        # did, a run that ended while Redis was away would keep its slot for ever.
        broker_transport_options={**TRANSPORT_OPTIONS, "ack_emulation": False},
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        # Together, these keep a busy worker from taking a run that an idle one could begin.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_max_tasks_per_child=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )

    @worker_ready.connect
    def announce(**_: object) -> None:
        print(f"Working on {settings.data}, {runs} at a time. Stop with Ctrl-C.", flush=True)

    # Once, for all the processes that Celery forks.
    import_module("hss_assets.definitions")
    # Celery gives the root logger a handler, which would repeat every line.
    logging.getLogger("hss_assets").propagate = False
    # It also gives notice of a default that is set above, whenever Redis is lost.
    warnings.simplefilter("ignore", CPendingDeprecationWarning)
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
