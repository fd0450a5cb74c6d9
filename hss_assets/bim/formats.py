"""The model formats, by suffix: those that are read, and those that are recognised but cannot be."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hss_assets.bim.model import Model


@dataclass(frozen=True)
class Format:
    """Functions are given as "module:name", so that listing a group imports no kernel."""

    reader: str
    """Called as `(path, group folder) -> Model`."""
    recipe: int
    """Raise it when the reader's results change: cached models are then read again."""
    libraries: tuple[str, ...] = ()
    """Distributions whose versions count as the recipe does."""
    companion_finder: str | None = None
    """Called as `(path, group folder) -> the other files that the reader will open`."""
    has_textures: bool = False
    second_reader: str | None = None
    """Tried when `reader` crashes or hangs."""
    local_ids: bool = False
    """Its ids are names such as "Cube", which match another file's only where the footprints do too."""

    def read(self, path: Path, folder: Path) -> "Model":
        return resolve_name(self.reader)(path, folder)

    def companions(self, path: Path, folder: Path) -> list[Path]:
        return list(resolve_name(self.companion_finder)(path, folder)) if self.companion_finder else []


IFC = Format(
    "hss_assets.bim.ifc.reader:read_ifc",
    recipe=5,
    libraries=("ifclite-geom", "ifcopenshell"),
    second_reader="hss_assets.bim.ifc.reader:read_ifc_slowly",
)
# Not TIFF, which beside a model is more often an aerial view or a terrain.
_PHOTOS = (".png", ".jpg", ".jpeg", ".webp", ".avif", ".bmp", ".gif", ".tga", ".dds")
_GLTF = Format(
    "hss_assets.bim.plant.readers:read_gltf",
    recipe=3,
    companion_finder="hss_assets.bim.plant.companions:of_gltf",
    has_textures=True,
    local_ids=True,
)
_OBJ = Format(
    "hss_assets.bim.plant.readers:read_obj",
    recipe=3,
    companion_finder="hss_assets.bim.plant.companions:of_obj",
    has_textures=True,
    local_ids=True,
)
_MDB2 = Format(
    "hss_assets.bim.plant.readers:read_mdb2",
    recipe=1,
    companion_finder="hss_assets.bim.plant.companions:of_mdb2",
)

FORMATS: dict[str, Format] = {
    ".ifc": IFC,
    ".ifczip": IFC,
    ".glb": _GLTF,
    ".gltf": _GLTF,
    ".obj": _OBJ,
    ".mdb2": _MDB2,
}

UNREADABLE: dict[str, str] = {
    ".3dm": "Rhino",
    ".3ds": "3D Studio",
    ".dae": "COLLADA",
    ".dgn": "MicroStation",
    ".dwg": "AutoCAD",
    ".dxf": "AutoCAD",
    ".fbx": "FBX",
    ".ifcjson": "ifcJSON",
    ".ifcx": "IFC 5",
    ".ifcxml": "ifcXML",
    ".iges": "IGES",
    ".igs": "IGES",
    ".nwc": "Navisworks",
    ".nwd": "Navisworks",
    ".nwf": "Navisworks",
    ".pla": "Archicad",
    ".pln": "Archicad",
    ".ply": "PLY point cloud or mesh",
    ".rfa": "Revit",
    ".rvm": "AVEVA",
    ".rvt": "Revit",
    ".skp": "SketchUp",
    ".smc": "Solibri",
    ".step": "STEP",
    ".stl": "STL",
    ".stp": "STEP",
    ".vue": "Smart 3D",
    ".vwx": "Vectorworks",
}
POINT_CLOUDS = (".e57", ".fls", ".las", ".laz", ".pcd", ".pod", ".pts", ".ptx", ".rcp", ".rcs", ".xyz")

BINZ, MDB2 = ".binz", ".mdb2"
"""BINZ has no reader: a group of it goes to its maker's converters."""

ZIP, IDS = ".zip", ".ids"
GATE_RECIPE = 1
"""Raise it when the same models and IDS files give other results."""

PRJ_FILE = "directory.prj"
GROUP_FILE = "group.toml"
# Notepad adds .txt, which Windows then hides.
POSITION_FILES = {f"{name}{added}": name for name in (PRJ_FILE, GROUP_FILE) for added in ("", ".txt")}

_PAPERWORK = (
    ".txt", ".md", ".rst", ".pdf", ".doc", ".docx", ".odt", ".rtf", ".htm", ".html", ".log", ".url", ".lnk",
    ".xls", ".xlsx", ".xlsm", ".ods", ".ppt", ".pptx", ".odp", ".bcf", ".bcfzip", ".eml", ".msg",
    ".lock", ".dwl", ".dwl2", ".ldb", ".laccdb", "/readme", "/license", "/licence",
)  # fmt: skip
_POSITION_ENDINGS = tuple(f"/{name}" for name in POSITION_FILES)


def suffix_of(name: str) -> str:
    return name[name.rfind(".") :].lower()


def matters(name: str) -> bool:
    """Whether a file of a group, by its relative path, is either read or reported. Documents are neither."""
    path = f"/{name}".lower()
    return not path.endswith(_PAPERWORK) or path.endswith(_POSITION_ENDINGS)


def is_kept(name: str) -> bool:
    """Whether a revision keeps the file's content. A point cloud, say, is huge and is never read."""
    return suffix_of(name) not in (*UNREADABLE, *POINT_CLOUDS)


def built_from(files: Mapping[str, str]) -> dict[str, str]:
    """Those of a revision's files that can change what is published."""
    return {
        name: sha for name, sha in files.items() if is_kept(name) and suffix_of(name) not in (IDS, ".csv")
    }


def is_setting(name: str) -> bool:
    """Whether a file says where a group stands or what it must hold, which is not for a sender to say."""
    last = name.rpartition("/")[2].lower()
    return last in POSITION_FILES or suffix_of(last) == IDS


def is_photo(name: str) -> bool:
    return name.lower().endswith(_PHOTOS)


def model_hashes(hashes: Mapping[str, str]) -> list[str]:
    return sorted(digest for file, digest in hashes.items() if suffix_of(file) in (*FORMATS, BINZ))


def at_top(files: Collection[str], name: str) -> str | None:
    """The file of that name at the top of a group's folder, in any letter case."""
    return name if name in files else next((file for file in files if file.lower() == name), None)
