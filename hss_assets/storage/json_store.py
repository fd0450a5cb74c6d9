"""Small stores: a JSON object of fields, with their `format`."""

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from hss_assets.storage.atomic import write_atomically
from hss_assets.storage.formats import RESTORE, DamagedStore, naming_damage, refuse_newer

T = TypeVar("T")

_PART_OF_VAR = re.compile(r".*/var/(kept|derived)/", re.DOTALL)


def decode(build: Callable[..., T], content: bytes, place: object, known: int, mend: str = RESTORE) -> T:
    """`build(**fields)`, for all fields but `format`."""
    with naming_damage(place, mend):
        fields = json.loads(content)
        refuse_newer(place, fields.pop("format"), known)
        return build(**fields)


def encode(version: int, fields: Mapping[str, Any]) -> bytes:
    return json.dumps({"format": version, **fields}).encode()


def read_versioned(build: Callable[..., T], file: Path, known: int, mend: str = RESTORE) -> T | None:
    """None if the file is not there. A damaged one under `derived/` counts so too, and is made again."""
    try:
        return decode(build, file.read_bytes(), file, known, mend)
    except FileNotFoundError:
        return None
    except DamagedStore:
        part = _PART_OF_VAR.match(os.fspath(file))
        if part and part[1] == "derived":
            return None
        raise


def write_versioned(file: Path, version: int, fields: Mapping[str, Any], *, durable: bool = True) -> None:
    write_atomically(file, encode(version, fields), durable=durable)
