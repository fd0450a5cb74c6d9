"""The material libraries of an OBJ file."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hss_assets.bim.plant.references import OutsideGroup, locate
from hss_assets.errors import InputError
from hss_assets.text import read_text

_LIBRARY = re.compile(rb"mtllib[ \t]+([^\r\n]+)")
_OPTION = re.compile(r"-(?:([ost]|mm)((?:\s+[-+]?[\d.]+(?:e[-+]?\d+)?(?=\s)){1,3})|(\w+)\s+(\S+))\s+")


@dataclass
class Material:
    colour: list[float] | None = None
    opacity: float | None = None
    transparency: float = 0.0
    image_name: str | None = None
    image: Path | None = None
    clamped: bool = False
    uv_scale: list[float] = field(default_factory=lambda: [1.0, 1.0])
    uv_offset: list[float] = field(default_factory=lambda: [0.0, 0.0])

    @property
    def alpha(self) -> float:
        # Exporters disagree on which way `Tr` runs. Those that write 1 mean opaque, not invisible.
        return self.opacity if self.opacity is not None else (1 - self.transparency or 1)


@dataclass(frozen=True)
class Libraries:
    materials: dict[str, Material]
    files: list[Path]
    """The libraries and their images."""
    missing: list[str]


def read_libraries(obj: bytes, path: Path, folder: Path) -> Libraries:
    libraries = Libraries({}, [], [])
    statements = [
        match[1].decode(errors="replace").strip()
        for match in _LIBRARY.finditer(obj)
        if not obj[max(match.start() - 2, 0) : match.start()].strip().endswith(b"#")
    ]
    for statement in dict.fromkeys(statements):
        # A space may be part of one name, or stand between two.
        for name in re.split(r"(?<=\.mtl)\s+", statement.replace('"', ""), flags=re.IGNORECASE):
            if library := _find(name, path, folder):
                libraries.materials.update(_read_library(library, folder))
                libraries.files.append(library)
            else:
                libraries.missing.append(name)
    libraries.files.extend(material.image for material in libraries.materials.values() if material.image)
    return libraries


def _find(name: str, referrer: Path, folder: Path) -> Path | None:
    """Exporters write paths of their own machines, so a file of that name beside the referrer will do."""
    for reference in (name, re.split(r"[\\/]", name)[-1]):
        with suppress(OutsideGroup):
            if found := locate(reference, referrer, folder):
                return found
    return None


def _read_library(path: Path, folder: Path) -> dict[str, Material]:
    materials: dict[str, Material] = {}
    material = Material()
    for number, line in enumerate(read_text(path, "replace").splitlines(), 1):
        keyword, rest = [*line.strip().split(None, 1), "", ""][:2]
        values = rest.partition("#")[0].replace(",", ".").replace("-halo", "").split()
        try:
            match keyword.lower():
                case "newmtl":
                    material = materials[rest] = Material()
                case "kd" if values[0] not in ("spectral", "xyz"):
                    material.colour = [float(value) for value in (values * 3)[:3]]
                case "d":
                    material.opacity = float(values[0])
                case "tr":
                    material.transparency = float(values[0])
                case "map_kd" if rest:
                    material.image_name = _take_options(material, rest).strip('"')
                    material.image = _find(material.image_name, path, folder)
        except (ValueError, IndexError) as cause:
            raise InputError(f"Line {number} of {path.name} lacks a number: {line.strip()[:80]}") from cause
    return materials


def _take_options(material: Material, statement: str) -> str:
    while option := _OPTION.match(statement):
        if option[1] in ("s", "o"):
            numbers = [float(value) for value in option[2].split()][:2]
            (material.uv_scale if option[1] == "s" else material.uv_offset)[: len(numbers)] = numbers
        material.clamped |= (option[3], option[4]) == ("clamp", "on")
        statement = statement[option.end() :]
    return statement
