import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from hss_assets.errors import OutageError
from hss_assets.ngsi.sinks.delivery import deliver
from hss_assets.ngsi.sinks.postgres import PostgresSink
from hss_assets_tests.ngsi import samples
from hss_assets_tests.ngsi.samples import RECEIVED, RECEIVED_MS, entity, rule, spool, store, write_rules


class Database:
    def __init__(self, site, server):
        self.site, self.server, self.name = site, server, server.create_database()
        self.configure()

    def configure(self, more="", **options):
        options = {"host": self.server.host, "port": self.server.port, "database": self.name, **options}
        lines = [f"{key} = {json.dumps(value)}" for key, value in options.items()]
        self.site.write("hss.toml", "\n".join(["[ngsi.postgresql.db]", *lines, more]))

    def deliver(self, reroute=False):
        return deliver(self.site.settings, "db", None, reroute=reroute)

    def sql(self, query):
        with closing(self.server.connect(self.name)) as connection, connection.cursor() as cursor:
            cursor.execute(query)
            return cursor.fetchall() if cursor.description else None

    def tables(self):
        own = "('hss', 'pg_catalog', 'information_schema')"
        return sorted(self.sql(f"SELECT schemaname, tablename FROM pg_tables WHERE schemaname NOT IN {own}"))

    def values(self, table):
        return sorted(int(value) for (value,) in self.sql(f"SELECT attrvalue FROM {table}"))


@pytest.fixture
def db(site, postgres):
    yield Database(site, postgres)
    postgres.start()


def test_the_row_layout_keeps_notified_names_in_a_routed_table(site, db):
    db.configure(enable_name_mappings=True)
    write_rules(site, rule())
    renames = {
        "newEntityId": "P1",
        "attributeMappings": [{"originalAttributeName": "flow", "newAttributeName": "rate"}],
    }
    samples.write_mappings(site, samples.mappings(renames, {"newService": "City"}))
    sent = entity(flow={"in": 1}, empty="", gone=None)
    sent["flow"]["metadata"] = {"unit": {"type": "Text", "value": "l/s"}}
    store(site, sent, {"id": "bare", "type": "Nothing"})
    db.deliver()
    assert db.tables() == [("city", "hall_p1_pump")]
    head = (RECEIVED_MS, RECEIVED, "/hall", "pump1", "Pump")
    columns = "recvTimeTs, recvTime, fiwareServicePath, entityId, entityType, "
    columns += "attrName, attrType, attrValue, attrMd"
    assert db.sql(f"SELECT {columns} FROM city.hall_p1_pump") == [
        (*head, "rate", "Number", '{"in":1}', '[{"name":"unit","type":"Text","value":"l/s"}]'),
        (*head, "empty", "Number", "", "[]"),
        (*head, "gone", "Number", None, "[]"),
    ]


@pytest.mark.parametrize("persistence", ["row", "column"])
def test_quotes_and_semicolons_stay_text_also_in_a_reroute(site, db, persistence):
    db.configure(attr_persistence=persistence)
    odd, value = "a'\"; select 1; --%s{}", "line\n\\.\n\"b\",'c';\\N\0"
    store(site, entity(odd, "T;", **{odd: value}), service="o's\";", path="/';")
    db.deliver()
    assert db.deliver(reroute=True).progress.refused == {}
    assert db.tables() == [("o_s__", "___a____select_1__--_s___t_")]
    [(row,)] = db.sql('SELECT to_json(t) FROM o_s__."___a____select_1__--_s___t_" t')
    assert (row["entityid"], row["entitytype"], row["fiwareservicepath"]) == (odd, "T;", "/';")
    assert row["attrvalue" if persistence == "row" else odd] == value.replace("\0", "\ufffd")


