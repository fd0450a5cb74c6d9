"""`hss revisions`, `hss diff` and `hss rollback`: a group's history."""

import argparse
import sys
from collections.abc import Iterator
from typing import Any

from hss_assets.bim.revisions.history import History, Revision
from hss_assets.bim.revisions.rollback import roll_back, target_of
from hss_assets.bim.revisions.views import COLUMNS, rows_of
from hss_assets.cli.arguments import Commands, add_command, confirmed, require_data_folder
from hss_assets.cli.output import FORMATS, print_rows, print_table, printable_line
from hss_assets.errors import InputError
from hss_assets.settings import Settings
from hss_assets.wording import first_few

_CHANGE_COLUMNS = ["change", "global_id", "class", "name", "what", "details", "feature_id", "former_id"]


def register(commands: Commands) -> None:
    revisions = add_command(commands, "revisions", "list a group's revisions", _revisions)
    diff = add_command(commands, "diff", "show the elements that differ between two revisions", _diff)
    rollback = add_command(commands, "rollback", "publish an earlier revision of a group again", _rollback)
    for parser in (revisions, diff, rollback):
        parser.add_argument("group", metavar="GROUP", help="a folder of the inbox")
    diff.add_argument(
        "old", metavar="FROM", type=int, nargs="?", help="default: what was published before TO"
    )
    diff.add_argument("new", metavar="TO", type=int, nargs="?", help="default: the latest")
    for parser in (revisions, diff):
        parser.add_argument("--format", choices=FORMATS, default="table")
    rollback.add_argument("revision", metavar="REVISION", type=int, help="as `hss revisions` numbers it")
    rollback.add_argument("-y", "--yes", action="store_true", help="do not ask")


def _history(options: argparse.Namespace, settings: Settings) -> History:
    require_data_folder(settings)
    history = History(settings, options.group)
    if not history.head().latest:
        raise InputError(f"No group {options.group} has a revision. Run `hss sync`, or see `hss status`.")
    return history


def _revisions(options: argparse.Namespace, settings: Settings) -> int:
    rows = rows_of(_history(options, settings))
    if options.format != "table":
        print_rows(list(COLUMNS), [list(row.values()) for row in rows], options.format)
        return 0
    counts = ["added", "removed", "changed"]
    lines = [
        [
            row["revision"],
            row["received_at"][:19].replace("T", " "),
            *(row[key] for key in ("sender", "state", *counts)),
            first_few(row["changed_files"], 3),
            "; ".join(_remarks(row)),
        ]
        for row in rows
    ]
    print_table(["revision", "received (UTC)", "sender", "state", *counts, "changed files", ""], lines)
    return 0


def _remarks(row: dict[str, Any]) -> Iterator[str]:
    if row["is_published"]:
        yield "published"
    for done in ("accepted", "restored"):
        if row[f"{done}_by"]:
            yield f"{done} by {row[f'{done}_by']}"
    if row["reason"]:
        yield row["reason"]


def _diff(options: argparse.Namespace, settings: Settings) -> int:
    from hss_assets.bim.differences.comparison import Comparison, count_changes

    history = _history(options, settings)
    old = None if options.old is None else _readable(history, options.old)
    new = _readable(history, history.head().latest if options.new is None else options.new)
    old = old or (history.revision(new.base) if new.base else None)
    models = new.models or {}
    changes = Comparison(history.contents, (old.models if old else None) or {}, models).changes(models, None)
    rows = changes.select(_CHANGE_COLUMNS).to_pylist()
    if options.format != "table":
        print_rows(_CHANGE_COLUMNS, [list(row.values()) for row in rows], options.format)
        return 0
    for row in rows:
        about = " ".join(filter(None, (row["global_id"], row["class"], row["name"])))
        print(printable_line(f"{row['change']:8} {about}" + (f": {row['what']}" if row["what"] else "")))
        for one in row["details"] or ():
            values = (
                f": {one['old'] or '(none)'} -> {one['new'] or '(none)'}" if one["old"] or one["new"] else ""
            )
            print(printable_line(f"{'':11}{one['name']}{values}"))
    counts = ", ".join(f"{count:,} {kind}" for kind, count in count_changes(changes).items() if count)
    start = f"From revision {old.number} to" if old else "In revision"
    print(f"{start} {new.number}: {counts or 'no element differs'}.", file=sys.stderr)
    return 0


def _readable(history: History, number: int) -> Revision:
    revision = history.revision(number)
    if revision.models is None:
        why = revision.reason or "Another took its place before it was built."
        raise InputError(f"The models of revision {number} were not read, so it cannot be compared. {why}")
    return revision


def _rollback(options: argparse.Namespace, settings: Settings) -> int:
    from hss_assets.bim.stage import BimStage
    from hss_assets.cli import sync
    from hss_assets.flows import connect_s3, open_stages
    from hss_assets.reconcile.acceptance import user_name
    from hss_assets.reconcile.asset_graph import stages_upstream
    from hss_assets.sync.running import synchronise

    history, stage = _history(options, settings), BimStage(settings, connect_s3)
    target = target_of(history, options.revision)
    listing = stage.present_listing(options.group)
    print(
        printable_line(
            f"This publishes revision {target.number} of {options.group}, received {target.received_at[:10]} "
            f"({first_few(list(target.files))}), until its models change. The inbox stays as it is."
            if target.state == "built"
            else f"This ends the rollback of {options.group}. Its latest revision is {target.state}."
        )
    )
    if not confirmed(options, "Roll back?", "Nothing was changed."):
        return 1
    roll_back(history, target, listing, user_name())
    stages = [one for one in open_stages(settings) if "bim" in (one.name, *stages_upstream(one.name))]

    def is_affected(one: Any, partition: str) -> bool:
        return one.flow not in ("bim", "publish") or partition == options.group

    return sync.report(sync.rows_of(synchronise(stages, is_affected)))
