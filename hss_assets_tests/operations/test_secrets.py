"""Every secret is set, everything that uses one fails, and all that hss printed or kept is searched."""

import hashlib
import json
import shutil
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from http.server import BaseHTTPRequestHandler

import pytest

from hss_assets.cli.main import main
from hss_assets.errors import HssError
from hss_assets.redaction import note_secrets, redact
from hss_assets.runtime.supervisor import Service, Supervisor
from hss_assets_tests.ngsi.samples import entity, spool
from hss_assets_tests.operations.everything import connect_everything, secret_variables, sftp_table
from hss_assets_tests.operations.helpers import READING, receiver
from hss_assets_tests.publish.archives import drop
from hss_assets_tests.support.http import bearer, client_for
from hss_assets_tests.support.servers import free_port
from hss_assets_tests.support.small_server import small_server

MARK = "s3cr3t"
CARELESS_PLUG_IN = """
class Client:
    def __init__(self, context):
        try:
            raise KeyError(context.secret)
        except KeyError as cause:
            raise RuntimeError(f"GET /login?key={context.secret} failed") from cause
"""
CARELESS_CONVERTER = "import os; print(*(v for v in os.environ.values() if 's3cr' in v)); exit(1)"


class _TalkativeS3(BaseHTTPRequestHandler):
    """It refuses everyone, and quotes the key that it was shown."""

    def do_GET(self):
        body = f"<Error><Code>Denied</Code><Message>{self.headers['Authorization']}</Message></Error>"
        self.send_response(403)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.fixture
def talkative_s3():
    with small_server(_TalkativeS3) as server:
        yield server.url


def secret_for(name):
    return f"{MARK}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def test_no_secret_reaches_any_output_or_file(site, talkative_s3, monkeypatch, capfd, caplog, tmp_path):
    port = free_port()
    closed = f"127.0.0.1:{port}"
    more = f"[converters]\nbinz = ['{sys.executable}', 'convert.py', '{{inputs}}', '{{output}}']"
    sftp = f'{{ host = "127.0.0.1", port = {port}, user = "u" }}'
    places = {"s3_url": talkative_s3, "bucket": "b", "sftp": sftp, "issuer": f"http://{closed}", "more": more}
    connect_everything(site, postgres_port=port, database="d", **places)
    site.write("convert.py", CARELESS_CONVERTER)
    site.write("inbox/plant/a.binz", "")
    site.write("lod2/germany/a/attribution.json", "{}")
    site.write("var/kept/city/germany/pins.json", '{"format": 1}')
    drop(site)
    spool(site, entity())
    packages = tmp_path / "packages/careless-1.dist-info"
    packages.mkdir(parents=True)
    (packages / "METADATA").write_text("Name: careless\nVersion: 1\n")
    (packages / "entry_points.txt").write_text("[hss.wfs_backends]\ncareless = careless:Client")
    (packages.parent / "careless.py").write_text(CARELESS_PLUG_IN)
    monkeypatch.syspath_prepend(packages.parent)
    caplog.set_level("INFO")

    said = []

    def hss(*arguments):
        main(["--data", str(site.data), *arguments])
        said.extend(capfd.readouterr())

    with receiver() as hook:
        hook.status = 500
        names = [*secret_variables(site), "DB_PASSWORD", "PYLOVO_FDW_PASSWORD"]
        secrets = {name: secret_for(name) for name in names}
        secrets["HSS_PUBLISH_DATABASE_URL"] = f"postgresql://u:{secret_for('a')}@{closed}/d"
        secrets["HSS_ALERTS_WEBHOOK_URL"] = f"{hook.url}/{secrets['HSS_ALERTS_WEBHOOK_URL']}"
        cluster = {name: secrets.pop(name) for name in ("HSS_CLUSTER_DATABASE_URL", "HSS_CLUSTER_BROKER_URL")}
        assert len(secrets) >= 18
        for name, value in {**site.variables, **secrets, "HSS_WORKERS": "1"}.items():
            monkeypatch.setenv(name, value)
        hss("sync")
        with client_for(site.settings) as client:
            for path in ("/metrics", "/api/v1/status", "/api/v1/publications", "/openapi.json", "/"):
                said.append(client.get(path, headers=bearer(secrets["HSS_SERVER_ADMIN_TOKEN"])).text)
        for command in (["status"], ["status", "--json"], ["tidy"], ["withdraw", "publish", "plant", "-y"]):
            hss(*command)

        monkeypatch.setenv("HSS_CLUSTER_DATABASE_URL", f"postgresql://u:{cluster.popitem()[1]}@{closed}/d")
        monkeypatch.setenv("HSS_CLUSTER_BROKER_URL", f"redis://:{cluster.popitem()[1]}@{closed}/0")
        for command in (["doctor", "--call-webhook"], ["worker"], ["status"]):
            hss(*command)
        for name in ("HSS_CLUSTER_DATABASE_URL", "HSS_CLUSTER_BROKER_URL"):
            monkeypatch.delenv(name)

        # With stores that work, a run gets as far as the back end.
        site.write(
            "hss.toml", "[publish]\nwfs.backend = 'careless'\ndata.public_url = 'https://a.example/{name}'"
        )
        for name in secrets:
            if "_S3_" in name or "_SFTP_" in name or "ORION" in name or "TABLES" in name:
                monkeypatch.delenv(name)
        hss("sync", "--json")
        said += [json.dumps(hook.calls), caplog.text]

    everything = "\n".join(said)
    for provoked in (
        "Credential=***",
        "key=*** failed",
        "Its output ends:\\n***",
        "status 500",
        "Redis at",
        "catalogue at",
    ):
        assert provoked in everything
    assert [line for line in everything.splitlines() if MARK in line] == []
    files = [file for file in site.settings.var.rglob("*") if file.is_file()]
    assert any(b"key=*** failed" in file.read_bytes() for file in files if "dagster" in file.parts)
    assert [file for file in files if MARK.encode() in file.read_bytes()] == []
    with closing(sqlite3.connect(site.settings.var / "dagster/history/runs.db")) as runs:
        snapshots = [zlib.decompress(body) for (body,) in runs.execute("SELECT snapshot_body FROM snapshots")]
    assert (bool(snapshots), any(MARK.encode() in body for body in snapshots)) == (True, False)


