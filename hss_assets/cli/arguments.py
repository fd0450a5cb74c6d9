"""What every subcommand is made of."""

import argparse
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias

from hss_assets.errors import HssError, InputError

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


def require_data_folder(settings: "Settings") -> None:
    """A mistyped or unmounted data folder must not pass for one with nothing to do."""
    if not settings.data.is_dir():
        raise InputError(
            f"There is no data folder at {settings.data}. Name yours with --data or HSS_DATA, "
            "or make one with `hss init`."
        )


def warn_of_loose_files(settings: "Settings") -> None:
    """A file beside the groups or the collectors is in no partition, so nothing else would speak of it."""
    from hss_assets.bim.formats import is_photo, matters
    from hss_assets.bim.settings import BimSettings
    from hss_assets.changes.listing import list_names
    from hss_assets.measurements.sources import loose_files

    # The survey reports an INBOX that cannot be read.
    with suppress(HssError):
        inbox = settings.path(settings.section(BimSettings).inbox)
        for name in list_names(inbox, folders=False):
            if matters(name) and not is_photo(name):
                log.warning("%s is in no group, and is not read. Move it into a folder there.", inbox / name)
    with suppress(HssError):
        for file in loose_files(settings):
            log.warning("%s is in no collector, and is not read. Move it into a folder there.", file)
