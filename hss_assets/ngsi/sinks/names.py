"""Cygnus's names for schemas, tables and files."""

import re

from hss_assets.errors import InputError
from hss_assets.ngsi.rules.routing import Route
from hss_assets.ngsi.settings import Layout, PostgresLayout

POSTGRES_NAME_BYTES = 63
_FILE_NAME_BYTES = 255
_FILE_PATH_BYTES = 800
_JOINER = "xffff"
_UNSAFE_IN_TABLES = "[^a-z0-9_]"
_UNSAFE_IN_FILES = r"[=/\\\x00-\x1f]"


class Refused(InputError):
    """A sink cannot hold an entity. It stays among the raw notifications, and is reported."""


def plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9.-]", "_", name)


def encoded(name: str, unsafe: str) -> str:
    def escape(found: re.Match[str]) -> str:
        if found[0] in "x=":
            return "xx" if found[0] == "x" else _JOINER
        return "x" + found[0].encode("utf-16-be").hex("x", 2)

    return re.sub(rf"x(?=[0-9A-Fa-f]{{4}})|{unsafe}", escape, name)


def table_name(layout: PostgresLayout, route: Route, attribute: str) -> tuple[str, str]:
    """The schema and the table. PostgreSQL's are always in lower case."""
    parts = _entity_parts(layout, route, attribute)
    has_path = layout.data_model != "dm-by-fixed-entity-type"
    if layout.enable_encoding:
        unsafe = "[^A-Za-z0-9_]" if layout.data_model == "dm-by-entity-type" else _UNSAFE_IN_TABLES
        schema = encoded(route.service, _UNSAFE_IN_TABLES)
        table = _JOINER.join(encoded(p, unsafe) for p in [route.service_path] * has_path + parts)
    else:
        path = route.service_path.removeprefix("/")
        schema = plain(route.service)
        table = plain("_".join([path] * (has_path and bool(path)) + parts))
    if not table and layout.data_model == "dm-by-service-path":
        raise Refused(
            f"{schema}: dm-by-service-path has no table for the path / unless enable_encoding is on"
        )
    for name in (schema, table):
        if not 0 < len(name) <= POSTGRES_NAME_BYTES:
            raise Refused(
                f"{schema}.{table[:200]}: PostgreSQL's names have 1 to {POSTGRES_NAME_BYTES} characters"
            )
    if re.fullmatch("pg_.*|information_schema", schema, re.IGNORECASE):
        raise Refused(f"{schema}: PostgreSQL keeps that schema name for itself")
    # Cygnus does not quote its names, and `default` is a reserved word.
    return layout.default_schema if schema.lower() == "default" else schema.lower(), table.lower()


def file_name(layout: Layout, route: Route, attribute: str, *suffixes: str) -> str:
    """`<service>/<path>/<name>/<name>.txt`, where the path's slashes make folders."""

    def spell(name: str) -> str:
        return encoded(name, _UNSAFE_IN_FILES) if layout.enable_encoding else plain(name)

    has_path = layout.data_model != "dm-by-fixed-entity-type"
    folders = [
        spell(route.service),
        *(spell(step) for step in route.service_path.split("/") if step and has_path),
    ]
    if parts := [*_entity_parts(layout, route, attribute), *suffixes]:
        folders.append((_JOINER if layout.enable_encoding else "_").join(map(spell, parts)))
    # Names keep their dots, and a folder must neither climb out nor take the name of a file.
    folders = [re.sub(r"(?i)^\.(?=\.?$)|\.(?=txt$)", "_", folder) for folder in folders]
    name = "/".join([*folders, f"{folders[-1]}.txt"])
    name = name.lower() if layout.enable_lowercase else name
    sizes = [len(step) for step in name.encode().split(b"/")]
    if not all(0 < size <= _FILE_NAME_BYTES for size in sizes) or sum(sizes) + len(sizes) > _FILE_PATH_BYTES:
        raise Refused(
            f"{name[:200]}: a name has 1 to {_FILE_NAME_BYTES} bytes, a path up to {_FILE_PATH_BYTES}"
        )
    return name


def _entity_parts(layout: Layout, route: Route, attribute: str) -> list[str]:
    return {
        "dm-by-service-path": [],
        "dm-by-entity": [*route.name_parts],
        "dm-by-entity-type": [route.name_parts[-1]],
        "dm-by-fixed-entity-type": [route.name_parts[-1]],
        "dm-by-attribute": [*route.name_parts, attribute],
    }[layout.data_model]
