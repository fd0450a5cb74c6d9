"""The readers that `formats.py` lists for glTF, GLB, OBJ and MDB2."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import ValidationError

from hss_assets.bim.formats import GROUP_FILE
from hss_assets.bim.model import ELEMENTS, PROPERTIES, Model
from hss_assets.bim.notices import Notice
from hss_assets.bim.plant.companions import MESH_SUFFIXES
from hss_assets.bim.plant.elements import Rows, rows_of
from hss_assets.bim.plant.gltf import parse_gltf
from hss_assets.bim.plant.mdb2 import Labels, read_labels
from hss_assets.bim.plant.obj import parse_obj
from hss_assets.bim.plant.references import locate, namesakes
from hss_assets.bim.plant.scene import Scene
from hss_assets.bim.plant.settings import METRES_PER_UNIT, Axes
from hss_assets.errors import InputError
from hss_assets.settings import describe_mistakes, read_toml
from hss_assets.tiles.meshes import Meshes

_Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
# No site is higher than this above the sea, and no structure taller than the second.
_HIGHEST_GROUND_M, _TALLEST_M = 9000, 1000
# Buildings and plants are mostly wider than tall. Below this height a model may be one wall or machine.
_BUILDING_M, _CLEARLY_MORE = 5, 1.5


def read_gltf(path: Path, folder: Path) -> Model:
    return _model(parse_gltf(path, folder), path, folder, "gltf")


def read_obj(path: Path, folder: Path) -> Model:
    return _model(parse_obj(path, folder), path, folder, "obj")


def read_mdb2(path: Path, folder: Path) -> Model:
    """Rows without geometry; or none at all, where a model of the same name takes the labels."""
    labels = None if namesakes(path, MESH_SUFFIXES) else read_labels(path)
    rows = rows_of([], np.empty(0, np.int64), labels, path.name)
    nothing = Meshes(
        positions=np.empty((0, 3)),
        triangles=np.empty((0, 3), np.uint32),
        shape_starts=np.zeros(1, np.int64),
        part_features=np.empty(0, np.int64),
        part_colours=np.empty((0, 4)),
        feature_ids=np.empty(0, np.int64),
    )
    return _assemble(rows, nothing, rows.notices)


def _model(scene: Scene, path: Path, folder: Path, table: str) -> Model:
    meshes = scene.meshes
    if not len(meshes.part_features):
        raise InputError("Its scene holds no surfaces. Export it again, with its meshes.")
    labels, labels_name = _labels_of(path)
    rows = rows_of(scene.nodes, meshes.part_features, labels, labels_name)
    matrix, notices = _to_metres_z_up(scene, _chosen_axes(folder, table), table)
    if meshes.part_matrices is None:
        normals = (
            None if meshes.normals is None else meshes.normals @ np.sign(matrix[:3, :3].T).astype(np.float32)
        )
        meshes = replace(meshes, positions=meshes.positions @ matrix[:3, :3].T, normals=normals)
    else:
        meshes = replace(meshes, part_matrices=matrix @ meshes.part_matrices)
    meshes = replace(meshes, part_features=rows.node_elements[meshes.part_features])
    return _assemble(rows, meshes, [*scene.notices, *notices, *rows.notices])


def _assemble(rows: Rows, meshes: Meshes, notices: list[Notice]) -> Model:
    return Model(
        elements=rows.elements.to_arrow().cast(ELEMENTS),
        properties=rows.properties.with_columns(unit=pl.lit(None, pl.String)).to_arrow().cast(PROPERTIES),
        meshes=replace(meshes, feature_ids=np.arange(len(rows.elements))),
        notices=tuple(notices),
    )


def _labels_of(path: Path) -> tuple[Labels | None, str]:
    for file in namesakes(path, (".mdb2",)):
        try:
            return read_labels(file), file.name
        except InputError as error:
            raise InputError(f"Its labels cannot be read from {file.name}. {error}") from error
    return None, ""


def _chosen_axes(folder: Path, table: str) -> Axes:
    file = locate(GROUP_FILE, folder / GROUP_FILE, folder)
    try:
        return Axes.model_validate(read_toml(file, InputError).get(table, {}) if file else {})
    except ValidationError as error:
        raise InputError(f"{GROUP_FILE}: {describe_mistakes(Axes, error, (table,))}") from error


def _to_metres_z_up(scene: Scene, chosen: Axes, table: str) -> tuple[np.ndarray, list[Notice]]:
    """`group.toml` decides; else the file or its format, unless the result is impossible."""
    unit = chosen.unit or scene.axes.unit or "m"
    scale = METRES_PER_UNIT[unit]
    points = _sample_points(scene) * scale
    notices = []
    up_axis = chosen.up_axis or "y"
    _, y, z = np.abs(np.median(points, axis=0))
    if not chosen.up_axis and y > 10 * _HIGHEST_GROUND_M and z < _HIGHEST_GROUND_M:
        up_axis = "z"
        message = "Its y coordinates look like northings, so z is taken as up."
        notices.append(
            Notice("placement", f'{message} Confirm it with up_axis = "z" under [{table}] in {GROUP_FILE}.')
        )
    if doubt := _doubt_about(points, up_axis, chosen, scene.axes):
        message = f"{doubt} If it is not in {unit} with {up_axis} up, set unit and up_axis"
        notices.append(Notice("placement", f"{message} under [{table}] in {GROUP_FILE}.", holds=True))
    return np.diag([scale, scale, scale, 1]) @ (_Z_UP if up_axis == "y" else np.eye(4)), notices


def _doubt_about(points_m: np.ndarray, up_axis: str, chosen: Axes, stated: Axes) -> str | None:
    """What is odd about the model as it is read, unless `group.toml` has settled that."""
    up, sizes = "xyz".index(up_axis), np.ptp(points_m, axis=0)
    if not chosen.unit and sizes[up] > _TALLEST_M:
        return f"It is {sizes[up]:,.0f} m tall."
    if not (chosen.unit and chosen.up_axis) and (level := np.median(points_m[:, up])) > _HIGHEST_GROUND_M:
        return f"It lies at a height of {level:,.0f} m."
    is_flat_in_z = sizes[:2].min() > max(_BUILDING_M, _CLEARLY_MORE * sizes[2])
    if is_flat_in_z and up_axis == "y" and not (chosen.up_axis or stated.up_axis):
        return f"It is {sizes[1]:,.0f} m tall and only {sizes[2]:,.0f} m deep, so it may lie on its side."
    return None


def _sample_points(scene: Scene) -> np.ndarray:
    """Sixteen corners of each part, in the file's own coordinates."""
    meshes = scene.meshes
    shapes = np.arange(len(meshes.part_features)) if meshes.part_shapes is None else meshes.part_shapes
    firsts, ends = 3 * meshes.shape_starts[shapes, None], 3 * meshes.shape_starts[shapes + 1, None]
    points = meshes.positions[meshes.triangles.ravel()[firsts + (ends - firsts) * np.arange(16) // 16]]
    if meshes.part_matrices is not None:
        points = (
            points @ meshes.part_matrices[:, :3, :3].transpose(0, 2, 1) + meshes.part_matrices[:, None, :3, 3]
        )
    if not (np.isfinite(points).all() and np.isfinite(meshes.positions).all()):
        raise InputError("It has a coordinate that is not a number. Export it again.")
    return points.reshape(-1, 3)
