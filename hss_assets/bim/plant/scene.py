"""What the glTF and OBJ parsers return: a tree of named nodes, and the meshes that hang on them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from hss_assets.bim.notices import Notice
from hss_assets.bim.plant.settings import Axes
from hss_assets.tiles.meshes import Meshes


@dataclass(frozen=True, slots=True)
class Node:
    name: str | None
    parent: int = -1
    """An earlier node, or -1."""
    extras: list[tuple[str, str | None]] = field(default_factory=list)


@dataclass(frozen=True)
class Scene:
    nodes: list[Node]
    meshes: Meshes
    """In the file's own axes and unit. Its features are the rows of `nodes`."""
    axes: Axes
    """What the file, or its format, says of them."""
    notices: list[Notice]


def flatten_extras(value: Any, name: str = "") -> Iterator[tuple[str, str | None]]:
    """Free JSON as names and texts. Nested objects give dotted names, and lists stay JSON."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from flatten_extras(inner, f"{name}.{key}" if name else key)
    elif value is None or isinstance(value, str):
        if name or value:
            yield name or "extras", value
    else:
        yield name or "extras", orjson.dumps(value).decode()
