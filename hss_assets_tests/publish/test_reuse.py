"""The reuse rules and withdrawal, with a person at the catalogue's REST routes."""

import pytest

from hss_assets.publish.backends.interface import NameTaken
from hss_assets_tests.publish.archives import contents, publish, publisher
from hss_assets_tests.support.http import client_for

KINDS = ("data", "products", "services", "datasources", "publications")
KEYS = {
    "data": {"path": "plant/plant.gpkg"},
    "products": {"name": "plant"},
    "services": {"name": "plant", "type": "WFS"},
    "datasources": {"title": "plant", "protocol": "OGC 3D Tiles", "url": "/files/plant/tileset.json"},
    "publications": {"title": "plant", "protocol": "OGC 3D Tiles"},
}


class Person:
    def __init__(self, client):
        self.client = client

    def all(self, kind):
        return self.client.get(f"/api/v1/{kind}").raise_for_status().json()

    def only(self, kind):
        (item,) = self.all(kind)
        return item

    def create(self, kind, **values):
        return self.client.post(f"/api/v1/{kind}", json=values).raise_for_status().json()

    def change(self, kind, item=None, **values):
        item = item or self.only(kind)
        return self.client.patch(f"/api/v1/{kind}/{item['id']}", json=values).raise_for_status().json()


@pytest.fixture
def person(site):
    with client_for(site.settings) as client:
        yield Person(client)


def test_a_first_run_makes_five_linked_items_and_a_second_changes_none(site, person):
    site.variables |= {"HSS_PUBLISH_KEYWORD": "FLOW", "HSS_PUBLISH_INITIAL_ROLES": "staff,guests"}
    publish(site)
    data, product, service, source, publication = before = [person.only(kind) for kind in KINDS]
    assert [item["keywords"] for item in (data, product, service)] == [["FLOW"]] * 3
    assert (product["data_ids"], service["product_ids"]) == ([data["id"]], [product["id"]])
    assert (publication["title"], publication["roles"]) == ("plant", ["staff", "guests"])
    assert publication["datasources"] == [source]
    assert source["url"] == "http://127.0.0.1:8000/files/plant/tileset.json"
    assert source["feature_info"] == {
        "id_property": "FeatureID",
        "wfs_url": "http://127.0.0.1:8000/ogc/wfs/plant",
        "feature_type": "features",
    }
    publish(site)
    assert [person.only(kind) for kind in KINDS] == before


@pytest.mark.parametrize("kind", KINDS)
def test_a_persons_item_with_the_key_is_reused_and_outlives_a_withdrawal(site, person, kind):
    keywords = {"keywords": ["mine", "NIFI"]} if kind in KINDS[:3] else {}
    theirs = person.create(kind, **KEYS[kind], **keywords, description="By hand")
    publish(site)
    assert (person.only(kind)["id"], person.only(kind)["description"]) == (theirs["id"], "By hand")
    assert person.only("publications")["datasources"][0]["feature_info"]["feature_type"] == "features"
    assert "features" in person.client.get("/ogc/wfs/plant?request=GetCapabilities").text
    publisher(site).withdraw()
    assert [item["id"] for each in KINDS for item in person.all(each)] == [theirs["id"]]


@pytest.mark.parametrize(
    ("kind", "difference"),
    [
        ("data", {"keywords": ["other"]}),
        ("data", {"keywords": ["NIFI"], "path": "other.gpkg"}),
        ("products", {"keywords": []}),
        ("products", {"keywords": ["NIFI"], "name": "other"}),
        ("services", {"keywords": ["NIFI"], "type": "WMS"}),
        ("services", {"keywords": ["NIFI"], "name": "other"}),
        ("datasources", {"title": "other"}),
        ("datasources", {"protocol": "WFS"}),
        ("datasources", {"url": "/files/other/tileset.json"}),
        ("publications", {"title": "other"}),
        ("publications", {"protocol": "WFS"}),
    ],
)
def test_an_item_without_the_keyword_or_with_another_key_is_left_alone(site, person, kind, difference):
    theirs = person.create(kind, **{**KEYS[kind], **difference})
    publish(site)
    left, ours = person.all(kind)
    assert (left, ours["made_for"]) == (theirs, "plant")


def test_a_taken_service_name_is_an_error_until_it_is_freed(site, person):
    theirs = person.create("services", **KEYS["services"])
    with pytest.raises(NameTaken, match='"plant" is taken by a service without the keyword NIFI'):
        publish(site)
    assert [item for kind in KINDS for item in person.all(kind)] == [theirs]
    person.change("services", name="mine")
    publish(site)
    assert len(person.all("publications")) == 1


def test_what_a_person_changed_stays_when_a_new_version_arrives(site, person):
    publish(site)
    first = person.only("publications")
    extra = person.create("datasources", title="terrain", url="https://example.org/tileset.json")
    info = {"id_property": "GlobalId", "wfs_url": "https://example.org/wfs", "feature_type": "x"}
    changes = {
        "data": {"title": "Mine", "keywords": ["NIFI", "more"]},
        "products": {"description": "Mine", "data_ids": []},
        "services": {"title": "", "enabled": False},
        "datasources": {"description": "Mine", "feature_info": info},
        "publications": {
            "roles": [],
            "tags": ["t"],
            "datasource_ids": [extra["id"], *first["datasource_ids"]],
        },
    }
    for kind, values in changes.items():
        person.change(kind, person.all(kind)[0], **values)
    publish(site, files=contents("B"))
    for kind, values in changes.items():
        assert values.items() <= person.all(kind)[0].items()
    second = person.only("publications")
    assert second["version"] != first["version"]
    assert second["published_at"] > first["published_at"]


def test_only_a_new_publication_gets_the_initial_roles(site, person):
    person.create("publications", title="plant")
    publish(site)
    publish(site, "other")
    site.variables["HSS_PUBLISH_INITIAL_ROLES"] = "later"
    publish(site, "other")
    assert [item["roles"] for item in person.all("publications")] == [[], ["hss-reader"]]


def test_a_publication_follows_its_tiles_to_a_new_address(site, person):
    publish(site)
    site.variables["HSS_PUBLISH_TILES_PUBLIC_URL"] = "https://example.org/t/{name}"
    publish(site)
    urls = [source["url"] for source in person.only("publications")["datasources"]]
    assert urls == ["https://example.org/t/plant/tileset.json"]


def test_a_version_without_a_geopackage_takes_the_wfs_down(site, person):
    publish(site)
    publish(site, files={path: content for path, content in contents().items() if path != "model.gpkg"})
    assert (person.all("services"), person.only("datasources")["feature_info"]) == ([], None)
    assert list(site.data.rglob("*.gpkg")) == []


def test_withdrawal_removes_what_the_flow_made_for_that_archive_and_nothing_else(site, person):
    publish(site, "other")
    others = {kind: person.all(kind) for kind in KINDS}
    publish(site)
    kept = person.change("products", person.all("products")[1], keywords=[])
    mine = person.create("publications", title="mine", datasource_ids=[person.all("datasources")[1]["id"]])
    assert len(publisher(site).published()) == 6
    publisher(site).withdraw()
    assert publisher(site).published() == []
    extra = {kind: [item["id"] for item in person.all(kind) if item not in others[kind]] for kind in KINDS}
    assert {kind: ids for kind, ids in extra.items() if ids} == {
        "products": [kept["id"]],
        "publications": [mine["id"]],
    }
    assert [path.name for path in site.data.glob("var/derived/publish/*/*")] == ["other", "other"]
    assert person.client.get("/files/other/tileset.json").status_code == 200
