"""The NGSI flow's stores, chores and checks."""

import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from hss_assets.errors import InputError
from hss_assets.ngsi.history import decisions
from hss_assets.ngsi.receive import spool
from hss_assets.ngsi.rules import rule_book
from hss_assets.ngsi.settings import NgsiSettings, PostgresSinkSettings
from hss_assets.ngsi.sinks import sink
from hss_assets.operations.maintenance import (
    Caution,
    Check,
    Chore,
    bucket_check,
    folder_check,
    temporary_files_in,
)
from hss_assets.operations.stores import Store, ask_sqlite, sqlite_format
from hss_assets.settings import Settings
from hss_assets.storage.stores.access import S3Connector

STORES = (
    Store("the spool", "kept/ngsi/spool.sqlite", spool.FORMAT, sqlite_format),
    Store.table("notifications", "kept/ngsi/notifications", 1),
    Store("versions of rules", "kept/ngsi/rules/[!.]*.json", rule_book.FORMAT),
    Store("decisions about services", "kept/ngsi/services/[!.]*.json", decisions.FORMAT),
    Store("journals of sinks", "kept/ngsi/sinks/[!.]*.journal", sink.FORMAT),
    Store.table("history", "derived/ngsi/history", 1),
)

# The server waits while what is in use is copied.
DRAINED_BYTES = 4 << 20
_PATIENCE_SECONDS = 3600
_IN_USE = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""


def chores(settings: Settings, s3: S3Connector, now: float) -> Iterator[Chore]:
    yield Chore("megabytes of drained spool", partial(_shrink_spool, settings))
    yield temporary_files_in(rule_book.RuleBook(settings).folder, now)


def checks(settings: Settings, s3: S3Connector) -> Iterator[Check]:
    book = rule_book.RuleBook(settings)
    for file in rule_book.RULE_FILES:
        if (book.folder / file.name).exists():
            yield Check(f"ngsi/{file.name}", partial(_rules, book, file))
    config = settings.section(NgsiSettings)
    if spool.Spool(settings).path.exists():
        yield Check("ngsi spool", partial(_backlog, settings, config))
    for name, database in config.postgresql.items():
        mend = "Check this table, the password in its HSS_* variable, and the server."
        yield Check(f"ngsi.postgresql.{name}", partial(_database, database), mend)
    for name, files in config.files.items():
        if files.s3:
            yield bucket_check(f"ngsi.files.{name}", s3, files.s3, files.folder)
        else:
            yield folder_check(f"ngsi.files.{name}", settings.path(files.folder), writes=True)


def spool_backlog(settings: Settings, now: float) -> tuple[int, float]:
    """The bytes in use, and the seconds that the oldest notification has waited."""
    file = spool.Spool(settings).path
    if not file.exists():
        return 0, 0
    oldest_ms = ask_sqlite(file, "SELECT (SELECT recv_ms FROM waiting ORDER BY number LIMIT 1)")
    return ask_sqlite(file, _IN_USE), oldest_ms and max(0, now - oldest_ms / 1000)


def _shrink_spool(settings: Settings) -> int:
    """SQLite keeps the room that a backlog once took."""
    waiting = spool.Spool(settings)
    if not waiting.path.exists():
        return 0
    with closing(waiting.connect()) as database:
        (used,) = database.execute(_IN_USE).fetchone()
        spare = waiting.path.stat().st_size - used
        if used > DRAINED_BYTES or spare < DRAINED_BYTES:
            return 0
        database.executescript("VACUUM; PRAGMA wal_checkpoint(PASSIVE)")
    return spare >> 20


def _backlog(settings: Settings, config: NgsiSettings) -> str:
    size, age = spool_backlog(settings, time.time())
    text = f"{size >> 20:,} of {config.spool_mb:,} MB are in use."
    if size > 0.8 * (config.spool_mb << 20) or age > _PATIENCE_SECONDS:
        raise Caution(
            f"{text} A notification has waited {age / 60:,.0f} minutes. Run `hss up` or `hss sync`."
        )
    return text


def _rules(book: rule_book.RuleBook, file: rule_book.RuleFile) -> str:
    parsed = file.parse(book.read(file))
    if parsed.findings.errors:
        raise InputError(" ".join(parsed.findings.errors[:5]))
    if parsed.findings.warnings:
        raise Caution(" ".join(parsed.findings.warnings[:5]))
    return f"{len(parsed.rules)} rule(s)."


def _database(config: PostgresSinkSettings) -> str:
    with config.server.connect():
        return f"{config.server} answers."
