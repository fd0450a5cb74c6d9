"""Files that are sent over HTTP, on their way into the inbox.

They gather in `var/uploads/`. A delivery of several is closed by one rename, and only then moved in. If that
is cut short, the group's next run finishes it first, so that no revision holds a part of a delivery.
"""

import os
import re
import shutil
import unicodedata
import uuid
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from pydantic import BaseModel

from hss_assets.bim.inbox.places import Inbox
from hss_assets.bim.revisions.history import History
from hss_assets.errors import InputError
from hss_assets.reconcile.listing import is_skipped
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings
from hss_assets.storage.atomic import flush_to_disk
from hss_assets.storage.json_store import read_versioned, write_versioned
from hss_assets.storage.locks import hold
from hss_assets.storage.names import slug

FORMAT = 1
MAX_BYTES = 2 << 30
MOST_FILES = 1000

_LONGEST_NAME_BYTES, _LONGEST_PATH_BYTES = 200, 800


class _Note(BaseModel):
    """One file of a delivery."""

    group: str
    path: str
    sha256: str | None  # None if it is to be removed
    sender: str


def uploads_root(settings: Settings) -> Path:
    return settings.var / "uploads"


def refuse_bad_path(path: str) -> None:
    """Of a group, or of a file in one."""
    parts = path.split("/")
    if re.match(r"[A-Za-z]:", path) or "\\" in path or {"", ".", ".."} & set(parts):
        raise InputError(f"{path!r} is not a name within the group. Part its folders with single slashes.")
    if any(unicodedata.category(letter) in ("Cc", "Cs") or letter == "\ufffd" for letter in path):
        raise InputError(f"{path!a} has a control character, or is not UTF-8. Rename it.")
    if len(path.encode()) > _LONGEST_PATH_BYTES or any(len(p.encode()) > _LONGEST_NAME_BYTES for p in parts):
        raise InputError(f"A name may have {_LONGEST_NAME_BYTES} bytes, and a path {_LONGEST_PATH_BYTES}.")
    if any(map(is_skipped, parts)):
        raise InputError(f"{path!r} is a hidden or temporary name, which hss never reads. Rename it.")


def groups_being_delivered(settings: Settings) -> set[str]:
    folders = uploads_root(settings).glob("closed/*")
    return {note.group for folder in folders for note in _notes(folder).values()}


class Uploads:
    """Of one group."""

    def __init__(self, settings: Settings, inbox: Inbox, group: str) -> None:
        self._root, self._inbox, self._group = uploads_root(settings), inbox, group
        self._history = History(settings, group)
        self._lock = settings.locks / "uploads" / f"{slug(group)}.lock"
        self._closed = self._root / "closed" / slug(group)

    @property
    def is_unfinished(self) -> bool:
        return self._closed.exists()

    def new_file(self) -> Path:
        """Where a body is written as it comes."""
        (self._root / "open").mkdir(parents=True, exist_ok=True)
        return self._root / "open" / f".{uuid.uuid4().hex}.tmp"

    def deliver(self, path: str, file: Path, sha256: str, sender: str) -> None:
        flush_to_disk(file)
        with self._turn():
            self._move_in()
            self._inbox.admit(self._group, path)
            self._history.note_sender(path, sha256, sender)
            self._inbox.put(self._group, path, file)

    def remove(self, path: str, sender: str) -> None:
        with self._turn():
            self._move_in()
            self._inbox.admit(self._group, path)
            self._history.note_sender(path, None, sender)
            self._inbox.remove(self._group, path)

    def add(self, delivery: str, path: str, file: Path | None, sha256: str | None, sender: str) -> None:
        """Keep a file until its delivery is closed. With no file, the delivery removes that path."""
        folder, key = self._open(delivery, sender), fingerprint(path)[:32]
        if file:
            flush_to_disk(file)
        with self._turn():
            folder.mkdir(parents=True, exist_ok=True)
            if len(list(folder.glob("*.json"))) >= MOST_FILES and not (folder / f"{key}.json").exists():
                raise InputError(f"A delivery may have {MOST_FILES:,} files. Send more as a zip file.")
            if file:
                os.replace(file, folder / f"{key}-{sha256}")
            note = {"group": self._group, "path": path, "sha256": sha256, "sender": sender}
            write_versioned(folder / f"{key}.json", FORMAT, note)

    def close(self, delivery: str, sender: str) -> list[str]:
        """Move its files into the inbox, and return their paths. There are none if it is not open."""
        folder = self._open(delivery, sender)
        with self._turn():
            self._move_in()
            notes = _notes(folder)
            paths = {note.path for note in notes.values()}
            if clashes := paths & {str(parent) for path in paths for parent in Path(path).parents}:
                raise InputError(f"{min(clashes)} would be both a file and a folder. Choose another name.")
            for path in paths:
                self._inbox.admit(self._group, path)
            if notes:
                self._inbox.prepare(self._group)
                self._closed.parent.mkdir(exist_ok=True)
                held = sorted(os.listdir(folder))
                folder.rename(self._closed)
                flush_to_disk(self._closed.parent)
                try:
                    self._move_in()
                except Exception:
                    # An inbox that takes no file at all must not keep the group waiting.
                    if sorted(os.listdir(self._closed)) == held:
                        self._closed.rename(folder)
                    raise
            return sorted(paths)

    def finish(self) -> None:
        """What a server left half moved in."""
        if self.is_unfinished:
            with self._turn():
                self._move_in()

    def _move_in(self) -> None:
        for file, note in _notes(self._closed).items():
            path, content = note.path, file.with_name(f"{file.stem}-{note.sha256}")
            self._history.note_sender(path, note.sha256, note.sender)
            if note.sha256 is None:
                self._inbox.remove(self._group, path)
            elif content.exists():
                self._inbox.put(self._group, path, content)
            file.unlink()
        with suppress(FileNotFoundError):
            shutil.rmtree(self._closed)

    def _open(self, delivery: str, sender: str) -> Path:
        return self._root / "open" / fingerprint(self._group, delivery, sender)[:32]

    def _turn(self) -> AbstractContextManager[None]:
        return hold(self._lock)


def _notes(folder: Path) -> dict[Path, _Note]:
    files = sorted(folder.glob("[!.]*.json"))
    return {file: note for file in files if (note := read_versioned(_Note, file, FORMAT))}