def test_the_column_layout_fills_a_table_that_was_made_for_cygnus(site, db):
    db.configure(attr_persistence="column", data_model="dm-by-entity-type")
    db.sql(
        "CREATE SCHEMA plant; CREATE TABLE plant.hall_pump (n serial, recvTime timestamptz,"
        " fiwareServicePath text, entityId text, entityType text, flowRate numeric(5, 1), flowRate_md json)"
    )
    store(
        site,
        entity(flowRate=1.25, alterationType="entityUpdate"),
        entity(flowRate="n/a"),
        entity(flowRate=3, added=4),
    )
    delivery = db.deliver()
    moment = datetime(2023, 11, 14, 22, 13, 20, 5000, UTC)
    query = "SELECT recvtime, flowrate::float, flowrate_md, added, added_md FROM plant.hall_pump ORDER BY 2"
    assert db.sql(query) == [(moment, 1.3, [], None, None), (moment, 3, [], "4", "[]")]
    assert delivery.progress.refused == {"plant.hall_pump: invalid input syntax for type numeric": 1}
    assert db.deliver().refusals == delivery.refusals

    samples.write_content(site, {"lookup": {"n/a": 0}})
    db.configure(attr_persistence="column", data_model="dm-by-entity-type", enable_content_mappings=True)
    assert db.deliver(reroute=True).refusals == []
    assert [row[1] for row in db.sql(query)] == [0, 1.3, 3]


def test_native_types_make_typed_columns(site, db):
    db.configure(attr_persistence="column", attr_native_types=True, attr_metadata_store=False)
    store(site, entity(flow=None), entity(flow=2, on=True, name="x"))
    db.deliver()
    head = (RECEIVED, "/hall", "pump1", "Pump")
    assert db.sql("SELECT * FROM plant.hall_pump1_pump") == [
        (*head, None, None, None),
        (*head, 2.0, True, "x"),
    ]


def test_what_postgresql_cannot_hold_is_reported_and_holds_nothing_up(site, db):
    db.configure(attr_persistence="column")
    store(
        site,
        entity("x" * 64),
        entity(Flow=1, flow=2),
        entity(xmin=1),
        entity(**{"é" * 32: 1}),
        entity(flow=7),
    )
    for service in ("pg_mine", "PG_catalog", "information_schema", "hss"):
        store(site, entity("ngsi", "progress"), service=service, path="/")
    assert sum(db.deliver().progress.refused.values()) == 8
    assert db.sql("SELECT flow FROM plant.hall_pump1_pump") == [("7",)]


def test_a_table_of_another_application_is_left_alone(site, db):
    db.sql("CREATE TABLE public.user_accounts (name text)")
    store(site, entity("user", "Accounts"), entity(flow=7), service="public", path="/")
    [refusal] = db.deliver().refusals
    assert "public.user_accounts: a table of that name exists and has no column recvtime" in refusal
    assert db.sql("SELECT count(*) FROM information_schema.columns WHERE table_name = 'user_accounts'") == [
        (1,)
    ]
    assert (db.sql("SELECT * FROM user_accounts"), db.values("pump1_pump")) == ([], [7])


@pytest.mark.parametrize(
    "guard",
    [
        "CREATE TABLE notes (at bigint REFERENCES plant.hall_pump1_pump (n)); INSERT INTO notes VALUES (1)",
        "CREATE FUNCTION keep() RETURNS trigger AS 'BEGIN RAISE ''append only''; END' LANGUAGE plpgsql;"
        "CREATE TRIGGER keep BEFORE DELETE ON plant.hall_pump1_pump FOR EACH ROW EXECUTE FUNCTION keep()",
    ],
    ids=["foreign key", "trigger"],
)
def test_a_reroute_that_may_not_delete_writes_no_second_copy(site, db, guard):
    store(site, entity(flow=1))
    db.deliver()
    db.sql(f"ALTER TABLE plant.hall_pump1_pump ADD n serial UNIQUE; {guard}")
    with pytest.raises(OutageError, match=r"plant\.hall_pump1_pump does not let hss delete"):
        db.deliver(reroute=True)
    assert db.values("plant.hall_pump1_pump") == [1]


