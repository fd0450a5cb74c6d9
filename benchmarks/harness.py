"""What every benchmark needs: a measured command, a peer's environment, and a table of results."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
HSS = [sys.executable, "-m", "hss_assets"]
PEERS = {
    "py3dtiles": ["py3dtiles[ifc]==12.1.1"],
    "dlt": ["dlt[duckdb]==1.31.0", "pyarrow"],
    "cjdb": ["cjdb==2.3.0", "sqlalchemy<2.1"],
}
NODE_PEERS = {"Fragments": ["@thatopen/fragments@3.4.7", "web-ifc@0.0.81", "three@0.188.0"]}
_LIBRARIES = ("DuckDB", "Polars")
_VERSION_COMMANDS = {"MapServer": ["mapserv", "-v"], "mdbtools": ["mdb-export", "--version"]}


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    """The most resident memory that the process and its children held together."""
    returncode: int
    output: str


def measure(
    command: Sequence[str | Path], variables: Mapping[str, str] | None = None, *, check: bool = True
) -> Measured:
    environment = {**os.environ, "AWS_EC2_METADATA_DISABLED": "true", **(variables or {})}
    # Users' Pythons keep their compiled modules.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    # Or writing back an input that was just made would count against whatever runs first.
    os.sync()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        root, peak, sampled_at = psutil.Process(process.pid), 0, 0.0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if time.perf_counter() - sampled_at > 0.1:
                with suppress(psutil.Error):
                    peak = max(peak, _resident_bytes(root))
                sampled_at = time.perf_counter()
            time.sleep(0.005)
        seconds = time.perf_counter() - started
        process.returncode, usage = os.waitstatus_to_exitcode(ended[1]), ended[2]
        log.seek(0)
        output = log.read()
    if check and process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{output[-4000:]}")
    return Measured(seconds, usage.ru_utime + usage.ru_stime, peak / 1e6, process.returncode, output)


def _resident_bytes(process: psutil.Process) -> int:
    """With its children. Of one that is a forked copy, only the pages that it does not share count."""
    own = process.memory_info().rss
    if (parent := process.parent()) and parent.cmdline() == process.cmdline():
        own = process.memory_full_info().uss
    return own + sum(map(_resident_bytes, process.children()))


def median(runs: Sequence[Measured]) -> Measured:
    return sorted(runs, key=lambda run: run.seconds)[(len(runs) - 1) // 2]


def peer(name: str) -> Path:
    """The `bin` folder of an environment that holds a peer, made on first use."""
    requirements = PEERS[name]
    folder = ROOT / ".tools" / "peers" / release_of(name).replace(" ", "-")
    if not (folder / "installed").exists():
        uv = [sys.executable, "-m", "uv"]
        subprocess.run([*uv, "venv", "-q", "--clear", "--python", sys.executable, folder], check=True)
        install = ["pip", "install", "-q", "--compile-bytecode", "--python", folder / "bin" / "python"]
        subprocess.run([*uv, *install, *requirements], check=True)
        (folder / "installed").touch()
    return folder / "bin"


def node_peer(name: str) -> Path:
    """The `node_modules` folder that holds a peer, made on first use."""
    folder = ROOT / ".tools" / "peers" / release_of(name).replace(" ", "-")
    if not (folder / "installed").exists():
        folder.mkdir(parents=True, exist_ok=True)
        quietly = ["--silent", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
        subprocess.run(["npm", "install", *quietly, "--prefix", folder, *NODE_PEERS[name]], check=True)
        (folder / "installed").touch()
    return folder / "node_modules"


def release_of(name: str) -> str:
    """Of a peer, of a library that hss uses too, or of a program from Debian."""
    if name in NODE_PEERS:
        return f"{name} {NODE_PEERS[name][0].rpartition('@')[2]}"
    if name in _LIBRARIES:
        return f"{name} {version(name)}"
    if name in PEERS:
        return f"{name} {PEERS[name][0].partition('==')[2]}"
    printed = measure(_VERSION_COMMANDS[name]).output
    return f"{name} {re.findall(r'[0-9]+(?:[.][0-9]+)+', printed)[0]}"


def report(title: str, rows: Sequence[tuple[str, str, str, bool | None]], *peers: str) -> None:
    """Print (what, result, target, whether it is met) as a Markdown table."""
    named = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    machine = f"{os.cpu_count()} cores ({named[1] if named else platform.machine()})"
    memory = f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    software = ", ".join([f"Python {platform.python_version()}", *map(release_of, peers)])
    print(f"\n## {title}\n\n{machine}, {memory}; {software}.\n")
    print("| what | result | target | met |\n|---|---|---|---|")
    for what, result, target, met in rows:
        print(f"| {what} | {result} | {target} | {'' if met is None else 'yes' if met else 'NO'} |")
