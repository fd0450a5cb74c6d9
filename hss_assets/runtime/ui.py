"""What a command asks the UI of a running `hss up`. That is much quicker than loading Dagster."""

import json
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from hss_assets.errors import HssError
from hss_assets.runtime.instance import dagster_home
from hss_assets.settings import Settings
from hss_assets.storage.atomic import write_atomically
from hss_assets.storage.locks import is_held

# The UI has no sign-in.
LOOPBACK = "127.0.0.1"

_TIMEOUT_SECONDS = 5
_SENSORS = """{ repositoriesOrError { ... on RepositoryConnection {
    nodes { sensors { name sensorState { status } } }
} } }"""


@contextmanager
def noting_port(settings: Settings, port: int) -> Iterator[None]:
    write_atomically(_note(settings), json.dumps({socket.gethostname(): port}).encode(), durable=False)
    try:
        yield
    finally:
        _note(settings).unlink(missing_ok=True)


def stopped_sensors(settings: Settings) -> dict[str, str]:
    """What to say of each flow whose sensor is stopped. Nothing unless `hss up` answers on this machine."""
    with suppress(OSError, ValueError, LookupError, TypeError, HTTPException, HssError):
        port = json.loads(_note(settings).read_bytes())[socket.gethostname()]
        # After a kill the note is still there, and the port may be another program's.
        if not is_held(settings.locks / "up.lock"):
            return {}
        with closing(HTTPConnection(LOOPBACK, port, timeout=_TIMEOUT_SECONDS)) as ui:
            ui.request(
                "POST", "/graphql", json.dumps({"query": _SENSORS}), {"Content-Type": "application/json"}
            )
            (repository,) = json.load(ui.getresponse())["data"]["repositoriesOrError"]["nodes"]
        mend = f"start it at http://{LOOPBACK}:{port}/automation, or run `hss sync`"
        return {
            sensor["name"].removesuffix("_sensor"): f"{sensor['name']} is stopped, so nothing runs: {mend}"
            for sensor in repository["sensors"]
            if sensor["sensorState"]["status"] == "STOPPED"
        }
    return {}


def _note(settings: Settings) -> Path:
    return dagster_home(settings) / "ui.json"
