"""JSON, JSON Lines and the rows of a user's function, as blocks of text."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from itertools import islice
from typing import Any, TextIO

import numpy as np
import polars as pl

from hss_assets.errors import InputError
from hss_assets.measurements.reading.headers import missing_columns, standard_name
from hss_assets.measurements.settings import Collector
from hss_assets.storage.blocks import MAX_COLUMNS, Block, Rejection, cell_name, text_schema
from hss_assets.storage.delimited import NoHeader
from hss_assets.wording import first_few

MAX_DOCUMENT_CHARS = 128 << 20
_MAX_RECORD_CHARS = 1 << 20
_RECORDS_PER_BLOCK = 20_000
_MAX_DEPTH = 8
_SAMPLE_RECORDS = 200
_WHOLE_LINE = re.compile(r"^\{.*\}[ \t]?$", re.MULTILINE)

# Numbers stay text, so that the id 007.10 or one of twenty digits arrives as it was sent.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
_SAMPLE = 200
_MOST_LISTS = 200

Keys = tuple[str, ...]


def read_json(stream: TextIO, collector: Collector) -> Iterator[Block]:
    """A list of objects, one object, or either with the list of readings nested in it."""
    text = stream.read(MAX_DOCUMENT_CHARS + 1)
    if len(text) > MAX_DOCUMENT_CHARS:
        raise InputError(f"it is over {MAX_DOCUMENT_CHARS >> 20} MiB of JSON. Use JSON Lines or CSV.")
    try:
        document = _decode(text)
    except json.JSONDecodeError as cause:
        # It is JSON Lines, whatever its name, if some line is a whole object from its first column.
        if text.lstrip().startswith("{") and _WHOLE_LINE.search(text) and "\n" in text.strip():
            return _blocks(_json_lines(text.split("\n")))
        raise InputError(f"it is not JSON: {cause}.") from cause
    except RecursionError:
        raise InputError("its JSON is nested too deeply.") from None
    if not isinstance(document, dict | list):
        raise InputError("its JSON is neither an object nor a list of objects.")

    def fits(records: Iterable[Any]) -> bool:
        sample = (record for record in islice(records, _SAMPLE_RECORDS) if isinstance(record, Mapping))
        names = {name: None for record in sample for name, _ in _flatten(record, "", _MAX_DEPTH)}
        return not missing_columns(list(names)[:MAX_COLUMNS], collector)

    return read_records(find_records(document, fits, collector.records))


def read_json_lines(stream: TextIO) -> Iterator[Block]:
    return _blocks(_json_lines(iter(lambda: stream.readline(_MAX_RECORD_CHARS + 1), "")))


def read_records(records: Iterable[Any]) -> Iterator[Block]:
    """A record's place in the list, from 1, stands for its line."""
    return _blocks(enumerate(records, 1))


def _json_lines(lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, 1):
        if len(line) > _MAX_RECORD_CHARS:
            raise InputError(f"line {number} has over {_MAX_RECORD_CHARS:,} characters.")
        if line.strip():
            try:
                yield number, _decode(line)
            except (json.JSONDecodeError, RecursionError) as cause:
                reason = f"The line is not JSON: {getattr(cause, 'msg', 'nested too deeply')}."
                yield number, Rejection(number, reason, line.rstrip("\n"))


def _blocks(numbered: Iterable[tuple[int, Any]]) -> Iterator[Block]:
    numbered = iter(numbered)
    # Every block has the columns of those before it, as the rows of a table would.
    names: dict[str, str] = {}
    records = dict(islice(numbered, _RECORDS_PER_BLOCK))
    if not records:
        raise NoHeader("it is empty.")
    while records:
        yield _block(records, names)
        records = dict(islice(numbered, _RECORDS_PER_BLOCK))


