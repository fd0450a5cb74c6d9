"""`hss tidy` and `hss backup`."""

import argparse
import sys
from contextlib import suppress
from pathlib import Path

from hss_assets.city.datasets.folders import LODS
from hss_assets.cli.arguments import Commands, add_command, require_data_folder
from hss_assets.cli.output import print_table
from hss_assets.errors import SettingsError
from hss_assets.flows import all_stores, open_stages
from hss_assets.operations.backup import back_up, damage_in
from hss_assets.operations.housekeeping import Round
from hss_assets.publish.settings import PublishSettings
from hss_assets.settings import Settings
from hss_assets.storage.cluster.settings import ClusterSettings


def register(commands: Commands) -> None:
    add_command(commands, "tidy", "do the housekeeping now; received data is never removed", _tidy)
    parser = add_command(commands, "backup", "copy var/kept soundly, also while hss is running", _back_up)
    parser.add_argument("target", metavar="DIR", type=Path, help="a folder that is not there yet")


def tidy(settings: Settings) -> Round:
    from hss_assets.sync.dagster_runs import execute_housekeeping

    return execute_housekeeping(settings)


def _tidy(options: argparse.Namespace, settings: Settings) -> int:
    require_data_folder(settings)
    done = tidy(settings)
    print_table(["what", "removed"], done.removed.items())
    for error in done.errors:
        print(f"hss: {error}", file=sys.stderr)
    return int(bool(done.errors))


def _input_folders(settings: Settings) -> list[Path]:
    folders = [settings.data / lod for lod in LODS]
    for stage in open_stages(settings):
        # A mistake in one flow's table must not cost a night's back-up.
        with suppress(SettingsError):
            folders += filter(None, [stage.input_folder()])
    return folders


def _back_up(options: argparse.Namespace, settings: Settings) -> int:
    require_data_folder(settings)
    size = back_up(settings, options.target, _input_folders(settings))
    print(f"{options.target}: {size / 1e6:,.1f} MB, a copy of {settings.kept}.")
    if settings.section(ClusterSettings).database_url or settings.section(PublishSettings).database_url:
        print("The catalogue is in PostgreSQL and not in this copy. Save it with pg_dump.", file=sys.stderr)
    damaged = damage_in(options.target.absolute(), all_stores())
    for finding in damaged:
        print(f"hss: {finding} Keep your older back-ups, and run `hss doctor`.", file=sys.stderr)
    return int(bool(damaged))
