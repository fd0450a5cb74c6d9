"""Writes docs/reference.md from the code. `make docs` runs it, and a test fails while the page is stale.

A command's text is its `help`, a setting's its docstring or `description`, a route's its docstring, and a
check's its description. What has no place in the code is in the tables below.
"""

import argparse
import ast
import inspect
import json
import tempfile
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from dagster import ScheduleDefinition
from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from hss_assets import flows
from hss_assets.city.countries import KNOWN
from hss_assets.city.features.labels import attributes
from hss_assets.cli import c2t_options
from hss_assets.cli.main import build_parser
from hss_assets.definitions import build_definitions
from hss_assets.reconcile.asset_graph import GRAPH
from hss_assets.server.access import PUBLIC
from hss_assets.server.app import build_app, gates
from hss_assets.settings import General, Settings, load_settings, variable_of
from hss_assets.storage.tables.views import connect

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"

TEXT = """\
# Reference

This page lists hss's public interface, which [keeps working from release to release](contributing.md#two-promises). `make docs` writes it from the code.

[Commands](#commands), [c2t](#c2t), [settings](#settings), [routes](#routes), [assets](#assets), [views](#views), [city data](#city-data), [stores](#stores).

## Commands

Results go to standard output, and logs to standard error. An error exits with 1, and a mistake in the command line with 2.

{commands}

## c2t

Its flags take one dash or two, and `-v` is short for `-version`. It also reads [variables](city.md#c2t).

{c2t}

## Settings

Settings go in `hss.toml` in the data folder, and all are optional. A relative path starts at the data folder, and an unknown key is an error.

A variable overrides any key. Its name is `HSS_` and the key's path in capitals, such as `HSS_BIM_INBOX`, and a list is written `a,b`. Secrets come from variables alone, so the secret `password` in `publish.tiles.sftp` is `HSS_PUBLISH_TILES_SFTP_PASSWORD`.

`hss up` notices an edit by itself. It needs a restart for `workers`, `[server]`, `[cluster]`, the publishing stores, and how `[ngsi]` receives.

{settings}

## Routes

The roles apply once [access control](server.md#access-control) is on. The running server describes each route at `/docs` and `/openapi.json`.

{routes}

## Assets

The first part of an asset's key is its flow, and each flow has a sensor such as `bim_sensor`.

{assets}

A failed check is a warning, and does not fail its run.

{checks}

## Views

Query these with [`hss sql`](concepts.md#querying). What the input does not settle is null.

{views}

## City data

These countries are known, with the EPSG code in which each is stored: {countries}.

A building's attributes are read under these keys, whatever their case, accents and punctuation. They count at the top level and in a general set such as `properties`, and the first with a usable value wins.

{attributes}

## Stores

Each store under `var/` records the version of its format.

{stores}
"""  # noqa: E501

ROUTE_GROUPS = {
    "viewer": "These are the pages and their files:",
    "catalogue": "These read [the catalogue](server.md#catalogue):",
    "catalogue-admin": "These manage it:",
}
"""The groups whose routes are too alike for a row each."""

PARTITIONS = {
    "bim": "group",
    "city_dataset": "dataset",
    **dict.fromkeys(("city", "city_features", "city_links", "city_archive", "city_postgis"), "country"),
    "publish": "archive",
    "publish_clearing": "`old tiles`",
    "ngsi": "FIWARE service",
    "ngsi_sinks": "sink",
    "measurements": "collector",
    "measurements_usage": "month",
    "site": "`site`",
    "energy": "year",
    "energy_heat": "country",
    "energy_report": "year",
}

VIEWS = {
    "[Models](model-data.md)": {
        "elements": "drawn element",
        "element_properties": "property of one",
        "objects": "element, drawn or not",
        "object_properties": "property of an object, room or storey",
        "spaces": "room or other space",
        "storeys": "storey of each file",
        "quantities": "IFC object",
        "material_quantities": "object and material",
        "system_members": "member of a system, circuit or zone",
        "connections": "pair of connected ports, from source to sink",
    },
    "[Deliveries](deliveries.md)": {
        "revisions": "revision of a group",
        "element_changes": "element that a revision changed",
        "space_changes": "room that it changed",
        "requirement_results": "specification and element, as last checked",
        "global_id_aliases": "former GlobalId",
    },
    "[City models](city.md) and [their features](city-features.md)": {
        "buildings": "imported building",
        "building_parts": "part, where 0 is the building itself",
        "building_faces": "polygon",
        "dataset_attribution": "dataset",
        "building_features": "measured building and level of detail",
        "building_solids": "measured part",
        "surfaces": "exposed piece of a face",
        "building_links": "link to PyLovo",
    },
    "[Measurements](measurements.md)": {
        "measurements": "reading; its measures and supplemental values follow",
        "measurement_values": "reading and measure",
        "meters": "meter record",
        "rejected_rows": "bad line",
        "location_levels": "part of a location",
        "series": "series",
        "usage_hourly": "series and UTC hour",
        "usage_daily": "series and UTC day",
        "usage_totals": "carrier, direction and UTC hour",
        "measures_hourly": "series, measure and UTC hour",
        "measures_daily": "series, measure and UTC day",
    },
    "[Linked meters](viewer.md#linking-meters)": {
        "meter_links": "link",
        "building_energy": "city building, UTC month and carrier",
        "room_energy": "room, month and carrier",
        "storey_energy": "storey, month and carrier",
        "system_energy": "system, month and carrier",
    },
    "[Energy](energy.md)": {
        "site_buildings": "listed or metered building",
        "meter_shares": "meter and building",
        "building_years": "building, year and carrier",
        "building_months": "building, month and carrier",
        "site_years": "year, carrier and direction",
        "meter_years": "meter, year and carrier",
        "unusual_days": "meter's unusual day",
        "energy_notes": "note in a report",
        "tabula_types": "row of a TABULA table",
        "heat_demand": "building and variant",
        "refurbishments": "typed building",
    },
    "[Notifications](ngsi.md#the-history)": {"ngsi_history": "notified attribute"},
}
"""What one row of each view is."""


