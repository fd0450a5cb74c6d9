"""One look at a stage: does what is built match what is there? Sensors and commands share it."""

import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from hss_assets.errors import OutageError, SettingsError
from hss_assets.reconcile.attempt import describe
from hss_assets.reconcile.bucket_scans import GRACE_SECONDS, Scan
from hss_assets.reconcile.decision import Action, decide
from hss_assets.reconcile.ledger import Ledger, Record, recorded_partitions, scratch_root
from hss_assets.reconcile.listing import Listing
from hss_assets.reconcile.rota import Rota
from hss_assets.reconcile.settling import settle, vouch_for
from hss_assets.reconcile.stage import Stage, fingerprint
from hss_assets.storage.locks import hold_if_free, is_held
from hss_assets.storage.names import slug
from hss_assets.storage.silence import no_answer

State = Literal["fresh", "waiting", "running", "failed", "held", "withdrawn"]

BRIEFLY = GRACE_SECONDS + 0.2
"""The `patience` of those who look again soon."""
_SILENCE_SECONDS = 10


@dataclass(frozen=True)
class Status:
    partition: str | None
    """None when the stage as a whole could not be looked at."""
    state: State
    reason: str
    error: str | None = None
    due: bool = False
    """A run should start now."""
    retry: bool = False
    """It failed for an outside cause, so another run may succeed with no change."""
    settles_at: float | None = None
    last: Record | None = None
    idle: bool = False
    """Nothing is to be built unless someone asks."""
    scan: Scan | None = None
    """Its bucket is still being listed, so nothing more is known."""


def survey(
    stage: Stage,
    *,
    with_vanished: bool = False,
    patience: float = _SILENCE_SECONDS + 1,
    rota: Rota | None = None,
) -> list[Status]:
    """The status of each partition. One that cannot be listed fails alone.

    All buckets are listed at once, and each is waited for until `patience` seconds after that began.
    """
    try:
        scan = stage.scan_for_partitions()
        if scan and not scan.ends_within(patience):
            return [_being_listed(None, scan, None)]
        present = stage.partitions()
        if not present or stage.is_emptied():
            refuse_missing_folder(stage)
        if rota:
            rota.turn()
        with stage.one_look():
            statuses = [status_of(stage, partition, rota) for partition in present]
        statuses = [_once_listed(stage, status, patience) for status in statuses]
        if with_vanished:
            vanished = set(recorded_partitions(stage.settings, stage.name)) - set(present)
            statuses += [_vanished(stage, partition) for partition in sorted(vanished)]
    except Exception as error:
        return [_unlisted(None, error)]
    return statuses


def status_of(stage: Stage, partition: str, rota: Rota | None = None) -> Status:
    try:
        return _status_of(stage, partition, rota or Rota())
    except Exception as error:
        return _unlisted(partition, error)


def _once_listed(stage: Stage, status: Status, patience: float) -> Status:
    if status.scan is None or status.partition is None:
        return status
    status.scan.ends_within(patience)
    return status_of(stage, status.partition)


def _being_listed(partition: str | None, scan: Scan, last: Record | None) -> Status:
    if time.time() - scan.answered_at < _SILENCE_SECONDS:
        return Status(partition, "waiting", "its bucket is being listed", last=last, scan=scan)
    name = partition or "the inbox"
    error = f"The bucket of {name} cannot be listed: {no_answer(_SILENCE_SECONDS)}. Check the server."
    return Status(partition, "failed", "its input cannot be listed", error, scan=scan)


def _unlisted(partition: str | None, error: Exception) -> Status:
    """Whatever one flow raises, such as a database's own error, the others go on."""
    reason = "a setting is wrong" if isinstance(error, SettingsError) else "its input cannot be listed"
    return Status(partition, "failed", reason, describe(error))


