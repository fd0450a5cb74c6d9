"""`hss up`: the Dagster UI, the Dagster daemon, their code server, and the hss server."""

import argparse
import errno
import json
import shutil
import socket
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from hss_assets.cli.arguments import Commands, add_command, require_data_folder, warn_of_loose_files
from hss_assets.cli.supervisor import Service, Supervisor
from hss_assets.cluster.broker import check_broker
from hss_assets.defs.home import dagster_home, open_instance, write_config
from hss_assets.errors import InputError
from hss_assets.files.locks import claim
from hss_assets.flows import SECTIONS
from hss_assets.operations.database_watch import watching_database
from hss_assets.server.settings import ServerSettings
from hss_assets.settings import Settings

# The UI has no sign-in.
_LOOPBACK = "127.0.0.1"
_DAGSTER_PORT = 3000
_TEMPORARY_PREFIX = "hss-"
_IMPORT_ROOT = Path(__file__).resolve().parents[2]


def register(commands: Commands) -> None:
    parser = add_command(commands, "up", "watch the data folder and serve the results, until stopped", _up)
    parser.add_argument("--port", type=port, help="the server's port (default: the `server.port` setting)")
    parser.add_argument(
        "--dagster-port",
        type=port,
        help=f"the Dagster UI's port (default: HSS_DAGSTER_PORT, else {_DAGSTER_PORT} or any free one)",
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
    with (
        watching_database(settings),
        claim(settings.locks / "up.lock") as alone,
        tempfile.TemporaryDirectory(prefix=_TEMPORARY_PREFIX) as folder,
    ):
        if not alone:
            raise InputError(f"`hss up` is already running on {settings.data}.")
        _remove_last_temporary_folder(settings)
        if not _is_free(server.host, server.port):
            raise InputError(f"Port {server.port} is in use. Choose another with --port or `server.port`.")
        ui_port = _ui_port(options.dagster_port or _named_ui_port(settings))
        check_broker(settings)
        write_config(settings)
        _clear_abandoned_runs(settings)
        environment = {
            **settings.environment,
            "HSS_DATA": str(settings.data),
            "HSS_DAGSTER_PORT": str(ui_port),
            "DAGSTER_HOME": str(dagster_home(settings)),
            # So that what a killed process leaves there goes with the folder.
            "TMPDIR": folder,
        }

        def announce() -> None:
            print(f"Data folder  {settings.data}")
            print(f"Server       {server.url}")
            print(f"Dagster UI   http://{_LOOPBACK}:{ui_port}")
            print("Stop with Ctrl-C.", flush=True)

        return Supervisor(_services(settings, Path(folder), server, ui_port), environment).run(announce)


def _services(settings: Settings, folder: Path, server: ServerSettings, ui_port: int) -> list[Service]:
    """One code server for the UI and the daemon, on a socket in a folder that only this user can open."""
    code = str(folder / "code")
    # Dagster reads this again and again, and systems clear old files out of the temporary folder.
    workspace = _workspace(settings)
    workspace.write_text(
        json.dumps({"load_from": [{"grpc_server": {"socket": code, "location_name": "hss"}}]})
    )
    python = [sys.executable, "-P", "-m"]
    client = [*python, "hss_assets.defs.code_client"]
    daemon = [*client, "dagster._daemon.cli"]
    quiet = ["--log-level", "warning"]
    load = ["-w", str(workspace), *quiet]
    grpc = [
        "--socket",
        code,
        "-m",
        "hss_assets.definitions",
        "-d",
        str(_IMPORT_ROOT),
        "--location-name",
        "hss",
    ]
    host = {"0.0.0.0": _LOOPBACK, "::": "::1"}.get(server.host, server.host)
    clear = partial(_clear_abandoned_runs, settings)
    return [
        Service("the server", [*python, "hss_assets", "serve"], lambda: _accepts(host, server.port)),
        Service(
            "the code server",
            [*python, "hss_assets.defs.code_server", "api", "grpc", *grpc, *quiet],
            Path(code).exists,
            on_restart=clear,
        ),
        Service("the Dagster daemon", [*daemon, "run", *load], after="the code server", on_restart=clear),
        Service(
            "the Dagster UI",
            [
                *client,
                "dagster_webserver.cli",
                "-h",
                _LOOPBACK,
                "-p",
                str(ui_port),
                *load,
                "--dagster-log-level",
                "warning",
            ],
            lambda: _accepts(_LOOPBACK, ui_port),
            after="the code server",
        ),
    ]


def _workspace(settings: Settings) -> Path:
    return dagster_home(settings) / "workspace.yaml"


def _remove_last_temporary_folder(settings: Settings) -> None:
    """It is still there after a kill. One whose socket answers serves a copy of this data folder."""
    with suppress(OSError, ValueError, LookupError), socket.socket(socket.AF_UNIX) as probe:
        code = Path(json.loads(_workspace(settings).read_bytes())["load_from"][0]["grpc_server"]["socket"])
        folder = code.parent
        is_ours = folder.parent == Path(tempfile.gettempdir()) and folder.name.startswith(_TEMPORARY_PREFIX)
        if is_ours and probe.connect_ex(str(code)):
            shutil.rmtree(folder)


def _clear_abandoned_runs(settings: Settings) -> None:
    from hss_assets.defs.history import fail_abandoned_runs

    with open_instance(settings) as instance:
        fail_abandoned_runs(instance, settings)


def _named_ui_port(settings: Settings) -> int | None:
    text = settings.environment.get("HSS_DAGSTER_PORT")
    try:
        return port(text) if text else None
    except ValueError:
        raise InputError(f"HSS_DAGSTER_PORT must be a number from 1 to 65535, not {text}.") from None


def _ui_port(wanted: int | None) -> int:
    if _is_free(_LOOPBACK, wanted or _DAGSTER_PORT):
        return wanted or _DAGSTER_PORT
    if wanted:
        raise InputError(f"Port {wanted} is in use. Choose another with --dagster-port.")
    with socket.create_server((_LOOPBACK, 0)) as probe:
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


def _accepts(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True
