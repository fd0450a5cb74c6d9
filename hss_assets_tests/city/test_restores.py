"""The city's tables are a function of `var/kept/` and the inputs' bytes, whatever ran before."""

import random
import shutil
from contextlib import suppress

import pytest

from hss_assets.city.database.importing import import_country, parse_dataset
from hss_assets.city.datasets import folders
from hss_assets.city.features.extraction import extract_features
from hss_assets.city.features.rows import scan
from hss_assets.city.features.schema import features_table
from hss_assets.city.readers.import_options import Box, ImportRequest
from hss_assets.errors import InputError, OutageError
from hss_assets.reconcile.attempt import begin
from hss_assets_tests.city.driving import City
from hss_assets_tests.city.files import EAST, NORTH, block
from hss_assets_tests.support.restores import History
from hss_assets_tests.support.seeds import seeds

WORK = {"city_dataset": parse_dataset, "city": import_country, "city_features": extract_features}
STEMS = ("east", "sub/west", "z")


def houses(names, height=3):
    return {name: block(x=20 * (ord(name) - 65), height=height) for name in names}


def features(site):
    rows = scan(features_table(site.settings, "germany"))
    return rows.select("object_id", "building_feature_id", "basis").sort("object_id").collect().rows()


def tables(site):
    copies = City(site).snapshot().copies()
    columns = ("source_file", "object_id", "dataset_id", "digest", "is_current")
    held = {key for key, status in site.status("city").items() if status.state == "held"}
    has_database = (site.settings.kept / "city/germany").exists()
    return copies.select(columns).sort(columns).collect().rows(), has_database and features(site), held


class Deliveries(History):
    def __init__(self, folder, seed=0, settings=""):
        super().__init__(folder, random.Random(seed), WORK)
        self.city = City(self.site)
        self.site.write("hss.toml", f"[city]\ncompute_all = true\n{settings}")

    def files(self):
        return sorted(file for file in self.site.data.glob("lod2/*/*/*/**/*.*"))

    def any_file(self):
        if not self.files():
            self.deliver()
        return self.chance.choice(self.files())

    def deliver(self):
        name = self.chance.choice(STEMS) + self.chance.choice([".gml", ".jsonl"])
        shapes = houses(self.chance.sample("ABCDEF", self.chance.randint(2, 4)), self.chance.randint(3, 4))
        self.city.put(name, shapes, dataset=self.chance.choice("ab"))

    def cut(self):
        """A sequence is then held, and a document refused."""
        file = self.any_file()
        file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))

    def accept(self):
        self.city.accept()

    def rename(self):
        file = self.any_file()
        file.replace(file.with_stem(self.chance.choice(["a", "zz"])))

    def remove(self):
        self.any_file().unlink()

    def lose_inputs(self):
        shutil.rmtree(self.any_file().parent)

    def withdraw_file(self):
        steps = self.any_file().relative_to(self.site.data).parts
        self.withdraw("city_dataset", "/".join(steps[:3]), "/".join(steps[3:]))

    def withdraw_dataset(self):
        self.withdraw("city_dataset", f"lod2/germany/{self.chance.choice('ab')}")

    def prune(self):
        self.ask(prune=True)

    def ask_for_a_box(self):
        west = EAST + self.chance.choice([0, 40, 80])
        self.ask(box=Box(west, NORTH, west + 35, NORTH + 9))

    def ask_for_all(self):
        for name in folders.dataset_names(self.site.data):
            self._run("city_dataset", name, None)
        self.ask()

    def ask(self, **asked):
        self._run("city", "germany", ImportRequest(**asked).to_options())

    def _run(self, stage, partition, options):
        with suppress(InputError, OutageError), begin(self.stage(stage), partition, options) as attempt:
            if not attempt.withdrawn:
                WORK[stage](attempt)
                attempt.finish()


@pytest.mark.parametrize("on_request", ["false", "true"])
@pytest.mark.parametrize("seed", seeds(2))
def test_after_any_history_the_tables_are_those_built_afresh_from_a_back_up(tmp_path, seed, on_request):
    h = Deliveries(tmp_path, seed, f"on_request = {on_request}")
    for step in (h.deliver, h.back_up, h.deliver, h.ask_for_all, h.sync, h.back_up):
        step()
    steps = [
        *[h.deliver, h.cut, h.restore_kept] * 2,
        *(h.accept, h.rename, h.remove, h.lose_inputs, h.withdraw_file, h.withdraw_dataset, h.prune),
        *(h.lose_derived, h.restore_kept_and_inputs, h.touch_inputs),
        *[h.ask_for_a_box, h.ask_for_all] * (3 if on_request == "true" else 1),
    ]
    assert any(copies for copies, _, _ in h.play(steps, 10, tables))


@pytest.fixture
def history(tmp_path):
    history = Deliveries(tmp_path)
    history.city.put("t.gml", houses("AB"))
    history.sync()
    return history


def test_no_feature_id_is_given_twice_after_a_restore(history):
    history.back_up()
    history.city.put("u.gml", houses("D"))
    history.sync()
    history.restore_kept()
    history.city.put("v.gml", houses("C"))
    history.sync()
    assert [row[:2] for row in features(history.site)] == [("A", 1), ("B", 2), ("C", 3), ("D", 4)]


def test_a_restored_withdrawal_is_not_undone_by_what_was_parsed_since(history):
    history.withdraw("city_dataset", "lod2/germany/a")
    history.back_up()
    history.city.put("t.gml", houses("ABC"))
    history.sync()
    history.restore_kept_and_inputs()
    history.sync()
    assert history.city.heights() == {}


def test_a_bad_file_does_not_keep_the_others_from_coming_back_after_a_restore(history):
    history.back_up()
    history.city.put("u.gml", houses("C"))
    history.city.put("bad.gml", "<CityModel>")
    history.sync()
    history.restore_kept()
    history.sync()
    assert set(history.city.heights()) == {"A", "B", "C"}


@pytest.mark.parametrize("is_copied_first", [False, True])
def test_a_building_that_is_removed_after_a_rename_stays_removed(history, is_copied_first):
    old = history.any_file()
    shutil.copy(old, old.with_stem("u"))
    if is_copied_first:
        history.sync()
    old.unlink()
    history.sync()
    history.city.put("u.gml", houses("A"))
    history.sync()
    assert history.city.sources() == {"A": "u.gml"}


def test_a_renamed_dataset_is_a_move(history):
    folder = history.site.data / "lod2/germany/a"
    folder.rename(folder.with_name("b"))
    history.sync()
    assert list(history.city.snapshot().held()) == ["lod2/germany/b/gml/t.gml"]
