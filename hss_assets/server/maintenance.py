"""What `hss doctor` checks of the server."""

import asyncio
from collections.abc import Iterator
from functools import partial

from hss_assets.operations.maintenance import Check
from hss_assets.operations.settings import OidcSettings, ServerSettings
from hss_assets.settings import Settings


def checks(settings: Settings) -> Iterator[Check]:
    config = settings.section(ServerSettings)
    yield Check("server", partial(_access, settings, config))
    if config.oidc:
        mend = "Check `server.oidc.issuer`, or set `jwks_url`."
        yield Check("server.oidc", partial(_provider, settings, config.oidc), mend)


def _access(settings: Settings, config: ServerSettings) -> str:
    from hss_assets.server.access import refuse_unguarded_host
    from hss_assets.server.app import build_app

    refuse_unguarded_host(config)
    build_app(settings)
    return f"{config.url}, {'with' if config.controls_access else 'without'} access control."


def _provider(settings: Settings, config: OidcSettings) -> str:
    from hss_assets.server.signing_keys import SigningKeys

    url, keys = asyncio.run(SigningKeys(settings, config).fetch())
    return f"{url} has {len(keys)} signing key(s)."
