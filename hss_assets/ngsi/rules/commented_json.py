"""Cygnus's rule files: a JSON object around one list, with lines that start with `#`."""

import bisect
import itertools
import json
import re
from dataclasses import dataclass, field
from typing import Any

from hss_assets.errors import InputError
from hss_assets.text import without_repeats

# Cygnus's own examples write "Room\.(\d*)", so a backslash that starts no JSON escape stands for itself.
_BACKSLASH = re.compile(r'(\\(?:["\\/bfnrt]|u[0-9A-Fa-f]{4}))|\\')
_FILLER = re.compile(r"[\s,:]*")


@dataclass
class Entry:
    """An item of the list, and the comment lines above and inside it."""

    value: Any
    comments: list[str] = field(default_factory=list)


@dataclass
class Document:
    key: str
    entries: list[Entry] = field(default_factory=list)
    other_keys: dict[str, Any] = field(default_factory=dict)
    head: list[str] = field(default_factory=list)
    tail: list[str] = field(default_factory=list)
    blank: bool = False

    @property
    def values(self) -> list[Any]:
        return [entry.value for entry in self.entries]

    def text(self) -> str:
        items = ",\n".join("\n".join([*entry.comments, _indented(entry.value, 8)]) for entry in self.entries)
        others = [
            f"{_indented(key, 4)}: {_indented(value, 4).lstrip()}," for key, value in self.other_keys.items()
        ]
        lines = [*self.head, "{", *others, f'    "{self.key}": [', items, "    ]", "}", *self.tail]
        return "\n".join(lines) + "\n"


def _indented(value: Any, spaces: int) -> str:
    return re.sub(r"(?m)^", " " * spaces, json.dumps(value, indent=4, ensure_ascii=False))


def read_document(text: str, key: str) -> Document:
    lines = re.split(r"\r\n|\r|\n", text)
    # Cygnus joins the lines with nothing between them, so a long pattern may be broken across lines.
    code = ["" if line.startswith("#") else _BACKSLASH.sub(lambda m: m[1] or r"\\", line) for line in lines]
    starts = [0, *itertools.accumulate(map(len, code))]
    comments = [(start, line) for start, line in zip(starts, lines, strict=False) if line.startswith("#")]
    joined = "".join(code)
    if not joined.strip():
        return Document(key, head=[line for _, line in comments], blank=True)
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=without_repeats)
    try:
        content = decoder.decode(joined)
        json.dumps(content, ensure_ascii=False, allow_nan=False).encode()
    except json.JSONDecodeError as error:
        number = bisect.bisect_right(starts, min(error.pos, len(joined) - 1))
        hint = (
            " A comment's # must be the first character of its line."
            if joined[error.pos :][:1] == "#"
            else ""
        )
        raise InputError(f"line {number} is not valid JSON: {error.msg}.{hint}") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"it is not valid JSON: {error}.") from error
    if not isinstance(content, dict) or not isinstance(content.get(key), list):
        raise InputError(f'it must be a JSON object whose key "{key}" holds a list.')

    document = Document(key, [Entry(value) for value in content.pop(key)], content)
    ends = [joined.index("{"), *_item_ends(joined, key, decoder)]
    homes = [document.head, *(entry.comments for entry in document.entries), document.tail]
    for start, line in comments:
        homes[0 if start <= ends[0] else bisect.bisect_right(ends, start)].append(line)
    return document


def _item_ends(joined: str, key: str, decoder: json.JSONDecoder) -> list[int]:
    def skip(at: int) -> int:
        filler = _FILLER.match(joined, at)
        return filler.end() if filler else at

    name, at = decoder.raw_decode(joined, skip(joined.index("{") + 1))
    while name != key:
        _, at = decoder.raw_decode(joined, skip(at))
        name, at = decoder.raw_decode(joined, skip(at))
    ends = []
    at = skip(at) + 1
    while joined[skip(at)] != "]":
        _, at = decoder.raw_decode(joined, skip(at))
        ends.append(at)
    return ends
