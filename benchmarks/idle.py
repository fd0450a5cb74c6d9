"""What hss costs while nothing changes.

A look at 100,000 files is timed beside a bare `os.scandir` and `stat` walk of them, best of 7. `hss up` runs
on the built demo site, and all its processes are measured for three minutes, after one minute to warm up.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil
from harness import HSS, ROOT, measure, report

from hss_assets.changes.attempt import begin
from hss_assets.changes.survey import survey
from hss_assets.flows import open_stages
from hss_assets.settings import load_settings

sys.path.insert(0, str(ROOT))
from hss_assets_tests.support.servers import free_ports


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


def idle_up(duration: float) -> list[tuple[str, str, str, bool]]:
    with tempfile.TemporaryDirectory() as data:
        hss = [*HSS, "--data", data]
        measure([*hss, "init", "--demo"])
        measure([*hss, "sync"])
        port, ui_port = map(str, free_ports(2))
        command = [*hss, "up", "--port", port, "--dagster-port", ui_port]
        up = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            time.sleep(60)
            family = [up, *up.children(recursive=True)]
            cpu, memory = usage(family)
            time.sleep(duration)
            later_cpu, later_memory = usage(family)
        finally:
            up.terminate()
            up.wait()
    share, growth = (later_cpu - cpu) / duration, later_memory / memory - 1
    return [
        ("`hss up`, CPU", f"{share:.1%} of a core", "under 5%", share < 0.05),
        ("`hss up`, memory", f"{memory:.0f} MB, then {later_memory:.0f} MB", "within 1%", growth < 0.01),
    ]


def usage(family: list[psutil.Process]) -> tuple[float, float]:
    """CPU seconds so far, and resident MB."""
    return sum(sum(p.cpu_times()[:4]) for p in family), sum(p.memory_info().rss for p in family) / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    scale = parser.parse_args().scale
    report("Idle", [*(compare(groups, int(100_000 * scale)) for groups in (2, 200)), *idle_up(180 * scale)])
