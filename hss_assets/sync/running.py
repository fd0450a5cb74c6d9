"""Bringing stages up to date from a command, one after another."""

import atexit
import functools
import gc
import importlib
import json
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from hss_assets import progress
from hss_assets.operations import webhook
from hss_assets.progress import show_logs
from hss_assets.reconcile.attempt import SETTLE_PATIENCE
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.stage import Stage
from hss_assets.reconcile.survey import BRIEFLY, Status, offered_partitions, status_of, survey, sweep_scratch
from hss_assets.runtime.instance import dagster_home, open_instance
from hss_assets.settings import Settings
from hss_assets.storage.atomic import write_atomically
from hss_assets.storage.silence import adopt_silences, known_silences, waiting_once
from hss_assets.workers import map_in_processes

log = logging.getLogger(__name__)

Opener = Callable[[Settings], Any]
"""Gives Dagster's instance."""

_POLL_SECONDS = 0.5
_WORTH_PROCESSES_SECONDS = 20
"""Each process spends seconds on loading Dagster, and one run already uses several cores."""


@dataclass(frozen=True)
class Result:
    """A run that was made, or a partition that is still failing from an earlier one."""

    stage: Stage
    partition: str | None
    error: str | None
    ran: bool = True

    @property
    def is_held(self) -> bool:
        last = self.partition and Ledger(self.stage.settings, self.stage.name, self.partition).last()
        return bool(last and last.held and last.error == self.error)


@dataclass(frozen=True)
class Request:
    stage: Stage
    partition: str
    reason: str
    options: Mapping[str, Any] | None = None
    """Reaches the run as `Attempt.options`."""


@waiting_once()
def synchronise(stages: Sequence[Stage], chosen: Callable[[Stage, str], bool] | None = None) -> list[Result]:
    """Run each changed partition once. One that failed for an outside cause is tried again at once."""

    def look(stage: Stage) -> list[Status]:
        statuses = survey(stage, patience=BRIEFLY)
        # Before any retry, which would hide that a run was killed.
        webhook.report_failures(stage, statuses)
        return statuses

    # The first look starts every stage's settle clock, so that their waits overlap.
    first = [look(stage) for stage in stages]
    results: list[Result] = []
    latest = {}
    stale = False
    with lazy_dagster() as dagster:
        for stage, statuses in zip(stages, first, strict=True):
            sweep_scratch(stage)
            seen = look(stage) if stale else statuses
            while any(s.partition is None and s.scan and not s.error for s in seen):
                time.sleep(_POLL_SECONDS)
                seen = look(stage)
            latest[stage] = seen
            seen = [s for s in seen if s.partition is None or chosen is None or chosen(stage, s.partition)]
            stale = stale or any(status.state not in ("fresh", "withdrawn") for status in seen)
            if done := _synchronise(stage, seen, dagster):
                latest[stage] = look(stage)
            results += done
        show_in_dagster(latest, dagster)
    return results


@contextmanager
def lazy_dagster() -> Iterator[Opener]:
    """Opens the instance when it is first needed, and once: each opening reads all Dagster's migrations."""
    opened: list[Any] = []

    def dagster(settings: Settings) -> Any:
        if not opened:
            _load_dagster()
            opened.append(stack.enter_context(open_instance(settings)))
        return opened[0]

    with ExitStack() as stack:
        yield dagster


def show_in_dagster(surveys: Mapping[Stage, Sequence[Status]], dagster: Opener) -> None:
    """Update its lists of partitions, as the sensors do. A note of each spares an idle command loading it."""
    for stage, statuses in surveys.items():
        note = dagster_home(stage.settings) / "partitions" / f"{stage.name}.json"
        offered = offered_partitions(stage, statuses)
        text = json.dumps(offered).encode()
        if offered is not None and text != (note.read_bytes() if note.exists() else b"[]"):
            instance = dagster(stage.settings)
            from hss_assets.sync.dagster_runs import show_partitions

            show_partitions(instance, stage, statuses)
            write_atomically(note, text, durable=False)


