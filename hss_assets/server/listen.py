"""Running the application on its port."""

import socket
from contextlib import suppress

import uvicorn

from hss_assets.errors import OutageError, SettingsError
from hss_assets.server.access import is_loopback
from hss_assets.server.app import build_app
from hss_assets.server.settings import ServerSettings
from hss_assets.settings import Settings

_GRACEFUL_STOP_S = 10


def serve(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM."""
    config = settings.section(ServerSettings)
    if not config.controls_access and not is_loopback(config.host):
        raise SettingsError(
            f"Without access control, hss serves loopback only, not {config.host or 'every address'}. "
            "Set HSS_SERVER_ADMIN_TOKEN, `[server.tokens]` or `[server.oidc]` first."
        )
    options = uvicorn.Config(
        build_app(settings),
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_GRACEFUL_STOP_S,
    )
    with _bind(config.host, config.port) as bound, suppress(KeyboardInterrupt):
        address = config.model_copy(update={"port": bound.getsockname()[1], "public_url": None})
        print(f"Serving {settings.data} at {address.url}", flush=True)
        uvicorn.Server(options).run([bound])


def _bind(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as cause:
        raise OutageError(
            f"hss cannot listen on {host} port {port}: {cause.strerror}. Choose another with --port or "
            "`server.port`."
        ) from cause
