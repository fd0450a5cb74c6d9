"""What every subcommand is made of."""

import argparse
import logging
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from hss_assets.errors import InputError

if TYPE_CHECKING:
    from hss_assets.settings import Settings

log = logging.getLogger(__name__)

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Handler: TypeAlias = "Callable[[argparse.Namespace, Settings], int]"
"""Returns the exit status. An `HssError` is printed, and gives status 1."""


def add_command(commands: Commands, name: str, summary: str, handler: Handler) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.set_defaults(handler=handler)
    return parser


def confirmed(options: argparse.Namespace, question: str, otherwise: str) -> bool:
    if options.yes:
        return True
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    print(f"{otherwise} Answer y, or pass --yes.", file=sys.stderr)
    return False


def require_data_folder(settings: "Settings") -> None:
    """A mistyped or unmounted data folder must not pass for one with nothing to do."""
    if not settings.data.is_dir():
        raise InputError(
            f"There is no data folder at {settings.data}. Name yours with --data or HSS_DATA, "
            "or make one with `hss init`."
        )


def warn_of_loose_files(settings: "Settings") -> None:
    from hss_assets.flows import loose_files

    for text in (*loose_files(settings, "bim"), *loose_files(settings, "measurements")):
        log.warning("%s", text)
