"""SQL over the tables: each connection is a DuckDB of its own, in memory, on snapshots."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from hss_assets.storage.tables.delta import Table, empty_table
from hss_assets.storage.tables.quoting import sql_name, sql_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Connection: TypeAlias = "DuckDBPyConnection"


@dataclass(frozen=True)
class View:
    name: str
    sql: str | Callable[[Connection], str]
    """A SELECT over the names in `tables` and `uses`; or a function that writes one, once those are there."""
    tables: Mapping[str, Table] = field(default_factory=dict)
    """By the name that `sql` gives each. Begin it with an underscore: it is not for users."""
    uses: tuple[str, ...] = ()
    """Other views that `sql` reads."""


def connect(views: Iterable[View], query: str | None = None) -> Connection:
    """A connection with the views that `query` names; with all of them if it names none."""
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    by_name = {view.name: view for view in views}
    words = set(re.findall(r"\w+", (query or "").lower()))
    made: set[str] = set()

    def make(view: View) -> None:
        if view.name in made:
            return
        for name in view.uses:
            make(by_name[name])
        for name in view.tables.keys() - made:
            attach(connection, name, view.tables[name])
        made.update(view.tables, [view.name])
        sql = view.sql if isinstance(view.sql, str) else view.sql(connection)
        connection.execute(f"CREATE VIEW {sql_name(view.name)} AS {sql}")

    for name in [name for name in by_name if name in words] or by_name:
        make(by_name[name])
    return connection


def attach(connection: Connection, name: str, table: Table) -> None:
    """Make a snapshot of `table` readable as `name`. A table that was never written is empty."""
    import pyarrow as pa

    snapshot = table.snapshot()
    schema = pa.schema(snapshot.schema().to_arrow()) if snapshot else table.schema
    # A table that an earlier version wrote gains its new columns only with the next write.
    schema = pa.schema([*schema, *(column for column in table.schema if column.name not in schema.names)])
    shape = sql_name(f"_{name}_shape")
    connection.from_arrow(empty_table(schema)).create(shape)
    # The empty table gives the columns their order, and supplies those that no file has.
    sql = f"SELECT * FROM {shape}"
    if snapshot and (files := snapshot.file_uris()):
        types = dict(row[:2] for row in connection.execute(f"DESCRIBE {shape}").fetchall())
        hive = ", ".join(f"{sql_text(column)}: {sql_text(types[column])}" for column in table.partition_by)
        partitions = (
            f"hive_partitioning = true, hive_types = {{{hive}}}" if hive else "hive_partitioning = false"
        )
        paths = ", ".join(sql_text(re.sub(r"[*?\[]", r"[\g<0>]", file)) for file in files)
        sql += f" UNION ALL BY NAME SELECT * FROM read_parquet([{paths}], union_by_name = true, {partitions})"
    # By name, since DuckDB takes any `a=b` folder above the table for one more partition column.
    columns = ", ".join(map(sql_name, schema.names))
    connection.execute(f"CREATE TEMP VIEW {sql_name(name)} AS SELECT {columns} FROM ({sql})")
