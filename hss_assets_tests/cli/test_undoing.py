"""`hss accept` after a withdrawal, also once more has arrived."""

import pytest

from hss_assets.cli.main import main
from hss_assets_tests.ngsi.samples import entity, spool

HEADER = "providerId,meterId,eventId,startAt,duration,measurement.kwh\n"


@pytest.fixture
def hss(site, monkeypatch):
    for name, value in site.environment.items():
        monkeypatch.setenv(name, value)
    return lambda *words: main([*words, "--yes"])


@pytest.mark.long
def test_a_collectors_rows_come_back_file_by_file_or_together(site, hss):
    def deliver(day, kwh):
        site.write(f"measurements/c/{day}.csv", f"{HEADER}p,m,e,2025-01-0{day}T00:00Z,3600000,{kwh}\n")
        site.sync("measurements")

    def rows():
        return [kwh for (kwh,) in site.sql("SELECT kwh FROM measurements ORDER BY 1")]

    for day, kwh in ((1, 1), (1, 10), (2, 2)):
        deliver(day, kwh)
    assert hss("withdraw", "measurements", "c") == 0
    deliver(3, 3)
    assert (hss("accept", "measurements", "c", "--file", "2.csv"), rows()) == (0, [2, 3])
    assert (hss("accept", "measurements", "c"), rows()) == (0, [2, 3, 10])
    assert hss("accept", "measurements", "c") == 1


def test_a_services_rows_come_back_though_it_has_notified_since(site, hss):
    spool(site, entity(flow=1))
    site.sync("ngsi")
    assert hss("withdraw", "ngsi", "plant") == 0
    spool(site, entity(flow=2))
    site.sync("ngsi")
    assert hss("accept", "ngsi", "plant") == 0
    assert site.sql("SELECT attr_value FROM ngsi_history ORDER BY 1") == [("1",), ("2",)]
