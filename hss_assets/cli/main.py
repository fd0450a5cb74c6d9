"""The `hss` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from hss_assets.changes.attempt import describe
from hss_assets.cli import bim, init, measurements, ngsi, publish, sql, status, sync, up, withdraw
from hss_assets.cli.running import show_logs
from hss_assets.errors import HssError
from hss_assets.flows import open_settings


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hss",
        description="Keep 3D Tiles, GeoPackages, WFS and SQL tables in step with the files of a site.",
    )
    parser.add_argument("--data", metavar="DIR", help="the data folder (default: HSS_DATA, else ./data)")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (init, up, sync, status, bim, sql, publish, measurements, ngsi, withdraw):
        module.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    show_logs()
    try:
        return int(options.handler(options, open_settings(options.data)))
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python's last flush must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (HssError, OSError) as error:
        print(f"hss: {describe(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
