import json
import shutil
from contextlib import closing

import pyarrow as pa
import pytest

from hss_assets.bim.stage import BimStage
from hss_assets.cli.doctor import diagnose
from hss_assets.cli.main import main
from hss_assets.errors import OutageError
from hss_assets.measurements.sources.deliveries import Deliveries
from hss_assets.ngsi.receive.raw_table import empty_spool
from hss_assets.operations import checks
from hss_assets.reconcile.attempt import begin
from hss_assets.runtime.instance import open_instance
from hss_assets.storage.tables.delta import Table
from hss_assets_tests.city_features.towns import pylovo_tables
from hss_assets_tests.ngsi.samples import entity, spool
from hss_assets_tests.operations.everything import connect_everything, secret_variables, sftp_table
from hss_assets_tests.operations.helpers import READING, contents, receiver
from hss_assets_tests.support.servers import Redis, free_port, running
from hss_assets_tests.viewer.provider import provider

CONNECTIONS = {
    *(
        "cluster database",
        "cluster broker",
        "catalogue",
        "webhook",
        "server.oidc",
        "publish.tiles",
        "publish.data",
    ),
    *(
        "measurements.collectors.cloud",
        "ngsi.files.lines",
        "ngsi.postgresql.tables",
        "city.pylovo",
        "city germany",
    ),
}


def faults(site):
    return {finding.subject: finding.text for finding in diagnose(site.settings) if finding.state == "fault"}


def test_every_connection_is_tried_and_nothing_is_changed_there(site, postgres, s3_server, sshd, monkeypatch):
    database, bucket = postgres.create_database(), s3_server.create_bucket()
    pylovo_tables(postgres, database, res={}, oth={})

    def held():
        with closing(postgres.connect(database)) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT (SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_database)")
            objects = s3_server.client().list_objects_v2(Bucket=bucket).get("Contents")
            return cursor.fetchone(), objects, contents(site.data.parent)

    sftp = sftp_table(sshd, sshd.key_file)
    with running(Redis) as redis, receiver() as hook, provider() as realm:
        places = {"s3_url": s3_server.url, "bucket": bucket, "sftp": sftp, "issuer": realm.url}
        connect_everything(site, postgres_port=postgres.port, database=database, **places)
        monkeypatch.setenv("HSS_CLUSTER_DATABASE_URL", postgres.url(database))
        site.variables |= {
            "HSS_CLUSTER_BROKER_URL": redis.url,
            "HSS_ALERTS_WEBHOOK_URL": hook.url,
            "HSS_SERVER_TOKENS_ORION_SECRET": "long-enough-for-a-token",
        }
        for name in secret_variables(site):
            if "_S3_" in name:
                site.variables[name] = getattr(s3_server, name.partition("_S3_")[2].lower())
        before = held()
        findings = diagnose(site.settings)
        assert [finding for finding in findings if finding.state == "fault"] == []
        assert {finding.subject for finding in findings if finding.state == "ok"} >= CONNECTIONS
        assert (held(), hook.calls) == (before, [])

        site.variables["HSS_PUBLISH_TILES_S3_SECRET_ACCESS_KEY"] = "another-key"
        site.variables["HSS_NGSI_FILES_LINES_S3_BUCKET"] = "no-such-bucket"
        site.variables["HSS_CITY_PYLOVO_SCHEMA"] = "elsewhere"
        assert set(faults(site)) == {"publish.tiles", "ngsi.files.lines", "city.pylovo"}


def test_every_connection_that_is_down_is_a_fault_of_its_own_with_a_mend(site, monkeypatch):
    port = free_port()
    url, sftp = f"http://127.0.0.1:{port}", f'{{ host = "127.0.0.1", port = {port}, user = "u" }}'
    connect_everything(site, postgres_port=port, database="d", s3_url=url, bucket="b", sftp=sftp, issuer=url)
    site.variables |= {name: f"value-of-{name}" for name in secret_variables(site) if "URL" not in name}
    site.variables |= {"HSS_ALERTS_WEBHOOK_URL": url, "HSS_CLUSTER_BROKER_URL": f"redis://127.0.0.1:{port}"}
    monkeypatch.setenv("HSS_CLUSTER_DATABASE_URL", f"postgresql://u@127.0.0.1:{port}/d")
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    found = faults(site)
    assert set(found) == CONNECTIONS
    assert [text for text in found.values() if "Check " not in text and "mend " not in text] == []


