"""Rows of several providers for one meter id, and the totals that come of them."""

from datetime import timedelta

from pytest import approx

from hss_assets_tests.energy.estate import work_out
from hss_assets_tests.measurements.collecting import at, collect, deliver, row, usage

START, DAY = at("2023-12-31T23:00"), timedelta(days=1)
WEEK = [30, 30, 30, 30, 30, 6, 6]
"""kWh a day: 162 in all."""
HALL = {"location": "building:hall"}
IN_A, IN_B = {"location": "site:x/building:a"}, {"location": "site:x/building:b"}


def intervals(name, provider="grid", week=WEEK, days=range(28), **more):
    """A third of a day's energy is used in its first half."""
    return [
        row(START + (day + half / 2) * DAY, 720, name, provider, kwh=week[day % 7] * (1 + half) / 3, **more)
        for day in days
        for half in (0, 1)
    ]


def by_day(provider, days, factor=1, **more):
    return [row(START + n * DAY, 1440, "m", provider, kwh=factor * WEEK[n % 7], **more) for n in days]


def bill(first_day, days, kwh):
    return row(START + first_day * DAY, days * 1440, "m", "supplier", kwh=kwh, **HALL)


def totals(site, *rows, records=()):
    site.write("hss.toml", '[measurements]\ntime_zone = "Europe/Berlin"\n')
    deliver(site, "c/readings.csv", *rows)
    if records:
        deliver(site, "c/meters.csv", *records)
    collect(site)
    (asked,) = usage(site, "meter")["totals"]
    query = "SELECT (SELECT sum(energy_kwh) FROM usage_totals), (SELECT sum(counted_kwh) FROM usage_daily)"
    return [asked["energy_kwh"], *site.sql(query)[0]]


def linked(site):
    """The site's kWh in usage once the meters have their buildings, and each building's in the year."""
    work_out(site, reads=False)
    (asked,) = usage(site)["totals"]
    assert site.sql("SELECT sum(energy_kwh) FROM usage_totals") == [(approx(asked["energy_kwh"]),)]
    return asked["energy_kwh"], dict(site.sql("SELECT building, energy_kwh FROM building_years"))
