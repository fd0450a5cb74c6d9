"""Carrying out requested regions: one after another in each country, each in a process of its own."""

import logging
import threading

from hss_assets.city.api.runs import Run, find_run, save_run, unfinished_runs
from hss_assets.errors import HssError
from hss_assets.reconcile.attempt import describe
from hss_assets.settings import Settings
from hss_assets.storage.locks import hold
from hss_assets.sync.city_regions import carry_out
from hss_assets.workers import WorkerCrashed, map_in_processes

log = logging.getLogger(__name__)

MOST_STARTS = 5


class Runner:
    """A worker dies with the server, and its run stays unfinished for the next server to take up."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._busy: set[str] = set()
        self._guard = threading.Lock()
        self._is_stopped = False

    def wake(self) -> None:
        with self._guard:
            for country in {run.country for run in unfinished_runs(self._settings)} - self._busy:
                self._busy.add(country)
                threading.Thread(target=self._drain, args=(country,), daemon=True).start()

    def stop(self) -> None:
        self._is_stopped = True

    def _drain(self, country: str) -> None:
        try:
            # Another server on this data folder may be at the same queue.
            with hold(self._settings.locks / "city_runs" / f"{country}.lock"):
                while run := self._next(country):
                    self._carry_out(run)
        except Exception:
            log.exception("The regions of %s wait for the next request or restart.", country)
            self._busy.discard(country)

    def _next(self, country: str) -> Run | None:
        with self._guard:
            waiting = [] if self._is_stopped else unfinished_runs(self._settings)
            run = next((run for run in waiting if run.country == country), None)
            if run is None:
                self._busy.discard(country)
            return run

    def _carry_out(self, run: Run) -> None:
        run.starts += 1
        save_run(self._settings, run)
        try:
            if run.starts > MOST_STARTS:
                raise HssError(
                    f"It was cut short {MOST_STARTS} times. Check the free memory, or ask for less."
                )
            for outcome in map_in_processes(carry_out, [(self._settings.reload(), run)], 1):
                outcome.result()
        except Exception as error:
            if not (isinstance(error, WorkerCrashed) and error.was_killed):
                run = find_run(self._settings, run.run_id) or run
                run.status, run.error = "failed", describe(error)
                save_run(self._settings, run)
