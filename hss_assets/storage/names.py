"""Users' names as names of our own files."""

import hashlib
import re


def slug(name: str) -> str:
    """A short, safe file name that is recognisable and differs for different names, on any file system."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:48]
    mark = hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:12]
    return f"{readable}-{mark}" if readable else mark


def printable(path: str) -> str:
    """A path as it is stored and shown. Bytes that are not UTF-8, as from an old ZIP file, become escapes."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def original(stored: str) -> str:
    """The path that `printable` was given."""
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: chr(0xDC00 + int(byte[1], 16)), stored)
