"""What the reconciler remembers about each partition, in small files that every process can read."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from hss_assets.reconcile.listing import Entry, Listing
from hss_assets.settings import Settings
from hss_assets.storage.json_store import read_versioned, write_versioned
from hss_assets.storage.names import slug

FORMAT = 1


@dataclass(frozen=True)
class Record:
    """The latest attempt. With the outcome "built" it is the receipt; any other outcome voids that."""

    partition: str
    fingerprint: str
    listing_digest: str
    outcome: Literal["started", "built", "incomplete", "refused", "held", "failed"]
    at: float
    attempts: int = 1
    """How many attempts in a row this fingerprint has had."""
    outputs: str = ""
    error: str | None = None
    warnings: tuple[str, ...] = ()
    run_id: str | None = None
    held: tuple[str, ...] = ()
    """The keys of the changes that wait to be accepted."""

    @property
    def is_conclusive(self) -> bool:
        """A withdrawal voids such a record, so beside one it shows that an older `var/kept/` was put back."""
        return self.outcome in ("built", "refused", "held")


@dataclass(frozen=True)
class Withdrawn:
    partition: str
    content: str
    """The hash of the input's content when it was withdrawn."""
    input_digest: str
    """The latest input known to have that content."""


class Ledger:
    """The reconciler's files for one partition."""

    def __init__(self, settings: Settings, stage: str, partition: str) -> None:
        self._settings, self._stage, self._name = settings, stage, slug(partition)
        self.partition = partition
        self.folder = _records(settings, stage) / self._name
        self.lock = settings.locks / f"{stage}/{self._name}.lock"
        self._withdrawn = _withdrawals(settings, stage) / f"{self._name}.json"

    @property
    def scratch(self) -> Path:
        return scratch_root(self._settings, self._stage) / self._name

    @property
    def _accepted(self) -> Path:
        return self._settings.kept / "accepted" / self._stage / f"{self._name}.json"

    def last(self) -> Record | None:
        found = self.recall("last")
        lists = {name: tuple(found.get(name, ())) for name in ("warnings", "held")} if found else None
        return Record(**found | lists) if lists else None

    def record(self, record: Record) -> None:
        _write(self.folder / "last.json", asdict(record), durable=True)

    def void_receipt(self) -> None:
        """So that a run follows, whatever the input."""
        if last := self.last():
            self.record(replace(last, outcome="incomplete", error=None, warnings=(), held=()))

    def listing(self, which: Literal["tried", "built"]) -> Listing:
        return Listing(None, tuple(Entry(*entry) for entry in self.recall(which) or ()))

    def withdrawn(self) -> Withdrawn | None:
        found = _read(self._withdrawn)
        return Withdrawn(**found) if found else None

    def mark_withdrawn(self, mark: Withdrawn | None) -> None:
        if mark:
            _write(self._withdrawn, asdict(mark), durable=True)
        else:
            self._withdrawn.unlink(missing_ok=True)

    def accepted(self) -> frozenset[str]:
        """The keys of the held changes that someone has accepted."""
        return frozenset(_read(self._accepted) or ())

    def mark_accepted(self, keys: Iterable[str]) -> None:
        _write(self._accepted, sorted(self.accepted().union(keys)), durable=True)

    def recall(self, name: str) -> Any:
        return _read(self.folder / f"{name}.json")

    def remember(self, name: str, value: Any) -> None:
        """Keep something whose loss costs only time."""
        _write(self.folder / f"{name}.json", value, durable=False)


def recorded_partitions(settings: Settings, stage: str) -> list[str]:
    """Every partition that was ever attempted or withdrawn."""
    files = [
        *_records(settings, stage).glob("*/last.json"),
        *_withdrawals(settings, stage).glob("[!.]*.json"),
    ]
    return sorted({found["partition"] for file in files if (found := _read(file))})


def scratch_root(settings: Settings, stage: str) -> Path:
    return settings.var / "tmp" / stage


def _records(settings: Settings, stage: str) -> Path:
    return settings.derived / f"changes/{stage}"


def _withdrawals(settings: Settings, stage: str) -> Path:
    return settings.kept / f"withdrawn/{stage}"


def _write(file: Path, value: Any, *, durable: bool) -> None:
    write_versioned(file, FORMAT, {"value": value}, durable=durable)


def _read(file: Path) -> Any:
    return read_versioned(lambda value: value, file, FORMAT)
