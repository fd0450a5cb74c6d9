"""The reuse rules: which catalogue entry the flow takes for its own, and what it may change on it."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from hss_assets.publish.catalogue import Edit, Entry, Snapshot
from hss_assets.publish.items import Item, MapItem

K = TypeVar("K", bound=Item)


def find_reusable(catalogue: Snapshot, wanted: K, archive: str, keyword: str) -> Entry[K] | None:
    """An entry with the same key and, if its kind has keywords, the flow's. One made for `archive` wins."""
    found = [
        entry
        for entry in catalogue.all(type(wanted))
        if entry.item.key == wanted.key and _is_open_to_flow(entry.item, keyword)
    ]
    return min(found, key=lambda entry: entry.made_for != archive, default=None)


def create_or_update(
    edit: Edit, wanted: K, archive: str, keyword: str, initially: Mapping[str, Any] | None = None
) -> tuple[Entry[K], bool]:
    """The entry, and whether it is new. Only a new one gets the values in `initially`."""
    values = wanted.model_dump(mode="json", exclude_unset=True)
    entry = find_reusable(edit, wanted, archive, keyword)
    if entry is None:
        return edit.add(wanted.model_validate({**values, **(initially or {})}), archive, values), True
    merged = _merge(entry.item, entry.written, values)
    return edit.change(entry, merged, values), False


def made_by_flow(
    catalogue: Snapshot, kinds: Sequence[type[Item]], archive: str, keyword: str
) -> list[Entry[Item]]:
    """What a withdrawal removes. A person keeps an item by taking the keyword off it."""
    return [
        entry
        for kind in kinds
        for entry in catalogue.all(kind)
        if entry.made_for == archive and _is_open_to_flow(entry.item, keyword)
    ]


def remove_with_links(edit: Edit, entry: Entry[Item]) -> None:
    """Remove an entry, and its id from those that use it."""
    for user in edit.users_of(entry.id):
        rest = tuple(link for link in user.item.links if link != entry.id)
        edit.change(user, user.item.model_copy(update={user.item.link_field or "": rest}))
    edit.remove(entry)


def _is_open_to_flow(item: Item, keyword: str) -> bool:
    return not isinstance(item, MapItem) or keyword in item.keywords


def _merge(item: K, before: Mapping[str, Any], now: Mapping[str, Any]) -> K:
    """Apply what the flow changed since `before`, except where a person changed the same value."""
    values = item.model_dump(mode="json")
    for field, wanted in now.items():
        present = values[field]
        if isinstance(wanted, list):
            earlier = before.get(field, [])
            kept = [value for value in present if value in wanted or value not in earlier]
            values[field] = kept + [value for value in wanted if value not in earlier and value not in kept]
        elif present == before.get(field, type(item).model_fields[field].default):
            values[field] = wanted
    return item.model_validate(values)
