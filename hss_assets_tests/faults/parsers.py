"""Each parser, with good inputs for the fuzzer to start from.

A parser's function takes a site and yields samples: (a file in it, what reads that file).
"""

import gzip
import json
import shutil
import struct
from functools import partial
from unittest import mock
from urllib.parse import parse_qsl

import numpy as np
from pyproj import CRS
from starlette.testclient import TestClient

from hss_assets.bim.ifc.source import open_source
from hss_assets.bim.placement.overrides import read_overrides
from hss_assets.bim.plant import companions
from hss_assets.bim.plant.readers import read_gltf, read_mdb2, read_obj
from hss_assets.city.attribution import read_attribution
from hss_assets.city.crs_rules import CrsRules
from hss_assets.city.features.tabula import read_typology
from hss_assets.city.features.uses import read_units
from hss_assets.city.parsing import Job, parse_file
from hss_assets.errors import InputError
from hss_assets.geo.crs import read_prj
from hss_assets.measurements.trial import try_document
from hss_assets.measurements.usage.carbon import load_intensities
from hss_assets.ngsi.agent_file import convert_agent
from hss_assets.ngsi.java_regex import JavaPattern, Template
from hss_assets.ngsi.preview import preview
from hss_assets.publish.archive import open_archive
from hss_assets.server.app import build_app
from hss_assets.tiles.validation import validate_tileset
from hss_assets_tests.bim.plant.files import Gltf, moniker, write_mdb2
from hss_assets_tests.city import files as city
from hss_assets_tests.city_features.towns import TABULA
from hss_assets_tests.faults.models import write_walls
from hss_assets_tests.faults.mutations import zipped
from hss_assets_tests.ngsi import samples as ngsi
from hss_assets_tests.publish import archives
from hss_assets_tests.tiles.scenes import box, image

PARSERS = {}


def parser(samples):
    PARSERS[samples.__name__] = samples
    return samples


def _png():
    return image(np.full((2, 2, 3), 200, np.uint8))


@parser
def ifc(site):
    def read(file):
        # Our checks alone. IfcOpenShell does crash on some damage, which is why a worker process runs it.
        with mock.patch("ifcopenshell.open"):
            open_source(file)

    file = write_walls(site.data / "a.ifc", "a", 1)
    yield file, read
    yield site.write("a.ifczip", zipped({"a.ifc": file.read_bytes()})), read


@parser
def prj(site):
    yield site.write("esri.prj", CRS(25832).to_wkt("WKT1_ESRI")), read_prj
    yield site.write("compound.prj", CRS("EPSG:28992+5709").to_wkt()), read_prj
    yield site.write("code.prj", "EPSG:2263"), read_prj


@parser
def group_toml(site):
    text = (
        'crs = "EPSG:25832"\norigin = { easting = 513000, northing = 5403000, height_m = 250 }\n'
        'rotation_deg = 30\nheights = "ellipsoid"\n[obj]\nunit = "mm"\nup_axis = "z"\n'
    )
    yield site.write("group.toml", text), read_overrides


@parser
def gltf(site):
    def read(file):
        companions.of_gltf(file, site.data)
        read_gltf(file, site.data)

    made, corners = Gltf(), len(box()[0])
    picture = made.add("images", bufferView=made.view(_png()), mimeType="image/png")
    texture = made.add("textures", source=picture, sampler=made.add("samplers", wrapS=33071))
    moved = {"KHR_texture_transform": {"offset": [0, 1], "scale": [2, 2], "rotation": 1}}
    paint = {"baseColorFactor": [1, 0, 0, 1], "baseColorTexture": {"index": texture, "extensions": moved}}
    material = made.add("materials", pbrMetallicRoughness=paint, alphaMode="BLEND", doubleSided=True)
    attributes = {
        "NORMAL": made.accessor([[0, 1, 0]] * corners),
        "TEXCOORD_0": made.accessor([[0, 1]] * corners),
        "COLOR_0": made.accessor([[9, 9, 9, 255]] * corners, "u1", normalized=True),
    }
    mesh = made.mesh(attributes=attributes, material=material, mode=4)
    sparse = {
        "count": 1,
        "indices": {"bufferView": made.view(b"\1"), "componentType": 5121},
        "values": {"bufferView": made.view(bytes(12))},
    }
    shifts = made.accessor([[0, 0, 0], [5, 0, 0]], sparse=sparse)
    copies = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": shifts}}}
    children = [
        made.add("nodes", name="a", mesh=mesh, rotation=[0, 0, 0, 1], scale=[1, 2, 1], extras={"k": [1]}),
        made.add("nodes", mesh=made.mesh(mode=5), matrix=np.eye(4).ravel().tolist(), extensions=copies),
    ]
    root = made.add("nodes", name="root", children=children, translation=[1, 2, 3])
    made.json["scene"] = made.add("scenes", nodes=[root])
    yield made.write(site.data / "a.glb"), read
    site.write("b.bin", made.buffer)
    site.write("b.png", _png())
    made.json["images"] = [{"uri": "b.png"}]
    yield made.write(site.data / "b.gltf", "b.bin"), read


