"""Locks in a real PostgreSQL, and the pairing of a data folder with its database."""

import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from hss_assets.errors import OutageError, SettingsError
from hss_assets.storage import flocks
from hss_assets.storage.cluster.database import check_database
from hss_assets.storage.cluster.settings import DATABASE_VARIABLE
from hss_assets.storage.locks import claim, hold, hold_if_free, is_held
from hss_assets_tests.support.servers import HOST, free_port
from hss_assets_tests.support.waiting import until

# The match never returns, and never lets another thread run: as native code that is writing.
HOLDER = """
import pathlib, re, sys
from hss_assets.storage.locks import hold
with hold(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    re.match("(a*)*b", "a" * 99) if sys.argv[2] == "busy" else input()
"""


@contextmanager
def holder(lock, manner="idle"):
    command = [sys.executable, "-c", HOLDER, lock, manner]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"held\n"
            yield process
        finally:
            process.kill()


def sql(postgres, database, statement):
    with closing(postgres.connect(database)) as connection, connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.description and cursor.fetchall()


def cut_connections(postgres, database):
    sessions = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    sql(postgres, database, f"SELECT pg_terminate_backend(pid, 10000) FROM {sessions}")


def test_a_lock_holds_for_a_machine_that_shares_no_file_locks_and_dies_with_its_holder(site, database):
    check_database(site.settings)
    elsewhere = shutil.copytree(site.data, site.data.parent / "var" / "locks" / "mount")
    lock = site.settings.locks / "bim" / "a.lock"
    with holder(elsewhere / "var/locks/bim/a.lock") as process:
        with hold_if_free(lock) as free, hold_if_free(lock.with_name("b.lock")) as other:
            assert (free, other) == (False, True)
        process.kill()
        with hold(lock):
            assert is_held(lock) and not flocks.is_held(lock)
    assert not is_held(lock)


def test_a_killed_holder_leaves_its_file_but_not_its_lock(site, database):
    lock = site.settings.locks / "a.lock"
    with holder(lock):
        assert is_held(lock)
    until(lambda: not is_held(lock), "PostgreSQL to notice")
    assert lock.exists()


def test_a_holder_that_loses_its_connection_is_killed_even_inside_native_code(site, database, postgres):
    with holder(site.settings.locks / "a.lock", "busy") as process:
        cut_connections(postgres, database)
        assert process.wait(60) == -signal.SIGKILL


def test_a_holder_outlives_the_servers_idle_limit_and_a_reload(site, database, postgres):
    sql(postgres, database, f"ALTER DATABASE {database} SET idle_session_timeout = '1s'")
    with holder(site.settings.locks / "a.lock") as process:
        sql(postgres, database, "SELECT pg_reload_conf()")
        time.sleep(1.3)
        process.communicate(b"\n")
        assert process.returncode == 0


def test_threads_take_turns_and_a_waiter_says_so_once(site, database):
    lock, counter, waits = site.settings.kept / ".table.lock", site.write("count", "0"), []

    def add(_):
        with hold(lock):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(24)))
    assert counter.read_text() == "24"

    def wait():
        with hold(lock, lambda: waits.append(1)):
            pass

    with hold(lock):
        (waiter := threading.Thread(target=wait)).start()
        until(lambda: waits, "the waiter")
        time.sleep(0.1)
    waiter.join()
    assert waits == [1]


def test_a_claim_is_taken_again_after_its_connection_was_lost(site, database, postgres):
    lock = site.settings.locks / "up.lock"
    with claim(lock) as alone:
        cut_connections(postgres, database)
        until(lambda: is_held(lock), "the claim to return")
        with claim(lock) as second:
            assert (alone, second, is_held(lock)) == (True, False, True)
    assert not is_held(lock)


def test_an_idle_look_needs_no_connection_and_an_outage_names_no_password(site, monkeypatch):
    monkeypatch.setenv(DATABASE_VARIABLE, f"postgres://hss:hunter2@{HOST}:{free_port()}/hss")
    lock = site.settings.locks / "a.lock"
    assert not is_held(lock)
    with (
        pytest.raises(OutageError, match=rf"PostgreSQL at {HOST}:\d+/hss cannot be used") as raised,
        hold(lock),
    ):
        pass
    assert "hunter2" not in str(raised.value)


def test_a_command_without_the_setting_is_refused(site, database, monkeypatch):
    check_database(site.settings)
    monkeypatch.delenv(DATABASE_VARIABLE)
    site.write("inbox/office/office.ifc", "")
    refused = site.hss("sync")
    assert refused.returncode == 1 and f"Set {DATABASE_VARIABLE} for this command too" in refused.stderr
    with pytest.raises(SettingsError, match=database):
        hold(site.settings.locks / "a.lock")


def test_another_database_is_refused_until_the_mark_is_removed(site, database, postgres, monkeypatch):
    check_database(site.settings)
    monkeypatch.setenv(DATABASE_VARIABLE, postgres.url(postgres.create_database()))
    with pytest.raises(SettingsError, match=f"belongs to a database that was at .*{database}"):
        check_database(site.settings)
    (site.settings.kept / "cluster.json").unlink()
    check_database(site.settings)


def test_a_volume_that_is_not_mounted_is_refused_untouched(site, database):
    check_database(site.settings)
    shutil.rmtree(site.settings.var)
    with pytest.raises(SettingsError, match="Mount the shared volume"), hold(site.settings.locks / "a.lock"):
        pass
    assert list(site.data.iterdir()) == []


@pytest.mark.parametrize("marked", [False, True])
def test_a_pairing_that_was_killed_half_way_is_finished(site, database, postgres, marked):
    check_database(site.settings)
    sql(postgres, database, "UPDATE hss_data_folder SET paired = false")
    mark = site.settings.kept / "cluster.json"
    if not marked:
        mark.unlink()
    check_database(site.settings)
    assert sql(postgres, database, "TABLE hss_data_folder") == [(json.loads(mark.read_text())["id"], True)]


def test_the_switch_is_refused_while_a_process_works_with_file_locks(site, database):
    with flocks.hold(site.settings.locks / "up.lock"), pytest.raises(SettingsError, match="Stop it first"):
        check_database(site.settings)
    check_database(site.settings)


def test_a_mark_from_a_newer_release_is_refused(site, database):
    site.write("var/kept/cluster.json", '{"format": 2}')
    with pytest.raises(SettingsError, match="Upgrade hss"):
        check_database(site.settings)
