"""Bytes as text."""

import io
import json
from pathlib import Path


def open_text(
    stream: io.BufferedReader, encoding: str | None = None, errors: str = "strict"
) -> io.TextIOWrapper:
    """By default whichever Unicode encoding an editor or a spreadsheet saved."""
    return io.TextIOWrapper(stream, encoding or json.detect_encoding(stream.peek(4)[:4]), errors)


def read_text(file: Path, errors: str = "strict") -> str:
    with open_text(file.open("rb"), errors=errors) as text:
        return text.read()