@parser
def obj(site):
    def read(_):
        companions.of_obj(model, site.data)
        read_obj(model, site.data)

    model = site.write(
        "a.obj",
        "# Units: meters\nmtllib a.mtl\no pump\nv 0 0 0 1 0 0\nv 1 0 0 1 0 0\nv 1 1 0 1 0 0\nv 0 1 1 1 0 0\n"
        "v 0.5 0.5 0 0 0 1\nvt 0 0\nvt 1 1\nvn 0 0 1\nusemtl red\nf 1/1/1 2/2/1 3/1/1\ng body lid\ns 1\n"
        "usemtl glass\nf -1//1 -2//1 \\\n -3//1\nf 1 2 3 5 4\nl 1 2\n",
    )
    library = "newmtl red\nKd 1 0 0\nmap_Kd -s 2 2 -o 0 1 -clamp on a.png\nnewmtl glass\nd 0.5\nTr 0.5\n"
    yield from [(model, read)] * 2
    yield site.write("a.mtl", library), read
    yield site.write("a.png", _png()), read


@parser
def mdb2(site):
    objects = {moniker(n): {"Name": f"P-{n}", "Note": "泵" * 900 * n} for n in range(1, 4)}
    write_mdb2(site.data / "a.mdb2", objects)
    yield site.data / "a.mdb2", lambda file: read_mdb2(file, site.data)


@parser
def archive(site):
    def read(file):
        scratch = site.data / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        open_archive(file, scratch, archives.LIMITS)

    files = {**archives.contents(), "manifest.json": b'{"linked": true, "credits": ["a"]}'}
    yield site.write("whole.zip", zipped(files)), read
    del files["model.gpkg"]
    yield site.write("tiles.zip", zipped(files)), read


@parser
def tileset(site):
    glb = archives.glb("a", images=[{"uri": "a.png"}])
    b3dm = struct.pack("<4s6I", b"b3dm", 1, 28 + len(glb), 0, 0, 0, 0) + glb
    implicit = {
        "content": {"uri": "i/{level}/{x}.{y}.glb"},
        "implicitTiling": {"subtrees": {"uri": "s/{level}.{x}.{y}.json"}},
    }
    files = {
        "tileset.json": archives.tileset("a.glb", "b.cmpt", "c.i3dm", "d.json", schemaUri="a.png"),
        "a.glb": glb,
        "b.cmpt": struct.pack("<4s3I", b"cmpt", 1, 16 + len(b3dm), 1) + b3dm,
        "c.i3dm": struct.pack("<4s7I", b"i3dm", 1, 37, 0, 0, 0, 0, 0) + b"a.glb",
        "d.json": archives.tileset(**implicit),
        "s/0.0.0.json": b'{"buffers": [{"uri": "../a.png"}]}',
    }
    site.write("a.png", _png())
    site.write("i/0/0.0.glb", archives.glb("i"))
    yield from [(site.write(*file), lambda _: validate_tileset(site.data)) for file in files.items()]


def _wfs(client, file):
    if file.suffix == ".xml":
        reply = client.post("/ogc/wfs/plant", content=file.read_bytes())
    else:
        pairs = parse_qsl(file.read_bytes().decode(errors="replace"), separator="\n")
        reply = client.get("/ogc/wfs/plant", params=[(key[:4000], value[:4000]) for key, value in pairs])
    assert reply.status_code < 500, reply.text
    if reply.is_error:
        assert "ExceptionReport" in reply.text
        raise InputError(reply.text)


