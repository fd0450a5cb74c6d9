"""Two made-up years around the demo's detailed month, with weather, tariffs and a school with no model."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

from hss_assets.demo.meters import HOMES, SITE, about, home_meter, save

_FIRST_DAY, _DAYS = date(2024, 1, 1), 731
_DETAILED_MONTH = (2025, 4)
_WITH_GAS = {
    "DEMO_south_01": 19,
    "DEMO_south_02": 7,
    "DEMO_south_05": 6,
    "DEMO_north_01": 10,
    "DEMO_north_06": 41,
}
"""kWh for each degree day."""
_SCHOOL = f"{SITE}/area:school/building:school"
_STUCK_VALVE = (date(2025, 8, 9), date(2025, 8, 10))
_BUILDINGS = (
    "office,Office,office,,",
    "pump-station,Pump house,industry,160,",
    "school,Primary school,education,1900,",
    "linden-1,Lindenstraße 1,shop and flats,,DEMO_south_01",
    "garten-10,Gartenweg 10,flats,,DEMO_north_06",
)
_TARIFFS = (
    "2024-01-01,electricity,0.31,0.40,EUR",
    "2025-01-01,electricity,0.29,0.45,EUR",
    "2024-01-01,gas,0.11,0.35,EUR",
)


def write(data_dir: Path) -> None:
    folder, noise = data_dir / "measurements", random.Random(2)
    weather = dict(_weather(noise))
    start = "providerId,meterId,eventId,startAt,duration,measurement."
    lines = (f"demo,outside,air,{day}T00:00Z,24h,{celsius}" for day, celsius in weather.items())
    save(folder / "history/weather.csv", start + "celsius", lines)
    save(folder / "history/days.csv", start + "kwh", _days(weather, noise))
    save(
        folder / "history/bills.csv",
        "providerId,meterId,eventId,startAt,endAt,measurement.kwh",
        _bills(weather, noise),
    )
    save(folder / "history/meters.csv", "providerId,meterId,purpose,location,carrier", _meters())
    save(folder / "buildings.csv", "id,name,use,floor_area_m2,object_id", _BUILDINGS)
    save(folder / "tariffs.csv", "from,carrier,unit_rate,standing_charge,currency", _TARIFFS)


def _meters() -> Iterator[str]:
    yield f"demo,school,mains,{_SCHOOL},"
    yield f"demo,school-gas,heating,{_SCHOOL},gas"
    for building in _WITH_GAS:
        yield f"demo,{home_meter(building)}-gas,heating,{SITE}/area:homes/building:{building},gas"


def _weather(noise: random.Random) -> Iterator[tuple[date, float]]:
    """The second year is the colder."""
    spell = 0.0
    for day in (_FIRST_DAY + timedelta(n) for n in range(_DAYS)):
        spell = 0.75 * spell + 6 * (noise.random() - 0.5)
        season = -9 * math.cos((day.timetuple().tm_yday - 18) / 365 * 2 * math.pi)
        if (day.year, day.month) == _DETAILED_MONTH:
            # As the office's detailed gas has it.
            season, spell = day.day * 0.3 - 5.2, 0
        yield day, round((11.2 if day.year == 2024 else 10.1) + season + spell, 1) + 0.0


def _days(weather: dict[date, float], noise: random.Random) -> Iterator[str]:
    for day, celsius in weather.items():
        is_open, cold = day.weekday() < 5, max(15 - celsius, 0)
        kwh = {
            "office": (150 if is_open else 54) * (1.06 if day.year == 2024 else 1),
            "office-gas": (19 if is_open else 8) * (0.4 + cold) + (160 if day in _STUCK_VALVE else 0),
            "office-solar": 7 + 1.1 * max(celsius, 0),
            "office-air": 40 if is_open else 10,
            "office-lights": 26 if is_open else 4,
            "pump-house": 187,
            **dict(
                zip(("P-101", "P-102"), (138, 27)[:: 1 if day.isocalendar().week % 2 else -1], strict=True)
            ),
            "P-103": 3.5 if day.weekday() == 0 else 0,
        }
        for meter, used in kwh.items() if (day.year, day.month) != _DETAILED_MONTH else ():
            yield f"demo,{meter},load,{day}T00:00Z,24h,{about(used, noise):.1f}"
        steady = {
            "office-kitchen": 6.7 if is_open else 2.9,
            "office-heat-pump": (1.5 if is_open else 0.7) * cold,
        }
        for meter, used in steady.items() if (day.year, day.month) != _DETAILED_MONTH else ():
            yield f"demo,{meter},load,{day}T00:00Z,24h,{used:.1f}"


def _bills(weather: dict[date, float], noise: random.Random) -> Iterator[str]:
    months = defaultdict(list)
    for day, celsius in weather.items():
        months[day.replace(day=1)].append(max(15 - celsius, 0))
    for first, degrees in months.items():
        days, cold = len(degrees), sum(degrees)
        # The school has had a new boiler since the end of the first year.
        kwh = {
            "school": 105 * days + 3 * cold,
            "school-gas": (60 * days + 105 * cold) * (1 if first.year == 2024 else 0.85),
        }
        kwh |= {f"{home_meter(home)}-gas": slope * (0.8 * days + cold) for home, slope in _WITH_GAS.items()}
        if (first.year, first.month) != _DETAILED_MONTH:
            kwh |= {home_meter(home): daily * (days + cold / 70) for home, daily in HOMES.items()}
        period = f"{first}T00:00Z,{first + timedelta(days)}T00:00Z"
        for meter, used in kwh.items():
            yield f"demo,{meter},load,{period},{(used + about(used, noise)) / 2:.0f}"
