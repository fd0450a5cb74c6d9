"""What a service says about itself."""

from collections.abc import Iterable, Mapping, Sequence

from hss_assets.publish.items import Service
from hss_assets.publish.layers import Layer
from hss_assets.publish.wfs import systems
from hss_assets.publish.wfs.protocol import (
    FEATURE_BY_ID,
    GEOJSON,
    NAMESPACE,
    V1,
    V2,
    XML_DECLARATION,
    Version,
    escaped,
)

_OTHER_SYSTEMS = (systems.WGS84, "EPSG:3857")
_SHAPES = ("Envelope", "Point", "LineString", "Polygon")
_SPATIAL = (
    "BBOX",
    "Equals",
    "Disjoint",
    "Intersects",
    "Touches",
    "Crosses",
    "Within",
    "Contains",
    "Overlaps",
    "DWithin",
    "Beyond",
)
_COMPARISONS = {
    "EqualTo": "EqualTo",
    "NotEqualTo": "NotEqualTo",
    "LessThan": "LessThan",
    "GreaterThan": "GreaterThan",
    "LessThanOrEqualTo": "LessThanEqualTo",
    "GreaterThanOrEqualTo": "GreaterThanEqualTo",
    "Like": "Like",
    "Between": "Between",
    "Null": "NullCheck",
}
"""Each operator's name in version 2.0, and in 1.1."""
_WFS_CONFORMANCE = {
    "ImplementsBasicWFS": False,
    "ImplementsTransactionalWFS": False,
    "ImplementsLockingWFS": False,
    "KVPEncoding": True,
    "XMLEncoding": True,
    "SOAPEncoding": False,
    "ImplementsInheritance": False,
    "ImplementsRemoteResolve": False,
    "ImplementsResultPaging": True,
    "ImplementsStandardJoins": False,
    "ImplementsSpatialJoins": False,
    "ImplementsTemporalJoins": False,
    "ImplementsFeatureVersioning": False,
    "ManageStoredQueries": False,
    "PagingIsTransactionSafe": False,
}
_FILTER_CONFORMANCE = {
    "ImplementsQuery": True,
    "ImplementsAdHocQuery": True,
    "ImplementsFunctions": False,
    "ImplementsResourceId": True,
    "ImplementsMinStandardFilter": True,
    "ImplementsStandardFilter": True,
    "ImplementsMinSpatialFilter": True,
    "ImplementsSpatialFilter": True,
    "ImplementsMinTemporalFilter": False,
    "ImplementsTemporalFilter": False,
    "ImplementsVersionNav": False,
    "ImplementsSorting": True,
    "ImplementsExtendedOperators": False,
}


def capabilities(
    service: Service, layers: Sequence[Layer], version: Version, url: str, page_size: int
) -> bytes:
    keywords = _each("<ows:Keyword>{}</ows:Keyword>", service.keywords)
    types = "\n".join(_feature_type(layer, version) for layer in layers)
    read_only = (
        "" if version is V2 else "<wfs:Operations><wfs:Operation>Query</wfs:Operation></wfs:Operations>"
    )
    return f"""{XML_DECLARATION}<wfs:WFS_Capabilities version="{version.number}" {_namespaces(version)}>
<ows:ServiceIdentification>
<ows:Title>{escaped(service.title or service.name)}</ows:Title>
<ows:Abstract>{escaped(service.description)}</ows:Abstract>
{f"<ows:Keywords>{keywords}</ows:Keywords>" if keywords else ""}
<ows:ServiceType codeSpace="OGC">WFS</ows:ServiceType>
<ows:ServiceTypeVersion>{version.number}</ows:ServiceTypeVersion>
</ows:ServiceIdentification>
<ows:ServiceProvider><ows:ProviderName>hss</ows:ProviderName><ows:ServiceContact/></ows:ServiceProvider>
<ows:OperationsMetadata>
{_operations(version, url, page_size)}
</ows:OperationsMetadata>
<wfs:FeatureTypeList>{read_only}
{types}
</wfs:FeatureTypeList>
{_filters_2() if version is V2 else _filters_1()}
</wfs:WFS_Capabilities>
""".encode()


def stored_queries(layers: Sequence[Layer], *, described: bool) -> bytes:
    names = [layer.name for layer in layers]
    title = "<wfs:Title>Get a feature by its id</wfs:Title>"
    if described:
        root = "DescribeStoredQueriesResponse"
        content = (
            f'<wfs:StoredQueryDescription id="{FEATURE_BY_ID}">{title}'
            '<wfs:Parameter name="id" type="xsd:string"/>'
            f'<wfs:QueryExpressionText isPrivate="true" returnFeatureTypes="{" ".join(names)}" '
            'language="urn:ogc:def:queryLanguage:OGC-WFS::WFS_QueryExpression"/></wfs:StoredQueryDescription>'
        )
    else:
        root = "ListStoredQueriesResponse"
        returned = _each("<wfs:ReturnFeatureType>{}</wfs:ReturnFeatureType>", names)
        content = f'<wfs:StoredQuery id="{FEATURE_BY_ID}">{title}{returned}</wfs:StoredQuery>'
    return f"{XML_DECLARATION}<wfs:{root} {_namespaces(V2)}>{content}</wfs:{root}>\n".encode()


def _namespaces(version: Version) -> str:
    """Type names have no prefix, so they are in the default namespace."""
    return (
        f'xmlns="{NAMESPACE}" xmlns:wfs="{version.wfs}" xmlns:ows="{version.ows}" xmlns:gml="{version.gml}" '
        f'xmlns:{"fes" if version is V2 else "ogc"}="{version.filter}" '
        'xmlns:xlink="http://www.w3.org/1999/xlink" xmlns:xsd="http://www.w3.org/2001/XMLSchema"'
    )


