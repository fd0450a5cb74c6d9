"""Letting a held change through."""

import logging
from dataclasses import replace

from hss_assets.reconcile.ledger import Ledger, Record
from hss_assets.reconcile.stage import Stage
from hss_assets.storage.locks import hold

log = logging.getLogger(__name__)


def accept(stage: Stage, shown: Record) -> None:
    """Accept the changes that the user was shown. Any that were held since then stay held."""
    ledger = Ledger(stage.settings, stage.name, shown.partition)
    with hold(ledger.lock, lambda: log.info("Waiting for the run of %s to end.", shown.partition)):
        ledger.mark_accepted(shown.held)
        if (last := ledger.last()) and last.held:
            ledger.record(replace(last, outcome="incomplete", error=None, held=()))
