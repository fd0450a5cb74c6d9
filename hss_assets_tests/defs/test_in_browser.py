"""Dagster's UI on the demo, in Chromium. The tests share it, and follow one another."""

import shutil

import dagster as dg
import pytest

from hss_assets.reconcile.asset_graph import GRAPH
from hss_assets.runtime.instance import open_instance
from hss_assets.runtime.runs import PARTITION_TAG
from hss_assets_tests.support.browser import chromium
from hss_assets_tests.support.daemon import hss_up
from hss_assets_tests.support.dagster_ui import assert_marks_agree_with_status
from hss_assets_tests.support.waiting import until

pytestmark = pytest.mark.long

BACKFILLS = "{ partitionBackfillsOrError { ... on PartitionBackfills { results { id status } } } }"


class Ui:
    def __init__(self, up, instance, page):
        self.up, self.instance, self.page = up, instance, page

    def click(self, path, button):
        self.page.goto(self.up.ui_url + path)
        self.page.get_by_role("button", name=button).first.click()

    def launch_backfill(self):
        """Returns its runs, once it has succeeded."""

        def ended():
            return [b for b in self.up.ask(BACKFILLS)["results"] if b["status"] != "REQUESTED"]

        before = len(ended())
        self.page.get_by_role("dialog").get_by_role("button", name="Launch backfill").click()
        until(lambda: len(self.up.ask(BACKFILLS)["results"]) > before, "the launch")
        # An open page keeps asking, which slows the runs.
        self.page.goto("about:blank")
        until(lambda: len(ended()) > before, "the backfill", seconds=500, pause=2)
        latest = ended()[0]
        assert latest["status"] == "COMPLETED_SUCCESS", self.up.log.read_text()
        return self.instance.get_runs(dg.RunsFilter(tags={"dagster/backfill": latest["id"]}))


@pytest.fixture(scope="module")
def ui(demo):
    demo.write("inbox/office/scan.e57", "")
    demo.write("inbox/broken/model.ifc", "not a model")
    assert [key for key, error in demo.sync().items() if error] == [("bim", "broken")]
    shutil.rmtree(demo.data / "inbox/broken")
    (demo.data / "inbox/empty").mkdir()
    with hss_up(demo) as up, open_instance(demo.settings) as instance, chromium() as browser:
        until(lambda: "broken" not in instance.get_dynamic_partitions("bim"), "the partition to go")
        page = browser.new_page(viewport={"width": 1500, "height": 900})
        page.set_default_timeout(180_000)
        yield Ui(up, instance, page)


def test_execute_all_runs_an_assets_checks_over_its_partitions(ui):
    ui.click("/assets/bim/inbox_group?view=checks", "Execute all")
    launched = dg.RunsFilter(job_name="__ASSET_JOB")
    (run,) = until(
        lambda: [r for r in ui.instance.get_runs(launched) if r.is_finished], "the checks", pause=1
    )
    assert run.is_success, ui.up.log.read_text()
    events = ui.instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    found = {(check := e.dagster_event.event_specific_data).check_name: check.description for e in events}
    assert found.pop("formats").startswith("office: scan.e57")
    assert found == dict.fromkeys(("duplicates", "requirements", "rollback", "no_loose_files"))


def test_a_backfill_of_one_flow(ui):
    ui.click("/locations/hss/asset-groups/bim", "Materialize all")
    ui.page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
    assert sorted(run.tags[PARTITION_TAG] for run in ui.launch_backfill()) == ["office", "pump-station"]


def test_materialize_all_builds_every_partition_after_a_broken_group_is_deleted(ui, demo):
    offered = {
        (key, name) for job in GRAPH for key in GRAPH[job] for name in ui.instance.get_dynamic_partitions(job)
    }
    ui.click("/asset-groups", "Materialize all")
    runs = ui.launch_backfill()
    assert {
        (key.to_user_string(), r.tags[PARTITION_TAG]) for r in runs for key in r.asset_selection
    } == offered
    busy = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
    )
    until(
        lambda: {s.state for s in demo.status().values()} == {"fresh"} and not ui.instance.get_runs(busy),
        "rest",
        pause=1,
    )
    assert_marks_agree_with_status(demo, up=ui.up)
