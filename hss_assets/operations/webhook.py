"""Calling a webhook about failures. It compares what is failing with what it has told, at every look."""

import datetime as dt
import html
import json
import logging
import time
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from hss_assets.errors import HssError, OutageError
from hss_assets.operations.settings import AlertSettings
from hss_assets.reconcile.attempt import describe
from hss_assets.reconcile.decision import retry_delay
from hss_assets.reconcile.stage import Stage, fingerprint
from hss_assets.reconcile.survey import Status
from hss_assets.redaction import redact
from hss_assets.settings import Settings
from hss_assets.storage import flocks
from hss_assets.storage.json_store import read_versioned, write_versioned
from hss_assets.storage.locks import hold
from hss_assets.storage.silence import STILL_SILENT, is_silent, note_silence

log = logging.getLogger(__name__)

FORMAT = 1
MOST_PENDING = 200
TIMEOUT_SECONDS = 5
DATABASE = "database"
DISK = "disk"

_MOST_LINES = 10
_LONGEST_ERROR = 2000
_WHOLE = ""
"""In place of a partition's name."""


@dataclass(frozen=True)
class _Failure:
    error: str
    retried: bool
    run_id: str | None = None
    state: str = "failed"

    @property
    def identity(self) -> str:
        """An outage is one failure however its messages vary. Bad input is a new one with each new fault."""
        return "outage" if self.retried else fingerprint(self.error)[:16]


@dataclass
class _Memory:
    told: dict[str, str] = field(default_factory=dict)
    """The identity of each partition's failure, until the partition is well again."""
    pending: list[dict[str, Any]] = field(default_factory=list)
    attempts: int = 0
    tried_at: float = 0

    @property
    def is_due(self) -> bool:
        waits = self.attempts and 0 <= time.time() - self.tried_at < retry_delay(self.attempts)
        return bool(self.pending) and not waits


_unsaved: dict[Path, _Memory] = {}


def report_failures(stage: Stage, statuses: Iterable[Status]) -> None:
    """Give it every survey of a whole stage. It never raises, and costs nothing while no webhook is set."""
    if not is_configured(stage.settings):
        return
    by_name = {status.partition or _WHOLE: status for status in statuses}
    failing = {name: failure for name, status in by_name.items() if (failure := failure_of(status))}
    # A retry that is under way has not yet ended its failure, and a stage that cannot be listed ends none.
    undecided = [name for name, status in by_name.items() if status.state == "running" or status.scan]
    _report(stage.settings, stage.flow, stage.name, failing, None if _WHOLE in by_name else undecided)


def report_failed_starts(stage: Stage, runs: Mapping[str, tuple[str, str]]) -> None:
    """Each partition's latest run and its error. Such a run leaves no record, so no survey shows it."""
    failing = {
        name: _Failure(f"Its runs cannot start: {error}", True, run_id)
        for name, (run_id, error) in runs.items()
    }
    _report(stage.settings, stage.flow, stage.name, failing, (), topic=".starts")


def report_problem(settings: Settings, job: str, error: str | None) -> None:
    """For what belongs to no flow, such as "settings", `DISK` or `DATABASE`. None says that it is well."""
    if is_configured(settings):
        _report(settings, None, job, {_WHOLE: _Failure(error, True)} if error else {}, ())


def is_configured(settings: Settings) -> bool:
    return bool(settings.environment.get("HSS_ALERTS_WEBHOOK_URL"))


def address(settings: Settings) -> str:
    """From the environment alone, so that a broken `hss.toml` can be reported too."""
    url = replace(settings, document={}).section(AlertSettings).webhook_url
    return url.get_secret_value().strip() if url else ""


def count_pending(settings: Settings) -> int:
    return sum(len(_recall(file).pending) for file in _folder(settings).glob("[!.]*.json"))


