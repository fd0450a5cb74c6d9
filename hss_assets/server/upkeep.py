"""What `hss doctor` checks of the server."""

from collections.abc import Iterator
from functools import partial

from hss_assets.errors import OutageError, SettingsError
from hss_assets.operations.upkeep import Check
from hss_assets.server.settings import OidcSettings, ServerSettings
from hss_assets.settings import Settings


def checks(settings: Settings) -> Iterator[Check]:
    config = settings.section(ServerSettings)
    yield Check("server", partial(_access, settings, config))
    if config.oidc:
        mend = "Check `server.oidc.issuer`, or set `jwks_url`."
        yield Check("server.oidc", partial(_provider, config.oidc), mend)


def _access(settings: Settings, config: ServerSettings) -> str:
    from hss_assets.server.access import is_loopback
    from hss_assets.server.app import build_app

    if not config.controls_access and not is_loopback(config.host):
        raise SettingsError(
            f"It would not start on {config.host} without access control. "
            "Set HSS_SERVER_ADMIN_TOKEN, `[server.tokens]` or `[server.oidc]`."
        )
    build_app(settings)
    return f"{config.url}, {'with' if config.controls_access else 'without'} access control."


def _provider(config: OidcSettings) -> str:
    import httpx

    url = config.jwks_url or f"{config.issuer.rstrip('/')}/.well-known/openid-configuration"
    try:
        if not config.jwks_url:
            url = httpx.get(url, timeout=10).raise_for_status().json()["jwks_uri"]
        keys = httpx.get(url, timeout=10).raise_for_status().json()["keys"]
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, TypeError) as cause:
        raise OutageError(f"The sign-in provider gives no signing keys at {url}.") from cause
    return f"{url} has {len(keys)} signing key(s)."
