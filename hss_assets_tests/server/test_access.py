import json
import re
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from fastapi import APIRouter

from hss_assets.errors import SettingsError
from hss_assets.server import tiles
from hss_assets.server.access import ADMIN, PER_GROUP, PER_PUBLICATION, PUBLIC, READER, WRITER
from hss_assets.server.app import build_app, gates
from hss_assets.server.listen import serve
from hss_assets_tests.publish.archives import publish
from hss_assets_tests.support.http import bearer, client_for, serving

ROLES = (ADMIN, READER, WRITER, "staff", "stranger")
TILESET = "/files/plant/tileset.json"
CAPABILITIES = "/ogc/wfs/plant?request=GetCapabilities"


def token(role):
    return bearer(f"the-secret-of-{role}")


@pytest.fixture
def guarded(site):
    """A token for each role, and a Publication for the staff."""
    tables = [f'[server.tokens.t{number}]\nroles = ["{role}"]\n' for number, role in enumerate(ROLES)]
    site.write("hss.toml", '[publish]\ninitial_roles = ["staff", "visitors"]\n' + "".join(tables))
    site.variables |= {
        f"HSS_SERVER_TOKENS_T{n}_SECRET": f"the-secret-of-{role}" for n, role in enumerate(ROLES)
    }
    publish(site)
    return site


def calls(client):
    """Each route and method, with an address that reaches it."""
    for route, gate in gates(client.app):
        path = route.path_format.replace("{name}", "plant").replace("{path}", "tileset.json")
        path = path.replace("{kind}", "archive")
        for method in route.methods:
            yield method, re.sub(r"\{\w+\}", "1", path), gate


def test_every_route_refuses_a_caller_without_its_role(guarded):
    refused = set()
    with client_for(guarded.settings) as client:
        for method, path, gate in calls(client):
            if gate.role == PUBLIC:
                continue
            for headers in ({}, token("unknown")):
                response = client.request(method, path, headers=headers)
                assert (response.status_code, response.headers["www-authenticate"][:6]) == (401, "Bearer"), (
                    path
                )
            admitted = {PER_PUBLICATION: {"staff"}, PER_GROUP: {WRITER, READER if method == "GET" else ""}}
            for role in set(ROLES) - {ADMIN, gate.role, *admitted.get(gate.role, ())}:
                response = client.request(method, path, headers=token(role), params={"scope": "{}"}, json={})
                lists_nothing = gate.role == PER_PUBLICATION and (
                    response.text == "[]" or "No layer of yours" in response.text
                )
                assert response.status_code == 403 or lists_nothing, (method, path, role)
            refused.add(gate.group)
    assert {"tiles", "wfs", "catalogue", "catalogue-admin"} <= refused


def test_every_route_admits_its_role_and_documents_it(guarded):
    with client_for(guarded.settings) as client:
        for method, path, gate in calls(client):
            if gate.role in ROLES:
                assert client.request(method, path, headers=token(gate.role)).status_code not in (401, 403), (
                    path
                )
        paths = client.get("/openapi.json").json()["paths"]
    assert all("Role: " in operation["description"] for path in paths.values() for operation in path.values())
    assert "Role: hss-admin" in paths["/api/v1/publications"]["post"]["description"]


def test_a_publications_roles_open_its_tiles_wfs_and_entries_alike_and_at_once(guarded):
    guarded.variables["HSS_PUBLISH_INITIAL_ROLES"] = "others"
    publish(guarded, "secret")
    with client_for(guarded.settings) as client:
        (mine,) = client.get("/api/v1/publications", headers=token("staff")).json()
        assert client.get("/api/v1/datasources", headers=token("staff")).json() == mine["datasources"]
        entry = f"/api/v1/publications/{mine['id']}"

        def statuses(role, paths=(TILESET, CAPABILITIES, entry)):
            return {client.get(path, headers=token(role)).status_code for path in paths}

        assert (statuses("staff"), statuses(ADMIN), statuses("stranger")) == ({200}, {200}, {403})
        assert statuses("staff", ["/files/secret/tileset.json", "/ogc/wfs/secret"]) == {403}
        assert statuses("staff", ["/files/plant/%2E%2E/secret/tileset.json"]) == {404}
        client.patch(entry, json={"roles": ["stranger"]}, headers=token(ADMIN))
        assert (statuses("staff"), statuses("stranger")) == ({403}, {200})
        assert "ExceptionReport" in client.get(CAPABILITIES).text


