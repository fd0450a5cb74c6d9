"""`hss up`, which runs Dagster's UI, daemon and code server and the hss server; and `hss worker`."""

import argparse
import errno
import socket
from dataclasses import replace

from hss_assets.cli.arguments import Commands, add_command, require_data_folder, warn_of_loose_files
from hss_assets.errors import InputError, SettingsError
from hss_assets.flows import SECTIONS
from hss_assets.operations.outage_watch import watching_for_outages
from hss_assets.operations.settings import ServerSettings
from hss_assets.runtime.services import run_services
from hss_assets.runtime.ui import LOOPBACK
from hss_assets.settings import Settings
from hss_assets.storage.cluster.broker import check_broker
from hss_assets.storage.cluster.database import check_database
from hss_assets.storage.cluster.settings import BROKER_VARIABLE, DATABASE_VARIABLE, ClusterSettings
from hss_assets.storage.locks import claim

_DAGSTER_PORT = 3000


def register(commands: Commands) -> None:
    parser = add_command(commands, "up", "watch the data folder and serve the results, until stopped", _up)
    parser.add_argument("--port", type=port, help="the server's port (default: the `server.port` setting)")
    parser.add_argument(
        "--dagster-port",
        type=port,
        help=f"the Dagster UI's port (default: HSS_DAGSTER_PORT, else {_DAGSTER_PORT} or any free one)",
    )
    parser = add_command(commands, "worker", "carry out the runs of an `hss up`, until stopped", _work)
    parser.add_argument(
        "--runs", type=count, metavar="N", help="how many at once (default: half of `workers`, at least 2)"
    )


def port(text: str) -> int:
    if not 0 < int(text) < 65536:
        raise ValueError(text)
    return int(text)


def _up(options: argparse.Namespace, settings: Settings) -> int:
    require_data_folder(settings)
    warn_of_loose_files(settings)
    overrides = {"HSS_SERVER_PORT": str(options.port)} if options.port else {}
    settings = replace(settings, environment={**settings.environment, **overrides})
    for section in SECTIONS:
        settings.section(section)
    server = settings.section(ServerSettings)
    with watching_for_outages(settings), claim(settings.locks / "up.lock") as alone:
        if not alone:
            raise InputError(f"`hss up` is already running on {settings.data}.")
        if not _is_free(server.host, server.port):
            raise InputError(f"Port {server.port} is in use. Choose another with --port or `server.port`.")
        ui_port = _ui_port(options.dagster_port or _named_ui_port(settings))
        check_broker(settings)

        def announce() -> None:
            print(f"Data folder  {settings.data}")
            print(f"Server       {server.url}")
            print(f"Dagster UI   http://{LOOPBACK}:{ui_port}")
            print("Stop with Ctrl-C.", flush=True)

        return run_services(settings, ui_port, announce)


def _named_ui_port(settings: Settings) -> int | None:
    text = settings.environment.get("HSS_DAGSTER_PORT")
    try:
        return port(text) if text else None
    except ValueError:
        raise InputError(f"HSS_DAGSTER_PORT must be a number from 1 to 65535, not {text}.") from None


def _ui_port(wanted: int | None) -> int:
    if _is_free(LOOPBACK, wanted or _DAGSTER_PORT):
        return wanted or _DAGSTER_PORT
    if wanted:
        raise InputError(f"Port {wanted} is in use. Choose another with --dagster-port.")
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def _is_free(host: str, port: int) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return False
        raise
    return True


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _work(options: argparse.Namespace, settings: Settings) -> int:
    require_data_folder(settings)
    if not settings.section(ClusterSettings).broker_url:
        raise SettingsError(
            f"A worker needs {DATABASE_VARIABLE} and {BROKER_VARIABLE}, as `hss up` has them."
        )
    check_broker(settings)
    check_database(settings)

    from hss_assets.runtime.worker import work

    return work(settings, options.runs or max(2, settings.workers // 2))
