"""Checking a tileset that anyone made, before it is packed or published."""

import os
import posixpath
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote, urlsplit

import orjson

from hss_assets.errors import InputError

_MAX_JSON_BYTES = 256 * 2**20
_MAX_COMPOSITE_DEPTH = 8
_FAULTS_SHOWN = 20
_VOLUME_LENGTHS = {"box": 12, "region": 6, "sphere": 4}
_VERSIONS = {b"glTF": b"\2\0\0\0", **dict.fromkeys((b"b3dm", b"i3dm", b"pnts", b"cmpt"), b"\1\0\0\0")}
_HEADER_BYTES = {b"b3dm": 28, b"i3dm": 32}
_KINDS: dict[type, str] = {dict: "an object", list: "an array", str: "text"}
_COORDINATE = re.compile(r"\{(?:level|x|y|z)\}")


@dataclass(frozen=True)
class TilesetSummary:
    version: str
    files: tuple[str, ...]
    """Every file that a viewer may ask for, relative to the folder, sorted."""
    size_bytes: int
    unrecognised: tuple[str, ...]
    """Content in no format known here. Extensions add formats, so that alone is no fault."""


def validate_tileset(folder: Path, entry: str = "tileset.json") -> TilesetSummary:
    """Check that a tileset parses, and that all it refers to is there, whole, and inside `folder`.

    Follows nested tilesets, schemas, and the buffers and images of glTF content. The files of an implicit
    tileset are found by their templates. Raises one `InputError` that lists the faults.
    """
    walk = _Walk(folder.resolve())
    walk.run(entry)
    if walk.faults:
        faults = list(dict.fromkeys(walk.faults))
        rest = f"; and {len(faults) - _FAULTS_SHOWN:,} more" if len(faults) > _FAULTS_SHOWN else ""
        raise InputError(f"The tileset is not valid: {'; '.join(faults[:_FAULTS_SHOWN])}{rest}.")
    return TilesetSummary(
        walk.versions[entry],
        tuple(sorted(walk.sizes)),
        sum(walk.sizes.values()),
        tuple(sorted(walk.unrecognised)),
    )


class _Fault(Exception):
    """What is wrong with the file being read, as the rest of a sentence that starts with its name."""


