"""The parsers of readings, meter records and the carbon table."""

import gzip
import json
from functools import partial

from hss_assets.measurements.dry_run import try_document
from hss_assets.measurements.usage.carbon import load_intensities


def measurements(site):
    site.write(
        "hss.toml",
        '[measurements.collectors.own]\ntime_zone = "Europe/Berlin"\ndate_order = "dmy"\n'
        'start = "{Datum} {Zeit}"\nvalues = [{ column = "{n} [kWh]", meter = "{n}" },'
        '{ column = "Stand", unit = "Wh", cumulative = true }]',
    )
    standard = (
        "providerId,meterId,eventId,startAt,endAt,duration,location,measurement.watts,note\n"
        'acme,m1,load,2024-03-31T00:00:00Z,,60000,country:uk,261,"a, b"\n'
        "acme,m1,load,2024-03-31T01:01:00+01:00,2024-03-31T00:02:00Z,,,1.5e2,\n"
    )
    own = "Bericht\n\nDatum;Zeit;Haus [kWh];Stand\n" + "".join(
        f"27.10.2024;{time};1.234,5;{100 + n}\n"
        for n, time in enumerate(["01:30", "02:30", "02:30", "03:30"])
    )
    row = {"providerId": "a", "meterId": "m", "eventId": "e", "startAt": 1700000000, "duration": 60000}
    rows = [{**row, "measurement": {"kwh": 1.5}}, {**row, "meterId": "n", "measurement.watts": 2}]
    files = {
        "plain/a.csv": standard,
        "plain/b.csv.gz": gzip.compress(standard.encode(), mtime=0),
        "plain/c.csv": standard.encode("utf-16"),
        "plain/d.json": json.dumps(rows),
        "plain/e.jsonl": "\n".join(map(json.dumps, rows)),
        "plain/meters.csv": "providerId,meterId,purpose,parent,direction\na,m,all,,\na,n,pv,m,export\n",
        "own/f.csv": own,
    }
    settings = site.settings

    def read(file):
        try_document(settings, file.parent.name, file.name, partial(file.open, "rb")).as_shown()

    for name, content in files.items():
        yield site.write(f"measurements/{name}", content), read


def carbon(site):
    text = "Entity,Code,Year,Carbon intensity\nGermany,DEU,2023,380.5\nWorld,,2023,480\nFrance,FRA,2022,\n"
    settings = site.settings
    yield site.write("measurements/carbon_intensity.csv", text), lambda _: load_intensities(settings)


PARSERS = (measurements, carbon)
