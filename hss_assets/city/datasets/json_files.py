"""The small JSON files that describe a dataset, as people write them by hand."""

import json
from pathlib import Path
from typing import Any

from hss_assets.errors import InputError
from hss_assets.text import without_repeats

MAX_BYTES = 1 << 20


def read_json_object(file: Path, shown_as: str) -> dict[str, Any]:
    if file.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{shown_as} is over {MAX_BYTES >> 20} MiB, so it is not the file that its name says."
        )
    try:
        document = json.loads(file.read_bytes(), object_pairs_hook=without_repeats)
        json.dumps(document, ensure_ascii=False).encode()
    except UnicodeError as error:
        raise InputError(f"{shown_as} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{shown_as} is not valid JSON: {error}.") from error
    if not isinstance(document, dict):
        raise InputError(f"{shown_as} must hold one JSON object.")
    return document


def is_version_one(document: dict[str, Any]) -> bool:
    return type(document.get("schema_version")) is int and document["schema_version"] == 1
