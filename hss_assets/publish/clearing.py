"""Notes of when each archive's old tiles may go, so that nobody has to ask a remote store every tick."""

from pathlib import Path
from typing import NamedTuple

from hss_assets.publish.settings import PublishSettings
from hss_assets.settings import Settings
from hss_assets.storage.json_store import read_versioned, write_versioned
from hss_assets.storage.names import slug

FORMAT_VERSION = 1


class _Note(NamedTuple):
    name: str
    retired_at: float


def note_retired(settings: Settings, name: str, oldest_retired_at: float | None) -> None:
    file = _folder(settings) / f"{slug(name)}.json"
    read_versioned(_Note, file, FORMAT_VERSION)  # to refuse a newer note
    if oldest_retired_at is None:
        file.unlink(missing_ok=True)
    else:
        write_versioned(file, FORMAT_VERSION, _Note(name, oldest_retired_at)._asdict())


def due_for_clearing(settings: Settings, now: float) -> dict[str, float]:
    """The archives with tiles past their grace period, and since when those are out of use."""
    latest = now - settings.section(PublishSettings).grace_seconds
    files = sorted(_folder(settings).glob("[!.]*.json"))
    notes = filter(None, (read_versioned(_Note, file, FORMAT_VERSION) for file in files))
    return {note.name: note.retired_at for note in notes if note.retired_at <= latest}


def _folder(settings: Settings) -> Path:
    return settings.derived / "publish" / "retired"
