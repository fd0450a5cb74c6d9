"""The rule that every store keeps: what a newer release wrote is refused, and left as it is."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hss_assets.errors import SettingsError
from hss_assets.files.atomic import write_atomically


def refuse_newer(place: object, found: int, known: int) -> None:
    """A `SettingsError` is retried, so the work goes on by itself after the upgrade."""
    if found > known:
        raise SettingsError(
            f"{place} has format {found}, and this release of hss reads up to {known}. "
            "Upgrade hss to use this data folder."
        )


def read_versioned(file: Path, known: int) -> dict[str, Any] | None:
    """A JSON object without its `format`; None if the file is not there. Damage is a `ValueError`."""
    try:
        fields: dict[str, Any] = json.loads(file.read_bytes())
    except FileNotFoundError:
        return None
    refuse_newer(file, fields.pop("format"), known)
    return fields


def write_versioned(file: Path, version: int, fields: Mapping[str, Any], *, durable: bool = True) -> None:
    write_atomically(file, json.dumps({"format": version, **fields}).encode(), durable=durable)
