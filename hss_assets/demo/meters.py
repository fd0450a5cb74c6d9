"""The demo site's meters, with a month of detailed made-up readings in the standard columns."""

import math
import random
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

_START = datetime(2025, 4, 1, tzinfo=UTC)
_DAYS = 30
_SUMMER_TIME = timedelta(hours=2)
SITE = "country:de/site:demo"
_OFFICE = f"{SITE}/area:office/building:office"
_PUMP_HOUSE = f"{SITE}/area:pump-house/building:pump-station"
_PUMPS = {
    "P-101": "06bPPV4GnG6Rv$HYLushGG",
    "P-102": "0h3F5mZBrOCvJHB5kbuHxQ",
    "P-103": "0nN5r_kxbMIP6hHhqK1MYt",
}
_AIR_HANDLER = "0P6Bena2XGSgifC9vun$c0"
# Electricity on an ordinary day, in kWh. The garages have no meter.
HOMES = {
    "DEMO_south_01": 62,
    **{f"DEMO_south_{n:02}": kwh for n, kwh in enumerate((9, 12, 7, 15, 6, 10, 8), 2)},
    **{f"DEMO_north_{n:02}": kwh for n, kwh in ((1, 11), (3, 24), (4, 9), (5, 13), (6, 85))},
}


def write(data_dir: Path) -> None:
    folder = data_dir / "measurements"
    noise = random.Random(1)
    readings = "providerId,meterId,eventId,startAt,duration,measurement."
    save(
        folder / "demo/meters.csv", "providerId,meterId,purpose,location,carrier,direction,parent", _meters()
    )
    save(folder / "demo/office-2025-04.csv", readings + "watts", _hourly(_office, noise))
    save(folder / "demo/pump-house-2025-04.csv", readings + "watts", _hourly(_pump_house, noise))
    save(folder / "demo/homes-2025-04.csv", readings + "kwh", _homes(noise))
    save(folder / "carbon_intensity.csv", "Country,Made-up intensity (gCO2e per kWh)", ["DE,350"])


def save(file: Path, header: str, lines: Iterable[str]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join([header, *lines, ""]), encoding="utf-8", newline="\n")


def _meters() -> Iterator[str]:
    yield f"demo,office,mains,{_OFFICE},,,"
    yield f"demo,office-air,ventilation,{_OFFICE}/element:{_AIR_HANDLER},,,office"
    yield f"demo,office-lights,lighting,{_OFFICE},,,office"
    yield f"demo,office-kitchen,catering,{_OFFICE}/storey:Ground floor/room:0.05,,,office"
    yield f"demo,office-heat-pump,heating,{_OFFICE}/system:Heating,,,office"
    yield f"demo,office-solar,solar,{_OFFICE},,generation,"
    yield f"demo,office-gas,heating,{_OFFICE},gas,,"
    yield f"demo,pump-house,mains,{_PUMP_HOUSE},,,"
    for name, element in _PUMPS.items():
        yield f"demo,{name},pumping,{_PUMP_HOUSE}/element:{element},,,pump-house"
    for building in HOMES:
        yield f"demo,{home_meter(building)},household,{SITE}/area:homes/building:{building},,,"


def _hourly(
    load: Callable[[datetime, random.Random], dict[str, float]], noise: random.Random
) -> Iterator[str]:
    for hour in range(_DAYS * 24):
        start = _START + timedelta(hours=hour)
        for meter, watts in load(start + _SUMMER_TIME, noise).items():
            yield f"demo,{meter},load,{start:%Y-%m-%dT%H:%MZ},3600000,{watts:.0f}"


def _office(local: datetime, noise: random.Random) -> dict[str, float]:
    is_open = local.weekday() < 5 and 7 <= local.hour < 18
    clear_sky = 0.65 + 0.35 * math.sin(local.day * 2.1)
    sun = max(0.0, math.sin((local.hour - 6.5) / 13.5 * math.pi)) * clear_sky
    air = about(3200 if is_open else 400, noise)
    lights = about(2600 - 1200 * sun if is_open else 150, noise)
    warmth = max(0.0, 1 - local.day / 40 - 0.4 * sun)
    return {
        "office": air + lights + about(5500 if is_open else 1700, noise),
        "office-air": air,
        "office-lights": lights,
        "office-kitchen": 1400 if is_open and local.hour in (8, 12, 13) else 120,
        "office-heat-pump": (2500 if is_open else 700) * warmth,
        "office-solar": about(4000 * sun, noise),
        "office-gas": about((16_000 if is_open else 4000) * warmth, noise),
    }


def _pump_house(local: datetime, noise: random.Random) -> dict[str, float]:
    """Two pumps take weekly turns and both run at the peaks. The third is tested on Mondays."""
    duty, assist = ("P-101", "P-102")[:: 1 if local.isocalendar().week % 2 else -1]
    pumps = dict.fromkeys(_PUMPS, 0.0)
    pumps[duty] = about(7200 if 5 <= local.hour < 23 else 3000, noise)
    pumps[assist] = about(5800 if local.hour in (6, 7, 8, 18, 19) else 0, noise)
    pumps["P-103"] = about(3500 if (local.weekday(), local.hour) == (0, 10) else 0, noise)
    return {"pump-house": sum(pumps.values()) + about(450, noise), **pumps}


def _homes(noise: random.Random) -> Iterator[str]:
    for day in range(_DAYS):
        start = _START + timedelta(days=day)
        for building, kwh in HOMES.items():
            used = about(kwh * (1.2 if start.weekday() >= 5 else 1), noise)
            yield f"demo,{home_meter(building)},load,{start:%Y-%m-%dT%H:%MZ},86400000,{used:.1f}"


def home_meter(building: str) -> str:
    return building.removeprefix("DEMO_").replace("_", "-")


def about(value: float, noise: random.Random) -> float:
    return value * (0.88 + 0.24 * noise.random())
