"""Sends runs to the workers. A message only names a run, so one that is lost can be sent again."""

import time
from contextlib import suppress
from typing import Any

import dagster as dg
from dagster._core.launcher import LaunchRunContext
from dagster_celery.launcher import CeleryRunLauncher
from kombu.exceptions import OperationalError

from hss_assets.cluster.broker import TRANSPORT_OPTIONS, waiting_messages
from hss_assets.cluster.settings import place_of
from hss_assets.defs.disagreement import expectation
from hss_assets.defs.history import WORKERS_TAG, last_heard_at
from hss_assets.errors import OutageError
from hss_assets.settings import load_settings

_RESEND_SECONDS = 10


class WorkerLauncher(CeleryRunLauncher):
    broker: str

    def app_args(self) -> dict[str, Any]:
        # Celery keeps no results: a run's state is in Dagster's database, and its sign of life is a lock.
        options = {"broker_transport_options": {**TRANSPORT_OPTIONS, "max_retries": 0}}
        return {**super().app_args(), "backend": None, "config_source": self.config_source | options}

    def launch_run(self, context: LaunchRunContext) -> None:
        run = context.dagster_run
        self._instance.add_run_tags(run.run_id, {WORKERS_TAG: "true", **expectation(load_settings(), run)})
        self._send(run)

    def send_again_if_lost(self, record: dg.RunRecord) -> None:
        """For a run that no worker has begun. Redis was restarted, or a worker died as it took the run."""
        if time.time() - last_heard_at(self._instance, record) > _RESEND_SECONDS:
            with suppress(OutageError):
                if not waiting_messages(self.broker):
                    self._send(record.dagster_run)

    def terminate(self, run_id: str) -> bool:
        """The worker watches its run's status."""
        run = self._instance.get_run_by_id(run_id)
        if not run or run.is_finished or WORKERS_TAG not in run.tags:
            return False
        self._instance.report_run_canceling(run)
        return True

    def _send(self, run: dg.DagsterRun) -> None:
        try:
            super().launch_run(LaunchRunContext(run, None))
        except OperationalError as error:
            message = f"The run waits for Redis at {place_of(self.broker)}: {error}"
            self._instance.report_engine_event(message, run)
