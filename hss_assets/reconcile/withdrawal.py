"""Removing what was built from a partition, and what was built from that in turn; and bringing it back."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hss_assets.reconcile.asset_graph import stages_feeding
from hss_assets.reconcile.content_hashes import content_digest
from hss_assets.reconcile.ledger import Ledger, Withdrawn
from hss_assets.reconcile.stage import Stage, Withdrawal
from hss_assets.reconcile.survey import fed_by
from hss_assets.storage.locks import hold

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Step:
    stage: Stage
    partition: str
    file: str | None
    withdrawal: Withdrawal
    downstream: bool = False
    """Its input is the output of another step. Should that be built again, even the same, this follows."""


def plan_withdrawal(stages: Sequence[Stage], stage: Stage, partition: str, file: str | None) -> list[Step]:
    """The steps, the furthest downstream first, so that each still finds the input that it must remember."""
    withdrawal = stage.withdrawal(partition, file)
    if withdrawal is None:
        return []
    followers = [] if file else [other for other in stages if stage.name in stages_feeding(other.name)]
    downstream = [
        replace(step, downstream=True)
        for follower in followers
        for name in fed_by(follower, stage, partition)
        for step in plan_withdrawal(stages, follower, name, None)
    ]
    return [*downstream, Step(stage, partition, file, withdrawal)]


def withdraw(step: Step) -> None:
    stage = step.stage
    ledger = Ledger(stage.settings, stage.name, step.partition)
    with hold(ledger.lock, lambda: log.info("Waiting for the run of %s to end.", step.partition)):
        ledger.void_receipt()
        mark = None
        if step.file is None:
            seen = stage.observe(step.partition) if step.partition in stage.partitions() else None
            content = "" if step.downstream else content_digest(ledger, seen)
            mark = Withdrawn(step.partition, content, seen.input_digest if seen else "")
        # Asked again, because a run may have ended while the user was reading the list.
        (stage.withdrawal(step.partition, step.file) or step.withdrawal).carry_out()
        # Last, so that what a server refused to remove is never called withdrawn.
        if mark:
            ledger.mark_withdrawn(mark)


def plan_reinstatement(stage: Stage, partition: str, file: str | None) -> Step | None:
    """What follows from it comes back by itself, since its input is then written anew."""
    reinstatement = stage.reinstatement(partition, file)
    return Step(stage, partition, file, reinstatement) if reinstatement else None


def reinstate(step: Step) -> None:
    ledger = Ledger(step.stage.settings, step.stage.name, step.partition)
    with hold(ledger.lock, lambda: log.info("Waiting for the run of %s to end.", step.partition)):
        ledger.void_receipt()
        step.withdrawal.carry_out()
        ledger.mark_withdrawn(None)
