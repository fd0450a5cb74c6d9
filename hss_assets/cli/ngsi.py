"""The ngsi flow's commands."""

import argparse
import json
import logging
import sys
from pathlib import Path

from hss_assets.cli.arguments import Commands, add_command
from hss_assets.errors import InputError
from hss_assets.flows import connect_s3
from hss_assets.ngsi.cygnus_agent import convert_agent
from hss_assets.ngsi.stages import HistoryStage, SinkStage
from hss_assets.settings import SETTINGS_FILE, Settings
from hss_assets.storage.atomic import write_atomically
from hss_assets.sync.running import Request, run
from hss_assets.text import read_text

log = logging.getLogger(__name__)


def register(commands: Commands) -> None:
    parent = commands.add_parser("ngsi", help="try FIWARE rules, apply them to the past, or move from Cygnus")
    group = parent.add_subparsers(title="commands", metavar="COMMAND", required=True)

    parser = add_command(group, "try", "print the ngsi_history rows that a notification would give", _try)
    parser.add_argument("file", metavar="FILE", help="a notification or an entity; - for standard input")
    parser.add_argument("--service", metavar="S", help="the Fiware-Service header")
    parser.add_argument("--service-path", metavar="P", help="the Fiware-ServicePath header")
    parser.add_argument("--attrs-format", metavar="F", help="the Ngsiv2-AttrsFormat header")
    parser.add_argument("--explain", action="store_true", help="name the rules that matched")

    parser = add_command(group, "reroute", "route past notifications again, by today's rules", _reroute)
    parser.add_argument("--service", metavar="S", action="append", help="only this service's ngsi_history")
    parser.add_argument(
        "--sink", metavar="NAME", action="append", help="also rewrite what hss wrote to this sink"
    )

    parser = add_command(group, "import-config", "turn a Cygnus agent file into settings", _import_config)
    parser.add_argument("file", metavar="FILE", type=Path, help="such as agent.conf")
    parser.add_argument("--write", action="store_true", help=f"also add the settings to {SETTINGS_FILE}")


def _try(options: argparse.Namespace, settings: Settings) -> int:
    from hss_assets.ngsi.history.dry_run import preview

    body = sys.stdin.buffer.read() if options.file == "-" else Path(options.file).read_bytes()
    given = {
        "fiware-service": options.service,
        "fiware-servicepath": options.service_path,
        "ngsiv2-attrsformat": options.attrs_format,
    }
    headers = {name: value for name, value in given.items() if value is not None}
    try:
        shown = preview(settings, body, headers, explain=options.explain)
    except InputError as error:
        raise InputError(f"{options.file}: {error}") from error
    print(json.dumps(shown.rows, indent=2))
    for problem in shown.problems:
        log.warning("%s", problem)
    return 0


def _reroute(options: argparse.Namespace, settings: Settings) -> int:
    from hss_assets.ngsi.rules.rule_book import RuleBook

    if errors := RuleBook(settings).current().errors:
        raise InputError(f"Mend the rules first. {' '.join(errors)}")
    history, sinks = HistoryStage(settings, connect_s3), SinkStage(settings, connect_s3)
    chosen = [
        (history, "service", options.service or history.partitions()),
        (sinks, "sink", options.sink or []),
    ]
    for stage, kind, names in chosen:
        known = stage.partitions()
        if unknown := [name for name in names if name not in known]:
            raise InputError(
                f"There is no {kind} {unknown[0]}. The {kind}s are: {', '.join(known) or 'none'}."
            )
    failed = False
    for stage, kind, names in chosen:
        for result in run(
            [Request(stage, name, "a re-route was asked for", {"reroute": True}) for name in names]
        ):
            print(f"{kind} {result.partition}: {result.error or 'routed again'}")
            failed = failed or bool(result.error)
    return int(failed)


def _import_config(options: argparse.Namespace, settings: Settings) -> int:
    try:
        conversion = convert_agent(read_text(options.file, "replace"))
    except InputError as error:
        raise InputError(f"{options.file}: {error}") from error
    if options.write:
        file = settings.data / SETTINGS_FILE
        if "ngsi" in settings.document:
            raise InputError(
                f"{file} has an [ngsi] table already. Leave out --write, and merge the two yourself."
            )
        before = file.read_bytes() + b"\n" if file.exists() else b""
        write_atomically(file, before + conversion.toml().encode())
    # TOML is UTF-8 whatever the locale.
    sys.stdout.buffer.write(conversion.toml().encode())
    sys.stdout.flush()
    for title, notes in (("Left to do:", conversion.to_do), ("Not carried over:", conversion.left_out)):
        if notes:
            print(f"\n{title}", *(f"- {note}" for note in dict.fromkeys(notes)), sep="\n", file=sys.stderr)
    return 0
