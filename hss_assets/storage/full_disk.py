"""A full disk, in the words of the libraries that do not report it by an `OSError` with its number."""

import re

from hss_assets.errors import OutageError

MAKE_ROOM = "Make room; `hss tidy` removes what hss no longer needs."

# Polars and Delta Lake, DuckDB, and SQLite. 122 is a quota.
_FULL = re.compile(r'\(os error (28|122)\)|"errno":"(28|122)"|database or disk is full')
# Polars drops the cause when it is a Parquet file's header or footer that does not fit.
_UNWRITTEN = "File out of specification: Invalid thrift: transport error"


def full_disk(error: BaseException | str) -> OutageError | None:
    """The outage that `error` stands for, if any. Ask before taking a library's error for bad input."""
    if _FULL.search(str(error)):
        return OutageError(f"The disk is full. {MAKE_ROOM}")
    if _UNWRITTEN in str(error):
        return OutageError(f"A file could not be written, most likely because the disk is full. {MAKE_ROOM}")
    return None
