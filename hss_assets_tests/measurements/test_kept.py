"""The tables follow from `var/kept/` alone, whatever happened on the way."""

import os
import random
import shutil
from datetime import timedelta

import pytest

from hss_assets.operations.backup import back_up
from hss_assets_tests.measurements.collecting import at, collect, usage, withdraw
from hss_assets_tests.support.seeds import seeds
from hss_assets_tests.support.site import Site

MAPPING = """time_zone = "UTC"
meter = "{meter}"
start = "{day}"
duration = "{days} days"
values = [{ column = "kWh" }]
"""
HEADER = "meter,day,days,kWh\n"
VIEWS = ("measurements", "rejected_rows", "usage_daily")


def declare(site, *names):
    site.write("hss.toml", "".join(f"[measurements.collectors.{name}]\n{MAPPING}" for name in names))


def line(day, kwh, meter="m", days=1):
    return f"{meter},{(at('2024-01-26') + timedelta(day)).date()},{days},{kwh}\n"


def tables(site):
    found = [site.sql(f"from {view} order by all") for view in VIEWS]
    return [[[round(v, 6) if isinstance(v, float) else v for v in row] for row in rows] for rows in found]


def total(site):
    assert set(site.sync("measurements").values()) <= {None}
    return [(row["provider_id"], row["energy_kwh"]) for row in usage(site, "provider")["rows"]]


def put_back(site, backup):
    shutil.rmtree(site.settings.kept)
    shutil.copytree(backup, site.settings.kept)


class History:
    """What users do to one collector over the months."""

    def __init__(self, site, folder, seed):
        self.site, self.random, self.backups = site, random.Random(seed), folder
        self.name, self.saved = "c0", []
        declare(site, self.name)
        self.folder.mkdir(parents=True)

    @property
    def folder(self):
        return self.site.data / "measurements" / self.name

    def files(self):
        return sorted(self.folder.iterdir())

    def deliver(self):
        first, pick = self.random.randrange(8), self.random
        lines = [
            line(day, pick.randrange(1, 4), name)
            for name in pick.choice(["m", "mn"])
            for day in range(first, first + pick.randrange(1, 9))
        ]
        lines += [line(first, 40, days=9)] if pick.random() < 0.3 else []
        (self.folder / f"{pick.choice('abc')}.csv").write_text(HEADER + "".join(lines))

    def edit(self, file):
        lines = file.read_text().splitlines(True)[1:]
        place = self.random.randrange(len(lines) + 1)
        kept = self.random.choice(
            [lines[:place], lines[:place] + lines[place + 1 :], [*lines, line(20 + len(lines), "x")]]
        )
        file.write_text(HEADER + "".join(kept))

    def withdraw(self, file):
        if self.site.stages("measurements")[0].withdrawal(self.name, file.name):
            withdraw(self.site, self.name, file.name)

    def rename_file(self, file):
        file.rename(file.with_name(f"{self.random.choice('abcd')}.csv"))

    def remove_file(self, file):
        file.unlink()

    def rename_collector(self, file):
        old, self.name = self.folder, self.name + "x"
        old.rename(self.folder)
        declare(self.site, self.name)

    def restore_inputs(self, file):
        for each in self.files():
            os.utime(each, (self.random.randrange(10**9),) * 2)

    def restore_kept(self, file):
        put_back(self.site, self.random.choice(self.saved))

    def step(self):
        changes = [self.edit, self.edit, self.withdraw, self.rename_file, self.remove_file]
        changes += [self.rename_collector, self.restore_inputs, self.restore_kept]
        if self.files() and self.random.random() < 0.65:
            self.random.choice(changes)(self.random.choice(self.files()))
        else:
            self.deliver()
        collect(self.site, usage=self.random.random() < 0.3)
        self.saved.append(self.backups / str(len(self.saved)))
        back_up(self.site.settings, self.saved[-1])


