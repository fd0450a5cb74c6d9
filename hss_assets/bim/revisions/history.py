"""A group's revisions. Each is a file of its own, so that the fiftieth costs what the second did.

All but a rollback and a sender's note is written under the group's lock.
"""

import datetime as dt
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from hss_assets.bim.formats import built_from
from hss_assets.bim.revisions.contents import Contents
from hss_assets.errors import InputError
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings
from hss_assets.storage.formats import RESTORE, DamagedStore
from hss_assets.storage.json_store import read_versioned, write_versioned
from hss_assets.storage.names import printable, slug

FORMAT = 1

State = Literal["received", "built", "held", "failed"]
Table = Literal["changes", "results", "aliases"]


class ModelRecord(BaseModel):
    """One model of a revision, as it was read and placed."""

    key: str  # in the cache of models
    snapshot: str  # among the contents
    frame: dict[str, Any] | None
    feature_ids: str | None = None  # among the contents; None until it is built


class Revision(BaseModel):
    number: int
    received_at: str
    sender: str | None
    files: dict[str, str]  # the hash of each, by its path
    listing: str  # the digest of the inbox's listing in which it was found
    sent_to: str | None = None  # the group's name when it was uploaded
    state: State = "received"
    reason: str | None = None
    base: int | None = None  # the one that was published when it came, which its changes count from
    models: dict[str, ModelRecord] | None = None
    counts: dict[str, int] | None = None  # of its changes, by their kind
    inputs: str | None = None  # the fingerprint of its archive's inputs
    accepted_by: str | None = None
    accepted_at: str | None = None
    accepted_despite: list[str] | None = None  # its failures at the gate, which outlast the IDS files
    restored_by: str | None = None
    restored_at: str | None = None
    has_files: bool = True  # until the retention drops them


class Head(BaseModel):
    group: str = ""
    latest: int = 0
    published: int | None = None
    checked: int | None = None  # the one whose results `requirement_results` shows


class Rollback(BaseModel):
    revision: int
    by: str
    at: str
    latest: int  # the latest revision then
    listing: str  # the digest of the inbox's listing then, which may have been no revision yet
    is_gated: bool = False  # a sender's: it must meet the requirements as they are now


def now() -> str:
    return dt.datetime.now(dt.UTC).isoformat(timespec="microseconds")


def root_of(settings: Settings) -> Path:
    return settings.kept / "revisions"


def histories(settings: Settings) -> Iterator["History"]:
    for file in sorted(root_of(settings).glob("groups/[!.]*/head.json")):
        head = read_versioned(Head, file, FORMAT)
        if head and slug(printable(head.group)) == file.parent.name:
            yield History(settings, head.group)


