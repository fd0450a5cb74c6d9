"""What the management routes do to the rule files. Comments and other rules stay as they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from hss_assets.errors import InputError
from hss_assets.ngsi.rules import grouping
from hss_assets.ngsi.rules.commented_json import Document, Entry, read_document
from hss_assets.ngsi.rules.findings import Findings, unknown_keys
from hss_assets.ngsi.rules.name_mappings import LEVELS
from hss_assets.ngsi.rules.rule_book import GROUPING, NAMES, RuleBook, RuleFile
from hss_assets.settings import Settings
from hss_assets.storage.atomic import write_atomically
from hss_assets.storage.locks import hold


class NotFound(InputError):
    """There is no such rule, or no file to work on."""


class BrokenFile(InputError):
    """The file on disk must be mended before it can be edited."""


def add_rule(settings: Settings, rule: Any) -> int:
    _check_rule(rule)
    with _editing(settings, GROUPING) as document:
        ids = [value.get("id") for value in document.values if isinstance(value, dict)]
        rule_id = max((each for each in ids if type(each) is int), default=0) + 1
        document.entries.append(Entry({"id": rule_id, **rule}))
    return rule_id


def replace_rule(settings: Settings, rule_id: int, rule: Any) -> None:
    _check_rule(rule)
    with _editing(settings, GROUPING) as document:
        document.entries[_position(document, rule_id)].value = {"id": rule_id, **rule}


def delete_rule(settings: Settings, rule_id: int) -> None:
    with _editing(settings, GROUPING) as document:
        _remove(document, _position(document, rule_id))


def edit_mappings(settings: Settings, action: Literal["add", "overwrite", "delete"], text: str) -> list[Any]:
    """Apply a `serviceMappings` document to the file, and return the file's entries."""
    if errors := NAMES.parse(text).findings.errors:
        raise InputError(f"The body: {' '.join(errors)}")
    sent = read_document(text, NAMES.key)
    if sent.blank:
        raise InputError("The body is empty.")
    given = sent.values
    with _editing(settings, NAMES) as document:
        values = document.values
        if action == "delete":
            if document.blank:
                raise NotFound(f"{NAMES.name} is missing or empty.")
            _delete(values, given, 0)
            remaining = {id(value) for value in values}
            for position in reversed(range(len(document.entries))):
                if id(document.entries[position].value) not in remaining:
                    _remove(document, position)
        else:
            _merge(values, given, 0, overwrite=action == "overwrite")
            document.entries += map(Entry, values[len(document.entries) :])
    return values


@contextmanager
def _editing(settings: Settings, file: RuleFile) -> Iterator[Document]:
    book = RuleBook(settings)
    with hold(settings.locks / f"{file.name}.lock"):
        try:
            text = book.read(file)
            document = read_document(text, file.key)
        except InputError as error:
            raise BrokenFile(f"{file.name} must be mended first: {error}") from error
        was_broken = file.parse(text).findings.errors
        # Grouping rules stand alone, so a request can replace or delete the very one that is broken.
        if was_broken and file is not GROUPING:
            raise BrokenFile(f"{file.name} must be mended first: {was_broken[0]}")
        yield document
        if errors := file.parse(document.text()).findings.errors:
            if len(errors) >= len(was_broken) > 0:
                raise BrokenFile(f"{file.name} must be mended first: {errors[0]}")
            if not was_broken:
                raise InputError(errors[0])
        write_atomically((book.folder / file.name).resolve(), document.text().encode())
        book.current()


def _check_rule(rule: Any) -> None:
    if not isinstance(rule, dict):
        raise InputError("The rule must be a JSON object.")
    grouping.read_rule({**rule, "id": 0}, "The rule", Findings())
    if extra := unknown_keys(rule, grouping.KEYS):
        raise InputError(
            f"The rule has the extra key {', '.join(extra)}. It takes {', '.join(grouping.KEYS)}."
        )


def _position(document: Document, rule_id: int) -> int:
    for position, value in enumerate(document.values):
        if isinstance(value, dict) and value.get("id") == rule_id:
            return position
    raise NotFound(f"There is no rule with the id {rule_id}.")


def _remove(document: Document, position: int) -> None:
    comments = document.entries.pop(position).comments
    following = document.entries[position].comments if position < len(document.entries) else document.tail
    following[:0] = comments


def _identity(entry: dict[str, Any], depth: int) -> tuple[str | None, ...]:
    return tuple(entry.get(f"original{name}") for name in LEVELS[depth].names)


def _by_identity(entries: list[dict[str, Any]], depth: int) -> dict[tuple[str | None, ...], dict[str, Any]]:
    return {_identity(entry, depth): entry for entry in reversed(entries)}


def _children(entry: dict[str, Any], depth: int) -> list[dict[str, Any]] | None:
    return entry.get(LEVELS[depth + 1].key) if depth + 1 < len(LEVELS) else None


def _merge(entries: list[dict[str, Any]], given: list[dict[str, Any]], depth: int, overwrite: bool) -> None:
    index = _by_identity(entries, depth)
    for entry in given:
        known = index.setdefault(_identity(entry, depth), entry)
        if known is entry:
            entries.append(entry)
            continue
        if overwrite:
            known.update({key: entry[key] for name in LEVELS[depth].names if (key := f"new{name}") in entry})
        if children := _children(entry, depth):
            below = known[LEVELS[depth + 1].key] = _children(known, depth) or []
            _merge(below, children, depth + 1, overwrite)


def _delete(entries: list[dict[str, Any]], given: list[dict[str, Any]], depth: int) -> None:
    index = _by_identity(entries, depth)
    removed = set()
    for entry in given:
        if (known := index.get(_identity(entry, depth))) is None:
            continue
        children = _children(entry, depth)
        if children is None:
            removed.add(id(known))
        else:
            _delete(_children(known, depth) or [], children, depth + 1)
    entries[:] = [entry for entry in entries if id(entry) not in removed]
