"""How long the reconciler takes to see that nothing changed among 100,000 files, beside a bare walk."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import report

from hss_assets.changes.attempt import begin
from hss_assets.changes.survey import survey
from hss_assets.flows import open_stages
from hss_assets.settings import load_settings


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    count = int(100_000 * parser.parse_args().scale)
    report("Idle scan, best of 7", [compare(groups, count) for groups in (2, 200)])
