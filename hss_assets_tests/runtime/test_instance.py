"""Dagster's home, as this release and the first one write it."""

import re
import tarfile

import dagster as dg
import pytest

from hss_assets.runtime import instance as migration
from hss_assets.runtime.instance import dagster_home, open_instance
from hss_assets_tests.operations.helpers import READING
from hss_assets_tests.support.needs import ROOT

FIRST_HOME = ROOT / "hss_assets_tests/operations/first_release/dagster.tar.xz"
METERS = dg.AssetKey(["measurements", "meters"])


def test_the_source_has_two_private_imports_of_dagster():
    found = [
        (file.name, module)
        for file in sorted(ROOT.glob("hss_assets/**/*.py"))
        for module in re.findall(r"dagster\w*\._(?!_)[\w.]+", file.read_text())
    ]
    # `operations/test_housekeeping.py` tests what each is for.
    assert found == [
        ("retention.py", "dagster._core.scheduler.instigation"),
        ("retention.py", "dagster._core.storage.event_log.schema"),
    ]


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_the_first_releases_history_stays_and_goes_on(site, monkeypatch, is_cut_short):
    def move_all_but_the_index(database, target, move=migration._move):
        if target.name == "index.db":
            raise KeyboardInterrupt
        move(database, target)

    with tarfile.open(FIRST_HOME) as tar:
        tar.extractall(dagster_home(site.settings), filter="data")
    if is_cut_short:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(migration, "_move", move_all_but_the_index)
            open_instance(site.settings)

    with open_instance(site.settings) as instance:
        assert "hss_assets." not in instance.info_str()
        runs = instance.get_runs(ascending=True)
        assert [run.job_name for run in runs if run.is_success] == [
            "measurements",
            "measurements_usage",
            "site",
        ]
        for run in runs:
            kinds = [event.dagster_event_type for event in instance.all_logs(run.run_id)]
            assert kinds.count(dg.DagsterEventType.RUN_SUCCESS) == 1
        assert instance.get_dynamic_partitions("measurements") == ["old"]
        assert instance.get_latest_materialization_event(METERS).run_id == runs[0].run_id
        check = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(METERS, "parents_known"))
        assert check.run_id == runs[0].run_id
        assert [(s.instigator_name, s.is_running) for s in instance.all_instigator_state()] == [
            ("city_sensor", False)
        ]

        site.write("measurements/old/a.csv", READING)
        assert not any(site.sync("measurements").values())
        built = instance.fetch_materializations(METERS, limit=9).records
        assert [record.run_id == runs[0].run_id for record in built] == [False, True]