@pytest.mark.parametrize("seed", seeds(5))
def test_after_any_history_the_tables_equal_those_built_from_a_back_up(site, tmp_path, seed):
    history = History(site, tmp_path / "backups", seed)
    for _ in range(12):
        history.step()
    collect(site)
    restored = Site(tmp_path / "restored")
    shutil.copytree(history.saved[-1], restored.settings.kept)
    restored.write("measurements/.keep", "")
    collect(restored)
    assert tables(restored) == tables(site)


@pytest.fixture
def lived_in(site):
    declare(site, "c")
    site.write("measurements/c/a.csv", HEADER + line(0, 1) + line(1, 2))
    assert total(site) == [("c", 3)]
    return site


@pytest.mark.parametrize("gone", ["measurements/c", "measurements"])
def test_rows_are_rebuilt_though_the_folder_and_the_settings_are_gone(lived_in, gone):
    for folder in (lived_in.data / gone, lived_in.settings.derived):
        shutil.rmtree(folder)
    declare(lived_in)
    error = lived_in.sync("measurements")["measurements", "c"]
    assert ("is gone. Mount it again" in (error or "")) == (gone == "measurements")
    assert lived_in.sql("SELECT provider_id, round(sum(energy_kwh), 9) FROM usage_hourly GROUP BY 1") == [
        ("c", 3)
    ]


def test_an_older_kept_under_a_newer_derived_gives_its_own_rows_and_the_inputs(lived_in, tmp_path):
    back_up(lived_in.settings, tmp_path / "older")
    declare(lived_in, "c", "d")
    lived_in.write("measurements/c/b.csv", HEADER + line(2, 4))
    lived_in.write("measurements/d/a.csv", HEADER + line(2, 8))
    assert total(lived_in) == [("c", 7), ("d", 8)]
    shutil.rmtree(lived_in.data / "measurements/d")
    declare(lived_in, "c")
    put_back(lived_in, tmp_path / "older")
    assert total(lived_in) == [("c", 7)]


@pytest.mark.parametrize("name", ["b", "d"])
def test_a_renamed_collector_counts_once_and_keeps_its_history(lived_in, name):
    lived_in.write("measurements/c/a.csv", HEADER + line(5, 4))
    collect(lived_in)
    (lived_in.data / "measurements/c").rename(lived_in.data / "measurements" / name)
    declare(lived_in, name)
    assert total(lived_in) == [(name, 7)]
    assert lived_in.sync("measurements") == {}


@pytest.mark.parametrize(
    "how", ["window moved", "only in the settings", "folder left empty", "side by side", "settings left"]
)
def test_a_collector_counts_once_however_it_is_renamed(lived_in, how):
    old, new = (lived_in.data / "measurements" / name for name in "cd")
    if how == "only in the settings":
        lived_in.write("hss.toml", f'[measurements.collectors.d]\nfolder = "measurements/c"\n{MAPPING}')
        new = old
    else:
        shutil.copytree(old, new)
        if how == "side by side":
            declare(lived_in, "c", "d")
            collect(lived_in)
            (old / "b.csv").write_text(HEADER + line(2, 4))
            collect(lived_in)
        shutil.rmtree(old)
        declare(lived_in, *("cd" if how == "settings left" else "d"))
    if how == "folder left empty":
        old.mkdir()
    (new / "a.csv").write_text(HEADER + (how != "window moved") * line(0, 1) + line(1, 2) + line(2, 4))
    assert total(lived_in) == [("d", 7)]


def test_files_of_a_former_layout_are_rebuilt_with_the_settings_they_had(lived_in):
    (lived_in.data / "measurements/c/a.csv").unlink()
    lived_in.write("hss.toml", "[measurements.collectors.c]\n" + MAPPING.replace("{day}", "{date}"))
    lived_in.write("measurements/c/b.csv", HEADER.replace("day,", "date,") + line(2, 4))
    collect(lived_in)
    shutil.rmtree(lived_in.settings.derived)
    assert total(lived_in) == [("c", 7)]
