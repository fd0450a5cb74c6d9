"""`hss sync` publishes a generated archive whose features have five properties each, and then the same
archive with a new timestamp.

hss and MapServer are asked in turn for 300 random features of that one indexed GeoPackage, and the medians
are given. MapServer stays resident under FastCGI and is spoken to directly, so it pays for no start and no
web server. Every answer is checked.

Under `hss up`, the demo's office is copied into six new groups, one after another, with pauses of
different lengths. The first also waits for Dagster to start, and is not counted.
"""

import argparse
import json
import random
import shutil
import socket
import statistics
import struct
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import shapely
from harness import HSS, ROOT, measure, report
from services import free_port, running, wait_for

FEATURES = 500_000
PROPERTIES_EACH = 5
TILES = 2000
REQUESTS = 300
SETTLE_S = 5

Row = tuple[str, str, str, bool | None]


def write_archive(file: Path, features: int, tiles: int) -> None:
    numbers = np.arange(features)
    east, north = 513_000 + numbers % 700 * 2.0, 5_403_000 + numbers // 700 * 2.0
    # FeatureID is not the row id, so that neither server can take a short cut.
    columns = {"FeatureID": numbers + 1000, "Name": [f"Element {n}" for n in numbers], "Class": "IfcWall"}
    footprints = shapely.box(east, north, east + 1, north + 1)
    rows = np.arange(features * PROPERTIES_EACH)
    properties = {
        "FeatureID": rows // PROPERTIES_EACH + 1000,
        "pset": "Data",
        "name": "Width",
        "value": rows.astype(str),
    }
    geopackage = file.parent.parent / "made.gpkg"
    file.parent.mkdir(parents=True)
    pyogrio.write_dataframe(
        geopandas.GeoDataFrame(columns, geometry=footprints, crs=25832),
        geopackage,
        layer="features",
        VERSION="1.3",
    )
    pyogrio.write_dataframe(pd.DataFrame(properties), geopackage, layer="properties", use_arrow=True)
    volume = {"boundingVolume": {"sphere": [0, 0, 0, 1]}, "geometricError": 0}
    children = [{**volume, "content": {"uri": f"{n}.glb"}} for n in range(tiles)]
    with zipfile.ZipFile(file, "w") as archive:
        archive.write(geopackage, "model.gpkg")
        root = {**volume, "children": children}
        archive.writestr(
            "tileset.json", json.dumps({"asset": {"version": "1.1"}, "geometricError": 1, "root": root})
        )
        for n in range(tiles):
            document = json.dumps({"asset": {"version": "2.0"}, "extras": n}).ljust(50_000).encode()
            header = struct.pack("<4sIII4s", b"glTF", 2, 20 + len(document), len(document), b"JSON")
            archive.writestr(f"{n}.glb", header + document)
    geopackage.unlink()


@contextmanager
def resident_mapserver(data: Path) -> Iterator[Callable[[str], bytes]]:
    """`mapserv` under FastCGI, spoken to directly: it pays for no start and no web server."""
    (data / "mapserver.conf").write_text(f'CONFIG ENV MS_MAP_PATTERN "^{data}/" END END')

    def record(kind: int, content: bytes = b"") -> bytes:
        return struct.pack(">BBHHxx", 1, kind, 1, len(content)) + content

    def fetch(query: str) -> bytes:
        pairs = {b"REQUEST_METHOD": b"GET", b"QUERY_STRING": query.encode()}
        variables = b"".join(struct.pack(">BI", len(k), len(v) | 1 << 31) + k + v for k, v in pairs.items())
        with socket.create_connection(listener.getsockname(), timeout=120) as connection:
            connection.sendall(
                record(1, struct.pack(">H6x", 1)) + record(4, variables) + record(4) + record(5)
            )
            return connection.makefile("rb").read()

    environment = {"MAPSERVER_CONFIG_FILE": str(data / "mapserver.conf")}
    program = shutil.which("mapserv") or "mapserv"
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        subprocess.Popen([program], stdin=listener.fileno(), env=environment) as process,
    ):
        try:
            yield fetch
        finally:
            process.kill()


