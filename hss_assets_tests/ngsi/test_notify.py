import json
import socket

import httpx
import pytest

from hss_assets.errors import OutageError, SettingsError
from hss_assets.ngsi.receive.spool import Spool
from hss_assets.ngsi.settings import NgsiSettings
from hss_assets.server.app import build_app
from hss_assets_tests.ngsi.samples import body, entity, headers, route, rule, write_rules
from hss_assets_tests.support.http import bearer, client_for
from hss_assets_tests.support.servers import accepts, free_port
from hss_assets_tests.support.waiting import until

TOKEN = "an-administrator-token"
ONE = body(entity())
V1_PAIR = json.dumps({"contextResponses": [{"contextElement": {"id": name, "type": "T"}} for name in "ab"]})
MALFORMED = [
    ({"content-type": "text/plain"}, ONE, "Content-Type"),
    ({"fiware-service": "s" * 51}, ONE, "longer than 50"),
    ({"fiware-servicepath": "/" + "p" * 50}, ONE, "longer than 50"),
    ({"fiware-servicepath": "hall"}, ONE, "must start with /"),
    ({"fiware-servicepath": "/a, /b"}, body(entity(), entity()), "must start with /"),
    ({"fiware-servicepath": "/a,/b"}, ONE, "2 path(s) for 1 entities"),
    ({}, V1_PAIR, "1 path(s) for 2 entities"),
    ({"ngsiv2-attrsformat": "values"}, ONE, "Ngsiv2-AttrsFormat"),
    ({"ngsiv2-attrsformat": "normalized"}, body({"id": "a", "type": "T", "x": 1}), "attribute `x` of `a`"),
    ({}, b"", "empty"),
    ({}, ONE[:-1], "not valid JSON"),
    ({}, b'{"data": [{"id": "\xe9"}]}', "UTF-8"),
    ({}, b"[]", "`data`"),
    ({}, body(), "no entity"),
    ({}, body(7), "JSON object"),
    ({}, body({"type": "T"}), "no `id`"),
    ({}, body({"id": "a"}), "no `type`"),
    ({}, body(entity("a" * 2049)), "longer than 2048"),
    ({}, body(entity(flow=json.loads("[" * 200 + "]" * 200))), "nests deeper"),
]


def post(client, content=ONE, url="/notify", **others):
    return client.post(url, content=content, headers={**headers(), **others})


def test_a_malformed_request_is_a_400_with_the_reason_and_stores_nothing(site):
    with client_for(site.settings) as client:
        for changed, content, reason in MALFORMED:
            answer = post(client, content, **changed)
            assert (answer.status_code, reason in answer.json()["detail"]) == (400, True), (
                reason,
                answer.text,
            )
        assert client.get("/notify").status_code == 400
        assert post(client, b" " * (9 << 20)).status_code == 413
    assert not (site.settings.kept / "ngsi").exists()


def test_headers_and_their_defaults(site):
    site.write(
        "hss.toml",
        '[ngsi]\ndefault_service = "home"\ndefault_service_path = "/all"\nnotification_target = "/in"',
    )
    with client_for(site.settings) as client:
        for given in (
            {"Content-Type": "Application/JSON; charset=UTF-8"},
            {"Content-Type": "application/ld+json", "NGSILD-Tenant": "linked"},
            {"content-type": "application/json", "FIWARE-SERVICE": "s" * 50, "Fiware-Servicepath": "/x"},
        ):
            answer = client.post("/in", content=ONE, headers=given)
            assert (answer.status_code, answer.content) == (200, b"")
    for service in Spool(site.settings).services():
        route(site, service)
    stored = site.sql("SELECT service, service_path FROM ngsi_history ORDER BY notification")
    assert stored == [("home", "/all"), ("linked", "/all"), ("s" * 50, "/x")]


def test_a_full_spool_answers_503_until_a_run_has_emptied_it(site):
    site.write("hss.toml", "[ngsi]\nspool_mb = 1")
    large = body(entity(flow="x" * 100_000))
    with client_for(site.settings) as client:
        answers = [post(client, large) for _ in range(12)]
        assert answers[-1].status_code == 503
        assert int(answers[-1].headers["Retry-After"]) > 0
        taken = sum(answer.status_code == 200 for answer in answers)
        assert route(site).notifications == taken > 5
        assert post(client, large).status_code == 200


def test_the_number_of_services_is_limited(site):
    site.write("hss.toml", "[ngsi]\nmax_services = 2")
    with client_for(site.settings) as client:
        assert [post(client, **{"fiware-service": name}).status_code for name in "abca"] == [
            200,
            200,
            400,
            200,
        ]


def test_a_notification_is_routed_by_the_rules_that_it_arrived_under(site):
    with client_for(site.settings) as client:
        post(client)
        write_rules(site, rule(destination="first"))
        post(client)
        write_rules(site, rule(destination="unused"))
        copy = site.settings.kept / "ngsi" / "rules" / "grouping_rules.conf"
        until(lambda: "unused" in copy.read_text(), "the idle server to read the edit")
        site.write("ngsi/grouping_rules.conf", "{broken")
        post(client)
    write_rules(site, rule(destination="later"))
    route(site)
    assert site.sql("SELECT destination FROM ngsi_history ORDER BY notification") == [
        ("pump1_Pump",),
        ("first",),
        ("unused",),
    ]


def test_a_spool_that_is_deleted_under_the_server_is_made_anew(site):
    with client_for(site.settings) as client:
        post(client)
        route(site)
        for file in Spool(site.settings).path.parent.glob("spool.sqlite*"):
            file.unlink()
        assert post(client).status_code == 200
    assert route(site).total_rows == 2


@pytest.mark.parametrize(("listed", "status"), [("127.0.0.0/8", 200), ("192.0.2.7", 403)])
def test_the_own_port_takes_notifications_from_listed_addresses_without_a_token(site, listed, status):
    port = free_port()
    site.write("hss.toml", f'[ngsi]\nport = {port}\nallow_from = ["{listed}"]')
    site.variables["HSS_SERVER_ADMIN_TOKEN"] = TOKEN
    with (
        client_for(site.settings) as main,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120) as own,
    ):
        assert post(main).status_code == 401
        assert post(main, **bearer(TOKEN)).status_code == 200
        assert post(own, **{"x-forwarded-for": "192.0.2.7"}).status_code == status
        assert post(own, origin="http://example.org").status_code == 403
        assert post(own, b"{").status_code == (400 if status == 200 else 403)
        assert own.get("/v1/groupingrules", headers=bearer(TOKEN)).status_code in (400, 403)
    assert not accepts(port)
    assert route(site).notifications == 1 + (status == 200)


def test_an_own_port_that_is_in_use_is_named(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        site.write("hss.toml", f'[ngsi]\nport = {taken.getsockname()[1]}\nallow_from = ["127.0.0.1"]')
        with pytest.raises(OutageError, match="Stop Cygnus"):
            build_app(site.settings)


def test_an_own_port_needs_its_senders_listed(site):
    site.write("hss.toml", "[ngsi]\nport = 5050")
    with pytest.raises(SettingsError, match="allow_from"):
        site.settings.section(NgsiSettings)
