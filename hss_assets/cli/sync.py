"""`hss sync`."""

import argparse
import json
import logging
import shlex
import time
from collections.abc import Sequence

from hss_assets.cli.arguments import Commands, add_command, require_data_folder, warn_of_loose_files
from hss_assets.cli.housekeeping import tidy
from hss_assets.cli.output import print_table
from hss_assets.errors import HssError
from hss_assets.flows import open_stages
from hss_assets.operations import webhook
from hss_assets.operations.housekeeping import is_due, report_last_round
from hss_assets.operations.outage_watch import report_outages
from hss_assets.reconcile.attempt import describe
from hss_assets.reconcile.stage import Stage
from hss_assets.reconcile.survey import survey
from hss_assets.settings import Settings, default_settings
from hss_assets.sync.running import Result, synchronise

log = logging.getLogger(__name__)

_Row = dict[str, str | None]


def register(commands: Commands) -> None:
    parser = add_command(
        commands, "sync", "build what changed, then exit; 1 while any partition is failing or held", _sync
    )
    parser.add_argument("--json", action="store_true", help="print the runs as JSON")
    parser.add_argument("--dry-run", action="store_true", help="list what would run, and build nothing")
    parser.set_defaults(on_bad_settings=_report_bad_settings)


def _report_bad_settings(options: argparse.Namespace, error: HssError) -> None:
    """Under cron, nobody may be reading the output."""
    settings = default_settings(options.data)
    if settings.data.is_dir() and not options.dry_run:
        webhook.report_problem(settings, "settings", str(error))


def _sync(options: argparse.Namespace, settings: Settings) -> int:
    require_data_folder(settings)
    warn_of_loose_files(settings)
    stages = open_stages(settings)
    if options.dry_run:
        rows = _planned(stages)
    else:
        report_outages(settings)
        try:
            rows = rows_of(synchronise(stages))
        except Exception as error:
            webhook.report_problem(settings, "sync", describe(error))
            raise
        webhook.report_problem(settings, "sync", None)
        _keep_house(settings)
    return report(rows, as_json=options.json)


def rows_of(results: Sequence[Result]) -> list[_Row]:
    return [
        _row(result.stage, result.partition, "success", result.error, held=result.is_held)
        for result in results
    ]


def report(rows: Sequence[_Row], *, as_json: bool = False) -> int:
    """Print the runs, and return the exit status."""
    if as_json:
        print(json.dumps({"runs": [{key: row[key] for key in row if key != "job"} for row in rows]}))
    elif rows:
        print_table(
            ["job", "partition", "status", ""],
            [
                [row["job"], row["partition"], row["status"], row["error"] or row.get("reason")]
                for row in rows
            ],
        )
    else:
        print("Nothing to do.")
    for row in rows:
        if row["status"] == "held":
            command = shlex.join(["hss", "accept", str(row["flow"]), str(row["partition"])])
            log.warning("If the held change is meant, run: %s", command)
    return int(any(row["error"] for row in rows))


def _keep_house(settings: Settings) -> None:
    """For those who run no daemon. Its failure is no partition's, so it leaves the exit status alone."""
    try:
        # This also sends what the webhook has not yet taken.
        webhook.report_problem(settings, "settings", None)
        if is_due(settings, time.time()):
            for error in tidy(settings).errors:
                log.warning("housekeeping: %s", error)
        else:
            report_last_round(settings)
    except (HssError, OSError) as error:
        log.warning("housekeeping: %s", describe(error))


def _planned(stages: Sequence[Stage]) -> list[_Row]:
    return [
        _row(stage, status.partition, "planned", status.error, held=status.state == "held")
        | {"reason": status.reason}
        for stage in stages
        for status in survey(stage)
        if status.state in ("waiting", "failed", "held")
    ]


def _row(stage: Stage, partition: str | None, status: str, error: str | None, *, held: bool) -> _Row:
    status = "held" if held else "failure" if error else status
    return {"flow": stage.flow, "job": stage.name, "partition": partition, "status": status, "error": error}
