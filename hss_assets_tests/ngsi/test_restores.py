"""`ngsi_history` is a function of `var/kept/` and the settings, whatever ran before."""

import itertools
import random
import shutil

import pytest

from hss_assets.ngsi.history.table import history_table, update_history
from hss_assets.ngsi.receive.raw_table import empty_spool
from hss_assets_tests.ngsi.samples import entity, route, rule, spool, write_content, write_rules
from hss_assets_tests.support.restores import History
from hss_assets_tests.support.seeds import seeds

SERVICES = ("plant", "campus, ü")


def run(attempt):
    empty_spool(attempt.settings)
    update_history(attempt.settings, attempt.partition, attempt.scratch)


def rows(site):
    return history_table(site.settings).scan().drop("routed_at").sort("notification", "attr_name").collect()


def flows(site):
    return rows(site).filter(attr_name="flow").select("attr_value", "destination").rows()


class Notifications(History):
    def __init__(self, folder, seed=0):
        super().__init__(folder, random.Random(seed), {"ngsi": run})
        self.values = itertools.count(1)

    def notify(self, service=None):
        sent = entity(flow=next(self.values), seen=1_600_000_000)
        spool(self.site, sent, service=service or self.chance.choice(SERVICES))

    def notify_and_back_up_the_spool(self):
        self.notify()
        self.back_up()

    def edit_rules(self):
        write_rules(self.site, rule(destination=self.chance.choice("abc")))

    def drop_or_keep_every_attribute(self):
        write_content(self.site, *self.chance.choice([[], [], [{"drop": True}]]))

    def break_rules(self):
        self.site.write("ngsi/grouping_rules.conf", "{broken")

    def lose_rules(self):
        shutil.rmtree(self.site.data / "ngsi", ignore_errors=True)

    def edit_settings(self):
        self.site.write("hss.toml", self.chance.choice(["", "[ngsi]\ntime_attribute = 'seen'"]))

    def withdraw_service(self):
        self.withdraw("ngsi", self.chance.choice(SERVICES))

    def reroute(self):
        """Its caller ends a withdrawal first, and that alone is left out here."""
        for service, status in self.site.status("ngsi").items():
            if status.state != "withdrawn" and self.chance.random() < 0.7:
                route(self.site, service[1], reroute=True)
        for scratch in self.site.data.glob("scratch-*"):
            shutil.rmtree(scratch)


@pytest.mark.parametrize("seed", seeds(3))
def test_after_any_history_the_rows_are_those_built_afresh_from_a_back_up(tmp_path, seed):
    h = Notifications(tmp_path, seed)
    for service in SERVICES:
        h.notify(service)
    steps = [
        *[h.notify, h.restore_kept, h.reroute, h.edit_rules] * 2,
        *(h.notify_and_back_up_the_spool, h.drop_or_keep_every_attribute, h.break_rules, h.lose_rules),
        *(h.edit_settings, h.withdraw_service, h.lose_derived, h.restore_kept_and_inputs, h.touch_inputs),
    ]
    assert any(h.play(steps, 16, lambda site: rows(site).rows()))


@pytest.fixture
def history(tmp_path):
    history = Notifications(tmp_path)
    history.notify("plant")
    history.sync()
    return history


def test_a_reroute_and_a_withdrawal_outlive_the_table(history):
    write_rules(history.site, rule(destination="pumps"))
    route(history.site, reroute=True)
    write_rules(history.site, rule(destination="later"))
    history.notify("trial")
    history.withdraw("ngsi", "trial")
    history.notify("trial")
    history.lose_derived()
    history.sync()
    assert flows(history.site) == [("1", "pumps"), ("3", "later")]


def test_an_older_kept_takes_away_later_rows_and_later_services(history):
    history.back_up()
    for service in ("plant", "new"):
        history.notify(service)
    history.sync()
    history.restore_kept()
    history.notify("plant")
    history.sync()
    assert [value for value, _ in flows(history.site)] == ["1", "4"]


def test_a_back_up_from_before_the_first_run_doubles_nothing(tmp_path):
    history = Notifications(tmp_path)
    history.notify("plant")
    history.back_up()
    history.sync()
    history.restore_kept()
    history.notify("plant")
    history.sync()
    assert [value for value, _ in flows(history.site)] == ["1", "2"]


def test_a_restored_withdrawal_takes_away_what_was_built_since(history):
    history.withdraw("ngsi", "plant")
    history.back_up()
    history.notify("plant")
    history.sync()
    history.restore_kept()
    history.sync()
    assert (flows(history.site), history.site.status("ngsi")["ngsi", "plant"].state) == ([], "withdrawn")


def test_a_new_time_attribute_reaches_the_past(history):
    history.site.write("hss.toml", "[ngsi]\ntime_attribute = 'seen'")
    history.sync()
    assert {time.timestamp() for time in rows(history.site)["observed_at"]} == {1_600_000_000}
