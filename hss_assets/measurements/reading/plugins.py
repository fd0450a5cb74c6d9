"""A user's Python function in place of the CSV reader."""

import runpy
import traceback
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from hss_assets.errors import InputError, SettingsError

Function = Callable[[BinaryIO, str], Any]


def load_function(file: Path, name: str) -> Function:
    try:
        function = _run(file, file.read_bytes()).get(name)
    except (Exception, SystemExit) as cause:
        raise SettingsError(f"The collector's `function` in {file} cannot be loaded: {cause!r}") from cause
    if not callable(function):
        raise SettingsError(f"{file} has no function `{name}`.")
    return function


def call_function(function: Function, stream: BinaryIO, path: str) -> Iterator[Any]:
    try:
        rows = function(stream, path)
        if isinstance(rows, pl.DataFrame):
            rows = rows.iter_rows(named=True)
        elif hasattr(rows, "to_dict"):
            rows = rows.to_dict("records")
        yield from rows
    except (Exception, SystemExit) as cause:
        file = getattr(getattr(function, "__code__", None), "co_filename", None)
        frames = [frame for frame in traceback.extract_tb(cause.__traceback__) if frame.filename == file]
        place = f" on line {frames[-1].lineno} of {Path(frames[-1].filename).name}" if frames else ""
        raise InputError(f"the collector's function raised {cause!r}{place}.") from cause


@lru_cache(maxsize=32)
def _run(file: Path, content: bytes) -> dict[str, Any]:
    """`content` is there for the cache: an edited file is run again."""
    return runpy.run_path(str(file))
