"""`hss convert`."""

import argparse
import gc
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from hss_assets.bim.warm_up import load_reader, load_shared
from hss_assets.cli.arguments import Commands, add_command
from hss_assets.wording import counted
from hss_assets.workers import warm_worker

if TYPE_CHECKING:
    from hss_assets.settings import Settings


def register(commands: Commands) -> None:
    parser = add_command(commands, "convert", "convert models to 3D Tiles and a GeoPackage, once", _convert)
    parser.add_argument("source", metavar="FOLDER_OR_FILE", type=Path, help="a model, or a group of them")
    parser.add_argument("-o", "--output", metavar="OUT.zip", type=Path, required=True, help="the archive")
    parser.add_argument("--accept", action="store_true", help="convert even what would hold a group")


def _convert(arguments: argparse.Namespace, settings: "Settings") -> int:
    # Nothing here gains from NumPy's threads, and starting them costs a small model a tenth of its time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, so neither they nor the exit should wait for collections.
    gc.disable()
    load_shared()
    with warm_worker(_prepare_reader):
        import pyogrio  # noqa: F401  (needed last, but this is when there is time)

        from hss_assets.bim.convert import convert
        from hss_assets.bim.settings import Options

        _collect_from_now_on()
        group, archive = convert(
            arguments.source, arguments.output, Options.of(settings), accept=arguments.accept
        )
    for notice in archive.notices:
        print(f"warning: {notice}", file=sys.stderr)
    if group.ignored:
        print(f"not read, as documents or photos: {', '.join(group.ignored)}", file=sys.stderr)
    size = archive.path.stat().st_size
    shown = f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
    print(f"{archive.path}: {counted(group.elements, 'element')}, {shown}")
    return 0


def _prepare_reader() -> None:
    load_reader()
    _collect_from_now_on()


def _collect_from_now_on() -> None:
    gc.freeze()
    gc.enable()
