"""Opening a model file, and naming what is wrong with it."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from hss_assets.errors import InputError

GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)


class BadFile(InputError):
    """A fault of one file. The message starts at the place; the caller puts the file's name before it."""


def about(file: str, fault: str) -> str:
    return f"{file}{',' if fault.startswith('line ') else ':'} {fault}"


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb", buffering=1 << 16) as file:
        if not is_gzipped(path):
            yield file
            return
        try:
            with gzip.GzipFile(fileobj=file) as stream:
                yield cast(IO[bytes], stream)
        except GZIP_ERRORS as error:
            raise BadFile(
                f"line {_last_line(path)}: the gzip data is damaged or cut short ({error}). Copy the file "
                "again."
            ) from error


def _last_line(path: Path) -> int:
    line = 1
    with gzip.open(path) as stream:
        try:
            while chunk := stream.read1(1 << 16):
                line += chunk.count(b"\n")
        except GZIP_ERRORS:
            pass
    return line
