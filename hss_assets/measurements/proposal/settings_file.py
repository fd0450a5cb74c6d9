"""Proposed settings as TOML, and their writing into `hss.toml`, whose comments and layout stay."""

import shutil
from collections.abc import Mapping
from typing import Any

import tomlkit

from hss_assets.settings import SETTINGS_FILE, Settings
from hss_assets.storage.atomic import replacing
from hss_assets.text import read_text


def as_toml(name: str, proposed: Mapping[str, Any]) -> str:
    return _with("", name, proposed)


def write_settings(settings: Settings, name: str, proposed: Mapping[str, Any]) -> None:
    file = (settings.data / SETTINGS_FILE).resolve()
    text = _with(read_text(file) if file.exists() else "", name, proposed)
    with replacing(file) as hidden:
        hidden.write_text(text, encoding="utf-8")
        if file.exists():
            shutil.copymode(file, hidden)


def _with(text: str, name: str, proposed: Mapping[str, Any]) -> str:
    document = tomlkit.parse(text)
    table: Any = document
    for key in ("measurements", "collectors", name):
        if key not in table:
            is_inline = isinstance(table, tomlkit.items.InlineTable)
            table[key] = tomlkit.inline_table() if is_inline else tomlkit.table(is_super_table=key != name)
        table = table[key]
    for key, value in proposed.items():
        item = _inline(value)
        table[key] = item.multiline(True) if key == "values" and len(value) > 1 else item
    return tomlkit.dumps(document)


def _inline(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(inner) for key, inner in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return value