class History:
    def __init__(self, settings: Settings, group: str) -> None:
        self.group = group
        self.folder = root_of(settings) / "groups" / slug(group)
        self.contents = Contents(root_of(settings) / "contents")

    def head(self) -> Head:
        return read_versioned(Head, self.folder / "head.json", FORMAT) or Head()

    def move_head(self, **changes: int | None) -> None:
        head = self.head()
        if (moved := head.model_copy(update={"group": self.group, **changes})) != head:
            write_versioned(self.folder / "head.json", FORMAT, moved.model_dump())

    def revision(self, number: int) -> Revision:
        latest = self.head().latest
        if not 1 <= number <= latest:
            has = f"Its latest is {latest}." if latest else "It has none. See `hss status`."
            raise InputError(f"The group {self.group} has no revision {number}. {has}")
        return _read(self.folder, number)

    def latest(self) -> Revision | None:
        number = self.head().latest
        return _read(self.folder, number) if number else None

    def published(self) -> Revision | None:
        number = self.head().published
        return _read(self.folder, number) if number else None

    def revisions(self) -> list[Revision]:
        return [_read(self.folder, number) for number in range(1, self.head().latest + 1)]

    def save(self, revision: Revision) -> None:
        _write(self.folder, revision)

    def table(self, number: int, name: Table) -> Path:
        return self.folder / f"{number:06}.{name}.parquet"

    def receive(self, files: Mapping[str, str], listing: str) -> Revision:
        """The latest revision: a new one, unless it has these files. Their contents must be kept by now."""
        files = {printable(path): sha256 for path, sha256 in files.items()}
        latest = self.latest()
        if latest and latest.files == files:
            self.move_head()
            return latest
        before = latest.files if latest else {}
        changed = [path for path in {*files, *before} if files.get(path) != before.get(path)]
        notes = [self._note(path, files.get(path)) for path in changed]
        senders = {read_versioned(lambda sender: sender, note, FORMAT) for note in notes}
        revision = Revision(
            number=latest.number + 1 if latest else 1,
            received_at=now(),
            sender=", ".join(sorted(filter(None, senders))) or None,
            sent_to=self.group if any(senders) else None,
            files=files,
            listing=listing,
        )
        # A back-up may have caught these without their revision.
        for table in ("changes", "results", "aliases"):
            self.table(revision.number, table).unlink(missing_ok=True)
        self.save(revision)
        self.move_head(latest=revision.number)
        for note in notes:
            note.unlink(missing_ok=True)
        return revision

    def note_sender(self, path: str, sha256: str | None, sender: str) -> None:
        """Before the file appears in the inbox; or, with no hash, before it is removed."""
        write_versioned(self._note(path, sha256), FORMAT, {"sender": sender})

    def rollback(self) -> Rollback | None:
        """The last one, which may have ended."""
        return read_versioned(Rollback, self.folder / "rollback.json", FORMAT)

    def has_ended(self, rollback: Rollback) -> bool:
        """Whether any revision since has changed what is built. Undoing that change does not revive it."""
        files = built_from(_read(self.folder, rollback.latest).files)
        for number in range(rollback.latest + 1, self.head().latest + 1):
            later = _read(self.folder, number)
            if number == rollback.latest + 1 and later.listing == rollback.listing:
                files = built_from(later.files)
            elif built_from(later.files) != files:
                return True
        return False

    def holding_rollback(self) -> Rollback | None:
        """One to the models of the latest revision holds nothing back."""
        rollback, latest = self.rollback(), self.latest()
        if not (rollback and latest) or self.has_ended(rollback):
            return None
        return (
            rollback
            if built_from(self.revision(rollback.revision).files) != built_from(latest.files)
            else None
        )

    def wanted(self) -> int | None:
        """The revision that the last run was to publish: the latest, unless a rollback holds."""
        rollback = self.holding_rollback()
        return rollback.revision if rollback else self.head().latest or None

    def had_uploads(self) -> bool:
        """Under its present name."""
        return any(one.sent_to == self.group for one in self.revisions())

    def set_rollback(self, rollback: Rollback | None) -> None:
        if rollback:
            write_versioned(self.folder / "rollback.json", FORMAT, rollback.model_dump())
        else:
            (self.folder / "rollback.json").unlink(missing_ok=True)

    def adopt(self, folder_name: str) -> bool:
        """Put the history of this group's former name before its own. It can be repeated after a crash."""
        former = self.folder.with_name(folder_name)
        if (head := read_versioned(Head, former / "head.json", FORMAT)) is None:
            return False
        last = _read(former, head.latest)
        for own in self.revisions():
            if own.files != last.files and own.received_at > last.received_at:
                last = own.model_copy(update={"number": last.number + 1, "counts": None})
                _write(former, last)
        write_versioned(former / "head.json", FORMAT, {**head.model_dump(), "latest": last.number})
        dropped = self.folder.rename(self.folder.with_name(f".dropped-{uuid.uuid4().hex}"))
        former.rename(self.folder)
        self.move_head()
        shutil.rmtree(dropped)
        return True

    def _note(self, path: str, sha256: str | None) -> Path:
        return self.folder / "senders" / f"{fingerprint(path, sha256)[:32]}.json"


def _read(folder: Path, number: int) -> Revision:
    file = folder / f"{number:06}.json"
    if (revision := read_versioned(Revision, file, FORMAT)) is None:
        raise DamagedStore(f"{file} is gone. {RESTORE}")
    return revision


def _write(folder: Path, revision: Revision) -> None:
    write_versioned(folder / f"{revision.number:06}.json", FORMAT, revision.model_dump())
