"""`hss serve` or `hss up`, running for the length of a measurement."""

import http.client
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from harness import HSS

Fetch = Callable[[str], bytes]


@contextmanager
def running(data: Path, command: str, **variables: str) -> Iterator[tuple[Fetch, psutil.Process]]:
    """Yields a function that fetches a path over one connection, and the process."""
    port = free_port()
    environment = {**os.environ, "HSS_DATA": str(data), "HSS_SERVER_PORT": str(port), **variables}
    environment["AWS_EC2_METADATA_DISABLED"] = "true"
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def fetch(path: str) -> bytes:
        try:
            connection.request("GET", path)
            return connection.getresponse().read()
        except OSError:
            connection.close()
            return b""

    quiet = subprocess.DEVNULL
    with subprocess.Popen([*HSS, *command.split()], env=environment, stdout=quiet, stderr=quiet) as process:
        try:
            wait_for(lambda: fetch("/healthz") or process.poll() is not None)
            if process.returncode is not None:
                raise SystemExit(f"`hss {command}` ended with status {process.returncode}.")
            yield fetch, psutil.Process(process.pid)
        finally:
            process.terminate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("hss did not get there in three minutes.")
        time.sleep(0.1)
