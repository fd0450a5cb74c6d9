"""Feature extraction with party walls and TABULA matching, on real tiles replicated side by side.

Usage: python benchmarks/city_features.py [--scale 0.1] [gml] [seq]
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import city
import harness

LEAST_RATE = 2500
MEMORY_MB = 2000

_STEP = """
import sys
from hss_assets.changes.attempt import begin
from hss_assets.city.features.extraction import extract_features
from hss_assets.city.features.stages import FeaturesStage
from hss_assets.city.outputs.archive import build_archives
from hss_assets.city.outputs.stages import ArchiveStage
from hss_assets.settings import load_settings

steps = {"features": (FeaturesStage, extract_features), "archive": (ArchiveStage, build_archives)}
kind, step = steps[sys.argv[2]]
stage = kind(load_settings(sys.argv[1]), None)
with begin(stage, stage.partitions()[0]) as attempt:
    print("RESULT", getattr(step(attempt), "computed", 0))
    attempt.finish()
"""


def step(data: Path, name: str) -> tuple[harness.Measured, int]:
    """The whole process, and how many buildings it measured."""
    variables = {"HSS_SETTLE_SECONDS": "0", "HSS_WORKERS": "2", "HSS_CITY_COMPUTE_ALL": "true"}
    run = harness.measure([sys.executable, "-c", _STEP, data, name], variables)
    return run, int(run.output.rpartition("RESULT")[2].split()[0])


def write_seq(data: Path, buildings: int) -> tuple[Path, int]:
    folder, copies = city.dataset(data, "netherlands", "cityjson"), round(buildings / city.DELFT_BUILDINGS)
    for copy in range(copies):
        (folder / f"{copy:05}.city.jsonl").write_bytes(b"".join(city.moved_delft(copy)))
    return folder, copies * city.DELFT_BUILDINGS


def extracted(
    data: Path, write: Callable[[Path, int], tuple[Path, int]], buildings: int
) -> tuple[Path, int, harness.Measured]:
    folder, total = write(data, buildings)
    shutil.copytree(harness.SHARED / "tabula", data / "tabula", copy_function=shutil.copyfile)
    city.imported(data, total)
    run, computed = step(data, "features")
    if computed != total:
        raise SystemExit(f"Expected {total} buildings to be measured, not {computed}.")
    return folder, total, run


def rows(data: Path, part: str, scale: float) -> list[city.Row]:
    title, write, change = PARTS[part]
    _, few, small = extracted(data / "small", write, round(city.BUILDINGS * scale / 10))
    folder, total, run = extracted(data / "large", write, round(city.BUILDINGS * scale))
    archive, _ = step(data / "large", "archive")
    tile = sorted(folder.iterdir())[1]
    tile.write_bytes(tile.read_bytes().replace(change, change + b"x"))
    corrected = 117 if part == "gml" else city.DELFT_BUILDINGS
    city.imported(data / "large", total, corrected)
    again, computed = step(data / "large", "features")
    rate, growth = total / run.seconds, run.seconds / total / (small.seconds / few)
    speed = f"{rate:,.0f} buildings/s ({run.seconds:.1f} s, {run.cpu_seconds:.1f} CPU s)"
    return [
        (f"{title}, {total:,} buildings", speed, f"{LEAST_RATE:,} at least", rate >= LEAST_RATE),
        ("its memory", f"{run.peak_mb:,.0f} MB", f"under {MEMORY_MB:,} MB", run.peak_mb < MEMORY_MB),
        (f"time a building, against {few:,} buildings", f"{growth:.2f} times", "in step", growth < 1.2),
        ("one corrected tile", f"{computed} buildings in {again.seconds:.1f} s", "", computed == corrected),
        ("its archive", f"{archive.seconds:.1f} s, {archive.peak_mb:,.0f} MB", "", None),
    ]


PARTS = {
    "gml": ("German LoD2", city.write_gml, b"<bldg:function>"),
    "seq": ("3DBAG LoD2.2", write_seq, b'"status":"'),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    found = []
    for part in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            found += rows(Path(folder), part, options.scale)
    harness.report("City features", found)


if __name__ == "__main__":
    main()
