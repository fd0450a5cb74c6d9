"""`hss init`."""

import argparse

from hss_assets.cli.arguments import Commands, add_command
from hss_assets.settings import SETTINGS_FILE, Settings

_FOLDERS = ("inbox", "outbox", "lod2", "measurements", "ngsi")
_SETTINGS = """\
# Every setting is optional. A variable overrides each: HSS_SETTLE_SECONDS, HSS_BIM_INBOX and so on.
# Relative paths start at this folder.

# How long files must have stopped changing before they are read.
# settle_seconds = 5

# [bim]
# inbox = "inbox"
# outbox = "outbox"
"""


def register(commands: Commands) -> None:
    parser = add_command(commands, "init", "lay out a data folder; what is there stays", _init)
    parser.add_argument("--demo", action="store_true", help="add a small made-up site")


def _init(options: argparse.Namespace, settings: Settings) -> int:
    for folder in _FOLDERS:
        (settings.data / folder).mkdir(parents=True, exist_ok=True)
    if options.demo:
        from hss_assets.demo.site import add_demo

        add_demo(settings.data)
    if not (settings.data / SETTINGS_FILE).exists():
        (settings.data / SETTINGS_FILE).write_text(_SETTINGS, encoding="utf-8")
    print(f"The data folder is {settings.data}. Drop building models in inbox/<group>/ and run `hss up`.")
    return 0
