"""Filter Encoding 2.0 and 1.1 as pygeofilter's syntax tree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import shapely
from lxml import etree
from pygeofilter import ast
from pygeofilter.parsers.fes.base import FESBaseParser
from pygeofilter.parsers.fes.v20 import FES20Parser
from pygml.pre_v32 import parse_pre_v32
from pygml.v32 import parse_v32

from hss_assets.publish.wfs.protocol import V1, V2, WfsError, invalid

MOST_ELEMENTS = 20_000
DEEPEST_NESTING = 24

_ID_ELEMENTS = ("ResourceId", "FeatureId", "GmlObjectId")
_GML_3_NAMES = {"outerBoundaryIs": "exterior", "innerBoundaryIs": "interior"}


@dataclass(frozen=True)
class Shape:
    geometry: shapely.Geometry
    """In the axis order of `srs_name`."""
    srs_name: str | None


@dataclass
class HasId(ast.Predicate):
    ids: Sequence[str]


@dataclass
class IgnoringCase(ast.Predicate):
    comparison: ast.Comparison


def parse_filter(root: etree._Element) -> ast.Node:
    for count, element in enumerate(root.iter()):
        if count > MOST_ELEMENTS:
            raise invalid("filter", f"A filter may have {MOST_ELEMENTS:,} elements.")
        if sum(1 for _ in element.iterancestors()) > DEEPEST_NESTING:
            raise invalid("filter", f"A filter may be nested {DEEPEST_NESTING} deep.")
        name = etree.QName(element)
        if name.namespace not in (V1.gml, V2.gml):
            # The two versions differ only in their namespace and in names that the parser knows.
            element.tag = f"{{{V2.filter}}}{name.localname}"
    try:
        return _Parser().parse(root)
    except WfsError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, shapely.errors.ShapelyError) as cause:
        # pygeofilter meets a wrong number of operands as a wrong number of arguments.
        reason = (
            str(cause) if isinstance(cause, ValueError) else "an operator lacks a part, or has one too many"
        )
        raise WfsError("OperationParsingFailed", "filter", f"The filter cannot be read: {reason}.") from cause


def box(corners: Sequence[float], srs_name: str | None) -> Shape:
    if len(corners) not in (4, 6) or not all(map(math.isfinite, corners)):
        raise ValueError("a box needs two corners")
    upper = len(corners) // 2
    points = shapely.multipoints([corners[:2], corners[upper : upper + 2]])
    # The hull of a box with no width is a line or a point, where a polygon would be invalid.
    return Shape(shapely.convex_hull(shapely.envelope(points)), srs_name)


class _Parser(FES20Parser, FESBaseParser):
    """pygeofilter's parser, with what it lacks: ids, matchCase, nil, long lists, and our axis order."""

    def _evaluate_node(self, node: etree._Element) -> Any:
        name = etree.QName(node)
        if name.namespace != V2.filter:
            return _shape(node)
        match name.localname:
            case "Filter" if len(node) and all(
                etree.QName(child).localname in _ID_ELEMENTS for child in node
            ):
                return HasId([_id(child) for child in node])
            case "ResourceId" | "FeatureId" | "GmlObjectId":
                return HasId([_id(node)])
            case "And":
                return _balanced(ast.And, self._operands(node))
            case "Or":
                return _balanced(ast.Or, self._operands(node))
            case "Literal":
                return self._evaluate_node(node[0]) if len(node) else node.text or ""
            case "PropertyIsNil":
                return self.property_is_null(node, *self._operands(node))
            case "PropertyIsLike":
                value, pattern = self._operands(node)
                wildcard, single = node.get("wildCard", "*"), node.get("singleChar", "?")
                escape = node.get("escapeChar", node.get("escape", "\\"))
                return ast.Like(value, pattern, _ignores_case(node), wildcard, single, escape, False)
            case "BBOX":
                return ast.GeometryIntersects(*[None, *self._operands(node)][-2:])
            case "Distance":
                return float(node.text), node.get("uom", node.get("units", "m"))
        parsed = super()._evaluate_node(node)
        return IgnoringCase(parsed) if isinstance(parsed, ast.Comparison) and _ignores_case(node) else parsed

    def _operands(self, node: etree._Element) -> list[Any]:
        return [self._evaluate_node(child) for child in node]


def _ignores_case(node: etree._Element) -> bool:
    return node.get("matchCase", "true").lower() in ("false", "0")


def _id(node: etree._Element) -> str:
    return node.get("rid") or node.get("fid") or node.get(f"{{{V1.gml}}}id") or node.attrib["id"]


def _balanced(operator: type[ast.Combination], operands: list[Any]) -> Any:
    """A chain of thousands would pass the limits of Python's and SQLite's stacks."""
    if len(operands) <= 1:
        return operands[0]
    half = len(operands) // 2
    return operator(_balanced(operator, operands[:half]), _balanced(operator, operands[half:]))


def _shape(node: etree._Element) -> Shape:
    name, srs_name = etree.QName(node), node.get("srsName")
    if name.localname in ("Envelope", "Box"):
        return box([float(word) for word in " ".join(node.itertext()).replace(",", " ").split()], srs_name)
    for element in node.iter():
        # Without a system, pygml leaves the axes as they are.
        element.attrib.pop("srsName", None)
        local = etree.QName(element).localname
        element.tag = f"{{{name.namespace}}}{_GML_3_NAMES.get(local, local)}"
        if local == "posList" and "srsDimension" in node.attrib:
            element.set("srsDimension", node.attrib["srsDimension"])
    geometry = shapely.geometry.shape((parse_v32 if name.namespace == V2.gml else parse_pre_v32)(node))
    if not all(map(math.isfinite, shapely.get_coordinates(geometry).flat)):
        raise ValueError("a coordinate is not a number")
    return Shape(shapely.make_valid(shapely.force_2d(geometry)), srs_name)
