"""A data folder that the first release wrote, opened elsewhere and without its inputs.

`first_release/history.py` tells what happened in it. The expected values follow from that, apart from the
numbers that the release chose, which it wrote down in `record.json`.
"""

import csv
import io
import json
import shutil
import tarfile
from pathlib import Path

import pytest

from hss_assets.cli.doctor import diagnose
from hss_assets.cli.main import main
from hss_assets.flows import all_stores
from hss_assets.operations.backup import back_up, damage_in
from hss_assets_tests.support.http import client_for
from hss_assets_tests.support.site import Site

ARCHIVE = Path(__file__).with_name("first_release") / "data.tar.xz"
KWH = {
    "main": 10 + 25 + 35,  # a corrected file, and a later one that corrects it again
    "annex": 1 + 2 + 3 + 4,  # a rolling file
    "hall": 7,  # its second version was withdrawn, as were the meters "ghost" and "trial"
    "roof": 1.5 + 2.5,  # by the collector's settings
    "kiosk": 5,  # over HTTP
    "lab": 108 - 100,  # a register, from notifications
}


class Upgraded(Site):
    def __init__(self, folder, has_derived):
        with tarfile.open(ARCHIVE) as tar:
            tar.extractall(folder, filter="data")
        super().__init__(folder / "data")
        self.has_derived, self.inputs = has_derived, folder / "inputs"
        self.record = json.loads((folder / "record.json").read_text())
        self.variables["HSS_WORKERS"] = "1"
        if not has_derived:
            shutil.rmtree(self.settings.derived)
        self.faults = [finding.text for finding in diagnose(self.settings) if finding.state == "fault"]
        self.errors = {key: error for key, error in self.sync().items() if error}

    def answer(self, view):
        return sorted(map(list, self.sql(self.record["questions"][view])), key=str)

    def recorded(self, view):
        return sorted(self.record["answers"][view], key=str)

    def heights(self):
        return dict(self.sql("SELECT object_id, zmax FROM buildings"))

    def kwh(self):
        return dict(self.sql("SELECT meter_id, sum(energy_kwh) FROM usage_hourly GROUP BY ALL"))


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(True, id="as it was left"),
        pytest.param(False, id="var/kept alone", marks=pytest.mark.long),
    ],
)
def upgraded(request, tmp_path_factory):
    return Upgraded(tmp_path_factory.mktemp("upgraded"), request.param)


def test_nothing_fails_but_for_the_folders_that_are_gone(upgraded, tmp_path):
    assert [text for text in (*upgraded.faults, *upgraded.errors.values()) if " is gone" not in text] == []
    back_up(upgraded.settings, tmp_path / "saved")
    assert damage_in(tmp_path / "saved", all_stores()) == []


def test_models_and_what_was_published(upgraded):
    with client_for(upgraded.settings) as client:
        listed = {each["made_for"]: each for each in client.get("/api/v1/publications").json()}
        assert {name: each["id"] for name, each in listed.items()} == upgraded.record["publications"]
        assert listed["pump-station"]["roles"] == ["staff"]
        for name in listed:
            assert client.get(f"/files/{name}/tileset.json").json()["root"]
        query = {"service": "WFS", "request": "GetCapabilities"}
        assert "FeatureType" in client.get("/ogc/wfs/pump-station", params=query).text
    if upgraded.has_derived:
        assert upgraded.answer("elements") == upgraded.recorded("elements")
        assert upgraded.sql("SELECT meter_id, feature_id FROM meter_links") == [("main", 1)]


def test_the_city(upgraded):
    assert upgraded.heights() == {"A0": 3, "W1": 7.5, "E1": 9}
    assert upgraded.answer("building_features") == upgraded.recorded("building_features")
    assert dict(upgraded.sql("SELECT object_id, round(solid_volume) FROM building_features")) == {
        name: 80 * height for name, height in upgraded.heights().items()
    }
    assert upgraded.sql("SELECT count(tabula_variant_code) FROM building_features") == [(3,)]
    assert dict(upgraded.sql("SELECT object_id, osm_id FROM building_links WHERE osm_id NOT NULL")) == {
        "W1": "101",
        "E1": "102",
    }
    assert ("a-lod2", "© Survey office") in upgraded.sql("SELECT dataset_id, credit FROM dataset_attribution")
    with client_for(upgraded.settings) as client:
        assert client.get(f"/api/v1/runs/{upgraded.record['region']}").json()["status"] == "completed"


def test_meters(upgraded, capsys):
    assert upgraded.kwh() == pytest.approx(KWH)
    assert upgraded.sql("SELECT meter_id, purpose FROM meters") == [("main", "pump")]
    # Noon in Berlin.
    assert upgraded.sql("SELECT hour(min(start_at)) FROM measurements WHERE meter_id = 'roof'") == [(10,)]
    assert main(["--data", str(upgraded.data), "usage", "--by", "meter", "--format", "csv"]) == 0
    rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert {row["meter_id"]: float(row["energy_kwh"]) for row in rows} == pytest.approx(KWH)


def test_notifications(upgraded):
    rows = [row for row in upgraded.answer("ngsi_history") if row[2] != "waiting"]
    assert rows == upgraded.recorded("ngsi_history")
    assert dict(upgraded.sql("SELECT entity_id, destination FROM ngsi_history WHERE service = 'plant'")) == {
        "p1": "pumps",
        "p2": "later",
        "waiting": "later",
    }
    written = {
        file.stem: len(file.read_text().splitlines()) for file in upgraded.data.glob("sink/plant/**/*.txt")
    }
    assert written == {"p1_Pump": 1, "p2_Pump": 1, "waiting_Pump": 1}


@pytest.mark.long
def test_the_inputs_come_back_with_new_file_times_and_change_nothing(upgraded):
    """It alters the folder, so it comes last."""
    for file in sorted(filter(Path.is_file, upgraded.inputs.rglob("*")), reverse=True):
        upgraded.write(file.relative_to(upgraded.inputs), file)
    assert {key: error for key, error in upgraded.sync().items() if error} == {}
    for view in ("elements", "building_features"):
        assert upgraded.answer(view) == upgraded.recorded(view)
    assert (upgraded.heights(), upgraded.kwh()) == ({"A0": 3, "W1": 7.5, "E1": 9}, pytest.approx(KWH))
    withdrawn = {key for key, status in upgraded.status().items() if status.state == "withdrawn"}
    assert withdrawn >= {("bim", "scrapped"), ("city_dataset", "lod2/germany/b"), ("ngsi", "trial")}
    assert upgraded.sql("SELECT DISTINCT revision, state FROM revisions") == [(1, "built")]
