"""Each partition's state and why, as `hss status` and the map show it."""

import datetime as dt
from typing import Any

from hss_assets.flows import open_stages
from hss_assets.reconcile.stage import Stage
from hss_assets.reconcile.survey import Status, survey
from hss_assets.runtime.ui import stopped_sensors
from hss_assets.settings import Settings


def partition_rows(settings: Settings, **options: Any) -> list[dict[str, Any]]:
    """`options` are those of `survey`."""
    found = [
        (stage, status)
        for stage in open_stages(settings)
        for status in survey(stage, with_vanished=True, **options)
    ]
    stopped = stopped_sensors(settings) if any(_awaits_a_run(status) for _, status in found) else {}
    return [_row(stage, status, stopped.get(stage.flow)) for stage, status in found]


def _awaits_a_run(status: Status) -> bool:
    return status.state == "waiting" or status.retry


def _row(stage: Stage, status: Status, stopped: str | None) -> dict[str, Any]:
    last = status.last
    return {
        "flow": stage.flow,
        "job": stage.name,
        "partition": status.partition,
        "state": status.state,
        "reason": f"{status.reason}; {stopped}" if stopped and _awaits_a_run(status) else status.reason,
        "error": status.error,
        "warnings": list(last.warnings) if last else [],
        "last_run_id": last and last.run_id,
        "last_run_at": last and dt.datetime.fromtimestamp(last.at, dt.UTC).isoformat(timespec="seconds"),
    }
