"""Notes of when each archive's old tiles may go, so that nobody has to ask a remote store every tick."""

import json
from pathlib import Path
from typing import Any

from hss_assets.files.atomic import write_atomically
from hss_assets.files.formats import refuse_newer
from hss_assets.files.names import slug
from hss_assets.publish.settings import PublishSettings
from hss_assets.settings import Settings

FORMAT_VERSION = 1


def note_retired(settings: Settings, name: str, oldest_retired_at: float | None) -> None:
    file = _folder(settings) / f"{slug(name)}.json"
    _read(file)
    if oldest_retired_at is None:
        file.unlink(missing_ok=True)
    else:
        note = {"format": FORMAT_VERSION, "name": name, "retired_at": oldest_retired_at}
        write_atomically(file, json.dumps(note).encode())


def due_for_clearing(settings: Settings, now: float) -> dict[str, float]:
    """The archives with tiles past their grace period, and since when those are out of use."""
    latest = now - settings.section(PublishSettings).grace_seconds
    notes = filter(None, map(_read, sorted(_folder(settings).glob("[!.]*.json"))))
    return {note["name"]: note["retired_at"] for note in notes if note["retired_at"] <= latest}


def _read(file: Path) -> dict[str, Any] | None:
    try:
        note = json.loads(file.read_bytes())
    except FileNotFoundError:
        return None
    refuse_newer(file, note["format"], FORMAT_VERSION)
    return note


def _folder(settings: Settings) -> Path:
    return settings.derived / "publish" / "retired"