@parser
def wfs(site):
    def compare(operator, name, value, options=""):
        operands = f"<ValueReference>{name}</ValueReference><Literal>{value}</Literal>"
        return f"<PropertyIs{operator} {options}>{operands}</PropertyIs{operator}>"

    geom = "<ValueReference>geom</ValueReference>"
    ring = "<gml:LinearRing><gml:posList>48 9 49 9 49 10 48 9</gml:posList></gml:LinearRing>"
    conditions = [
        compare("Like", "Name", "P*!.", 'wildCard="*" singleChar="." escapeChar="!" matchCase="false"')
        + f"<Not>{compare('LessThan', 'Built', '2023-06-01T14:00:00Z')}</Not>"
        + compare("EqualTo", "FeatureID", 103)
        + "<PropertyIsBetween><ValueReference>Height</ValueReference><LowerBoundary><Literal>1</Literal>"
        "</LowerBoundary><UpperBoundary><Literal>9.5</Literal></UpperBoundary></PropertyIsBetween>"
        '<ResourceId rid="features.101"/>'
        "<PropertyIsNull><ValueReference>Name</ValueReference></PropertyIsNull>",
        f"<BBOX>{geom}<gml:Envelope><gml:lowerCorner>513000 5403000</gml:lowerCorner>"
        "<gml:upperCorner>513020 5403010</gml:upperCorner></gml:Envelope></BBOX>"
        f'<Intersects>{geom}<gml:Polygon srsName="urn:ogc:def:crs:EPSG::4326"><gml:exterior>{ring}'
        f"</gml:exterior></gml:Polygon></Intersects><DWithin>{geom}<gml:Point><gml:pos>513000 5403000"
        '</gml:pos></gml:Point><Distance uom="m">5</Distance></DWithin>',
    ]
    spaces = 'xmlns="http://www.opengis.net/fes/2.0" xmlns:gml="http://www.opengis.net/gml/3.2"'
    order = (
        "<SortBy><SortProperty><ValueReference>Name</ValueReference>"
        "<SortOrder>DESC</SortOrder></SortProperty></SortBy>"
    )
    requests = {
        f"{number}.xml": '<GetFeature version="2.0.0" count="3" startIndex="1"><Query typeNames="features" '
        f'srsName="EPSG:4326"><Filter {spaces}><Or>{condition}</Or></Filter>{order}</Query></GetFeature>'
        for number, condition in enumerate(conditions)
    }
    requests["2.txt"] = (
        "service=WFS\nversion=2.0.0\nrequest=GetFeature\ntypeNames=features\ncount=2\nstartIndex=1\n"
        "bbox=48,9,49,10,urn:ogc:def:crs:EPSG::4326\nsrsName=EPSG:3857\nsortBy=Height DESC\npropertyName=Name"
    )
    requests["3.txt"] = "version=1.1.0\nrequest=GetFeature\nfeatureId=features.101\noutputFormat=json"
    archives.publish(site)
    client = TestClient(build_app(site.settings), base_url="http://127.0.0.1")
    for request in requests.items():
        yield site.write(*request), partial(_wfs, client)


def _city(file):
    rows = file.parent / "rows"
    shutil.rmtree(rows, ignore_errors=True)
    rows.mkdir()
    if error := parse_file(Job(file, "gml" in file.name, 2, CrsRules("germany", "de-x", 25832), rows)).error:
        raise InputError(error)


@parser
def citygml(site):
    said = (
        '<bldg:yearOfConstruction>1950</bldg:yearOfConstruction><bldg:measuredHeight uom="m">6'
        '</bldg:measuredHeight><gen:doubleAttribute name="a"><gen:value>1.5</gen:value></gen:doubleAttribute>'
        '<gen:intAttribute name="b"><gen:value>2</gen:value></gen:intAttribute>'
        "<bldg:address><Address><xalAddress><xAL:AddressDetails><xAL:LocalityName>Ulm</xAL:LocalityName>"
        "</xAL:AddressDetails></xalAddress></Address></bldg:address>"
    )
    points = "".join(
        f'<gml:pos srsDimension="3">{city.numbers([p])}</gml:pos>' for p in city.block()[1][1][0]
    )
    parts = city.part(
        "p", city.plain_solid(city.block(20)[:2]) + city.surface("RoofSurface", city.polygon([points]))
    )
    text = city.document(
        city.building("a", said + city.linked_solid(city.block(), "a")),
        city.building("b", parts),
        extent=(city.EAST, city.NORTH, city.EAST + 30, city.NORTH + 8),
    )
    yield from [(site.write("a.gml", text), _city)] * 3
    yield site.write("b.gml.gz", gzip.compress(text.encode(), mtime=0)), _city


