"""Users' names as names of our own files."""

import hashlib
import re


def slug(name: str) -> str:
    """A short, safe file name that is recognisable and differs for different names, on any file system."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:48]
    mark = hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:12]
    return f"{readable}-{mark}" if readable else mark
