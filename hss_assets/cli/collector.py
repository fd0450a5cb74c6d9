"""`hss collector try`."""

import argparse
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from hss_assets.cli.arguments import Commands, add_command, require_data_folder
from hss_assets.cli.output import FORMATS, print_rows, printable_line
from hss_assets.errors import InputError, SettingsError
from hss_assets.measurements.proposal.questions import Answers, Question
from hss_assets.measurements.settings import MeasurementsSettings
from hss_assets.settings import SETTINGS_FILE, Settings
from hss_assets.storage.names import printable

if TYPE_CHECKING:
    from hss_assets.measurements.dry_run import DryRun
    from hss_assets.measurements.proposal.propose import Proposal

_TABLE_ROWS = 20
_MOST_HELD = 2_000_000
_MOST_REJECTIONS = 20
_ANSWERS: dict[str, tuple[str, tuple[str, ...] | None]] = {
    "time_zone": ("the zone of times that have none, such as Europe/Berlin", None),
    "date_order": ("the order of day, month and year", ("dmy", "mdy", "ymd")),
    "decimal": ("the decimal mark", (".", ",")),
    "encoding": ("the encoding, such as cp1252", None),
    "duplicates": ("whether lines with one period add up, or the last wins", ("add", "last")),
    "stamp": ("which edge of its period a line's one time is", ("start", "end")),
    "building": ("the id of the building that the file is of", None),
}
_BY_COLUMN = {
    "unit": "the unit, such as kWh, m3 or celsius; none leaves a column out",
    "carrier": "the carrier, such as gas",
    "direction": "import, export or generation",
    "add": "yes if a column is further energy beside the others, or no",
    "cumulative": "yes if a column is a register that counts up, or no",
}


def register(commands: Commands) -> None:
    collector = commands.add_parser("collector", help="work on a collector of measurements")
    actions = collector.add_subparsers(metavar="ACTION", required=True)
    summary = "show what a file would become, and propose settings for a layout that needs them"
    parser = add_command(actions, "try", summary, _try)
    parser.add_argument("name", metavar="NAME", help="the collector whose settings apply")
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument("--format", choices=FORMATS, default="table")
    parser.add_argument("--limit", type=int, help=f"rows to show; {_TABLE_ROWS} in a table, else all")
    parser.add_argument("--write", action="store_true", help=f"put the proposed settings in {SETTINGS_FILE}")
    answers = parser.add_argument_group("answers to what a file leaves open")
    for key, (text, choices) in _ANSWERS.items():
        answers.add_argument(f"--{key.replace('_', '-')}", choices=choices, help=text)
    for key, text in _BY_COLUMN.items():
        answers.add_argument(
            f"--{key}", action="append", default=[], metavar=f"[COLUMN=]{key.upper()}", help=text
        )
    answers.add_argument(
        "--cost", action="append", default=[], metavar="COLUMN", help="the cost, or each of its parts"
    )


def _try(options: argparse.Namespace, settings: Settings) -> int:
    from hss_assets.measurements.proposal.settings_file import as_toml, write_settings

    given: dict[tuple[str, str | None], str] = {(k, None): a for k in _ANSWERS if (a := getattr(options, k))}
    for key in _BY_COLUMN:
        parts = (text.rpartition("=") for text in getattr(options, key))
        given |= {(key, column.strip() or None): answer.strip() for column, _, answer in parts}
    given |= {("cost", column.strip()): "yes" for column in options.cost}
    proposal = _proposal(options, settings, given)
    while sys.stdin.isatty() and (answered := _asked(proposal.questions)):
        given |= answered
        proposal = _proposal(options, settings, given)

    if proposal.settings:
        show: Callable[[str], None] = print if options.format == "table" else _tell
        for line in (*as_toml(options.name, proposal.settings).splitlines(), ""):
            show(printable_line(line))
    if dry_run := proposal.dry_run:
        rows = dry_run.as_shown()
        limit = _TABLE_ROWS if options.limit is None and options.format == "table" else options.limit
        if rows.width or options.format == "json":
            print_rows(rows.columns, rows.slice(0, limit).iter_rows(), options.format)
        sys.stdout.flush()
        _summarise(dry_run)
    for remark in proposal.remarks:
        _tell(remark)
    for question in proposal.questions:
        answer = f"{question.column}={question.example}" if question.column else question.example
        _tell(f"Open: {question.text} Answer as in: {question.option} {shlex.quote(answer)}")
    if (
        not dry_run
        or any(q.is_needed for q in proposal.questions)
        or (dry_run.rejected.height and not dry_run.rows.height)
    ):
        if options.write:
            _tell("Nothing was written.")
        return 1
    if proposal.settings and options.write:
        require_data_folder(settings)
        write_settings(settings, options.name, proposal.settings)
        config = settings.section(MeasurementsSettings)
        folder = settings.path(config.collector(options.name).folder or Path(config.folder, options.name))
        _tell(
            f"Wrote these settings to {settings.data / SETTINGS_FILE}. "
            f"`hss sync` reads the files in {folder}."
        )
    elif proposal.settings:
        _tell(
            "These settings are only proposed. "
            f"If the totals are right, --write puts them in {SETTINGS_FILE}."
        )
    elif options.write:
        _tell("It needs no further settings, so nothing was written.")
    return 0


