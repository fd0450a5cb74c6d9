"""`hss sql`."""

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

from hss_assets.cli.arguments import Commands, add_command, require_data_folder
from hss_assets.cli.output import FORMATS, print_rows
from hss_assets.errors import InputError
from hss_assets.flows import all_views
from hss_assets.settings import Settings
from hss_assets.storage.tables.views import connect


def register(commands: Commands) -> None:
    parser = add_command(commands, "sql", "query the tables with DuckDB; SHOW TABLES lists them", _sql)
    parser.add_argument("query", metavar="QUERY")
    parser.add_argument("--format", choices=FORMATS, default="table")


def _sql(options: argparse.Namespace, settings: Settings) -> int:
    import duckdb

    require_data_folder(settings)
    views = all_views(settings)
    if options.query.lower().rstrip("; \n").split() == ["show", "tables"]:
        # DuckDB's own answer would include the snapshots behind the views.
        print_rows(["name"], sorted([v.name] for v in views if not v.name.startswith("_")), options.format)
        return 0
    try:
        with connect(views, options.query) as connection:
            result = connection.execute(options.query)
            if result and result.description:
                print_rows(
                    _distinct([column[0] for column in result.description]), _rows(result), options.format
                )
    except duckdb.Error as error:
        raise InputError(str(error)) from error
    return 0


def _distinct(names: list[str]) -> list[str]:
    """JSON could not tell columns of the same name apart."""
    return [f"{name}_{index + 1}" if name in names[:index] else name for index, name in enumerate(names)]


def _rows(result: Any) -> Iterator[Sequence[Any]]:
    shapes = {
        index for index, column in enumerate(result.description) if str(column[1]).startswith("GEOMETRY")
    }
    while batch := result.fetchmany(10_000):
        if shapes:
            import shapely

            batch = [[shapely.from_wkb(v) if i in shapes else v for i, v in enumerate(row)] for row in batch]
        yield from batch
