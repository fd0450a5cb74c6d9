"""Telling the webhook of a full disk, or of the cluster's database. Each stops Dagster, so no sensor can."""

import errno
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hss_assets.errors import HssError, OutageError
from hss_assets.operations import webhook
from hss_assets.reconcile.attempt import describe
from hss_assets.settings import Settings
from hss_assets.storage.cluster.database import check_database
from hss_assets.storage.full_disk import MAKE_ROOM

SECONDS_BETWEEN_LOOKS = 15.0

_PROBE_BYTES = 1 << 20


def report_outages(settings: Settings) -> None:
    """One look. It never raises, and asks nothing while no webhook is set."""
    if not webhook.is_configured(settings):
        return
    for subject, check in ((webhook.DISK, _check_disk), (webhook.DATABASE, check_database)):
        try:
            check(settings)
        except (HssError, OSError) as error:
            webhook.report_problem(settings, subject, describe(error))
        else:
            webhook.report_problem(settings, subject, None)


def _check_disk(settings: Settings) -> None:
    """By writing, since the free space tells nothing of a quota."""
    folder = settings.var if settings.var.is_dir() else settings.data
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OutageError(f"The disk of {folder} is full. {MAKE_ROOM}") from error
        raise OutageError(f"{folder} cannot be written to: {error.strerror}.") from error


@contextmanager
def watching_for_outages(settings: Settings) -> Iterator[None]:
    """Look now, and go on looking until the block ends."""
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(SECONDS_BETWEEN_LOOKS):
            report_outages(settings)

    report_outages(settings)
    # Not joined: a look can wait ten seconds for a server that is gone.
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
