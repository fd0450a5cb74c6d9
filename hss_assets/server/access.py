"""Access control. Every route belongs to a router made by `guarded_router`.

    ingest = guarded_router("notify", WRITER, max_body_size=8 << 20)

    @ingest.post("/notify")
    async def notify(request: Request) -> Response: ...

The gate is passed before the request's body is read.
"""

import ipaddress
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, ClassVar
from urllib.parse import urlsplit

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.routing import APIRoute

from hss_assets.errors import HssError, OutageError, SettingsError, is_bad_input
from hss_assets.operations.settings import ServerSettings
from hss_assets.server.bodies import limited
from hss_assets.server.callers import ADMIN, ANYONE, READER, WRITER, Authenticator, Caller, InvalidToken
from hss_assets.settings import Settings

__all__ = [
    "ADMIN",
    "PER_GROUP",
    "PER_PUBLICATION",
    "PUBLIC",
    "READER",
    "WRITER",
    "caller_of",
    "guarded_router",
]

PUBLIC = "none"
"""In place of a role: the route needs no token."""
PER_PUBLICATION = "a role of the Publication"
"""In place of a role: any valid token passes the gate, and the route asks `caller_of(request).has_any`."""
PER_GROUP = "a right to the group"
"""In place of a role: any valid token passes the gate, and the route asks `deliveries/rights.py`."""

_SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_CHALLENGE = {"WWW-Authenticate": 'Bearer realm="hss"'}

Refusal = Callable[[Request, HTTPException], Response]


@dataclass(frozen=True)
class Gate:
    group: str
    role: str
    read_only: bool


class GuardedRoute(APIRoute):
    gate: ClassVar[Gate]


def guarded_router(
    group: str,
    role: str,
    *,
    read_only: bool = False,
    refusal: Refusal | None = None,
    max_body_size: int = 1 << 20,
    **options: Any,
) -> APIRouter:
    """A router whose routes need `role`, unless `group` is listed in `server.open_groups`.

    `read_only` says that even a POST changes nothing. `refusal` puts every error into the
    error format of another protocol. Other options go to `APIRouter`.
    """

    class Route(GuardedRoute):
        gate = Gate(group, role, read_only)

        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handler = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                try:
                    request.scope["hss.caller"] = await request.app.state.policy.admit(request, self.gate)
                    response = await handler(limited(request, max_body_size))
                    if request.method == "GET" and "cache-control" not in response.headers:
                        # Going back, a browser shows what it has stored, though the caller has signed out.
                        response.headers["Cache-Control"] = "no-store"
                    return response
                except (HTTPException, HssError) as error:
                    if refusal is None:
                        raise
                    return refusal(request, as_http_error(error))

            return guarded

    options.setdefault("tags", [group])
    return APIRouter(route_class=Route, **options)


def as_http_error(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, OutageError):
        return HTTPException(503, str(error), {"Retry-After": "5"})
    return HTTPException(400 if is_bad_input(error) else 500, str(error))


def caller_of(request: Request) -> Caller:
    return request.scope["hss.caller"]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refuse_unguarded_host(config: ServerSettings) -> None:
    if not config.controls_access and not is_loopback(config.host):
        raise SettingsError(
            f"Without access control, hss serves loopback only, not {config.host or 'every address'}. "
            "Set HSS_SERVER_ADMIN_TOKEN, `[server.tokens]` or `[server.oidc]` first."
        )


class Policy:
    """Decides who passes a gate."""

    def __init__(self, settings: Settings) -> None:
        config = settings.section(ServerSettings)
        self._authenticator = Authenticator(settings) if config.controls_access else None
        self._open_groups = frozenset(config.open_groups)
        self._public_host = urlsplit(config.public_url).netloc.lower() if config.public_url else None
        self._last_local_host: str | None = None

    async def admit(self, request: Request, gate: Gate) -> Caller:
        headers = request.headers
        if self._authenticator is None:
            self._refuse_foreign_host(headers.get("host", "localhost"))
        elif gate.role != PUBLIC and gate.group not in self._open_groups:
            return await self._identify(self._authenticator, request, gate)
        if not gate.read_only and request.method not in _SAFE_METHODS:
            self._refuse_foreign_origin(request)
        return ANYONE

    async def _identify(self, authenticator: Authenticator, request: Request, gate: Gate) -> Caller:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            # X-Auth-Token is the header that FIWARE clients send.
            token = request.headers.get("x-auth-token", "")
        if not token:
            raise HTTPException(401, "Send a token: `Authorization: Bearer <token>`.", _CHALLENGE)
        try:
            caller = await authenticator.identify(token.strip())
        except InvalidToken as cause:
            raise HTTPException(401, str(cause), _CHALLENGE) from cause
        if gate.role in (PER_PUBLICATION, PER_GROUP):
            return caller
        if caller.groups is not None:
            raise HTTPException(403, "This token is limited to its groups.")
        if not caller.has_any([gate.role]):
            raise HTTPException(403, f"This needs the role {gate.role}.")
        return caller

    def _refuse_foreign_host(self, host: str) -> None:
        """A page can point its own name at 127.0.0.1, and would then count as the same origin."""
        if host == self._last_local_host:
            return
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not is_loopback(name) and host.lower() != self._public_host:
            raise HTTPException(
                403, "Without access control, hss answers only as localhost or at `server.public_url`."
            )
        self._last_local_host = host

    def _refuse_foreign_origin(self, request: Request) -> None:
        origin = request.headers.get("origin")
        own = (request.headers.get("host", "").lower(), self._public_host)
        if origin is not None and origin.lower().partition("://")[2] not in own:
            raise HTTPException(403, "A page from another origin cannot write here without a token.")