def run(requests: Sequence[Request], dagster: Opener | None = None) -> list[Result]:
    """Run partitions through Dagster, whether or not they changed.

    They start in this process, and go side by side once they prove long enough to pay for more processes.
    """
    if not requests:
        return []
    results: list[Result] = []
    seconds = 0.0
    settings = requests[0].stage.settings
    with _output_to_stderr(), requests[0].stage.warming_up(), lazy_dagster() as own:
        instance = (dagster or own)(settings)
        for done, request in enumerate(requests):
            left = len(requests) - done
            if done and min(left, settings.workers) > 1 and seconds / done * left > _WORTH_PROCESSES_SECONDS:
                break
            started = time.monotonic()
            results.append(Result(request.stage, request.partition, _execute(instance, request)))
            seconds += time.monotonic() - started
    rest = requests[len(results) :]
    return results + (_run_side_by_side(rest, min(len(rest), settings.workers)) if rest else [])


def _run_side_by_side(requests: Sequence[Request], workers: int) -> list[Result]:
    outcomes = map_in_processes(functools.partial(_execute_in_worker, known_silences()), requests, workers)
    results = [
        Result(o.item.stage, o.item.partition, f"The run did not finish: {o.error}." if o.error else o.value)
        for o in progress.track(outcomes, requests[0].stage.name, len(requests), "run")
    ]
    return sorted(results, key=lambda result: result.partition or "")


def _synchronise(stage: Stage, statuses: list[Status], dagster: Opener) -> list[Result]:
    results: list[Result] = []
    give_up_at = time.time() + SETTLE_PATIENCE * stage.settings.settle_seconds
    announced = set()
    first_rest: dict[str | None, float] = {}
    while True:
        requests, awaited = [], []
        for status in statuses:
            settling = False
            if status.settles_at is not None:
                # A folder that never rests is waited for once; then the files that did settle are taken.
                once = first_rest.setdefault(status.partition, status.settles_at)
                settling = time.time() < (once if status.due or status.error else give_up_at)
            if status.partition is None:
                results.append(Result(stage, None, status.error, ran=False))
            elif status.state == "running" or status.scan or settling:
                awaited.append(status)
            elif status.due or status.retry:
                requests.append(Request(stage, status.partition, status.reason))
            elif status.error:
                results.append(Result(stage, status.partition, status.error, ran=False))
            elif status.state == "waiting":
                log.warning("%s %s is left for later: %s.", stage.flow, status.partition, status.reason)
        results += run(requests, dagster)
        if not awaited:
            return results
        for status in awaited:
            if status.partition not in announced:
                announced.add(status.partition)
                waiting = "; waiting for it to end" if status.state == "running" else ""
                log.info("%s %s: %s%s.", stage.flow, status.partition, status.reason, waiting)
        wake_at = min(status.settles_at or time.time() + _POLL_SECONDS for status in awaited)
        time.sleep(max(0, wake_at - time.time()))
        statuses = [status_of(stage, status.partition) for status in awaited if status.partition]


@functools.cache
def _load_dagster() -> None:
    """All that it makes stays, so collecting garbage among it would only add a fifth to the time."""
    # The same holds at the exit, for all that the runs have loaded since.
    atexit.register(gc.freeze)
    gc.disable()
    try:
        importlib.import_module("hss_assets.sync.dagster_runs")
        gc.freeze()
    finally:
        gc.enable()


def _execute(instance: Any, request: Request) -> str | None:
    from hss_assets.sync.dagster_runs import execute

    log.info("%s %s: running (%s).", request.stage.flow, request.partition, request.reason)
    try:
        return execute(instance, request.stage, request.partition, request.reason, request.options)
    finally:
        # Dagster leaves SIGTERM as it found SIGINT, which a background job and a worker ignore.
        if signal.getsignal(signal.SIGTERM) is signal.SIG_IGN:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _execute_in_worker(silences: Mapping[Hashable, float], request: Request) -> str | None:
    show_logs()
    adopt_silences(silences)
    with lazy_dagster() as dagster:
        return _execute(dagster(request.stage.settings), request)


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Native libraries print to standard output, which is kept for results."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
