"""Running the application on its port."""

from contextlib import suppress

import uvicorn

from hss_assets.operations.settings import ServerSettings
from hss_assets.server.access import refuse_unguarded_host
from hss_assets.server.app import build_app
from hss_assets.server.sockets import bind
from hss_assets.settings import Settings

_GRACEFUL_STOP_S = 10


def serve(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM."""
    config = settings.section(ServerSettings)
    refuse_unguarded_host(config)
    options = uvicorn.Config(
        build_app(settings),
        access_log=False,
        log_level="warning",
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_GRACEFUL_STOP_S,
    )
    mend = "Choose another with --port or `server.port`."
    with bind(config.host, config.port, mend) as bound, suppress(KeyboardInterrupt):
        address = config.model_copy(update={"port": bound.getsockname()[1], "public_url": None})
        print(f"Serving {settings.data} at {address.url}", flush=True)
        uvicorn.Server(options).run([bound])
