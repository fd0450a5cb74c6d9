"""Doing the chores, and the record of the last time."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

from hss_assets.operations import webhook
from hss_assets.operations.maintenance import Chore, is_unfinished, remove_stale, walk
from hss_assets.operations.settings import RetentionSettings
from hss_assets.operations.stores import Store
from hss_assets.reconcile import ledger
from hss_assets.reconcile.attempt import describe
from hss_assets.settings import Settings
from hss_assets.storage.cluster import database
from hss_assets.storage.json_store import read_versioned, write_versioned
from hss_assets.storage.locks import hold
from hss_assets.storage.tables.delta import tidy_table

FORMAT = 1
JOB = "housekeeping"
RECORD = "derived/housekeeping.json"
COMMON_STORES = (
    Store("receipts", "derived/changes/*/*/[!.]*.json", ledger.FORMAT),
    Store("withdrawals", "kept/withdrawn/*/[!.]*.json", ledger.FORMAT),
    Store("accepted changes", "kept/accepted/*/[!.]*.json", ledger.FORMAT),
    Store("the cluster's mark", database.MARK, database.FORMAT),
    Store("the last housekeeping", RECORD, FORMAT),
    Store("the webhook's memory", "derived/alerts/[!.]*.json", webhook.FORMAT),
)

# The schedule asks on the hour, a moment before a whole number of hours has passed.
_EARLY_SECONDS = 600
# Folders on their way in or out, and the names under which Delta Lake stages a file.
_TEMPORARY = re.compile(r"/(\.(dropped|new)-[^/]*|[^/]*\.parquet#\d+|_delta_log/[^/]*(#\d+|\.tmp))$")


@dataclass(frozen=True)
class Round:
    at: float
    removed: dict[str, int] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    size_bytes: dict[str, int] = field(default_factory=dict)
    """Of each folder in `var/`, afterwards."""


def last_round(settings: Settings) -> Round | None:
    return read_versioned(Round, settings.var / RECORD, FORMAT)


def is_due(settings: Settings, now: float) -> bool:
    """The first call starts the clock: a new data folder has nothing to tidy."""
    hours = settings.section(RetentionSettings).every_hours
    if not (hours and settings.var.is_dir()):
        return False
    if (last := last_round(settings)) is None:
        _record(settings, Round(now))
        return False
    return not 0 <= now - last.at < (1 if last.errors else hours) * 3600 - _EARLY_SECONDS


def report_last_round(settings: Settings) -> None:
    """So that a call which the webhook did not take is made again before the next round."""
    if last := last_round(settings):
        webhook.report_problem(settings, JOB, " ".join(last.errors) or None)


def keep_house(settings: Settings, sources: Iterable[Callable[[], Iterable[Chore]]], now: float) -> Round:
    """Do every chore. One that fails, or a flow whose settings are wrong, stops no other."""
    removed, errors = Counter[str](), []
    with hold(settings.locks / "housekeeping.lock"):
        last_round(settings)
        for source in sources:
            try:
                chores = list(source())
            except Exception as error:
                errors.append(describe(error))
                continue
            for chore in chores:
                try:
                    removed[chore.name] += chore.run()
                except Exception as error:
                    errors.append(f"{chore.name.capitalize()}: {describe(error)}")
        done = Round(now, dict(removed), list(dict.fromkeys(errors)), _sizes(settings))
        webhook.report_problem(settings, JOB, " ".join(done.errors) or None)
        _record(settings, done)
    return done


def common_chores(settings: Settings, stores: Sequence[Store], now: float) -> Iterator[Chore]:
    hours = settings.section(RetentionSettings).table_history_hours
    yield Chore("temporary files", lambda: remove_stale(_temporary(settings), now))
    for store in stores:
        for place in store.places(settings) if store.is_table else ():
            yield Chore("old table files", partial(tidy_table, place, store.format, hours))


def _temporary(settings: Settings) -> list[Path]:
    """A run's own folder in `var/tmp/` is not among them: the next look removes a dead run's."""
    published = settings.derived / "publish"
    # Each by itself, since it may be a link to another disk.
    roots = (settings.kept, settings.derived, settings.var / "dagster")
    return [
        path
        for path in chain(settings.var.glob(".*"), *map(walk, roots))
        if is_unfinished(path.name)
        # Tiles bear the names that their archive gave them.
        or (_TEMPORARY.search(path.as_posix()) and not path.is_relative_to(published))
    ]


def _sizes(settings: Settings) -> dict[str, int]:
    sizes = Counter[str]()
    for part in ("kept", "derived", "dagster", "tmp"):
        sizes[part] = 0
        for path in walk(settings.var / part):
            with suppress(FileNotFoundError):
                sizes[part] += path.lstat().st_blocks * 512
    return dict(sizes)


def _record(settings: Settings, done: Round) -> None:
    write_versioned(settings.var / RECORD, FORMAT, asdict(done))
