"""Who is calling: API tokens, and bearer tokens from an OpenID Connect provider."""

import hashlib
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import SecretStr

from hss_assets.errors import HssError, SettingsError
from hss_assets.operations.settings import MIN_TOKEN_LENGTH, OidcSettings, ServerSettings
from hss_assets.settings import Settings, variable_of

ADMIN = "hss-admin"
READER = "hss-reader"
WRITER = "hss-writer"
GROUP_ROLE = "hss-group:"
"""With a group's name after it, the role that limits a sender to that group."""

_SIGNATURES = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA"]
_CLOCK_SKEW_S = 30
_REMEMBERED_TOKENS = 10_000
# How long a token whose signing key was revoked may still pass.
_REMEMBER_S = 60


class InvalidToken(HssError):
    """The token is unknown, expired or meant for someone else."""


@dataclass(frozen=True)
class Caller:
    name: str
    roles: frozenset[str]
    unrestricted: bool = False

    @property
    def may_do_all(self) -> bool:
        return self.unrestricted or ADMIN in self.roles

    @cached_property
    def groups(self) -> frozenset[str] | None:
        """Those that it is limited to, if it is."""
        named = frozenset(role.removeprefix(GROUP_ROLE) for role in self.roles if role.startswith(GROUP_ROLE))
        return named if named and not self.may_do_all else None

    def has_any(self, roles: Iterable[str]) -> bool:
        """Any one role grants access, and the administrator's grants all."""
        return self.may_do_all or not self.roles.isdisjoint(roles)


ANYONE = Caller("anyone", frozenset(), unrestricted=True)


class Authenticator:
    def __init__(self, settings: Settings) -> None:
        config = settings.section(ServerSettings)
        self._provider = _Provider(settings, config.oidc) if config.oidc else None
        self._verified: dict[bytes, tuple[Caller, float]] = {}
        # Keyed by digest, so the time that a look-up takes says nothing about a secret.
        self._api_tokens: dict[bytes, Caller] = {}
        if config.admin_token:
            self._add("admin_token", config.admin_token, [ADMIN])
        for name, token in config.tokens.items():
            if token.groups and ADMIN in token.roles:
                raise SettingsError(f"`server.tokens.{name}` has `groups` and {ADMIN}. Remove either.")
            roles = [*token.roles, *(GROUP_ROLE + group for group in token.groups or ())]
            self._add(f"tokens.{name}.secret", token.secret, roles)

    def _add(self, key: str, secret: SecretStr | None, roles: Iterable[str]) -> None:
        variable = variable_of([ServerSettings.table, key])
        text = secret.get_secret_value().strip() if secret else ""
        if len(text) < MIN_TOKEN_LENGTH:
            raise SettingsError(
                f"Set {variable} to a token of at least {MIN_TOKEN_LENGTH} characters, "
                "such as the output of `openssl rand -hex 32`."
            )
        if _digest(text) in self._api_tokens:
            raise SettingsError(f"{variable} is the same as another token. Give each its own.")
        self._api_tokens[_digest(text)] = Caller(key.removesuffix(".secret"), frozenset(roles))

    async def identify(self, token: str) -> Caller:
        digest = _digest(token)
        if caller := self._api_tokens.get(digest):
            return caller
        if self._provider is None:
            raise InvalidToken("The token is not known.")
        known = self._verified.get(digest)
        if known is None or known[1] <= time.time():
            known = await self._provider.verify(token)
            if len(self._verified) >= _REMEMBERED_TOKENS:
                self._verified.clear()
            self._verified[digest] = known
        return known[0]


class _Provider:
    def __init__(self, settings: Settings, config: OidcSettings) -> None:
        from hss_assets.server.signing_keys import SigningKeys

        self._config = config
        self._issuer = config.issuer.rstrip("/")
        self._keys = SigningKeys(settings, config)

    async def verify(self, token: str) -> tuple[Caller, float]:
        """The caller, and until when the answer may be remembered."""
        import jwt

        try:
            key = await self._keys.named(jwt.get_unverified_header(token).get("kid"))
            if key is None:
                raise InvalidToken("The token is not valid: the provider has no such signing key.")
            claims = jwt.decode(
                token,
                key,
                algorithms=_SIGNATURES,
                issuer=[self._issuer, self._issuer + "/"],
                leeway=_CLOCK_SKEW_S,
                options={"require": ["exp", "iss"], "verify_aud": False},
            )
        except jwt.PyJWTError as cause:
            raise InvalidToken(f"The token is not valid: {cause}.") from cause
        client = self._config.client_id
        # Keycloak names the client that asked for a token in `azp`, and leaves it out of `aud`.
        if client not in [claims.get("azp"), *_texts(claims.get("aud"))]:
            raise InvalidToken(f"The token was not issued for the client {client}.")
        roles = _texts(_at(claims, "realm_access", "roles"))
        roles += _texts(_at(claims, "resource_access", client, "roles"))
        name = claims.get("preferred_username") or claims.get("sub") or client
        return Caller(str(name), frozenset(roles)), min(float(claims["exp"]), time.time() + _REMEMBER_S)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _at(claims: Any, *path: str) -> Any:
    for key in path:
        claims = claims.get(key) if isinstance(claims, dict) else None
    return claims


def _texts(claim: Any) -> list[str]:
    return [item for item in (claim if isinstance(claim, list) else [claim]) if isinstance(item, str)]
