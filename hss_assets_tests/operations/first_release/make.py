"""Write `data.tar.xz` again: a data folder that the first release has lived in, and what it answered.

Run it as `python make.py`, in a checkout with its history. It unpacks that commit, and runs `history.py` with
the commit's code. The folder's inputs are made up, and end up apart from it, under `inputs/`.
`dagster_home.py` gives `dagster.tar.xz` in the same way.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

COMMIT = "20829940e0a309b23d18996674c94d57f96cee96"
HERE = Path(__file__).resolve().parent


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def pack(folder, archive):
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(folder.iterdir()):
            tar.add(path, path.name, filter=anonymous)


def main():
    with tempfile.TemporaryDirectory() as folder:
        release, site = Path(folder, "release"), Path(folder, "site")
        code = subprocess.run(
            ["git", "archive", COMMIT], cwd=HERE.parents[2], capture_output=True, check=True
        )
        with tarfile.open(fileobj=io.BytesIO(code.stdout)) as tar:
            tar.extractall(release, filter="data")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HSS_")}
        environment |= {"PYTHONPATH": str(release), "DAGSTER_DISABLE_TELEMETRY": "1"}
        subprocess.run([sys.executable, HERE / "history.py", site], cwd=release, env=environment, check=True)
        other = Path(folder, "other")
        subprocess.run(
            [sys.executable, HERE / "dagster_home.py", other], cwd=release, env=environment, check=True
        )
        pack(other / "var/dagster", HERE / "dagster.tar.xz")
        # Each table's first commit notes where the table was. No reader uses that.
        for file in site.rglob(f"_delta_log/{0:020}.json"):
            file.write_text(file.read_text().replace(str(site), "/srv"))
        for file in filter(Path.is_file, site.rglob("*")):
            if folder.encode() in file.read_bytes():
                sys.exit(f"{file} names the folder in which it was made.")
        pack(site, HERE / "data.tar.xz")


if __name__ == "__main__":
    main()
