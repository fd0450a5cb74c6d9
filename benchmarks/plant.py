"""`hss convert` is timed, as a whole process, on a generated plant of 50 GLB files in which half the parts
share meshes, and on a fifth of those files. For the cost of each further file, the time of one file alone is
taken off both. The size of the first view is the writer's own upper bound, which a test compares with what
CesiumJS loads. The look-ups are those that a tree of the model makes in the GeoPackage's `objects`.

The labels are in one generated MDB2 file in the ACE format. A fresh process reads and joins them, and
`mdb-export` prints the same four tables. Each is the best of three.
"""

import argparse
import json
import shutil
import sqlite3
import struct
import sys
import tempfile
import zipfile
from contextlib import closing
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
from harness import HSS, ROOT, measure, report
from pyproj import CRS

Row = tuple[str, str, str, bool | None]

FILES, PARTS_PER_FILE, LABELS, LABELS_PER_OBJECT = 50, 10_000, 1_000_000, 20
BLOCK_M, ORIGIN = 60, np.array([513_000, 5_403_000, 250])
COLOURS = [(0.5, 0.52, 0.55), (0.05, 0.3, 0.08), (0.6, 0.04, 0.03), (0.7, 0.5, 0.03), (0.05, 0.15, 0.5)]
# Each kind is 100 triangles: an outline of (radius, height) turned on ten sides, with its share of the
# parts and the range of its length and radius in metres.
KINDS = {
    "Vessel": ([(0, 0), (0.7, 0.03), (1, 0.1), (1, 0.9), (0.7, 0.97), (0, 1)], 0.002, (6, 22), (1, 2.5)),
    "Pipe": ([(1.4, 0), (1, 0.02), (1, 0.5), (1, 0.97), (1.4, 0.98), (1.4, 1)], 0.3, (1, 6), (0.04, 0.2)),
    "Valve": (
        [(1, 0), (0.9, 0.1), (0.3, 0.5), (0.9, 0.9), (1, 0.95), (1, 1)],
        0.298,
        (0.2, 0.6),
        (0.1, 0.25),
    ),
    "Bolt": ([(0, 0), (1, 0), (1, 0.2), (0.5, 0.2), (0.5, 1), (0, 1)], 0.4, (0.05, 0.15), (0.01, 0.03)),
}
LOOK_UPS = (
    "SELECT * FROM objects WHERE feature_id = 20000",
    "SELECT * FROM objects WHERE global_id = 'Block_101/Bolt 1-7'",
    "SELECT DISTINCT building FROM objects",
    "SELECT level, count(*) FROM objects WHERE building IS NULL GROUP BY level",
    "SELECT * FROM objects WHERE building IS NULL AND level IS NULL AND space_id IS NULL LIMIT 200",
    "SELECT class, count(*) FROM objects GROUP BY class",
    "SELECT feature_id FROM objects WHERE source_file = 'Block_101.glb'",
)
SCHEMA = {
    "linkage": {"linkage_index": "Long", "moniker": "Text", "file_name": "Memo"},
    "labels": dict.fromkeys(
        ("linkage_index", "label_name_index", "label_value_index", "label_line_number"), "Long"
    ),
    "label_names": {"label_name_index": "Long", "label_name": "Text"},
    "label_values": {"label_value_index": "Long", "label_value": "Text", "label_value_numeric": "Double"},
}


def turned(outline: list[tuple[float, float]]) -> np.ndarray:
    angles = np.arange(10) * np.pi / 5
    return np.array([(r * np.cos(a), y, -r * np.sin(a)) for r, y in outline for a in angles])


