"""The reading of `hss.toml`, and of the options that a question about usage takes."""

from urllib.parse import parse_qsl

from starlette.testclient import TestClient

from hss_assets import flows
from hss_assets.errors import InputError
from hss_assets.server.app import build_app

_TABLES = [
    'settle_seconds = 2\nworkers = 2\n[bim]\ninbox = "in"\n[tiles]\nversion = "1.0"\n'
    "[retention]\nrun_days = 9\n"
    '[server]\nport = 8001\npublic_url = "https://hss.example.org"\ncors_origins = ["https://example.org"]\n',
    '[publish]\ninitial_roles = ["staff"]\n[publish.tiles]\nroot = "tiles"\npath = "a/{name}"\n'
    'public_url = "https://example.org/{path}"\ns3 = { bucket = "site" }\n',
    '[city.countries.japan]\niso = "JP"\nsrid = 6697\n'
    '[city.datasets.at-vienna]\ncrs = "EPSG:31256"\naxis_order = "east_first"\n',
    '[measurements]\ntime_zone = "Europe/Rome"\ncarbon.countries = { de = 380 }\n'
    '[measurements.collectors.own]\nstart = "{Day} {from}"\nduration = "15min"\nencoding = "cp1252"\n'
    'values = [{ column = "{from}-{to}", unit = "kWh", scale = 2, where = { Kind = "E*" } }]\n',
    '[ngsi]\nport = 5050\nallow_from = ["10.0.0.0/8"]\n[ngsi.files.lines]\nfolder = "fiware"\n'
    'file_format = "csv-row"\nstart_at = 2026-03-01T12:00:00Z\n',
]


def hss_toml(site):
    def read(file):
        site.write("hss.toml", file)
        settings = site.settings
        settings.refuse_unknown_tables(flows.SECTIONS)
        for section in flows.SECTIONS:
            settings.section(section)

    for number, text in enumerate(_TABLES):
        yield site.write(f"{number}.toml", text), read


def usage_options(site):
    def read(file):
        pairs = parse_qsl(file.read_bytes().decode(errors="replace"), separator="\n")
        reply = client.get("/api/v1/usage", params=[(key[:4000], value[:4000]) for key, value in pairs])
        assert reply.status_code < 500, reply.text
        if reply.is_error:
            raise InputError(reply.text)

    site.write(
        "measurements/plain/a.csv",
        "providerId,meterId,eventId,startAt,duration,location,measurement.watts\n"
        "acme,m1,load,2024-03-31T00:00:00Z,60000,country:uk/building:B1,261\n",
    )
    assert set(site.sync("measurements").values()) == {None}
    client = TestClient(build_app(site.settings), base_url="http://127.0.0.1")
    questions = [
        "by=meter,day\nfrom=2024-03\nto=2024-04-01T06:00\ntime_zone=Europe/London\nlocation=building:B1",
        "by=location:2,month\nfrom=2024\nmeasure=watts\nmeter=m1\ndirection=import\nformat=csv",
    ]
    for number, text in enumerate(questions):
        yield site.write(f"{number}.txt", text), read


PARSERS = (hss_toml, usage_options)
