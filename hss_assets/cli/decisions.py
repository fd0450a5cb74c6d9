"""What the commands share that decide about a partition, and ask first."""

import argparse
import sys

from hss_assets.flows import STAGES


def add_partition_arguments(parser: argparse.ArgumentParser) -> None:
    flows = sorted({stage.flow for stage in STAGES})
    parser.add_argument("flow", metavar="FLOW", choices=flows, help=", ".join(flows))
    parser.add_argument("partition", metavar="PARTITION", help="as `hss status` names it")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")


def confirmed(options: argparse.Namespace, question: str, otherwise: str) -> bool:
    if options.yes:
        return True
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    print(f"{otherwise} Answer y, or pass --yes.", file=sys.stderr)
    return False