@parser
def cityjson(site):
    document = city.cityjson({"a": city.block(), "p": city.block(20)})
    document["CityObjects"]["p"] |= {"type": "BuildingPart", "parents": ["a"]}
    document["CityObjects"]["a"] |= {
        "children": ["p"],
        "attributes": {"yearOfConstruction": 1950, "nested": {"a": [1]}},
        "address": [{"locality": "Ulm"}],
    }
    document["metadata"]["geographicalExtent"] = [city.EAST, city.NORTH, 0, city.EAST + 30, city.NORTH + 8, 6]
    yield site.write("a.json", json.dumps(document)), _city
    yield site.write("b.jsonl", city.sequence({"a": city.block(), "b": city.block(20)})), _city


@parser
def attribution(site):
    text = json.dumps(city.attribution(credit_url="https://example.org/", terms_url="https://example.org/t"))
    yield site.write("attribution.json", text), lambda file: read_attribution(file, file.name)


@parser
def tabula(site):
    for name, text in (("a.csv", TABULA), ("b.csv", "Title\n" + TABULA.replace(",", ";"))):
        yield site.write(name, text), lambda file: read_typology(file, file.name, "DE")
    uses = "object_id,use_code,floor_area\na,woonfunctie,80.5\na,31001_2463,12\nb,office,\n"
    yield site.write("uses.csv", uses), lambda file: read_units(file, file.name)


@parser
def measurements(site):
    site.write(
        "hss.toml",
        '[measurements.collectors.own]\ntime_zone = "Europe/Berlin"\ndate_order = "dmy"\n'
        'start = "{Datum} {Zeit}"\nvalues = [{ column = "{n} [kWh]", meter = "{n}" },'
        '{ column = "Stand", unit = "Wh", cumulative = true }]',
    )
    standard = (
        "providerId,meterId,eventId,startAt,endAt,duration,location,measurement.watts,note\n"
        'acme,m1,load,2024-03-31T00:00:00Z,,60000,country:uk,261,"a, b"\n'
        "acme,m1,load,2024-03-31T01:01:00+01:00,2024-03-31T00:02:00Z,,,1.5e2,\n"
    )
    own = "Bericht\n\nDatum;Zeit;Haus [kWh];Stand\n" + "".join(
        f"27.10.2024;{time};1.234,5;{100 + n}\n"
        for n, time in enumerate(["01:30", "02:30", "02:30", "03:30"])
    )
    row = {"providerId": "a", "meterId": "m", "eventId": "e", "startAt": 1700000000, "duration": 60000}
    rows = [{**row, "measurement": {"kwh": 1.5}}, {**row, "meterId": "n", "measurement.watts": 2}]
    files = {
        "plain/a.csv": standard,
        "plain/b.csv.gz": gzip.compress(standard.encode(), mtime=0),
        "plain/c.csv": standard.encode("utf-16"),
        "plain/d.json": json.dumps(rows),
        "plain/e.jsonl": "\n".join(map(json.dumps, rows)),
        "plain/meters.csv": "providerId,meterId,purpose,parent,direction\na,m,all,,\na,n,pv,m,export\n",
        "own/f.csv": own,
    }
    settings = site.settings

    def read(file):
        try_document(settings, file.parent.name, file.name, partial(file.open, "rb")).as_shown()

    for name, content in files.items():
        yield site.write(f"measurements/{name}", content), read


@parser
def carbon(site):
    text = "Entity,Code,Year,Carbon intensity\nGermany,DEU,2023,380.5\nWorld,,2023,480\nFrance,FRA,2022,\n"
    settings = site.settings
    yield site.write("measurements/carbon_intensity.csv", text), lambda _: load_intensities(settings)


_WHEN = "2024-01-01T10:00:00Z"
_NORMALIZED = {
    "id": "pump1",
    "type": "Pump",
    "flow": {
        "type": "Number",
        "value": 4.2,
        "metadata": {"TimeInstant": {"type": "DateTime", "value": _WHEN}},
    },
    "power": {"type": "StructuredValue", "value": {"L1": [7]}},
    "state": {"type": "Text", "value": "1"},
}


