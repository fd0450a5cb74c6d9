"""`hss convert`."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from hss_assets.bim.notices import count_elements
from hss_assets.cli.arguments import Commands, add_command

if TYPE_CHECKING:
    from hss_assets.settings import Settings


def register(commands: Commands) -> None:
    parser = add_command(commands, "convert", "convert models to 3D Tiles and a GeoPackage, once", _convert)
    parser.add_argument("source", metavar="FOLDER_OR_FILE", type=Path, help="a model, or a group of them")
    parser.add_argument("-o", "--output", metavar="OUT.zip", type=Path, required=True, help="the archive")


def _convert(arguments: argparse.Namespace, settings: "Settings") -> int:
    from hss_assets.bim.convert import convert
    from hss_assets.bim.settings import Options

    group, archive = convert(arguments.source, arguments.output, Options.of(settings))
    for notice in archive.notices:
        print(f"warning: {notice}", file=sys.stderr)
    print(f"{archive.path}: {count_elements(group.elements)}, {archive.path.stat().st_size / 1e6:.1f} MB")
    return 0
