"""The estate has 500 listed buildings, each with a meter that is read every hour for two years, a weather
meter and a tariff. A tenth of the meters are sub-meters of their neighbours'. Whole processes are timed,
start-up included, and each counts with its median of three. The year's figures are worked out again after a
change of the tariff, by the year's own steps without Dagster. The heat demand is that of a table of buildings
of Germany's TABULA types, from reading the TABULA table to the commit of all three variants.
"""

import argparse
import json
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from harness import HSS, SHARED, measure, median, report

VARIABLES = {"HSS_SETTLE_SECONDS": "0"}
SETTINGS = """
[measurements]
time_zone = "Europe/Berlin"
weather_meter = "outside"
carbon.carriers.electricity = 350
"""
FIGURES = """
import sys
from hss_assets.energy.tables import store_year
from hss_assets.energy.years.build import build_year
from hss_assets.flows import all_views
from hss_assets.measurements.estate.tariffs import read_tariffs
from hss_assets.measurements.usage.energy_views import energy_views
from hss_assets.settings import load_settings
from zoneinfo import ZoneInfo

settings = load_settings(sys.argv[1])
views = [*all_views(settings, "site", "measurements"), *energy_views(settings)]
tariffs = read_tariffs(settings).to_dicts()
store_year(settings, 2024, build_year(views, 2024, ZoneInfo("Europe/Berlin"), tariffs, "outside").rows)
"""
Result = tuple[str, str, str, bool | None]


def write_estate(data: Path, count: int) -> float:
    """Returns the kWh of 2024. Every building then uses a twentieth less than it would have."""
    folder, noise = data / "measurements", np.random.default_rng(1)
    (folder / "c").mkdir(parents=True)
    (data / "hss.toml").write_text(SETTINGS)
    edges = datetime(2022, 12, 31, 23), datetime(2024, 12, 31, 22)
    hours = pl.datetime_range(*edges, "1h", time_zone="UTC", eager=True)
    place = np.arange(len(hours))
    celsius = 10 - 9 * np.cos(place / 8766 * 2 * np.pi) + noise.normal(0, 3, len(place) // 24)[place // 24]
    load = (4 + 6 * (place % 24 // 8 == 1) + np.maximum(15 - celsius, 0)) * np.where(place < 8760, 1, 0.95)
    rows = pl.DataFrame({"startAt": hours.dt.to_string("%FT%RZ")}).with_columns(
        providerId=pl.lit("p"), eventId=pl.lit("e"), duration=3_600_000
    )
    weather = rows.with_columns(pl.Series("measurement.celsius", celsius), meterId=pl.lit("outside"))
    weather.write_csv(folder / "c" / "weather.csv", float_precision=1)
    total, meters = 0.0, ["providerId,meterId,purpose,location,parent"]
    with (folder / "c" / "readings.csv").open("wb") as file:
        for n in range(count):
            is_sub = n % 10 == 9
            kwh = (load * (0.5 if is_sub else 1 + n % 7) * noise.uniform(0.8, 1.2, len(load))).round(2)
            own = rows.with_columns(pl.Series("measurement.kwh", kwh), meterId=pl.lit(f"m{n}"))
            own.write_csv(file, include_header=not n)
            meters.append(f"p,m{n},mains,building:b{n},{f'm{n - 1}' if is_sub else ''}")
            total += 0 if is_sub else kwh[8760:].sum()
    (folder / "c" / "meters.csv").write_text("\n".join(meters) + "\n")
    buildings = "".join(f"b{n},Building {n},office,{800 + 7 * n}\n" for n in range(count))
    (folder / "buildings.csv").write_text("id,name,use,floor_area_m2\n" + buildings)
    return total


def annual_report(folder: Path, scale: float) -> list[Result]:
    count, data = int(500 * scale), folder / "data"
    expected, hss = write_estate(data, count), [*HSS, "--data", data]
    measure([*hss, "sync"], VARIABLES)
    rounds = []
    for rate in (0.2, 0.3, 0.25):
        (data / "measurements" / "tariffs.csv").write_text(
            f"carrier,unit_rate,currency\nelectricity,{rate},EUR\n"
        )
        figures = measure([sys.executable, "-c", FIGURES, data])
        reports = (
            measure([*hss, "report", "--year", "2024", "-o", folder / name]) for name in ("r.html", "r.xlsx")
        )
        rounds.append([figures, *reports])
    figures, page, workbook = map(median, zip(*rounds, strict=True))
    query = (
        "select sum(cost) as cost, count(weather_adjusted_change) as fits from building_years where "
        "year = 2024"
    )
    (found,) = json.loads(measure([*hss, "sql", query, "--format", "json"]).output)
    if found["fits"] != count or abs(found["cost"] / (0.25 * expected) - 1) > 1e-6:
        raise SystemExit(f"The figures are wrong: {found}, for {expected} kWh.")
    both = figures.seconds + page.seconds
    return [
        *(
            (
                f"`hss report` for {count} buildings, as {form}",
                f"{run.seconds:.1f} s",
                "under 10 s",
                run.seconds < 10,
            )
            for form, run in (("a page", page), ("a workbook", workbook))
        ),
        (
            "the year's figures from its hours, and then the page",
            f"{both:.1f} s, of which the figures {figures.seconds:.1f} s and {figures.peak_mb:.0f} MB",
            "under 10 s",
            both < 10,
        ),
    ]


def heat(folder: Path, scale: float) -> list[Result]:
    from hss_assets.city.features.schema import features_table
    from hss_assets.city.features.views import feature_views
    from hss_assets.energy.heat.demand import heat_demand, read_typology
    from hss_assets.energy.tables import store_heat
    from hss_assets.settings import load_settings

    count, noise, settings = int(200_000 * scale), np.random.default_rng(1), load_settings(folder)
    file = SHARED / "tabula" / "germany.csv"
    codes = read_typology(file, file.name).rows.filter(variant=1)["code"]
    ground, table = noise.uniform(50, 400, count), features_table(settings, "germany")
    columns = {
        "object_id": [f"b{n}" for n in range(count)],
        "country": ["germany"] * count,
        "is_shown": [True] * count,
        "tabula_variant_code": noise.choice(codes, count),
        "footprint_area": ground,
        "area_total_roof": 1.3 * ground,
        "area_total_floor": 2.5 * ground,
        "area_total_wall": 28 * ground**0.5,
    }
    with table.writer() as writer:
        writer.append(
            pa.table(
                {f.name: columns.get(f.name, pa.nulls(count, f.type)) for f in table.schema}, table.schema
            )
        )
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        demand = heat_demand(feature_views(settings, ["germany"]), "germany", file)
        store_heat(settings, "germany", demand.rows.to_arrow())
        seconds.append(time.perf_counter() - started)
    if demand.buildings != count:
        raise SystemExit(f"{demand.buildings} of {count} buildings have a need.")
    rate = count / sorted(seconds)[1]
    return [
        (f"heat demand of {count:,} buildings", f"{rate:,.0f} a second", "20,000 a second", rate >= 20_000)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the number of buildings")
    options, results = parser.parse_args(), []
    for part in (annual_report, heat):
        with tempfile.TemporaryDirectory() as folder:
            results += part(Path(folder), options.scale)
    report("Energy answers", results)


if __name__ == "__main__":
    main()
