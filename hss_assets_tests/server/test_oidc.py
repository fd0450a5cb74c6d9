"""Bearer tokens shaped like Keycloak's, from a stand-in that serves its two documents."""

import json
import time
from http.server import BaseHTTPRequestHandler

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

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
        self.send_response(200 if self.path in documents else 502)
        self.end_headers()
        self.wfile.write(json.dumps(documents.get(self.path)).encode())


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
