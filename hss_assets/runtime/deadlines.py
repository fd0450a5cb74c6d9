"""Deadlines for Dagster's own connections to the cluster's database, to which it gives none."""

import os
from functools import cache
from typing import Any

from hss_assets.storage.cluster.database import CLIENT_PATIENCE_SECONDS
from hss_assets.storage.cluster.settings import DATABASE_VARIABLE, postgres_url


def limit_dagsters_waits() -> None:
    """Other databases, such as those of a team's own assets, are left alone."""
    if url := os.environ.get(DATABASE_VARIABLE):
        _limit(postgres_url(url))


@cache
def _limit(url: str) -> None:
    from sqlalchemy import Engine, event, make_url

    from hss_assets.storage.postgres_deadlines import PatientConnection

    cluster = make_url(url)

    @event.listens_for(Engine, "do_connect")
    def limit(dialect: Any, record: Any, arguments: Any, options: dict[str, Any]) -> None:
        place = options.get("host"), options.get("dbname")
        if dialect.driver == "psycopg2" and place == (cluster.host, cluster.database):
            options.setdefault("connection_factory", PatientConnection)
            options.setdefault("connect_timeout", CLIENT_PATIENCE_SECONDS)
