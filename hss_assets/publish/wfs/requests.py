"""WFS requests, from a query string or an XML body."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from lxml import etree
from pygeofilter import ast

from hss_assets.publish.wfs.filter_parsing import HasId, box, parse_filter
from hss_assets.publish.wfs.protocol import (
    FEATURE_BY_ID,
    V1,
    V2,
    VERSIONS,
    Version,
    WfsError,
    invalid,
    local_name,
    missing,
)

MOST_QUERIES = 100

_OPERATIONS = (
    "GetCapabilities",
    "DescribeFeatureType",
    "GetFeature",
    "ListStoredQueries",
    "DescribeStoredQueries",
)
_FOREIGN_FILTERS = ("cql_filter", "exp_filter")


@dataclass(frozen=True)
class Query:
    type_name: str
    filter: ast.Node | None = None
    srs_name: str | None = None
    properties: tuple[str, ...] = ()
    sort_by: tuple[tuple[str, bool], ...] = ()
    """Each property, and whether it descends."""


@dataclass(frozen=True)
class WfsRequest:
    operation: str
    version: Version
    queries: tuple[Query, ...] = ()
    count: int | None = None
    start: int = 0
    hits: bool = False
    geojson: bool = False
    by_id: bool = False
    """The stored query GetFeatureById, which answers with a bare feature."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """Those of a query string, from which the next page's address is made."""


def from_parameters(pairs: Iterable[tuple[str, str]]) -> WfsRequest:
    given = {key.lower(): value for key, value in pairs if value.strip()}
    if "request" not in given:
        raise missing("request")
    operation = _operation(given["request"], given)
    version = _version(operation, given.get("version"), _listed(given.get("acceptversions")))
    type_names = _listed(given.get("typenames") or given.get("typename"))
    if operation != "GetFeature":
        return WfsRequest(operation, version, tuple(Query(name) for name in type_names))
    if "storedquery_id" in given:
        queries = [_stored_query(given["storedquery_id"], given.get("id"), given.get("srsname"))]
    else:
        queries = _parameter_queries(type_names, given)
    return _get_feature(version, queries, given, "storedquery_id" in given, given)


def from_xml(body: bytes) -> WfsRequest:
    root = _parse_xml(body, "request")
    given = {key.lower(): value for key, value in root.attrib.items()}
    operation = _operation(etree.QName(root).localname, given)
    implied = V1.number if etree.QName(root).namespace == V1.wfs else None
    version = _version(operation, given.get("version", implied), _texts(root, "{*}AcceptVersions/{*}Version"))
    if operation != "GetFeature":
        return WfsRequest(operation, version, tuple(Query(name) for name in _texts(root, "{*}TypeName")))
    if (stored := root.find("{*}StoredQuery")) is not None:
        query = _stored_query(stored.get("id", ""), stored.findtext("{*}Parameter"), None)
        return _get_feature(version, [query], given, True, {})
    return _get_feature(version, [_xml_query(query) for query in root.findall("{*}Query")], given, False, {})


def _operation(name: str, given: Mapping[str, str]) -> str:
    if given.get("service", "WFS").upper() != "WFS":
        raise invalid("service", f"This is a WFS, not a {given['service']}.")
    for operation in _OPERATIONS:
        if operation.lower() == name.lower():
            return operation
    raise WfsError(
        "OperationNotSupported", name, f"This WFS is read-only, and offers {', '.join(_OPERATIONS)}."
    )


def _version(operation: str, asked: str | None, accepted: list[str]) -> Version:
    offer = f"This WFS speaks {V2.number} and {V1.number}."
    if operation != "GetCapabilities":
        if asked is not None and asked not in VERSIONS:
            raise invalid("version", offer)
        return VERSIONS[asked] if asked else V2
    if not accepted:
        return V1 if asked and asked < "2" else V2
    for number in accepted:
        if number in VERSIONS:
            return VERSIONS[number]
    raise WfsError("VersionNegotiationFailed", "acceptVersions", offer)


def _get_feature(
    version: Version,
    queries: list[Query],
    given: Mapping[str, str],
    by_id: bool,
    parameters: Mapping[str, str],
) -> WfsRequest:
    if not queries:
        raise missing("typeNames")
    if len(queries) > MOST_QUERIES:
        raise invalid("typeNames", f"A request may hold {MOST_QUERIES} queries.")
    result_type = given.get("resulttype", "results").lower()
    if result_type not in ("results", "hits"):
        raise invalid("resultType", "resultType is results or hits.")
    output = given.get("outputformat", "gml").lower()
    if not re.search("json|gml|xml", output) or re.search(r"kml|gml\D*2", output):
        raise invalid("outputFormat", f"The formats are {version.gml_format} and application/json.")
    return WfsRequest(
        "GetFeature",
        version,
        tuple(queries),
        count=_whole_number("count", given.get("count", given.get("maxfeatures"))),
        start=_whole_number("startIndex", given.get("startindex")) or 0,
        hits=result_type == "hits",
        geojson="json" in output,
        by_id=by_id,
        parameters=parameters,
    )


