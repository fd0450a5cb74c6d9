"""A Cygnus agent file as hss settings, with a list of what could not be carried over."""

import json
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError

from hss_assets.errors import InputError
from hss_assets.ngsi.settings import FileLayout, NgsiSettings, PostgresLayout, PostgresSinkSettings
from hss_assets.settings import variable_of

_PROPERTY = re.compile(r"((?:\\.|[^\s=:\\])*)\s*[=:]?\s*(.*)", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u([0-9A-Fa-f]{4})|(.))")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_SOURCE_KEYS = {
    f"handler.{key}": key for key in ("notification_target", "default_service", "default_service_path")
}
_POSTGRES_KEYS = {
    **{key: key for key in PostgresLayout.model_fields},
    **{f"postgresql_{key}": key for key in ("host", "port", "database", "username")},
}
_RULE_FILES = {
    "grouping_rules_conf_file": "grouping_rules.conf",
    "name_mappings_conf_file": "name_mappings.conf",
}
_WIRING = re.compile(r"type|channels?|handler|interceptors(\.[^.]+\.type)?")


@dataclass
class Conversion:
    tables: dict[str, dict[str, Any]] = field(default_factory=lambda: {"ngsi": {}})
    to_do: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def toml(self) -> str:
        return "\n".join(
            f"[{table}]\n"
            + "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items())
            for table, keys in self.tables.items()
        )

    def carry(self, table: str, model: type[BaseModel], key: str, text: str, origin: str) -> None:
        """Take a value over, if the setting accepts it and no earlier one says otherwise."""
        try:
            checked = model.model_validate({key: text})
        except ValidationError as error:
            self.left_out.append(f"{origin} = {text}: {error.errors()[0]['msg']}.")
            return
        value = checked.model_dump(mode="json")[key]
        if self.tables[table].setdefault(key, value) != value:
            self.left_out.append(f"{origin} = {text}: hss has one source, and an earlier one says otherwise.")


def convert_agent(text: str) -> Conversion:
    properties = _read_properties(text)
    parts: dict[tuple[str, str, str], dict[str, str]] = {}
    conversion = Conversion()
    for key, value in properties.items():
        if found := re.fullmatch(r"([^.]+)\.(sources|sinks|channels|sinkgroups)(?:\.([^.]+)\.(.+))?", key):
            if found[3]:
                parts.setdefault((found[1], found[2], found[3]), {})[found[4]] = value
        else:
            conversion.left_out.append(f"{key}: it is no setting of an agent.")
    if not parts:
        raise InputError("it is no Cygnus agent file: no line is like `cygnus-ngsi.sinks.NAME.type = ...`.")

    for (agent, kind, name), keys in parts.items():
        origin = f"{agent}.{kind}.{name}"
        if name not in properties.get(f"{agent}.{kind}", name).split():
            conversion.left_out.append(
                f"{origin}: `{agent}.{kind}` does not list it, so Cygnus did not use it."
            )
        elif kind == "sources":
            _convert_source(conversion, origin, keys)
        elif kind == "sinks":
            _convert_sink(conversion, origin, name, keys)
        else:
            conversion.left_out.append(
                f"{origin}: every sink of hss gets every notification, from one spool."
            )
    return conversion


def _read_properties(text: str) -> dict[str, str]:
    """Java's properties format."""
    properties = {}
    lines = (line.lstrip() for line in text.splitlines())
    for line in lines:
        if not line or line[0] in "#!":
            continue
        while (len(line) - len(line.rstrip("\\"))) % 2:
            line = line[:-1] + next(lines, "")
        if found := _PROPERTY.match(line):
            key, value = (_ESCAPE.sub(_unescaped, part.rstrip()) for part in found.groups())
            properties[_paired(key)] = _paired(value)
    return properties


def _paired(text: str) -> str:
    """Java's escapes are UTF-16 units, two of which may make one character."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescaped(found: re.Match[str]) -> str:
    return chr(int(found[1], 16)) if found[1] else _CONTROLS.get(found[2], found[2])


def _convert_source(conversion: Conversion, origin: str, keys: dict[str, str]) -> None:
    for key, value in keys.items():
        last = key.rpartition(".")[2]
        if key in _SOURCE_KEYS:
            conversion.carry("ngsi", NgsiSettings, _SOURCE_KEYS[key], value, f"{origin}.{key}")
        elif key == "port":
            # A port has the same rules everywhere, and NgsiSettings takes none without `allow_from`.
            conversion.carry("ngsi", PostgresSinkSettings, key, value, f"{origin}.{key}")
        elif last in _RULE_FILES:
            conversion.to_do.append(f"Copy {value} to ngsi/{_RULE_FILES[last]} in the data folder.")
        elif not _WIRING.fullmatch(key):
            conversion.left_out.append(f"{origin}.{key}: hss has no such setting.")
    general = conversion.tables["ngsi"]
    if "port" in general and "allow_from" not in general:
        general |= {"host": "127.0.0.1", "allow_from": ["127.0.0.1"]}
        conversion.to_do.append(
            "If Orion runs elsewhere, set `host` to this machine's address and list Orion's in `allow_from`."
        )


def _convert_sink(conversion: Conversion, origin: str, name: str, keys: dict[str, str]) -> None:
    kind = keys.get("type", "").rpartition(".")[2]
    is_postgres = kind in ("NGSIPostgreSQLSink", "OrionPostgreSQLSink")
    if not is_postgres and kind not in ("NGSIHDFSSink", "OrionHDFSSink"):
        conversion.left_out.append(f"{origin}: hss has no sink like {kind or 'one without a type'}.")
        return
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:45]
    while any(table.endswith(f".{name}") for table in conversion.tables):
        name += "_2"
    table = f"ngsi.{'postgresql' if is_postgres else 'files'}.{name}"
    conversion.tables[table] = {} if is_postgres else {"folder": f"ngsi/{name}"}
    model = PostgresSinkSettings if is_postgres else FileLayout
    known = _POSTGRES_KEYS if is_postgres else {key: key for key in FileLayout.model_fields}
    if not is_postgres:
        conversion.to_do.append(
            f"hss does not write to HDFS. Give [{table}] the `folder` or `s3` that you want."
        )

    for key, value in keys.items():
        if _WIRING.fullmatch(key) or not value:
            continue
        if key in known:
            conversion.carry(table, model, known[key], value, f"{origin}.{key}")
        elif key == "postgresql_password":
            variable = variable_of([table, "password"])
            conversion.to_do.append(f"Set {variable} to {origin}.{key}: secrets stay out of hss.toml.")
        elif key == "postgresql_options":
            for option, setting in parse_qsl(value):
                if option == "sslmode":
                    conversion.carry(table, model, option, setting, f"{origin}.{key}")
                else:
                    conversion.left_out.append(f"{origin}.{key}: hss has no option `{option}`.")
        elif key.startswith("batch_"):
            conversion.left_out.append(f"{origin}.{key}: hss batches by itself, and retries for ever.")
        else:
            conversion.left_out.append(f"{origin}.{key}: hss has no such setting.")