def _write_rules(site):
    attribute = {"originalAttributeName": "flow", "newAttributeName": "rate", "newAttributeType": "Rate"}
    entity = {"originalEntityId": r"pump(?<n>\d+)", "newEntityId": "P-${n}", "attributeMappings": [attribute]}
    path = {"originalServicePath": "/(.*)", "newServicePath": "/x$1"}
    return [
        ngsi.write_rules(site, ngsi.rule("Fan"), ngsi.rule()),
        ngsi.write_mappings(
            site, ngsi.mappings(entity, {"originalService": "plant", "newService": "s"}, path)
        ),
        ngsi.write_content(
            site,
            {"attributeName": "power", "pick": "L1.0", "scale": 0.001, "offset": 1, "newUnitCode": "KWT"},
            {"attributeName": "state", "lookup": {"0": "off", "1": "on"}, "default": "unknown"},
            {"entityType": "Fan", "attributeName": "debug.*", "drop": True},
        ),
    ]


@parser
def ngsi_bodies(site):
    _write_rules(site)
    stamp = {"name": "TimeInstant", "type": "ISO8601", "value": _WHEN}
    attribute = {"name": "flow", "type": "float", "value": "4.2", "metadatas": [stamp]}
    element = {"id": "pump1", "type": "Pump", "isPattern": "false", "attributes": [attribute]}
    linked = {
        "id": "urn:ngsi-ld:Pump:1",
        "type": ["Pump", "Device"],
        "modifiedAt": _WHEN,
        "flow": [{"type": "Property", "value": 1, "unitCode": "LTR", "observedAt": _WHEN, "datasetId": "a"}],
        "seen": {"type": "Property", "value": {"@type": "DateTime", "@value": _WHEN}, "by": {"value": 1}},
        "in": {"type": "Relationship", "object": "urn:ngsi-ld:Hall:1"},
    }
    bodies = [
        {"data": [_NORMALIZED, {"id": "pump2", "type": "Pump", "state": 0, "timestamp": 1700000000}]},
        {"contextResponses": [{"contextElement": element, "statusCode": {"code": "200"}}]},
        {"type": "Notification", "notifiedAt": _WHEN, "data": [linked]},
    ]
    settings = site.settings
    for number, body in enumerate(bodies):
        file = site.write(f"{number}.json", json.dumps(body))
        yield file, lambda file: preview(settings, file.read_bytes(), ngsi.headers(), explain=True)


@parser
def rule_files(site):
    settings = site.settings

    def read(_):
        if problems := preview(settings, ngsi.body(_NORMALIZED), ngsi.headers(), explain=True).problems:
            raise InputError(problems[0])

    for file in _write_rules(site):
        yield file, read


@parser
def java_regex(site):
    def read(file):
        source, _, template = file.read_bytes().decode(errors="replace").partition("\n")
        pattern = JavaPattern(source)
        for text in ("pump12", "Aé-x", "a" * 30):
            if found := pattern.match(text):
                Template(template, pattern).expand(found)

    patterns = [
        "(?iu)(?<n>p[a-z&&[^x]]{2,5}?)(\\d++)\\k<n>?|(a|aa)*\n${n}-$2\\$",
        "(?x)^\\p{Alpha}\\x{e9}(?<=\\u00e9|A.)\\Q-\\E(?>[\\w\\0101-\\x7a\\P{IsLatin}]|\\cA\\R)\\b$ #c\n$0",
    ]
    for number, text in enumerate(patterns):
        yield site.write(f"{number}.txt", text), read


@parser
def agent_file(site):
    sink = {
        "type": "com.telefonica.iot.cygnus.sinks.NGSIPostgreSQLSink",
        "enable_grouping": "true",
        "postgresql_port": "5433",
        "postgresql_database": "z\\u00e4hler",
        "postgresql_options": "sslmode=require&loginTimeout=5",
    }
    text = (
        "# A comment\na.sources = in\na.sinks = pg \\\n  files\na.sources.in.port: 5051\n"
        "a.sources.in.handler.default_service=city\na.sources.in.handler.notification_target /notify\n"
        "a.sinks.files.type = com.telefonica.iot.cygnus.sinks.NGSIHDFSSink\n"
        "a.sinks.files.file_format = csv-row\n"
    ) + "".join(f"a.sinks.pg.{key} = {value}\n" for key, value in sink.items())
    yield (
        site.write("agent.conf", text),
        lambda file: convert_agent(file.read_text("latin-1")).toml().encode(),
    )
