"""The checks of `hss doctor` that belong to no flow."""

import os
import shutil
import socket
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from hss_assets.errors import OutageError, SettingsError
from hss_assets.operations import webhook
from hss_assets.operations.housekeeping import last_round
from hss_assets.operations.maintenance import Caution, Check, folder_check
from hss_assets.operations.settings import RetentionSettings
from hss_assets.operations.stores import Store, ask_sqlite, unusable_history
from hss_assets.operations.variables import Stray, find_strays
from hss_assets.reconcile.ledger import recorded_partitions
from hss_assets.reconcile.stage import Stage
from hss_assets.reconcile.survey import survey
from hss_assets.settings import SETTINGS_FILE, Section, Settings
from hss_assets.storage.cluster.broker import check_broker
from hss_assets.storage.cluster.database import (
    as_outage,
    ask,
    check_database,
    connection_options,
    database_url,
    read_mark,
)
from hss_assets.storage.cluster.settings import ClusterSettings, place_of
from hss_assets.storage.formats import RESTORE
from hss_assets.storage.full_disk import MAKE_ROOM
from hss_assets.storage.tables.delta import refuse_unfit_path
from hss_assets.wording import counted

FULL_BYTES = 200e6
LOW_BYTES = 2e9
_FEWEST_INODES = 1000


def of_settings(settings: Settings, sections: Sequence[type[Section]]) -> Iterator[Check]:
    def tables() -> str:
        settings.refuse_unknown_tables(sections)
        file = settings.data / SETTINGS_FILE
        return f"{file} is read." if file.exists() else f"There is no {file}, so the defaults hold."

    yield Check("settings", tables)
    for section in sections:
        try:
            settings.section(section)
        except SettingsError as error:
            yield Check(f"[{section.table}]", partial(_raise, error))
    for stray in find_strays(settings, sections):
        yield Check(stray.variable, partial(_raise, _complaint(stray)))


def of_data_folder(settings: Settings) -> Iterator[Check]:
    yield folder_check("var", settings.var, writes=True)
    yield Check("ownership", partial(_writable_throughout, settings))
    yield Check("disk space", partial(_space, settings))
    yield Check("housekeeping", partial(_housekeeping, settings))
    if not settings.section(ClusterSettings).database_url:
        yield Check("Dagster's history", partial(_history, settings.var / "dagster"))


def of_stores(settings: Settings, stores: Sequence[Store]) -> Iterator[Check]:
    """One line for all that are sound, and one for each kind that is not."""
    sound = 0
    for store in stores:
        try:
            sound += _count_sound(settings, store)
        except Exception as error:
            yield Check(store.name, partial(_raise, error))
    is_built = any(store.is_table and store.places(settings) for store in stores)
    if is_built and not settings.kept.is_dir():
        mend = "Mount it again, or restore it from a back-up: FeatureIDs and received data were in it."
        yield Check("var/kept", partial(_raise, OutageError(f"{settings.kept} is gone. {mend}")))
    for folder in sorted(settings.kept.glob("*/")):
        if os.access(folder, os.R_OK) and any(store.places_in_back_up(folder) for store in stores):
            fault = f"{folder} is a back-up that lies one level too deep, where hss does not read it."
            mend = f"Stop hss, move all of var/ away, and copy the back-up so that it is {settings.kept}."
            yield Check("var/kept", partial(_raise, OutageError(f"{fault} {mend}")))
    yield Check("stores", lambda: f"This release reads the format of {counted(sound, 'store')}.")


def of_inputs(stages: Sequence[Stage]) -> Iterator[Check]:
    """An input folder that was in use and is gone or empty. A whole survey would note what it saw."""
    for stage in stages:
        folder = stage.input_folder()
        is_void = folder and (
            not folder.exists() or (os.access(folder, os.R_OK) and not any(folder.glob("*")))
        )
        if is_void and recorded_partitions(stage.settings, stage.name) and not stage.partitions():
            for status in survey(stage):
                yield Check(stage.name, partial(_raise, OutageError(status.error)))


def of_cluster(settings: Settings) -> Iterator[Check]:
    import psycopg2

    def database(url: str) -> str:
        if read_mark(settings.var):
            check_database(settings)
            return f"PostgreSQL at {place_of(url)} answers, and belongs to this data folder."
        # `check_database` would pair the two.
        with as_outage(url), closing(psycopg2.connect(url, **connection_options())) as connection:
            if ask(connection, "SELECT to_regclass('hss_data_folder')")[0]:
                raise SettingsError(
                    f"{place_of(url)} belongs to another data folder, or this one is not mounted."
                )
        return f"PostgreSQL at {place_of(url)} answers, and is not in use yet."

    def broker(url: str) -> str:
        check_broker(settings)
        return f"Redis at {place_of(url)} answers."

    config = settings.section(ClusterSettings)
    if url := database_url(settings.var):
        yield Check(
            "cluster database", partial(database, url), "Check HSS_CLUSTER_DATABASE_URL and the server."
        )
    if config.broker_url:
        yield Check("cluster broker", partial(broker, config.broker_url.get_secret_value()))


