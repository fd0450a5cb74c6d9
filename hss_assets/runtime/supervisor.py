"""Long-running processes that start together, are restarted when they die, and stop together."""

import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hss_assets.errors import HssError
from hss_assets.redaction import redact
from hss_assets.workers import die_with_parent

log = logging.getLogger(__name__)

_STOP_SECONDS = 15
_LONGEST_PAUSE_SECONDS = 60


@dataclass
class Service:
    name: str
    command: Sequence[str]
    is_ready: Callable[[], bool] = lambda: True
    after: str | None = None
    """The service that must be ready before this one first starts."""
    on_restart: Callable[[], None] = lambda: None
    fatal_line: str | None = None
    """The start of a line after which it is of no more use, and is restarted."""
    reword: Callable[[str], str] = str
    """For each line that it prints."""
    process: "subprocess.Popen[bytes] | None" = None
    relay: threading.Thread | None = None
    started_at: float = 0
    pause_seconds: float = 0


class Supervisor:
    def __init__(self, services: Sequence[Service], environment: Mapping[str, str]) -> None:
        self._services = services
        self._environment = environment
        self._stopping = threading.Event()

    def run(self, on_ready: Callable[[], None]) -> int:
        """Returns after SIGINT, SIGTERM or SIGHUP. A service that cannot start the first time is an error."""
        # Under `nohup`, a hang-up stays ignored.
        hang_up = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
        for number in (signal.SIGINT, signal.SIGTERM, *hang_up):
            signal.signal(number, lambda *_: self._stopping.set())
        try:
            if self._start_all():
                on_ready()
            while not self._stopping.wait(1):
                for service in self._services:
                    self._revive(service)
        finally:
            self._stopping.set()
            self._stop_all()
        return 0

    def _start_all(self) -> bool:
        ready: set[str | None] = {None}
        while len(ready) <= len(self._services):
            for service in self._services:
                if service.process is None:
                    if service.after in ready:
                        self._start(service)
                elif service.process.poll() is not None:
                    assert service.relay
                    service.relay.join(2)
                    raise HssError(f"Could not start {service.name}; its message is above.")
                elif service.name not in ready and service.is_ready():
                    ready.add(service.name)
            if self._stopping.wait(0.1):
                return False
        return True

    def _start(self, service: Service) -> None:
        parent = os.getpid()
        # A session of its own keeps the terminal's Ctrl-C from it, so that the order of stopping is ours.
        service.process = subprocess.Popen(
            service.command,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            preexec_fn=lambda: die_with_parent(parent),
        )
        service.started_at = time.monotonic()
        service.relay = threading.Thread(target=self._relay, args=(service, service.process), daemon=True)
        service.relay.start()

    def _relay(self, service: Service, process: "subprocess.Popen[bytes]") -> None:
        """Dagster answers a request to stop with tracebacks, which would only alarm."""
        assert process.stdout
        with process.stdout as output:
            for line in map(os.fsdecode, output):
                if not self._stopping.is_set():
                    with suppress(OSError):
                        os.write(2, os.fsencode(redact(service.reword(line))))
                if service.fatal_line and line.startswith(service.fatal_line):
                    process.kill()

    def _revive(self, service: Service) -> None:
        assert service.process
        lived = time.monotonic() - service.started_at
        if service.process.poll() is None or lived < service.pause_seconds:
            return
        log.warning("Restarting %s, which ended with status %s.", service.name, service.process.returncode)
        _signal_group(service.process, signal.SIGKILL)
        steady = lived > 2 * _LONGEST_PAUSE_SECONDS
        service.pause_seconds = 0 if steady else min(2 * service.pause_seconds + 2, _LONGEST_PAUSE_SECONDS)
        try:
            service.on_restart()
        except Exception as error:
            log.warning("What %s left behind is cleared later: %s", service.name, error)
        self._start(service)

    def _stop_all(self) -> None:
        """Those that depend on another go first. A run under way is cancelled, and redone next time."""
        for dependent in (True, False):
            processes = [s.process for s in self._services if s.process and bool(s.after) == dependent]
            for process in processes:
                _signal_group(process, signal.SIGINT)
            deadline = time.monotonic() + _STOP_SECONDS
            for process in processes:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(max(0, deadline - time.monotonic()))
                _signal_group(process, signal.SIGKILL)
                process.wait()


def _signal_group(process: "subprocess.Popen[bytes]", number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
