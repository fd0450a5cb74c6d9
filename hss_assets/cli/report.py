"""`hss report`."""

import argparse
import logging
from pathlib import Path

from hss_assets.cli.arguments import Commands, add_command, require_data_folder
from hss_assets.errors import InputError
from hss_assets.settings import Settings
from hss_assets.storage.atomic import write_atomically

log = logging.getLogger(__name__)

_FORMS = {".html": "html", ".htm": "html", ".xlsx": "xlsx"}


def register(commands: Commands) -> None:
    parser = add_command(commands, "report", "write a year's energy report, as a page or a workbook", _report)
    parser.add_argument("--year", type=int, required=True, help="the year, in the site's time zone")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="the .html or .xlsx file to write"
    )


def _report(options: argparse.Namespace, settings: Settings) -> int:
    from hss_assets.energy.report.formats import render
    from hss_assets.flows import annual_report, late_figures

    require_data_folder(settings)
    if not (form := _FORMS.get(options.output.suffix.lower())):
        raise InputError(f"{options.output} must end in .html or .xlsx, which says what to write.")
    late = late_figures(settings, options.year)
    annual = annual_report(settings, options.year, late)
    write_atomically(options.output, render(annual, form))
    for text in late:
        log.warning("%s", text)
    missing = " It lists what is missing from the figures." if annual.notes["missing"] else ""
    log.info("Wrote %s.%s", options.output, missing)
    return 0
