"""The processes of `hss up`: Dagster's code server, daemon and UI, and the hss server."""

import json
import shutil
import socket
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from hss_assets.operations.settings import ServerSettings
from hss_assets.runtime import dagster_program
from hss_assets.runtime.instance import LOCATION, dagster_home, dagster_variables, open_instance, write_config
from hss_assets.runtime.supervisor import Service, Supervisor
from hss_assets.runtime.ui import LOOPBACK, noting_port
from hss_assets.settings import Settings

_TEMPORARY_PREFIX = "hss-"
_IMPORT_ROOT = Path(__file__).resolve().parents[2]
_CODE_SERVER = "the code server"


def run_services(settings: Settings, ui_port: int, on_ready: Callable[[], None]) -> int:
    """Returns once they are stopped."""
    _remove_last_temporary_folder(settings)
    write_config(settings)
    _clear_abandoned_runs(settings)
    with tempfile.TemporaryDirectory(prefix=_TEMPORARY_PREFIX) as folder, noting_port(settings, ui_port):
        environment = {
            **settings.environment,
            **dagster_variables(settings),
            "HSS_DAGSTER_PORT": str(ui_port),
            # So that what a killed process leaves there goes with the folder.
            "TMPDIR": folder,
        }
        return Supervisor(_services(settings, Path(folder), ui_port), environment).run(on_ready)


def _services(settings: Settings, folder: Path, ui_port: int) -> list[Service]:
    """One code server for the UI and the daemon, on a socket in a folder that only this user can open."""
    code = str(folder / "code")
    # Dagster reads this again and again, and systems clear old files out of the temporary folder.
    workspace = _workspace(settings)
    workspace.write_text(
        json.dumps({"load_from": [{"grpc_server": {"socket": code, "location_name": LOCATION}}]})
    )
    python = [sys.executable, "-P", "-m"]
    quiet = ["--log-level", "warning"]
    load = ["-w", str(workspace), *quiet]
    module = ["-m", "hss_assets.definitions", "-d", str(_IMPORT_ROOT), "--location-name", LOCATION]
    address = ["-h", LOOPBACK, "-p", str(ui_port)]
    server = settings.section(ServerSettings)
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(server.host, server.host)
    dagster = [*python, dagster_program.__name__]
    clear = partial(_clear_abandoned_runs, settings)
    return [
        Service("the server", [*python, "hss_assets", "serve"], partial(_accepts, host, server.port)),
        Service(
            _CODE_SERVER,
            [*python, "dagster", "api", "grpc", "--socket", code, *module, *quiet],
            Path(code).exists,
            on_restart=clear,
            # The thread that clears finished runs does not survive a full disk. Without it, each later run
            # would keep its pipes open, until none could start.
            fatal_line="Exception in thread grpc-server-",
        ),
        Service(
            "the Dagster daemon",
            [*dagster, _script("dagster-daemon"), "run", *load, "--log-format", "json"],
            after=_CODE_SERVER,
            on_restart=clear,
            reword=_daemons_news,
        ),
        Service(
            "the Dagster UI",
            [*dagster, _script("dagster-webserver"), *address, *load, "--dagster-log-level", "warning"],
            partial(_accepts, LOOPBACK, ui_port),
            after=_CODE_SERVER,
        ),
    ]


def _script(name: str) -> str:
    """This environment's own, which need not be on the PATH."""
    return shutil.which(name, path=sysconfig.get_path("scripts")) or name


def _daemons_news(line: str) -> str:
    """A sensor prints what it cannot go on with. The daemon would bury that in two tracebacks."""
    try:
        record = json.loads(line)
        text = " ".join([record["event"], *map(str, record.get("exc_info") or ())])
    except (ValueError, LookupError, TypeError):
        return line
    is_told = record.get("logger") == "dagster.daemon.SensorDaemon" and ".Failure: " in text
    return "" if is_told else f"{text}\n"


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
    """Whatever launches runs has died, so one that has not begun by now never will."""
    # Imported here, so that `hss --help` does not wait for Dagster.
    from hss_assets.runtime.runs import fail_dead_runs

    with open_instance(settings) as instance:
        fail_dead_runs(instance, LOCATION, settings, patience_seconds=0)


def _accepts(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True
