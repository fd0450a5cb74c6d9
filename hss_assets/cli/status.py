"""`hss status`."""

import argparse
import json
from typing import Any

from hss_assets.cli.arguments import Commands, add_command, require_data_folder, warn_of_loose_files
from hss_assets.cli.output import print_table
from hss_assets.settings import Settings
from hss_assets.sync.status import partition_rows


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


def _lines(row: dict[str, Any]) -> list[list[str]]:
    details = [*(row["error"] or "").splitlines(), *(f"warning: {text}" for text in row["warnings"])]
    return [
        [row["flow"], row["job"], row["partition"], row["state"], row["reason"]],
        *(["", "", "", "", text] for text in details),
    ]
