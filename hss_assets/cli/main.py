"""The `hss` command. It loads only the subcommand that is asked for."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from hss_assets.errors import HssError, SettingsError
from hss_assets.progress import show_logs
from hss_assets.redaction import scrub
from hss_assets.storage.full_disk import full_disk

COMMANDS = {
    "init": "init",
    "up": "up",
    "worker": "up",
    "sync": "sync",
    "status": "status",
    "doctor": "doctor",
    "convert": "bim",
    "sql": "sql",
    "serve": "serve",
    "collector": "collector",
    "usage": "measurements",
    "report": "report",
    "ngsi": "ngsi",
    "revisions": "revisions",
    "diff": "revisions",
    "rollback": "revisions",
    "accept": "decisions",
    "withdraw": "decisions",
    "tidy": "housekeeping",
    "backup": "housekeeping",
}
"""The module in `cli/` that registers each."""


class _Version(argparse.Action):
    """Looks the version up only when asked, which takes longer than the rest of `--help`."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"hss {version('hss')}")
        parser.exit()


def build_parser(command: str | None = None) -> argparse.ArgumentParser:
    """With that command alone if it is one, and otherwise with all."""
    parser = argparse.ArgumentParser(
        prog="hss",
        description="Keep 3D Tiles, GeoPackages, WFS and SQL tables in step with the files of a site.",
    )
    parser.add_argument("--data", metavar="DIR", help="the data folder (default: HSS_DATA, else ./data)")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the release of hss, and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in [COMMANDS[command]] if command in COMMANDS else dict.fromkeys(COMMANDS.values()):
        import_module(f"{__package__}.{module}").register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    parser = build_parser(_command_in(words))
    options, unknown = parser.parse_known_args(words)
    if unknown:
        misplaced = any(word.partition("=")[0] == "--data" for word in unknown)
        parser.error(
            "--data goes before the command, as in `hss --data DIR status`"
            if misplaced
            else f"unrecognized arguments: {' '.join(unknown)}"
        )
    show_logs()
    try:
        return _run(options)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python's last flush must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (HssError, OSError) as error:
        from hss_assets.reconcile.attempt import describe

        print(f"hss: {describe(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if full := full_disk(error):
            print(f"hss: {full}", file=sys.stderr)
            return 1
        scrub(error)
        raise


def _command_in(words: list[str]) -> str | None:
    skipped = 2 if words[:1] == ["--data"] else sum(word.startswith("--data=") for word in words[:1])
    return next(iter(words[skipped:]), None)


def _run(options: argparse.Namespace) -> int:
    if alone := getattr(options, "without_settings", None):
        return int(alone(options))
    from hss_assets.settings import load_settings

    try:
        settings = load_settings(options.data)
        if not settings.is_plain:
            from hss_assets.flows import refuse_unknown_settings

            refuse_unknown_settings(settings)
    except SettingsError as error:
        if report := getattr(options, "on_bad_settings", None):
            report(options, error)
        raise
    return int(options.handler(options, settings))
