"""The parsers of city models, their credits and their tables."""

import gzip
import json
import shutil

from hss_assets.city.datasets.attribution import read_attribution
from hss_assets.city.features.labels.tabula_table import read_types
from hss_assets.city.features.labels.uses import read_units
from hss_assets.city.readers.crs_rules import CrsRules
from hss_assets.city.readers.parse_file import Job, parse_file
from hss_assets.errors import InputError
from hss_assets_tests.city import files as city
from hss_assets_tests.city_features.towns import TABULA


def _city(file):
    rows = file.parent / "rows"
    shutil.rmtree(rows, ignore_errors=True)
    rows.mkdir()
    if error := parse_file(Job(file, "gml" in file.name, 2, CrsRules("germany", "de-x", 25832), rows)).error:
        raise InputError(error)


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


def attribution(site):
    text = json.dumps(city.attribution(credit_url="https://example.org/", terms_url="https://example.org/t"))
    yield site.write("attribution.json", text), lambda file: read_attribution(file, file.name)


def tabula(site):
    for name, text in (("a.csv", TABULA), ("b.csv", "Title\n" + TABULA.replace(",", ";"))):
        yield site.write(name, text), lambda file: read_types(file, file.name, "DE")
    uses = "object_id,use_code,floor_area\na,woonfunctie,80.5\na,31001_2463,12\nb,office,\n"
    yield site.write("uses.csv", uses), lambda file: read_units(file, file.name)


PARSERS = (citygml, cityjson, attribution, tabula)
