"""Catching one of hss's processes at work. The other half is `tripwire/sitecustomize.py`."""

import itertools
import json
import os
import time
from pathlib import Path

import psutil


class Traps:
    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count()
        self._spent = set()
        paths = [str(Path(__file__).with_name("tripwire")), os.environ.get("PYTHONPATH")]
        self.variables = {"SOAK_TRAPS": str(folder), "PYTHONPATH": os.pathsep.join(filter(None, paths))}

    def catch(self, role, within, chance, seconds):
        """A stopped process whose stack matches each pattern of `within`, and its place; or None, None."""
        trap = self.folder / role / f"{next(self._numbers)}.json"
        trap.parent.mkdir(parents=True, exist_ok=True)
        # Where there are places enough to choose from, none is taken twice.
        spent = list(self._spent) if chance < 0.2 else []
        trap.write_text(json.dumps({"within": within, "chance": chance, "spent": spent}))
        deadline = time.monotonic() + seconds
        while trap.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        trap.unlink(missing_ok=True)
        for sprung in trap.parent.glob(f"{trap.name}@*"):
            sprung.unlink()
            _, pid, place = sprung.name.replace("|", "/").split("@")
            self._spent.add(place)
            try:
                process = psutil.Process(int(pid))
                while process.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
                    time.sleep(0.001)
            except psutil.NoSuchProcess:
                break
            return process, place
        return None, None
