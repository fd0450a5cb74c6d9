"""`hss sync`."""

import argparse
import json
from collections.abc import Sequence

from hss_assets.changes.stage import Stage
from hss_assets.changes.survey import survey
from hss_assets.cli.arguments import Commands, add_command, require_data_folder, warn_of_loose_models
from hss_assets.cli.output import print_table
from hss_assets.cli.running import synchronise
from hss_assets.flows import open_stages
from hss_assets.settings import Settings

_Row = dict[str, str | None]


def register(commands: Commands) -> None:
    parser = add_command(
        commands, "sync", "build what changed, then exit; 1 while any partition is failing", _sync
    )
    parser.add_argument("--json", action="store_true", help="print the runs as JSON")
    parser.add_argument("--dry-run", action="store_true", help="list what would run, and build nothing")


def _sync(options: argparse.Namespace, settings: Settings) -> int:
    require_data_folder(settings)
    warn_of_loose_models(settings)
    stages = open_stages(settings)
    if options.dry_run:
        rows = _planned(stages)
    else:
        rows = [
            _row(result.stage, result.partition, "failure" if result.error else "success", result.error)
            for result in synchronise(stages)
        ]
    if options.json:
        print(json.dumps({"runs": rows}))
    elif rows:
        print_table(
            ["flow", "partition", "status", ""],
            [
                [row["flow"], row["partition"], row["status"], row["error"] or row.get("reason")]
                for row in rows
            ],
        )
    else:
        print("Nothing to do.")
    return int(any(row["status"] == "failure" for row in rows))


def _planned(stages: Sequence[Stage]) -> list[_Row]:
    return [
        _row(stage, status.partition, "failure" if status.error else "planned", status.error)
        | {"reason": status.reason}
        for stage in stages
        for status in survey(stage)
        if status.state in ("waiting", "failed")
    ]


def _row(stage: Stage, partition: str | None, status: str, error: str | None) -> _Row:
    return {"flow": stage.flow, "partition": partition, "status": status, "error": error}
