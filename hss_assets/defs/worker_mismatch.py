"""A worker whose settings or versions differ from those of `hss up`.

Its receipts would never satisfy the sensor, which would ask for the same run for ever.
"""

import socket
from contextlib import suppress

import dagster as dg

from hss_assets.errors import SettingsError
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.stage import Stage
from hss_assets.storage.cluster.settings import ClusterSettings

_EXPECTED_TAG = "hss/expected"


def expectation(stage: Stage, partition: str) -> dict[str, str]:
    """For a run that goes to the workers, a tag with the partition's fingerprint as this machine sees it."""
    # Input that cannot be listed is for the run to report.
    with suppress(Exception):
        if stage.settings.section(ClusterSettings).broker_url:
            return {_EXPECTED_TAG: stage.observe(partition).fingerprint}
    return {}


def refuse_disagreement(
    instance: dg.DagsterInstance, run: dg.DagsterRun, stage: Stage, partition: str
) -> None:
    """One difference may be a change since the request. The same difference twice is not."""
    expected = run.tags.get(_EXPECTED_TAG)
    last = Ledger(stage.settings, stage.name, partition).last()
    if not (expected and last and last.run_id and last.fingerprint != expected):
        return
    before = instance.get_run_by_id(last.run_id)
    repeated = before and before.tags.get(_EXPECTED_TAG) == expected
    if repeated and stage.observe(partition).fingerprint == last.fingerprint:
        raise SettingsError(
            f"The worker on {socket.gethostname()} sees {partition} otherwise than `hss up` does. Give both "
            "the same HSS_* variables, the same versions of hss and its converters, and the same files."
        )
