"""What `hss doctor` checks of the server."""

from collections.abc import Iterator
from functools import partial

from hss_assets.errors import OutageError
from hss_assets.operations.maintenance import Check
from hss_assets.operations.settings import OidcSettings, ServerSettings
from hss_assets.settings import Settings


def checks(settings: Settings) -> Iterator[Check]:
    config = settings.section(ServerSettings)
    yield Check("server", partial(_access, settings, config))
    if config.oidc:
        mend = "Check `server.oidc.issuer`, or set `jwks_url`."
        yield Check("server.oidc", partial(_provider, config.oidc), mend)


def _access(settings: Settings, config: ServerSettings) -> str:
    from hss_assets.server.access import refuse_unguarded_host
    from hss_assets.server.app import build_app

    refuse_unguarded_host(config)
    build_app(settings)
    return f"{config.url}, {'with' if config.controls_access else 'without'} access control."


def _provider(config: OidcSettings) -> str:
    import httpx

    from hss_assets.server.callers import jwks_url

    url = jwks_url(config)
    try:
        keys = httpx.get(url, timeout=10).raise_for_status().json()["keys"]
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, TypeError) as cause:
        raise OutageError(f"The sign-in provider gives no signing keys at {url}.") from cause
    return f"{url} has {len(keys)} signing key(s)."
