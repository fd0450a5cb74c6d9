"""`hss accept`."""

import argparse

from hss_assets.cli.arguments import Commands, add_command, require_data_folder
from hss_assets.cli.decisions import add_partition_arguments, confirmed
from hss_assets.cli.sync import report, rows_of
from hss_assets.errors import InputError
from hss_assets.flows import open_stages
from hss_assets.reconcile.acceptance import accept
from hss_assets.reconcile.survey import status_of
from hss_assets.settings import Settings
from hss_assets.sync.running import synchronise


def register(commands: Commands) -> None:
    add_partition_arguments(
        add_command(commands, "accept", "show what a held change would do, and apply it", _accept)
    )


def _accept(options: argparse.Namespace, settings: Settings) -> int:
    require_data_folder(settings)
    stages = [stage for stage in open_stages(settings) if stage.flow == options.flow]
    looks = [(s, status_of(s, options.partition)) for s in stages if options.partition in s.partitions()]
    # A folder that never rests is "waiting" again at once, with the same change held.
    held = [(stage, status.last) for stage, status in looks if status.last and status.last.held]
    if not held:
        raise InputError(f"The {options.flow} flow holds no change of {options.partition}. See `hss status`.")
    print(*(record.error for _, record in held), sep="\n")
    if not confirmed(options, "Apply it all the same?", "It stays held."):
        return 1
    for stage, record in held:
        accept(stage, record)
    return report(rows_of(synchronise(stages)))
