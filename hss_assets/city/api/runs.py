"""The record of each region that was asked for over HTTP. One that is unfinished is also a queue entry."""

import datetime as dt
import logging
import time
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from hss_assets.city.readers.import_options import Box
from hss_assets.errors import OutageError
from hss_assets.reconcile.listing import list_names
from hss_assets.settings import Settings
from hss_assets.storage.formats import DamagedStore
from hss_assets.storage.json_store import read_versioned, write_versioned
from hss_assets.storage.locks import hold

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
STAGES = {
    "import": "Importing 3D buildings",
    "extract_features": "Extracting building features",
    "link_buildings": "Linking buildings to PyLovo",
}
MOST_UNFINISHED = 200
KEPT_SECONDS = 30 * 86_400


@dataclass
class Run:
    run_id: str
    country: str
    bounds: list[float]
    """In WGS 84 degrees."""
    mode: str
    created_at: str
    updated_at: str = ""
    started_at: str | None = None
    status: Literal["pending", "running", "completed", "no_data", "failed"] = "pending"
    stage: str | None = None
    error: str | None = None
    starts: int = 0

    @property
    def area(self) -> Box:
        xmin, ymin, xmax, ymax = self.bounds
        return Box(xmin, ymin, xmax, ymax, self.mode, 4326)

    @property
    def is_finished(self) -> bool:
        return self.status not in ("pending", "running")

    def as_json(self) -> dict[str, Any]:
        names = ("run_id", "country", "status", "error", "stage", "created_at", "started_at", "updated_at")
        shown = {name: value for name in names if (value := getattr(self, name))}
        if self.stage:
            index = list(STAGES).index(self.stage) + 1
            shown |= {"stage_label": STAGES[self.stage], "stage_index": index, "stage_count": len(STAGES)}
        return shown


def request_run(settings: Settings, country: str, area: Box) -> Run:
    """The unfinished run of an identical request, or else a new one."""
    with hold(settings.locks / "city_runs" / "requests.lock"):
        waiting = unfinished_runs(settings)
        if same := next((run for run in waiting if (run.country, run.area) == (country, area)), None):
            return same
        if len(waiting) >= MOST_UNFINISHED:
            raise OutageError(f"{len(waiting)} runs are waiting. Ask again when some have finished.")
        run = Run(str(uuid.uuid4()), country, list(area.bounds), area.mode, _now())
        save_run(settings, run)
        for old in _folder(settings, finished=True).glob("*.json"):
            if time.time() - old.stat().st_mtime > KEPT_SECONDS:
                old.unlink()
        return run


def save_run(settings: Settings, run: Run) -> None:
    run.updated_at = _now()
    if run.stage:
        run.started_at = run.started_at or run.updated_at
    write_versioned(_file(settings, run.run_id, finished=run.is_finished), FORMAT_VERSION, asdict(run))
    if run.is_finished:
        _file(settings, run.run_id, finished=False).unlink(missing_ok=True)


def find_run(settings: Settings, run_id: str) -> Run | None:
    with suppress(ValueError):
        name = str(uuid.UUID(run_id))
        # In the order that a record moves, so that one which finishes meanwhile is not missed.
        for finished in (False, True):
            if run := read_versioned(Run, _file(settings, name, finished=finished), FORMAT_VERSION):
                return run
    return None


def unfinished_runs(settings: Settings) -> list[Run]:
    """The oldest first. A damaged record holds up neither the others nor the server's start."""
    runs = []
    for name in list_names(_folder(settings, finished=False), folders=False):
        try:
            runs.append(find_run(settings, name.removesuffix(".json")))
        except DamagedStore as error:
            log.warning("%s", error)
    return sorted((run for run in runs if run and not run.is_finished), key=lambda run: run.created_at)


def _folder(settings: Settings, *, finished: bool) -> Path:
    return settings.kept / "city_runs" / ("finished" if finished else "unfinished")


def _file(settings: Settings, run_id: str, *, finished: bool) -> Path:
    return _folder(settings, finished=finished) / f"{run_id}.json"


def _now() -> str:
    return dt.datetime.now(dt.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
