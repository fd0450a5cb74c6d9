"""Made-up readings, and the energy flow's steps without Dagster."""

import math
import random
from datetime import UTC, date, datetime, timedelta

from hss_assets.defs.assets import energy, site
from hss_assets.notebook import Site
from hss_assets.reconcile.attempt import begin
from hss_assets_tests.measurements.collecting import collect

HEADER = "providerId,meterId,eventId,startAt,endAt,measurement.kwh,measurement.m3,measurement.cost"


def days_of(*years):
    first = date(years[0], 1, 1)
    return [first + timedelta(n) for n in range((date(years[-1] + 1, 1, 1) - first).days)]


def made_up_weather(days, seed=1):
    """The later years are colder."""
    noise = random.Random(seed)
    return {
        day: round(
            11
            - 2 * (day.year - days[0].year)
            - 10 * math.cos(day.toordinal() % 365.25 / 58.13)
            + noise.gauss(0, 3),
            1,
        )
        for day in days
    }


def line(meter, start, end, kwh="", *, m3="", cost="", event="e", provider="p"):
    """Days and times are on the site's clock."""
    return f"{provider},{meter},{event},{start},{end},{kwh},{m3},{cost}"


def daily(meter, days, kwh):
    return [line(meter, day, day + timedelta(1), kwh(day)) for day in days]


def monthly(meter, days, kwh):
    months = {}
    for day in days:
        months.setdefault((day.year, day.month), []).append(day)
    return [
        line(meter, own[0], own[-1] + timedelta(1), round(sum(map(kwh, own)), 3)) for own in months.values()
    ]


def hourly(meter, first, count, kwh, minutes=60):
    """`first` is in UTC."""
    times = [
        datetime.fromisoformat(first).replace(tzinfo=UTC) + timedelta(minutes=minutes * n)
        for n in range(count + 1)
    ]
    return [line(meter, times[n].isoformat(), times[n + 1].isoformat(), kwh(times[n])) for n in range(count)]


def write_readings(place, *lines, name="readings"):
    return place.write(f"measurements/c/{name}.csv", "\n".join([HEADER, *lines, ""]))


def write_meters(place, *records):
    """Each is a meter's id, its building, and perhaps its carrier, parent and direction."""
    lines = [
        ",".join(["p", name, "mains", building and f"building:{building}", *rest, *[""] * (3 - len(rest))])
        for name, building, *rest in records
    ]
    place.write(
        "measurements/c/meters.csv",
        "\n".join(["providerId,meterId,purpose,location,carrier,parent,direction", *lines, ""]),
    )


def work_out(place, *, reads=True):
    """Returns what the checks found, by check."""
    if reads:
        assert not any(loaded.unreadable or loaded.rejected for loaded in collect(place).values())
    found = {}
    for job in (*site.JOBS, *energy.JOBS[:2]):
        (stage,) = [stage for stage in place.stages() if stage.name == job.stage.name]
        for partition in stage.partitions():
            with begin(stage, partition) as attempt:
                for asset in job.assets.values():
                    for check, texts in asset.build(attempt).problems.items():
                        found.setdefault(check, []).extend(texts)
                attempt.finish()
    return found


def rows(place, query):
    return Site(place.settings).sql(query).to_dicts()