def test_a_reroute_moves_our_rows_and_leaves_those_of_cygnus(site, db):
    db.configure(enable_grouping=True)
    store(site, entity(flow=1), entity(flow=1))
    db.deliver()
    write_rules(site, rule(destination="first"))
    store(site, entity(flow=2))
    db.deliver()
    db.sql("INSERT INTO plant.hall_pump1_pump SELECT * FROM plant.hall_pump1_pump LIMIT 1")
    db.sql(
        f"INSERT INTO plant.water_first (recvtime, entityid, attrvalue) VALUES ('{RECEIVED}', 'pump1', 99)"
    )
    write_rules(site, rule(destination="second"))
    assert db.deliver().notifications == 0
    store(site, entity(flow=3))
    for _ in range(2):
        db.deliver(reroute=True)
        assert [
            db.values(f"plant.{name}") for name in ("hall_pump1_pump", "water_first", "water_second")
        ] == [[1], [99], [1, 1, 2, 3]]


def test_start_at_leaves_out_what_cygnus_wrote(site, db):
    db.configure("start_at = 2023-11-14T23:13:21+01:00")
    store(site, entity(flow=1))
    store(site, entity(flow=2), recv_ms=RECEIVED_MS + 995)
    db.deliver()
    assert db.values("plant.hall_pump1_pump") == [2]


@pytest.mark.parametrize("reroute", [False, True])
def test_a_server_that_stops_inside_a_commit_ends_with_each_row_once(site, db, monkeypatch, reroute):
    db.configure(enable_grouping=True)
    store(site, *(entity(f"pump{n % 2}", flow=n) for n in range(12)))
    if reroute:
        db.deliver()
        write_rules(site, rule(path="/hall"))
    monkeypatch.setattr(PostgresSink, "most_targets", 2)
    copy, copies = PostgresSink._copy, []

    def stopping(*arguments):
        copy(*arguments)
        copies.append(arguments)
        if len(copies) == 5:
            db.server.stop()

    monkeypatch.setattr(PostgresSink, "_copy", stopping)
    with pytest.raises(OutageError):
        db.deliver(reroute)
    db.server.start()
    db.deliver(reroute)
    tables = {table: db.values(f"plant.{table}") for _, table in db.tables()}
    moved = {"hall_pump0_pump": [], "hall_pump1_pump": [], "hall_pumps": [*range(12)]}
    assert tables == (moved if reroute else {f"hall_pump{n}_pump": [*range(n, 12, 2)] for n in (0, 1)})


def test_a_sink_that_is_down_holds_back_no_other_and_catches_up(site, db):
    db.configure('[ngsi.files.archive]\nfolder = "archive"')
    spool(site, entity(flow=1))
    assert set(site.sync("ngsi").values()) == {None}
    db.server.stop()
    spool(site, entity(flow=2))
    results = site.sync("ngsi")
    assert f"Cannot write to postgresql://127.0.0.1:{db.server.port}" in results.pop(("ngsi_sinks", "db"))
    assert results == {("ngsi", "plant"): None, ("ngsi_sinks", "archive"): None}
    assert len((site.data / "archive/plant/hall/pump1_Pump/pump1_Pump.txt").read_text().splitlines()) == 2
    db.server.start()
    assert site.sync("ngsi") == {("ngsi_sinks", "db"): None}
    assert db.values("plant.hall_pump1_pump") == [1, 2]


def test_the_default_service_goes_where_cygnus_puts_it_and_a_reroute_moves_older_rows_there(site, db):
    db.configure(default_schema="default")
    store(site, entity(flow=1), service="default")
    db.deliver()
    # As a release that had no such setting left it.
    db.sql(
        """UPDATE hss.ngsi_progress SET progress = replace(progress, ', "default_schema": "default"', '')"""
    )
    assert "default_schema" not in db.sql("SELECT progress FROM hss.ngsi_progress")[0][0]
    db.configure()
    store(site, entity(flow=2), service="default")
    db.deliver()
    tables = '"default".hall_pump1_pump', "default_service.hall_pump1_pump"
    assert list(map(db.values, tables)) == [[1], [2]]
    db.deliver(reroute=True)
    assert list(map(db.values, tables)) == [[], [1, 2]]
