import errno
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from hss_assets.bim.stage import BimStage
from hss_assets.cli.main import main
from hss_assets.errors import HssError, InputError, OutageError
from hss_assets.operations import webhook
from hss_assets.reconcile.attempt import begin
from hss_assets.reconcile.survey import survey
from hss_assets_tests.faults.disks import small_disk
from hss_assets_tests.operations.helpers import receiver
from hss_assets_tests.support.servers import free_port
from hss_assets_tests.support.site import Site


class Watched:
    def __init__(self, site, hook):
        self.site, self.hook = site, hook
        site.variables["HSS_ALERTS_WEBHOOK_URL"] = hook.url

    @property
    def stage(self):
        return BimStage(self.site.settings, None)

    def drop(self, group="a"):
        self.site.write(f"inbox/{group}/model.ifc", str(time.time_ns()))

    def run(self, error=None, group="a"):
        with suppress(HssError), begin(self.stage, group) as attempt:
            # The sensor looks during each run too.
            webhook.report_failures(self.stage, survey(self.stage))
            if error:
                raise error
            attempt.finish()

    def told(self):
        """Look once, and return what the receiver has heard since the last time."""
        webhook.report_failures(self.stage, survey(self.stage))
        calls, self.hook.calls = self.hook.calls, []
        return [(failure["partition"], failure["error"]) for call in calls for failure in call["failures"]]


@pytest.fixture
def watched(site):
    with receiver() as hook:
        watched = Watched(site, hook)
        watched.drop()
        yield watched


def test_an_outage_is_told_once_through_retries_and_new_input_and_again_after_a_recovery(watched):
    assert watched.told() == []
    watched.run(OutageError("down 1"))
    watched.drop()
    assert watched.told() == [("a", "down 1")]
    for number in (2, 3):
        watched.run(OutageError(f"down {number}"))
        assert watched.told() == []
        watched.drop()
    watched.run()
    assert watched.told() == []
    watched.run(OutageError("down 4"))
    assert watched.told() == [("a", "down 4")]


def test_bad_input_is_told_again_for_another_fault_only(watched):
    for error, expected in [("cut short", 1), ("cut short", 0), ("no geometry", 1)]:
        watched.drop()
        watched.run(InputError(error))
        assert watched.told() == [("a", error)] * expected


def test_a_killed_run_is_told_by_the_sync_that_repeats_it(watched, monkeypatch):
    script = (
        "import os; from hss_assets.bim.stage import BimStage\n"
        "from hss_assets.reconcile.attempt import begin\n"
        "from hss_assets.settings import load_settings\n"
        "with begin(BimStage(load_settings(), None), 'a'): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script], env=watched.site.environment).returncode == -9
    monkeypatch.setattr(
        "hss_assets.sync.running._execute", lambda *_: watched.run(InputError("bad")) or "bad"
    )
    watched.site.sync("bim")
    assert [(f["error"], f["retried"]) for call in watched.hook.calls for f in call["failures"]] == [
        ("Its last run was killed or cancelled before it finished.", True),
        ("bad", False),
    ]


def test_input_that_cannot_be_listed_is_told_and_ends_no_other_failure(watched):
    watched.run(InputError("bad"))
    assert len(watched.told()) == 1
    inbox = watched.site.data / "inbox"
    inbox.rename(away := inbox.with_name("away"))
    ((partition, error),) = watched.told()
    assert (partition, "inbox is gone" in error, watched.told()) == (None, True, [])
    away.rename(inbox)
    assert watched.told() == []


@pytest.mark.parametrize("fault", ["closed port", 500, 302])
def test_a_call_that_is_not_taken_is_made_again_even_after_the_failure_ended(watched, monkeypatch, fault):
    watched.hook.status = fault
    if fault == "closed port":
        watched.site.variables["HSS_ALERTS_WEBHOOK_URL"] = f"http://127.0.0.1:{free_port()}/hook"
    watched.run(OutageError("down"))
    watched.told()
    watched.hook.status, watched.site.variables["HSS_ALERTS_WEBHOOK_URL"] = 200, watched.hook.url
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    watched.run()
    assert webhook.count_pending(watched.site.settings) + len(watched.hook.calls) == 1
    monkeypatch.setattr(time, "time", lambda: now + 6)
    assert (watched.told(), watched.told()) == ([("a", "down")], [])


def test_a_full_disk_does_not_silence_it_or_make_it_repeat(watched, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    watched.run(OutageError("full"))
    monkeypatch.setattr(webhook, "write_versioned", full)
    monkeypatch.setattr(webhook, "hold", full)
    assert (watched.told(), watched.told()) == ([("a", "full")], [])


def test_failures_of_one_look_share_a_call_and_names_stay_text_in_a_chat(watched):
    shutil.rmtree(watched.site.data / "inbox/a")
    groups = ["<!channel>", *(f"g{number:02}" for number in range(11))]
    for group in groups:
        watched.drop(group)
        with suppress(HssError), begin(watched.stage, group):
            raise InputError("@all [a](b)")
    webhook.report_failures(watched.stage, survey(watched.stage))
    (call,) = watched.hook.calls
    lines = call["text"].splitlines()
    assert (lines[0], lines[10:]) == (
        "hss: bim &lt;!channel&gt; failed: @\u200ball [a]\u200b(b)",
        ["And 2 more."],
    )
    assert [failure["partition"] for failure in call["failures"]] == groups


def test_cron_tells_of_a_broken_settings_file_once(watched, monkeypatch):
    shutil.rmtree(watched.site.data / "inbox")
    monkeypatch.setenv("HSS_ALERTS_WEBHOOK_URL", watched.hook.url)
    for text, status, calls in [("[bim", 1, 1), ("[bim", 1, 1), ("", 0, 1), ("[bin]", 1, 2)]:
        watched.site.write("hss.toml", text)
        assert (main(["--data", str(watched.site.data), "sync"]), len(watched.hook.calls)) == (status, calls)


def test_a_full_disk_is_told_though_nothing_can_be_written(tmp_path):
    with small_disk(tmp_path / "disk") as disk, receiver() as hook:
        site = Site(tmp_path / "disk/data")
        site.variables["HSS_ALERTS_WEBHOOK_URL"] = hook.url
        site.write("inbox/hall/hall.ifc", "not a model")
        with subprocess.Popen(
            ["sh", "-c", 'read go; exec "$@"', "sh", *site.command("sync")],
            env=site.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as sync:
            disk.fill(0, lambda: [psutil.Process(sync.pid)])
            sync.communicate(b"\n")
    failure = hook.calls[0]["failures"][0]
    assert (sync.returncode, failure["job"], "is full" in failure["error"]) == (1, "disk", True)