def _status_of(stage: Stage, partition: str, rota: Rota) -> Status:
    ledger = Ledger(stage.settings, stage.name, partition)
    was_running = is_held(ledger.lock)
    if scan := stage.unfinished_scan(partition):
        if was_running:
            return Status(partition, "running", "a run is under way", last=ledger.last())
        return _being_listed(partition, scan, ledger.last())
    observation = stage.observe(partition)
    last = ledger.last()
    outputs = rota.outputs(stage, partition, last)
    now = time.time()
    # Asked before and after, so that a run that ends or begins meanwhile is not taken for a dead one.
    running = was_running or is_held(ledger.lock)
    decision = decide(observation.fingerprint, outputs, last, running=running, now=now)
    if decision.action is Action.RUNNING:
        return Status(partition, "running", decision.reason, last=last)
    withdrawn = ledger.withdrawn()
    if withdrawn and withdrawn.input_digest == observation.input_digest:
        if last and last.is_conclusive:
            return Status(partition, "waiting", "its withdrawal was restored from a back-up", due=True)
        return Status(partition, "withdrawn", "withdrawn until its content changes, or `hss accept`")
    if decision.action is Action.EQUAL:
        return Status(partition, "fresh", decision.reason, last=last)
    if observation.idle:
        return Status(partition, "fresh", f"nothing to do: {observation.idle}", last=last, idle=True)
    settled = settle(ledger, observation, last, stage.settings.settle_seconds, now)
    if settled.ready and settled.rest_at is not None:
        # A run would be given the settled files alone, and those may have failed before.
        decision = decide(settled.ready.fingerprint, outputs, last, running=False, now=now)
    if decision.action is Action.HELD:
        return Status(
            partition, "held", decision.reason, decision.error, settles_at=settled.rest_at, last=last
        )
    if decision.error:
        due, retry = decision.action is Action.RUN, decision.action is not Action.PARKED
        return Status(partition, "failed", decision.reason, decision.error, due, retry, settled.rest_at, last)
    if observation.hold:
        return Status(partition, "waiting", observation.hold, last=last)
    reason = _reason(ledger, observation.listing, last) or decision.reason
    if settled.ready is None:
        reason = f"{reason}; waiting for its files to stop changing"
    return Status(
        partition, "waiting", reason, due=bool(settled.ready), settles_at=settled.rest_at, last=last
    )


def wants_daemon_run(stage: Stage, status: Status) -> bool:
    """Whether the daemon should start a run now. A command does not let a partition rest."""
    resting = status.last and 0 <= time.time() - status.last.at < stage.rest_seconds()
    return status.due and not resting


def offered_partitions(stage: Stage, statuses: Sequence[Status]) -> list[str] | None:
    """Those that Dagster should list, since a run could build them. None while that is unknown."""
    if any(status.partition is None for status in statuses):
        return None
    return sorted(
        status.partition
        for status in statuses
        if status.partition and status.state != "withdrawn" and (stage.builds_on_request or not status.idle)
    )


def fed_by(follower: Stage, stage: Stage, partition: str) -> dict[str, Listing]:
    """The follower's partitions that consist of this partition's output files, with their listings."""
    delivered = {file.resolve() for file in stage.output_files(partition)}
    folder = follower.input_folder()
    if not (folder and any(file.is_relative_to(folder.resolve()) for file in delivered)):
        return {}
    fed = {}
    for name in follower.partitions():
        listing = follower.observe(name).listing
        root = listing.root
        if root and listing.entries and all((root / e.path).resolve() in delivered for e in listing.entries):
            fed[name] = listing
    return fed


def hand_over(stage: Stage, partition: str, followers: Iterable[Stage]) -> None:
    """After a run, spare the following stages a second wait for the files that it wrote."""
    last = Ledger(stage.settings, stage.name, partition).last()
    if not last or last.outputs != fingerprint(stage.output_state(partition)):
        return
    for follower in followers:
        try:
            for name, listing in fed_by(follower, stage, partition).items():
                vouch_for(Ledger(follower.settings, follower.name, name), listing)
        except Exception:
            # The follower's own survey reports it.
            continue


def sweep_scratch(stage: Stage) -> None:
    """Remove the temporary folders of runs that were killed."""
    root = scratch_root(stage.settings, stage.name)
    if not (root.is_dir() and any(root.iterdir())):
        return
    for partition in recorded_partitions(stage.settings, stage.name):
        if (root / slug(partition)).exists():
            ledger = Ledger(stage.settings, stage.name, partition)
            with hold_if_free(ledger.lock) as free:
                if free:
                    shutil.rmtree(ledger.scratch, ignore_errors=True)


def _reason(ledger: Ledger, listing: Listing, last: Record | None) -> str:
    if last is None or last.listing_digest == listing.digest:
        return ""
    return str(listing.changes_since(ledger.listing("tried")))


def refuse_missing_folder(stage: Stage) -> None:
    folder = stage.input_folder()
    if folder is None or (folder.is_dir() and any(folder.iterdir()) and not stage.is_emptied()):
        return
    recorded = recorded_partitions(stage.settings, stage.name)
    if any(not Ledger(stage.settings, stage.name, partition).withdrawn() for partition in recorded):
        raise OutageError(
            f"{folder} is {'empty' if folder.exists() else 'gone'}, as a share is that is not mounted. "
            f"Mount it again. If it was cleared on purpose, make the empty file {folder / '.keep'}. "
            "What was built from it stays."
        )
    if not folder.exists() and (setting := stage.input_setting()):
        raise OutageError(f"There is no folder at {folder}. Make or mount it, or mend `{setting}`.")


def _vanished(stage: Stage, partition: str) -> Status:
    ledger = Ledger(stage.settings, stage.name, partition)
    if ledger.withdrawn():
        return Status(partition, "withdrawn", "withdrawn, and its input is gone")
    left = "nothing was built from it" if ledger.recall("built") is None else "what was built from it stays"
    return Status(partition, "fresh", f"its input is gone; {left}")
