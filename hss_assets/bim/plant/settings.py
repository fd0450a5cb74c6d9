"""The `[converters]` table of `hss.toml`, and the `[gltf]` and `[obj]` tables of `group.toml`."""

import re
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from hss_assets.settings import Group, Section

PLACEHOLDER = re.compile(r"\{([A-Za-z_]+)\}")
_PLACEHOLDERS = ("inputs", "folder", "prj", "output")
METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048, "us-ft": 1200 / 3937}


class Axes(Group):
    """How to read a format's coordinates, where the exporter did not follow the format's custom."""

    up_axis: Literal["y", "z"] | None = None
    unit: Literal["m", "cm", "mm", "in", "ft", "us-ft"] | None = None

    @field_validator("up_axis", "unit", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value


class ConverterSettings(Section):
    """The programs that convert BINZ groups, each as a list of arguments."""

    table: ClassVar[str] = "converters"

    binz: tuple[str, ...] = Field((), description="Turns a group's .binz files into a tileset.")
    mdb2: tuple[str, ...] = Field((), description="Turns its .mdb2 files into a GeoPackage.")
    timeout_seconds: float = Field(6 * 3600, gt=0, description="How long one converter may run.")

    @field_validator("binz", "mdb2")
    @classmethod
    def _check_placeholders(cls, template: tuple[str, ...]) -> tuple[str, ...]:
        used = {name for argument in template for name in PLACEHOLDER.findall(argument)}
        if unknown := sorted(used - set(_PLACEHOLDERS)):
            known = ", ".join(f"{{{name}}}" for name in _PLACEHOLDERS)
            raise ValueError(f"{{{unknown[0]}}} is no placeholder; use {known}")
        if template and PLACEHOLDER.search(template[0]):
            raise ValueError("the first item is the program alone, and each argument an item of its own")
        if template and not ("output" in used and used & {"inputs", "folder"}):
            raise ValueError("the arguments must hold {output}, and {inputs} or {folder}")
        return template