def page() -> str:
    with tempfile.TemporaryDirectory() as folder:
        settings = load_settings(folder, {})
        assets, checks = _assets(settings)
        return TEXT.format(
            commands=_table(("command", "option", "meaning"), _commands(build_parser())),
            c2t=_table(("flag", "meaning"), _options(c2t_options.build_parser(), spellings=1)),
            settings=_settings(),
            routes=_routes(settings),
            assets=assets,
            checks=checks,
            views=_views(settings),
            countries=", ".join(f"{name} {srid}" for name, (_, srid) in KNOWN.items()),
            attributes=_attributes(),
            stores=_stores(),
        )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("|".join(["", *(cell.replace("|", r"\|") for cell in line), ""]) for line in lines)


def _spans(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _sentence(text: str) -> str:
    text = " ".join(text.split())
    return text and text[0].upper() + text[1:] + "." * (text[-1] != ".")


def _commands(parser: argparse.ArgumentParser) -> Iterator[tuple[str, str, str]]:
    inner = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if parser.description:
        words = [
            f"[{action.metavar}]" if action.nargs == "?" else str(action.metavar)
            for action in parser._actions
            if not action.option_strings
        ]
        yield f"`{' '.join([parser.prog, *words])}`", "", parser.description
        yield from (("", *option) for option in _options(parser))
    for action in inner:
        for command in action.choices.values():
            yield from _commands(command)


def _options(parser: argparse.ArgumentParser, spellings: int = 2) -> Iterator[tuple[str, str]]:
    for action in parser._actions:
        if action.option_strings and action.dest != "help":
            value = "|".join(action.choices or ()) or action.metavar or action.dest.upper()
            usage = ", ".join(action.option_strings[:spellings]) + f" {value}" * (action.nargs != 0)
            yield f"`{usage}`", _sentence(action.help or "") + " Required." * action.required


def _mentioned(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _mentioned(argument)


@cache
def _docstrings(model: type) -> dict[str, str]:
    """Read here, since pydantic would read the source at each command's start."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(field.target): str(after.value.value)
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign)
        if isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
    }


Place = tuple[str, ...]


def _fields(model: type[BaseModel], place: Place) -> Iterator[tuple[type[BaseModel], str, Place]]:
    """Each key, with the class that declares it and the table that it is in."""
    for name, field in model.model_fields.items():
        owner = next(base for base in model.__mro__ if name in inspect.get_annotations(base))
        kinds = list(_mentioned(field.annotation))
        inner = next((k for k in kinds if type(k) is type(BaseModel)), None)
        if not inner or _meaning(owner, name):
            yield owner, name, place
        if inner:
            named = ["<name>"] * (typing.get_origin(field.annotation) is dict)
            yield from _fields(inner, (*place, name, *named))


def _meaning(owner: type[BaseModel], name: str) -> str:
    field = owner.model_fields[name]
    text = field.description or _docstrings(owner).get(name, "")
    literals = [kind for kind in _mentioned(field.annotation) if typing.get_origin(kind) is Literal]
    choices = [choice for kind in literals for choice in typing.get_args(kind) if choice != field.default]
    if any(f'"{choice}"' not in text for choice in choices):
        text += f" It may {'also ' * bool(field.default)}be {' or '.join(_spans(choices).rsplit(', ', 1))}."
    return " ".join(text.split())


def _default(field: FieldInfo, path: Place, is_shared: bool) -> str:
    if SecretStr in _mentioned(field.annotation):
        variable = variable_of(path).replace("__NAME_", "_<NAME>")
        return f"secret `{f'HSS_…_{path[-1].upper()}' if is_shared else variable}`"
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, (), ""):
        return ""
    return f"`{json.dumps(field.default, default=str)}`"


def _settings() -> str:
    """A key that several tables have is listed once."""
    places: dict[tuple[type[BaseModel], str], list[Place]] = defaultdict(list)
    models: dict[type[BaseModel], Place] = {General: ()}
    models.update((section, (section.table,)) for section in flows.SECTIONS)
    for model, place in models.items():
        for owner, name, table in _fields(model, place):
            places[owner, name].append(table)
    sections: dict[str, dict[str, list[tuple[str, ...]]]] = defaultdict(lambda: defaultdict(list))
    for (owner, name), tables in places.items():
        field, is_shared = owner.model_fields[name], len(tables) > 1
        path = (*tables[0], field.alias or name)
        heading = f"### `[{tables[0][0]}]`" if tables[0] else ""
        if len({table[:1] for table in tables}) > 1:
            heading = "### S3 buckets"
        if is_shared or "<name>" in path:
            lead, key = f"In {_spans('.'.join(table) for table in tables)}:", path[-1]
        else:
            lead, key = "", ".".join(path[1:] or path)
        sections[heading][lead].append((f"`{key}`", _default(field, path, is_shared), _meaning(owner, name)))
    parts = []
    for heading in sorted(sections, key=lambda heading: "S3" in heading):
        parts.append(heading)
        for lead in sorted(sections[heading], key=bool):
            parts += [lead, _table(("key", "default", "meaning"), sections[heading][lead])]
    return "\n\n".join(filter(None, parts))


def _routes(settings: Settings) -> str:
    app = build_app(settings)
    operations = app.openapi()["paths"]
    groups: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for route, gate in gates(app):
        if route.include_in_schema or gate.group in ROUTE_GROUPS:
            groups[gate.group, gate.role].append(route)
    rows, alike = [], []
    for (group, role), routes in groups.items():
        role = f"`{role}`" if role.startswith("hss-") else "no role" if role == PUBLIC else role
        if group in ROUTE_GROUPS:
            paths = _spans(dict.fromkeys(route.path_format.removesuffix("/{item_id}") for route in routes))
            alike.append(f"The group `{group}` needs {role}. {ROUTE_GROUPS[group]} {paths}.")
            continue
        rows.append((f"**Group `{group}`**", f"**Needs {role}.**"))
        for route in routes:
            (method,) = route.methods
            parameters = operations[route.path_format][method.lower()].get("parameters", [])
            query = "&".join(parameter["name"] for parameter in parameters if parameter["in"] == "query")
            text = _sentence(route.description or route.summary)
            rows.append((f"`{method} {route.path_format}{query and '?'}{query}`", text))
    return "\n\n".join([_table(("route", "what it gives or does"), rows), *alike])


def _assets(settings: Settings) -> tuple[str, str]:
    definitions = build_definitions(settings)
    graph = definitions.resolve_asset_graph()
    nodes = {key.to_user_string(): graph.get(key) for key in graph.get_all_asset_keys()}
    jobs = [(f"`{job}`", PARTITIONS[job], _spans(assets)) for job, assets in GRAPH.items()]
    for schedule in definitions.schedules or ():
        assert isinstance(schedule, ScheduleDefinition)
        jobs.append((f"`{schedule.job_name}`", "", f"None; `{schedule.name}` starts it."))
    checks: dict[tuple[str, str], list[str]] = defaultdict(list)
    for asset in (asset for assets in GRAPH.values() for asset in assets):
        for key in sorted(nodes[asset].check_keys):
            checks[key.name, graph.get_check_spec(key).description or ""].append(asset)
    rows = [(_spans(assets), f"`{name}`", text) for (name, text), assets in checks.items()]
    return _table(("job", "partition", "assets"), jobs), _table(("asset", "check", "passes when"), rows)


def _views(settings: Settings) -> str:
    views = flows.all_views(settings)
    described = {name for group in VIEWS.values() for name in group}
    if odd := described ^ {view.name for view in views if not view.name.startswith("_")}:
        raise KeyError(f"VIEWS in {__file__} does not agree with the code about {sorted(odd)}")
    parts = []
    first_with: dict[str, str] = {}
    with connect(views) as connection:
        for heading, group in VIEWS.items():
            rows = []
            for name, row in group.items():
                columns = _spans(connection.table(name).columns)
                first = first_with.setdefault(columns, name)
                rows.append((f"`{name}`", row, columns if first == name else f"As `{first}`"))
            parts += [f"{heading}:", _table(("view", "one row for each", "columns"), rows)]
    return "\n\n".join(parts)


def _attributes() -> str:
    keys = {
        "Year": attributes.YEAR_KEYS,
        "Storeys": attributes.STOREY_KEYS,
        "Use": attributes.FUNCTION_KEYS,
        "Use, if those give none": attributes.KIND_KEYS,
    }
    return _table(("what", "keys"), ((what, _spans(names)) for what, names in keys.items()))


def _stores() -> str:
    places = defaultdict(set)
    for store in flows.all_stores():
        folders = Path(store.pattern).parts
        is_exact = store.format > 1 and "*" not in store.pattern
        places[store.format].add(store.pattern if is_exact else "/".join(folders[:2]).removesuffix("/*"))
    return _table(("format", "stores"), ((str(n), _spans(sorted(places[n]))) for n in sorted(places)))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
