"""Partition names as Dagster keys. Dagster accepts any text, and breaks on some of it later."""

from urllib.parse import quote, unquote

_TROUBLESOME = frozenset('%,|[]\\"')


def to_key(partition: str) -> str:
    """Escape reversibly. Spaces, accents and a slash between two names stay readable."""
    key = "".join(
        quote(c, safe="", errors="surrogateescape") if c in _TROUBLESOME or not c.isprintable() else c
        for c in partition
    )
    key = key.replace("..", "%2E%2E")
    if key.startswith(" "):
        key = f"%20{key[1:]}"
    return f"{key[:-1]}%20" if key.endswith(" ") else key


def from_key(key: str) -> str:
    return unquote(key, errors="surrogateescape")