def write_block(path: Path, number: int) -> None:
    """Half the parts share four meshes. The others each have their own, as a plain export would give them."""
    random = np.random.default_rng(number)
    here, there = np.arange(50), np.arange(50) // 10 * 10 + np.arange(1, 51) % 10
    indices = np.column_stack([here, there, there + 10, here, there + 10, here + 10]).astype("u2")
    document: dict = {"asset": {"version": "2.0"}, "accessors": [], "meshes": [], "nodes": []}
    document["materials"] = [{"pbrMetallicRoughness": {"baseColorFactor": [*rgb, 1]}} for rgb in COLOURS]
    buffer = bytearray()

    def add_mesh(points: np.ndarray, material: int) -> int:
        first, points = len(document["accessors"]), points.astype("f4")
        bounds = {"min": points.min(axis=0).tolist(), "max": points.max(axis=0).tolist()}
        for values, fields in (
            (points, {"componentType": 5126, "type": "VEC3", "count": len(points), **bounds}),
            (indices, {"componentType": 5123, "type": "SCALAR", "count": indices.size}),
        ):
            view = {"buffer": 0, "byteOffset": len(buffer), "byteLength": values.nbytes}
            document.setdefault("bufferViews", []).append(view)
            document["accessors"].append({"bufferView": len(document["accessors"]), **fields})
            buffer.extend(values.tobytes())
        primitive = {"attributes": {"POSITION": first}, "indices": first + 1, "material": material}
        document["meshes"].append({"primitives": [primitive]})
        return len(document["meshes"]) - 1

    half = 0.5**0.5
    directions = [[0, 0, 0, 1], [half, 0, 0, half], [0, 0, half, half]]
    for kind, (name, (outline, share, lengths, radii)) in enumerate(KINDS.items()):
        shape = turned(outline)
        shared = add_mesh(shape, kind)
        for part in range(round(share * PARTS_PER_FILE)):
            length, radius = random.uniform(*lengths), random.uniform(*radii)
            east, north = random.uniform(0, BLOCK_M - 12), random.uniform(0, BLOCK_M - 12)
            # All but the vessels lie in pipe racks, twelve metres apart.
            up, north = (random.uniform(3, 9), north // 12 * 12 + north % 3) if kind else (0, north)
            node = {
                "name": f"{name} {number}-{part}",
                "translation": [east, up, -north],
                "rotation": directions[random.integers(3) if kind else 0],
                "extras": {"line": f"L-{number}-{part // 40}"},
            }
            scale = [radius, length, radius]
            own = (
                {"mesh": shared, "scale": scale} if part % 2 else {"mesh": add_mesh(shape * scale, part % 5)}
            )
            document["nodes"].append(node | own)
    east, north, up = (ORIGIN + np.array([number % 7, number // 7, 0]) * BLOCK_M).tolist()
    parts = list(range(len(document["nodes"])))
    document["nodes"].append({"name": path.stem, "children": parts, "translation": [east, up, -north]})
    document |= {"scenes": [{"nodes": [len(parts)]}], "buffers": [{"byteLength": len(buffer)}]}
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    head = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + len(buffer), len(text), b"JSON")
    path.write_bytes(head + text + struct.pack("<I4s", len(buffer), b"BIN\0") + buffer)


def write_plant(folder: Path, files: int) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "directory.prj").write_text(CRS(25832).to_wkt("WKT1_ESRI"))
    for number in range(files):
        if not (path := folder / f"Block_{100 + number}.glb").exists():
            write_block(path, number)
    return folder


def write_labels(path: Path, count: int) -> None:
    from pyopenvba import AccessDatabase
    from pyopenvba.access import ColumnSpec

    objects, values = count // LABELS_PER_OBJECT, count // 5
    picks = np.random.default_rng(0).integers(values, size=count).tolist()
    rows = {
        "linkage": ((row, f"@a=0027!!80005##{10**17 + row}", "Piping") for row in range(objects)),
        "labels": (
            (*divmod(row, LABELS_PER_OBJECT), picks[row], row % LABELS_PER_OBJECT) for row in range(count)
        ),
        "label_names": ((row, f"Label {row}" if row else "Name") for row in range(LABELS_PER_OBJECT)),
        "label_values": ((row, f"{row / 100:.2f} mm", row / 1e5) for row in range(values)),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".accdb")
    unfinished.unlink(missing_ok=True)
    database = AccessDatabase.create_new(unfinished)
    for name, columns in SCHEMA.items():
        table = database.create_table(name, [ColumnSpec(*column) for column in columns.items()])
        for row in rows[name]:
            table.insert_row(dict(zip(columns, row, strict=True)))
    database.save(unfinished).rename(path)


def time_look_ups(archive: Path, parts: int) -> float:
    """The seconds that the slowest takes."""
    with (
        zipfile.ZipFile(archive) as opened,
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(opened.extract(f"{archive.stem}.gpkg", folder))) as database,
    ):
        assert database.execute("SELECT count(feature_id) FROM objects").fetchone() == (parts,)
        return max(timeit(partial(_fetch, database, query), number=1) for query in LOOK_UPS)


def _fetch(database: sqlite3.Connection, query: str) -> None:
    assert database.execute(query).fetchall(), query


def measure_plant(work: Path, scale: float) -> list[Row]:
    files = max(round(FILES * scale), 3)
    few = max(files // 5, 2)
    one, small, full = (
        measure(
            [*HSS, "convert", write_plant(work / f"plant-{count}", count), "-o", work / f"plant-{count}.zip"]
        )
        for count in (1, few, files)
    )
    with zipfile.ZipFile(work / f"plant-{files}.zip") as archive:
        tileset = json.loads(archive.read("manifest.json"))["tileset"]
        largest = max(file.file_size for file in archive.infolist() if file.filename.endswith(".glb")) / 1e6
    assert tileset["triangles"] == files * PARTS_PER_FILE * 100
    growth = (full.cpu_seconds - one.cpu_seconds) / (files - 1)
    growth /= (small.cpu_seconds - one.cpu_seconds) / (few - 1)
    first = tileset["first_view_bytes"] / 1e6
    look_up = time_look_ups(work / f"plant-{files}.zip", files * PARTS_PER_FILE)
    size = f"{files * PARTS_PER_FILE:,} parts, {tileset['triangles']:,} triangles"
    return [
        (size, f"{full.seconds:.1f} s ({full.cpu_seconds:.0f} CPU s)", "", None),
        (f"{few} of its {files} files", f"{small.seconds:.1f} s ({small.cpu_seconds:.0f} CPU s)", "", None),
        ("CPU time for each further file, all against few", f"{growth:.2f}×", "at most 1.2×", growth <= 1.2),
        ("peak memory, all processes", f"{full.peak_mb:,.0f} MB", "under 4,000 MB", full.peak_mb < 4000),
        ("tiles", f"{tileset['tiles']:,}, {tileset['size_bytes'] / 1e6:.0f} MB", "", None),
        ("first view, at most", f"{first:.2f} MB", "under 5 MB", first < 5),
        ("largest tile", f"{largest:.2f} MB", "at most 4 MB", largest <= 4),
        ("slowest look-up in `objects`", f"{look_up * 1000:.0f} ms", "", None),
    ]


def measure_labels(scale: float) -> list[Row]:
    count = round(LABELS * scale / LABELS_PER_OBJECT) * LABELS_PER_OBJECT
    # Writing the database takes minutes, so it is kept.
    path = ROOT / ".tools" / "benchmarks" / f"labels-{count}.mdb2"
    if not path.exists():
        write_labels(path, count)
    script = (
        "import sys; from pathlib import Path; from hss_assets.bim.plant.mdb2 import read_labels;"
        f"assert len(read_labels(Path(sys.argv[1])).labels) == {count}"
    )
    export = shutil.which("mdb-export") or sys.exit("This needs mdb-export, from mdbtools.")
    ours = min(measure([sys.executable, "-c", script, path]).seconds for _ in range(3))
    theirs = min(sum(measure([export, path, table]).seconds for table in SCHEMA) for _ in range(3))
    result = f"{ours:.2f} s against {theirs:.2f} s, {ours / theirs:.2f}×"
    return [
        (f"{count:,} labels read and joined, against mdb-export", result, "at most 3×", ours <= 3 * theirs)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--only", choices=["plant", "labels"])
    parser.add_argument("--keep", type=Path, help="a folder in which the plant and its archive stay")
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "labels":
            rows += measure_plant(arguments.keep or Path(scratch), arguments.scale)
    if arguments.only != "plant":
        rows += measure_labels(arguments.scale)
    report("Plant models", rows, "mdbtools")


if __name__ == "__main__":
    main()
