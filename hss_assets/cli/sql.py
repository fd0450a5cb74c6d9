"""`hss sql`."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from hss_assets.cli.arguments import Commands, add_command, require_data_folder
from hss_assets.cli.output import FORMATS, print_rows
from hss_assets.errors import InputError
from hss_assets.flows import all_views
from hss_assets.settings import Settings
from hss_assets.storage.atomic import replacing
from hss_assets.storage.tables.quoting import sql_text
from hss_assets.storage.tables.views import connect

_BINARY = ("xlsx", "parquet")


def register(commands: Commands) -> None:
    parser = add_command(commands, "sql", "query the tables with DuckDB; SHOW TABLES lists them", _sql)
    parser.add_argument("query", metavar="QUERY")
    parser.add_argument(
        "--format", choices=(*FORMATS, *_BINARY), help="by default a table, or what FILE ends in"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="a .xlsx, .parquet, .csv or .json file to write"
    )


def _sql(options: argparse.Namespace, settings: Settings) -> int:
    import duckdb

    require_data_folder(settings)
    views, query, form = all_views(settings), options.query, _format_of(options)
    if query.lower().rstrip("; \n").split() == ["show", "tables"]:
        # DuckDB's own answer would include the snapshots behind the views.
        names = sorted(sql_text(view.name) for view in views if not view.name.startswith("_"))
        views, query = [], f"SELECT unnest([{', '.join(names)}]) AS name"
    try:
        with connect(views, query) as connection:
            if form == "parquet":
                with replacing(options.output) as hidden:
                    _write_parquet(connection.sql(query), hidden)
            elif (result := connection.execute(query)) and result.description:
                columns = _distinct([column[0] for column in result.description])
                if options.output:
                    with replacing(options.output) as hidden:
                        _write(columns, _rows(result), hidden, form)
                else:
                    print_rows(columns, _rows(result), form)
    except duckdb.Error as error:
        raise InputError(str(error)) from error
    return 0


def _format_of(options: argparse.Namespace) -> str:
    if options.output is None:
        if options.format in _BINARY:
            raise InputError(f"Name the file to write, as in `-o rows.{options.format}`.")
        return options.format or "table"
    form = options.format or options.output.suffix.lower().removeprefix(".")
    if form not in (*FORMATS, *_BINARY):
        raise InputError(f"Let {options.output} end in .xlsx, .parquet, .csv or .json, or give --format.")
    return form


def _write_parquet(relation: Any, file: Path) -> None:
    if relation is None:
        raise InputError("That statement gives no rows to write.")
    relation.write_parquet(str(file), compression="zstd")


def _write(columns: list[str], rows: Iterator[Sequence[Any]], file: Path, form: str) -> None:
    if form == "xlsx":
        from hss_assets.storage.tables.workbook import write_workbook

        write_workbook(file, columns, rows)
    else:
        with file.open("w", encoding="utf-8", newline="") as stream, redirect_stdout(stream):
            print_rows(columns, rows, form)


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
