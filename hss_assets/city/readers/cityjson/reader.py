"""CityJSON 1.0 to 2.0 and CityJSONSeq, read a building at a time.

A document's vertices may follow its objects, so it cannot be read in one pass. It is indexed
without being decoded, and each building is decoded when its turn comes.
"""

import codecs
import mmap
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from hss_assets.city.readers import model, templates
from hss_assets.city.readers.cityjson.building import CityObject, Geometry, read_building
from hss_assets.city.readers.cityjson.members import JsonIndex
from hss_assets.city.readers.model import Building
from hss_assets.city.readers.source import BadFile, opened

IN_MEMORY_BYTES = 1 << 25
"""A larger document is copied to a temporary file, whose pages the system can take back."""
SLICE_BYTES = 1 << 21

_PADDING = b" \t\r\n\x1e"
_ERROR_OFFSET = re.compile(r"\(byte (\d+)\)")
_VERTEX_END = re.compile(rb"\]\s*,")


class _Transform(msgspec.Struct):
    scale: tuple[float, float, float]
    translate: tuple[float, float, float]


class _Templates(msgspec.Struct):
    shapes: list[Geometry] = msgspec.field(name="templates", default_factory=list)
    vertices: list[tuple[float, float, float]] = msgspec.field(
        name="vertices-templates", default_factory=list
    )


class _Document(msgspec.Struct):
    type: str = ""
    transform: _Transform | None = None
    metadata: dict[str, Any] | None = None
    templates: _Templates | None = msgspec.field(name="geometry-templates", default=None)
    objects: dict[str, msgspec.Raw] | None = msgspec.field(name="CityObjects", default=None)
    vertices: msgspec.Raw = msgspec.Raw(b"[]")


class _Links(msgspec.Struct, gc=False):
    type: str
    children: list[str] | None = None
    parents: list[str] | None = None


_DOCUMENT = msgspec.json.Decoder(_Document)
_LINKS = msgspec.json.Decoder(_Links)
_OBJECT = msgspec.json.Decoder(CityObject)
_VERTICES = msgspec.json.Decoder(list[tuple[float, float, float]])


class CityJsonReader:
    follows_crs_axes = False

    def __init__(self, path: Path, lod: int, scratch: Path | None = None) -> None:
        self.path = path
        self.lod = lod
        self.scratch = scratch
        self.crs_names: set[str] = set()
        self.skipped: Counter[str] = Counter()
        self._header: _Document | None = None
        self._shapes: list[Geometry] = []
        self._shape_vertices = np.empty((0, 3))
        self._points: list[np.ndarray] = []

    def buildings(self) -> Iterator[Building]:
        with opened(self.path) as stream:
            line = stream.readline(IN_MEMORY_BYTES).removeprefix(codecs.BOM_UTF8)
            number = 1
            while line and not line.strip(_PADDING):
                line, number = stream.readline(IN_MEMORY_BYTES), number + 1
            if not line:
                raise BadFile("line 1: the file is empty. Copy it again.")
            if _is_whole_value(line.strip(_PADDING)):
                for at, text in enumerate(chain([line], stream), number):
                    if text := text.strip(_PADDING):
                        yield from self._read(text, at)
            else:
                yield from self._read(self._rest(line, stream), number)

    def coordinates(self, buildings: Sequence[Building]) -> tuple[np.ndarray, np.ndarray]:
        sizes = [len(ring) for building in buildings for face in building.faces for ring in face.rings]
        points, self._points = np.concatenate([np.empty((0, 3)), *self._points]), []
        return points, np.array(sizes, np.int64)

    def _rest(self, start: bytes, stream: IO[bytes]) -> bytes | mmap.mmap:
        start += stream.read(IN_MEMORY_BYTES)
        if len(start) < IN_MEMORY_BYTES:
            return start
        with tempfile.TemporaryFile(dir=self.scratch) as copy:
            copy.write(start)
            shutil.copyfileobj(stream, copy, SLICE_BYTES)
            copy.flush()
            return mmap.mmap(copy.fileno(), 0)

    def _read(self, text: bytes | mmap.mmap, line: int) -> Iterator[Building]:
        document = self._decode(text, line)
        objects = document.objects or {}

        def load(key: str) -> CityObject | None:
            return _OBJECT.decode(objects[key]) if key in objects else None

        def release() -> None:
            if isinstance(text, mmap.mmap):
                text.madvise(mmap.MADV_DONTNEED)

        place, name = "the vertices", ""
        try:
            with ExitStack() as stack:
                release()
                look_up = self._vertices(document.vertices, release, stack)
                links = {}
                for name, raw in objects.items():
                    place = f"the object {name}"
                    links[name] = _LINKS.decode(raw)
                    if len(links) % 4096 == 0:
                        release()
                roots, children = _family_tree(links, self.skipped)
                for count, name in enumerate(roots, 1):
                    place = f"building {name}"
                    building = read_building(name, load, children, self._shapes, self.lod)
                    if links[name].type != model.BUILDING:
                        building.issues.append(model.ORPHAN)
                    self._points += self._points_of(building, look_up)
                    if count % 1024 == 0:
                        release()
                    yield building
        except (ValueError, TypeError, OverflowError, RecursionError, msgspec.DecodeError) as error:
            key = msgspec.json.encode(name or "vertices")
            found = re.search(re.escape(key) + rb"\s*:", text)
            line += _lines_before(text, found.start() if found else 0)
            raise BadFile(f"line {line}: {place} cannot be read: {_reason(error)}") from error

    def _points_of(
        self, building: Building, look_up: Callable[[list[int]], np.ndarray]
    ) -> Iterator[np.ndarray]:
        transform = self._header.transform if self._header else None
        for placement, faces in groupby(building.faces, attrgetter("placement")):
            numbers = [number for face in faces for ring in face.rings for number in ring]
            if placement is None:
                yield _scaled(look_up(numbers), transform)
            else:
                anchor, matrix = placement
                points = self._shape_vertices[_checked(numbers, len(self._shape_vertices))]
                yield templates.placed(building, points, matrix, _scaled(look_up([anchor]), transform)[0])

    def _decode(self, text: bytes | mmap.mmap, line: int) -> _Document:
        try:
            document = _indexed(text) if isinstance(text, mmap.mmap) else _DOCUMENT.decode(text)
        except (msgspec.ValidationError, UnicodeDecodeError, RecursionError) as error:
            raise BadFile(f"line {line}: this is not CityJSON: {_reason(error)}") from error
        except msgspec.DecodeError as error:
            offset = _ERROR_OFFSET.search(str(error))
            at = int(offset[1]) if offset else len(text) - 1
            line += _lines_before(text, at)
            if text[at : at + 3] in (b"NaN", b"Inf"):
                raise BadFile(
                    f"line {line}: JSON has no NaN or Infinity. Write null in its place."
                ) from error
            raise BadFile(
                f"line {line}: the JSON is malformed, cut short or not UTF-8 ({error}). "
                "Mend the file or copy it again."
            ) from error
        if document.type == "CityJSON":
            self._header = document
            given = document.templates or _Templates()
            self._shapes, self._shape_vertices = given.shapes, np.reshape(given.vertices, (-1, 3))
            if name := (document.metadata or {}).get("referenceSystem"):
                self.crs_names.add(str(name))
        elif document.type != "CityJSONFeature":
            raise BadFile(f'line {line}: this is not CityJSON: its "type" is "{document.type[:40]}".')
        elif self._header is None:
            raise BadFile(
                f"line {line}: a CityJSONFeature comes before the CityJSON line that gives its scale. "
                "Put that line first."
            )
        if document.objects is None:
            raise BadFile(f'line {line}: this is not CityJSON: it has no "CityObjects".')
        return document

    def _vertices(
        self, raw: msgspec.Raw, release: Callable[[], None], stack: ExitStack
    ) -> Callable[[list[int]], np.ndarray]:
        """A function that looks vertices up by their numbers."""
        if len(raw) <= SLICE_BYTES:
            vertices = _decode_vertices(raw)
            return lambda numbers: vertices[_checked(numbers, len(vertices))]
        store = stack.enter_context(tempfile.TemporaryFile(dir=self.scratch))  # noqa: SIM115
        view, start = memoryview(raw), 1
        while start < len(view):
            cut = _VERTEX_END.search(view, start + SLICE_BYTES)
            body = view[start : cut.start() + 1 if cut else -1]
            store.write(_decode_vertices(b"".join((b"[", body, b"]"))).tobytes())
            start = cut.end() if cut else len(view)
            release()
        store.flush()
        mapped = mmap.mmap(store.fileno(), 0, access=mmap.ACCESS_READ)
        stored = np.frombuffer(mapped).reshape(-1, 3)
        calls = 0

        def look_up(numbers: list[int]) -> np.ndarray:
            nonlocal calls
            if (calls := calls + 1) % 256 == 0:
                mapped.madvise(mmap.MADV_DONTNEED)
            return stored[_checked(numbers, len(stored))]

        return look_up


