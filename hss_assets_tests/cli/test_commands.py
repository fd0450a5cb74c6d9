import csv
import io
import json
import signal
import subprocess
import sys
import tomllib

import pytest
import yaml

from hss_assets.cli.main import main
from hss_assets.demo.buildings import pump_plant
from hss_assets.reconcile.attempt import Attempt
from hss_assets.runtime.instance import instance_config
from hss_assets_tests.support.needs import ROOT


@pytest.fixture
def hss(site, capfd, monkeypatch):
    monkeypatch.setenv("HSS_SETTLE_SECONDS", "0")
    monkeypatch.setenv("HSS_WORKERS", "1")

    def run(*arguments):
        status = main(["--data", str(site.data), *arguments])
        return status, *capfd.readouterr()

    return run


def test_an_empty_data_folder_has_nothing_to_do(hss):
    assert hss("sync", "--json")[:2] == (0, '{"runs": []}\n')
    assert hss("status", "--json")[:2] == (0, '{"partitions": []}\n')
    assert hss("sql", "SELECT * FROM elements", "--format", "json")[:2] == (0, "[]\n")


def test_a_data_folder_that_is_not_there_is_an_error(site, hss):
    site.data.rmdir()
    status, _, error = hss("sync")
    assert (status, "hss init" in error, site.data.exists()) == (1, True, False)


def test_sync_reports_each_run_and_keeps_reporting_a_failure(site, hss):
    pump_plant().write(site.data / "inbox/good/plant.ifc")
    site.write("inbox/bad/cut.ifc", "ISO-10303-21;\nHEADER;")
    planned = json.loads(hss("sync", "--dry-run", "--json")[1])["runs"]
    assert [(run["partition"], run["status"]) for run in planned] == [("bad", "planned"), ("good", "planned")]
    assert not (site.data / "outbox").exists()

    done = site.hss("sync", "--json")
    bad, *others = json.loads(done.stdout)["runs"]
    assert (done.returncode, bad["status"], "cut.ifc" in bad["error"]) == (1, "failure", True)
    assert others == [
        {"flow": flow, "partition": "good", "status": "success", "error": None} for flow in ("bim", "publish")
    ]
    status, output, _ = hss("sync", "--json")
    assert (status, json.loads(output)["runs"]) == (1, [bad])
    states = [
        (p["flow"], p["partition"], p["state"]) for p in json.loads(hss("status", "--json")[1])["partitions"]
    ]
    assert states == [("bim", "bad", "failed"), ("bim", "good", "fresh"), ("publish", "good", "fresh")]
    assert "cut.ifc" in hss("status")[1]


def test_a_model_in_no_group_is_pointed_out(site):
    site.write("inbox/Hall.IFC", "")
    site.write("inbox/README.md", "")
    done = site.hss("sync")
    assert (done.returncode, done.stderr.count("is in no group"), "Hall.IFC" in done.stderr) == (0, 1, True)


def test_a_port_out_of_range_is_a_mistake_in_the_command_line(hss):
    with pytest.raises(SystemExit, match="2"):
        hss("up", "--dagster-port", "99999")


def test_the_version_is_told_and_so_is_where_the_data_folder_goes(site):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert site.hss("--version").stdout == f"hss {project['version']}\n"
    assert "--data goes before the command" in site.hss("status", "--data", "data").stderr


def test_ctrl_c_ends_the_whole_sync(site, hss, monkeypatch):
    for group in "ab":
        site.write(f"inbox/{group}/model.ifc", "")
    monkeypatch.setattr(Attempt, "once", lambda *_: signal.raise_signal(signal.SIGINT))
    assert hss("sync")[0] == 130
    assert [status.state for status in site.status("bim").values()] == ["failed", "waiting"]


def test_withdraw_asks_first_and_takes_the_publication_along(site, hss, monkeypatch):
    pump_plant().write(site.data / "inbox/plant/plant.ifc")
    assert hss("sync")[0] == 0
    monkeypatch.setattr(sys, "stdin", io.StringIO("\ny\n"))
    status, listed, _ = hss("withdraw", "bim", "plant")
    assert (status, "plant.zip" in listed, "publication" in listed.lower()) == (1, True, True)
    assert (site.data / "outbox/plant.zip").exists()
    assert hss("withdraw", "bim", "plant")[0] == 0
    (site.data / "inbox/plant/plant.ifc").touch()
    assert hss("sync")[0] == 0
    assert (list((site.data / "outbox").iterdir()), site.sql("FROM elements")) == ([], [])
    assert "nothing to withdraw" in hss("withdraw", "bim", "typo")[2]


def test_sql_writes_every_type_as_json(hss):
    query = (
        "SELECT 1 a, 2 a, 1.50 d, 'nan'::DOUBLE n, TIMESTAMPTZ '2024-01-02 04:00+01' t, "
        "[{'k': DATE '2024-01-02'}] l, "
        "'POINT (1 2)'::GEOMETRY g, 'ab'::BLOB b"
    )
    assert json.loads(hss("sql", query, "--format", "json")[1]) == [
        {"a": 1, "a_2": 2, "d": 1.5, "n": None, "t": "2024-01-02T03:00:00+00:00"}
        | {"l": [{"k": "2024-01-02"}], "g": "POINT (1 2)", "b": "YWI="}
    ]


def test_text_stays_text_in_a_spreadsheet_and_on_a_terminal(hss):
    query = "SELECT '=1+1' a, '-2.5' b, -3 c, 'x,\"y\"' d, chr(27) || '[2J' e"
    rows = list(csv.reader(io.StringIO(hss("sql", query, "--format", "csv")[1])))
    assert rows[1][:4] == ["'=1+1", "-2.5", "-3", 'x,"y"']
    assert "\x1b" not in hss("sql", query)[1]


def test_sql_lists_its_views_and_explains_a_mistake(hss):
    names = hss("sql", "show tables;", "--format", "csv")[1].split()
    assert "elements" in names
    assert not any(name.startswith("_") for name in names)
    status, _, error = hss("sql", "SELECT nome FROM elements")
    assert (status, "nome" in error, "Traceback" in error) == (1, True, False)


def test_an_idle_sync_loads_no_heavy_library(site):
    script = "import sys; from hss_assets.cli.main import main; main(['sync']); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], env=site.environment, capture_output=True, text=True, check=True
    )
    assert {"dagster", "polars", "numpy", "pyarrow", "duckdb", "fastapi"} & set(done.stdout.split()) == set()


def test_dagster_dev_gets_the_configuration_that_hss_writes():
    assert yaml.safe_load((ROOT / "dagster.yaml").read_text()) == instance_config(2)
