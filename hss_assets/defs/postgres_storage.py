"""Dagster's PostgreSQL storages, on one small pool for each process.

Dagster's own connect anew for every statement, which costs the server a process each time.
"""

import functools
import os
from typing import Any

import sqlalchemy as sa
from dagster_postgres import PostgresEventLogStorage, PostgresRunStorage, PostgresScheduleStorage

from hss_assets.cluster.database import CONNECTION_OPTIONS
from hss_assets.cluster.settings import postgres_url


@functools.cache
def _engine_of(url: str, process: int) -> sa.Engine:
    """By process, since a forked one must neither use nor close its parent's connections."""
    return sa.create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        pool_size=2,
        # Dagster asks for a connection while it holds another, so the pool must never make it wait.
        max_overflow=-1,
        pool_pre_ping=True,
        connect_args={"application_name": "hss runs", **CONNECTION_OPTIONS},
    )


class _Pooled:
    postgres_url: str

    @property
    def _engine(self) -> sa.Engine:
        return _engine_of(self.postgres_url, os.getpid())

    @_engine.setter
    def _engine(self, dagsters_own: sa.Engine) -> None:
        dagsters_own.dispose()

    @classmethod
    def from_config_value(cls: Any, inst_data: Any, config_value: Any) -> Any:
        return cls(postgres_url(config_value["postgres_url"]), inst_data=inst_data)


class Runs(_Pooled, PostgresRunStorage):
    pass


class Events(_Pooled, PostgresEventLogStorage):
    pass


class Ticks(_Pooled, PostgresScheduleStorage):
    pass
