"""Connections to the users' own PostgreSQL databases."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from hss_assets.errors import OutageError


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    database: str
    user: str
    password: str | None = field(repr=False)
    sslmode: str | None = "prefer"

    def __str__(self) -> str:
        return f"postgresql://{self.user}@{self.host}:{self.port}/{self.database}"

    def open(self) -> Any:
        """A connection that notices within a minute when its server is gone, or hangs."""
        import psycopg2

        from hss_assets.storage.postgres_deadlines import PatientConnection

        return psycopg2.connect(
            connection_factory=PatientConnection,
            host=self.host,
            port=self.port,
            dbname=self.database,
            user=self.user,
            password=self.password,
            sslmode=self.sslmode,
            application_name="hss",
            client_encoding="UTF8",
            connect_timeout=10,
            keepalives_idle=30,
            tcp_user_timeout=60_000,
        )

    @contextmanager
    def connect(self) -> Iterator[Any]:
        """Nothing is committed unless the caller does it. Any fault of the database is an outage."""
        import psycopg2

        try:
            with closing(self.open()) as connection:
                yield connection
        except psycopg2.Error as error:
            raise OutageError(f"{self}: {' '.join(str(error).split())}") from error
