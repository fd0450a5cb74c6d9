"""Groups whose folders have gone."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from hss_assets.bim.sizes import read_size


@dataclass(frozen=True)
class Orphan:
    kept: Path
    shown_as: str | None = None
    """Its name, for as long as it has an archive."""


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
