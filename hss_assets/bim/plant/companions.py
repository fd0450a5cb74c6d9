"""The other files that a plant model's reader depends on. A change to one is a change to the model."""

from pathlib import Path

from hss_assets.bim.formats import GROUP_FILE
from hss_assets.bim.plant.gltf_file import GltfFile
from hss_assets.bim.plant.mtl import read_libraries
from hss_assets.bim.plant.references import locate, namesakes

MESH_SUFFIXES = (".glb", ".gltf", ".obj")


def of_gltf(path: Path, folder: Path) -> list[Path]:
    return [*GltfFile(path, folder).external_files(), *_of_any_mesh(path, folder)]


def of_obj(path: Path, folder: Path) -> list[Path]:
    """An OBJ is its own companion, because its name is the name of whatever has none."""
    from hss_assets.bim.plant.obj_text import read_obj_bytes

    return [path, *read_libraries(read_obj_bytes(path), path, folder).files, *_of_any_mesh(path, folder)]


def of_mdb2(path: Path, folder: Path) -> list[Path]:
    return namesakes(path, MESH_SUFFIXES)


def _of_any_mesh(path: Path, folder: Path) -> list[Path]:
    settings = locate(GROUP_FILE, folder / GROUP_FILE, folder)
    return namesakes(path, (".mdb2",)) + ([settings] if settings else [])
