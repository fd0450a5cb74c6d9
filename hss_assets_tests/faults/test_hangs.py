"""Real servers that accept and then say nothing. All but the last test shorten the deadlines."""

import json
import time
from contextlib import ExitStack, closing

import psycopg2
import pytest
import sqlalchemy

from hss_assets.errors import OutageError
from hss_assets.reconcile import survey
from hss_assets.runtime.deadlines import limit_dagsters_waits
from hss_assets.storage.postgres import Address
from hss_assets.storage.postgres_deadlines import BriskConnection, PatientConnection
from hss_assets.storage.silence import forget_silences
from hss_assets.storage.stores import s3_client
from hss_assets_tests.ngsi.samples import entity, store
from hss_assets_tests.operations.helpers import receiver
from hss_assets_tests.publish.archives import drop
from hss_assets_tests.storage.test_stores import s3_store, sftp_store
from hss_assets_tests.support.hanging import relay_to
from hss_assets_tests.support.http import client_for
from hss_assets_tests.support.servers import HOST, Sshd, running

READINGS = (
    "providerId,meterId,eventId,startAt,duration,measurement.kwh\np,m,e,2024-01-01T00:00:00Z,3600000,3\n"
)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(s3_client, "PATIENCE_SECONDS", 2)
    monkeypatch.setattr(survey, "_SILENCE_SECONDS", 1)
    monkeypatch.setattr(PatientConnection, "patience_seconds", 1)
    monkeypatch.setattr(BriskConnection, "patience_seconds", 2)


def database_at(port, name="postgres"):
    return Address(HOST, port, name, "postgres", None, "disable")


def test_postgres_that_hangs_after_sign_in_costs_one_wait(postgres, impatient):
    with relay_to(postgres.port) as relay:
        with pytest.raises(OutageError, match="no answer for 1 s"), database_at(relay.port).connect() as link:
            relay.hangs_at = b"SELECT"
            link.cursor().execute("SELECT 1")
        with pytest.raises(OutageError, match="a moment ago"), database_at(relay.port).connect():
            pass


def test_postgres_may_work_for_longer_than_the_deadline_but_not_wait(postgres, impatient):
    address = database_at(postgres.port, postgres.create_database())
    work = "DO $$ BEGIN WHILE clock_timestamp() < now() + interval '3 s' LOOP END LOOP; END $$"
    with address.connect() as first, closing(address.open()) as second:
        first.cursor().execute(f"SELECT pg_advisory_lock(1); {work}")
        with pytest.raises(psycopg2.OperationalError, match="no answer"):
            second.cursor().execute("SELECT pg_advisory_lock(1)")
    # The server itself is well, so others go on using it.
    address.open().close()


def test_a_slow_line_is_progress(postgres, sshd, impatient, tmp_path):
    with relay_to(postgres.port) as relay, database_at(relay.port).connect() as link:
        relay.pause_seconds = 0.1
        (cursor := link.cursor()).execute("SELECT repeat('x', 500000)")
        assert len(cursor.fetchone()[0]) == 500_000
    with (
        relay_to(sshd.port) as relay,
        sftp_store(sshd, tmp_path, port=relay.port, host_key=sshd.host_key, timeout_seconds=2) as sftp,
    ):
        relay.pause_seconds = 0.05
        sftp.put("a", bytes(1 << 20))
    assert (tmp_path / "a").stat().st_size == 1 << 20


def test_sftp_whose_subsystem_never_starts_or_that_stops_in_mid_upload(sshd, tmp_path):
    with running(Sshd, subsystem="/bin/sleep 600") as server:
        for message in ("no answer for 1 s", "a moment ago"):
            with (
                sftp_store(server, tmp_path, timeout_seconds=1) as sftp,
                pytest.raises(OutageError, match=message),
            ):
                sftp.put("a", b"x")
    with sftp_store(sshd, tmp_path, timeout_seconds=2) as sftp:
        sftp.put("a", b"old")
        with sshd.frozen(), pytest.raises(OutageError, match="no answer for 2 s"):
            sftp.put("a", bytes(20 << 20))
    assert (tmp_path / "a").read_bytes() == b"old"


def test_s3_that_hangs_costs_one_wait(s3_server, impatient):
    with relay_to(s3_server.port) as relay:
        bucket = s3_store(s3_server, s3_server.create_bucket(), f"http://{HOST}:{relay.port}", max_attempts=1)
        relay.hangs_at = b"PUT "
        for message in ("timeout|closed", "a moment ago"):
            with pytest.raises(OutageError, match=message):
                bucket.put("a", b"x")
        forget_silences()
        assert bucket.list() == {}


