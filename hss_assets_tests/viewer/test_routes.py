import json

import pytest

from hss_assets.server import viewer
from hss_assets_tests.publish.archives import publish
from hss_assets_tests.support import needs
from hss_assets_tests.support.http import bearer, client_for
from hss_assets_tests.support.site import Site

STAFF = bearer("the-secret-of-the-staff")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """The staff may see "plant", and not its twin "secret"."""
    site = Site(tmp_path_factory.mktemp("search"))
    site.write("hss.toml", '[server.tokens.staff]\nroles = ["staff"]\n')
    site.variables["HSS_SERVER_TOKENS_STAFF_SECRET"] = "the-secret-of-the-staff"
    for name, role in (("plant", "staff"), ("secret", "others")):
        site.variables["HSS_PUBLISH_INITIAL_ROLES"] = role
        publish(site, name)
    with client_for(site.settings) as client:
        yield client


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("PUMP", [(101, "Name"), (102, "Name")]),
        ("pump 102", [(102, "Name")]),
        ("TÜR", [(103, "Name")]),
        ("müller", [(101, "Maker")]),
        ("105", [(105, "FeatureID")]),
        ("%", [(104, "Name")]),
        ("_", []),
        ("' OR 1 --", []),
        (" ", []),
    ],
)
def test_search_finds_names_ids_and_values_in_the_callers_layers_alone(client, text, found):
    hits = client.get("/api/v1/site/search", params={"q": text}, headers=STAFF).json()
    assert [(hit["feature_id"], hit["property"]) for hit in hits] == found


def test_only_the_callers_layers_are_described(client):
    (source,) = client.get("/api/v1/datasources", headers=STAFF).json()
    (layer,) = client.get("/api/v1/site/layers", headers=STAFF).json()
    assert layer["datasource_id"] == source["id"]


def test_the_pages_need_no_token_and_nothing_beside_their_files_is_served(client):
    for path in ("/", "/usage"):
        assert "script-src 'self'" in client.get(path).headers["content-security-policy"]
    assert client.get("/viewer/map/main.js").headers["content-type"].startswith("text/javascript")
    assert client.get("/viewer/%2E%2E/viewer.py").status_code == 404
    assert "secret" not in client.get("/viewer/config.json").text


def test_status_links_a_failure_to_its_run(site):
    site.write("inbox/hall/hall.ifc", "not a model")
    site.sync("bim")
    site.variables["HSS_DAGSTER_PORT"] = "3001"
    with client_for(site.settings) as client:
        status = client.get("/api/v1/status").json()
    (row,) = status["partitions"]
    assert (row["state"], row["run_url"]) == ("failed", f"http://127.0.0.1:3001/runs/{row['last_run_id']}")
    assert "hall.ifc" in row["error"]
    assert status["folders"]["models"] == str(site.data / "inbox")


def test_without_its_own_cesium_the_page_is_sent_to_the_pinned_version_on_a_cdn(site, monkeypatch):
    pinned = json.loads((needs.ROOT / "package.json").read_text())["dependencies"]["cesium"]
    monkeypatch.setattr(viewer, "CESIUM_FOLDER", "absent")
    with client_for(site.settings) as client:
        url = client.get("/viewer/config.json").json()["cesium_url"]
        assert url.startswith("https://") and f"cesium@{pinned}/" in url
        assert url in client.get("/").headers["content-security-policy"]
