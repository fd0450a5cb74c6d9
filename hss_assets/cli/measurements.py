"""`hss collector try` and `hss usage`."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from hss_assets.cli.arguments import Commands, add_command, require_data_folder
from hss_assets.cli.output import print_rows
from hss_assets.errors import InputError, SettingsError
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.usage.query import ask
from hss_assets.measurements.usage.report import answer
from hss_assets.settings import Settings
from hss_assets.storage.names import printable

if TYPE_CHECKING:
    from hss_assets.measurements.dry_run import DryRun

_FORMATS = ("table", "csv", "json")
_FILTERS = ("provider", "meter", "event", "purpose", "location", "carrier", "direction")
_TABLE_ROWS = 20
_MOST_HELD = 2_000_000
_MOST_REJECTIONS = 20


def register(commands: Commands) -> None:
    collector = commands.add_parser("collector", help="work on a collector of measurements")
    actions = collector.add_subparsers(metavar="ACTION", required=True)
    dry_run = add_command(actions, "try", "show what a file would become, without storing it", _try)
    dry_run.add_argument("name", metavar="NAME", help="the collector whose settings apply")
    dry_run.add_argument("file", metavar="FILE", type=Path)
    dry_run.add_argument("--format", choices=_FORMATS, default="table")
    dry_run.add_argument("--limit", type=int, help=f"rows to show; {_TABLE_ROWS} in a table, else all")

    usage = add_command(commands, "usage", "sum up energy and carbon, or another measure", _usage)
    usage.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="LIST",
        help="any of provider, meter, event, purpose, location, location:LEVEL, and hour, day, month or year",
    )
    usage.add_argument(
        "--from", dest="start", metavar="TIME", help="such as 2024, 2024-03 or 2024-03-31T06:00"
    )
    usage.add_argument("--to", dest="end", metavar="TIME", help="the first instant that is left out")
    usage.add_argument("--time-zone", "--tz", metavar="ZONE", help="such as Europe/Berlin")
    usage.add_argument("--measure", metavar="NAME", help="this measure's statistics in place of energy")
    for name in _FILTERS:
        usage.add_argument(f"--{name}", action="append", help=f"only this {name}; may be repeated")
    usage.add_argument("--format", choices=_FORMATS, default="table")


def _try(options: argparse.Namespace, settings: Settings) -> int:
    from hss_assets.measurements.dry_run import try_document

    if options.name not in settings.section(MeasurementsSettings).collectors:
        _tell(f"{options.name} has no settings, so the file must have the standard columns.")
    path = printable(options.file.absolute().as_posix())
    try:
        dry_run = try_document(settings, options.name, path, lambda: options.file.open("rb"), _MOST_HELD)
    except SettingsError:
        raise
    except (InputError, OSError) as error:
        reason = f"{error.strerror}." if isinstance(error, OSError) else error
        raise InputError(f"{options.file} cannot be read: {reason}") from error
    rows = dry_run.as_shown()
    limit = _TABLE_ROWS if options.limit is None and options.format == "table" else options.limit
    if rows.width or options.format == "json":
        print_rows(rows.columns, rows.slice(0, limit).iter_rows(), options.format)
    _summarise(dry_run)
    return 1 if dry_run.rejected.height and not dry_run.rows.height else 0


def _summarise(dry_run: "DryRun") -> None:
    for line, reason, _ in dry_run.rejected.head(_MOST_REJECTIONS).rows():
        _tell(f"Rejected, line {line}: {reason}")
    for warning in dry_run.outcome.warnings:
        _tell(f"Warning: {warning}")
    if not dry_run.complete:
        _tell(
            f"{dry_run.outcome.rows:,} good rows and {dry_run.outcome.rejected:,} bad in all. "
            "In its first part:"
        )
    _tell(
        f"{dry_run.rows.height:,} {dry_run.outcome.kind}, {dry_run.rejected.height:,} rejected, "
        f"{dry_run.repeated:,} repeated. Nothing was stored."
    )


def _usage(options: argparse.Namespace, settings: Settings) -> int:
    require_data_folder(settings)
    zone = options.time_zone or settings.section(MeasurementsSettings).time_zone
    filters = {name: getattr(options, name) for name in _FILTERS}
    report = answer(settings, ask(options.by, zone, options.start, options.end, filters, options.measure))
    if options.format == "json":
        print(json.dumps(report.as_json()))
    elif options.format == "csv":
        print_rows(report.columns, report.rows, "csv")
    else:
        rounded = [[round(v, 3) if isinstance(v, float) else v for v in row] for row in report.rows]
        print_rows(report.columns, rounded, "table")
        if len(report.rows) > len(report.totals) > 0:
            print("\nTotals, with each sub-meter counted once:")
            totals = [[round(v, 3) if isinstance(v, float) else v for v in t.values()] for t in report.totals]
            print_rows(list(report.totals[0]), totals, "table")
        if report.carbon:
            _print_carbon(**report.carbon)
    return 0


def _print_carbon(carbon_kg: float | None, lacks: list[str]) -> None:
    figure = "unknown" if carbon_kg is None else f"{carbon_kg:,.3f} kg CO2e"
    print(f"\nCarbon total: {figure}.{' It lacks:' if lacks else ''}")
    for lack in lacks:
        print(_printable(f"  {lack}"))


def _tell(text: str) -> None:
    print(_printable(text), file=sys.stderr)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
