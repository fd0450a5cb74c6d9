"""The cases that every flow must pass. A flow's test class derives from `ChangeCases`."""

import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from hss_assets.cli.main import main
from hss_assets.errors import InputError, OutageError
from hss_assets.reconcile.attempt import Attempt
from hss_assets_tests.support.dagster_ui import assert_marks_agree_with_status, tick_and_run

_KILLED_BEFORE_THE_RECEIPT = """
import os, signal, sys
from hss_assets.reconcile.attempt import Attempt
from hss_assets.cli.main import main

def die(attempt, finish=Attempt.finish):
    if attempt.stage.name == sys.argv[1]:
        (attempt.scratch / "half-done").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    finish(attempt)

Attempt.finish = die
main(["sync"])
"""


class ChangeCases:
    flow = NotImplemented
    stage = NotImplemented
    """The name of the stage that lists users' files."""
    name = "north"
    awkward_name = "Bâtiment 1, aile é [100%]"

    @pytest.fixture(autouse=True)
    def marks_agree_afterwards(self, site, monkeypatch, history_on_disk):
        """It asks for `monkeypatch` so as to end first, with the case's patches still in place."""
        yield
        assert_marks_agree_with_status(site, self.flow)

    def put(self, site, name, version):
        """Write version "A" or "B" (of equal size) of one input file, and return its path."""
        raise NotImplementedError

    def shown(self, site, name):
        """The version that users see in the outputs."""
        raise NotImplementedError

    def delete_output(self, site, name):
        raise NotImplementedError

    def partition(self, name):
        return name

    def remove_input(self, site, file):
        """Take away the partition that `file` is the input of."""
        shutil.rmtree(file.parent)

    def sync(self, site):
        """Returns the errors."""
        return [error for error in site.sync(self.flow).values() if error]

    def state(self, site):
        return site.status(self.flow)[self.stage, self.partition(self.name)]

    def show(self, site, version, name=None):
        """Drop a version, and see it arrive."""
        file = self.put(site, name or self.name, version)
        assert self.sync(site) == []
        assert self.shown(site, name or self.name) == version
        return file

    def before_receipt(self, patch, action):
        """Call `action` in this stage's runs once their outputs are in place."""
        finish = Attempt.finish

        def hooked(attempt):
            if attempt.stage.name == self.stage:
                action()
            finish(attempt)

        patch.setattr(Attempt, "finish", hooked)

    def failing_sync(self, site, error):
        def fail():
            raise error

        with pytest.MonkeyPatch.context() as patch:
            self.before_receipt(patch, fail)
            assert str(error) in self.sync(site)
        assert_marks_agree_with_status(site, self.flow)

    @pytest.mark.mostly_shared
    def test_a_b_a(self, site):
        for version in "ABA":
            self.show(site, version)
            assert site.sync(self.flow) == {}

    def test_a_then_b_failing_half_way_then_a(self, site):
        self.show(site, "A")
        self.put(site, self.name, "B")
        self.failing_sync(site, InputError("Half of B is wrong."))
        assert (self.state(site).state, self.state(site).retry) == ("failed", False)
        assert "Half of B is wrong." in self.sync(site)
        self.show(site, "A")

    @pytest.mark.mostly_shared
    def test_an_outage_then_recovery_with_no_new_change(self, site):
        self.put(site, self.name, "A")
        self.failing_sync(site, OutageError("The disk is away."))
        assert (self.state(site).state, self.state(site).retry) == ("failed", True)
        assert self.sync(site) == []
        assert (self.shown(site, self.name), self.state(site).state) == ("A", "fresh")

    def test_a_change_during_a_run(self, site):
        self.put(site, self.name, "A")
        with pytest.MonkeyPatch.context() as patch:
            self.before_receipt(patch, lambda: self.put(site, self.name, "B"))
            self.sync(site)
        assert self.state(site).state == "waiting"
        assert self.sync(site) == []
        assert self.shown(site, self.name) == "B"

    def test_a_slow_copy(self, site, monkeypatch):
        file = self.put(site, self.name, "A")
        whole, started = file.read_bytes(), time.time()
        site.variables["HSS_SETTLE_SECONDS"] = "100"
        for step in range(1, 5):
            file.write_bytes(whole[: len(whole) * step // 4])
            for elapsed in (200 * step, 200 * step + 90):
                monkeypatch.setattr(time, "time", lambda now=started - 1000 + elapsed: now)
                assert (self.state(site).state, self.state(site).due) == ("waiting", False)
        monkeypatch.undo()
        assert self.state(site).due
        assert self.sync(site) == []
        assert self.shown(site, self.name) == "A"

    @pytest.mark.mostly_shared
    def test_a_file_moved_in_with_an_old_mtime(self, site):
        self.show(site, "A")
        file = self.put(site, self.name, "B")
        os.utime(file, (1e9, 1e9))
        assert self.sync(site) == []
        assert self.shown(site, self.name) == "B"

    def test_a_same_size_overwrite_with_the_mtime_restored(self, site):
        before = self.show(site, "A").stat()
        file = self.put(site, self.name, "B")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert (file.stat().st_size, file.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)
        assert self.sync(site) == []
        assert self.shown(site, self.name) == "B"

    @pytest.mark.mostly_shared
    def test_a_partition_removed_and_restored(self, site):
        self.remove_input(site, self.show(site, "A"))
        # A folder with nothing at all in it is taken for a share that is not mounted.
        (next(s for s in site.stages(self.flow) if s.name == self.stage).input_folder() / ".keep").touch()
        assert self.sync(site) == []
        assert self.shown(site, self.name) == "A"
        self.show(site, "B")

    @pytest.mark.mostly_shared
    def test_the_input_folder_unmounted(self, site):
        self.show(site, "A")
        folder = next(s for s in site.stages(self.flow) if s.name == self.stage).input_folder()
        folder.rename(site.data / "elsewhere")
        assert any(str(folder) in error for error in self.sync(site))
        assert self.shown(site, self.name) == "A"
        (site.data / "elsewhere").rename(folder)
        assert site.sync(self.flow) == {}

    @pytest.mark.mostly_shared
    def test_a_withdrawal_undone_with_the_same_files(self, site, monkeypatch):
        self.show(site, "A")
        self.show(site, "B")
        for name, value in site.environment.items():
            monkeypatch.setenv(name, value)
        assert main(["withdraw", self.flow, self.partition(self.name), "--yes"]) == 0
        assert (self.sync(site), self.state(site).state) == ([], "withdrawn")
        assert main(["accept", self.flow, self.partition(self.name), "--yes"]) == 0
        assert (self.shown(site, self.name), self.state(site).state) == ("B", "fresh")
        assert main(["accept", self.flow, self.partition(self.name), "--yes"]) == 1

    def test_an_output_deleted(self, site):
        self.show(site, "A")
        self.delete_output(site, self.name)
        assert self.sync(site) == []
        assert self.shown(site, self.name) == "A"

    @pytest.mark.mostly_shared
    def test_dagsters_home_lost(self, site):
        self.show(site, "A")
        shutil.rmtree(site.data / "var" / "dagster")
        assert site.sync(self.flow) == {}
        assert tick_and_run(site, self.flow).run_requests
        assert_marks_agree_with_status(site, self.flow)
        self.show(site, "B")

    @pytest.mark.mostly_shared
    def test_a_recipe_version_raised(self, site, monkeypatch):
        self.show(site, "A")
        stage = type(next(s for s in site.stages(self.flow) if s.name == self.stage))
        observe = stage.observe

        def newer(self, partition):
            seen = observe(self, partition)
            return replace(seen, recipe={**seen.recipe, "a newer release": True})

        monkeypatch.setattr(stage, "observe", newer)
        assert site.sync(self.flow)[self.stage, self.partition(self.name)] is None
        assert site.sync(self.flow) == {}

    def test_kill_9_during_a_run(self, site):
        self.put(site, self.name, "A")
        command = [sys.executable, "-c", _KILLED_BEFORE_THE_RECEIPT, self.stage]
        killed = subprocess.run(command, env={**site.environment, "HSS_WORKERS": "1"}, check=False)
        assert killed.returncode == -signal.SIGKILL
        assert "killed" in self.state(site).error
        assert self.sync(site) == []
        assert self.shown(site, self.name) == "A"
        assert list((site.data / "var" / "tmp").glob("*/*")) == []

    def test_names_with_spaces_commas_and_accents(self, site):
        self.show(site, "A", self.awkward_name)
        assert site.sync(self.flow) == {}
