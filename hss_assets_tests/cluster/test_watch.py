"""The webhook hears that the cluster's database is down."""

from contextlib import closing

from hss_assets.operations import outage_watch
from hss_assets.operations.outage_watch import report_outages, watching_for_outages
from hss_assets_tests.operations.helpers import receiver
from hss_assets_tests.support.waiting import until


def test_each_outage_of_the_database_is_told_once(site, postgres, database, monkeypatch):
    def let_in(allowed):
        with closing(postgres.connect()) as connection:
            connection.cursor().execute(f"ALTER DATABASE {database} ALLOW_CONNECTIONS {allowed}")

    monkeypatch.setattr(outage_watch, "SECONDS_BETWEEN_LOOKS", 0.02)
    with receiver() as hook:
        site.variables["HSS_ALERTS_WEBHOOK_URL"] = hook.url
        for is_up, calls in [(True, 0), (False, 1), (False, 1), (True, 1)]:
            let_in(is_up)
            report_outages(site.settings)
            assert len(hook.calls) == calls
        with watching_for_outages(site.settings):
            let_in(False)
            until(lambda: len(hook.calls) == 2, "the second outage to be told")
    (failure,) = hook.calls[1]["failures"]
    assert (failure["flow"], failure["job"], failure["retried"]) == (None, "database", True)
    assert failure["error"].startswith(f"PostgreSQL at 127.0.0.1:{postgres.port}/{database} cannot be used")
