"""The default catalogue's file, for those who cannot wait for SQLAlchemy to load."""

import sqlite3
from contextlib import closing
from pathlib import Path

from hss_assets.settings import Settings
from hss_assets.storage.cluster.database import read_mark


def catalogue_file(settings: Settings) -> Path:
    return settings.kept / "catalogue.sqlite"


def catalogue_identity(settings: Settings) -> str | None:
    """A value that differs once the catalogue was lost, even if another archive has since made a new one."""
    if mark := read_mark(settings.var):
        # The cluster's database cannot be exchanged for another without this changing.
        return mark.id
    try:
        with closing(sqlite3.connect(f"{catalogue_file(settings).as_uri()}?mode=ro", uri=True)) as connection:
            return connection.execute("SELECT max(identity) FROM hss_catalogue").fetchone()[0]
    except sqlite3.Error:
        return None
