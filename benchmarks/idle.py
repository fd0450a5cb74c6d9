"""What hss costs while nothing changes.

A look at 100,000 files is timed beside a bare `os.scandir` and `stat` walk of them, best of 7. `hss up` runs
on the built demo site, and at the same time on one with 300 groups. All processes are measured for five
minutes, after 15 in which the daemon's memory levels off. Mapped files are not counted.
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import psutil
from harness import HSS, measure, report
from services import free_port, running

from hss_assets.flows import open_stages
from hss_assets.reconcile.attempt import begin
from hss_assets.reconcile.survey import survey
from hss_assets.settings import load_settings

WARM_UP_SECONDS = 900
MEASURED_SECONDS = 300
PROCESSES = 5
GROUPS = 300


def bare_walk(folder: str) -> None:
    with os.scandir(folder) as items:
        for item in items:
            if item.is_dir():
                bare_walk(item.path)
            else:
                item.stat()


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def compare(groups: int, files: int) -> tuple[str, str, str, bool]:
    with tempfile.TemporaryDirectory() as data:
        for number in range(files):
            folder = Path(data, "inbox", f"group {number % groups}", f"part {number // groups // 100}")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"model {number}.ifc").touch()
        stage = next(
            s for s in open_stages(load_settings(data, {"HSS_SETTLE_SECONDS": "0"})) if s.name == "bim"
        )
        for group in stage.partitions():
            with begin(stage, group) as attempt:
                attempt.finish()
        assert {status.reason for status in survey(stage)} == {"up to date"}
        pairs = [
            (seconds(lambda: survey(stage)), seconds(lambda: bare_walk(f"{data}/inbox"))) for _ in range(7)
        ]
    ours, bare = map(min, zip(*pairs, strict=True))
    result = f"{ours:.2f} s against {bare:.2f} s: {ours / bare:.1f} times"
    return f"{files:,} models in {groups} groups", result, "at most 3 times", ours <= 3 * bare


def built_demo(data: Path, groups: int) -> Path:
    """With so many groups in all. Each of the further ones is the demo's smallest building."""
    measure([*HSS, "--data", data, "init", "--demo"])
    for number in range(len(list((data / "inbox").iterdir())), groups):
        (data / "inbox" / f"hall-{number}").mkdir()
        shutil.copy(data / "inbox" / "pump-station" / "building.ifc", data / "inbox" / f"hall-{number}")
    measure([*HSS, "--data", data, "sync"])
    return data


def idle_up(scale: float) -> list[tuple[str, str, str, bool]]:
    duration, groups = MEASURED_SECONDS * scale, int(GROUPS * scale)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        sites = [built_demo(Path(folder, "demo"), 0), built_demo(Path(folder, "large"), groups)]
        ups = [stack.enter_context(running(data, f"up --dagster-port {free_port()}"))[1] for data in sites]
        time.sleep(max(30, WARM_UP_SECONDS * scale))
        families = [family_of(up) for up in ups]
        (cpu, memory), (large_cpu, _) = map(usage, families)
        time.sleep(duration)
        if set(map(len, families)) != {PROCESSES} or families != [family_of(up) for up in ups]:
            raise SystemExit("`hss up` was not at rest: a process was missing, or came or went.")
        (later_cpu, later_memory), (later_large_cpu, _) = map(usage, families)
    share, growth = (later_cpu - cpu) / duration, later_memory / memory - 1
    large = (later_large_cpu - large_cpu) / duration
    return [
        ("`hss up`, CPU", f"{share:.1%} of a core", "under 15%", share < 0.15),
        (
            f"with {groups} groups",
            f"{large:.1%}: {large / share:.2f} times",
            "at most 2 times",
            large <= 2 * share,
        ),
        ("`hss up`, memory", f"{memory:.0f} MB, then {later_memory:.0f} MB", "within 1%", growth < 0.01),
    ]


def family_of(up: psutil.Process) -> set[psutil.Process]:
    return {up, *up.children(recursive=True)}


def usage(family: set[psutil.Process]) -> tuple[float, float]:
    """CPU seconds so far, and resident MB apart from files, whose pages the kernel takes back at will."""
    memory = [process.memory_info() for process in family]
    return sum(sum(p.cpu_times()[:4]) for p in family), sum(each.rss - each.shared for each in memory) / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    scale = parser.parse_args().scale
    report("Idle", [*(compare(groups, int(100_000 * scale)) for groups in (2, 200)), *idle_up(scale)])
