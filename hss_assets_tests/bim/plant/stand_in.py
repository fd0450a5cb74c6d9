"""Stands in for both of Hexagon's converters, which cannot be installed. It only imitates their outputs.

Each call is noted in calls.log in the working folder. An input's text can ask for a fault.
"""

import argparse
import json
import os
import sqlite3
import struct
import subprocess
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--in", dest="inputs", action="append", type=Path)
parser.add_argument("--prj", type=Path)
parser.add_argument("--out", type=Path)
arguments = parser.parse_args()
with open("calls.log", "a") as calls:
    print(json.dumps([file.name for file in (*arguments.inputs, arguments.prj) if file]), file=calls)
wish = b"".join(file.read_bytes()[:20] for file in arguments.inputs)
print("converting 1%\rconverting \x1b[1m100%", flush=True)

if b"hang" in wish:
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    Path("pids.tmp").write_text(f"{os.getpid()} {child.pid}")
    os.replace("pids.tmp", "pids")
    print("waiting for a licence", flush=True)
    time.sleep(600)
elif b"fail" in wish:
    print(*(f"step {step}" for step in range(100)), sep="\n", flush=True)
    sys.exit("licence expired")
elif b"leak" in wish:
    token = os.environ["HSS_SERVER_ADMIN_TOKEN"]
    print(f"key {token[:5]}", end="", flush=True)
    time.sleep(0.1)
    print(f"{token[5:]} refused", f"key \x1b[1m{token[:5]}\x1b[0m{token[5:]} in bold", sep="\n", flush=True)
    sys.stderr.write(f"last key {token}")
    sys.exit(1)
elif b"full" in wish:
    Path("/dev/full").write_text("tiles")
elif b"silent" in wish:
    pass
elif arguments.out.suffix == ".gpkg" and b"junk" in wish:
    arguments.out.write_text("no database")
elif arguments.out.suffix == ".gpkg":
    database = sqlite3.connect(arguments.out)
    database.executescript(
        """
        PRAGMA application_id = 0x47504B47;
        PRAGMA user_version = 10300;
        CREATE TABLE gpkg_spatial_ref_sys (
            srs_name, srs_id, organization, organization_coordsys_id, definition
        );
        CREATE TABLE gpkg_contents (
            table_name, data_type, identifier, description, last_change, min_x, min_y, max_x, max_y, srs_id
        );
        INSERT INTO gpkg_contents (table_name, data_type) VALUES ('parts', 'attributes');
        CREATE TABLE parts (fid INTEGER PRIMARY KEY, FeatureID INTEGER, Name TEXT, Bore TEXT);
        """
    )
    rows = [(700 + row, file.stem) for row, file in enumerate(arguments.inputs)]
    database.executemany("INSERT INTO parts VALUES (NULL, ?, ?, '50 mm')", rows)
    database.commit()
else:
    folder = arguments.out / "result"
    (folder / "tiles").mkdir(parents=True)
    children = []
    for row, file in enumerate(arguments.inputs):
        text = json.dumps({"asset": {"version": "2.0", "extras": file.read_text()}}).encode().ljust(200)
        if b"junk" not in wish:
            head = struct.pack(
                "<4sIII4s", b"oops" if b"garble" in wish else b"glTF", 2, 20 + len(text), len(text), b"JSON"
            )
            (folder / f"tiles/{row}.glb").write_bytes(head + text)
        children.append({"content": {"uri": f"tiles/{row}.glb"}})
    place = {"boundingVolume": {"region": [0.16, 0.85, 0.1601, 0.8501, 290, 320]}, "geometricError": 10}
    root = {**place, "refine": "ADD", "children": [place | child for child in children]}
    (folder / "tileset.json").write_text(
        json.dumps({"asset": {"version": "1.1"}, "geometricError": 99, "root": root})
    )
