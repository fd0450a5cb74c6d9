"""A CityGML document of any size, cut into the elements that matter while the rest is let go."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias, TypeVar

from lxml import etree

from hss_assets.city.readers.source import BadFile, is_gzipped, opened

Element: TypeAlias = etree._Element
T = TypeVar("T")

# lxml looks an attribute up sooner by bytes than by text.
HREF = b"{http://www.w3.org/1999/xlink}href"
_ID, _ID_3_2 = b"{http://www.opengis.net/gml}id", b"{http://www.opengis.net/gml/3.2}id"
CHUNK_BYTES = 1 << 20
ROOT_WITHIN_BYTES = 1 << 20
ROOTS = ("{*}CityModel", "{*}FeatureCollection")
_CHUNKS_AT_ONCE = 8
_OPTIONS = {
    "resolve_entities": False,
    "load_dtd": False,
    "no_network": True,
    "collect_ids": False,
    "remove_blank_text": True,
    "remove_comments": True,
    "remove_pis": True,
}


class ByTag(dict[str, T]):
    """What a function makes of each tag. A look-up takes half the time of a call to `functools.cache`."""

    def __init__(self, function: Callable[[str], T]) -> None:
        self._function = function

    def __missing__(self, tag: str) -> T:
        self[tag] = value = self._function(tag)
        return value


LOCAL = ByTag(lambda tag: tag.rpartition("}")[2])
"""A tag without its namespace, which differs between the versions of CityGML and GML."""


def gml_tags(name: str) -> tuple[str, str]:
    """For the busiest paths: comparing a tag with these is quicker than hashing it for `LOCAL`."""
    return f"{{http://www.opengis.net/gml}}{name}", f"{{http://www.opengis.net/gml/3.2}}{name}"


def gml_id(element: Element) -> str | None:
    return element.get(_ID) or element.get(_ID_3_2)


def fragment(text: bytes) -> Element:
    return etree.fromstring(text, etree.XMLParser(resolve_entities=False, collect_ids=False))


def finished_elements(path: Path, keep_whole: Callable[[Element], bool]) -> Iterator[Element]:
    """Yield the document in pieces, in order. Each piece is still attached to its ancestors.

    An element for which `keep_whole` holds lies within one piece.
    """
    whole = _small_tree(path)
    for root, is_complete in growing_tree(path, CHUNK_BYTES) if whole is None else [(whole, True)]:
        parent = root
        while len(parent):
            finished = len(parent) - (not is_complete)
            yield from parent[:finished]
            del parent[:finished]
            if is_complete or keep_whole(parent := parent[0]):
                break


def growing_tree(path: Path, chunk_bytes: int) -> Iterator[tuple[Element, bool]]:
    """Yield the root after each chunk of the file, and whether that was the last."""
    parser = etree.XMLPullParser(events=("start",), tag=ROOTS, **_OPTIONS)
    root = None
    with opened(path) as stream:
        try:
            while chunk := stream.read(chunk_bytes):
                try:
                    parser.feed(chunk)
                finally:
                    # Also after a failure: a refusal of the document's entities says more than its symptom.
                    for _, element in parser.read_events():
                        root = _checked(element.getroottree().getroot()) if root is None else root
                _raise_logged(parser)
                if root is not None:
                    _refuse_outside_entities(root)
                    yield root, False
                elif stream.tell() > ROOT_WITHIN_BYTES:
                    raise BadFile("line 1: this is not CityGML: it does not start with a CityModel.")
            if not stream.tell():
                raise BadFile("line 1: the file is empty. Copy it again.")
            yield _checked(parser.close()), True
        except etree.XMLSyntaxError as error:
            raise _malformed(error.lineno, error.msg.split(", line ")[0], root is not None) from error


def _small_tree(path: Path) -> Element | None:
    """A parser that reports events takes the interpreter's lock for each element; a small file needs none.

    None also for a file with a fault or a DOCTYPE, of which `growing_tree` can say more.
    """
    if is_gzipped(path) or path.stat().st_size > _CHUNKS_AT_ONCE * CHUNK_BYTES:
        return None
    parser = etree.XMLParser(**_OPTIONS)
    try:
        parser.feed(path.read_bytes())
        if parser.feed_error_log:
            return None
        root = parser.close()
    except etree.XMLSyntaxError:
        return None
    return _checked(root) if root.getroottree().docinfo.internalDTD is None else None


def _raise_logged(parser: etree.XMLPullParser) -> None:
    # With entities left unresolved, lxml passes over an undeclared one and drops the rest of the chunk.
    for entry in parser.feed_error_log:
        if entry.level >= etree.ErrorLevels.FATAL or entry.type == etree.ErrorTypes.WAR_UNDECLARED_ENTITY:
            raise _malformed(entry.line, entry.message, True)


def _refuse_outside_entities(root: Element) -> None:
    """Where an outside DTD might declare it, an unknown entity is no error to the parser."""
    if root.getroottree().docinfo.system_url:
        for entity in root.iter(etree.Entity):
            raise _malformed(entity.getparent().sourceline, f"Entity '{entity.name}' not defined", True)


def _malformed(line: int | None, reason: str, is_citygml: bool) -> BadFile:
    what = (
        "the XML is malformed or cut short" if is_citygml else "this is not CityGML, or its XML is malformed"
    )
    return BadFile(f"line {line or 1}: {what} ({reason.strip()}). Mend the file or copy it again.")


def _checked(root: Element) -> Element:
    name = LOCAL[root.tag]
    is_wfs_reply = name == "FeatureCollection" and any("citygml" in space for space in root.nsmap.values())
    if name != "CityModel" and not is_wfs_reply:
        raise BadFile(f"line {root.sourceline}: this is not CityGML: its root is <{name}>, not <CityModel>.")
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and any(True for _ in declarations.iterentities()):
        raise BadFile(
            f"line {root.sourceline}: the DOCTYPE above declares XML entities, which are not followed. "
            "Write their values into the file and remove the DOCTYPE."
        )
    return root
