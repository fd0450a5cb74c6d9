import time
from contextlib import suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from hss_assets.bim.stage import BimStage
from hss_assets.errors import OutageError
from hss_assets.reconcile.attempt import begin
from hss_assets.server import looks, metrics
from hss_assets_tests.ngsi.samples import entity, spool
from hss_assets_tests.operations.helpers import tidy
from hss_assets_tests.support.http import bearer, client_for

ODD = 'Hall "2", é'


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}


@pytest.fixture
def always_fresh(monkeypatch):
    monkeypatch.setattr(looks, "_LONGEST_REUSE_SECONDS", 0)


def test_it_tells_of_failures_also_during_a_retry_and_of_a_backlog(site, always_fresh):
    stage = BimStage(site.settings, None)
    for group in ("new", ODD):
        site.write(f"inbox/{group}/model.ifc", "")
    with suppress(OutageError), begin(stage, ODD):
        raise OutageError("down")
    spool(site, entity(), recv_ms=int(time.time() - 5000) * 1000)
    tidy(site)
    failing = ("hss_partition_failing", ODD, "bim", "bim")
    with client_for(site.settings) as client:
        found = scrape(client)
        assert [found["hss_partitions", "bim", "bim", state] for state in ("failed", "waiting", "fresh")] == [
            1,
            1,
            0,
        ]
        assert (found[failing], found["hss_watching",], found["hss_housekeeping_errors",]) == (1, 0, 0)
        assert 5000 <= found["hss_ngsi_spool_oldest_seconds",] < 6000
        assert 0 < found["hss_disk_free_bytes",] < found["hss_disk_size_bytes",]
        assert {value for key, value in found.items() if key[0] == "hss_readable"} == {1}
        with begin(stage, ODD) as attempt:
            assert failing in scrape(client)
            attempt.finish()
        assert failing not in scrape(client)


def test_a_broken_settings_file_is_a_metric_and_hides_no_other(site, always_fresh):
    with client_for(site.settings) as client:
        site.write("hss.toml", "[bim")
        found = scrape(client)
    assert (found["hss_readable", "settings"], ("hss_disk_free_bytes",) in found) == (0, True)


def test_it_needs_a_reader_and_a_second_scrape_costs_no_look(site, monkeypatch):
    looks = []
    monkeypatch.setattr(metrics, "REUSE_SECONDS", 300)
    monkeypatch.setattr(metrics, "_look", lambda _: looks.append(1) or [])
    site.write("hss.toml", "[server.tokens.prometheus]\nroles = ['hss-reader']")
    site.variables["HSS_SERVER_TOKENS_PROMETHEUS_SECRET"] = token = "a-token-for-prometheus"
    with client_for(site.settings) as client:
        statuses = [client.get("/metrics", headers=h).status_code for h in ({}, bearer(token), bearer(token))]
    assert (statuses, looks) == ([401, 200, 200], [1])
