"""Names and texts as they stand in SQL, for DuckDB, Delta Lake and SQLite alike."""


def sql_text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def sql_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
