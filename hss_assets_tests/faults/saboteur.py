"""The faults. Each waits until it has caught a process at work that the fault will disturb."""

import threading
import time
from contextlib import nullcontext, suppress
from typing import NamedTuple

import psutil

# An asset's body, or the writing of its receipt.
_WORK = r"defs/stages\.py|changes/attempt\.py"
_AIMS = {
    # fault: the process to catch, the modules that it must be in, and the chance at each line of those
    "kill a run": ("run", _WORK, 0.12),
    "kill hss up": ("run", _WORK, 0.12),
    "kill the server": ("server", r"ngsi/spool|measurements/requests|publish/wfs/", 0.5),
    "kill the daemon": (
        "daemon",
        r"dagster/_core/(launcher|run_coordinator)/|dagster/_core/instance/.*run",
        0.3,
    ),
    "kill the code server": ("code", r"changes/survey", 0.3),
    "stop SFTP": ("run", r"files/sftp_store", 0.3),
    "stop S3": ("run", r"files/s3_store", 0.3),
    "stop PostgreSQL": ("run", r"city/outputs/postgis|ngsi/sinks/postgres", 0.3),
    "fill the disk": ("run", _WORK, 0.12),
}


class Fault(NamedTuple):
    at: float
    kind: str
    place: str

    def __str__(self):
        return f"{self.at:5.0f} s  {self.kind:21} {self.place}"


class Saboteur:
    def __init__(self, up, servers, disk, traps):
        self.faults = []
        self._up, self._disk, self._traps = up, disk, traps
        self._servers = {
            "stop SFTP": servers.sftp,
            "stop S3": servers.s3,
            "stop PostgreSQL": servers.postgres,
        }
        self._known = set()
        self._starting = threading.Lock()
        self._began = time.monotonic()

    def strike(self, kind, chance):
        """Cause one fault and undo it, unless nothing could be caught for a while."""
        process, place = self._traps.catch(*_AIMS[kind], seconds=20)
        if process is None:
            return False
        self.faults.append(Fault(time.monotonic() - self._began, kind, place))
        print(self.faults[-1], flush=True)
        self.family()
        if kind == "kill hss up":
            with self._starting:
                self.kill_all()
                self._up.log = self._up.log.with_name(f"up-{len(self.faults)}.log")
                self._up.start()
        elif kind == "fill the disk":
            # A full disk is a good reason for `hss up` not to start.
            with self._starting:
                self._disk.fill(chance.choice([0, 0, 4096, 16384, 65536]), self.family())
                self._let_go(process, chance)
                self._disk.empty(self.family())
        elif server := self._servers.get(kind):
            server.stop()
            self._let_go(process, chance)
            server.start()
        else:
            # `hss up` gives up on a part that dies before all have started.
            with nullcontext() if kind == "kill a run" else self._starting, suppress(psutil.NoSuchProcess):
                process.kill()
        return True

    def family(self):
        """Every living process that came from `hss up`, also those whose parent was killed."""
        with suppress(psutil.NoSuchProcess):
            if self._up.process.poll() is None:
                up = psutil.Process(self._up.process.pid)
                self._known |= {up, *up.children(recursive=True)}
        return [process for process in list(self._known) if process.is_running()]

    def kill_all(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._up.process.wait()

    def _let_go(self, process, chance):
        with suppress(psutil.NoSuchProcess):
            process.resume()
        time.sleep(chance.uniform(1, 4))
