import json
import sqlite3
from contextlib import closing

import pytest
from lxml import etree
from pyproj import Transformer

from hss_assets_tests.publish.archives import EAST, NORTH, contents, publish
from hss_assets_tests.support.http import client_for

LONGITUDE, LATITUDE = Transformer.from_crs(25832, 4326, always_xy=True).transform(EAST + 1, NORTH)


def ask(client, name="plant", **parameters):
    usual = {"service": "WFS", "version": "2.0.0", "request": "GetFeature", "typeNames": "features"}
    return client.get(f"/ogc/wfs/{name}", params={**usual, **parameters})


def as_json(client, name="plant", **parameters):
    return ask(client, name, outputFormat="application/json", **parameters).raise_for_status().json()


def as_xml(client, name="plant", **parameters):
    return etree.fromstring(ask(client, name, **parameters).raise_for_status().content)


def ids(collection):
    return [feature["properties"]["FeatureID"] for feature in collection["features"]]


def test_one_request_by_feature_id_gives_all_of_an_elements_properties(client):
    (feature,) = as_json(client, resourceId="features.101")["features"]
    expected = [
        {"pset": "Pset_Pump", "name": "Flow", "value": "12.5"},
        {"pset": "Pset_Pump", "name": "Maker", "value": "Müller & Söhne"},
        {"pset": "Other", "name": "Flow", "value": "13"},
    ]
    assert feature["properties"] == {
        "FeatureID": 101,
        "Name": "Pump P-101",
        "Version": "A",
        "Height": 2.5,
        "Load_bearing": True,
        "Built": "2020-06-01T12:00:00.000Z",
        "properties": expected,
    }
    assert json.loads(as_xml(client, featureId="101").findtext(".//{*}properties")) == expected
    assert as_json(client, resourceId="features.105", typeNames="")["features"][0]["geometry"] is None


@pytest.mark.parametrize(
    ("srs_name", "first_corner"),
    [
        ("", (EAST + 1, NORTH)),
        ("urn:ogc:def:crs:EPSG::4326", (LATITUDE, LONGITUDE)),
        ("urn:x-ogc:def:crs:EPSG:4326", (LATITUDE, LONGITUDE)),
        ("http://www.opengis.net/def/crs/EPSG/0/4326", (LATITUDE, LONGITUDE)),
        ("epsg:4326", (LONGITUDE, LATITUDE)),
        ("urn:ogc:def:crs:OGC:1.3:CRS84", (LONGITUDE, LATITUDE)),
        ("urn:ogc:def:crs:EPSG::3044", (NORTH, EAST + 1)),
    ],
)
def test_the_spelling_of_a_system_decides_the_axis_order(client, srs_name, first_corner):
    positions = as_xml(client, srsName=srs_name).findtext(".//{*}posList").split()
    assert [float(word) for word in positions[:2]] == pytest.approx(first_corner, abs=1e-8)
    first, second = first_corner
    bbox = f"{first - 1e-6},{second - 1e-6},{first + 1e-6},{second + 1e-6},{srs_name}".rstrip(",")
    assert ids(as_json(client, bbox=bbox)) == [101]


def test_geojson_is_east_first_and_names_any_system_but_wgs_84(client):
    assert as_json(client)["crs"]["properties"]["name"] == "urn:ogc:def:crs:EPSG::25832"
    collection = as_json(client, srsName="urn:ogc:def:crs:EPSG::4326")
    assert "crs" not in collection
    assert collection["features"][0]["geometry"]["coordinates"][0][0] == pytest.approx([LONGITUDE, LATITUDE])


def test_a_box_around_the_world_finds_every_footprint_and_one_elsewhere_none(client):
    assert ids(as_json(client, bbox="-180,-90,180,90,EPSG:4326")) == [101, 102, 103, 104]
    assert ids(as_json(client, bbox="100,0,110,10,EPSG:4326")) == []