def collect_from(site, name, server, port):
    bucket = server.create_bucket()
    server.client().put_object(Bucket=bucket, Key="a.csv", Body=READINGS.replace(",m,", f",{name},").encode())
    prefix = f"HSS_MEASUREMENTS_COLLECTORS_{name.upper()}_S3"
    site.variables |= {
        f"{prefix}_ACCESS_KEY_ID": server.access_key_id,
        f"{prefix}_SECRET_ACCESS_KEY": server.secret_access_key,
    }
    return f"""[measurements.collectors.{name}]
        s3 = {{ bucket = "{bucket}", endpoint_url = "http://{HOST}:{port}", region = "us-east-1" }}
        """


@pytest.mark.long
def test_a_hung_bucket_holds_up_no_other_collector_and_is_told_once(site, s3_server, impatient):
    with relay_to(s3_server.port) as relay, receiver() as hook:
        site.variables["HSS_ALERTS_WEBHOOK_URL"] = hook.url
        site.write("hss.toml", collect_from(site, "away", s3_server, relay.port))
        site.write("measurements/local/a.csv", READINGS)
        relay.is_hung = True
        with client_for(site.settings) as client:
            rows = client.get("/api/v1/status").json()["partitions"]
            assert {row["partition"]: row["state"] for row in rows} == {"away": "failed", "local": "waiting"}
            assert 'partition="away"' in client.get("/metrics").text
        errors = site.sync("measurements")
        assert (errors["measurements", "local"], "cannot be listed" in errors["measurements", "away"]) == (
            None,
            True,
        )
        assert [failure["partition"] for call in hook.calls for failure in call["failures"]] == ["away"]
        relay.is_hung = False
        assert not any(site.sync("measurements").values())
    assert site.sql("SELECT count(DISTINCT meter_id) FROM measurements") == [(2,)]


def test_a_new_site_whose_only_bucket_refuses_is_failing(site, s3_server):
    site.write("hss.toml", collect_from(site, "away", s3_server, s3_server.port))
    site.variables["HSS_MEASUREMENTS_COLLECTORS_AWAY_S3_SECRET_ACCESS_KEY"] = "mistyped-secret"
    assert "cannot be listed" in site.sync("measurements")["measurements", "away"]
    assert site.status("measurements")["measurements", "away"].state == "failed"


def test_a_long_statement_goes_on_though_the_server_has_no_room_for_a_second_session(postgres, impatient):
    name = postgres.create_database()
    with closing(postgres.connect()) as admin:
        admin.cursor().execute(f"CREATE ROLE {name} LOGIN CONNECTION LIMIT 1")
    with Address(HOST, postgres.port, name, name, None, "disable").connect() as link:
        (cursor := link.cursor()).execute("SELECT 1 FROM pg_sleep(3)")
        assert cursor.fetchall() == [(1,)]


def test_dagsters_own_connections_have_a_deadline(postgres, impatient, monkeypatch):
    with relay_to(postgres.port) as relay:
        url = f"postgresql://postgres@{HOST}:{relay.port}/{postgres.create_database()}?sslmode=disable"
        monkeypatch.setenv("HSS_CLUSTER_DATABASE_URL", url)
        limit_dagsters_waits()
        relay.hangs_at = b"pg_"
        with pytest.raises(sqlalchemy.exc.OperationalError, match="no answer"):
            sqlalchemy.create_engine(url).connect()


@pytest.mark.long
def test_with_everything_hung_at_once_the_commands_end_and_local_work_is_done(site, s3_server, postgres):
    """With the real deadlines. The limits are what the manual promises, and far from what is usual."""
    with ExitStack() as stack:
        s3, database, hook = (stack.enter_context(relay_to(s.port)) for s in (s3_server, postgres, s3_server))
        sftp = stack.enter_context(running(Sshd, subsystem="/bin/sleep 600"))
        s3.is_hung = hook.is_hung = True
        database.hangs_at = b"SE"
        site.variables["HSS_ALERTS_WEBHOOK_URL"] = f"http://{HOST}:{hook.port}/"
        site.write(
            "hss.toml",
            "".join(collect_from(site, name, s3_server, s3.port) for name in ("a", "b", "c"))
            + f"""[ngsi.postgresql.sink]
            port = {database.port}
            host = "{HOST}"
            sslmode = "disable"
            [publish.tiles]
            public_url = "https://x.example/{{path}}"
            [publish.tiles.sftp]
            host = "{HOST}"
            port = {sftp.port}
            user = "{sftp.user}"
            key_file = "{sftp.key_file}"
            host_key = "{sftp.host_key}"
            """,
        )
        site.write("measurements/local/a.csv", READINGS)
        store(site, entity())
        for number in range(6):
            drop(site, f"plant-{number}")
        assert "no answer" in site.hss("status", timeout=20).stdout
        began = time.monotonic()
        done = site.hss("sync", "--json", timeout=150)
        print(f"hss sync took {time.monotonic() - began:.0f} s.")
    failed = {run["partition"] for run in json.loads(done.stdout)["runs"] if run["error"]}
    assert (done.returncode, failed) == (1, {"a", "b", "c", "sink", *(f"plant-{n}" for n in range(6))})
    assert site.sql("SELECT sum(kwh) FROM measurements") == [(3,)]
