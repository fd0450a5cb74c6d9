"""A glTF 2.0 scene: its nodes, and its primitives as shapes that the nodes share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hss_assets.bim.formats import matters
from hss_assets.bim.notices import Notice
from hss_assets.bim.plant.gltf_file import DRACO, GltfFile, faults_reported
from hss_assets.bim.plant.gltf_materials import Material, Materials
from hss_assets.bim.plant.gltf_poses import Pose, apply_pose, pose_of
from hss_assets.bim.plant.images import lost_textures
from hss_assets.bim.plant.scene import Node, Scene, flatten_extras
from hss_assets.bim.plant.settings import Axes
from hss_assets.errors import InputError
from hss_assets.tiles.arrays import groups, starts_of
from hss_assets.tiles.instances import rotation_matrices
from hss_assets.tiles.meshes import Meshes
from hss_assets.wording import first_few

_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_MAX_DEPTH = 256
_MAX_NODES = 10_000_000
# Nodes share meshes, so a small file can ask for days of work.
_MAX_DRAWN_TRIANGLES = 1_000_000_000
_UNSTYLED = (0.6, 0.6, 0.6, 1.0)


@dataclass(frozen=True, slots=True)
class _Shape:
    positions: np.ndarray
    triangles: np.ndarray
    normals: np.ndarray | None
    uvs: np.ndarray | None
    colours: np.ndarray | None


@dataclass(frozen=True, slots=True)
class _Use:
    shape: int
    colour: tuple[float, ...]
    texture: int


_Posed = tuple[int, Pose | None]
"""A mesh by its index, as one node shows it."""


def parse_gltf(path: Path, folder: Path) -> Scene:
    file = GltfFile(path, folder)
    # This refuses a reference that leaves the group, even one that nothing draws.
    unwatched = [other.name for other in file.external_files() if not matters(other.name)]
    with faults_reported("its nodes"):
        nodes, meshes_of_nodes, matrices, rows_of_nodes = _walk(file)
    shapes = _Shapes(file, lambda node: matrices[rows_of_nodes[node]])
    parts, undrawn = [], []
    for row, (mesh, pose) in meshes_of_nodes.items():
        uses, complete = shapes.of_mesh(mesh, pose)
        parts += [(row, use) for use in uses]
        if not complete:
            undrawn.append(nodes[row].name or f"mesh {mesh}")
    matrices[[row for row, (_, pose) in meshes_of_nodes.items() if pose and pose.skin is not None]] = np.eye(
        4
    )
    rows = np.array([row for row, _ in parts], np.int64)
    part_shapes = np.array([use.shape for _, use in parts], np.int64)
    meshes = Meshes(
        **shapes.joined(),
        part_features=rows,
        part_colours=np.array([use.colour for _, use in parts], np.float32).reshape(-1, 4),
        feature_ids=np.arange(len(nodes)),
        part_shapes=part_shapes,
        part_matrices=matrices[rows],
        part_textures=np.array([use.texture for _, use in parts], np.int64),
        textures=shapes.materials.textures,
    )
    if np.diff(meshes.shape_starts)[part_shapes].sum() > _MAX_DRAWN_TRIANGLES:
        raise InputError(f"It draws over {_MAX_DRAWN_TRIANGLES:,} triangles. Export it with coarser meshes.")
    notices = lost_textures(shapes.materials.lost)
    if undrawn:
        notices.append(
            Notice("meshing", f"Only surfaces are drawn, not the points or lines of {first_few(undrawn)}.")
        )
    if unwatched:
        message = f"A change to {first_few(unwatched)} alone is not noticed."
        notices.append(Notice("formats", f"{message} Give it another suffix, such as .bin."))
    return Scene(nodes, meshes, Axes(up_axis="y", unit="m"), notices)


def _walk(file: GltfFile) -> tuple[list[Node], dict[int, _Posed], np.ndarray, dict[int, int]]:
    """The scene's nodes, parents first; their meshes; their matrices to the scene; their rows by index."""
    if file.json.get("scenes"):
        roots = file.item("scenes", file.json.get("scene", 0)).get("nodes", [])
    else:
        children = {child for node in file.json.get("nodes", ()) for child in node.get("children", ())}
        roots = [index for index in range(len(file.json.get("nodes", ()))) if index not in children]
    nodes: list[Node] = []
    meshes: dict[int, _Posed] = {}
    seen: dict[int, int] = {}
    placings, depths = [], []
    stack = [(index, -1, 0) for index in reversed(roots)]
    while stack:
        index, parent, depth = stack.pop()
        if index in seen:
            raise ValueError(f"nodes[{index}] has two parents, or is its own ancestor")
        if depth > _MAX_DEPTH:
            raise InputError(f"Its nodes are nested over {_MAX_DEPTH} deep. Export it with a flatter tree.")
        seen[index] = len(nodes)
        node, row = file.item("nodes", index), len(nodes)
        mesh = file.item("meshes", node["mesh"]) if "mesh" in node else {}
        extras = dict([*flatten_extras(mesh.get("extras")), *flatten_extras(node.get("extras"))])
        name = str(node.get("name") or mesh.get("name") or "").strip() or None
        nodes.append(Node(name, parent, list(extras.items())))
        placings.append(node)
        depths.append(depth)
        stack += [(child, row, depth + 1) for child in reversed(node.get("children", ()))]
        if mesh and (instancing := node.get("extensions", {}).get("EXT_mesh_gpu_instancing")):
            for placing in _instances(file, instancing["attributes"], _MAX_NODES - len(nodes)):
                meshes[len(nodes)] = node["mesh"], pose_of(node, mesh)
                nodes.append(Node(None, row))
                placings.append(placing)
                depths.append(depth + 1)
        elif mesh:
            meshes[row] = node["mesh"], pose_of(node, mesh)

    matrices = _local_matrices(placings)
    parents = np.array([node.parent for node in nodes], np.int64)
    for level in groups(np.array(depths))[1:]:
        matrices[level] = matrices[parents[level]] @ matrices[level]
    return nodes, meshes, matrices, seen


