"""`hss convert` beside py3dtiles on real IFC files, and the cost of changing one file of twenty.

Each time is that of the whole process, from its start to its exit. The two converters take turns on each
file, and the median of three runs counts; a file that keeps py3dtiles busy for over 20 seconds is given to
it once. py3dtiles writes no GeoPackage. For the rebuild, `hss sync` converts a group of 20 copies of the
largest file, each with GlobalIds and a site of its own, and again after one of them has changed, which is the
median of three changes.
"""

import argparse
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

from harness import HSS, SHARED, Measured, measure, median, peer, report

HEADLINE = "FM_ARC_DigitalHub.ifc"
RUNS = 3
LONG_SECONDS = 20
Row = tuple[str, str, str, bool | None]


def compare(file: Path, folder: Path) -> list[Row]:
    tiles, py3dtiles = folder / "py3dtiles", peer("py3dtiles") / "py3dtiles"
    our_runs: list[Measured] = []
    their_runs: list[Measured] = []
    for _ in range(RUNS):
        (folder / "out.zip").unlink(missing_ok=True)
        our_runs.append(measure([*HSS, "convert", file, "-o", folder / "out.zip"]))
        if not any(run.seconds > LONG_SECONDS or run.returncode for run in their_runs):
            shutil.rmtree(tiles, ignore_errors=True)
            their_runs.append(measure([py3dtiles, "convert", file, "--out", tiles], check=False))
    ours, theirs = median(our_runs), median(their_runs)
    with zipfile.ZipFile(folder / "out.zip") as archive:
        our_bytes = sum(item.file_size for item in archive.infolist() if item.filename.startswith("3dtiles/"))
    if theirs.returncode or not (tiles / "tileset.json").exists():
        if file.name == HEADLINE:
            raise SystemExit(f"py3dtiles failed on {HEADLINE}:\n{theirs.output[-4000:]}")
        return [(file.stem, f"{_seconds(ours)}; py3dtiles fails", "no slower", None)]
    their_bytes = sum(path.stat().st_size for path in tiles.rglob("*") if path.is_file())
    speed_up, wanted = theirs.seconds / ours.seconds, 10 if file.name == HEADLINE else 1
    rows: list[Row] = [
        (
            file.stem,
            f"{_seconds(ours)} against {_seconds(theirs)}: {speed_up:.1f}x",
            f"{wanted}x",
            speed_up >= wanted,
        )
    ]
    if file.name == HEADLINE:
        share = our_bytes / their_bytes
        result = f"{our_bytes / 1e6:.2f} MB against {their_bytes / 1e6:.2f} MB: {share:.2f}"
        rows.append((f"{file.stem}, tile bytes", result, "1/3", share <= 1 / 3))
    return rows


def rebuild(file: Path, count: int, folder: Path) -> Row:
    data = folder / file.stem
    group, text = data / "inbox" / "campus", file.read_bytes()
    group.mkdir(parents=True)

    def sync_after(changes: range, revision: int) -> Measured:
        for number in changes:
            (group / f"{number}.ifc").write_bytes(_as_building(text, number) + b"/* %d */" % revision)
        return measure([*HSS, "--data", data, "sync"], {"HSS_SETTLE_SECONDS": "0"})

    first = sync_after(range(count), 0)
    again = median([sync_after(range(1), revision + 1) for revision in range(RUNS)])
    share = again.seconds / first.seconds
    result = f"{_seconds(again)} against {_seconds(first)}: {share:.2f}; at most {first.peak_mb:.0f} MB"
    return f"`hss sync`, one of {count} copies of {file.stem} changed", result, "1/5", share <= 1 / 5


def _as_building(text: bytes, number: int) -> bytes:
    """With GlobalIds and a site of its own, or the copies would be held as revisions of one another."""
    text = re.sub(rb"(?<=\(')[0-3][\w$]{2}(?=[\w$]{19}')", b"%03d" % number, text)
    return re.sub(rb"(IFCSITE\([^;(]*\(-?\d+,-?\d+,)-?\d+", rb"\g<1>%d" % (3 * number), text)


def _seconds(run: Measured) -> str:
    return f"{run.seconds:.1f} s ({run.cpu_seconds:.1f} s CPU)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=SHARED / "ifc", help="where the IFC files are")
    parser.add_argument("--files", nargs="+", default=[""], help="parts of file names; by default, all")
    parser.add_argument("--only", choices=("convert", "rebuild"))
    parser.add_argument("--rebuild-with", default=HEADLINE, metavar="FILE")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the rebuild's 20 files")
    options = parser.parse_args()
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch:
        if options.only != "rebuild":
            for file in sorted(options.folder.glob("*.ifc")):
                if any(part in file.name for part in options.files):
                    rows += compare(file, Path(scratch))
        if options.only != "convert":
            count = max(2, round(20 * options.scale))
            rows.append(rebuild(options.folder / options.rebuild_with, count, Path(scratch)))
    report("Processing", rows, "py3dtiles")


if __name__ == "__main__":
    main()
