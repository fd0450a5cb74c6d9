"""Letting a held change through."""

import getpass
import logging
import os
from dataclasses import replace

from hss_assets.reconcile.ledger import Ledger, Record
from hss_assets.reconcile.stage import Stage
from hss_assets.storage.locks import hold

log = logging.getLogger(__name__)


def user_name() -> str:
    """Of whoever runs this command, also through sudo."""
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"


def accept(stage: Stage, shown: Record, by: str | None = None) -> None:
    """Accept the changes that the user was shown. Any that were held since then stay held."""
    ledger = Ledger(stage.settings, stage.name, shown.partition)
    with hold(ledger.lock, lambda: log.info("Waiting for the run of %s to end.", shown.partition)):
        stage.note_acceptance(shown.partition, by or user_name())
        ledger.mark_accepted(shown.held)
        if (last := ledger.last()) and last.held:
            ledger.record(replace(last, outcome="incomplete", error=None, held=()))
