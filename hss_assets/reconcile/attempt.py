"""One run's hold on a partition: its lock, its own listing, its scratch folder and its record."""

import logging
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from hss_assets.errors import HeldError, HssError, OutageError, is_bad_input
from hss_assets.reconcile.content_hashes import content_digest, content_hashes, ensure_unmoved
from hss_assets.reconcile.ledger import Ledger, Record
from hss_assets.reconcile.listing import Changes, Listing
from hss_assets.reconcile.settling import settle
from hss_assets.reconcile.stage import Observation, Stage, fingerprint
from hss_assets.redaction import redact
from hss_assets.storage.full_disk import full_disk
from hss_assets.storage.locks import hold

log = logging.getLogger(__name__)

S = TypeVar("S", bound=Stage)
T = TypeVar("T")

SETTLE_PATIENCE = 12
"""How many settle periods a run or a one-shot command waits for files that keep changing."""

_MOST_WARNINGS = 10


class Attempt(Generic[S]):
    """What a run works from. The listing is the run's own, taken under the lock once it had settled."""

    def __init__(
        self,
        stage: S,
        ledger: Ledger,
        observation: Observation,
        options: Mapping[str, Any],
        run_id: str | None,
    ) -> None:
        self.stage = stage
        self.settings = stage.settings
        self.partition = ledger.partition
        self.observation = observation
        self.listing: Listing = observation.listing
        self.options = options
        """What a command asked of this run alone, such as a bounding box. The UI's runs have `manual`."""
        self.wanted: Collection[str] = ()
        """The keys of the assets that the run builds."""
        self._warnings: list[str] = []
        self.withdrawn = False
        """The partition was withdrawn and its content is the same: build nothing."""
        self._ledger = ledger
        self._results: dict[Callable[..., Any], Any] = {}
        self._complete = True
        self._error: Exception | None = None
        self._finished = False
        last = ledger.last()
        self._has_outputs = bool(last and last.is_conclusive)
        again = last and last.fingerprint == observation.fingerprint and last.outcome in ("started", "failed")
        self._record = Record(
            self.partition,
            observation.fingerprint,
            self.listing.digest,
            "started",
            time.time(),
            attempts=last.attempts + 1 if last and again else 1,
            run_id=run_id,
        )

    @cached_property
    def scratch(self) -> Path:
        """An empty folder of this run's own. It is removed afterwards, also after a crash."""
        self._ledger.scratch.mkdir(parents=True, exist_ok=True)
        return self._ledger.scratch

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Each listed file's content hash, by path."""
        return content_hashes(self._ledger, self.listing)

    @cached_property
    def changes(self) -> Changes:
        """How the listing differs from that of the last complete run. For people: reuse goes by `hashes`."""
        return self.listing.changes_since(self._ledger.listing("built"))

    @cached_property
    def accepted(self) -> frozenset[str]:
        """The keys of the held changes that someone has accepted."""
        return self._ledger.accepted()

    def hold_unless_accepted(self, changes: Mapping[str, str]) -> None:
        """End the run as held if one of these changes has not been accepted.

        A key names a change by its content, and its text says what would be lost.
        """
        if waiting := {key: text for key, text in changes.items() if key not in self.accepted}:
            raise HeldError(waiting)

    def ensure_unmoved(self, paths: Iterable[str] | None = None) -> None:
        """Raise `InputMoved` if these files (or any) changed since the listing.

        Call it after reading a file and before keeping the result under that file's hash.
        """
        entries = self.listing.entries if paths is None else [self._entries[path] for path in paths]
        ensure_unmoved(self.listing, entries)

    def once(self, step: Callable[[Any], T]) -> T:
        """`step(self)`, computed once in this run. Assets share work through it, and each can run alone."""
        if step not in self._results:
            self._results[step] = step(self)
        return self._results[step]

    def warn(self, findings: Sequence[str]) -> None:
        """Log what a check found, and keep it for `hss status`."""
        shown = list(findings[:_MOST_WARNINGS])
        if len(findings) > len(shown):
            shown.append(f"{len(findings) - len(shown)} more of this kind.")
        for text in shown:
            log.warning("%s %s: warning: %s", self.stage.flow, self.partition, text)
        self._warnings += shown

    def leave_incomplete(self) -> None:
        """Write no receipt, because this run is asked for only a part of the work."""
        self._complete = False

    def finish(self) -> None:
        """Every output is in place."""
        self._finished = True

    def fail(self, error: Exception) -> None:
        self._error = self._error or error

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Whatever ends the block early, Ctrl-C too, fails the attempt."""
        try:
            yield
        except Exception as error:
            self.fail(error)
            raise
        except BaseException:
            self.fail(OutageError("Its last run was cancelled before it finished."))
            raise

    @cached_property
    def _entries(self) -> dict[str, Any]:
        return {entry.path: entry for entry in self.listing.entries}

    def _open(self) -> None:
        self._ledger.record(self._record)
        self._ledger.remember("tried", self.listing.entries)
        shutil.rmtree(self._ledger.scratch, ignore_errors=True)
        if mark := self._ledger.withdrawn():
            self.withdrawn = (
                self.observation.input_digest == mark.input_digest
                or content_digest(self._ledger, self.observation) == mark.content
            )
            self._ledger.mark_withdrawn(
                replace(mark, input_digest=self.observation.input_digest) if self.withdrawn else None
            )
            if (
                self.withdrawn
                and self._has_outputs
                and (again := self.stage.withdrawal(self.partition, None))
            ):
                again.carry_out()

    def _close(self) -> None:
        shutil.rmtree(self._ledger.scratch, ignore_errors=True)
        record = replace(self._record, at=time.time(), warnings=tuple(self._warnings))
        if isinstance(self._error, HeldError):
            record = replace(record, outcome="held", error=describe(self._error), held=self._error.keys)
        elif self._error:
            # A setting's mend (a secret, a missing program) may show in no fingerprint, so it is retried.
            refused = is_bad_input(self._error)
            record = replace(record, outcome="refused" if refused else "failed", error=describe(self._error))
        elif self._finished and self._complete and not self.withdrawn:
            self._ledger.remember("built", self.listing.entries)
            outputs = fingerprint(self.stage.output_state(self.partition))
            record = replace(record, outcome="built", outputs=outputs)
        else:
            record = replace(record, outcome="incomplete")
        if record.outcome in ("refused", "held"):
            # If they cannot be looked at, the next survey says why.
            with suppress(Exception):
                record = replace(record, outputs=fingerprint(self.stage.output_state(self.partition)))
        self._ledger.record(record)


@contextmanager
def begin(
    stage: S, partition: str, options: Mapping[str, Any] | None = None, run_id: str | None = None
) -> Iterator[Attempt[S]]:
    """Take a partition for one run. The old receipt is void from here; `finish` earns a new one."""
    ledger = Ledger(stage.settings, stage.name, partition)
    with hold(ledger.lock, lambda: log.info("Waiting for another run of %s to end.", partition)):
        attempt = Attempt(stage, ledger, _observe_at_rest(stage, ledger), options or {}, run_id)
        try:
            with attempt.watched():
                attempt._open()
                yield attempt
        finally:
            attempt._close()


def describe(error: Exception) -> str:
    return redact(_in_words(error))


def _in_words(error: Exception) -> str:
    if isinstance(error, HssError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(full_disk(error) or f"Unexpected {type(error).__name__}: {error}")


def _observe_at_rest(stage: Stage, ledger: Ledger) -> Observation:
    seconds = stage.settings.settle_seconds
    for _ in range(SETTLE_PATIENCE):
        stage.before_look(ledger.partition)
        observation = stage.observe(ledger.partition)
        settled = settle(ledger, observation, ledger.last(), seconds, time.time())
        if settled.ready or settled.rest_at is None:
            return settled.ready or observation
        log.info("Waiting for the files of %s to stop changing.", ledger.partition)
        time.sleep(max(0, settled.rest_at - time.time()))
    raise OutageError(
        f"The files of {ledger.partition} keep changing. They are taken up once they have settled."
    )
