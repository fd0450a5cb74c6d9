"""What a model file says of itself, without reading its buildings."""

import codecs
import math
import re
from dataclasses import dataclass
from pathlib import Path

from hss_assets.city.readers.source import BadFile, is_gzipped, opened
from hss_assets.city.readers.xml_stream import LOCAL, growing_tree

HEAD_BYTES = 1 << 20
_GML_CHUNK_BYTES = 1 << 13

_IS_CITYJSON = re.compile(rb'"type"\s*:\s*"CityJSON"')
_REFERENCE_SYSTEM = re.compile(rb'"referenceSystem"\s*:\s*"([^"]+)"')
_METADATA = re.compile(rb'"metadata"\s*:\s*\{')
_EXTENT = re.compile(rb'"geographicalExtent"\s*:\s*\[([^\]]*)\]')
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')

Bounds = tuple[float, float, float, float]


@dataclass(frozen=True)
class Header:
    crs_names: frozenset[str]
    extent: Bounds | None = None
    """In the file's own system and axis order."""


def gml_header(path: Path, *, only_extent: bool = False) -> Header:
    """From the first MiB, or only as far as the document's envelope."""
    for count, (root, _) in enumerate(growing_tree(path, _GML_CHUNK_BYTES), 1):
        has_members = len(root) and LOCAL[root[-1].tag].endswith(("Member", "member"))
        if count * _GML_CHUNK_BYTES >= HEAD_BYTES or (only_extent and has_members):
            break
    corners = [
        (corner.text or "").split()[:2]
        for corner in root.iterfind("{*}boundedBy/{*}Envelope/*")
        if LOCAL[corner.tag] in ("lowerCorner", "upperCorner", "pos")
    ]
    names = frozenset(map(str, root.xpath("//@srsName")))
    return Header(names, _bounds([number for corner in corners for number in corner]))


def json_header(path: Path) -> Header:
    """Scans the text until it has seen the type and the CRS, which may come last."""
    is_cityjson, name, tail = False, None, b""
    with opened(path) as stream:
        chunk = stream.read(HEAD_BYTES)
        if not chunk.removeprefix(codecs.BOM_UTF8).lstrip(b" \t\r\n\x1e").startswith(b"{") or b"\0" in chunk:
            raise BadFile("line 1: this is not CityJSON: it is no JSON object in UTF-8.")
        while chunk and not (is_cityjson and name):
            text = tail + chunk
            is_cityjson = is_cityjson or bool(_IS_CITYJSON.search(text))
            name = name or _REFERENCE_SYSTEM.search(text)
            tail, chunk = text[-4096:], stream.read(HEAD_BYTES)
    if not is_cityjson:
        raise BadFile('line 1: this is not CityJSON: it has no "type": "CityJSON".')
    return Header(_names(name))


def json_extent(path: Path) -> Header:
    """From `metadata` at the start of the file or, unless it is gzipped, at its end."""
    span = 1 << 16
    with opened(path) as stream:
        text = stream.read(span)
        if not _METADATA.search(text) and not is_gzipped(path):
            stream.seek(max(0, path.stat().st_size - span))
            text = stream.read()
    if not (start := _METADATA.search(text)):
        return Header(frozenset())
    metadata = text[start.end() : start.end() + _length_of_object(text[start.end() :])]
    numbers = found[1].decode(errors="replace").split(",") if (found := _EXTENT.search(metadata)) else []
    return Header(_names(_REFERENCE_SYSTEM.search(metadata)), _bounds([*numbers[:2], *numbers[3:5]]))


def _length_of_object(rest: bytes) -> int:
    """City objects have extents too, so the search must end where `metadata` does."""
    depth = 1
    for brace in re.finditer(rb"[{}]", _STRING.sub(lambda string: b" " * len(string[0]), rest)):
        depth += 1 if brace[0] == b"{" else -1
        if depth == 0:
            return brace.start()
    return 0


def _names(found: re.Match[bytes] | None) -> frozenset[str]:
    return frozenset([found[1].decode(errors="replace").replace("\\/", "/")] if found else ())


def _bounds(texts: list[str]) -> Bounds | None:
    """None for the placeholders that some writers leave, such as all zeros."""
    try:
        xmin, ymin, xmax, ymax = map(float, texts)
    except ValueError:
        return None
    is_sound = xmin < xmax and ymin < ymax and math.isfinite(xmax - xmin + ymax - ymin)
    return (xmin, ymin, xmax, ymax) if is_sound else None
