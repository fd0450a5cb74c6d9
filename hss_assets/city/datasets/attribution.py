"""A dataset's `attribution.json`: who made it, and how to credit them."""

import difflib
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from hss_assets.city.datasets.json_files import is_version_one, read_json_object
from hss_assets.errors import InputError

FILE_NAME = "attribution.json"

_OPTIONAL = ("credit_url", "terms_url")
_SHAPES = {
    "dataset_id": (
        r"[a-z0-9]+(-[a-z0-9]+)*",
        "lower-case letters, digits and hyphens, as in de-bavaria-lod2",
    ),
    "licence": (r"[A-Za-z0-9][A-Za-z0-9.-]*\+?", "an SPDX id such as CC-BY-4.0, or LicenseRef-<name>"),
}


@dataclass(frozen=True)
class Attribution:
    dataset_id: str
    provider: str
    dataset: str
    licence: str
    licence_url: str
    credit: str
    credit_url: str | None
    terms_url: str | None
    changes: str


KEYS = tuple(field.name for field in fields(Attribution))


def read_attribution(file: Path, shown_as: str) -> Attribution:
    """One error lists every rule that the file breaks."""
    if not file.is_file():
        required = ", ".join(["schema_version", *(key for key in KEYS if key not in _OPTIONAL)])
        raise InputError(f"{shown_as} is missing. Every dataset needs one, with the keys {required}.")
    document = read_json_object(file, shown_as)
    known = ("schema_version", *KEYS)
    problems = [_unknown(key, known) for key in document if key not in known]
    if not is_version_one(document):
        problems.append("schema_version must be the number 1")
    problems += [problem for key in KEYS if (problem := _fault(key, document.get(key)))]
    if problems:
        raise InputError(f"{shown_as}: {'; '.join(problems)}.")
    values: dict[str, Any] = {key: document.get(key) or None for key in KEYS}
    return Attribution(**values)


def _unknown(key: str, known: tuple[str, ...]) -> str:
    nearest = difflib.get_close_matches(key.lower(), known, n=1)
    return f'unknown key "{key}"' + (f' (did you mean "{nearest[0]}"?)' if nearest else "")


def _fault(key: str, value: Any) -> str | None:
    if value is None or value == "":
        return None if key in _OPTIONAL else f"{key} is required"
    if not isinstance(value, str):
        return f"{key} must be text, in quotes"
    if key in _SHAPES and not re.fullmatch(_SHAPES[key][0], value):
        return f'{key} "{value}" must be {_SHAPES[key][1]}'
    if key.endswith("_url") and not _is_web_address(value):
        return f'{key} "{value}" must be an address that starts with http:// or https://'
    return None if value.strip() else f"{key} must not be blank"


def _is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    has_host = bool(parts.hostname) and " " not in parts.netloc
    return parts.scheme in ("http", "https") and has_host and text == text.strip()
