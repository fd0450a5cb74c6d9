"""The rings of GML polygons: first their text, then all of it as numbers in one go."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hss_assets.city.readers.model import Building
from hss_assets.city.readers.source import BadFile
from hss_assets.city.readers.xml_stream import LOCAL, Element, gml_tags

_OUTER = frozenset(("exterior", "outerBoundaryIs"))
_INNER = frozenset(("interior", "innerBoundaryIs"))
_EXTERIOR = gml_tags("exterior")
_POINT_HOLDERS = ("{*}posList", "{*}pos", "{*}coordinates", "{*}coord")


def ring_texts(polygon: Element, is_flat: bool = False) -> list[str]:
    """The outer ring and the holes, each as x y z x y z. A polygon with no outer ring has an empty one."""
    if len(polygon) == 1 and (boundary := polygon[0]).tag in _EXTERIOR:
        return [_ring_text(boundary, is_flat)]
    rings = [""]
    for boundary in polygon[:]:
        name = LOCAL[boundary.tag]
        if name in _OUTER:
            rings[0] = _ring_text(boundary, is_flat)
        elif name in _INNER:
            rings.append(_ring_text(boundary, is_flat))
    return rings


def _ring_text(boundary: Element, is_flat: bool) -> str:
    if not is_flat:
        try:
            ring = boundary[0]
            name = LOCAL[(first := ring[0]).tag]
        except IndexError:
            return ""
        if name == "posList" and first.get(b"srsDimension") != "2":
            return first.text or ""
        if name == "pos":
            texts = [point.text for point in ring[:]]
            if None not in texts and len(texts[0].split()) == 3:
                return " ".join(texts)
    return point_text(boundary)


def point_text(element: Element) -> str:
    """All points within an element as x y z x y z, however they are written."""
    return " ".join([_points(holder) for holder in element.iter(*_POINT_HOLDERS)])


def _points(holder: Element) -> str:
    name, text = LOCAL[holder.tag], holder.text or ""
    if name == "pos":
        points = [text.split()]
    elif name == "coord":
        points = [[axis.text or "" for axis in holder]]
    elif name == "coordinates":
        points = _tuples(text, holder.get("cs", ","), holder.get("ts", " "), holder.get("decimal", "."))
    elif _is_in_pairs(holder, numbers := text.split()):
        points = [numbers[start : start + 2] for start in range(0, len(numbers), 2)]
    else:
        return text
    return " ".join(" ".join([*point, "0"] if len(point) == 2 else point) for point in points)


def _tuples(text: str, within: str, between: str, decimal: str) -> list[list[str]]:
    if within.strip():
        text = within.join(piece.strip() for piece in text.split(within))
    tuples = text.split(between.strip() or None)
    return [
        [number.replace(decimal, ".") for number in point.split(within.strip() or None)] for point in tuples
    ]


def _is_in_pairs(element: Element, numbers: list[str]) -> bool:
    """Where the ring closes says more than `srsDimension`, which is often left out or wrong."""
    for size in (3, 2):
        if len(numbers) % size == 0 and numbers[:size] == numbers[-size:]:
            return size == 2
    declared = (holder.get("srsDimension") for holder in (element, *element.iterancestors()))
    return next(filter(None, declared), None) == "2"


def to_points(buildings: Sequence[Building]) -> tuple[np.ndarray, np.ndarray]:
    texts = [ring for building in buildings for face in building.faces for ring in face.rings]
    words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(pa.array(texts, pa.string())))
    counts = pc.list_value_length(words).to_numpy()
    # An empty text is one empty word, so it also goes as a ring that is not made of whole points.
    is_whole = counts % 3 == 0
    if not is_whole.all():
        words = words.filter(pa.array(is_whole))
    try:
        numbers = pc.cast(words.flatten(), pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    except pa.ArrowInvalid as error:
        raise _not_a_number(buildings) from error
    return numbers.reshape(-1, 3), np.where(is_whole, counts // 3, 0)


def _not_a_number(buildings: Sequence[Building]) -> BadFile:
    for building in buildings:
        for face in building.faces:
            words = pc.ascii_split_whitespace(pa.array([" ".join(face.rings).strip(" \t\r\n")])).flatten()
            try:
                pc.cast(words.filter(pc.not_equal(words, "")), pa.float64())
            except pa.ArrowInvalid as error:
                return BadFile(
                    f"line {face.line}: a polygon of building {building.id} has a coordinate that is not a "
                    f"number ({str(error)[:100]}). Numbers take a decimal point, and spaces between them."
                )
    return BadFile("a coordinate is not a number.")
