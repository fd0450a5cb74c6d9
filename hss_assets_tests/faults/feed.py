"""What users deliver. Version N of a file has N rows, each of which says N: so a part of one shows."""

import json
import tempfile
import time
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import httpx
from botocore.exceptions import BotoCoreError, ClientError

from hss_assets.demo.ifc import global_id
from hss_assets_tests.city import files as city
from hss_assets_tests.city_features.towns import house
from hss_assets_tests.faults.installation import DATASET
from hss_assets_tests.faults.models import write_walls
from hss_assets_tests.ngsi import samples as ngsi

VERSIONS = (1, 2, 3, 4)
ATTRIBUTES = ("a", "b", "c")
ROWS_PER_POST = 3
STOREY_M = 3
FIRST = [
    "inbox/hall/walls.ifc",
    f"{DATASET}/gml/south.gml",
    "measurements/folder/mains.csv",
    "measurements/folder/meters.csv",
    "readings/boiler.csv",
]
LATER = [
    "inbox/shed/shed.ifc",
    f"{DATASET}/cityjson/north.json",
    "measurements/folder/lift.csv",
    "readings/fan.csv",
]
REMOVABLE = "inbox/hall/annex.ifc"
_HEADER = "providerId,meterId,eventId,startAt,duration,measurement.kwh\n"
_START = datetime(2024, 1, 10, tzinfo=UTC)


@cache
def content(path, version):
    name = Path(path).stem
    if path.endswith(".ifc"):
        with tempfile.TemporaryDirectory() as folder:
            # Walls in the place of the other file's would hold the group, as duplicates.
            north_m = 10 * (path == REMOVABLE)
            return write_walls(Path(folder, "model.ifc"), name, version, north_m).read_bytes()
    if path.startswith(DATASET):
        # The two files' houses touch, so a change in one alters party walls in the other.
        y = 8 * (name == "north")
        shapes = {f"{name}_{n}": city.block(10 * n, y, height=STOREY_M * version) for n in range(version)}
        if name == "north":
            return json.dumps(city.cityjson(shapes)).encode()
        houses = (house(*each, yearOfConstruction=1900 + 20 * version) for each in shapes.items())
        return city.document(*houses).encode()
    if name == "meters":
        wall = global_id("walls", "IfcWall", "walls_0")
        places = {"mains": f"building:south_{version - 1}", "boiler": f"building:hall/element:{wall}"}
        rows = [f"site,{meter},version {version},{place}\n" for meter, place in places.items()]
        return "".join(["providerId,meterId,purpose,location\n", *rows]).encode()
    step = timedelta(days=1) / version
    milliseconds = step // timedelta(milliseconds=1)
    rows = [f"site,{name},load,{_START + n * step},{milliseconds},{version}\n" for n in range(version)]
    return "".join([_HEADER, *rows]).encode()


def deliver(site, path, version):
    """Under a hidden name and then renamed, or into the bucket. Version 0 removes the file."""
    if path.startswith("readings/"):
        site.s3.put_object(Bucket=site.bucket, Key=path, Body=content(path, version))
    elif version:
        hidden = (site.data / path).with_name(".delivery")
        try:
            site.write(hidden, content(path, version)).rename(site.data / path)
        finally:
            hidden.unlink(missing_ok=True)
    else:
        (site.data / path).unlink(missing_ok=True)


def post_readings(http, number):
    starts = (_START + timedelta(hours=number, minutes=n) for n in range(ROWS_PER_POST))
    body = _HEADER + "".join(f"site,posted,load,{start},60000,{number}\n" for start in starts)
    return http.post("/api/v1/measurements", content=body)


def notify(http, number):
    entity = ngsi.entity(f"pump{number % 2}", **dict.fromkeys(ATTRIBUTES, number))
    observed = {
        "TimeInstant": {"type": "DateTime", "value": (_START + timedelta(minutes=number)).isoformat()}
    }
    for name in ATTRIBUTES:
        entity[name]["metadata"] = observed
    return http.post("/notify", content=ngsi.body(entity), headers=ngsi.headers())


class Feed:
    """Remembers what it delivered, and what hss acknowledged."""

    def __init__(self, site, http):
        self.site, self.http = site, http
        self.history = {path: [0] for path in (*FIRST, *LATER, REMOVABLE)}
        self.changes = {"add": 0, "replace": 0, "revert": 0}
        self.posted = 0
        self.notified = 0
        self.acknowledged = set()
        self.server_errors = set()
        self._undelivered = set()
        # So that the shortest soak has one of each.
        self._opening = [(FIRST[0], 3, "replace"), (REMOVABLE, 1, "add"), (FIRST[0], 2, "revert")]
        self._runs, self._changed_at = set(), time.monotonic()
        for path in FIRST:
            self.history[path].append(2)
            self._deliver(path)

    @property
    def files(self):
        return {path: versions[-1] for path, versions in self.history.items() if versions[-1]}

    def change_a_file(self, chance):
        """After every third run, since on a slow machine a fixed pace would overtake each of them."""
        records = self.site.data.glob("var/derived/changes/*/*/last.json")
        runs = {json.loads(file.read_bytes())["value"]["run_id"] for file in records}
        if len(runs - self._runs) < 3 and time.monotonic() - self._changed_at < 60:
            return
        self._runs, self._changed_at = runs, time.monotonic()
        if self._opening:
            self._change(*self._opening.pop(0))
            return
        # Mostly models: each fault of a store waits for something to be published.
        path = chance.choices(list(self.history), [4 if p.endswith(".ifc") else 1 for p in self.history])[0]
        *before, now = self.history[path]
        if before and (before[-1] or path == REMOVABLE) and chance.random() < 0.5:
            self._change(path, before[-1], "revert")
        else:
            self._change(path, chance.choice([v for v in VERSIONS if v != now]), "replace" if now else "add")

    def post(self, _chance=None):
        """The same body until it is acknowledged, as sending it again changes nothing."""
        if is_done := self._send(post_readings, self.posted):
            self.posted += 1
        return is_done

    def notify(self, _chance=None):
        """Never the same one twice: one that gets no answer may or may not have been stored."""
        self.notified += 1
        if is_done := self._send(notify, self.notified):
            self.acknowledged.add(self.notified)
        return is_done

    def finish(self):
        """Whether nothing is left in doubt."""
        for path in list(self._undelivered):
            self._deliver(path)
        return not self._undelivered and self.post() and self.notify()

    def _change(self, path, version, kind):
        self.history[path].append(version)
        self.changes[kind] += 1
        self._deliver(path)

    def _deliver(self, path):
        try:
            deliver(self.site, path, self.history[path][-1])
            self._undelivered.discard(path)
        except (OSError, BotoCoreError, ClientError):
            self._undelivered.add(path)

    def _send(self, request, number):
        try:
            reply = request(self.http, number)
        except httpx.TransportError:
            return False
        if reply.status_code not in (200, 503):
            self.server_errors.add(f"{request.__name__}: {reply.status_code} {reply.text[:200]}")
        return reply.status_code == 200
