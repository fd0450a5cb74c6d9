"""POST /api/v1/measurements and /meters, and GET /api/v1/usage."""

import gzip
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from hss_assets.measurements.http_deliveries import MAX_BODY_BYTES
from hss_assets_tests.measurements.collecting import collect, deliver, meter, row, table, withdraw
from hss_assets_tests.support.http import client_for

ROUTE = "/api/v1/measurements"


@pytest.fixture
def client(site):
    with client_for(site.settings) as client:
        yield client


def watts(site):
    collect(site, usage=False)
    return [value for (value,) in site.sql("select value from measurement_values order by 1")]


def test_csv_json_and_json_lines_are_counted_and_stored(site, client):
    def rows(name):
        return [
            row(meter=name, watts=1),
            row(meter=name, event="x", watts="high"),
            row(meter=name, event="y", watts=2),
        ]

    bodies = [
        (table(*rows("csv")), 3),
        (json.dumps(rows("json")), 2),
        ("\n".join(map(json.dumps, rows("lines"))), 2),
        (gzip.compress(table(*rows("gzip")).encode()), 3),
    ]
    for body, line in bodies:
        reply = client.post(ROUTE, content=body).raise_for_status().json()
        assert (reply["accepted"], reply["rejected_count"], reply["rejected"][0]["line"]) == (2, 1, line)
        assert "'high' is not a number" in reply["rejected"][0]["reason"]
    assert client.post("/api/v1/meters", json=meter("csv", location="hall")).json()["accepted"] == 1
    assert watts(site) == [1] * 4 + [2] * 4
    assert site.sql("select count(*) from rejected_rows") == [(4,)]
    assert site.sql("select distinct meter_id from measurements where location = 'hall'") == [("csv",)]


def test_sending_it_again_changes_nothing_unless_the_key_is_new(site, client):
    first, correction = table(row(watts=1)), table(row(watts=2))
    assert [client.post(ROUTE, content=body).json()["duplicate"] for body in (first, correction)] == [
        False
    ] * 2
    assert watts(site) == [2]
    again = client.post(ROUTE, content=first).json()
    assert (again["accepted"], again["duplicate"]) == (1, True)
    assert "later ones still win" in again["warnings"][0]
    assert client.post(ROUTE, content=correction).json()["warnings"] == []
    assert site.status("measurements")["measurements", "http"].state == "fresh"
    reply = client.post(ROUTE, content=first, headers={"Idempotency-Key": "revert"}).json()
    assert watts(site) == [1]
    withdraw(site, "http", reply["source_file"])
    assert watts(site) == [2]


def test_a_collectors_transform_applies_to_what_is_posted_to_it(site, client):
    site.write(
        "hss.toml", '[measurements.collectors.c]\nstart = "{t}"\nduration = "1h"\nvalues = [{column = "kW"}]'
    )
    assert client.post(f"{ROUTE}?collector=c", content="t;kW\n2024-01-01;0,5\n").json()["accepted"] == 1
    assert watts(site) == [500]


def test_what_cannot_be_read_is_refused_and_not_kept(site, client):
    bomb = gzip.compress(bytes(MAX_BODY_BYTES + 1), 1)
    refusals = [
        (client.post(ROUTE, content=""), 400, "empty"),
        (client.post(ROUTE, content="[{"), 400, "not JSON"),
        (client.post(ROUTE, content="a,b\n1,2\n"), 400, "providerId"),
        (client.post(ROUTE, content=table(meter("m"))), 400, "/api/v1/meters"),
        (client.post(f"{ROUTE}?collector=../x", content=table(row())), 404, "no collector"),
        (client.post(ROUTE, files={"file": table(row())}), 415, "--data-binary"),
        (client.post(ROUTE, content=bomb), 413, "in parts"),
    ]
    for reply, status, cause in refusals:
        assert (reply.status_code, cause in reply.text) == (status, True), reply.text
    assert site.status("measurements") == {}


def test_every_acknowledged_request_survives_kill_9(site):
    with subprocess.Popen(
        site.command("serve", "--port", 0), env=site.environment, stdout=subprocess.PIPE
    ) as server:
        try:
            url = server.stdout.readline().split()[-1].decode()
            with httpx.Client(base_url=url, timeout=180) as client, ThreadPoolExecutor(4) as pool:
                replies = list(
                    pool.map(lambda n: client.post(ROUTE, json=row(meter=f"m{n}", watts=n)), range(12))
                )
        finally:
            server.kill()
    assert [reply.status_code for reply in replies] == [200] * 12
    assert watts(site) == list(range(12))


def test_usage_as_json_and_csv(site, client):
    deliver(site, "c/a.csv", row("2024-01-10T23:00", meter="=cmd()", kwh=2), row(meter="b'; --", kwh=3))
    collect(site)
    query = {"by": ["day", "meter"], "time_zone": "Europe/Berlin", "from": "2024-01", "meter": "=cmd()"}
    (line,) = client.get("/api/v1/usage", params=query).json()["rows"]
    assert (line["period_start"], line["meter_id"], line["energy_kwh"]) == (
        "2024-01-11T00:00:00+01:00",
        "=cmd()",
        2,
    )
    header, cells = client.get("/api/v1/usage", params={**query, "format": "csv"}).text.splitlines()
    assert header.startswith("period_start,meter_id,carrier,direction,energy_kwh,carbon_kg,")
    assert cells.startswith("2024-01-11T00:00:00+01:00,'=cmd(),electricity,import,2.0,,")
    assert client.get("/api/v1/usage", params={"measure": "x' OR 1=1 --"}).json()["rows"] == []
    assert client.get("/api/v1/usage?by=fortnight").status_code == 400
    assert client.get("/api/v1/usage?metre=b").status_code in (400, 422)


def test_a_body_that_cannot_be_stored_is_to_be_sent_again(site, client):
    in_the_way = site.write("var/kept/measurements", "")
    reply = client.post(ROUTE, content=table(row(watts=1)))
    assert (reply.status_code, "Send it again" in reply.text) == (503, True)
    in_the_way.unlink()
    assert client.post(ROUTE, content=table(row(watts=1))).status_code == 200
