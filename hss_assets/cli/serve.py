"""`hss serve`."""

import argparse
from dataclasses import replace

from hss_assets.cli.arguments import Commands, add_command
from hss_assets.settings import Settings


def register(commands: Commands) -> None:
    parser = add_command(commands, "serve", "serve the viewer, tiles, WFS and APIs, without Dagster", _serve)
    parser.add_argument("--host", help="the address to listen on (default: server.host, else 127.0.0.1)")
    parser.add_argument("--port", type=int, help="the port (default: server.port, else 8000)")


def _serve(options: argparse.Namespace, settings: Settings) -> int:
    from hss_assets.server.listen import serve

    flags = {"HSS_SERVER_HOST": options.host, "HSS_SERVER_PORT": options.port}
    given = {name: str(value) for name, value in flags.items() if value is not None}
    serve(replace(settings, environment={**settings.environment, **given}))
    return 0
