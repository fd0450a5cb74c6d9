"""Some weeks in the life of a site. `make.py` runs this with the first release's code and test helpers."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx

import hss_assets
from hss_assets.flows import all_stores
from hss_assets_tests.city.driving import City
from hss_assets_tests.city.files import block
from hss_assets_tests.city_features.towns import pylovo_file, way
from hss_assets_tests.ngsi.samples import body, entity, headers, rule, write_rules
from hss_assets_tests.operations.helpers import receiver
from hss_assets_tests.support.http import serving
from hss_assets_tests.support.site import Site
from hss_assets_tests.support.waiting import until

SETTINGS = """
[city]
compute_all = true
pylovo.geopackage = "pylovo.gpkg"

[measurements.collectors.roof]
time_zone = "Europe/Berlin"
meter = "roof"
start = "{Day} {Time}"
duration = "1 hour"
values = [{ column = "Yield (Wh)", direction = "generation" }]

[measurements.collectors.submeters]
ngsi = { service = "campus" }
values = [{ column = "energy", unit = "kWh", cumulative = true }]

[ngsi.files.out]
folder = "sink"
"""
QUESTIONS = {
    "elements": "SELECT group_name, global_id, name, feature_id FROM elements",
    "building_features": "SELECT object_id, building_feature_id FROM building_features",
    "ngsi_history": "SELECT notification, recv_time::VARCHAR, entity_id, attr_name FROM ngsi_history",
    "meter_links": "SELECT * FROM meter_links",
}
INPUTS = ("inbox", "lod2", "tabula", "measurements", "ngsi")
HEADER = "providerId,meterId,eventId,startAt,duration,measurement.kwh\n"
PUMP = "06bPPV4GnG6Rv$HYLushGG"
TANK = "24hcGYxRLMeOqf009UPzH_"


def hss(site, *arguments):
    done = site.hss(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def deliver(site, name, day, meter, readings):
    """`readings` are kWh by the hour of 1 April; `day` is when the file was saved."""
    lines = [f"acme,{meter},load,2025-04-01T{hour:02}:00Z,3600000,{kwh}\n" for hour, kwh in readings.items()]
    text = HEADER + "".join(lines)
    os.utime(site.write(f"measurements/{name}", text), (1_743_465_600 + day * 86_400,) * 2)


def notify(url, service, *entities):
    httpx.post(f"{url}/notify", content=body(*entities), headers=headers(service)).raise_for_status()


def register(hour, kwh):
    at = {"type": "DateTime", "value": f"2025-04-01T{hour:02}:00:00Z"}
    return entity("lab", "Meter", energy=kwh) | {"TimeInstant": at}


def first_week(site, url):
    city, demo = City(site), Path("data")
    for group in ("pump-station", "scrapped"):
        site.write(f"inbox/{group}/plant.ifc", demo / "inbox/pump-station/plant.ifc")
    for name in ("attribution.json", "germany.csv"):
        site.write(f"tabula/{name}", (demo / "tabula" / name).read_text().replace("DEMO.MadeUp.", "DE.N."))
    city.put("west.gml", {"W1": block(0, height=6), "W2": block(20, height=6)})
    pylovo_file(site.data / "pylovo.gpkg", res={"101": way(0, 0)}, oth={"102": way(100, 0)})
    city.put("east.jsonl", {"E1": block(100, height=9)})
    city.put("wrong.gml", {"X1": block(200)})
    city.put("tile.gml", {"Y1": block(300)}, dataset="b")
    place = f"country:de/area:pump-station/element:{PUMP}"
    site.write(
        "measurements/mains/meters.csv", f"providerId,meterId,purpose,location\nacme,main,pump,{place}\n"
    )
    deliver(site, "mains/april.csv", 1, "main", {0: 10, 1: 20, 2: 30})
    deliver(site, "mains/latest.csv", 2, "annex", {0: 1, 1: 2})
    deliver(site, "mains/hall.csv", 3, "hall", {0: 7})
    deliver(site, "mains/mistake.csv", 4, "ghost", {0: 1000})
    deliver(site, "trial/test.csv", 5, "trial", {0: 500})
    site.write(
        "measurements/roof/report.csv", "Day;Time;Yield (Wh)\n2025-04-01;12:00;1500\n2025-04-01;13:00;2500\n"
    )
    write_rules(site, rule(destination="pumps"))
    notify(url, "plant", entity("p1", flow=1))
    notify(url, "trial", entity("t1", flow=9))
    notify(url, "campus", register(0, 100), register(1, 103))
    hss(site, "sync")


def second_week(site, url):
    """Revisions, after which no numbering made afresh would give the same FeatureIDs."""
    plant = site.data / "inbox/pump-station/plant.ifc"
    plant.write_text(plant.read_text().replace(TANK, "0" * 22).replace("T-101", "T-201"))
    City(site).put("west.gml", {"A0": block(40, height=3), "W1": block(0, height=7.5)})
    deliver(site, "mains/april.csv", 8, "main", {0: 10, 1: 25, 2: 30})
    deliver(site, "mains/a-correction.csv", 9, "main", {2: 35})
    deliver(site, "mains/latest.csv", 10, "annex", {2: 3, 3: 4})
    deliver(site, "mains/hall.csv", 11, "hall", {0: 7000})
    reading = HEADER + "web,kiosk,load,2025-04-01T00:00Z,3600000,5\n"
    httpx.post(f"{url}/api/v1/measurements", content=reading).raise_for_status()
    write_rules(site, rule(destination="later"))
    notify(url, "plant", entity("p2", flow=2))
    notify(url, "campus", register(2, 108))
    hss(site, "sync")


def third_week(site, url):
    for what in (
        ["bim", "scrapped"],
        ["city", "lod2/germany/a", "--file", "wrong.gml"],
        ["city", "lod2/germany/b"],
        ["measurements", "mains", "--file", "mistake.csv"],
        ["measurements", "mains", "--file", "hall.csv"],
        ["measurements", "trial"],
        ["ngsi", "trial"],
    ):
        hss(site, "withdraw", *what, "--yes")
    environment = site.environment | {"COUNTRY": "germany", "CITYDB_SRID": "25832"}
    subprocess.run([sys.executable, "-m", "hss_assets.cli.c2t", "-import-data"], env=environment, check=True)
    region = {"country": "germany", "xmin": 8.99, "ymin": 48.7, "xmax": 9.01, "ymax": 48.8}
    run = httpx.post(f"{url}/api/v1/runs", json=region).raise_for_status().json()["run_id"]
    until(lambda: httpx.get(f"{url}/api/v1/runs/{run}").json()["status"] == "completed", "the region")
    with receiver() as webhook:
        site.variables["HSS_ALERTS_WEBHOOK_URL"] = webhook.url
        broken = site.write("inbox/pump-station/broken.ifc", "no model")
        assert site.hss("sync").returncode == 1
        broken.unlink()
        hss(site, "sync")
    del site.variables["HSS_ALERTS_WEBHOOK_URL"]
    hss(site, "tidy")
    listed = httpx.get(f"{url}/api/v1/publications").json()
    publications = {each["made_for"]: each["id"] for each in listed}
    address = f"{url}/api/v1/publications/{publications['pump-station']}"
    httpx.patch(address, json={"roles": ["staff"]}).raise_for_status()
    answers = {view: sorted(site.sql(query), key=str) for view, query in QUESTIONS.items()}
    notify(url, "plant", entity("waiting", flow=3))
    return {"questions": QUESTIONS, "answers": answers, "publications": publications, "region": run}


def main(folder):
    assert Path(hss_assets.__file__).is_relative_to(Path.cwd())
    site = Site(folder / "data")
    site.variables["HSS_WORKERS"] = "1"
    site.write("hss.toml", SETTINGS)
    with serving(site) as url:
        first_week(site, url)
        second_week(site, url)
        record = third_week(site, url)
    (folder / "record.json").write_text(json.dumps(record, indent=1, default=str))
    print("Empty stores:", [store.name for store in all_stores() if not store.places(site.settings)])
    (folder / "inputs").mkdir()
    for name in INPUTS:
        shutil.move(site.data / name, folder / "inputs")
    # Nothing depends on these, and Dagster's history names this machine.
    for part in (site.data / "var").iterdir():
        if part.name not in ("kept", "derived"):
            shutil.rmtree(part) if part.is_dir() else part.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
