"""An IDS file as ifctester's specifications, refusing whatever would make a check say nothing."""

from functools import cache
from importlib.resources import files

import xmlschema
from ifctester.facet import Attribute, Property, Restriction
from ifctester.ids import Ids, Specification
from lxml import etree

from hss_assets.bim.gate.tolerance import BOUNDS, Tolerant
from hss_assets.errors import InputError

_IDS = "http://standards.buildingsmart.org/IDS"
_XS = "{http://www.w3.org/2001/XMLSchema}"
_MEND = "Mend it in an IDS editor, and save it as IDS 1.0."
_LENGTHS = ("length", "minLength", "maxLength")


def read_requirements(content: bytes, name: str) -> list[Specification]:
    root = _parse(content, name)
    # ifctester's own `open` would load its schema with leave to fetch what that imports.
    if error := next(_schema().iter_errors(root), None):
        element = getattr(error, "invalid_child", None)
        line = error.sourceline if element is None else element.sourceline
        reason = (error.reason or error.message).replace(f"{{{_IDS}}}", "").rstrip(".")
        raise InputError(f"{name}, line {line}: {reason[:300]}, at {error.path}. {_MEND}")
    for element in root.iter(f"{{{_IDS}}}applicability", f"{_XS}restriction"):
        for part in [element] if element.tag.endswith("applicability") or not len(element) else element:
            if fault := _fault(part):
                raise InputError(f"{name}, line {part.sourceline}: {fault}. {_MEND}")
    decoded = _schema().decode(
        etree.tostring(root, encoding="unicode"), strip_namespaces=True, namespaces={"": _IDS}
    )
    specifications = Ids().parse(decoded).specifications
    for specification in specifications:
        for facet in (*specification.applicability, *specification.requirements):
            if isinstance(facet, Attribute | Property) and facet.value:
                facet.value = Tolerant(facet.value)
    return specifications


@cache
def _schema() -> xmlschema.XMLSchema:
    return xmlschema.XMLSchema(str(files("ifctester") / "ids.xsd"), allow="local")


def _parse(content: bytes, name: str) -> etree._Element:
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{name}, line {error.lineno or 1}: it is not XML ({error.msg}). {_MEND}") from error
    if root.getroottree().docinfo.doctype:
        raise InputError(f"{name}, line 1: an IDS file has no DOCTYPE. Remove it.")
    if root.tag != f"{{{_IDS}}}ids":
        raise InputError(f'{name}, line {root.sourceline}: its root is not <ids xmlns="{_IDS}">. {_MEND}')
    return root


def _fault(element: etree._Element) -> str | None:
    """What the schema allows, and ifctester would pass over or stumble on."""
    kind, value = etree.QName(element).localname, element.get("value", "")
    if kind in ("applicability", "restriction"):
        return None if len(element) else f"the {kind} is empty"
    try:
        if kind == "pattern":
            _ = Restriction({"pattern": value}) == ""
        elif kind in BOUNDS:
            float(value)
        elif kind in _LENGTHS:
            int(value)
        elif kind not in ("enumeration", "annotation"):
            return f"IDS has no restriction {kind}"
    except Exception:
        return f"{value!r} is not a valid {kind}"
    return None
