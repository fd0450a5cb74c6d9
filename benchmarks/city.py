"""Real tiles from North Rhine-Westphalia, Hamburg (CityGML) and Delft (CityJSONSeq) are replicated side by
side, with ids of their own, to 100,000 buildings. The import runs on two workers and is timed from the start
of Python to its commit, without Dagster. Memory is the peak of all its processes together. The CityGML
tiles are of 1 to 2.3 MB; a gzipped file, or one over 8 MiB, is streamed, which takes a little longer.

The CityGML peer is one lxml `iterparse` pass over the same files on one core, which keeps nothing; the two
take turns, and each counts with its median of three. cjdb imports a sample on one core into a local PostGIS
with `fsync` off; the time that it needs for one building is taken off, and the rates are compared. A
correction changes 109 buildings of one tile, and is the median of three. One-building files are imported by
one worker.
"""

import argparse
import json
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path

import harness

sys.path.insert(0, str(harness.ROOT))

Row = tuple[str, str, str, bool | None]

BUILDINGS = 100_000
MEMORY_MB = 1500
CJDB_COPIES = 10
STEPS = (0, 1)
GML_TILES = {"de-nw-LoD2_32_280_5659.gml": 109, "de-nw-essen.gml": 117, "de-hh-576_5950-2022.xml": 47}
DELFT, DELFT_BUILDINGS = "nl-3dbag-delft.city.jsonl", 159

_IMPORT = """
import sys, time
from hss_assets.reconcile.attempt import begin
from hss_assets.city.database.importing import import_country, parse_dataset
from hss_assets.city.database.stages import DatabaseStage, DatasetStage
from hss_assets.settings import load_settings

settings, started = load_settings(sys.argv[1]), time.perf_counter()
for kind, step in ((DatasetStage, parse_dataset), (DatabaseStage, import_country)):
    stage = kind(settings, None)
    with begin(stage, stage.partitions()[0]) as attempt:
        result = step(attempt)
        attempt.finish()
print("RESULT", result.buildings, result.counts.updated, time.perf_counter() - started)
"""
_ITERPARSE = """
import pathlib, sys
from lxml import etree

for file in pathlib.Path(sys.argv[1]).rglob("*.gml"):
    for _, member in etree.iterparse(file, tag="{*}cityObjectMember"):
        member.clear()
"""


@cache
def real(name: str) -> bytes:
    return (harness.SHARED / "city" / name).read_bytes()


