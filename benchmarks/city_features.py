"""Feature extraction with party walls and TABULA matching, timed as a whole process with two workers, without
Dagster.

Real tiles from North Rhine-Westphalia and Hamburg, and from Delft, whose buildings have more faces, are
imported once and copied side by side. For the time a building, that of
the tiles alone is taken off both. City2TABULA publishes 101 to 256 buildings a second, on 22 cores and other
data.
"""

import argparse
import math
import shutil
import sys
import tempfile
from pathlib import Path

import city
import harness
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import shapely

from hss_assets.city.database.commit import pack
from hss_assets.city.database.table import Snapshot, buildings_table
from hss_assets.city.schema import BOUNDS, STORED
from hss_assets.settings import load_settings

LEAST_RATE = 2500
MEMORY_MB = 2000

_STEP = """
import sys
from hss_assets.reconcile.attempt import begin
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


def write_gml(data: Path) -> tuple[Path, int]:
    return city.write_gml(data, sum(city.GML_TILES.values()))


def write_seq(data: Path) -> tuple[Path, int]:
    folder = city.dataset(data, "netherlands", "cityjson")
    (folder / "delft.city.jsonl").write_bytes(city.real(city.DELFT))
    return folder, city.DELFT_BUILDINGS


def moved(rows: pa.Table, copy: int) -> pa.RecordBatch:
    """With ids, files and ground of its own."""
    shift = np.array([copy % 30 * 6000, copy // 30 * 2000, 0])
    columns = {name: rows[name].combine_chunks() for name in rows.column_names}
    columns["source_version"] = pc.binary_join_element_wise(str(copy), columns["source_version"], "")
    for name in ("object_id", "source_file"):
        columns[name] = pc.binary_join_element_wise(columns[name], str(copy), "-")
    for name, metres in zip(BOUNDS, np.tile(shift[:2], 2), strict=True):
        columns[name] = pc.add(columns[name], metres)
    footprints = shapely.transform(shapely.from_wkb(columns["footprint"]), lambda points: points + shift[:2])
    columns["footprint"] = pa.array(shapely.to_wkb(footprints))
    faces = columns["faces"].flatten()
    fields = {field.name: faces.field(field.name) for field in faces.type}
    rings = fields["rings"].flatten()
    numbers = (rings.flatten().to_numpy().reshape(-1, 3) + shift).ravel()
    fields["rings"] = pa.ListArray.from_arrays(
        fields["rings"].offsets, pa.ListArray.from_arrays(rings.offsets, numbers)
    )
    faces = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    columns["faces"] = pa.ListArray.from_arrays(columns["faces"].offsets, faces)
    return pa.RecordBatch.from_pydict(columns).cast(STORED)


def extracted(data: Path, part: str, buildings: float) -> tuple[Path, int, harness.Measured]:
    """The tiles are imported once and copied within the table, since parsing them all takes minutes."""
    folder, each = PARTS[part][1](data)
    shutil.copytree(harness.SHARED / "tabula", data / "tabula", copy_function=shutil.copyfile)
    city.imported(data, each)
    table, copies = buildings_table(load_settings(data), folder.parents[1].name), math.ceil(buildings / each)
    seed = pq.read_table(Snapshot(table).data_files)
    with table.writer() as writer:
        files = pack((moved(seed, copy) for copy in range(1, copies)), table.path)
        writer.swap_files(files, [], statistics=BOUNDS)
    run, computed = step(data, "features")
    if computed != copies * each:
        raise SystemExit(f"Expected {copies * each} buildings to be measured, not {computed}.")
    return folder, computed, run


def correct(data: Path, part: str, folder: Path, total: int) -> tuple[harness.Measured, int]:
    _, _, change, corrected = PARTS[part]
    tile = min(folder.iterdir())
    tile.write_bytes(tile.read_bytes().replace(change, change + b"x"))
    city.imported(data, total, corrected)
    return step(data, "features")


def in_a_large_country(data: Path, scale: float) -> list[city.Row]:
    """The two take turns, and each counts with its median of three."""
    sizes = {data / "town": city.BUILDINGS * scale / 10, data / "country": city.BUILDINGS * scale * 10}
    built = {site: extracted(site, "gml", size)[:2] for site, size in sizes.items()}
    rounds = [[correct(site, "gml", *found)[0] for site, found in built.items()] for _ in range(3)]
    small, large = map(harness.median, zip(*rounds, strict=True))
    (_, few), (_, many) = built.values()
    result = (
        f"{small.seconds:.1f} s and {large.seconds:.1f} s; {small.peak_mb:.0f} MB and {large.peak_mb:.0f} MB"
    )
    what = f"one corrected tile among {few:,} and among {many:,}"
    return [(what, result, "about the same: under 1.5 times", large.seconds < 1.5 * small.seconds)]


def rows(data: Path, part: str, scale: float) -> list[city.Row]:
    title, _, _, corrected = PARTS[part]
    _, fewest, least = extracted(data / "least", part, 1)
    _, few, small = extracted(data / "small", part, city.BUILDINGS * scale / 10)
    archive, _ = step(data / "small", "archive")
    folder, total, run = extracted(data / "large", part, city.BUILDINGS * scale)
    again, computed = correct(data / "large", part, folder, total)
    rate = total / run.seconds
    growth = (run.cpu_seconds - least.cpu_seconds) / (total - fewest)
    growth /= (small.cpu_seconds - least.cpu_seconds) / (few - fewest)
    speed = f"{rate:,.0f} buildings/s ({run.seconds:.1f} s, {run.cpu_seconds:.1f} CPU s)"
    return [
        (f"{title}, {total:,} buildings", speed, f"{LEAST_RATE:,} at least", rate >= LEAST_RATE),
        ("its memory", f"{run.peak_mb:,.0f} MB", f"under {MEMORY_MB:,} MB", run.peak_mb < MEMORY_MB),
        (f"CPU time a building, against {few:,}", f"{growth:.2f} times", "under 1.2", growth < 1.2),
        (
            "one corrected tile",
            f"{computed} buildings in {again.seconds:.1f} s",
            f"only its {corrected}",
            computed == corrected,
        ),
        (f"the archive of {few:,}", f"{archive.seconds:.1f} s, {archive.peak_mb:,.0f} MB", "", None),
    ]


PARTS = {
    "gml": ("German LoD2", write_gml, b"<bldg:function>", 109),
    "seq": ("3DBAG LoD2.2", write_seq, b'"status":"', city.DELFT_BUILDINGS),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join([*PARTS, "country"]))
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    found = []
    for part in options.parts or (*PARTS, "country"):
        with tempfile.TemporaryDirectory() as folder:
            data, scale = Path(folder), options.scale
            found += rows(data, part, scale) if part in PARTS else in_a_large_country(data, scale)
    harness.report("City features", found)


if __name__ == "__main__":
    main()
