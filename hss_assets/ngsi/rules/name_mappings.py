"""Name mappings: nested patterns that rename a service, a path, an entity and its attributes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from hss_assets.errors import InputError
from hss_assets.ngsi.rules.findings import Findings, text_at, unknown_keys
from hss_assets.ngsi.rules.java_regex import JavaPattern, Template


class Level(NamedTuple):
    key: str
    names: tuple[str, ...]


LEVELS = (
    Level("serviceMappings", ("Service",)),
    Level("servicePathMappings", ("ServicePath",)),
    Level("entityMappings", ("EntityId", "EntityType")),
    Level("attributeMappings", ("AttributeName", "AttributeType")),
)
_TEMPLATED = ("Service", "ServicePath", "EntityId")
_ANYTHING = "^(.*)"


@dataclass(frozen=True)
class Rename:
    pattern: JavaPattern
    new: Template | str | None

    def apply(self, name: str) -> str | None:
        """The new name, or None if the pattern does not cover the old one."""
        match = self.pattern.match(name)
        if match is None:
            return None
        if isinstance(self.new, Template):
            return self.new.expand(match)
        return name if self.new is None else self.new


@dataclass(frozen=True, eq=False)
class NameMapping:
    """An entry at any level: one rename for each of its level's names, and the entries below it."""

    place: str
    renames: tuple[Rename, ...]
    children: tuple["NameMapping", ...]

    def apply(self, *names: str) -> list[str] | None:
        renamed = []
        for rename, name in zip(self.renames, names, strict=True):
            new = rename.apply(name)
            if new is None:
                return None
            renamed.append(new)
        return renamed


class MappedNames(NamedTuple):
    service: str
    service_path: str
    entity_id: str
    entity_type: str
    deepest_entry: str | None = None
    attributes: tuple[NameMapping, ...] = ()


def read_mappings(entries: Any, findings: Findings, depth: int = 0, above: str = "") -> list[NameMapping]:
    key = LEVELS[depth].key
    if not isinstance(entries, list):
        raise InputError(f"{above}{key} must be a list.")
    mappings = []
    for index, entry in enumerate(entries):
        try:
            mappings.append(_read_entry(entry, findings, depth, f"{above}{key}[{index}]"))
        except InputError as error:
            findings.errors.append(str(error))
    return mappings


def _read_entry(entry: Any, findings: Findings, depth: int, place: str) -> NameMapping:
    if not isinstance(entry, dict):
        raise InputError(f"{place} must be a JSON object.")
    names = LEVELS[depth].names
    below = [level.key for level in LEVELS[depth + 1 : depth + 2]]
    known = [*(side + name for name in names for side in ("original", "new")), *below]
    findings.warnings += [f"{place}: the key {key} is ignored." for key in unknown_keys(entry, known)]
    renames = tuple(_read_rename(entry, name, findings, place) for name in names)
    if not below or entry.get(below[0]) is None:
        return NameMapping(place, renames, ())
    return NameMapping(
        place, renames, tuple(read_mappings(entry[below[0]], findings, depth + 1, f"{place}."))
    )


def _read_rename(entry: dict[str, Any], name: str, findings: Findings, place: str) -> Rename:
    source = text_at(entry, f"original{name}", place)
    pattern = findings.pattern(f"{place}.original{name}", _ANYTHING if source is None else source)
    new = text_at(entry, f"new{name}", place)
    if new is None or name not in _TEMPLATED:
        return Rename(pattern, new)
    try:
        return Rename(pattern, Template(new, pattern))
    except InputError as error:
        raise InputError(f"{place}.new{name}: `{new}` is refused: {error}.") from error


def map_entity(
    mappings: list[NameMapping], service: str, service_path: str, entity_id: str, entity_type: str
) -> MappedNames:
    """Descend as far as entries match. No level is tried again when the one below it finds nothing."""
    for service_entry in mappings:
        if new_service := service_entry.apply(service):
            break
    else:
        return MappedNames(service, service_path, entity_id, entity_type)
    for path_entry in service_entry.children:
        new_path = path_entry.apply(service_path)
        if new_path and any(entry.renames[1].pattern.match(entity_type) for entry in path_entry.children):
            break
    else:
        return MappedNames(new_service[0], service_path, entity_id, entity_type, service_entry.place)
    for entry in path_entry.children:
        if entity := entry.apply(entity_id, entity_type):
            return MappedNames(new_service[0], new_path[0], entity[0], entity[1], entry.place, entry.children)
    return MappedNames(new_service[0], new_path[0], entity_id, entity_type, path_entry.place)


def map_attribute(mappings: tuple[NameMapping, ...], name: str, kind: str) -> tuple[str, str, str | None]:
    """The attribute's name and type, and the place of the entry that gave them."""
    for entry in mappings:
        if renamed := entry.apply(name, kind):
            return renamed[0], renamed[1], entry.place
    return name, kind, None
