"""When a command's runs stay in its own process, and when they go side by side."""

import signal

from hss_assets.reconcile.ledger import Ledger
from hss_assets.runtime.instance import open_instance
from hss_assets.sync import running


def test_runs_that_prove_long_go_to_other_processes_and_each_is_made_once(site, monkeypatch):
    for name in "abc":
        site.write(f"inbox/{name}/model.ifc", "not a model")
    site.variables["HSS_WORKERS"] = "2"
    elsewhere = []
    spread = running._run_side_by_side
    monkeypatch.setattr(running, "_WORTH_PROCESSES_SECONDS", 0)
    monkeypatch.setattr(running, "_run_side_by_side", lambda r, n: elsewhere.extend(r) or spread(r, n))
    errors = site.sync("bim")
    assert [request.partition for request in elsewhere] == ["b", "c"]
    assert all("model.ifc" in errors["bim", name] for name in "abc")
    with open_instance(site.settings) as instance:
        assert set(instance.get_run_ids()) == {
            Ledger(site.settings, "bim", name).last().run_id for name in "abc"
        }


def test_a_background_job_can_still_be_ended_after_a_run(site):
    site.write("inbox/a/model.ifc", "not a model")
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        assert site.sync("bim")
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    finally:
        signal.signal(signal.SIGINT, before)
