"""Names for a tileset's files in the store, such that no stored file ever changes but `tileset.json`.

A viewer that loaded the last `tileset.json` must go on finding that version's tiles, also while an upload
is under way or after one broke off. Tiles named by their content need nothing more. Other tools reuse
names, so a tile that changed is stored under a name with its hash, and the tilesets that name it are
rewritten. Files that only a template or a binary tile names cannot be renamed: when one of those changes,
the whole version goes into a folder of its own.
"""

import codecs
import hashlib
import json
import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from hss_assets.errors import InputError
from hss_assets.storage.archives import UnpackedFile

ROOT = "tileset.json"
_HASH_LENGTH = 16
_HEAD_BYTES = 4096
_DEEPEST_NESTING = 100

IsFree = Callable[[str, str], bool]
"""Whether a key can hold the content with this hash, without changing what a viewer may have seen."""


@dataclass(frozen=True)
class PlannedFile:
    original: str
    """The key that it would have had with no hash added."""
    content: Path | bytes
    size: int
    sha256: str


@dataclass(frozen=True)
class Plan:
    base: str
    """The folder that holds all but the root, with a closing slash; mostly empty."""
    root: bytes
    files: dict[str, PlannedFile]


def plan_names(folder: Path, files: Mapping[str, UnpackedFile], last_base: str, is_free: IsFree) -> Plan:
    """`files` is everything that the valid tileset in `folder` needs."""
    plan = _Planner(folder, files, last_base, is_free).plan()
    if all(is_free(key, file.sha256) for key, file in plan.files.items()):
        return plan
    version = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()
    return _Planner(folder, files, f"{version[:_HASH_LENGTH]}/", lambda key, sha256: True).plan()


class _Planner:
    def __init__(self, folder: Path, files: Mapping[str, UnpackedFile], base: str, is_free: IsFree) -> None:
        self._folder = folder
        self._files = files
        self._base = base
        self._is_free = is_free
        self._keys: dict[str, str] = {}
        self._planned: dict[str, PlannedFile] = {}

    def plan(self) -> Plan:
        root = self._rewritten(ROOT, 0) or (self._folder / ROOT).read_bytes()
        for path in sorted(self._files.keys() - self._keys.keys() - {ROOT}):
            self._planned[self._base + path] = self._as_it_is(path)
        return Plan(self._base, root, self._planned)

    def _as_it_is(self, path: str) -> PlannedFile:
        file = self._files[path]
        return PlannedFile(self._base + path, self._folder / path, file.size, file.sha256)

    def _place(self, path: str, depth: int) -> str:
        """The key of a file that a tileset names outright."""
        if path not in self._keys:
            file = self._as_it_is(path)
            if content := self._rewritten(path, depth):
                file = PlannedFile(file.original, content, len(content), hashlib.sha256(content).hexdigest())
            key = file.original
            if not self._is_free(key, file.sha256):
                stem, suffix = posixpath.splitext(key)
                key = f"{stem}.{file.sha256[:_HASH_LENGTH]}{suffix}"
            self._keys[path], self._planned[key] = key, file
        return self._keys[path]

    def _rewritten(self, path: str, depth: int) -> bytes | None:
        """The file with its references put right; None if it is no tileset, or right as it is."""
        document = _tileset_in(self._folder / path)
        if document is None:
            return None
        if depth > _DEEPEST_NESTING:
            raise InputError(f"{path} lies more than {_DEEPEST_NESTING} tilesets deep.")
        # The root alone stays outside the base folder.
        prefix = self._base if path == ROOT else ""
        changed = False
        for holder, field, outright in _references(document):
            uri = holder[field].strip().replace("\\", "/")
            if uri.startswith("data:"):
                continue
            if outright:
                uri = self._renamed(path, uri, depth)
            if prefix + uri != holder[field]:
                holder[field], changed = prefix + uri, True
        return json.dumps(document, separators=(",", ":")).encode() if changed else None

    def _renamed(self, tileset: str, uri: str, depth: int) -> str:
        address = urlsplit(uri)
        target = posixpath.normpath(posixpath.join(posixpath.dirname(tileset), unquote(address.path)))
        key = self._place(target, depth + 1)
        if key == self._base + target:
            return uri
        renamed = posixpath.join(posixpath.dirname(address.path), quote(posixpath.basename(key)))
        return address._replace(path=renamed).geturl()


def read_json(file: Path) -> Any:
    """Some tools begin a tileset with a byte-order mark, or pad it with zeros."""
    return json.loads(file.read_text(encoding="utf-8-sig").rstrip("\0"))


def _tileset_in(file: Path) -> dict[str, Any] | None:
    with file.open("rb") as stream:
        if not stream.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
            return None
    with suppress(ValueError):
        document = read_json(file)
        return document if "root" in document else None
    return None


def _references(tileset: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str, bool]]:
    """Each address in a tileset: where it stands, and whether it names one tile outright."""
    if tileset.get("schemaUri"):
        yield tileset, "schemaUri", False
    tiles = [tileset["root"]]
    while tiles:
        tile = tiles.pop()
        tiles.extend(tile.get("children") or ())
        extensions = tile.get("extensions") or {}
        implicit = tile.get("implicitTiling") or extensions.get("3DTILES_implicit_tiling")
        if implicit:
            yield implicit["subtrees"], "uri", False
        several = tile.get("contents") or (extensions.get("3DTILES_multiple_contents") or {}).get("contents")
        for content in [tile["content"]] if tile.get("content") else several or ():
            yield content, "uri" if content.get("uri") else "url", not implicit