@cache
def tile_template(text: bytes) -> bytes:
    """With a blank before each id, and in place of the kilometres of each easting and northing."""
    east, north = (int(number) // 1000 for number in re.search(rb"Corner[^>]*>(\d+)\S* (\d+)", text).groups())
    blanks = {b"%d" % (east + step): b"%%(east%d)d" % step for step in STEPS}
    blanks |= {b"%d" % (north + step): b"%%(north%d)d" % step for step in STEPS}
    text = re.sub(rb'(gml:id="|href="#)', rb"\1c%(copy)d_", text.replace(b"%", b"%%"))
    return re.sub(rb"(?<=[> ])(%b)(?=\d{3}[.< ])" % b"|".join(blanks), lambda found: blanks[found[1]], text)


def moved_tile(text: bytes, copy: int) -> bytes:
    """With ids and ground of its own."""
    values = {b"east%d" % step: 300 + copy % 150 * 2 + step for step in STEPS}
    values |= {b"north%d" % step: 5300 + copy // 150 * 2 + step for step in STEPS}
    return tile_template(text) % {**values, b"copy": copy}


def gml_tiles(buildings: int) -> Iterator[tuple[bytes, int]]:
    tiles = [(real(name), count) for name, count in GML_TILES.items()]
    copy = 0
    while buildings > 0:
        text, count = tiles[copy % len(tiles)]
        yield moved_tile(text, copy), count
        copy, buildings = copy + 1, buildings - count


def moved_delft(copy: int) -> list[bytes]:
    header, *features = real(DELFT).replace(b"NL.IMBAG.Pand.", b"c%d." % copy).splitlines()
    first = json.loads(header)
    first["transform"]["translate"][0] += copy % 30 * 1000
    first["transform"]["translate"][1] += copy // 30 * 1000
    first["metadata"].pop("geographicalExtent", None)
    return [line + b"\n" for line in (json.dumps(first).encode(), *features)]


def dataset(data: Path, country: str, kind: str) -> Path:
    folder = data / "lod2" / country / "tiles"
    (folder / kind).mkdir(parents=True)
    credit = dict.fromkeys(("dataset_id", "provider", "dataset", "licence", "credit", "changes"), "benchmark")
    credit |= {"schema_version": 1, "licence_url": "https://example.org"}
    (folder / "attribution.json").write_text(json.dumps(credit))
    return folder / kind


def write_gml(data: Path, buildings: int) -> tuple[Path, int]:
    folder, total = dataset(data, "germany", "gml"), 0
    for index, (text, count) in enumerate(gml_tiles(buildings)):
        (folder / f"{index:05}.gml").write_bytes(text)
        total += count
    return folder, total


def imported(
    data: Path, buildings: int, updated: int = 0, workers: int = 2
) -> tuple[harness.Measured, float]:
    """The whole process, and the seconds of the import within it."""
    run = harness.measure(
        [sys.executable, "-c", _IMPORT, data], {"HSS_SETTLE_SECONDS": "0", "HSS_WORKERS": str(workers)}
    )
    *counts, seconds = run.output.rpartition("RESULT")[2].split()
    if counts != [str(buildings), str(updated)]:
        raise SystemExit(f"Expected {buildings} buildings, {updated} of them updated:\n{run.output}")
    return run, float(seconds)


def memory(what: str, run: harness.Measured) -> Row:
    return (
        what,
        f"{run.peak_mb:.0f} MB",
        f"under {MEMORY_MB} MB",
        run.peak_mb < MEMORY_MB,
    )


def gml(data: Path, scale: float) -> list[Row]:
    folder, total = write_gml(data, round(BUILDINGS * scale))
    size_mb = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    rounds = []
    for _ in range(3):
        shutil.rmtree(data / "var", ignore_errors=True)
        rounds.append((harness.measure([sys.executable, "-c", _ITERPARSE, folder]), imported(data, total)[0]))
    bare, run = map(harness.median, zip(*rounds, strict=True))
    ratio = run.seconds / bare.seconds
    result = (
        f"{run.seconds:.1f} s ({run.cpu_seconds:.1f} CPU s) against {bare.seconds:.1f} s "
        f"({bare.cpu_seconds:.1f} CPU s): {ratio:.2f} times"
    )
    what = f"CityGML, {total:,} buildings, {size_mb:,.0f} MB, against `iterparse`"
    tenth = write_gml(data / "tenth", round(BUILDINGS * scale / 10))
    imported(data / "tenth", tenth[1])
    few, many = _corrected(data / "tenth", *tenth), _corrected(data, folder, total)
    return [
        (what, result, "2 times at most", ratio <= 2),
        memory("its memory", run),
        (
            f"one corrected tile among {tenth[1]:,} and among {total:,} buildings",
            f"{few:.2f} s and {many:.2f} s",
            "about the same: under 1.5 times",
            many < 1.5 * few,
        ),
    ]


def _corrected(data: Path, folder: Path, total: int) -> float:
    tile, times = folder / "00000.gml", []
    for _ in range(3):
        tile.write_bytes(tile.read_bytes().replace(b"<bldg:function>", b"<bldg:function>x"))
        times.append(imported(data, total, next(iter(GML_TILES.values())))[1])
    return statistics.median(times)


def seq(data: Path, scale: float) -> list[Row]:
    folder, copies = dataset(data, "netherlands", "cityjson"), round(BUILDINGS * scale / DELFT_BUILDINGS)
    for copy in range(copies):
        (folder / f"{copy:05}.city.jsonl").write_bytes(b"".join(moved_delft(copy)))
    total, sampled = copies * DELFT_BUILDINGS, min(copies, CJDB_COPIES)
    run, _ = imported(data, total)
    lines = [line for copy in range(sampled) for line in moved_delft(copy)[bool(copy) :]]
    ours, theirs = total / run.seconds, _cjdb_rate(data / "sample.city.jsonl", lines)
    result = f"{ours:,.0f} buildings/s against {theirs:,.0f}: {ours / theirs:.0f} times"
    what = f"CityJSONSeq, {total:,} buildings, against cjdb on {len(lines) - 1:,}"
    return [(what, result, "15 times at least", ours >= 15 * theirs), memory("its memory", run)]


def _cjdb_rate(sample: Path, lines: list[bytes]) -> float:
    """Buildings a second. `lines` are a header and a line for each."""
    from hss_assets_tests.support.servers import Postgres, running

    cjdb = harness.peer("cjdb") / "cjdb"
    seconds = []
    with running(Postgres) as server, closing(server.connect()) as connection:
        cursor = connection.cursor()
        cursor.execute("CREATE EXTENSION postgis")
        place = ["-H", server.host, "-p", str(server.port), "-U", server.user, "-d", "postgres"]
        for count in (1, len(lines) - 1):
            sample.write_bytes(b"".join(lines[: count + 1]))
            command = [cjdb, "import", *place, "-s", f"of_{count}", "-f", sample]
            run = harness.measure(command, {"PGPASSWORD": server.password})
            cursor.execute(f"SELECT count(*) FROM of_{count}.city_object WHERE type = 'Building'")
            if cursor.fetchone() != (count,):
                raise SystemExit(f"cjdb did not import {count} buildings:\n{run.output[-4000:]}")
            seconds.append(run.seconds)
    return (len(lines) - 2) / (seconds[1] - seconds[0])


def large(data: Path, scale: float) -> list[Row]:
    """Only memory counts here, and one file takes one core, so two run side by side."""

    def one(name: str, write: Callable[[Path, float], int]) -> Row:
        country, kind = ("germany", "gml") if name == "one.gml" else ("netherlands", "cityjson")
        file = dataset(data / name, country, kind) / name
        total = write(file, 1e9 * scale)
        what = f"a single {file.suffix} file of {file.stat().st_size / 1e6:,.0f} MB"
        return memory(what, imported(data / name, total)[0])

    with ThreadPoolExecutor(2) as pool:
        return list(
            pool.map(one, ("one.json", "one.jsonl", "one.gml"), (_large_json, _large_seq, _large_gml))
        )


def _large_gml(file: Path, size: float) -> int:
    head, members, end = _split(real("de-nw-essen.gml"))
    with file.open("wb") as out:
        out.write(head)
        copies = round(size / len(members))
        for copy in range(copies):
            out.write(_split(moved_tile(real("de-nw-essen.gml"), copy))[1])
        out.write(end)
    return copies * GML_TILES["de-nw-essen.gml"]


def _split(text: bytes) -> tuple[bytes, bytes, bytes]:
    start, end = text.index(b"<core:cityObjectMember"), text.rindex(b"</core:CityModel")
    return text[:start], text[start:end], text[end:]


def _large_seq(file: Path, size: float) -> int:
    copies = round(size / len(real(DELFT)))
    with file.open("wb") as out:
        for copy in range(copies):
            out.writelines(moved_delft(copy)[bool(copy) :])
    return copies * DELFT_BUILDINGS


def _large_json(file: Path, size: float) -> int:
    """Each copy has vertices of its own, after all the objects."""
    text = real(DELFT.removesuffix("l"))
    document = json.loads(text)
    objects, vertices = document.pop("CityObjects"), document.pop("vertices")
    numbers: list[int] = []

    def blanked(item: list | int) -> list | str:
        return [blanked(inner) for inner in item] if isinstance(item, list) else numbers.append(item) or "@"

    for member in objects.values():
        for geometry in member.get("geometry", ()):
            geometry["boundaries"] = blanked(geometry["boundaries"])
    template = json.dumps(objects, separators=(",", ":"))[1:-1].replace("%", "%%").replace('"@"', "%d")
    copies = round(size / len(text) / 1.1)
    with file.open("w") as out:
        out.write(json.dumps(document)[:-1] + ',"CityObjects":{')
        for copy in range(copies):
            own = template % tuple([number + copy * len(vertices) for number in numbers])
            out.write("," * bool(copy) + own.replace("NL.IMBAG.Pand.", f"c{copy}."))
        listed = json.dumps(vertices, separators=(",", ":"))[1:-1]
        out.write('},"vertices":[' + ",".join([listed] * copies) + "]}")
    return copies * DELFT_BUILDINGS


def small(data: Path, scale: float) -> list[Row]:
    head, members, end = _split(real("de-nw-essen.gml"))
    one = members[: members.index(b"<core:cityObjectMember", 1)]
    seconds, counts = [], [round(count * scale) for count in (200, 1100, 2000)]
    for count in counts:
        folder = dataset(data / str(count), "germany", "gml")
        for copy in range(count):
            (folder / f"{copy}.gml").write_bytes(moved_tile(head + one + end, copy))
        seconds.append(imported(data / str(count), count, workers=1)[0].cpu_seconds)
    early, late = ((seconds[i + 1] - seconds[i]) / (counts[i + 1] - counts[i]) * 1000 for i in (0, 1))
    what = "each further one-building file, from {0:,} to {1:,} and from {1:,} to {2:,}".format(*counts)
    return [(what, f"{early:.1f} and {late:.1f} CPU ms", "flat: under 1.5 times", late < 1.5 * early)]


def check(data: Path, scale: float) -> list[Row]:
    folder, _ = write_gml(data, sum(GML_TILES.values()))
    command = [Path(sys.executable).with_name("c2t"), "-check-data", folder.parent]
    run = harness.median([harness.measure(command, {"COUNTRY": "Germany"}) for _ in range(3)])
    return [("`c2t -check-data` on three tiles", f"{run.seconds:.2f} s", "within 1 s", run.seconds <= 1)]


def main() -> None:
    parts = {part.__name__: part for part in (gml, seq, large, small, check)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    rows = []
    for name in options.parts or parts:
        started = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            rows += parts[name](Path(folder), options.scale)
        print(f"{name}: {time.perf_counter() - started:.0f} s", file=sys.stderr)
    harness.report("City import", rows, "cjdb")


if __name__ == "__main__":
    main()
