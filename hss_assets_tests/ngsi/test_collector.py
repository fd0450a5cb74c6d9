import pytest

from hss_assets_tests.ngsi.samples import body, headers, route, write_content
from hss_assets_tests.support.http import client_for

COLLECTOR = """
[measurements.collectors.meters]
ngsi = {service = "plant", entity_type = "Meter"}
provider = "plant"
meter = "{entity_id}"
event = "supply"
duration = "30min"
values = [{column = "power", unit = "W"}]
"""


def test_a_notified_attribute_counts_in_usage_and_follows_a_reroute(site):
    def notify(client, minute, watts):
        power = {"value": watts, "metadata": {"TimeInstant": {"value": f"2024-03-01T10:{minute:02}:00Z"}}}
        sent = body({"id": "m1", "type": "Meter", "power": power})
        assert client.post("/notify", content=sent, headers=headers("Plant")).status_code == 200

    def usage():
        assert not any(site.sync("ngsi", "measurements").values())
        return site.sql("SELECT meter_id, hour(period_start), energy_kwh FROM usage_hourly")

    site.write("hss.toml", COLLECTOR)
    with client_for(site.settings) as client:
        notify(client, 0, 1000)
        assert usage() == [("m1", 10, pytest.approx(0.5))]
        notify(client, 30, 3000)
        assert usage() == [("m1", 10, pytest.approx(2))]
    write_content(site, {"attributeName": "power", "scale": 10})
    route(site, "Plant", reroute=True)
    assert usage() == [("m1", 10, pytest.approx(20))]
