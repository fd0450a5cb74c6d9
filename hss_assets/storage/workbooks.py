"""Workbooks, as the delimited text that each sheet would be saved as. Sensors load this, so it is light."""

import io
import json
import subprocess
import sys
import unicodedata
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from hss_assets.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", *WORKBOOK_SUFFIXES)

_ZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MOST_BYTES = 128 << 20
_MOST_UNPACKED_BYTES = 1 << 30
_PATIENCE_SECONDS = 300
_PROCESS = Path(__file__).with_name("workbook_process.py")


class Sheets(dict[str, str]):
    """The text of each, by its name."""

    counts_from_1904 = False
    """As older Macs do. It matters for a day that has lost its format, and shows as a number."""


def is_workbook(stream: io.BufferedReader) -> bool:
    """By its bytes, since portals give the name `.xls` to plain text too."""
    return stream.peek(4)[:4] in (_ZIP, _COMPOUND_FILE)


def tables_named(stem: str, names: Iterable[str]) -> list[str]:
    """Those that are this table, as CSV or as a workbook."""
    return [name for name in names if name.lower() in (stem + suffix for suffix in TABLE_SUFFIXES)]


def read_sheets(stream: BinaryIO, separator: str = ",", decimal: str = ".") -> Sheets:
    """The visible sheets that are not empty. Dates are in ISO 8601, and each row is on its line."""
    content = stream.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise InputError(f"it is a workbook of over {_MOST_BYTES >> 20} MiB. Save it as CSV.")
    if content.startswith(_ZIP):
        _check_zip(content)
    command = [sys.executable, "-P", str(_PROCESS), separator, decimal]
    try:
        done = subprocess.run(
            command, input=content, capture_output=True, timeout=_PATIENCE_SECONDS, check=True
        )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as cause:
        raise InputError(
            "it is a workbook that is damaged, or whose sheets are too large to hold. "
            "Delete any stray cell far from the table, or save it as CSV."
        ) from cause
    answer = json.loads(done.stdout)
    if "error" in answer:
        raise InputError(answer["error"])
    texts = answer["sheets"].items()
    sheets = Sheets({name: unicodedata.normalize("NFC", text.replace("\0", "")) for name, text in texts})
    sheets.counts_from_1904 = answer["counts_from_1904"]
    return sheets


def _check_zip(content: bytes) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as cause:
        raise InputError(f"it is a damaged or half copied workbook ({cause}). Copy it again.") from cause
    if not any(member.filename.lower().startswith(("xl/", "xl\\", "content.xml")) for member in members):
        raise InputError("it is a zip archive, and no workbook. Unpack it.")
    if sum(member.file_size for member in members) > _MOST_UNPACKED_BYTES:
        raise InputError(f"unpacked, it is over {_MOST_UNPACKED_BYTES >> 30} GiB. Save it as CSV.")
