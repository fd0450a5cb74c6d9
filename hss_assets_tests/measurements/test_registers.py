"""Registers with faults, against a known true use."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx

from hss_assets.measurements.model import registers
from hss_assets.measurements.model.fields import HOUR_MS, SERIES
from hss_assets.measurements.model.register_faults import steps_of
from hss_assets.measurements.usage.build import build_month
from hss_assets_tests.measurements.collecting import at, collect, deliver, row, usage

START_MS = 1_704_067_200_000
FAULTS = (
    "dropout",
    "stuck high",
    "flicker",
    "estimate",
    "exchange",
    "rollover",
    "burst",
    "silence",
    "frozen",
)


def counted(readings, hours=1):
    times = START_MS + np.arange(len(readings)) * hours * HOUR_MS
    amounts = steps_of(times, np.array(readings, float), np.zeros(len(readings), bool), 1).amount
    return approx(np.nansum(amounts)), int(np.isnan(amounts).sum())


def days(*peaks, shape=(0, 0, 0, *[1] * 21)):
    return [peak * share for peak in peaks for share in shape]


@pytest.mark.parametrize(
    ("readings", "hours", "total", "gaps"),
    [
        pytest.param([100, 110, 5, 15], 1, 25, 0, id="reset"),
        pytest.param([8000, 8001, 999999, 999999, 8004], 1, 4, 0, id="stuck high"),
        pytest.param([8000, 8001, 7000, 7002], 1, 3, 1, id="slightly lower meter"),
        pytest.param([0, 0, 102, 103, 104], 24, 2, 1, id="zeros first"),
        pytest.param([8000, 8001, 8002, 0, 0], 1, 2, 0, id="still out"),
        pytest.param([410.3, 410.2, 410.2, 410.4], 1, 0.1, 0, id="flicker first"),
        pytest.param([5000, 5100, 5400, 5250], 24, 250, 0, id="estimate last"),
        pytest.param([99700, 99800, 99900, 0, 0, 200, 300], 24, 600, 0, id="rollover in a dropout"),
        pytest.param([65400, 65500, 64, 164], 24, 300, 0, id="16 bits"),
        pytest.param([50, 50.1, 50.2, 90.2, 90.3], 24, 40.3, 0, id="young charger"),
        pytest.param([50000, 50100, 50200, 53200, 53300], 24, 300, 1, id="slightly higher meter"),
        pytest.param([900, 901, 902, 1202, 1502, 1802], 24, 902, 0, id="heating season"),
        pytest.param(
            [*range(50000, 50200, 10), *range(50010, 50060, 10)], 24, 230, 1, id="barely lower meter"
        ),
        pytest.param([*range(50000, 50400, 20), *range(50200, 50260, 10)], 24, 250, 0, id="many estimates"),
        pytest.param([*range(5000, 5190, 10), 5090], 24, 180, 1, id="last reading misread"),
        pytest.param([*range(500000, 500020), *range(508000, 508010)], 1, 28, 1, id="barely higher meter"),
        pytest.param([0, 100, 700, 300, 400], 24, 400, 0, id="estimate on a young meter"),
        pytest.param([12, 24] * 5, 12, 108, 0, id="read twice a day"),
        pytest.param([0, 0, *range(150, 250, 10)], 24, 90, 1, id="zeros before a young meter"),
        pytest.param([0, 0, 45, 45.1, 45.2], 24, 45.2, 0, id="new charger"),
        pytest.param([900, 900.1, 900.2, 1020.2, 1020.3], 1, 120.3, 0, id="fast charger"),
        pytest.param([1500, 1505, 1510, 2810, 2815], 720, 1315, 0, id="holiday home"),
        pytest.param([5000, 7500, 100, 2600], 2160, 7600, 0, id="rollover between quarters"),
        pytest.param([900000, 901000, 902000, 925000, 926000], 24, 3000, 1, id="large meter exchanged"),
        pytest.param(days(6, 6, 6), 1, 18, 0, id="the same each day"),
        pytest.param(days(6, 9), 1, 15, 0, id="two days"),
        pytest.param(days(700, 20, 650), 1, 1370, 0, id="large days"),
        pytest.param(
            [
                0 if hour < 6 or hour > 17 else 300 + 11 * day + hour - 6
                for day in range(4)
                for hour in range(24)
            ],
            1,
            44,
            1,
            id="an inverter that reports zero at night",
        ),
    ],
)
def test_what_a_register_counted(readings, hours, total, gaps):
    assert counted(readings, hours) == (total, gaps)


def simulate(seed):
    """Times, readings, the true use, and the part of it that no reading can show."""
    random = np.random.default_rng(seed)
    count, hours = 2400, random.choice([0.25, 1, 24])
    use = np.round(random.gamma(4, random.choice([0.1, 0.5, 5]) * hours, count), 1) + 0.1
    faults = dict(zip(range(150, count - 300, 300), random.choice(FAULTS, 7), strict=True))
    for place in (place for place, fault in faults.items() if fault == "burst"):
        use[place] += 40 * min(hours, 1)
    value = random.uniform(2, 5) * use.sum() + np.cumsum(use)
    reported, unseen = np.ones(count, bool), 0
    for place, fault in faults.items():
        if fault == "exchange":
            leap = value[place] * random.choice([-0.9, -0.3, 0.5, 4])
            # No reading tells a meter that has counted one car's charge more from that charge.
            value[place:] += leap if leap < 0 else max(leap, 110)
            unseen += use[place]
        elif fault == "rollover":
            # The meter is exchanged for one that is about to roll over.
            full = 10 ** (np.ceil(np.log10(value[-1])) + 1)
            value[place:] += full - value[place + 100] + 0.05
            value[place + 100 :] -= full
            unseen += use[place]
    value = np.round(value, 2)
    for place, fault in faults.items():
        stretch = slice(place, place + random.choice([1, 2, 5, 140]))
        if fault == "dropout":
            value[stretch] = random.choice([0, 0.01]) * random.integers(0, 4, len(value[stretch]))
        elif fault == "stuck high":
            value[stretch] = 1e9
        elif fault == "flicker":
            value[place : place + 100] += random.choice([-0.1, 0, 0.1], 100)
        elif fault == "estimate":
            value[place] = value[place + random.integers(1, 5)] + 0.05
        elif fault == "silence":
            reported[stretch] = False
        elif fault == "frozen":
            value[stretch] = value[place - 1]
    times = START_MS + (np.arange(count) * hours * HOUR_MS).astype(np.int64)
    return times[reported], value[reported], use[1:].sum(), unseen


@pytest.mark.parametrize("seeds", [range(start, start + 50) for start in (0, 50, 100)], ids=str)
def test_simulated_faults_leave_the_total_within_what_the_readings_show(seeds):
    for seed in seeds:
        times, value, truth, unseen = simulate(seed)
        names = dict.fromkeys((*SERIES, "name"), pl.lit("kwh"))
        readings = pl.select(**names, at_ms=times, value=value)
        months = readings.with_columns(month=pl.col("at_ms").cast(pl.Datetime("ms")).dt.truncate("1mo"))
        thinned = pl.concat(map(registers.thinned, months.partition_by("month", include_key=False)))
        total = registers.steps(readings, registers.special_steps(thinned))["value"].sum()
        assert truth - unseen - 0.05 <= total <= truth + 0.05, seed


def test_a_counter_that_restarts_daily_adds_up_its_days():
    for seed in range(50):
        random = np.random.default_rng(seed)
        use = random.gamma(1, 2, (9, 24)) * (random.random((9, 24)) < random.choice([0.1, 0.5, 1]))
        use[:, 0] = 0
        use[:, 12] += 1
        assert counted(np.cumsum(use, axis=1).ravel()) == (use.sum(), 0), seed


def test_a_dropout_of_months_is_bridged_once_the_readings_return(site):
    def read(name, first, values):
        deliver(site, name, *(row(at(first) + timedelta(n), 0, register_kwh=v) for n, v in enumerate(values)))
        collect(site)
        return [line["energy_kwh"] for line in usage(site, "month")["rows"]]

    assert read("c/a.csv", "2024-01-01", [7000 + n for n in range(20)] + [0] * 50) == approx([19, 0, 0])
    assert read("c/b.csv", "2024-03-11", [7070, 7071]) == approx([31, 29, 11])
    assert not any(build_month(site.settings, f"2024-0{n}")[0].leaps for n in (1, 2, 3))


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("opening", [0, 2000, 80000])
def test_both_meters_are_read_on_the_day_of_an_exchange(site, opening, order):
    readings = [("01", 5000), ("02", 5310), ("02", opening), ("03", opening + 290)][::order]
    deliver(site, "c/a.csv", *(row(f"2024-{month}-01", 0, register_kwh=value) for month, value in readings))
    assert collect(site)["c"].rejections == []
    assert usage(site)["totals"][0]["energy_kwh"] == approx(600)
