"""Telling the webhook that the cluster's database is down. Dagster stops with it, so no sensor can."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hss_assets.errors import HssError
from hss_assets.operations import webhook
from hss_assets.reconcile.attempt import describe
from hss_assets.settings import Settings
from hss_assets.storage.cluster.database import check_database

SECONDS_BETWEEN_LOOKS = 15.0


def report_database(settings: Settings) -> None:
    """One look. It never raises, and asks nothing while no webhook is set."""
    if not webhook.is_configured(settings):
        return
    try:
        check_database(settings)
    except (HssError, OSError) as error:
        webhook.report_problem(settings, webhook.DATABASE, describe(error))
    else:
        webhook.report_problem(settings, webhook.DATABASE, None)


@contextmanager
def watching_database(settings: Settings) -> Iterator[None]:
    """Look now, and go on looking until the block ends."""
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(SECONDS_BETWEEN_LOOKS):
            report_database(settings)

    report_database(settings)
    # Not joined: a look can wait ten seconds for a server that is gone.
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