def _parameter_queries(type_names: list[str], given: Mapping[str, str]) -> list[Query]:
    for name in _FOREIGN_FILTERS:
        if name in given:
            raise WfsError("OptionNotSupported", name, f"{name} is not part of WFS. Use filter.")
    shared: list[ast.Node] = []
    if "bbox" in given:
        shared.append(_bbox(given["bbox"]))
    if ids := _listed(given.get("resourceid") or given.get("featureid")):
        shared.append(HasId(ids))
        type_names = type_names or list(dict.fromkeys(text.rpartition(".")[0] for text in ids if "." in text))
    # OWSLib sends a version 2.0 filter as `query`.
    conditions_xml = given.get("filter", given.get("query", ""))
    filters = _one_each(conditions_xml, r"(?<=>)\s*\)\s*\(\s*(?=<)", len(type_names), "filter")
    properties = _one_each(given.get("propertyname", ""), r"\)\s*\(", len(type_names), "propertyName")
    sort_by = tuple(_sort_key(*key.split(maxsplit=1)) for key in _listed(given.get("sortby")))
    queries = []
    for name, xml, names in zip(type_names, filters, properties, strict=True):
        conditions = [*shared, *([parse_filter(_parse_xml(xml.encode(), "filter"))] if xml else [])]
        condition = ast.And.from_items(*conditions) if conditions else None
        queries.append(Query(name, condition, given.get("srsname"), tuple(_listed(names)), sort_by))
    return queries


def _xml_query(element: etree._Element) -> Query:
    names = (element.get("typeNames") or element.get("typeName") or "").split()
    if not names:
        raise missing("typeNames")
    if len(names) > 1:
        raise WfsError("OptionNotSupported", "typeNames", "Joins are not supported. Use one Query a type.")
    condition = element.find("{*}Filter")
    sort_by = tuple(
        _sort_key(
            key.findtext("{*}ValueReference") or key.findtext("{*}PropertyName") or "",
            key.findtext("{*}SortOrder") or "ASC",
        )
        for key in element.findall("{*}SortBy/{*}SortProperty")
    )
    return Query(
        names[0],
        None if condition is None or not len(condition) else parse_filter(condition),
        element.get("srsName"),
        tuple(_texts(element, "{*}PropertyName")),
        sort_by,
    )


def _stored_query(query_id: str, feature: str | None, srs_name: str | None) -> Query:
    if query_id not in (FEATURE_BY_ID, "http://www.opengis.net/def/query/OGC-WFS/0/GetFeatureById"):
        raise invalid("storedQuery_id", f"The only stored query is {FEATURE_BY_ID}.")
    if not feature:
        raise missing("id")
    return Query(local_name(feature).rpartition(".")[0], HasId([feature]), srs_name)


def _bbox(text: str) -> ast.Node:
    words = [word.strip() for word in text.split(",")]
    srs_name = words.pop() if len(words) % 2 else None
    try:
        return ast.GeometryIntersects(None, box([float(word) for word in words], srs_name))
    except ValueError as cause:
        raise invalid("bbox", "A bbox is four numbers, and then perhaps a coordinate system.") from cause


def _sort_key(name: str, order: str = "ASC") -> tuple[str, bool]:
    if order.strip().upper() not in ("A", "ASC", "D", "DESC"):
        raise invalid("sortBy", f"The order of {name} must be ASC or DESC.")
    return name, order.strip().upper().startswith("D")


def _whole_number(parameter: str, text: str | None) -> int | None:
    if text is None:
        return None
    if not re.fullmatch(r"[0-9]{1,18}", text.strip()):
        raise invalid(parameter, f"{parameter} must be a whole number, zero or more.")
    return int(text)


def _one_each(text: str, separator: str, queries: int, parameter: str) -> list[str]:
    """A value for every query: one for all, or one in brackets for each."""
    text = text.strip()
    values = re.split(separator, text[1:-1]) if text.startswith("(") and text.endswith(")") else [text]
    if len(values) not in (1, queries):
        raise invalid(parameter, f"Give one {parameter}, or one in brackets for each type.")
    return values * queries if len(values) == 1 else values


def _listed(text: str | None) -> list[str]:
    return [item.strip() for item in re.split(r"[,()]", text or "") if item.strip()]


def _texts(element: etree._Element, path: str) -> list[str]:
    return [found.text.strip() for found in element.findall(path) if found.text]


def _parse_xml(content: bytes, parameter: str) -> etree._Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as cause:
        raise WfsError(
            "OperationParsingFailed", parameter, f"The {parameter} is not XML: {cause.msg}"
        ) from cause
    if root.getroottree().docinfo.doctype:
        raise WfsError("OperationParsingFailed", parameter, f"The {parameter} may not have a DOCTYPE.")
    return root
