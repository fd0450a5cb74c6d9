"""A stand-in for Keycloak that signs everyone in as a reader, and holds the client to PKCE."""

import base64
import hashlib
import json
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from hss_assets_tests.support.small_server import small_server

_KEY = ec.generate_private_key(ec.SECP256R1())


def provider():
    return small_server(_Realm, grants=[])


class _Realm(BaseHTTPRequestHandler):
    def do_GET(self):
        url, issuer = urlsplit(self.path), self.server.url
        asked = dict(parse_qsl(url.query))
        if url.path == "/authorize":
            # The code is the challenge, so the exchange needs no memory.
            answer = urlencode({"code": asked["code_challenge"], "state": asked["state"]})
            self._send(302, {}, Location=f"{asked['redirect_uri']}?{answer}")
        elif url.path == "/keys":
            key = jwt.algorithms.ECAlgorithm.to_jwk(_KEY.public_key(), as_dict=True)
            self._send(200, {"keys": [{**key, "kid": "1", "use": "sig", "alg": "ES256"}]})
        else:
            paths = {"jwks_uri": "keys", "authorization_endpoint": "authorize", "token_endpoint": "token"}
            self._send(200, {name: f"{issuer}/{path}" for name, path in paths.items()})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        is_first = form.get("code") == base64.urlsafe_b64encode(digest).decode().rstrip("=")
        if not (is_first or form.get("refresh_token") == "again"):
            return self._send(400, {"error_description": "Wrong grant."})
        self.server.grants.append(form["grant_type"])
        claims = {"iss": self.server.url, "azp": form["client_id"], "exp": time.time() + 3000}
        token = jwt.encode({**claims, "realm_access": {"roles": ["hss-reader"]}}, _KEY, "ES256", {"kid": "1"})
        # The first token is said to expire at once, so that the page has to renew it.
        return self._send(
            200, {"access_token": token, "refresh_token": "again", "expires_in": 1 if is_first else 3000}
        )

    def _send(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Access-Control-Allow-Origin": "*", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
