"""The attributes of a CityGML feature as plain values."""

import math
from collections.abc import Callable
from typing import Any

from hss_assets.city.readers.addresses import plain_address
from hss_assets.city.readers.model import CODE_SPACE
from hss_assets.city.readers.xml_stream import LOCAL, Element


def _integer(text: str) -> int | str:
    try:
        value = int(text)
    except ValueError:
        return text
    return value if abs(value) < 1 << 63 else text


def _real(text: str) -> float | str:
    try:
        value = float(text)
    except ValueError:
        return text
    return value if math.isfinite(value) else text


_NUMBERS: dict[str, Callable[[str], Any]] = {
    "measuredHeight": _real,
    "storeysAboveGround": _integer,
    "storeysBelowGround": _integer,
    "yearOfConstruction": _integer,
    "yearOfDemolition": _integer,
}
_GENERIC_KINDS: dict[str, Callable[[str], Any]] = {
    "string": str,
    "int": _integer,
    "double": _real,
    "measure": _real,
    "date": str,
    "uri": str,
}
_GENERICS: dict[str, Callable[[str], Any]] = {
    "CodeAttribute": str,
    **{f"{kind}Attribute": convert for kind, convert in _GENERIC_KINDS.items()},
    **{f"{kind.capitalize()}Attribute": convert for kind, convert in _GENERIC_KINDS.items()},
}
_USES = ("function", "usage")
_SETS = ("genericAttributeSet", "GenericAttributeSet")
_NOT_ATTRIBUTES = frozenset(
    (
        *("appearance", "boundedBy", "boundary", "pointCloud", "generalizesTo", "relatedTo"),
        *("interiorRoom", "buildingRoom", "buildingSubdivision", "buildingFurniture"),
        *("interiorBuildingInstallation", "MultiSurface", "MultiCurve", "MultiPoint", "CompositeSurface"),
        *("Solid", "Polygon", "LineString", "Point"),
    )
)
_XAL3_TEXT = frozenset(("NameElement", "Identifier"))


def add_attribute(attributes: dict[str, Any], element: Element, name: str) -> None:
    """Add a property of a feature, whose local name is `name`. One that repeats becomes a list."""
    value: Any = None
    if name in _GENERICS:
        convert = _GENERICS[name]
        name = element.get(b"name", name)
        for child in element[:]:
            field = LOCAL[child.tag]
            if field == "value":
                value = convert((child.text or "").strip())
            elif field == "name":
                name = child.text or name
    elif not len(element):
        if value := (element.text or "").strip() or None:
            if name in _NUMBERS:
                value = _NUMBERS[name](value)
            elif name in _USES and (space := element.get("codeSpace")):
                attributes.setdefault(name + CODE_SPACE, space)
    elif name == "genericAttribute":
        add_attribute(attributes, element[0], LOCAL[element[0].tag])
    elif name in _SETS:
        value = _nested(element) or {}
        name = element.get("name") or str(value.pop("name", name))
    elif name not in _NOT_ATTRIBUTES:
        value = _nested(element)
        if name == "height" and value and value.get("status") == "measured":
            attributes.setdefault("measuredHeight", _real(str(value.get("value"))))
    if value is None:
        return
    if name not in attributes:
        attributes[name] = value
    elif isinstance(attributes[name], list):
        attributes[name].append(value)
    else:
        attributes[name] = [attributes[name], value]


def _nested(element: Element) -> dict[str, Any] | None:
    """The fields of a complex property. GML wraps them in an object whose capitalised name adds nothing."""
    if len(element) == 1 and len(element[0]):
        name = LOCAL[element[0].tag]
        if name[0].isupper() and name not in _NOT_ATTRIBUTES and name not in _GENERICS:
            element = element[0]
    fields: dict[str, Any] = {}
    for child in element[:]:
        add_attribute(fields, child, LOCAL[child.tag])
    return fields or None


def read_address(address: Element) -> dict[str, Any]:
    fields = []
    for element in address.iter():
        if (text := element.text) and (text := text.strip()):
            name = LOCAL[element.tag]
            if name in _XAL3_TEXT:
                name = LOCAL[element.getparent().tag]
            if "opengis.net/gml" not in element.tag:
                fields.append((name, text))
    return plain_address(fields)