def _indexed(text: mmap.mmap) -> _Document:
    try:
        index = JsonIndex(text, SLICE_BYTES)
        keys = (b"type", b"transform", b"metadata", b"geometry-templates")
        small = {key.decode(): index.raw(key) for key in keys if key in index.spans}
        document = _DOCUMENT.decode(msgspec.json.encode(small))
        document.objects, document.vertices = index.members(b"CityObjects"), index.raw(b"vertices")
    except (ValueError, KeyError, msgspec.DecodeError):
        # Going through the whole text finds the place of the fault.
        return _DOCUMENT.decode(text)
    return document


def _is_whole_value(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _family_tree(links: dict[str, _Links], skipped: Counter[str]) -> tuple[list[str], dict[str, list[str]]]:
    """The buildings, and each object's children. Writers give either direction of that link, or both."""
    children = {name: list(link.children) for name, link in links.items() if link.children}
    for name, link in links.items():
        for parent in link.parents or ():
            children.setdefault(parent, []).append(name)
    volumes = [name for name, link in links.items() if link.type in model.VOLUMES]
    owned = {child for name in volumes for child in children.get(name, ()) if child != name}
    skipped.update(link.type for link in links.values() if not link.type.startswith(model.BUILDING))
    return [name for name in volumes if name not in owned], children


def _decode_vertices(text: bytes | msgspec.Raw) -> np.ndarray:
    return np.fromiter(chain.from_iterable(_VERTICES.decode(text)), np.float64).reshape(-1, 3)


def _checked(numbers: list[int], count: int) -> np.ndarray:
    array = np.array(numbers, np.int64)
    is_absent = (array < 0) | (array >= count)
    if is_absent.any():
        raise ValueError(f"it uses vertex {array[is_absent][0]}, and there are {count}")
    return array


def _scaled(points: np.ndarray, transform: _Transform | None) -> np.ndarray:
    return points if transform is None else points * transform.scale + transform.translate


def _lines_before(text: bytes | mmap.mmap, offset: int) -> int:
    return sum(text[at : min(at + SLICE_BYTES, offset)].count(b"\n") for at in range(0, offset, SLICE_BYTES))


def _reason(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError) or "UTF-8" in str(error):
        return "its text is not UTF-8. Save the file as UTF-8."
    return "it is nested too deeply." if isinstance(error, RecursionError) else f"{error}."
