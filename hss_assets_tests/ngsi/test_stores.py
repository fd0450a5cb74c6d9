import sqlite3
from contextlib import closing

import pytest

from hss_assets.errors import SettingsError
from hss_assets.ngsi.receive.spool import Spool
from hss_assets.ngsi.rules.rule_book import RuleBook
from hss_assets_tests.ngsi.samples import entity, rule, spool, write_rules


def test_the_spool_leaves_shared_memory_when_hosts_come_to_share_it(site):
    def journal():
        with closing(Spool(site.settings).connect()) as database:
            return database.execute("PRAGMA journal_mode").fetchone()[0]

    spool(site, entity())
    assert journal() == "wal"
    site.variables["HSS_CLUSTER_DATABASE_URL"] = "postgresql://127.0.0.1:1/unused"
    assert journal() == "delete"
    spool(site, entity())
    assert len(Spool(site.settings).read(0, 2**62, 10, 10**6)) == 2


def test_a_newer_spool_and_newer_rules_are_refused(site):
    write_rules(site, rule())
    spool(site, entity())
    with closing(sqlite3.connect(Spool(site.settings).path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(SettingsError, match="has format 2"):
        Spool(site.settings).services()
    version = RuleBook(site.settings).current().version
    site.write(f"var/kept/ngsi/rules/{version}.json", '{"format": 2}')
    with pytest.raises(SettingsError, match="has format 2"):
        RuleBook(site.settings).version(version)
