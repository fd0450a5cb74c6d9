"""Bearer tokens shaped like Keycloak's, from a stand-in that serves its two documents."""

import json
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from hss_assets.server import signing_keys
from hss_assets_tests.support.hanging import relay_to
from hss_assets_tests.support.http import bearer, client_for
from hss_assets_tests.support.site import Site
from hss_assets_tests.support.small_server import small_server

KEY, OTHER_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))
ADMINS_ONLY = "/api/v1/services"


class Realm(BaseHTTPRequestHandler):
    def do_GET(self):
        key = jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
        documents = {
            "/realms/site/.well-known/openid-configuration": {"jwks_uri": f"{self.server.issuer}/certs"},
            "/realms/site/certs": {"keys": [{**key, "kid": "1", "use": "sig", "alg": "RS256"}]},
        }
        documents["/empty"] = {"keys": []}
        self.send_response(
            {"/moved": 302, "/page": 200}.get(self.path, 200 if self.path in documents else 502)
        )
        self.send_header("Location", "http://127.0.0.1/login?secret=1")
        self.end_headers()
        self.wfile.write(b"<html>" if self.path == "/page" else json.dumps(documents.get(self.path)).encode())


@pytest.fixture(scope="module")
def issuer():
    with small_server(Realm) as server:
        server.issuer = f"{server.url}/realms/site"
        yield server.issuer


def trusting(site, issuer):
    site.variables |= {"HSS_SERVER_OIDC_ISSUER": issuer, "HSS_SERVER_OIDC_CLIENT_ID": "hss"}
    return client_for(site.settings)


@pytest.fixture(scope="module")
def client(issuer, tmp_path_factory):
    with trusting(Site(tmp_path_factory.mktemp("oidc")), issuer) as client:
        yield client


def signed(issuer, key=KEY, algorithm="RS256", kid="1", **changes):
    claims = {"iss": issuer, "exp": time.time() + 3000, "aud": "account", "azp": "hss"}
    claims |= {"realm_access": {"roles": ["hss-admin"]}, **changes}
    return bearer(
        jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm, {"kid": kid})
    )


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({}, 200),
        ({"azp": "viewer", "aud": ["account", "hss"]}, 200),
        ({"realm_access": None, "resource_access": {"hss": {"roles": ["hss-admin"]}}}, 200),
        ({"realm_access": None, "resource_access": {"other": {"roles": ["hss-admin"]}}}, 403),
        ({"realm_access": {"roles": ["hss-reader"]}}, 403),
        ({"azp": "other"}, 401),
        ({"iss": "https://elsewhere.example"}, 401),
        ({"exp": 1}, 401),
        ({"exp": None}, 401),
        ({"key": OTHER_KEY}, 401),
        ({"kid": "2"}, 401),
        ({"key": None, "algorithm": "none"}, 401),
        ({"key": "s" * 32, "algorithm": "HS256"}, 401),
    ],
)
def test_only_a_valid_token_of_our_client_with_the_role_passes(client, issuer, changes, status):
    assert client.get(ADMINS_ONLY, headers=signed(issuer, **changes)).status_code == status


def test_a_provider_that_is_down_is_an_outage_and_not_a_refusal(site, issuer):
    with trusting(site, f"{issuer}-down") as client:
        assert client.get(ADMINS_ONLY, headers=signed(issuer)).status_code == 503
        assert client.get(ADMINS_ONLY, headers=bearer("no token at all")).status_code == 401


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("/moved", "redirects to http://127.0.0.1/login. Give its final address"),
        ("/page", "answers with an HTML page in place of JSON with `keys`"),
        ("/empty", "gives no usable signing key"),
        ("/absent", "answers with status 502"),
    ],
)
def test_what_comes_in_place_of_the_keys_is_named(site, issuer, path, said):
    site.variables["HSS_SERVER_OIDC_JWKS_URL"] = issuer.replace("/realms/site", path)
    with trusting(site, issuer) as client:
        answer = client.get(ADMINS_ONLY, headers=signed(issuer))
    assert (answer.status_code, said in answer.json()["detail"]) == (503, True)


def test_a_provider_behind_a_companys_own_authority(site):
    key, certificate = site.data / "key.pem", site.data / "ca.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=Company -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with small_server(Realm, tls=tls) as server:
        server.issuer = f"{server.url}/realms/site"
        with trusting(site, server.issuer) as client:
            assert "server.oidc.ca_file" in client.get(ADMINS_ONLY, headers=signed(server.issuer)).text
        site.variables["HSS_SERVER_OIDC_CA_FILE"] = "ca.pem"
        with trusting(site, server.issuer) as client:
            assert client.get(ADMINS_ONLY, headers=signed(server.issuer)).status_code == 200


def test_callers_share_one_wait_for_a_provider_that_hangs(site, issuer, monkeypatch):
    monkeypatch.setattr(signing_keys, "PATIENCE_SECONDS", 1)
    with relay_to(int(issuer.split(":")[2].split("/")[0])) as relay:
        relay.is_hung = True
        headers = signed(hung := f"http://127.0.0.1:{relay.port}/realms/site")
        with trusting(site, hung) as client, ThreadPoolExecutor(50) as pool:
            answers = list(pool.map(lambda _: client.get(ADMINS_ONLY, headers=headers), range(50)))
    assert {(answer.status_code, "within 1 s" in answer.text) for answer in answers} == {(503, True)}
    assert relay.sent.count(b"GET ") == 1
