"""Run the benchmarks one after another, print each target beside its result, and rewrite the manual's page.

A section of that page is one script's docstring, which gives its method, and the table that it prints.
"""

import argparse
import ast
import re
import subprocess
import sys
import time

from harness import ROOT

NAMES = (
    "processing",
    "deliveries",
    "plant",
    "publishing",
    "city",
    "city_features",
    "measurements",
    "energy",
    "ngsi",
    "viewer",
    "idle",
)
PAGE = ROOT / "docs" / "benchmarks.md"
INTRODUCTION = """\
# Benchmarks

`make bench` installs the peers, measures every speed and memory target, and writes this page. It fails if a
target is missed. It takes about 90 minutes and 10 GB of temporary files; run it on a quiet machine.
`make bench ONLY="city viewer"` measures a part, and each script's `--help` shows how to run it smaller.

The processing and city parts read public files from `../shared/data/`, whose licences keep them out of this
repository. Memory is the resident memory of a command's processes, summed ten times a second. Shared
libraries count twice, but a forked worker's shared pages once; a shorter peak can be missed.
"""


def run(name: str) -> str | None:
    """The script's section, or None if it failed."""
    script = ROOT / "benchmarks" / f"{name}.py"
    print(f"Running {script.name} ...", file=sys.stderr, flush=True)
    started = time.monotonic()
    ended = subprocess.run([sys.executable, script], stdout=subprocess.PIPE, text=True, check=False)
    print(ended.stdout, flush=True)
    print(f"{script.name} took {time.monotonic() - started:.0f} s.", file=sys.stderr)
    if ended.returncode or "\n## " not in ended.stdout:
        return None
    title, results = ended.stdout[ended.stdout.index("\n## ") + 1 :].split("\n", 1)
    method = ast.get_docstring(ast.parse(script.read_text()))
    return f"{title}\n\n{method}\n\n{results.strip()}\n"


def read_page() -> dict[str, str]:
    parts = re.split(r"^<!-- (\w+)\.py -->\n", PAGE.read_text(), flags=re.MULTILINE) if PAGE.exists() else []
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def write_section(name: str, section: str) -> None:
    sections = {**read_page(), name: section}
    texts = [f"<!-- {each}.py -->\n{sections[each].strip()}\n" for each in NAMES if each in sections]
    PAGE.write_text("\n".join([INTRODUCTION, *texts]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default, all: {', '.join(NAMES)}")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"there is no benchmark named {min(unknown)}")
    faults = []
    for name in names:
        if section := run(name):
            write_section(name, section)
            faults += [f"Missed: {row}" for row in section.splitlines() if row.endswith("| NO |")]
        else:
            write_section(name, f"## {name}.py\n\nIt failed when it was last run.")
            faults.append(f"Failed: {name}.py; its message is above.")
    print("\n".join(faults) or "Every target is met.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
