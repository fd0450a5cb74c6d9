"""`hss accept` and `hss withdraw`, which decide about a partition and ask first."""

import argparse

from hss_assets.cli.arguments import Commands, add_command, confirmed, require_data_folder
from hss_assets.cli.sync import report, rows_of
from hss_assets.errors import InputError
from hss_assets.flows import STAGES, open_stages
from hss_assets.reconcile.acceptance import accept
from hss_assets.reconcile.asset_graph import stages_upstream
from hss_assets.reconcile.survey import status_of, survey
from hss_assets.reconcile.withdrawal import plan_reinstatement, plan_withdrawal, reinstate, withdraw
from hss_assets.settings import Settings
from hss_assets.sync.running import lazy_dagster, show_in_dagster, synchronise


def register(commands: Commands) -> None:
    flows = sorted({stage.flow for stage in STAGES})
    for name, summary, handler in (
        ("accept", "apply a held change, or undo a withdrawal, after showing what that does", _accept),
        ("withdraw", "remove what was built and published from a partition", _withdraw),
    ):
        parser = add_command(commands, name, summary, handler)
        parser.add_argument("flow", metavar="FLOW", choices=flows, help=", ".join(flows))
        parser.add_argument("partition", metavar="PARTITION", help="as `hss status` names it")
        parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
        parser.add_argument("--file", help="only the withdrawal of this file")
        if name == "accept":
            parser.add_argument("--by", metavar="NAME", help="who accepts a revision (default: this user)")


def _accept(options: argparse.Namespace, settings: Settings) -> int:
    require_data_folder(settings)
    stages = [stage for stage in open_stages(settings) if stage.flow == options.flow]
    looks = [(s, status_of(s, options.partition)) for s in stages if options.partition in s.partitions()]
    # A folder that never rests is "waiting" again at once, with the same change held.
    held = [(stage, status.last) for stage, status in looks if status.last and status.last.held]
    if options.file or not held:
        return _undo_withdrawal(options, settings)
    print(*(record.error for _, record in held), sep="\n")
    if not confirmed(options, "Apply it all the same?", "It stays held."):
        return 1
    for stage, record in held:
        accept(stage, record, options.by)
    return report(rows_of(synchronise(stages)))


def _undo_withdrawal(options: argparse.Namespace, settings: Settings) -> int:
    stages = open_stages(settings)
    own = [stage for stage in stages if stage.flow == options.flow]
    steps = [step for stage in own if (step := plan_reinstatement(stage, options.partition, options.file))]
    if not steps:
        what = f"{options.file} of {options.partition}" if options.file else options.partition
        raise InputError(
            f"The {options.flow} flow holds no change of {what}, and has no withdrawal of it whose input is "
            "still there. See `hss status`."
        )
    print("This brings back:", *(f"  {item}" for step in steps for item in step.withdrawal.items), sep="\n")
    if not confirmed(options, "Undo the withdrawal?", "It stays withdrawn."):
        return 1
    for step in steps:
        reinstate(step)
    names = {step.stage.name for step in steps}
    following = [stage for stage in stages if stage in own or names.intersection(stages_upstream(stage.name))]
    return report(rows_of(synchronise(following)))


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
    print("Withdrawn, until its content changes. `hss accept` undoes it.")
    return 0
