"""What revisions cost a group with no IDS file. Each build is `hss sync` on a new data folder, or on the next
revision, with no settle time. The share is the time in all that keeps, compares and records a revision, with
its imports, against the rest of the same command; whole commands differ by more from run to run.
The 50 revisions are built in one process, so that its start hides nothing. Each changes one property and
every GlobalId, which is the most work for the history. A machine's speed drifts, so each of the last ten
takes turns with revision 2, twice, on fresh copies of the two folders. The median of those 20 ratios counts.
"""

import argparse
import os
import re
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from harness import SHARED, Measured, measure, report

from hss_assets.flows import open_stages
from hss_assets.settings import load_settings
from hss_assets.sync.running import synchronise

Row = tuple[str, str, str, bool | None]

_TIMED = """
import sys, time
from hss_assets.cli.main import main
from hss_assets.reconcile.attempt import Attempt

spent = 0.0

def timed(function):
    def wrapper(*arguments):
        global spent
        started = time.perf_counter()
        try:
            return function(*arguments)
        finally:
            spent += time.perf_counter() - started
    return wrapper

def opening(attempt, open=Attempt._open):
    if attempt.stage.name == "bim":
        import hss_assets.bim.archive
        attempt.hashes
        timed(__import__)("hss_assets.bim.restoring")
        from hss_assets.bim.delivery import Delivery, Received
        Received.__init__ = timed(Received.__init__)
        for name in ("examine", "number", "conclude"):
            setattr(Delivery, name, timed(getattr(Delivery, name)))
    open(attempt)

Attempt._open = opening
status = main(sys.argv[1:])
print("revisions took", spent)
sys.exit(status)
"""


def deliver(data: Path, text: bytes) -> None:
    (data / "inbox/site").mkdir(parents=True, exist_ok=True)
    (data / "inbox/site/model.ifc").write_bytes(text)


def sync(data: Path, text: bytes, command: list[str]) -> Measured:
    deliver(data, text)
    return measure([*command, "--data", data, "sync"], {"HSS_SETTLE_SECONDS": "0"})


def spent(run: Measured) -> float:
    return float(re.findall(r"revisions took (\S+)", run.output)[0])


def overhead(file: Path, folder: Path, runs: int) -> list[Row]:
    timed, text = [sys.executable, "-c", _TIMED], file.read_bytes()
    pairs = [
        [sync(folder / f"{file.stem}-{run}", text + b"/* %d */" % number, timed) for number in (1, 2)]
        for run in range(runs)
    ]
    rows: list[Row] = []
    for which, builds in zip(("first", "second"), zip(*pairs, strict=True), strict=True):
        share, run = sorted(((spent(r) / (r.seconds - spent(r)), r) for r in builds), key=lambda p: p[0])[
            runs // 2
        ]
        result = f"{spent(run):.2f} s of {run.seconds:.1f} s: {share:.1%} more"
        rows.append((f"{file.stem}, its {which} revision", result, "5 %", share <= 0.05))
    return rows


def revise(data: Path, text: bytes, number: int) -> tuple[float, int]:
    """The CPU time of one more revision, and the bytes that it adds to what is kept."""

    def kept() -> int:
        return sum(one.stat().st_size for one in (data / "var/kept/revisions").rglob("*.*"))

    renamed = re.sub(rb"(?<=\(')[0-3][\w$]{2}(?=[\w$]{19}')", b"%03d" % number, text)
    deliver(data, re.sub(rb"IFCLABEL\('", b"IFCLABEL('%d" % number, renamed, count=1))
    stages = open_stages(load_settings(data, {"HSS_SETTLE_SECONDS": "0"}))
    before, started = kept(), sum(os.times()[:4])
    [result] = synchronise([stage for stage in stages if stage.flow == "bim"])
    if result.error:
        raise SystemExit(result.error)
    return sum(os.times()[:4]) - started, kept() - before


def history(file: Path, folder: Path, count: int) -> list[Row]:
    data, text, first = folder / "data", file.read_bytes(), max(count - 10, 1)

    def revise_copy(revisions: int) -> tuple[float, int]:
        shutil.rmtree(data)
        shutil.copytree(folder / str(revisions), data)
        # Else the run's first flush would pay for writing out the copy, which is larger for the later one.
        os.sync()
        return revise(data, text, revisions)

    for number in range(count - 1):
        revise(data, text, number)
        if number == 0 or number + 1 >= first:
            shutil.copytree(data, folder / str(number + 1))
    pairs = [(revise_copy(1), revise_copy(number)) for _ in range(2) for number in range(first, count)]
    early, late = (statistics.median(cpu for cpu, _ in side) for side in zip(*pairs, strict=True))
    ratio = statistics.median(late / early for (early, _), (late, _) in pairs)
    second, last = pairs[0][0][1], pairs[-1][1][1]
    what = f"{file.stem}, revision {count} against revision 2"
    return [
        (
            f"{what}: CPU",
            f"{late:.2f} s against {early:.2f} s: {ratio:.2f} times",
            "no more, within 5 %",
            ratio <= 1.05,
        ),
        (
            f"{what}: kept",
            f"{last / 1e3:.0f} kB against {second / 1e3:.0f} kB",
            "no more, within 5 %",
            last <= 1.05 * second,
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs="*", default=["AC20-FZK-Haus.ifc", "FM_ARC_DigitalHub.ifc"])
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--revisions", type=int, default=50, help="0 leaves that part out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [
            row
            for name in options.files
            for row in overhead(SHARED / "ifc" / name, Path(scratch), options.runs)
        ]
        if options.revisions:
            rows += history(SHARED / "ifc/AC20-FZK-Haus.ifc", Path(scratch), options.revisions)
    report("Deliveries", rows)


if __name__ == "__main__":
    main()
