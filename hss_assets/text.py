"""Bytes as text, and the JSON that people write by hand."""

import io
import json
from pathlib import Path
from typing import Any


def open_text(
    stream: io.BufferedReader, encoding: str | None = None, errors: str = "strict"
) -> io.TextIOWrapper:
    """By default whichever Unicode encoding an editor or a spreadsheet saved."""
    return io.TextIOWrapper(stream, encoding or json.detect_encoding(stream.peek(4)[:4]), errors)


def read_text(file: Path, errors: str = "strict") -> str:
    with open_text(file.open("rb"), errors=errors) as text:
        return text.read()


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook`. Without it, the last of two values would win in silence."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise ValueError(f'one object has the key "{key}" twice, with different values. Keep one')
    return found
