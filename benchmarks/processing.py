"""`hss convert` beside That Open's Fragments and py3dtiles on real IFC files, and the cost of a changed file.

Each time is that of a whole process. The converters take turns, and the median of three runs counts; one that
takes over 20 seconds runs once. Only hss also writes a GeoPackage, with footprints and quantities. The large
file holds copies of two real buildings side by side. For the rebuild, `hss sync` converts 20 copies of
DigitalHub, and again after each of three changes to one of them.
"""

import argparse
import itertools
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

from harness import HSS, SHARED, Measured, measure, median, node_peer, peer, report

HEADLINE = "FM_ARC_DigitalHub.ifc"
AGAINST_FRAGMENTS = {"FM_ARC_DigitalHub": 2, "AC20-Institute-Var-2": 2.5, "example_project_location": 2.5}
IN_THE_LARGE_FILE = (HEADLINE, "AC20-Institute-Var-2.ifc")
LARGE_BYTES = 150e6
RUNS = 3
LONG_SECONDS = 20
_PLACEMENT = b"""#%d=IFCCARTESIANPOINT((%d.,%d.,0.));
#%d=IFCAXIS2PLACEMENT3D(#%d,$,$);
#%d=IFCLOCALPLACEMENT($,#%d);
"""
Row = tuple[str, str, str, bool | None]


def in_turn(commands: dict[str, list[str | Path]]) -> dict[str, Measured]:
    """Each one's median run. Its last argument is its output, which is removed before each."""
    runs: dict[str, list[Measured]] = {name: [] for name in commands}
    for _ in range(RUNS):
        for name, command in commands.items():
            if not any(run.seconds > LONG_SECONDS or run.returncode for run in runs[name]):
                shutil.rmtree(command[-1], ignore_errors=True)
                Path(command[-1]).unlink(missing_ok=True)
                runs[name].append(measure(command, check=name != "py3dtiles"))
    return {name: median(own) for name, own in runs.items()}


def converters(file: Path, folder: Path) -> dict[str, list[str | Path]]:
    script = Path(__file__).with_name("fragments.mjs")
    return {
        "hss": [*HSS, "--data", folder, "convert", file, "-o", folder / "out.zip"],
        "Fragments": ["node", script, node_peer("Fragments"), file, folder / "out.frag"],
    }


def against_fragments(what: str, runs: dict[str, Measured], wanted: float) -> Row:
    ours, theirs = runs["hss"], runs["Fragments"]
    speed_up = theirs.seconds / ours.seconds
    result = f"{_seconds(ours)} against {_seconds(theirs)}: {speed_up:.1f}x"
    return f"{what}, against Fragments", result, f"{wanted}x", speed_up >= wanted


def compare(file: Path, folder: Path) -> list[Row]:
    tiles, commands = folder / "py3dtiles", converters(file, folder)
    if file.stem not in AGAINST_FRAGMENTS:
        del commands["Fragments"]
    runs = in_turn(
        commands | {"py3dtiles": [peer("py3dtiles") / "py3dtiles", "convert", file, "--out", tiles]}
    )
    ours, theirs = runs["hss"], runs["py3dtiles"]
    rows = [against_fragments(file.stem, runs, AGAINST_FRAGMENTS[file.stem])] if "Fragments" in runs else []
    with zipfile.ZipFile(folder / "out.zip") as archive:
        our_bytes = sum(item.file_size for item in archive.infolist() if item.filename.startswith("3dtiles/"))
    if theirs.returncode or not (tiles / "tileset.json").exists():
        if file.name == HEADLINE:
            raise SystemExit(f"py3dtiles failed on {HEADLINE}:\n{theirs.output[-4000:]}")
        return [*rows, (file.stem, f"{ours.seconds:.1f} s; py3dtiles fails", "", None)]
    their_bytes = sum(path.stat().st_size for path in tiles.rglob("*") if path.is_file())
    speed_up, wanted = theirs.seconds / ours.seconds, 10 if file.name == HEADLINE else 1
    result = f"{ours.seconds:.1f} s against {theirs.seconds:.1f} s: {speed_up:.1f}x"
    rows.append((f"{file.stem}, against py3dtiles", result, f"{wanted}x", speed_up >= wanted))
    if file.name == HEADLINE:
        share = our_bytes / their_bytes
        result = f"{our_bytes / 1e6:.2f} MB against {their_bytes / 1e6:.2f} MB: {share:.2f}"
        rows.append((f"{file.stem}, tile bytes", result, "1/3", share <= 1 / 3))
    return rows


def write_large(sources: list[Path], target: Path, size: float) -> Path:
    """One project, in which each copy has ids and GlobalIds of its own and stands 150 m from the last."""
    with target.open("wb") as file:
        for copy, source in enumerate(itertools.cycle(sources)):
            head, data = _as_building(source.read_bytes(), copy).split(b"DATA;", 1)
            first = copy * 10**6
            data = re.sub(
                rb"#(\d+)",
                lambda found, first=first: b"#%d" % (int(found[1]) + first),
                data.rpartition(b"ENDSEC;")[0],
            )
            own = re.search(rb"#(\d+)\s*=\s*IFCPROJECT\(.*", data)
            if not copy:
                file.write(head + b"DATA;")
                project = own[1]
            else:
                data = re.sub(rb"#%b\b" % own[1], b"#" + project, data.replace(own[0], b""))
            last = first + 10**6 - 1
            data = data.replace(b"IFCLOCALPLACEMENT($,", b"IFCLOCALPLACEMENT(#%d," % last)
            file.write(
                data
                + _PLACEMENT
                % (last - 2, 150 * (copy % 4), 150 * (copy // 4), last - 1, last - 2, last, last - 1)
            )
            if file.tell() >= size:
                break
        file.write(b"ENDSEC;\nEND-ISO-10303-21;\n")
    return target


def large(sources: Path, size: float, folder: Path) -> list[Row]:
    file = write_large([sources / name for name in IN_THE_LARGE_FILE], folder / "large.ifc", size)
    runs = in_turn(converters(file, folder))
    ours, theirs = runs["hss"].peak_mb, runs["Fragments"].peak_mb
    return [
        against_fragments(f"a file of {file.stat().st_size / 1e6:.0f} MB", runs, 2),
        ("its memory", f"{ours:,.0f} MB against {theirs:,.0f} MB", "less", ours < theirs),
    ]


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
    return f"`hss sync`, one of {count} copies of {file.stem} changed", result, "0.15", share <= 0.15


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
    parser.add_argument("--only", choices=("convert", "large", "rebuild"))
    parser.add_argument("--rebuild-with", default=HEADLINE, metavar="FILE")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the large file, and of the 20")
    options = parser.parse_args()
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch:
        if options.only in (None, "convert"):
            for file in sorted(options.folder.glob("*.ifc")):
                if any(part in file.name for part in options.files):
                    rows += compare(file, Path(scratch))
        if options.only in (None, "large"):
            rows += large(options.folder, LARGE_BYTES * options.scale, Path(scratch))
        if options.only in (None, "rebuild"):
            count = max(2, round(20 * options.scale))
            rows.append(rebuild(options.folder / options.rebuild_with, count, Path(scratch)))
    report("Processing", rows, "Fragments", "py3dtiles")


if __name__ == "__main__":
    main()