def _proposal(
    options: argparse.Namespace, settings: Settings, given: dict[tuple[str, str | None], str]
) -> "Proposal":
    """With the collector's own settings where those read the file."""
    from hss_assets.measurements.dry_run import try_document
    from hss_assets.measurements.proposal.propose import Proposal, Trial, answered_settings, propose
    from hss_assets.storage.delimited import NoHeader

    config, answers = settings.section(MeasurementsSettings), Answers(dict(given))
    path = printable(options.file.absolute().as_posix())
    trial = Trial(config, options.name, path, lambda: options.file.open("rb"), _MOST_HELD)
    collector, answered = config.collector(options.name), answered_settings(answers)
    try:
        try:
            changed = trial.collector(answered) if answered else None
            return Proposal(
                answered,
                try_document(settings, options.name, path, trial.opener, _MOST_HELD, changed),
                [],
                [],
            )
        except InputError as error:
            is_unknown = isinstance(error, NoHeader) or "`encoding`" in str(error)
            if not is_unknown or collector.function or path.lower().endswith(".xml"):
                raise
            if collector.is_mapped:
                raise InputError(f"{error} For a file in another layout, name a new collector.") from error
        return propose(trial, answers)
    except SettingsError:
        raise
    except (InputError, OSError) as error:
        reason = f"{error.strerror}." if isinstance(error, OSError) else error
        raise InputError(f"{options.file} cannot be read: {reason}") from error


def _asked(questions: list[Question]) -> dict[tuple[str, str | None], str]:
    """An empty answer leaves the rest open."""
    answers = {}
    for question in questions:
        print(
            printable_line(f"{question.text} (such as {question.example}) "),
            end="",
            file=sys.stderr,
            flush=True,
        )
        if not (answer := sys.stdin.readline().strip()):
            break
        answers[question.key, question.column] = answer
    return answers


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
    if dry_run.outcome.kind == "measurements" and dry_run.rows.height:
        _tell_totals(dry_run)
    _tell(
        f"{dry_run.rows.height:,} {dry_run.outcome.kind}, {dry_run.rejected.height:,} rejected, "
        f"{dry_run.repeated:,} repeated. Nothing was stored."
    )


def _tell_totals(dry_run: "DryRun") -> None:
    import polars as pl

    from hss_assets.measurements.dry_totals import totals_of
    from hss_assets.measurements.proposal.costs import by_currency
    from hss_assets.measurements.proposal.values import UNKNOWN_UNIT

    def amounts(rows: pl.DataFrame) -> str:
        units = {"energy_kwh": "kWh", "volume_m3": "m³", UNKNOWN_UNIT: "in a unit that is not known"}
        known = [column for column in rows[:, 3:] if column.count()]
        return ", ".join(f"{c.sum():,.3f} {units.get(c.name, f'as {c.name}')}" for c in known)

    totals = totals_of(by_currency(dry_run.rows), f"^cost|^{UNKNOWN_UNIT}$")
    first, last = dry_run.rows.select(pl.min("start_at"), pl.max("end_at")).row(0)
    _tell(f"From {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC.")
    for (carrier, direction), own in totals.sort("carrier", "direction").group_by(
        "carrier", "direction", maintain_order=True
    ):
        _tell(f"Total of {carrier}, {direction}: {amounts(own)}")
        for at in range(min(own.height, _TABLE_ROWS) if own.height > 1 else 0):
            _tell(f"  {own['meter_id'][at]}: {amounts(own[at])}")


def _tell(text: str) -> None:
    print(printable_line(text), file=sys.stderr)