def _operations(version: Version, url: str, page_size: int) -> str:
    operations: dict[str, dict[str, list[str]]] = {
        "GetCapabilities": {"AcceptVersions": [V2.number, V1.number]},
        "DescribeFeatureType": {"outputFormat": [version.gml_format]},
        "GetFeature": {"resultType": ["results", "hits"], "outputFormat": [version.gml_format, GEOJSON]},
    }
    constraints = ""
    if version is V2:
        operations |= {"ListStoredQueries": {}, "DescribeStoredQueries": {}}
        constraints = _constraints("ows", {**_WFS_CONFORMANCE, "CountDefault": page_size})
    address = f'<ows:Get xlink:href="{escaped(url)}?"/><ows:Post xlink:href="{escaped(url)}"/>'
    described = [
        f'<ows:Operation name="{name}"><ows:DCP><ows:HTTP>{address}</ows:HTTP></ows:DCP>'
        + "".join(_parameter(parameter, values, version) for parameter, values in parameters.items())
        + "</ows:Operation>"
        for name, parameters in operations.items()
    ]
    return "\n".join([*described, constraints])


def _parameter(name: str, values: list[str], version: Version) -> str:
    listed = _each("<ows:Value>{}</ows:Value>", values)
    allowed = f"<ows:AllowedValues>{listed}</ows:AllowedValues>" if version is V2 else listed
    return f'<ows:Parameter name="{name}">{allowed}</ows:Parameter>'


def _constraints(prefix: str, values: Mapping[str, object]) -> str:
    return "\n".join(
        f'<{prefix}:Constraint name="{name}"><ows:NoValues/>'
        f"<ows:DefaultValue>{str(value).upper()}</ows:DefaultValue></{prefix}:Constraint>"
        for name, value in values.items()
    )


def _feature_type(layer: Layer, version: Version) -> str:
    word = "CRS" if version is V2 else "SRS"
    geometry, system = layer.geometry, systems.default_system(layer.geometry)
    offered, extent = f"<wfs:No{word}/>", ""
    if system and geometry and geometry.crs:
        others = [systems.urn(crs) for crs in _OTHER_SYSTEMS if crs != system.crs]
        offered = f"<wfs:Default{word}>{system.label}</wfs:Default{word}>"
        offered += _each(f"<wfs:Other{word}>{{}}</wfs:Other{word}>", others)
        if bounds := geometry.bounds and systems.reprojected_bounds(
            geometry.bounds, geometry.crs, systems.WGS84
        ):
            extent = (
                f"<ows:WGS84BoundingBox><ows:LowerCorner>{bounds[0]} {bounds[1]}</ows:LowerCorner>"
                f"<ows:UpperCorner>{bounds[2]} {bounds[3]}</ows:UpperCorner></ows:WGS84BoundingBox>"
            )
    return (
        f"<wfs:FeatureType><wfs:Name>{layer.name}</wfs:Name><wfs:Title>{escaped(layer.title)}</wfs:Title>"
        f"<wfs:Abstract>{escaped(layer.description)}</wfs:Abstract>{offered}{extent}</wfs:FeatureType>"
    )


def _filters_2() -> str:
    comparisons = _each('<fes:ComparisonOperator name="PropertyIs{}"/>', [*_COMPARISONS, "Nil"])
    return f"""<fes:Filter_Capabilities>
<fes:Conformance>{_constraints("fes", _FILTER_CONFORMANCE)}</fes:Conformance>
<fes:Id_Capabilities><fes:ResourceIdentifier name="fes:ResourceId"/></fes:Id_Capabilities>
<fes:Scalar_Capabilities><fes:LogicalOperators/>
<fes:ComparisonOperators>{comparisons}</fes:ComparisonOperators></fes:Scalar_Capabilities>
<fes:Spatial_Capabilities>
<fes:GeometryOperands>{_each('<fes:GeometryOperand name="gml:{}"/>', _SHAPES)}</fes:GeometryOperands>
<fes:SpatialOperators>{_each('<fes:SpatialOperator name="{}"/>', _SPATIAL)}</fes:SpatialOperators>
</fes:Spatial_Capabilities>
</fes:Filter_Capabilities>"""


def _filters_1() -> str:
    comparisons = _each("<ogc:ComparisonOperator>{}</ogc:ComparisonOperator>", _COMPARISONS.values())
    shapes = _each("<ogc:GeometryOperand>gml:{}</ogc:GeometryOperand>", _SHAPES)
    return f"""<ogc:Filter_Capabilities>
<ogc:Spatial_Capabilities>
<ogc:GeometryOperands>{shapes}</ogc:GeometryOperands>
<ogc:SpatialOperators>{_each('<ogc:SpatialOperator name="{}"/>', _SPATIAL)}</ogc:SpatialOperators>
</ogc:Spatial_Capabilities>
<ogc:Scalar_Capabilities><ogc:LogicalOperators/>
<ogc:ComparisonOperators>{comparisons}</ogc:ComparisonOperators></ogc:Scalar_Capabilities>
<ogc:Id_Capabilities><ogc:EID/><ogc:FID/></ogc:Id_Capabilities>
</ogc:Filter_Capabilities>"""


def _each(template: str, values: Iterable[str]) -> str:
    return "".join(template.format(escaped(value)) for value in values)
