import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from hss_assets.publish.items import Publication
from hss_assets_tests.publish.archives import entries, publish
from hss_assets_tests.support.http import client_for

API = "/api/v1"


@pytest.fixture(params=["sqlite", "postgresql"])
def any_site(request, site):
    if request.param == "postgresql":
        server = request.getfixturevalue("postgres")
        site.variables["HSS_PUBLISH_DATABASE_URL"] = server.url(server.create_database())
    return site


@pytest.fixture
def client(site):
    publish(site)
    with client_for(site.settings) as client:
        yield client


def first(client, kind):
    return client.get(f"{API}/{kind}").json()[0]


def test_create_read_edit_and_delete(any_site):
    with client_for(any_site.settings) as client:
        made = client.post(
            f"{API}/publications", json={"title": "Süd 'x'", "tags": ["a"], "description": "d"}
        )
        url = made.headers["location"]
        assert (made.status_code, client.get(url).json()) == (201, made.json())
        assert client.patch(url, json={"tags": ["b"]}).json()["description"] == "d"
        replaced = client.put(url, json={"title": "Nord"}).json()
        assert (replaced["title"], replaced["tags"], replaced["description"]) == ("Nord", [], "")
        assert client.get(f"{API}/publications").json() == [replaced]
        assert client.get(url.replace("publications", "products")).status_code == 404
        assert [client.delete(url).status_code for _ in range(2)] == [204, 404]


def test_writers_at_the_same_time_lose_nothing_and_share_no_name(any_site):
    with client_for(any_site.settings) as client, ThreadPoolExecutor(6) as pool:
        made = pool.map(
            lambda n: client.post(f"{API}/services", json={"name": f"s{n // 2}"}).status_code, range(12)
        )
        assert sorted(made) == [201] * 6 + [409] * 6
        assert len(client.get(f"{API}/services").json()) == 6


def test_what_was_read_can_be_sent_back_and_is_still_reused(site, client):
    for kind in ("data", "products", "services", "datasources", "publications"):
        item = first(client, kind)
        assert client.put(f"{API}/{kind}/{item['id']}", json=item).json() == item
    publish(site)
    (source,) = client.get(f"{API}/datasources", headers={"Host": "localhost:9000"}).json()
    assert source["url"] == "http://localhost:9000/files/plant/tileset.json"


def test_links_stay_whole(client):
    source, publication = first(client, "datasources"), first(client, "publications")
    for response, message in [
        (client.delete(f"{API}/datasources/{source['id']}"), 'used by the Publication "plant"'),
        (client.patch(f"{API}/datasources/{source['id']}", json={"protocol": "WFS"}), "is WFS"),
        (client.post(f"{API}/products", json={"name": "p", "data_ids": [source["id"]]}), "no such data item"),
    ]:
        assert (response.status_code, message in response.json()["detail"]) == (409, True)
    assert first(client, "publications") == publication


def test_bad_values_are_refused_by_field(client):
    for kind, values, field in [
        ("data", {"path": "../../kept/catalogue.sqlite"}, "path"),
        ("data", {"path": "/absolute.gpkg"}, "path"),
        ("datasources", {"title": "t", "url": "javascript:alert(1)"}, "url"),
        ("publications", {"title": "t", "role": ["typo"]}, "role"),
        ("publications", {"title": "t", "roles": "one"}, "roles"),
        ("services", {}, "name"),
    ]:
        response = client.post(f"{API}/{kind}", json=values)
        assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, [field])
    half_a_character = '{"title": "t", "description": "\\ud800"}'
    json_body = {"Content-Type": "application/json"}
    assert client.post(f"{API}/publications", content=half_a_character, headers=json_body).status_code == 422
    assert client.post(f"{API}/products", json={"name": "p", "description": "x" * 2**20}).status_code == 413


def test_a_back_up_moved_into_place_is_served_at_once(site, client):
    file = site.settings.kept / "catalogue.sqlite"
    shutil.copy(file, site.data / "back-up")
    client.delete(f"{API}/publications/{first(client, 'publications')['id']}")
    assert client.get(f"{API}/publications").json() == []
    (site.data / "back-up").replace(file)
    assert first(client, "publications")["title"] == "plant"


def test_postgresql_going_down_is_an_outage_that_heals(site, postgres):
    site.variables["HSS_PUBLISH_DATABASE_URL"] = postgres.url(postgres.create_database())
    publish(site)
    with client_for(site.settings) as client:
        assert first(client, "publications")["id"] == entries(site, Publication)[0].id
        postgres.stop()
        try:
            assert client.get(f"{API}/publications").status_code == 503
        finally:
            postgres.start()
        assert first(client, "publications")["title"] == "plant"
    assert not (site.settings.kept / "catalogue.sqlite").exists()
