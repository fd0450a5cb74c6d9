"""What a model file says of itself, without reading its buildings."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from hss_assets.city.readers.source import BadFile, opened
from hss_assets.city.readers.xml_stream import LOCAL, growing_tree

HEAD_BYTES = 1 << 20
_GML_CHUNK_BYTES = 1 << 13

_IS_CITYJSON = re.compile(rb'"type"\s*:\s*"CityJSON"')
_REFERENCE_SYSTEM = re.compile(rb'"referenceSystem"\s*:\s*"([^"]+)"')

Bounds = tuple[float, float, float, float]


@dataclass(frozen=True)
class Header:
    crs_names: frozenset[str]


def gml_header(path: Path, *, only_envelope: bool = False) -> Header:
    """From the first MiB, or only as far as the document's envelope."""
    for count, (root, _) in enumerate(growing_tree(path, _GML_CHUNK_BYTES), 1):
        has_members = len(root) and LOCAL[root[-1].tag].endswith(("Member", "member"))
        if count * _GML_CHUNK_BYTES >= HEAD_BYTES or (only_envelope and has_members):
            break
    return Header(frozenset(map(str, root.xpath("//@srsName"))))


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


def is_sequence(path: Path) -> bool:
    """Whether a file has a feature on each line, and so is still well-formed when it is cut after one."""
    with opened(path) as stream:
        return ".jsonl" in path.name.lower() or b'"CityJSONFeature"' in stream.read(HEAD_BYTES)


def _names(found: re.Match[bytes] | None) -> frozenset[str]:
    return frozenset([found[1].decode(errors="replace").replace("\\/", "/")] if found else ())