def test_a_group_of_routes_can_be_opened_to_all(guarded):
    guarded.variables["HSS_SERVER_OPEN_GROUPS"] = "tiles"
    with client_for(guarded.settings) as client:
        assert [client.get(path).status_code for path in (TILESET, CAPABILITIES, "/healthz")] == [
            200,
            401,
            200,
        ]
        assert client.get(CAPABILITIES, headers={"X-Auth-Token": "the-secret-of-staff"}).status_code == 200


def test_without_access_control_only_loopback_is_served(site):
    site.variables["HSS_SERVER_HOST"] = "0.0.0.0"
    with pytest.raises(SettingsError, match="loopback only"):
        serve(site.settings)
    with client_for(site.settings) as client:
        statuses = {
            host: client.get("/api/v1/publications", headers={"Host": host}).status_code
            for host in ("localhost:8000", "[::1]:8000", "127.0.0.1.example.org")
        }
    assert list(statuses.values()) == [200, 200, 403]


def test_a_page_from_another_origin_cannot_write_even_if_it_may_read(site):
    publish(site)
    site.variables["HSS_SERVER_CORS_ORIGINS"] = "https://Viewer.example/"
    viewer = {"Origin": "https://viewer.example"}
    with client_for(site.settings) as client:
        for method, path, gate in calls(client):
            if method not in ("GET", "HEAD") and not gate.read_only:
                for origin in ("https://viewer.example", "http://127.0.0.1:9000", "null"):
                    assert client.request(method, path, headers={"Origin": origin}).status_code == 403, path
        own = client.post("/api/v1/products", json={"name": "p"}, headers={"Origin": "http://127.0.0.1:8000"})
        assert own.status_code == 201
        assert client.post("/ogc/wfs/plant", content="<GetCapabilities/>", headers=viewer).status_code == 200
        assert client.get(TILESET, headers=viewer).headers["access-control-allow-origin"] == viewer["Origin"]
        assert (
            "access-control-allow-origin"
            not in client.get(TILESET, headers={"Origin": "https://x.example"}).headers
        )


@pytest.mark.parametrize(
    ("toml", "variables", "message"),
    [
        ("", {"HSS_SERVER_ADMIN_TOKEN": "short"}, "at least 16"),
        ("[server.tokens.orion]\nroles = []", {}, "Set HSS_SERVER_TOKENS_ORION_SECRET"),
        ("[server]\nopen_groups = ['tile']", {}, "names tile; the groups are"),
    ],
)
def test_mistakes_in_access_settings_stop_the_server(site, toml, variables, message):
    site.write("hss.toml", toml)
    site.variables |= variables
    with pytest.raises(SettingsError, match=message):
        build_app(site.settings)


def test_a_route_without_a_gate_stops_the_server(site, monkeypatch):
    router = APIRouter()
    router.get("/open")(lambda: "")
    monkeypatch.setattr(tiles, "build_router", lambda settings: router)
    with pytest.raises(TypeError, match="/open"):
        build_app(site.settings)


def test_a_client_that_sends_its_whole_body_first_still_reads_the_refusal(site):
    site.variables["HSS_SERVER_ADMIN_TOKEN"] = token = "the-token-of-the-admin"
    with serving(site) as url:
        for headers, body, status in [
            (bearer(token), bytes(40 << 20), 413),
            (bearer(token), iter([bytes(1 << 20)] * 40), 413),
            ({}, bytes(7 << 20), 401),
        ]:
            request = Request(f"{url}/notify", body, {"Content-Type": "application/json", **headers})
            with pytest.raises(HTTPError) as refusal:
                build_opener(ProxyHandler({})).open(request)
            assert (refusal.value.code, "detail" in json.load(refusal.value)) == (status, True)
