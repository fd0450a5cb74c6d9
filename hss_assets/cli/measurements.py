"""`hss usage`."""

import argparse
import json

from hss_assets.cli.arguments import Commands, add_command, require_data_folder
from hss_assets.cli.output import print_rows, printable_line
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.measurements.usage.query import ask
from hss_assets.measurements.usage.report import answer
from hss_assets.settings import Settings

_FORMATS = ("table", "csv", "json")
_FILTERS = ("provider", "meter", "event", "purpose", "location", "carrier", "direction")


def register(commands: Commands) -> None:
    usage = add_command(commands, "usage", "sum up energy and carbon, or another measure", _usage)
    usage.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="LIST",
        help="group by any of provider, meter, event, purpose, location, location:LEVEL, "
        "and hour, day, month or year",
    )
    usage.add_argument(
        "--from", dest="start", metavar="TIME", help="the start, such as 2024, 2024-03 or 2024-03-31T06:00"
    )
    usage.add_argument("--to", dest="end", metavar="TIME", help="the first instant that is left out")
    usage.add_argument("--time-zone", "--tz", metavar="ZONE", help="the zone, such as Europe/Berlin")
    usage.add_argument("--measure", metavar="NAME", help="this measure's statistics in place of energy")
    for name in _FILTERS:
        usage.add_argument(f"--{name}", action="append", help=f"only this {name}; may be repeated")
    usage.add_argument("--format", choices=_FORMATS, default="table")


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
        print(printable_line(f"  {lack}"))