def feature_lookups(data: Path, features: int) -> list[Row]:
    """MapServer's mapfile is put beside the very file that hss serves."""
    variables = {
        "HSS_PUBLISH_WFS_BACKEND": "mapserver",
        "HSS_PUBLISH_DATA_PUBLIC_URL": "http://127.0.0.1/{name}",
    }
    sync(data, **variables)
    sync(data)
    mapfile = next(data.rglob("big.map"))
    times: dict[str, list[float]] = {"hss": [], "joined": [], "plain": []}
    with running(data, "serve") as (hss, _), resident_mapserver(data) as mapserver:
        for number in random.Random(0).sample(range(1000, 1000 + features), REQUESTS):
            condition = (
                '<Filter xmlns="http://www.opengis.net/fes/2.0"><PropertyIsEqualTo><ValueReference>FeatureID'
                f"</ValueReference><Literal>{number}</Literal></PropertyIsEqualTo></Filter>"
            )
            query = urlencode(
                {"service": "WFS", "version": "2.0.0", "request": "GetFeature", "filter": condition}
            )
            for name, fetch, address in (
                ("hss", hss, f"/ogc/wfs/big?{query}&typeNames=features"),
                ("joined", mapserver, f"map={mapfile}&{query}&typeNames=features"),
                ("plain", mapserver, f"map={mapfile}&{query}&typeNames=features_plain"),
            ):
                started = time.perf_counter()
                answer = fetch(address)
                times[name].append(time.perf_counter() - started)
                if f"FeatureID>{number}<".encode() not in answer or (name != "plain") != (b"Width" in answer):
                    raise SystemExit(f"{name} gave a wrong answer: {answer[:2000]!r}")
        started = time.perf_counter()
        page = hss("/ogc/wfs/big?request=GetFeature&typeNames=features").count(b"<wfs:member>")
        rate = page / (time.perf_counter() - started)
    ours, joined, plain = (1000 * statistics.median(times[name]) for name in times)
    return [
        (f"GetFeature by FeatureID among {features:,}, with its properties", f"{ours:.1f} ms", "", None),
        ("MapServer, the same", f"{joined:.1f} ms, {joined / ours:.1f} x ours", "slower", ours < joined),
        (
            "MapServer, without the properties",
            f"{plain:.1f} ms, {plain / ours:.1f} x ours",
            "slower",
            ours < plain,
        ),
        ("A whole page as GML", f"{rate:,.0f} features/s", "", None),
    ]


def publishing_twice(data: Path, tiles: int) -> list[Row]:
    def stamps() -> set[tuple[Path, int]]:
        return {(file, file.stat().st_ctime_ns) for file in data.glob("var/derived/publish/tiles/big/*.glb")}

    archive = data / "outbox" / "big.zip"
    first, before = sync(data), stamps()
    archive.touch()
    second, uploaded = sync(data), len(stamps() - before)
    size = f"{archive.stat().st_size / 1e6:.0f} MB and {len(before):,} tiles"
    return [
        (f"`hss sync` of an archive of {size}", first, "", None),
        (
            "The same archive again",
            f"{second}; {uploaded} tiles uploaded",
            "no tile",
            uploaded == 0 and len(before) == tiles,
        ),
    ]


def drop_to_publication(data: Path) -> list[Row]:
    model = ROOT / "data" / "inbox" / "office" / "office.ifc"
    waits = []
    data.mkdir()
    with running(data, f"up --dagster-port {free_port()}", HSS_SETTLE_SECONDS=str(SETTLE_S)) as (fetch, _):
        # The first drop also waits for Dagster to start, and is not counted.
        for number in range(6):
            time.sleep(number)
            (data / "inbox" / f"m{number}").mkdir(parents=True)
            shutil.copyfile(model, data / "inbox" / f"m{number}" / model.name)
            started = time.perf_counter()
            wait_for(lambda title=f'"m{number}"': title.encode() in fetch("/api/v1/publications"))
            waits.append(time.perf_counter() - started)
    result = ", ".join(f"{wait:.1f}" for wait in waits[1:]) + " s"
    return [
        (
            "From `inbox/` to a Publication, under `hss up`",
            result,
            f"{SETTLE_S} + 20 s",
            max(waits[1:]) <= SETTLE_S + 20,
        )
    ]


def sync(data: Path, **variables: str) -> str:
    run = measure([*HSS, "--data", data, "sync"], {"HSS_SETTLE_SECONDS": "0", **variables})
    return f"{run.seconds:.1f} s, {run.peak_mb:.0f} MB of memory"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--only", choices=["archive", "latency"])
    options = parser.parse_args()
    features, tiles = round(FEATURES * options.scale), round(TILES * options.scale)
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder:
        if options.only != "latency":
            data = Path(folder) / "archive"
            write_archive(data / "outbox" / "big.zip", features, tiles)
            rows += publishing_twice(data, tiles) + feature_lookups(data, features)
        if options.only != "archive":
            rows += drop_to_publication(Path(folder) / "latency")
    report("Publishing", rows, "MapServer")


if __name__ == "__main__":
    main()
