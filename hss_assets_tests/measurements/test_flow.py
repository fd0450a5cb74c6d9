"""The flow through Dagster and its commands."""

import io
import json
import shutil

import dagster as dg
import pytest

from hss_assets.cli.main import main
from hss_assets.demo import meters as demo
from hss_assets.measurements.store.index import rows_folder, usage_folder
from hss_assets.operations import webhook
from hss_assets.runtime.instance import open_instance
from hss_assets_tests.measurements.collecting import collect, deliver, meter, row
from hss_assets_tests.support.cases import ChangeCases
from hss_assets_tests.support.http import client_for


class TestChanges(ChangeCases):
    flow = stage = "measurements"

    def put(self, site, name, version):
        return deliver(site, f"{name}/a.csv", row(kwh=" AB".index(version)))

    def shown(self, site, name):
        ((kwh,),) = site.sql("select sum(energy_kwh) from usage_daily")
        return " AB"[round(kwh)]

    def delete_output(self, site, name):
        shutil.rmtree(rows_folder(site.settings))
        next(usage_folder(site.settings).glob("kind=energy/*/*.parquet")).unlink()

    def test_a_new_timestamp_or_a_removed_file_rebuilds_no_month(self, site):
        file = self.show(site, "A")
        for change in (file.touch, file.unlink):
            change()
            assert site.sync(self.flow) == {("measurements", self.name): None}
        assert self.shown(site, self.name) == "A"


@pytest.fixture
def hss(site, capsys, monkeypatch):
    def run(*arguments):
        monkeypatch.setenv("HSS_SETTLE_SECONDS", "0")
        status = main(["--data", str(site.data), *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


def test_a_file_that_cannot_be_read_is_named_and_holds_nothing_back(site):
    deliver(site, "c/good.csv", row(kwh=1))
    site.write("measurements/c/notes.txt", "Read on Mondays.")
    bad = site.write("measurements/c/bad.csv", "nothing,of,use\n")
    results = site.sync("measurements")
    assert results.pop(("measurements", "c")).startswith("bad.csv cannot be read: no header has")
    assert (results, site.sql("select energy_kwh from usage_daily")) == (
        {("measurements_usage", "2024-01"): None},
        [(1,)],
    )
    bad.unlink()
    assert site.sync("measurements") == {("measurements", "c"): None}


def test_the_checks_report_what_they_find(site, history_on_disk):
    naive = row("2024-01-10T12:30", kwh=1) | {"startAt": "2024-01-10 12:30"}
    deliver(
        site, "c/a.csv", row(kwh=1), naive, row(meter="n", kwh="x"), row("2024-01-01", meter="old", kwh=1)
    )
    deliver(site, "c/meters.csv", meter("m", provider="ACME", parent="nobody"))
    deliver(site, "c/r.csv", *(row(f"2024-01-10T1{n}", 0, "r", register_kwh=90 - n) for n in (1, 2)))
    site.write("measurements/c/scan.pdf", "")
    assert set(site.sync("measurements").values()) == {None}
    with open_instance(site.settings) as instance:
        events = [
            e
            for run in instance.get_runs()
            for e in instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        ]
    found = {(check := e.dagster_event.event_specific_data).check_name: check.description for e in events}
    expected = {
        "files_known": "scan.pdf",
        "rows_accepted": "1 of 7 rows (14.3%)",
        "nothing_assumed": "time_zone",
        "providers_agree": "ACME",
        "parents_known": "nobody",
        "no_overlaps": "do not add up",
        "registers_continue": "from 89 to 88",
        "no_silent_meters": "Meter old",
    }
    assert {name: text for name, text in expected.items() if text in (found[name] or "")} == expected


def test_withdraw_undoes_one_file_until_its_content_changes(site, hss):
    deliver(site, "c/a.csv", row(kwh=1))
    deliver(site, "c/b.csv", row(kwh=2))
    collect(site)
    status, out, _ = hss("withdraw", "measurements", "c", "--file", "b.csv", "--yes")
    assert (status, "b.csv" in out) == (0, True)
    assert set(site.sync("measurements").values()) == {None}
    assert site.sql("select energy_kwh from usage_daily") == [(1,)]
    assert hss("withdraw", "measurements", "c", "--file", "b.csv", "--yes")[0] == 1


def test_try_shows_rows_and_stores_nothing(site, hss):
    file = deliver(site, "c/a.csv", row(kwh=1, Site="x"), row(kwh=1, Site="x"), row(meter="", kwh=2))
    status, out, err = hss("collector", "try", "c", file, "--format", "json")
    (shown,) = json.loads(out)
    assert (status, shown["start_at"], shown["kwh"], shown["site"]) == (
        0,
        "2024-01-10T12:00:00+00:00",
        1,
        "x",
    )
    assert "line 4: meterId is empty" in err and "1 measurements, 1 rejected, 1 repeated" in err
    assert hss("collector", "try", "c", site.data / "absent.csv")[0] == 1
    assert not site.settings.var.exists()


def test_the_demo_has_a_month_of_clean_readings(site, hss):
    demo.write(site.data)
    loaded = collect(site)["demo"]
    assert (loaded.rejected, loaded.warnings, loaded.unreadable) == (0, [], [])
    report = json.loads(hss("usage", "--by", "month,meter", "--format", "json")[1])
    assert {(r["period_start"][:7], r["coverage"]) for r in report["rows"]} == {("2025-04", 1)}
    kwh = {r["meter_id"]: r["energy_kwh"] for r in report["rows"]}
    assert 0 < kwh["P-101"] + kwh["P-102"] + kwh["P-103"] < kwh["pump-house"]
    assert site.sql("select count(*) from meters") == [(len(kwh),)]
    assert "Totals, with each sub-meter counted once" in hss("usage", "--by", "location:area")[1]


def test_a_stalled_copy_is_held_until_it_is_accepted(site, hss, monkeypatch):
    def total():
        return site.sql("select sum(energy_kwh) from usage_daily")[0][0]

    rows = [row(f"2024-01-{n:02}", kwh=1) for n in range(1, 31)]
    deliver(site, "c/a.csv", *rows)
    collect(site)
    assert "holds no change" in hss("accept", "measurements", "c")[2]
    deliver(site, "c/a.csv", *rows[:10])
    deliver(site, "c/b.csv", row(meter="other", kwh=100))
    for _ in range(2):
        status, out, _ = hss("sync", "--json")
        run = json.loads(out)["runs"][0]
        assert (status, run["status"], "would remove 20 rows" in run["error"], total()) == (
            1,
            "held",
            True,
            130,
        )
    assert json.loads(hss("status", "--json")[1])["partitions"][0]["state"] == "held"
    assert "failed or are held in c" in hss("usage")[1]
    told = []
    monkeypatch.setattr(webhook, "call", lambda settings, text, failures: told.append(text))
    site.variables["HSS_ALERTS_WEBHOOK_URL"] = "http://127.0.0.1:1/"
    site.sync("measurements")
    assert told == [f"hss: measurements c held: {run['error']}"]
    with client_for(site.settings) as client:
        assert f'hss_partition_held{{flow="measurements",loss="{run["error"]}"' in client.get("/metrics").text

    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert (hss("accept", "measurements", "c")[:2], total()) == ((1, run["error"] + "\n"), 130)
    assert (hss("accept", "measurements", "c", "--yes")[0], total()) == (0, 110)
    shutil.rmtree(site.settings.derived)
    assert (hss("sync")[0], total()) == (0, 110)
