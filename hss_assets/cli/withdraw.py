"""`hss withdraw`."""

import argparse

from hss_assets.cli.arguments import Commands, add_command, require_data_folder
from hss_assets.cli.decisions import add_partition_arguments, confirmed
from hss_assets.errors import InputError
from hss_assets.flows import open_stages
from hss_assets.reconcile.survey import survey
from hss_assets.reconcile.withdrawal import plan_withdrawal, withdraw
from hss_assets.settings import Settings
from hss_assets.sync.running import lazy_dagster, show_in_dagster


def register(commands: Commands) -> None:
    parser = add_command(
        commands, "withdraw", "remove what was built and published from a partition", _withdraw
    )
    add_partition_arguments(parser)
    parser.add_argument("--file", help="only what came from this file")


def _withdraw(options: argparse.Namespace, settings: Settings) -> int:
    require_data_folder(settings)
    stages = open_stages(settings)
    steps = [
        step
        for stage in stages
        if stage.flow == options.flow
        for step in plan_withdrawal(stages, stage, options.partition, options.file)
    ]
    items = [item for step in steps for item in step.withdrawal.items]
    if not items:
        what = f"{options.file} of {options.partition}" if options.file else options.partition
        raise InputError(f"The {options.flow} flow has nothing to withdraw for {what}. See `hss status`.")
    print("This removes:", *(f"  {item}" for item in items), sep="\n")
    if not confirmed(options, "Remove them?", "Nothing was removed."):
        return 1
    for step in steps:
        withdraw(step)
    with lazy_dagster() as dagster:
        show_in_dagster({step.stage: survey(step.stage) for step in steps}, dagster)
    print("Withdrawn, until its content changes.")
    return 0
