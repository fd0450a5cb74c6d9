"""The rules that every store keeps: what a newer release wrote is refused, and damage is never misread."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from hss_assets.errors import OutageError, SettingsError
from hss_assets.storage.atomic import write_atomically

T = TypeVar("T")

RESTORE = "Restore it from a back-up."

_PART_OF_VAR = re.compile(r".*/var/(kept|derived)/", re.DOTALL)


class DamagedStore(OutageError):
    """It is retried, since a restored file changes no input."""


def refuse_newer(place: object, found: int, known: int) -> None:
    """A `SettingsError` is retried, so the work goes on by itself after the upgrade."""
    if found > known:
        raise SettingsError(
            f"{place} has format {found}, and this release of hss reads up to {known}. "
            "Upgrade hss to use this data folder."
        )


@contextmanager
def naming_damage(place: object, mend: str = RESTORE) -> Iterator[None]:
    """For a block that does nothing but decode what is stored at `place`."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as cause:
        raise DamagedStore(f"{place} is damaged. {mend}") from cause


def read_into(build: Callable[..., T], file: Path, known: int, mend: str = RESTORE) -> T | None:
    """`build(**fields)`, for the fields of a JSON object but its `format`. None if the file is not there.

    A damaged one under `derived/` counts as not there, and so is made again. Any other is a `DamagedStore`.
    """
    try:
        with naming_damage(file, mend):
            fields = json.loads(file.read_bytes())
            refuse_newer(file, fields.pop("format"), known)
            return build(**fields)
    except FileNotFoundError:
        return None
    except DamagedStore:
        part = _PART_OF_VAR.match(os.fspath(file))
        if part and part[1] == "derived":
            return None
        raise


def read_versioned(file: Path, known: int) -> dict[str, Any] | None:
    """As `read_into`, with no check of the fields."""
    return read_into(dict, file, known)


def write_versioned(file: Path, version: int, fields: Mapping[str, Any], *, durable: bool = True) -> None:
    write_atomically(file, json.dumps({"format": version, **fields}).encode(), durable=durable)
