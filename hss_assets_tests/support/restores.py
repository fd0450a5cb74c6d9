"""What can befall a data folder, for tests that the tables are a function of `var/kept/` and the inputs."""

import itertools
import os
import shutil
from contextlib import suppress

from hss_assets.errors import InputError
from hss_assets.operations.backup import back_up
from hss_assets.reconcile.attempt import begin
from hss_assets.reconcile.survey import survey
from hss_assets.reconcile.withdrawal import plan_withdrawal, withdraw
from hss_assets_tests.support.site import Site

_NUMBERS = itertools.count()


class History:
    """A site, and the steps that every flow must bear. `work` is each stage's run, by the stage's name."""

    def __init__(self, folder, chance, work):
        self.site = Site(folder / "data")
        self.folder, self.chance, self.work = folder, chance, work
        self.back_ups = []

    def sync(self, site=None):
        """As `hss sync`, without the time that Dagster takes."""
        for stage in (site or self.site).stages():
            for status in survey(stage) if stage.name in self.work else ():
                if status.due:
                    with suppress(InputError), begin(stage, status.partition) as attempt:
                        if not attempt.withdrawn:
                            self.work[stage.name](attempt)
                            attempt.finish()

    def stage(self, name):
        return next(stage for stage in self.site.stages() if stage.name == name)

    def withdraw(self, stage, partition, file=None):
        for step in plan_withdrawal([], self.stage(stage), partition, file):
            withdraw(step)

    def back_up(self):
        self.back_ups.append(self._copy())

    def lose_derived(self):
        shutil.rmtree(self.site.settings.derived, ignore_errors=True)

    def restore_kept(self):
        """An older `var/kept/` under the newer `var/derived/`."""
        if self.back_ups:
            self._put_back(self.chance.choice(self.back_ups), inputs=False)

    def restore_kept_and_inputs(self):
        if self.back_ups:
            self._put_back(self.chance.choice(self.back_ups), inputs=True)

    def touch_inputs(self):
        for file in filter(os.path.isfile, self.site.data.rglob("*")):
            if not file.is_relative_to(self.site.settings.var):
                os.utime(file, (self.chance.uniform(1e9, 1.7e9),) * 2)

    def afresh(self):
        """Another site, from a back-up and from copies of the inputs."""
        return Site(self._copy())

    def _copy(self):
        copy = self.folder / f"copy-{next(_NUMBERS)}"
        shutil.copytree(self.site.data, copy, ignore=shutil.ignore_patterns("var"), copy_function=shutil.copy)
        if self.site.settings.kept.is_dir():
            back_up(self.site.settings, copy / "var/kept")
        return copy

    def _put_back(self, copy, inputs):
        data = self.site.data
        shutil.rmtree(data / "var/kept", ignore_errors=True)
        if (copy / "var/kept").exists():
            shutil.copytree(copy / "var/kept", data / "var/kept")
        if inputs:
            for path in set(data.iterdir()) - {data / "var"}:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            ignore = shutil.ignore_patterns("var")
            shutil.copytree(copy, data, ignore=ignore, copy_function=shutil.copy, dirs_exist_ok=True)

    def play(self, steps, count, tables):
        """After each step the tables equal those built afresh. Returns every state that they were in."""
        done, states = [], []
        for step in self.chance.choices(steps, k=count):
            done.append(step.__name__)
            step()
            fresh = self.afresh()
            self.sync()
            self.sync(fresh)
            states.append(tables(self.site))
            assert states[-1] == tables(fresh), done
            if self.chance.random() < 0.4:
                self.back_up()
        return states