def _instances(file: GltfFile, attributes: dict[str, int], room: int) -> list[dict[str, Any]]:
    keys = [key for key in ("translation", "rotation", "scale") if key.upper() in attributes]
    columns = [file.accessor(attributes[key.upper()]) for key in keys]
    if any(len(column) > room for column in columns):
        raise InputError(f"It has over {_MAX_NODES:,} parts. Export it as several files.")
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def _local_matrices(nodes: list[dict[str, Any]]) -> np.ndarray:
    def column(key: str, default: tuple[int, ...]) -> np.ndarray:
        return np.array([node.get(key, default) for node in nodes], np.float64).reshape(
            len(nodes), len(default)
        )

    matrices = np.tile(np.eye(4), (len(nodes), 1, 1))
    matrices[:, :3, :3] = (
        rotation_matrices(column("rotation", (0, 0, 0, 1))) * column("scale", (1, 1, 1))[:, None]
    )
    matrices[:, :3, 3] = column("translation", (0, 0, 0))
    rows = [row for row, node in enumerate(nodes) if "matrix" in node]
    given = np.array([nodes[row]["matrix"] for row in rows], np.float64)
    matrices[rows] = given.reshape(len(rows), 4, 4).transpose(0, 2, 1)
    return matrices


class _Shapes:
    """Reads each primitive once, however many nodes and meshes use its accessors."""

    def __init__(self, file: GltfFile, node_matrix: Callable[[int], np.ndarray]) -> None:
        self._file = file
        self._node_matrix = node_matrix
        self.materials = Materials(file)
        self._shapes: list[_Shape] = []
        self._rows: dict[tuple[Any, ...], int] = {}
        self._meshes: dict[_Posed, tuple[list[_Use], bool]] = {}
        self._vertices: dict[tuple[Any, ...], _Shape] = {}

    def of_mesh(self, index: int, pose: Pose | None) -> tuple[list[_Use], bool]:
        """The mesh's surfaces, and whether they are all that it has."""
        if (index, pose) not in self._meshes:
            with faults_reported(f"meshes[{index}]"):
                primitives = self._file.item("meshes", index)["primitives"]
                uses = [use for primitive in primitives if (use := self._use(primitive, pose))]
            self._meshes[index, pose] = uses, len(uses) == len(primitives)
        return self._meshes[index, pose]

    def joined(self) -> dict[str, Any]:
        """The shapes end to end, as fields of `Meshes`. Shapes that index the same vertices share them."""
        blocks = list({id(shape.positions): shape for shape in self._shapes}.values())
        starts = starts_of(np.array([len(block.positions) for block in blocks]))
        firsts = dict(zip((id(block.positions) for block in blocks), starts.tolist(), strict=False))

        def join(field: str, width: int, dtype: str, absent: int = 0) -> np.ndarray | None:
            if field != "positions" and all(getattr(block, field) is None for block in blocks):
                return None
            joined = np.full((starts[-1], width), absent, dtype)
            for block, first in zip(blocks, starts.tolist(), strict=False):
                if (values := getattr(block, field)) is not None:
                    joined[first : first + len(values)] = values
            return joined

        counts = np.array([len(shape.triangles) for shape in self._shapes], np.int64)
        shifts = np.array([firsts[id(shape.positions)] for shape in self._shapes], np.uint32)
        triangles = np.concatenate(
            [np.empty((0, 3), np.uint32), *(shape.triangles for shape in self._shapes)]
        )
        triangles += np.repeat(shifts, counts)[:, None]
        return {
            "positions": join("positions", 3, "f4"),
            "triangles": triangles,
            "shape_starts": starts_of(counts),
            "normals": join("normals", 3, "f4"),
            "uvs": join("uvs", 2, "f4"),
            "vertex_colours": join("colours", 4, "u1", 255),
        }

    def _use(self, primitive: dict[str, Any], pose: Pose | None) -> _Use | None:
        attributes, mode = primitive["attributes"], primitive.get("mode", _TRIANGLES)
        if mode < _TRIANGLES or "POSITION" not in attributes:
            return None
        material = self.materials.get(primitive.get("material"))
        textured = material.texture >= 0 and material.uv_name in attributes
        painted = "COLOR_0" in attributes
        draco = primitive.get("extensions", {}).get(DRACO)
        vertex_key = (
            *attributes.items(),
            draco and draco["bufferView"],
            textured and (material.uv_name, id(material.uv_matrix)),
            painted and material.blends,
            pose and (pose, id(primitive)),
        )
        key = (vertex_key, primitive.get("indices"), mode)
        if key not in self._rows:
            shape = self._read(primitive, vertex_key, material, textured, pose)
            self._rows[key] = len(self._shapes) if len(shape.triangles) else -1
            if len(shape.triangles):
                self._shapes.append(shape)
        colour = material.colour if "material" in primitive or painted else _UNSTYLED
        return (
            _Use(self._rows[key], colour, material.texture if textured else -1)
            if self._rows[key] >= 0
            else None
        )

    def _read(
        self,
        primitive: dict[str, Any],
        vertex_key: tuple[Any, ...],
        material: Material,
        textured: bool,
        pose: Pose | None,
    ) -> _Shape:
        decoded: dict[str, np.ndarray] = {}
        indices, mode = None, primitive.get("mode", _TRIANGLES)
        if DRACO in primitive.get("extensions", ()):
            (decoded, indices), mode = self._file.draco(primitive), _TRIANGLES
        elif "indices" in primitive:
            indices = self._file.accessor(primitive["indices"]).ravel()

        def attribute(name: str, *widths: int) -> Any:
            if name not in primitive["attributes"]:
                return None
            values = decoded[name] if name in decoded else self._file.accessor(primitive["attributes"][name])
            if values.shape[1] not in widths or (name != "POSITION" and len(values) != len(positions)):
                raise ValueError(f"{name} has the wrong type or count")
            return values

        if not (known := self._vertices.get(vertex_key)):
            positions = attribute("POSITION", 3)
            uvs = attribute(material.uv_name, 2) if textured else None
            if uvs is not None and material.uv_matrix is not None:
                uvs = uvs @ material.uv_matrix[:, :2].T + material.uv_matrix[:, 2]
            colours = _bytes_of(attribute("COLOR_0", 3, 4), material.blends)
            normals = None if pose else attribute("NORMAL", 3)
            if pose:
                positions = apply_pose(self._file, pose, primitive, attribute, self._node_matrix)
            known = self._vertices[vertex_key] = _Shape(positions, np.empty(0), normals, uvs, colours)
        indices = (
            np.arange(len(known.positions), dtype=np.uint32) if indices is None else indices.astype(np.uint32)
        )
        if len(indices) and indices.max() >= len(known.positions):
            raise ValueError(f"an index points past its {len(known.positions):,} vertices")
        return _Shape(known.positions, _triangles(indices, mode), known.normals, known.uvs, known.colours)


def _bytes_of(colours: np.ndarray | None, with_alpha: bool) -> np.ndarray | None:
    if colours is None:
        return None
    full = 1 if colours.dtype.kind == "f" else np.iinfo(colours.dtype).max
    width = colours.shape[1] if with_alpha else 3
    rgba = np.full((len(colours), 4), 255, np.uint8)
    rgba[:, :width] = np.rint(np.clip(np.nan_to_num(colours[:, :width] / full), 0, 1) * 255)
    return rgba


def _triangles(indices: np.ndarray, mode: int) -> np.ndarray:
    if mode == _TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    first = np.arange(max(len(indices) - 2, 0))
    if mode == _STRIP:
        return indices[np.column_stack([first, first + 1 + first % 2, first + 2 - first % 2])]
    if mode == _FAN:
        return indices[np.column_stack([first + 1, first + 2, 0 * first])]
    raise ValueError(f"there is no mode {mode}")
