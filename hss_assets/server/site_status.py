"""`/api/v1/status`: what `hss status` says, with links to Dagster's runs."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter

from hss_assets.bim.settings import BimSettings
from hss_assets.errors import SettingsError
from hss_assets.flows import loose_files
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.operations.settings import ViewerSettings
from hss_assets.reconcile.survey import BRIEFLY
from hss_assets.server.access import READER, guarded_router
from hss_assets.server.looks import SharedLook
from hss_assets.settings import Settings
from hss_assets.sync.status import partition_rows

# Every open page asks every few seconds, and a look lists every input folder and bucket.
_REUSE_SECONDS = 2
_CORE_SHARE = 0.1


def build_router(settings: Settings) -> APIRouter:
    router = guarded_router("status", READER, prefix="/api/v1")
    look = SharedLook(lambda: _look(settings.reload()), _REUSE_SECONDS, _CORE_SHARE)

    @router.get("/status")
    def status() -> dict[str, Any]:
        """The `partitions` of `hss status`, each with a `run_url`; the `loose_files`; the input `folders`."""
        return look.get()

    return router


def _look(settings: Settings) -> dict[str, Any]:
    port = settings.environment.get("HSS_DAGSTER_PORT")
    dagster = settings.section(ViewerSettings).dagster_url or (port and f"http://127.0.0.1:{port}")
    partitions = partition_rows(settings, patience=BRIEFLY)
    for row in partitions:
        run = row["last_run_id"]
        row["run_url"] = f"{dagster.rstrip('/')}/runs/{run}" if dagster and run else None
    named: dict[str, str | Path] = {
        "models": settings.section(BimSettings).inbox,
        "city": "lod2",
        "measurements": settings.section(MeasurementsSettings).folder,
    }
    folders = {}
    for flow, folder in named.items():
        try:
            folders[flow] = str(settings.path(folder))
        except SettingsError:
            # Its row in `partitions` says what is wrong.
            folders[flow] = ""
    if bucket := settings.section(BimSettings).s3:
        folders["models"] = f"s3://{bucket.bucket}/{bucket.prefix}".rstrip("/")
    loose = [*loose_files(settings, "bim"), *loose_files(settings, "measurements")]
    return {"partitions": partitions, "loose_files": loose, "folders": folders}
