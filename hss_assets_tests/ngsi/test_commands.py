import json
import tomllib

import pytest

from hss_assets.cli.main import main
from hss_assets.ngsi.cygnus_agent import convert_agent
from hss_assets.ngsi.settings import NgsiSettings
from hss_assets_tests.ngsi.samples import body, entity, route, rule, spool, write_rules

AGENT = r"""
# Written for this test, in the shape of an agent file.
! Another kind of comment.
cygnus-ngsi.sources = http-source
cygnus-ngsi.sinks = pg-sink mongo-sink \
    hdfs-sink
cygnus-ngsi.channels = main
cygnus-ngsi.channels.main.capacity = 1000
cygnus-ngsi.sources.http-source.type = org.apache.flume.source.http.HTTPSource
cygnus-ngsi.sources.http-source.port: 5051
cygnus-ngsi.sources.http-source.handler.default_service=city
cygnus-ngsi.sources.http-source.handler.default_service_path = no_slash
cygnus-ngsi.sources.http-source.interceptors.gi.grouping_rules_conf_file = /opt/conf/rules.conf
cygnus-ngsi.sinks.pg-sink.type = com.telefonica.iot.cygnus.sinks.NGSIPostgreSQLSink
cygnus-ngsi.sinks.pg-sink.channel = main
cygnus-ngsi.sinks.pg-sink.enable_grouping = TRUE
cygnus-ngsi.sinks.pg-sink.data_model = dm-by-entity-type
cygnus-ngsi.sinks.pg-sink.postgresql_host db.example.org
cygnus-ngsi.sinks.pg-sink.postgresql_port = 5433
cygnus-ngsi.sinks.pg-sink.postgresql_database = z\u00e4hler"
cygnus-ngsi.sinks.pg-sink.postgresql_password = hunter2
cygnus-ngsi.sinks.pg-sink.postgresql_options = sslmode=require&loginTimeout=5
cygnus-ngsi.sinks.pg-sink.attr_persistence = column
cygnus-ngsi.sinks.pg-sink.last_data_mode = upsert
cygnus-ngsi.sinks.pg-sink.batch_size = 100
cygnus-ngsi.sinks.mongo-sink.type = com.telefonica.iot.cygnus.sinks.NGSIMongoSink
cygnus-ngsi.sinks.hdfs-sink.type = com.telefonica.iot.cygnus.sinks.NGSIHDFSSink
cygnus-ngsi.sinks.hdfs-sink.file_format = csv-row
cygnus-ngsi.sinks.hdfs-sink.oauth2_token = hunter2
cygnus-ngsi.sinks.unused.type = com.telefonica.iot.cygnus.sinks.NGSIPostgreSQLSink
"""


@pytest.fixture
def hss(site, capfd):
    def run(*arguments):
        status = main(["--data", str(site.data), "ngsi", *map(str, arguments)])
        return status, *capfd.readouterr()

    return run


def test_try_prints_the_rows_that_are_later_stored(site):
    write_rules(site, rule("Fan", path="no-slash"), rule())
    file = site.write("sent.json", body(entity()))
    done = site.hss("ngsi", "try", file, "--service", "plant", "--service-path", "/hall", "--explain")
    [row] = json.loads(done.stdout)
    assert "rule 1: its fiware_service_path" in done.stderr
    assert row.pop("explain")["grouping_rule"]["id"] == 2
    assert row.pop("recv_time") == row.pop("observed_at")
    spool(site, entity())
    route(site)
    assert site.sql(f"SELECT {', '.join(row)} FROM ngsi_history") == [tuple(row.values())]


@pytest.mark.parametrize("content", [entity(), [entity()], {"id": "n", "data": [entity()]}, entity(data=[1])])
def test_try_also_takes_entities_and_files_saved_on_windows(site, hss, content):
    status, out, _ = hss("try", site.write("sent.json", "\ufeff" + json.dumps(content)))
    assert (status, [row["entity_id"] for row in json.loads(out)]) == (0, ["pump1"])


def test_try_names_the_file_and_the_fault(site, hss):
    status, out, err = hss("try", site.write("sent.json", '{\n"data": ['))
    assert (status, out) == (1, "")
    assert "sent.json: The body is not valid JSON" in err
    assert "line 2" in err


def test_reroute_rewrites_a_sink_only_when_it_is_named(site, hss):
    def files():
        return [file.name for file in (site.data / "out").rglob("*.txt")]

    site.write("hss.toml", 'workers = 1\n[ngsi.files.out]\nfolder = "out"\nenable_grouping = true')
    spool(site, entity())
    site.sync("ngsi")
    write_rules(site, rule())
    assert hss("reroute")[:2] == (0, "service plant: routed again\n")
    assert (site.sql("SELECT destination FROM ngsi_history"), files()) == ([("pumps",)], ["pump1_Pump.txt"])
    assert "The sinks are: out" in hss("reroute", "--sink", "uot")[2]
    assert hss("reroute", "--sink", "out")[0] == 0
    assert files() == ["pumps.txt"]
    site.write("ngsi/grouping_rules.conf", "{")
    assert "Mend the rules first" in hss("reroute")[2]


def test_import_config_gives_settings_that_load_and_lists_the_rest(site, hss):
    site.write("hss.toml", "settle_seconds = 1")
    file = site.write("agent.conf", AGENT.replace("\n", "\r\n"))
    status, out, err = hss("import-config", file, "--write")
    database = {"host": "db.example.org", "port": 5433, "database": 'zähler"', "sslmode": "require"}
    layout = {"enable_grouping": True, "data_model": "dm-by-entity-type", "attr_persistence": "column"}
    expected = {
        "port": 5051,
        "default_service": "city",
        "host": "127.0.0.1",
        "allow_from": ["127.0.0.1"],
        "postgresql": {"pg-sink": {**database, **layout}},
        "files": {"hdfs-sink": {"folder": "ngsi/hdfs-sink", "file_format": "csv-row"}},
    }
    assert (status, tomllib.loads(out)) == (0, {"ngsi": expected})
    for word in (
        "NGSIMongoSink",
        "sinks.unused",
        "last_data_mode",
        "batch_size",
        "loginTimeout",
        "no_slash",
        "oauth2_token",
        "channels.main",
        "/opt/conf/rules.conf",
    ):
        assert word in err
    assert "hunter2" not in out + err
    assert "HSS_NGSI_POSTGRESQL_PG_SINK_PASSWORD" in err
    site.variables["HSS_NGSI_POSTGRESQL_PG_SINK_PASSWORD"] = "secret"
    assert site.settings.section(NgsiSettings).postgresql["pg-sink"].password.get_secret_value() == "secret"
    assert site.settings.document["settle_seconds"] == 1
    assert "already" in hss("import-config", file, "--write")[2]
    assert "no Cygnus agent file" in hss("import-config", site.data / "hss.toml")[2]


def test_two_escapes_may_make_one_character_and_half_of_one_is_replaced():
    sink = "a.sinks.pg.type = com.telefonica.iot.cygnus.sinks.NGSIPostgreSQLSink\n"
    text = "a.sinks = pg\n" + sink + r"a.sinks.pg.postgresql_database = \ud83d\ude00\ud800x"
    assert tomllib.loads(convert_agent(text).toml())["ngsi"]["postgresql"]["pg"]["database"] == "😀\ufffdx"
