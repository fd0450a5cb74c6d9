"""Features as GML 3.2 or 3.1, and the schema that describes them."""

import base64
import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain, repeat
from typing import Any

import orjson
import shapely

from hss_assets.publish.layers import Layer
from hss_assets.publish.wfs.protocol import NAMESPACE, V2, XML_DECLARATION, Version, escaped
from hss_assets.publish.wfs.selection import Batch, Page

_COLLECTIONS = {
    "MultiPoint": ("MultiPoint", "pointMember"),
    "MultiLineString": ("MultiCurve", "curveMember"),
    "MultiPolygon": ("MultiSurface", "surfaceMember"),
    "GeometryCollection": ("MultiGeometry", "geometryMember"),
}
_PROPERTY_TYPES = {
    "POINT": "Point",
    "LINESTRING": "Curve",
    "POLYGON": "Surface",
    "MULTIPOINT": "MultiPoint",
    "MULTILINESTRING": "MultiCurve",
    "MULTIPOLYGON": "MultiSurface",
    "GEOMETRYCOLLECTION": "MultiGeometry",
}
_COMMAS_TO_SPACES = bytes.maketrans(b",", b" ")


def collection(
    page: Page, version: Version, schema_url: str, links: dict[str, str], hits: bool
) -> Iterator[bytes]:
    attributes = {"timeStamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    if version is V2:
        attributes |= {"numberMatched": str(page.matched), "numberReturned": str(page.returned), **links}
    else:
        attributes["numberOfFeatures"] = str(page.matched if hits else page.returned)
    written = "".join(f' {name}="{escaped(value)}"' for name, value in attributes.items())
    yield f"{XML_DECLARATION}<wfs:FeatureCollection{_namespaces(version, schema_url)}{written}>\n".encode()
    member = "wfs:member" if version is V2 else "gml:featureMember"
    for batch in page.batches:
        yield "".join([f"<{member}>{feature}</{member}>\n" for feature in _features(batch)]).encode()
    yield b"</wfs:FeatureCollection>\n"


def single(batch: Batch, version: Version, schema_url: str) -> bytes:
    return (XML_DECLARATION + next(_features(batch, _namespaces(version, schema_url)))).encode()


def schema(layers: Iterable[Layer], version: Version) -> bytes:
    group = "gml:AbstractFeature" if version is V2 else "gml:_Feature"
    types = "".join(
        f'<element name="{layer.name}" type="hss:{layer.name}Type" substitutionGroup="{group}"/>\n'
        f'<complexType name="{layer.name}Type"><complexContent><extension base="gml:AbstractFeatureType">'
        f"<sequence>\n{''.join(_declarations(layer))}</sequence></extension></complexContent></complexType>\n"
        for layer in layers
    )
    return (
        f'{XML_DECLARATION}<schema xmlns="http://www.w3.org/2001/XMLSchema" xmlns:gml="{version.gml}" '
        f'xmlns:hss="{NAMESPACE}" targetNamespace="{NAMESPACE}" elementFormDefault="qualified">\n'
        f'<import namespace="{version.gml}" schemaLocation="{version.gml_schema}"/>\n{types}</schema>\n'
    ).encode()


def _declarations(layer: Layer) -> Iterator[str]:
    declared = [(column.name, column.kind.replace("json", "string")) for column in layer.columns]
    if geometry := layer.geometry:
        declared.insert(
            0, (geometry.name, f"gml:{_PROPERTY_TYPES.get(geometry.type, 'Geometry')}PropertyType")
        )
    for name, xsd_type in declared:
        yield f'<element name="{name}" type="{xsd_type}" minOccurs="0" maxOccurs="1"/>\n'


def _namespaces(version: Version, schema_url: str) -> str:
    return (
        f' xmlns:wfs="{version.wfs}" xmlns:gml="{version.gml}" xmlns:hss="{NAMESPACE}"'
        ' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"'
        f' xsi:schemaLocation="{NAMESPACE} {escaped(schema_url)} {version.wfs} {version.wfs_schema}"'
    )


def _features(batch: Batch, namespaces: str = "") -> Iterator[str]:
    selection = batch.selection
    name = selection.layer.name
    tags = [(f"<hss:{c.name}>", f"</hss:{c.name}>", c.kind == "boolean") for c in selection.columns]
    system = f' srsName="{selection.system.label}"' if selection.system else ""
    for row, shape in zip(batch.rows, shapely.to_geojson(batch.shapes(east_first=False)), strict=True):
        feature_id = escaped(f"{name}.{row[0]}")
        parts = [f'<hss:{name}{namespaces} gml:id="{feature_id}">']
        if shape and selection.geometry:
            tag = selection.geometry.name
            parts.append(
                f"<hss:{tag}>{_geometry(orjson.loads(shape), f'{feature_id}.g', system)}</hss:{tag}>"
            )
        for (opening, closing, is_boolean), value in zip(tags, row[2:], strict=True):
            if value is not None:
                parts += (opening, ("true" if value else "false") if is_boolean else _text(value), closing)
        parts.append(f"</hss:{name}>")
        yield "".join(parts)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return escaped(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return repr(value) if math.isfinite(value) else repr(value).upper()


def _geometry(shape: dict[str, Any], gml_id: str, system: str = "") -> str:
    """From its GeoJSON form, which GEOS writes for a whole batch at once."""
    kind, coordinates = shape["type"], shape.get("coordinates", [])
    if kind == "Point":
        content = _positions("pos", [coordinates])
    elif kind == "LineString":
        content = _positions("posList", coordinates)
    elif kind == "Polygon":
        content = "".join(
            f"<gml:{side}><gml:LinearRing>{_positions('posList', ring)}</gml:LinearRing></gml:{side}>"
            for side, ring in zip(chain(["exterior"], repeat("interior")), coordinates, strict=False)
        )
    else:
        parts = shape.get("geometries") or [{"type": kind[5:], "coordinates": part} for part in coordinates]
        kind, member = _COLLECTIONS[kind]
        content = "".join(
            f"<gml:{member}>{_geometry(part, f'{gml_id}.{index}')}</gml:{member}>"
            for index, part in enumerate(parts)
        )
    return f'<gml:{kind} gml:id="{gml_id}"{system}>{content}</gml:{kind}>'


def _positions(tag: str, points: Any) -> str:
    numbers = orjson.dumps(points).translate(_COMMAS_TO_SPACES, b"[]").decode()
    dimension = ' srsDimension="3"' if points and len(points[0]) == 3 else ""
    return f"<gml:{tag}{dimension}>{numbers}</gml:{tag}>"
