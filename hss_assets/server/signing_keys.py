"""The keys with which an OpenID Connect provider signs its tokens."""

import asyncio
import ssl
import time
from typing import Any

import jwt

from hss_assets.errors import OutageError
from hss_assets.operations.settings import OidcSettings
from hss_assets.settings import Settings
from hss_assets.storage.http import FAULTS, request

PATIENCE_SECONDS = 10
_FRESH_SECONDS = 300
_USABLE_SECONDS = 3600
# Tokens with made-up key ids must not have the provider asked for each.
_PAUSE_SECONDS = 5


class SigningKeys:
    """All callers share one request. While the provider is away, the keys that it last gave serve."""

    def __init__(self, settings: Settings, config: OidcSettings) -> None:
        self._config = config
        self._ca_file = settings.path(config.ca_file) if config.ca_file else None
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = -float("inf")
        self._failure: str | None = None
        self._asking: asyncio.Task[None] | None = None

    async def named(self, key_id: Any) -> jwt.PyJWK | None:
        """A token may name no key, if the provider has only one."""
        if self._find(key_id) is None or time.monotonic() - self._fetched_at > _FRESH_SECONDS:
            if self._asking is None and time.monotonic() - self._tried_at > _PAUSE_SECONDS:
                self._asking = asyncio.create_task(self._renew())
            if self._asking and self._find(key_id) is None:
                await asyncio.shield(self._asking)
        if (key := self._find(key_id)) is None and self._failure:
            raise OutageError(self._failure)
        return key

    async def fetch(self) -> tuple[str, list[jwt.PyJWK]]:
        """Their address, and the keys."""
        discovery = f"{self._config.issuer.rstrip('/')}/.well-known/openid-configuration"
        url = self._config.jwks_url or str(await self._member(discovery, "jwks_uri"))
        try:
            keys = jwt.PyJWKSet(await self._member(url, "keys")).keys
        except (jwt.PyJWTError, AttributeError, TypeError) as cause:
            raise OutageError(f"The sign-in provider gives no usable signing key at {url}.") from cause
        return url, [key for key in keys if key.public_key_use in ("sig", None)]

    def _find(self, key_id: Any) -> jwt.PyJWK | None:
        keys = self._keys if time.monotonic() - self._fetched_at < _USABLE_SECONDS else []
        return next((key for key in keys if key.key_id == key_id or (not key_id and len(keys) == 1)), None)

    async def _renew(self) -> None:
        try:
            _, self._keys = await self.fetch()
            self._fetched_at, self._failure = time.monotonic(), None
        except OutageError as error:
            self._failure = str(error)
        finally:
            self._tried_at, self._asking = time.monotonic(), None

    async def _member(self, url: str, name: str) -> Any:
        """Of the JSON object at an address. A redirect is not followed, since it decides whom to trust."""
        provider = f"The sign-in provider at {url}"
        try:
            answer = await request("GET", url, PATIENCE_SECONDS, ca_file=self._ca_file)
        except FAULTS as cause:
            raise OutageError(f"{provider} {_unreached(cause)}") from cause
        except OSError as cause:
            raise OutageError(
                f"`server.oidc.ca_file` holds no certificate that can be read: {cause}."
            ) from cause
        if answer.is_redirect:
            raise OutageError(
                f"{provider} redirects to {answer.headers.get('location', '').partition('?')[0]}. Give its "
                "final address in `server.oidc.issuer` or `jwks_url`, or let hss past its proxy."
            )
        if not answer.is_success:
            raise OutageError(f"{provider} answers with status {answer.status_code}.")
        try:
            return answer.json()[name]
        except (ValueError, LookupError, TypeError) as cause:
            what = "an HTML page" if answer.text.lstrip().startswith("<") else "something else"
            raise OutageError(
                f"{provider} answers with {what} in place of JSON with `{name}`. "
                "Check `server.oidc.issuer` and `jwks_url`, and any proxy in front of it."
            ) from cause


def _unreached(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return f"does not answer within {PATIENCE_SECONDS} s."
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"has a certificate that is not trusted: {cause.verify_message.rstrip('.')}. "
            "If your own authority issued it, name that authority's certificate in `server.oidc.ca_file`."
        )
    return f"does not answer: {str(error) or type(error).__name__}."