def test_a_stale_extent_in_the_geopackage_hides_no_feature(site, tmp_path):
    file = tmp_path / "stale.gpkg"
    file.write_bytes(contents()["model.gpkg"])
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE gpkg_contents SET min_x = 0, min_y = 0, max_x = 0, max_y = 0")
    publish(site, files={**contents(), "model.gpkg": file.read_bytes()})
    with client_for(site.settings) as client:
        assert ids(as_json(client, bbox="9,48,10,49,EPSG:4326")) == [101, 102, 103, 104]


def test_a_system_with_no_epsg_code_is_served_as_wgs_84(client):
    position = as_xml(client, "odd ones", typeNames="local").find(".//{*}Point")
    assert position.get("srsName") == "urn:ogc:def:crs:EPSG::4326"
    assert [float(word) for word in position[0].text.split()] == pytest.approx([48, 9])


def test_sorting_paging_and_hits(client):
    assert ids(as_json(client, sortBy="Height DESC")) == [102, 103, 101, 105, 104]
    assert ids(as_json(client, sortBy="Load_bearing A,hss:Height D", startIndex=1, count=3)) == [
        104,
        103,
        101,
    ]
    for parameters, counts in [
        ({"resultType": "hits"}, (5, 0)),
        ({"count": 0}, (5, 0)),
        ({"count": 2, "startIndex": 4}, (5, 1)),
        ({"startIndex": 9}, (5, 0)),
        ({"typeNames": "features,properties", "startIndex": 4, "count": 3}, (9, 3)),
    ]:
        root = as_xml(client, **parameters)
        assert (int(root.get("numberMatched")), int(root.get("numberReturned")), len(root)) == (
            *counts,
            counts[1],
        )


def test_next_links_lead_through_a_long_result_once(client):
    page = as_json(client, "odd ones", typeNames="grid")
    assert (page["numberMatched"], page["numberReturned"]) == (9000, 5000)
    last = client.get(page["links"][0]["href"]).json()
    assert (ids(page) + ids(last), "links" in last) == (list(range(9000)), False)


def test_version_1_1_has_no_paging_so_it_gets_everything(client):
    root = as_xml(client, "odd ones", version="1.1.0", typeNames="grid", propertyName="FeatureID")
    assert (root.get("numberOfFeatures"), len(root), len(root[0][0])) == ("9000", 9000, 1)


def test_a_post_is_answered_like_a_get(client):
    body = """<GetFeature xmlns="http://www.opengis.net/wfs/2.0" xmlns:f="http://www.opengis.net/fes/2.0"
        service="WFS" version="2.0.0" count="2" outputFormat="application/json">
      <Query typeNames="hss:features"><PropertyName>FeatureID</PropertyName><!-- tallest -->
        <f:Filter><f:PropertyIsLessThan><f:ValueReference>Height</f:ValueReference><f:Literal>10</f:Literal>
        </f:PropertyIsLessThan></f:Filter>
        <f:SortBy><f:SortProperty><f:ValueReference>Height</f:ValueReference><f:SortOrder>DESC</f:SortOrder>
        </f:SortProperty></f:SortBy></Query></GetFeature>"""
    assert ids(client.post("/ogc/wfs/plant", content=body).json()) == [103, 101]
    form = {"REQUEST": "getfeature", "TYPENAME": "features", "MAXFEATURES": "1", "OUTPUTFORMAT": "json"}
    assert ids(client.post("/ogc/wfs/plant", data=form).json()) == [101]


def test_the_stored_query_answers_with_the_bare_feature(client):
    stored = as_xml(client, request="ListStoredQueries")[0].get("id")
    assert as_xml(client, request="DescribeStoredQueries")[0].get("id") == stored
    assert as_xml(client, storedQuery_id=stored, id="features.103").findtext("{*}Name") == "Tür <A&B>"
    assert ask(client, storedQuery_id=stored, id="features.1").status_code == 404


