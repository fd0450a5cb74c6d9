"""Finds the list of readings in a JSON export, which may wrap it in objects and in other lists."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hss_assets.errors import InputError
from hss_assets.wording import first_few

_MAX_DEPTH = 8
_SAMPLE = 200
_MOST_LISTS = 200

Keys = tuple[str, ...]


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
