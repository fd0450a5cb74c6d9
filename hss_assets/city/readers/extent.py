"""The ground that a file covers, from its coordinates alone. The extent that it declares may be wrong."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hss_assets.city.readers.header import Bounds
from hss_assets.city.readers.source import opened

CHUNK_BYTES = 4 << 20
LARGEST_JSON_BYTES = 64 << 20

_POSITIONS = re.compile(rb"pos(?:List)?(?:\s[^<>]*)?>([^<]*)(</[^>]*>)?")
_OTHER_GML = (b"coordinates", b"coord>", b"ImplicitGeometry", b'imension="2"', b"imension='2'", b"\0")


class _Unknown(ValueError):
    """The file has something that only its reader can place."""


class _Transform(msgspec.Struct):
    scale: tuple[float, float, float]
    translate: tuple[float, float, float]


class _Vertices(msgspec.Struct):
    vertices: msgspec.Raw = msgspec.Raw(b"[]")
    transform: _Transform | None = None
    templates: msgspec.Raw = msgspec.field(name="geometry-templates", default=msgspec.Raw())


_VERTICES = msgspec.json.Decoder(_Vertices)


def measure_extent(path: Path, is_gml: bool) -> Bounds | None:
    """In the file's own system and axis order. None if it must be parsed to tell."""
    with opened(path) as stream:
        try:
            batches = _gml_points(stream) if is_gml else _json_points(stream)
            corners = np.array([(*xy.min(axis=0), *xy.max(axis=0)) for xy in batches if len(xy)])
        except (ValueError, msgspec.DecodeError):
            return None
    if not (len(corners) and np.isfinite(corners).all()):
        return None
    return (*corners[:, :2].min(axis=0).tolist(), *corners[:, 2:].max(axis=0).tolist())


def _gml_points(stream: IO[bytes]) -> Iterator[np.ndarray]:
    rest = b""
    while chunk := stream.read(CHUNK_BYTES):
        text = rest + chunk
        end = _after_last_end_tag(text)
        text, rest = text[:end], text[end:]
        found = _POSITIONS.findall(text)
        if any(word in text or word in rest for word in _OTHER_GML) or not all(
            end_tag for _, end_tag in found
        ):
            raise _Unknown
        lists = pa.array([own for own, _ in found if own and not own.isspace()], pa.binary()).cast(
            pa.string()
        )
        words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lists))
        if (pc.list_value_length(words).to_numpy() % 3).any():
            raise _Unknown
        yield _numbers(words.flatten())


def _after_last_end_tag(text: bytes) -> int:
    """No list of positions is open there."""
    start = text.rfind(b"</", 0, text.rfind(b">") + 1)
    return text.index(b">", start) + 1 if start >= 0 else 0


def _json_points(stream: IO[bytes]) -> Iterator[np.ndarray]:
    transform = None
    for document in _documents(stream):
        if len(document.templates):
            raise _Unknown
        transform = document.transform or transform
        if numbers := bytes(document.vertices).translate(None, b"[] \t\r\n"):
            points = _numbers(pc.split_pattern(pa.array([numbers.decode()]), ",").flatten())
            yield points * transform.scale[:2] + transform.translate[:2] if transform else points


def _documents(stream: IO[bytes]) -> Iterator[_Vertices]:
    """Each line of a sequence, or the one document."""
    line = stream.readline(LARGEST_JSON_BYTES).removeprefix(codecs.BOM_UTF8)
    try:
        yield _VERTICES.decode(line)
    except msgspec.DecodeError:
        yield _VERTICES.decode(line + stream.read(LARGEST_JSON_BYTES - len(line)))
    for line in stream:
        if not line.isspace():
            yield _VERTICES.decode(line)


def _numbers(words: pa.Array) -> np.ndarray:
    return words.cast(pa.float64()).to_numpy().reshape(-1, 3)[:, :2]