@pytest.mark.parametrize(
    ("toml", "files", "subject", "mend"),
    [
        ("[bmi]", {}, "settings", "did you mean `bim`"),
        ("[bim]\ninbx = 'a'", {}, "[bim]", "did you mean `inbox`"),
        ("[bim]\ninbox = '/no/such/mount'", {}, "bim.inbox", "mount it"),
        ("", {"outbox": ""}, "bim.outbox", "is a file"),
        ("", {"inbox/a/hall.BINZ": ""}, "converters.binz", "Name their converter"),
        ("[converters]\nbinz = ['./c', '{inputs}', '{output}']", {"c": ""}, "converters.binz", "chmod"),
        ("[geo]\ngeoid_grid = 'g.gtx'", {"g.gtx": "an error page"}, "geoid grid", "Change `geo.geoid_grid`"),
        ("[server]\nhost = '0.0.0.0'", {}, "server", "HSS_SERVER_ADMIN_TOKEN"),
        ("[server.tokens.a]\nroles = []", {}, "server", "HSS_SERVER_TOKENS_A_SECRET"),
        ("[publish.catalogue]\nbackend = 'x'", {}, "publish.catalogue", "the back ends are"),
        ("", {"ngsi/grouping_rules.conf": "{"}, "ngsi/grouping_rules.conf", "line 1"),
        ("", {"lod2/atlantis/a/gml/a.gml": ""}, "city atlantis", "[city.countries.atlantis]"),
        (
            "[measurements.collectors.a]\nfunction = 'f.py:g'",
            {"f.py": ""},
            "measurements.collectors.a.function",
            "`g`",
        ),
        ("", {"var/kept/ngsi/spool.sqlite": "x" * 200}, "the spool", "Restore it"),
    ],
)
def test_a_fault_is_named_once_with_its_mend(site, toml, files, subject, mend):
    for path, content in {"hss.toml": toml, **files}.items():
        site.write(path, content)
    found = faults(site)
    assert mend in found.pop(subject)
    assert set(found) <= {"ngsi spool"}


def test_an_inbox_that_was_in_use_and_is_empty_is_a_fault(site):
    with begin(site.stages("bim")[0], site.write("inbox/office/notes.txt", "").parent.name):
        pass
    shutil.rmtree(site.data / "inbox/office")
    assert "is empty, as a share is that is not mounted" in faults(site)["bim"]


def test_little_space_is_a_warning_and_then_a_fault(site, monkeypatch):
    def state_at(free):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(1e11, 1e11 - free, free))
        return next(f.state for f in diagnose(site.settings) if f.subject == "disk space")

    assert [state_at(free) for free in (checks.LOW_BYTES, checks.FULL_BYTES, 0)] == ["ok", "warning", "fault"]


def test_the_command_exits_with_1_on_a_fault_even_in_the_settings_themselves(site, capsys, monkeypatch):
    def doctor(*options):
        status = main(["--data", str(site.data), "doctor", "--json", *options])
        return status, [
            f["text"] for f in json.loads(capsys.readouterr().out)["findings"] if f["state"] == "fault"
        ]

    assert (doctor(), list(site.data.iterdir())) == ((0, []), [])
    with receiver() as hook:
        monkeypatch.setenv("HSS_ALERTS_WEBHOOK_URL", hook.url)
        assert (doctor("--call-webhook"), len(hook.calls)) == ((0, []), 1)
        monkeypatch.setenv("HSS_WORKRES", "1")
        assert doctor() == (1, ["HSS_WORKRES is not a setting; did you mean HSS_WORKERS?"])
    site.write("hss.toml", "[bim")
    status, (text,) = doctor()
    assert (status, "not valid TOML" in text) == (1, True)


@pytest.mark.parametrize(
    ("lost", "subject"), [("ngsi/notifications/**/*.parquet", "notifications"), ("**/*.zst", "deliveries")]
)
def test_received_data_that_is_gone_is_a_fault_and_fails_a_back_up(site, tmp_path, capsys, lost, subject):
    def back_up(name):
        return main(["--data", str(site.data), "backup", str(tmp_path / name)])

    spool(site, entity())
    empty_spool(site.settings)
    Deliveries(site.settings).record_request("web", "a.csv", READING.encode())
    assert (faults(site), back_up("whole")) == ({}, 0)
    next(file for file in site.settings.kept.glob(lost) if "_delta_log" not in file.parts).unlink()
    assert "1 of its files are gone" in faults(site)[subject]
    assert (back_up("holed"), "Keep your older back-ups" in capsys.readouterr().err) == (1, True)


@pytest.mark.parametrize("table", ["bim", "measurements"])
def test_a_back_up_avoids_the_input_folders_and_outlives_a_flows_wrong_setting(site, capsys, table):
    spool(site, entity())
    site.write("lod2/germany/a/attribution.json", "{}")
    site.write("hss.toml", f"[{table}]\nmistyped = 1")
    for target, status in [("saved", 0), ("outbox/saved", 1), ("lod2/saved", 1), ("lod3/saved", 1)]:
        assert main(["--data", str(site.data), "backup", str(site.data / target)]) == status
        assert ("is inside" in capsys.readouterr().err) == bool(status)
    assert (site.data / "saved/ngsi/spool.sqlite").is_file()


def test_an_input_folder_or_all_of_kept_that_is_gone_after_use_is_a_fault(site):
    site.write("inbox/a/model.ifc", "")
    with begin(BimStage(site.settings, None), "a"):
        shutil.rmtree(site.data / "inbox")
    with Table(site.settings.derived / "lake/elements", pa.schema({"a": pa.int64()})).writer():
        pass
    assert {subject: "is gone" in text for subject, text in faults(site).items()} == {
        "bim": True,
        "var/kept": True,
    }


def test_a_damaged_history_is_an_error_with_its_mend(site):
    site.write("var/dagster/history/runs.db", "x" * 200)
    with pytest.raises(OutageError, match="stop hss and remove") as refusal:
        open_instance(site.settings)
    assert faults(site) == {"Dagster's history": str(refusal.value)}
