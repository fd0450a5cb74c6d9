"""`hss sql`."""

import argparse
from collections.abc import Iterator
from typing import Any

from hss_assets.cli.arguments import Commands, add_command, require_data_folder
from hss_assets.cli.output import FORMATS, print_rows
from hss_assets.errors import InputError
from hss_assets.flows import all_views
from hss_assets.lake.table import sql_name
from hss_assets.lake.views import connect
from hss_assets.settings import Settings


def register(commands: Commands) -> None:
    parser = add_command(commands, "sql", "query the tables with DuckDB; SHOW TABLES lists them", _sql)
    parser.add_argument("query", metavar="QUERY")
    parser.add_argument("--format", choices=FORMATS, default="table")


def _sql(options: argparse.Namespace, settings: Settings) -> int:
    import duckdb

    require_data_folder(settings)
    try:
        with connect(all_views(settings), options.query) as connection:
            relation = connection.sql(options.query)
            if relation is not None:
                readable = _with_geometry_as_text(relation)
                print_rows(readable.columns, _rows(readable), options.format)
    except duckdb.Error as error:
        raise InputError(str(error)) from error
    return 0


def _with_geometry_as_text(relation: Any) -> Any:
    """The projection also numbers columns of the same name, which JSON could not tell apart."""
    columns = [
        f"#{i}::VARCHAR" if str(kind).startswith("GEOMETRY") else f"#{i}"
        for i, kind in enumerate(relation.types, 1)
    ]
    names: list[str] = []
    for name in relation.columns:
        names.append(name if name not in names else f"{name}_{len(names) + 1}")
    if names == relation.columns and not any(column.endswith("VARCHAR") for column in columns):
        return relation
    return relation.project(", ".join(f"{c} AS {sql_name(n)}" for c, n in zip(columns, names, strict=True)))


def _rows(relation: Any) -> Iterator[tuple[Any, ...]]:
    while batch := relation.fetchmany(10_000):
        yield from batch
