"""A BINZ group in a data folder, with the stand-in as both its converters."""

import hashlib
import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil

from hss_assets.bim.plant.converters import Converters
from hss_assets.bim.plant.vendor import find_vendor_group
from hss_assets_tests.support.waiting import until

STAND_IN = Path(__file__).with_name("stand_in.py")
BINZ = [sys.executable, "stand_in.py", "--in={inputs}", "--prj", "{prj}", "--out", "{output}"]
MDB2 = [sys.executable, "stand_in.py", "--in={inputs}", "--out", "{output}"]


class Cluster:
    def __init__(self, site):
        self.site, self.folder = site, site.data / "inbox/Cluster_A"
        shutil.copy(STAND_IN, site.data)
        self.set_up(binz=BINZ, mdb2=MDB2)
        for name in ("Block_100.binz", "Block_100.mdb2", "Block_206.BINZ", "Block_206.mdb2", "directory.prj"):
            self.write(name, "first")

    def set_up(self, **values):
        self.site.write(
            "hss.toml", "[converters]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in values.items())
        )

    def write(self, name, text):
        self.site.write(self.folder / name, text)

    def convert(self):
        hashes = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in self.folder.iterdir()}
        converters, store = Converters(self.site.settings), self.site.data / "store"
        group = find_vendor_group(self.folder, hashes, store, converters, lambda *names: None)
        tileset, geopackage = group.tileset(), group.geopackage()
        return SimpleNamespace(
            tileset=tileset.path, geopackage=geopackage and geopackage.path, notices=list(group.notices)
        )

    def take_calls(self):
        log = self.site.data / "calls.log"
        calls = [json.loads(line) for line in log.read_text().splitlines()]
        log.write_text("")
        return calls

    def wait_for_converter_to_die(self):
        def alive(pid):
            try:
                return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return False

        until(lambda: not any(map(alive, (self.site.data / "pids").read_text().split())), "its end")