class _Walk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.faults: list[str] = []
        self.sizes: dict[str, int] = {}
        self.versions: dict[str, str] = {}
        self.unrecognised: set[str] = set()
        self.contents: dict[str, list[str]] = {}

    def run(self, entry: str) -> None:
        if not self._note(entry):
            self.faults.append(f"{entry} is missing")
            return
        # Depth first, so that `open_files` is the chain of tilesets that leads to the current file.
        stack, open_files = [(entry, False)], set()
        while stack:
            name, leaving = stack.pop()
            if leaving:
                open_files.discard(name)
            elif name in open_files:
                self.faults.append(f"{name} includes itself")
            elif name not in self.contents:
                self.contents[name] = []
                self._read(name)
                open_files.add(name)
                stack += [(name, True), *((content, False) for content in reversed(self.contents[name]))]
        if entry not in self.versions and not self.faults:
            self.faults.append(f"{entry} has no root tile")

    def _read(self, name: str) -> None:
        try:
            with (self.folder / name).open("rb") as file:
                self._read_content(name, file, 0, self.sizes[name], 0)
        except _Fault as fault:
            self.faults.append(f"{name} {fault}")
        except (AttributeError, LookupError, TypeError, ValueError, struct.error):
            self.faults.append(f"{name} is not laid out as 3D Tiles and glTF require")

    def _read_content(self, name: str, file: BinaryIO, start: int, end: int, depth: int) -> None:
        file.seek(start)
        head = file.read(32)
        magic = head[:4]
        if magic.startswith(b"\x1f\x8b"):
            raise _Fault("is gzipped, which viewers cannot read from a plain file; unpack it")
        if head[4:8] != _VERSIONS.get(magic):
            if not head or name.lower().endswith((".json", ".gltf")) or head.lstrip().startswith(b'{"'):
                self._read_json(name, _parse(file, start, end - start))
            else:
                self.unrecognised.add(name)
            return
        if len(head) < 16 or start + (length := struct.unpack_from("<I", head, 8)[0]) > end:
            raise _Fault("is cut short")
        if magic == b"glTF":
            self._read_gltf(name, _parse(file, start + 20, struct.unpack_from("<I", head, 12)[0]))
        elif depth > _MAX_COMPOSITE_DEPTH:
            raise _Fault("nests its parts too deeply")
        elif magic in _HEADER_BYTES:
            body = start + _HEADER_BYTES[magic] + sum(struct.unpack_from("<4I", head, 12))
            if magic == b"i3dm" and head[28] == 0:
                file.seek(body)
                self._follow(
                    name, file.read(max(start + length - body, 0)).decode().strip(" \0"), content=True
                )
            elif body < start + length:  # Early b3dm has a shorter header, whose fields read as huge lengths.
                self._read_content(name, file, body, start + length, depth + 1)
        elif magic == b"cmpt":
            inner = start + 16
            for _ in range(struct.unpack_from("<I", head, 12)[0]):
                self._read_content(name, file, inner, start + length, depth + 1)
                file.seek(inner + 8)
                inner += max(struct.unpack("<I", file.read(4))[0], 16)

    def _read_json(self, name: str, document: dict[str, Any]) -> None:
        if "root" in document or "geometricError" in document:
            self._read_tileset(name, document)
        elif "asset" in document:
            self._read_gltf(name, document)
        else:
            self.unrecognised.add(name)

    def _read_gltf(self, name: str, document: dict[str, Any]) -> None:
        for item in (*_objects(document, "buffers"), *_objects(document, "images")):
            if uri := _member(item, "uri", str):
                self._follow(name, uri)
        if uri := _member(_extension(document, "EXT_structural_metadata"), "schemaUri", str):
            self._follow(name, uri)

    def _read_tileset(self, name: str, document: dict[str, Any]) -> None:
        version = _member(document, "asset", dict).get("version")
        if not isinstance(version, str):
            raise _Fault("has no asset.version")
        if not isinstance(document.get("root"), dict):
            raise _Fault("has no root tile")
        self.versions[name] = version
        if uri := _member(document, "schemaUri", str):
            self._follow(name, uri)
        tiles = [document["root"]]
        while tiles:
            tile = tiles.pop()
            tiles.extend(_objects(tile, "children"))
            self.faults.extend(f"{name} has a tile {fault}" for fault in _tile_faults(tile))
            implicit = _member(tile, "implicitTiling", dict) or _extension(tile, "3DTILES_implicit_tiling")
            several = _objects(tile, "contents") or _objects(
                _extension(tile, "3DTILES_multiple_contents"), "contents"
            )
            for content in [one] if (one := _member(tile, "content", dict)) else several:
                uri = _member(content, "uri", str) or _member(content, "url", str)
                if not uri:
                    self.faults.append(f"{name} has a tile whose content has no uri")
                elif implicit:
                    self._follow_template(name, uri, content=True)
                else:
                    self._follow(name, uri, content=True)
            if implicit:
                if not (subtrees := _member(_member(implicit, "subtrees", dict), "uri", str)):
                    raise _Fault("has implicit tiling with no subtrees.uri")
                self._follow(name, _COORDINATE.sub("0", subtrees))
                self._follow_template(name, subtrees, content=False)

    def _follow(self, name: str, uri: str, content: bool = False) -> None:
        if uri.startswith("data:") or (target := self._resolve(name, uri)) is None:
            return
        if not self._note(target):
            self.faults.append(f"{name} refers to {target}, which is missing")
        elif content:
            self.contents[name].append(target)

    def _follow_template(self, name: str, template: str, content: bool) -> None:
        if (target := self._resolve(name, template)) is None:
            return
        pattern = "*".join(re.sub(r"([*?[])", r"[\1]", piece) for piece in _COORDINATE.split(target))
        found = sorted(path.relative_to(self.folder).as_posix() for path in self.folder.glob(pattern))
        if not found:
            self.faults.append(f"{name} refers to {target}, which matches no file")
        for match in found:
            if not self._inside(match):
                self.faults.append(f"{name} refers to {match}, which is outside the tileset's folder")
            elif self._note(match):
                if content:
                    self.contents[name].append(match)
                else:
                    self._read_subtree(match)

    def _read_subtree(self, name: str) -> None:
        with (self.folder / name).open("rb") as file:
            head = file.read(24)
            place = (
                (24, struct.unpack_from("<Q", head, 8)[0]) if head[:4] == b"subt" else (0, self.sizes[name])
            )
            try:
                self._read_gltf(name, _parse(file, *place))
            except _Fault as fault:
                self.faults.append(f"{name} {fault}")

    def _resolve(self, name: str, uri: str) -> str | None:
        """The file that a browser would ask for. It reads a backslash as a slash."""
        address = urlsplit(uri.strip().replace("\\", "/"))
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), unquote(address.path)))
        if address.scheme or address.netloc or target.split("/")[0] in ("", "..") or not self._inside(target):
            self.faults.append(f"{name} refers to {uri}, which is outside the tileset's folder")
            return None
        return target

    def _inside(self, name: str) -> bool:
        return Path(os.path.realpath(self.folder / name)).is_relative_to(self.folder)

    def _note(self, name: str) -> bool:
        path = self.folder / name
        if name not in self.sizes and self._inside(name) and os.path.isfile(path):
            self.sizes[name] = path.stat().st_size
        return name in self.sizes


def _parse(file: BinaryIO, start: int, length: int) -> dict[str, Any]:
    if length == 0:
        raise _Fault("is empty")
    if length > _MAX_JSON_BYTES:
        raise _Fault(f"holds over {_MAX_JSON_BYTES >> 20} MB of JSON")
    file.seek(start)
    try:
        document = orjson.loads(file.read(length).decode("utf-8-sig").rstrip("\0"))
    except ValueError as cause:
        raise _Fault(f"is not valid JSON ({cause})") from cause
    if not isinstance(document, dict):
        raise _Fault("is not a JSON object")
    return document


def _member(parent: dict[str, Any], key: str, kind: type) -> Any:
    """Empty where it is missing or null, which viewers take alike."""
    value = parent.get(key)
    if value is not None and not isinstance(value, kind):
        raise _Fault(f'has "{key}" that is not {_KINDS[kind]}')
    return value or kind()


def _objects(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    items = _member(parent, key, list)
    if not all(isinstance(item, dict) for item in items):
        raise _Fault(f'has an item of "{key}" that is not an object')
    return items


def _extension(parent: dict[str, Any], name: str) -> dict[str, Any]:
    return _member(_member(parent, "extensions", dict), name, dict)


def _tile_faults(tile: dict[str, Any]) -> Iterator[str]:
    volume = _member(tile, "boundingVolume", dict)
    if not volume.get("extensions") and not any(
        len(_member(volume, kind, list)) == length
        and all(isinstance(value, int | float) for value in volume[kind])
        for kind, length in _VOLUME_LENGTHS.items()
    ):
        yield "with no valid boundingVolume"
    error = tile.get("geometricError")
    if not isinstance(error, int | float) or error < 0:
        yield "with no valid geometricError"
