"""`hss status`."""

import argparse
import datetime as dt
import json
from typing import Any

from hss_assets.changes.stage import Stage
from hss_assets.changes.survey import Status, survey
from hss_assets.cli.arguments import Commands, add_command, require_data_folder, warn_of_loose_files
from hss_assets.cli.output import print_table
from hss_assets.flows import open_stages
from hss_assets.runtime.ui import stopped_sensors
from hss_assets.settings import Settings


def register(commands: Commands) -> None:
    parser = add_command(
        commands, "status", "show each partition: fresh, waiting, running, held or failed, and why", _status
    )
    parser.add_argument("--json", action="store_true", help="print the partitions as JSON")


def _status(options: argparse.Namespace, settings: Settings) -> int:
    require_data_folder(settings)
    warn_of_loose_files(settings)
    rows = partition_rows(settings)
    if options.json:
        print(json.dumps({"partitions": rows}))
    elif rows:
        print_table(
            ["flow", "job", "partition", "state", "why"], [line for row in rows for line in _lines(row)]
        )
    else:
        print(f"There is nothing to build in {settings.data} yet. Building models go in inbox/<group>/.")
    return 0


def partition_rows(settings: Settings) -> list[dict[str, Any]]:
    found = [
        (stage, status) for stage in open_stages(settings) for status in survey(stage, with_vanished=True)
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


def _lines(row: dict[str, Any]) -> list[list[str]]:
    details = [*(row["error"] or "").splitlines(), *(f"warning: {text}" for text in row["warnings"])]
    return [
        [row["flow"], row["job"], row["partition"], row["state"], row["reason"]],
        *(["", "", "", "", text] for text in details),
    ]
