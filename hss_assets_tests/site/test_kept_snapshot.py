"""A server keeps the usage table open between clicks, and still answers from what is there now."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pytest import approx

from hss_assets_tests.energy.estate import daily, days_of, line, work_out, write_meters, write_readings
from hss_assets_tests.measurements.collecting import collect
from hss_assets_tests.support.http import client_for

DAYS = days_of(2024)[:10]


@pytest.fixture
def ask(site):
    site.write("measurements/buildings.csv", "id,name\nhall,Town hall\n")
    write_readings(site, *daily("m", DAYS, lambda _: 5), line("g", DAYS[0], DAYS[1], m3=2))
    write_meters(site, ("m", "hall"), ("g", "hall", "gas"))
    work_out(site)
    with client_for(site.settings) as client:

        def by_carrier(**more):
            answer = client.get("/api/v1/site/usage", params={"building": "hall", **more})
            return {total["carrier"]: total["energy_kwh"] for total in answer.json().get("totals", ())}

        yield by_carrier


def test_readings_records_and_settings_show_at_once(site, ask):
    assert ask()["electricity"] == approx(50)
    write_readings(site, line("m", "2024-02-01", "2024-02-02", 7), name="later")
    collect(site)
    assert ask()["electricity"] == approx(57)
    site.write("hss.toml", "[measurements.calorific_values]\ngas = 9\n")
    assert ask() == approx({"electricity": 57, "gas": 18})
    write_meters(site, ("m", "hall", "heat"), ("g", "hall", "gas"))
    collect(site)
    assert ask() == approx({"heat": 57, "gas": 18})


def test_questions_at_the_same_time_get_their_own_answers(ask):
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda day: ask(to=str(day))["electricity"], DAYS[1:])
    assert list(answers) == approx(range(5, 50, 5))
