"""The faults. Each waits until it has caught a process at work that the fault will disturb."""

import threading
import time
from contextlib import nullcontext, suppress
from typing import NamedTuple

import httpx
import psutil

from hss_assets_tests.faults.outputs import unfinished_files
from hss_assets_tests.support.processes import is_alive, survivors


class Aim(NamedTuple):
    role: str
    within: list[str]
    chance: float = 0.3
    """Of a strike, at each line that is reached."""


# Longer than any deadline.
_HANG_SECONDS = 55

# An asset's body, or the writing of its receipt.
_WORK = Aim("run", [r"defs/materialize\.py|reconcile/attempt\.py"], 0.12)
# The hidden file is on the server, or the request's head has been sent and its body has not.
_SFTP_UPLOAD = Aim("run", [r"storage/stores/sftp_store\.py:_upload", r"asyncssh/sftp\.py:(close|stat)"], 1)
_S3_UPLOAD = Aim(
    "run",
    [r"storage/stores/s3_store\.py:put|s3transfer/upload\.py:_main", r"botocore/awsrequest\.py:_send_output"],
    1,
)
# A fault with several aims takes them in turn. A sure strike finds a run's first upload, which is of a
# record; a lesser chance also finds tiles and GeoPackages.
_AIMS = {
    # Publishing is never reached while every run before it is killed.
    "kill a run": [*[_WORK] * 19, Aim("run", [r"defs/materialize\.py", r"publish/"])],
    "kill hss up": [_WORK],
    "kill the server": [
        Aim("server", [r"ngsi/receive/spool|measurements/http_deliveries|publish/wfs/"], 0.5)
    ],
    "kill the daemon": [Aim("daemon", [r"dagster/_core/(launcher/|run_coordinator/|instance/[^:]*run)"])],
    "kill the code server": [Aim("code", [r"reconcile/survey"])],
    "stop SFTP": [
        _SFTP_UPLOAD,
        _SFTP_UPLOAD._replace(chance=0.3),
        Aim("run", [r"storage/stores/sftp_store"]),
    ],
    "stop S3": [_S3_UPLOAD, _S3_UPLOAD._replace(chance=0.3), Aim("run", [r"storage/stores/s3_store"])],
    "stop PostgreSQL": [Aim("run", [r"city/outputs/postgis|ngsi/sinks/postgres"])],
    "hang SFTP": [_SFTP_UPLOAD, Aim("run", [r"storage/stores/sftp_store"])],
    "hang S3": [_S3_UPLOAD, Aim("run", [r"storage/stores/s3_store|measurements/sources/files"])],
    "hang PostgreSQL": [Aim("run", [r"city/outputs/postgis|ngsi/sinks/postgres"])],
    "fill the disk": [_WORK],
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
        self.cut_uploads = set()
        """The hidden files that were on the SFTP server while it was stopped."""
        self._up, self._disk, self._traps = up, disk, traps
        self._servers = {"SFTP": servers.sftp, "S3": servers.s3, "PostgreSQL": servers.postgres}
        # One run uploads to both stores, and reports only the first that fails it.
        stores = threading.Lock()
        self._turns = {"SFTP": stores, "S3": stores, "PostgreSQL": threading.Lock()}
        self.waits_in_hangs = []
        """How long the pages' status and the metrics took to answer while a server hung."""
        self._hung = set()
        """Runs that wait for a server which hangs. They are left to give up by themselves."""
        self._known = set()
        self._starting = threading.Lock()
        self._began = time.monotonic()

    def strike(self, kind, chance):
        """Cause one fault and undo it, unless nothing could be caught for a while."""
        with self._turns.get(kind.split()[1], nullcontext()):
            return self._strike(kind, chance)

    def _strike(self, kind, chance):
        aims = _AIMS[kind]
        aim = aims[sum(fault.kind == kind for fault in self.faults) % len(aims)]
        process, place = self._traps.catch(*aim, seconds=20)
        if process is None:
            return False
        # `hss up` gives up on a part that dies before all have started, and would wait for a stopped one.
        if process in self._hung or (aim.role != "run" and not self._starting.acquire(blocking=False)):
            _resume(process)
            time.sleep(1)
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
                self._disk.fill(chance.choice([0, 0, 4096, 16384, 65536]), self.family)
                self._let_go(process, chance)
                self._disk.empty(self.family)
        elif kind.startswith("hang"):
            self._hung.add(process)
            with self._servers[kind.split()[1]].frozen():
                _resume(process)
                self._watch_the_server(time.monotonic() + _HANG_SECONDS)
        elif server := self._servers.get(kind.split()[1]):
            server.stop()
            if aim is _SFTP_UPLOAD:
                self.cut_uploads.update(unfinished_files(self._up.site.remote))
            self._let_go(process, chance)
            server.start()
        else:
            with suppress(psutil.NoSuchProcess):
                process.kill()
            if aim.role != "run":
                self._starting.release()
        return True

    def family(self):
        """Every living process that came from `hss up`, also those whose parent was killed."""
        with suppress(psutil.NoSuchProcess):
            if self._up.process.poll() is None:
                up = psutil.Process(self._up.process.pid)
                self._known |= {up, *up.children(recursive=True)}
        return list(filter(is_alive, list(self._known)))

    def survivors(self):
        """The commands of those that outlive a stop, such as the runs of a killed code server."""
        return survivors(self.family())

    def kill_all(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._up.process.wait()

    def _watch_the_server(self, until):
        while time.monotonic() < until:
            for path in ("/api/v1/status", "/metrics"):
                # Another fault may have killed it.
                with suppress(httpx.TransportError):
                    answer = httpx.get(self._up.url + path, timeout=None, trust_env=False)
                    self.waits_in_hangs.append(answer.elapsed.total_seconds())
            time.sleep(5)

    def _let_go(self, process, chance):
        _resume(process)
        time.sleep(chance.uniform(1, 4))


def _resume(process):
    with suppress(psutil.NoSuchProcess):
        process.resume()