def _block(records: dict[int, Any], names: dict[str, str]) -> Block:
    rows: dict[int, dict[str, str | None]] = {}
    malformed = []
    identities: dict[str, str] = {}
    for line, record in records.items():
        if isinstance(record, Rejection):
            malformed.append(record)
        elif not isinstance(record, Mapping):
            malformed.append(Rejection(line, "The record is not an object.", _as_json(record)))
        else:
            rows[line] = row = {}
            for name, text in _flatten(record, "", _MAX_DEPTH):
                if name not in identities:
                    tidy = " ".join(_tidy(name).split())
                    identities[name] = standard_name(tidy) or tidy.casefold()
                    names.setdefault(identities[name], tidy)
                row[identities[name]] = text
            if len(names) > MAX_COLUMNS:
                raise InputError(f"its records have over {MAX_COLUMNS:,} different keys.")
    columns = {cell_name(i): [row.get(key) for row in rows.values()] for i, key in enumerate(names)}

    def raw(lines: Sequence[int]) -> list[str]:
        return [_as_json(records[line]) for line in lines]

    cells = pl.DataFrame(columns, text_schema(len(names)))
    lines = np.array(list(rows) if names else [], dtype=np.int64)
    return Block(tuple(names.values()), cells, lines, raw, points_expected=True, malformed=malformed)


def _flatten(record: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        name = f"{prefix}{key}"
        if isinstance(value, str):
            yield name, _tidy(value)
        elif value is None:
            yield name, None
        elif isinstance(value, Mapping) and depth:
            yield from _flatten(value, f"{name}.", depth - 1)
        elif isinstance(value, datetime | date):
            yield name, value.isoformat()
        elif isinstance(value, bool | list | Mapping):
            yield name, _as_json(value)
        else:
            yield name, str(value)


def _tidy(text: str) -> str:
    if text.isascii():
        return text.replace("\0", "")
    # JSON can spell half of a surrogate pair, which no table can store.
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode()).replace("\0", "")


def _as_json(value: Any) -> str:
    return _tidy(json.dumps(value, ensure_ascii=False, default=str))


def find_records(document: Any, fits: Callable[[Iterable[Any]], bool], named: str | None) -> Iterable[Any]:
    """The records of the outermost list that `fits` the collector, or of the one that is `named`."""
    if named is None and fits(_records(document, ())):
        return _records(document, ())
    lists = list(dict.fromkeys(_lists(document, ())))[:_MOST_LISTS]
    names = {".".join(keys): keys for keys in lists}
    if named is not None:
        if named not in names:
            raise InputError(f"it has no list at {named}. Its lists are at: {first_few(list(names))}.")
        return _records(document, names[named])
    fitting = [keys for keys in lists if fits(_records(document, keys))]
    outermost = [keys for keys in fitting if not any(keys[:n] in fitting for n in range(len(keys)))]
    if len(outermost) > 1:
        places = [".".join(keys) for keys in outermost]
        raise InputError(
            f"it has readings at {first_few(places)}. Give each a collector, with "
            f'`records = "{places[0]}"` and so on.'
        )
    # With none that fits, the message about missing columns is of most use for the longest.
    longest = max([(), *lists], key=lambda keys: (sum(1 for _ in _records(document, keys)), len(keys)))
    return _records(document, outermost[0] if outermost else longest)


def _lists(value: Any, keys: Keys) -> Iterator[Keys]:
    for item in value[:_SAMPLE] if isinstance(value, list) else [value]:
        for key, inner in item.items() if isinstance(item, dict) and len(keys) < _MAX_DEPTH else ():
            if isinstance(inner, list) and (not inner or any(isinstance(i, dict) for i in inner[:_SAMPLE])):
                yield (*keys, key)
            yield from _lists(inner, (*keys, key))


def _records(value: Any, keys: Keys, around: dict[str, Any] | None = None) -> Iterator[Any]:
    """Each takes the values of the objects around it, such as the meter's id, unless it has its own."""
    items = value if isinstance(value, list) else [value]
    if around and not keys:
        # A figure that readings have too is their total, and no stand-in for one that is missing.
        theirs = {key for item in items if isinstance(item, dict) for key in item}
        around = {key: inner for key, inner in around.items() if key not in theirs}
    for item in items:
        if not keys:
            yield around | item if around and isinstance(item, dict) else item
        elif isinstance(item, dict) and keys[0] in item:
            own = {
                key: inner for key, inner in item.items() if key != keys[0] and not isinstance(inner, list)
            }
            yield from _records(item[keys[0]], keys[1:], (around or {}) | own)