@pytest.mark.parametrize(
    ("parameters", "code", "locator"),
    [
        ({"request": ""}, "MissingParameterValue", "request"),
        ({"typeNames": ""}, "MissingParameterValue", "typeNames"),
        ({"request": "Transaction"}, "OperationNotSupported", "Transaction"),
        ({"request": "GetCapabilities", "acceptVersions": "9"}, "VersionNegotiationFailed", "acceptVersions"),
        ({"service": "WMS"}, "InvalidParameterValue", "service"),
        ({"version": "1.0.0"}, "InvalidParameterValue", "version"),
        ({"typeNames": "<gpkg_contents>"}, "InvalidParameterValue", "typeNames"),
        ({"count": "-1"}, "InvalidParameterValue", "count"),
        ({"startIndex": "9" * 30}, "InvalidParameterValue", "startIndex"),
        ({"bbox": "1,2,3,nan"}, "InvalidParameterValue", "bbox"),
        ({"srsName": "EPSG:1"}, "InvalidParameterValue", "srsName"),
        ({"srsName": "EPSG:5703"}, "InvalidParameterValue", "srsName"),
        ({"sortBy": "geom"}, "InvalidParameterValue", "sortBy"),
        ({"sortBy": "Name; --"}, "InvalidParameterValue", "sortBy"),
        ({"propertyName": "none"}, "InvalidParameterValue", "propertyName"),
        ({"outputFormat": "csv"}, "InvalidParameterValue", "outputFormat"),
        ({"outputFormat": "GML2"}, "InvalidParameterValue", "outputFormat"),
        ({"outputFormat": "text/xml; subtype=gml/2.1.2"}, "InvalidParameterValue", "outputFormat"),
        ({"outputFormat": "application/vnd.google-earth.kml+xml"}, "InvalidParameterValue", "outputFormat"),
        ({"cql_filter": "FeatureID=1"}, "OptionNotSupported", "cql_filter"),
        ({"filter": "FeatureID=1"}, "OperationParsingFailed", "filter"),
        (
            {"filter": '<!DOCTYPE a [<!ENTITY e "x">]><Filter>&e;</Filter>'},
            "OperationParsingFailed",
            "filter",
        ),
    ],
)
def test_errors_are_ows_exception_reports(client, parameters, code, locator):
    response = ask(client, **parameters)
    (exception,) = etree.fromstring(response.content)
    assert (response.status_code, exception.tag) == (400, "{http://www.opengis.net/ows/1.1}Exception")
    assert (exception.get("exceptionCode"), exception.get("locator")) == (code, locator)


@pytest.mark.parametrize("in_chunks", [False, True])
def test_a_body_over_the_limit_is_refused_in_each_protocols_own_format(client, in_chunks):
    def post(path, size):
        body = b"<a>".ljust(size)
        return client.post(path, content=iter([body]) if in_chunks else body)

    assert post("/ogc/wfs/plant", 2**20).status_code == 400
    paths = ("/ogc/wfs/plant", "/v1/groupingrules", "/api/v1/runs", "/api/v1/products")
    wfs, cygnus, c2t, own = answers = [post(path, 2**20 + 1) for path in paths]
    said = "The body may have 1 MB at most."
    assert {answer.status_code for answer in answers} == {413}
    report = etree.fromstring(wfs.content)
    assert report.tag == "{http://www.opengis.net/ows/1.1}ExceptionReport"
    assert report.findtext(".//{*}ExceptionText") == said
    assert cygnus.json() == {"success": "false", "error": said}
    assert (c2t.json(), own.json()) == ({"error": said}, {"detail": said})


def test_a_fault_of_the_server_is_an_exception_report_too(site):
    publish(site)
    with closing(sqlite3.connect(site.data / "var/kept/catalogue.sqlite")) as catalogue, catalogue:
        catalogue.execute("UPDATE hss_catalogue SET format_version = 99")
    with client_for(site.settings) as client:
        response = ask(client)
    assert response.status_code == 500
    assert "Upgrade hss" in etree.fromstring(response.content).findtext(".//{*}ExceptionText")


def test_a_service_follows_its_file_and_its_catalogue_entry(site):
    with client_for(site.settings) as client:
        assert ask(client).status_code == 404
        for version in "AB":
            publish(site, files=contents(version))
            assert as_json(client)["features"][0]["properties"]["Version"] == version
        next(site.data.rglob("plant.gpkg")).unlink()
        assert ask(client).status_code == 503
        (service,) = client.get("/api/v1/services").json()
        client.patch(f"/api/v1/services/{service['id']}", json={"enabled": False})
        assert ask(client).status_code == 404
