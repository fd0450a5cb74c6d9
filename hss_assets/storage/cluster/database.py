"""Connections to the cluster's database, which belongs to one data folder and the folder to it.

Each names the other. So a process without the setting, with another database, or on a volume that
is not mounted is refused: its locks would exclude nobody.
"""

import os
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hss_assets.errors import OutageError, SettingsError
from hss_assets.settings import Settings
from hss_assets.storage import flocks
from hss_assets.storage.cluster.settings import DATABASE_VARIABLE, ClusterSettings, place_of, postgres_url
from hss_assets.storage.json_store import read_versioned, write_versioned

FORMAT = 1
MARK = "kept/cluster.json"

# When the network fails, a client must give up well before the server hands its locks to another.
CLIENT_PATIENCE_SECONDS = 10
SERVER_PATIENCE_SECONDS = 30
_OPTIONS = {
    "connect_timeout": CLIENT_PATIENCE_SECONDS,
    "keepalives": 1,
    "keepalives_idle": 2,
    "keepalives_interval": 2,
    "keepalives_count": CLIENT_PATIENCE_SECONDS // 2 - 1,
    "tcp_user_timeout": CLIENT_PATIENCE_SECONDS * 1000,
}
_SESSION = f"""
SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
    ('tcp_keepalives_idle', '5'), ('tcp_keepalives_interval', '5'),
    ('tcp_keepalives_count', '{SERVER_PATIENCE_SECONDS // 5 - 1}'),
    ('tcp_user_timeout', '{SERVER_PATIENCE_SECONDS}s'), ('idle_session_timeout', '0')
) AS ours (name, wanted) USING (name)
"""
_MEND_MARK = (
    'Restore it from a back-up, or write it anew as {"format": 1, "id": "ID", "database": "HOST/NAME"}, '
    "with the ID that `SELECT id FROM hss_data_folder` gives in the cluster's database."
)


@dataclass(frozen=True)
class Mark:
    id: str
    database: str
    """Where it was when the two were paired."""


def connection_options() -> dict[str, Any]:
    """For `psycopg2.connect`, where every statement is small."""
    from hss_assets.storage.postgres_deadlines import BriskConnection

    return {**_OPTIONS, "connection_factory": BriskConnection}


def database_url(var: Path | str) -> str | None:
    """From this process's environment, since whoever takes a lock has only its path."""
    if text := os.environ.get(DATABASE_VARIABLE):
        try:
            return postgres_url(text)
        except ValueError as error:
            raise SettingsError(f"{error}.") from None
    if os.path.exists(f"{var}/{MARK}") and (mark := read_mark(Path(var))):
        raise SettingsError(
            f"{Path(var).parent} keeps its locks and catalogue in PostgreSQL, at "
            f"{mark.database}. Set {DATABASE_VARIABLE} for this command too."
        )
    return None


def check_database(settings: Settings) -> None:
    """Raise unless the database, if there is one, answers and belongs to this data folder."""
    settings.section(ClusterSettings)
    if url := database_url(settings.var):
        connect(url, settings.var).close()


def connect(url: str, var: Path) -> Any:
    """The first connection of all pairs the database with the folder."""
    import psycopg2

    with as_outage(url):
        connection = psycopg2.connect(url, application_name="hss locks", **connection_options())
        try:
            connection.autocommit = True
            ask(connection, _SESSION)
            mark = read_mark(var)
            if not mark or _folder_of(connection) != (mark.id, True):
                _pair(connection, url, var)
        except BaseException:
            connection.close()
            raise
    return connection


def ask(connection: Any, query: str, *values: object) -> Any:
    """The first row, if there is one."""
    with closing(connection.cursor()) as cursor:
        cursor.execute(query, values)
        return cursor.fetchone() if cursor.description else None


@contextmanager
def as_outage(url: str) -> Iterator[None]:
    import psycopg2

    try:
        yield
    except psycopg2.Error as error:
        cause = str(error).strip().splitlines()[0]
        raise OutageError(f"PostgreSQL at {place_of(url)} cannot be used: {cause}") from None


def read_mark(var: Path) -> Mark | None:
    """None unless the folder is paired with a database."""
    return read_versioned(Mark, var / MARK, FORMAT, _MEND_MARK)


def _folder_of(connection: Any) -> tuple[str, bool] | None:
    exists = ask(connection, "SELECT to_regclass('hss_data_folder')")[0]
    return exists and ask(connection, "SELECT id, paired FROM hss_data_folder")


def _pair(connection: Any, url: str, var: Path) -> None:
    """In steps that can be taken again after a kill."""
    ask(connection, "SELECT pg_advisory_lock(0)")
    mark, (folder, paired) = read_mark(var), _folder_of(connection) or (None, False)
    if mark and mark.id != folder:
        raise SettingsError(
            f"{var.parent} belongs to a database that was at {mark.database}, and {place_of(url)} is not "
            f"that one. Mend {DATABASE_VARIABLE}, or restore the database. To go on with an empty one, "
            f"stop hss on every machine and remove {var / MARK}."
        )
    if paired and not mark:
        raise SettingsError(
            f"The database {place_of(url)} belongs to another data folder than {var.parent}. Mount the "
            "shared volume there, or give this folder a database of its own."
        )
    if not mark:
        _retire_file_locks(var)
        folder = uuid.uuid4().hex
        ask(
            connection,
            "CREATE TABLE IF NOT EXISTS hss_data_folder (id text, paired boolean);"
            "DELETE FROM hss_data_folder; INSERT INTO hss_data_folder VALUES (%s, false)",
            folder,
        )
        write_versioned(var / MARK, FORMAT, asdict(Mark(folder, place_of(url))))
    ask(connection, "UPDATE hss_data_folder SET paired = true; SELECT pg_advisory_unlock(0)")


def _retire_file_locks(var: Path) -> None:
    files = list((var / "locks").rglob("*.lock"))
    if any(map(flocks.is_held, files)):
        raise SettingsError(f"hss is at work on {var.parent} without {DATABASE_VARIABLE}. Stop it first.")
    for file in files:
        file.unlink(missing_ok=True)