def call(settings: Settings, text: str, failures: Sequence[Mapping[str, Any]] = ()) -> None:
    from hss_assets.storage.http import FAULTS, ask

    # It logs each address that it calls.
    logging.getLogger("httpx").setLevel(logging.WARNING)
    # Chat servers show `text`, and would take <!channel> or <address|label> in a file's name for markup.
    # Mattermost reads @all and [label](address) too, unless a space of no width divides them.
    plain = html.escape(text, quote=False).replace("@", "@\u200b").replace("](", "]\u200b(")
    body = {"text": plain, "data": str(settings.data), "failures": failures}
    headers = {"Content-Type": "application/json"}
    if is_silent(address(settings)):
        raise OutageError(f"The webhook cannot be reached: {STILL_SILENT}.")
    try:
        answer = ask("POST", address(settings), TIMEOUT_SECONDS, content=json.dumps(body), headers=headers)
    except FAULTS as cause:
        if isinstance(cause, TimeoutError):
            note_silence(address(settings), TIMEOUT_SECONDS)
        # The cause is dropped because it may quote the address.
        raise OutageError(f"The webhook cannot be reached ({type(cause).__name__}).") from None
    if not answer.is_success:
        raise OutageError(f"The webhook answered with status {answer.status_code}.")


def failure_of(status: Status) -> _Failure | None:
    last = status.last
    if last and last.held and status.state in ("held", "waiting"):
        return _Failure(last.error or "", False, last.run_id, "held")
    if status.state == "failed":
        return _Failure(status.error or "", status.retry or last is None, last.run_id if last else None)
    # A stream's input is newer at every look, so its state is never "failed".
    if status.state == "waiting" and last and last.outcome in ("started", "failed", "refused"):
        error = last.error or "Its last run was killed or cancelled before it finished."
        return _Failure(error, last.outcome != "refused", last.run_id)
    return None


def _report(
    settings: Settings,
    flow: str | None,
    job: str,
    failing: Mapping[str, _Failure],
    undecided: Collection[str] | None,
    topic: str = "",
) -> None:
    def told_after(memory: _Memory) -> dict[str, str]:
        kept = {name: told for name, told in memory.told.items() if undecided is None or name in undecided}
        return kept | {name: failure.identity for name, failure in failing.items()}

    file = _folder(settings) / f"{job}{topic}.json"
    # Losing a lock in the database kills its holder, which must outlive the database to tell of it.
    take = flocks.hold if job in (DATABASE, DISK) else hold
    try:
        memory = _recall(file)
        if memory.told == told_after(memory) and not memory.is_due:
            return
        with ExitStack() as locks:
            # What keeps the lock from being taken may be the very failure to tell of.
            with suppress(HssError, OSError):
                locks.enter_context(take(settings.locks / "alerts" / f"{job}.lock"))
            memory = _recall(file)
            new = [
                _entry(flow, job, name, failure)
                for name, failure in failing.items()
                if memory.told.get(name) != failure.identity
            ]
            memory.told, memory.pending = told_after(memory), [*memory.pending, *new][-MOST_PENDING:]
            # Before the call, so that a kill repeats a message and never loses one.
            _remember(file, memory)
            if memory.is_due:
                _deliver(settings, memory)
                _remember(file, memory)
    except (HssError, OSError) as error:
        log.warning("Failures of %s cannot be reported: %s", job, describe(error))


def _entry(flow: str | None, job: str, name: str, failure: _Failure) -> dict[str, Any]:
    return {
        "id": uuid.uuid4().hex,
        "at": dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
        "flow": flow,
        "job": job,
        "partition": name or None,
        **asdict(failure),
        "error": redact(failure.error)[:_LONGEST_ERROR],
    }


def _deliver(settings: Settings, memory: _Memory) -> None:
    lines = [
        f"hss: {' '.join(filter(None, (each['job'], each['partition'])))} "
        f"{each.get('state', 'failed')}: {each['error'][:300]}"
        for each in memory.pending[:_MOST_LINES]
    ]
    if more := len(memory.pending) - len(lines):
        lines.append(f"And {more} more.")
    try:
        call(settings, "\n".join(lines), memory.pending)
    except HssError as error:
        log.warning("%s It is called again later.", error)
        memory.attempts, memory.tried_at = memory.attempts + 1, time.time()
    else:
        memory.pending, memory.attempts = [], 0


def _folder(settings: Settings) -> Path:
    return settings.derived / "alerts"


def _recall(file: Path) -> _Memory:
    if file in _unsaved:
        return replace(_unsaved[file])
    try:
        return read_versioned(_Memory, file, FORMAT) or _Memory()
    except NotADirectoryError:
        return _Memory()


def _remember(file: Path, memory: _Memory) -> None:
    """A full disk is a failure that must be told, and told once."""
    try:
        write_versioned(file, FORMAT, asdict(memory))
        _unsaved.pop(file, None)
    except OSError:
        _unsaved[file] = replace(memory)
