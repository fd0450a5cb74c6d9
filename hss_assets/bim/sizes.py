"""What a group held when it was last built: enough to notice that it has shrunk, or moved."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from hss_assets.storage.json_store import read_versioned, write_versioned

FORMAT_VERSION = 1
SAMPLES = "samples.json"
_FILE = "size.json"


@dataclass(frozen=True)
class Orphan:
    """A group whose folder has gone."""

    kept: Path
    shown_as: str | None = None
    """Its name, for as long as it has an archive."""


class Size(BaseModel):
    models: list[str] = []  # their content hashes, sorted
    elements: int = 0
    elements_before: int = 0


def read_size(kept: Path) -> Size | None:
    """None for a group that was never built, or has moved."""
    mend = "Delete it; it only serves to notice a group that has shrunk or was renamed."
    return read_versioned(Size, kept / _FILE, FORMAT_VERSION, mend)


def write_size(kept: Path, size: Size) -> None:
    write_versioned(kept / _FILE, FORMAT_VERSION, size.model_dump())


def forget_size(kept: Path) -> None:
    for name in (_FILE, SAMPLES):
        (kept / name).unlink(missing_ok=True)


def copied_from(orphans: Iterable[Orphan], models: Collection[str]) -> list[str]:
    """The names of those that are still shown, and all of whose models are among these content hashes."""
    return [
        orphan.shown_as
        for orphan in orphans
        if orphan.shown_as
        and (size := read_size(orphan.kept))
        and size.models
        and set(size.models) <= set(models)
    ]
