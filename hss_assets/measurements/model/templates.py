"""The two small languages of a collector: `{name}` templates, and patterns that match names."""

import re
from functools import cache

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


def split_template(template: str) -> list[tuple[str, bool]]:
    """The pieces of a template in order, each with whether it is a placeholder."""
    pieces = _PLACEHOLDER.split(template)
    return [(piece, index % 2 == 1) for index, piece in enumerate(pieces) if piece]


def placeholders(template: str) -> list[str]:
    return _PLACEHOLDER.findall(template)


@cache
def pattern_source(pattern: str, wildcard: str = ".") -> str:
    """A regular expression, valid in Python and Polars: `*` is any text, and `{name}` captures some."""
    parts = []
    for piece, is_placeholder in split_template(pattern):
        if is_placeholder:
            parts.append(f"({wildcard}+?)")
        else:
            literals = (r"\s+".join(map(re.escape, re.split(r"\s+", part))) for part in piece.split("*"))
            parts.append(f"{wildcard}*".join(literals))
    return f"(?is)^{''.join(parts)}$"


def match_pattern(pattern: str, text: str, wildcard: str = ".") -> dict[str, str] | None:
    """What the pattern's placeholders capture in `text`, or None if it does not match."""
    found = re.match(pattern_source(pattern, wildcard), text)
    return dict(zip(placeholders(pattern), found.groups(), strict=True)) if found else None