def test_nor_do_runs_that_succeed_keep_one_in_their_metadata(site, postgres, s3_server, sshd, tmp_path):
    database, bucket, key = postgres.create_database(), s3_server.create_bucket(), tmp_path / "key"
    shutil.copy(sshd.key_file, key)
    passphrase = secret_for("HSS_PUBLISH_DATA_SFTP_KEY_PASSPHRASE")
    subprocess.run(["ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", passphrase, "-f", key], check=True)
    sftp = sftp_table(sshd, key)
    places = {"s3_url": s3_server.url, "bucket": bucket, "sftp": sftp, "issuer": "http://127.0.0.1"}
    connect_everything(site, postgres_port=postgres.port, database=database, **places)
    for name in secret_variables(site):
        if "URL" not in name:
            site.variables[name] = getattr(s3_server, name.partition("_S3_")[2].lower(), secret_for(name))
    site.variables["HSS_PUBLISH_DATABASE_URL"] = postgres.url(database).replace("@", f":{secret_for('a')}@")
    site.variables |= {"HSS_NGSI_FILES_LINES_FOLDER": "lines", "HSS_PUBLISH_TILES_ROOT": "tiles"}
    site.variables["HSS_MEASUREMENTS_COLLECTORS_CLOUD_S3_PREFIX"] = "meters"
    s3_server.client().put_object(Bucket=bucket, Key="meters/a.csv", Body=READING.encode())
    drop(site)
    spool(site, entity())
    done = site.sync("publish", "ngsi", "measurements")
    assert (len(done), set(done.values())) == (6, {None})
    kept = b"".join(file.read_bytes() for file in site.data.rglob("*") if file.is_file())
    assert f"s3://{bucket}".encode() in kept
    assert [text for text in (MARK, s3_server.secret_access_key) if text.encode() in kept] == []


@pytest.mark.parametrize(
    ("value", "text", "shown"),
    [
        ("postgresql://u:pass%2Fword@h/d", "password pass/word refused", "password *** refused"),
        ("postgresql://u:before@behind-it@h/d", 'no host "behind-it@h"', 'no host "***@h"'),
        ("postgresql://h/d?password=in-the-query&a=b", "in-the-query", "***"),
        ("postgresql://u:swordfish@h/d", "swordfishes, swordfish", "swordfishes, ***"),
        ("postgresql://u:the@h/d", "the end", "the end"),
        (
            "postgresql://u:office@h/d",
            "inbox/office/office.ifc, backoffice, 'office'.",
            "inbox/office/office.ifc, backoffice, '***'.",
        ),
        ("postgresql://u:123456@h/d", "at 5123456.7 and 123456.5: 123456", "at 5123456.7 and 123456.5: ***"),
        (
            "postgresql://u:password@h/d",
            "password authentication failed; password=password",
            "password authentication failed; password=***",
        ),
        (
            "postgresql://u:postgres@h/d",
            'role "postgres" at //postgres:postgres@db',
            'role "postgres" at //postgres:***@db',
        ),
    ],
)
def test_the_password_in_an_address_is_hidden_in_each_spelling(value, text, shown):
    note_secrets({"HSS_PUBLISH_DATABASE_URL": value})
    assert redact(text) == shown


def test_what_a_part_of_hss_up_prints_is_filtered(capfd, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    environment = {"HSS_SERVER_ADMIN_TOKEN": secret_for("a")}
    note_secrets(environment)
    with pytest.raises(HssError):
        Supervisor([Service("a part", ["/usr/bin/env"], lambda: False)], environment).run(print)
    assert capfd.readouterr().err == "HSS_SERVER_ADMIN_TOKEN=***\n"
