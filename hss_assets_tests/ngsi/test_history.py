import json
import shutil

import pytest

from hss_assets.definitions import build_definitions
from hss_assets.ngsi.receive import raw_table
from hss_assets.ngsi.receive.raw_table import RawSnapshot, empty_spool
from hss_assets.ngsi.receive.spool import Spool
from hss_assets.ngsi.settings import history_path
from hss_assets.reconcile.withdrawal import plan_withdrawal, withdraw
from hss_assets.runtime.runs import PARTITION_TAG
from hss_assets.storage.tables.delta import Writer
from hss_assets_tests.ngsi.samples import entity, route, rule, spool, write_rules


def values(site):
    return [int(value) for (value,) in site.sql("SELECT attr_value FROM ngsi_history ORDER BY notification")]


def destinations(site):
    return site.sql("SELECT service, destination FROM ngsi_history ORDER BY notification")


def test_the_view_is_there_before_any_notification(site):
    assert site.sql("SELECT routed_service_path, observed_at FROM ngsi_history") == []
    assert site.sync("ngsi") == {}


@pytest.mark.parametrize(("owner", "step"), [(Spool, "release"), (Writer, "swap_files")])
@pytest.mark.parametrize("calls_before", [0, 1])
def test_a_run_that_dies_around_a_commit_loses_and_repeats_nothing(
    site, monkeypatch, owner, step, calls_before
):
    monkeypatch.setattr(raw_table, "_FILE_ROWS", 2)
    spool(site, *(entity(flow=n) for n in range(5)))
    original, calls = getattr(owner, step), []

    def dying(*arguments, **options):
        calls.append(step)
        if len(calls) > calls_before:
            raise KeyboardInterrupt
        return original(*arguments, **options)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(owner, step, dying)
        route(site)
    route(site)
    assert route(site).notifications == 0
    assert values(site) == [0, 1, 2, 3, 4]
    assert Spool(site.settings).read(0, 2**62, 10, 10) == []


def test_a_long_backlog_is_shared_between_processes(site, monkeypatch):
    monkeypatch.setattr(raw_table, "_FILE_ROWS", 3)
    monkeypatch.setattr(raw_table, "_ROWS_WORTH_A_PROCESS", 3)
    site.variables["HSS_WORKERS"] = "2"
    spool(site, *(entity(flow=n) for n in range(10)))
    assert route(site).destinations == {"plant /hall pump1_Pump": 10}
    assert len(RawSnapshot(site.settings).split(0, 2)) == 2
    assert values(site) == list(range(10))


def test_equal_notifications_are_both_kept(site):
    spool(site, entity(), entity())
    assert route(site).total_rows == 2


def test_small_files_are_compacted_in_order(site):
    for number in range(30):
        spool(site, entity(flow=number))
        update = route(site)
    raw = RawSnapshot(site.settings)
    kept = [
        json.loads(each.body)["data"][0]["flow"]["value"]
        for batch in raw.batches(0, raw.last_number)
        for each in batch
    ]
    assert values(site) == kept == list(range(30))
    assert update.files < 10
    assert len(raw_table.raw_table(site.settings).snapshot().file_uris()) < 10
    assert site.sql("SELECT count(DISTINCT routed_at) FROM ngsi_history") == [(30,)]


def test_a_reroute_redoes_one_service_by_the_rules_of_today(site):
    for service in ("plant", "it's/../NULL %41"):
        spool(site, entity(), service=service)
        route(site, service)
    write_rules(site, rule())
    assert route(site).notifications == 0
    route(site, service, reroute=True)
    spool(site, entity(), service=service)
    route(site, service)
    assert destinations(site) == [("plant", "pump1_Pump"), (service, "pumps"), (service, "pumps")]


def test_a_reroute_that_drops_every_row_can_be_undone(site):
    spool(site, entity())
    route(site)
    file = site.write("ngsi/content_mappings.conf", '{"contentMappings": [{"drop": true}]}')
    assert route(site, reroute=True).total_rows == 0
    file.unlink()
    assert route(site, reroute=True).total_rows == 1


def test_sync_builds_each_service_and_rebuilds_a_deleted_history_as_it_was(site):
    write_rules(site, rule())
    spool(site, entity(), service="a")
    write_rules(site, rule(destination="later"))
    spool(site, entity(), service="b, ü")
    both = {("ngsi", "a"): None, ("ngsi", "b, ü"): None}
    assert site.sync("ngsi") == both
    assert site.sync("ngsi") == {}
    shutil.rmtree(history_path(site.settings))
    assert site.sync("ngsi") == both
    assert destinations(site) == [("a", "pumps"), ("b, ü", "later")]


def test_a_withdrawn_service_comes_back_with_its_next_notification(site):
    spool(site, entity(flow=1))
    site.sync("ngsi")
    stages = site.stages("ngsi")
    [step] = plan_withdrawal(stages, stages[0], "plant", None)
    withdraw(step)
    assert (site.sync("ngsi"), values(site)) == ({}, [])
    spool(site, entity(flow=2))
    site.sync("ngsi")
    assert values(site) == [2]


def test_a_run_by_hand_reroutes_and_the_checks_speak_of_the_rules(site):
    import dagster as dg

    spool(site, entity())
    route(site)
    write_rules(site, rule(path="no-slash"), rule())
    site.write("ngsi/name_mappings.conf", "{broken")
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("ngsi", ["plant"])
        job = build_definitions(site.settings).resolve_job_def("ngsi")
        result = job.execute_in_process(instance=instance, tags={PARTITION_TAG: "plant"})
    checks = {each.check_name: each for each in result.get_asset_check_evaluations()}
    assert {name: each.passed for name, each in checks.items()} == {
        "rule_files_load": False,
        "rules_are_sound": False,
        "rules_apply": True,
    }
    assert "name_mappings.conf: line 1" in checks["rule_files_load"].description
    assert destinations(site) == [("plant", "pumps")]


def test_the_spool_is_emptied_for_every_service_at_once(site):
    spool(site, entity(), service="a")
    spool(site, entity(), service="b")
    assert (empty_spool(site.settings), empty_spool(site.settings)) == (2, 0)