def of_webhook(settings: Settings, *, call: bool) -> Iterator[Check]:
    def run() -> str:
        if not webhook.is_configured(settings):
            if call:
                raise OutageError("No webhook is set.")
            return "None is set, so nobody is told of a failure. HSS_ALERTS_WEBHOOK_URL sets one."
        if call:
            webhook.call(settings, "hss: this is a test, and nothing has failed.")
            return "It took a test message."
        _knock(webhook.address(settings))
        if pending := webhook.count_pending(settings):
            raise Caution(f"It has not yet taken {pending} failure(s). Try `hss doctor --call-webhook`.")
        return "Its host answers. `hss doctor --call-webhook` sends it a test message."

    webhook.address(settings)
    yield Check("webhook", run, "Check HSS_ALERTS_WEBHOOK_URL and its receiver.")


def _raise(error: Exception) -> str:
    raise error


def _complaint(stray: Stray) -> Exception:
    return SettingsError(stray.message) if stray.kind == "mistyped" else Caution(stray.message)


def _knock(url: str) -> None:
    try:
        parts = urlsplit(url)
        # With a proxy, that is the host which hss has to reach.
        if (proxy := getproxies().get(parts.scheme)) and not proxy_bypass(parts.hostname or ""):
            parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        port = parts.port or (443 if parts.scheme == "https" else 80)
        socket.create_connection((parts.hostname or "", port), webhook.TIMEOUT_SECONDS).close()
    except (OSError, ValueError) as cause:
        reason = getattr(cause, "strerror", None) or type(cause).__name__
        raise OutageError(f"Its host cannot be reached: {reason}.") from None


def _writable_throughout(settings: Settings) -> str:
    """One `sudo hss sync` leaves folders that the usual user can no longer write to."""
    refuse_unfit_path(settings.var)
    for pattern in ("*", "*/*", "*/*/*"):
        for path in settings.var.glob(pattern):
            if path.exists() and not os.access(path, os.R_OK | os.W_OK):
                raise OutageError(
                    f"This user cannot write to {path}. Run hss as its owner, or `chown -R` {settings.var}."
                )
    return "This user can write to what is in var."


def _space(settings: Settings) -> str:
    folder = settings.var if settings.var.is_dir() else settings.data
    usage, inodes = shutil.disk_usage(folder), os.statvfs(folder)
    text = f"{usage.free / 1e9:,.1f} of {usage.total / 1e9:,.1f} GB are free."
    if inodes.f_files and inodes.f_favail < _FEWEST_INODES:
        raise OutageError(f"The disk has room for only {inodes.f_favail} more files. {MAKE_ROOM}")
    if usage.free < LOW_BYTES:
        raise (OutageError if usage.free < FULL_BYTES else Caution)(f"{text} {MAKE_ROOM}")
    return text


def _housekeeping(settings: Settings) -> str:
    hours, last = settings.section(RetentionSettings).every_hours, last_round(settings)
    if last and last.errors:
        raise Caution(f"It last failed: {' '.join(last.errors)} Mend that, then run `hss tidy`.")
    if not hours:
        raise Caution("It is off, so var/ grows unless `hss tidy` is run. Set `retention.every_hours`.")
    if last is None:
        return "It has not been due yet."
    age_hours = (time.time() - last.at) / 3600
    if age_hours > 2 * hours + 24:
        raise Caution(f"It last ran {age_hours / 24:.0f} days ago. Is `hss up` or `hss sync` running?")
    return f"It is next due in {max(0, hours - age_hours):.0f} h."


def _history(home: Path) -> str:
    for file in [*home.glob("*/*.db"), *home.glob("history/runs/index.db")]:
        try:
            ask_sqlite(file, "SELECT count(*) FROM sqlite_master")
        except sqlite3.Error as error:
            raise unusable_history(home, error) from None
    return "It opens."


def _count_sound(settings: Settings, store: Store) -> int:
    places = store.places(settings)
    for place in places:
        if damage := store.damage(place):
            if place.is_relative_to(settings.kept):
                raise OutageError(f"{place} is damaged ({damage}). {RESTORE}")
            raise Caution(f"{place} is damaged ({damage}). Remove it, and hss makes it again.")
    return len(places)
