"""The parsers of archives, tilesets and WFS requests."""

import shutil
import struct
from functools import partial
from urllib.parse import parse_qsl

import numpy as np
from starlette.testclient import TestClient

from hss_assets.errors import InputError
from hss_assets.publish.archive import open_archive
from hss_assets.server.app import build_app
from hss_assets.tiles.validation import validate_tileset
from hss_assets_tests.faults.mutations import zipped
from hss_assets_tests.publish import archives
from hss_assets_tests.tiles.scenes import image

_PNG = image(np.full((2, 2, 3), 200, np.uint8))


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
    site.write("a.png", _PNG)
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


PARSERS = (archive, tileset, wfs)
