"""One tile's file: its parts merged into few primitives, quantised, with a row of properties per feature."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hss_assets.tiles.arrays import groups, ranges, starts_of
from hss_assets.tiles.frames import Frame
from hss_assets.tiles.glb import Glb, wrap_b3dm
from hss_assets.tiles.instances import decompose, repeated_sets
from hss_assets.tiles.meshes import Texture
from hss_assets.tiles.metadata import add_property_table, batch_table
from hss_assets.tiles.parts import Parts
from hss_assets.tiles.settings import TilesSettings
from hss_assets.tiles.shapes import prepare_shapes, unit_vectors
from hss_assets.tiles.textures import media_type

_Y_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
_MANTISSA_BITS = 23
_UV_EXPONENT = -14
_STEPS_ACROSS_A_PART = 128


@dataclass(frozen=True)
class Source:
    """All that the tiles of one source are made from."""

    parts: Parts
    frame: Frame
    sizes_m: np.ndarray
    part_textures: np.ndarray
    textures: dict[int, Texture]
    columns: dict[str, np.ndarray]
    settings: TilesSettings


@dataclass(frozen=True)
class Content:
    data: bytes
    low: np.ndarray
    high: np.ndarray


def encode_content(source: Source, parts: np.ndarray) -> Content:
    return _Encoder(source, np.sort(parts)).encode()


class _Encoder:
    """Arrays named `part_…` have a row for each of this tile's parts."""

    def __init__(self, source: Source, parts: np.ndarray) -> None:
        meshes = source.parts.meshes
        self.source = source
        self.legacy = source.settings.version == "1.0"
        self.glb = Glb(compressed=not self.legacy)
        self.boxes: list[np.ndarray] = []
        self.images: dict[int, int] = {}

        self.features, self.part_features = np.unique(meshes.part_features[parts], return_inverse=True)
        self.part_colours = np.rint(np.clip(np.nan_to_num(meshes.part_colours[parts]), 0, 1) * 255).astype(
            "u1"
        )
        self.part_textures = source.part_textures[parts]
        self.part_matrices = None
        scales = np.full(len(parts), source.frame.metres_per_unit)
        if meshes.part_matrices is not None:
            self.part_matrices = meshes.part_matrices[parts, :3].astype(np.float64)
            scales *= np.linalg.norm(self.part_matrices[:, :, :3], axis=1).max(axis=1)

        # On a grid of a power of two, neighbouring tiles round a point alike. Tiny parts get a finer one.
        finest = max(
            np.median(source.sizes_m[parts]) / _STEPS_ACROSS_A_PART, source.settings.tolerance_m / 16
        )
        self.exponent = int(np.floor(np.log2(min(source.settings.tolerance_m, finest))))

        shapes, self.part_shapes = np.unique(source.parts.shapes[parts], return_inverse=True)
        shape_scales = np.zeros(len(shapes))
        np.maximum.at(shape_scales, self.part_shapes, scales)
        self.shapes = prepare_shapes(meshes, shapes, shape_scales, 2.0**self.exponent / 32)
        self.part_blends = self.part_colours[:, 3] < 255
        if self.shapes.colours is not None:
            least_alphas = np.minimum.reduceat(self.shapes.colours[:, 3], self.shapes.vertex_starts[:-1])
            self.part_blends |= least_alphas[self.part_shapes] < 255

    def encode(self) -> Content:
        merged = np.ones(len(self.part_shapes), bool)
        if self.source.settings.instancing and self.part_matrices is not None:
            merged[self._add_instances(self.part_matrices)] = False
        if merged.any():
            self._add_merged(np.flatnonzero(merged))
        glb = self.glb
        glb.document["scene"] = glb.add("scenes", {"nodes": list(range(len(glb.document["nodes"])))})
        columns = {name: column[self.features] for name, column in self.source.columns.items()}
        if self.legacy:
            data = wrap_b3dm(glb.to_bytes(), batch_table(columns), len(self.features))
        else:
            add_property_table(glb, columns)
            data = glb.to_bytes()
        corners = np.concatenate(self.boxes) @ _Y_UP
        margin = self.source.settings.tolerance_m
        return Content(data, corners.min(axis=0) - margin, corners.max(axis=0) + margin)

    def _add_merged(self, parts: np.ndarray) -> None:
        """One mesh, with a primitive for each texture and degree of transparency."""
        keys = (self.part_textures[parts] * 256 + 255 - self.part_colours[parts, 3]) * 2 + self.part_blends[
            parts
        ]
        batches = [parts[rows] for rows in groups(keys)]
        placed = [self._place(batch) for batch in batches]
        low = np.min([points.min(axis=1) for _, points, _ in placed], axis=0)
        high = np.max([points.max(axis=1) for _, points, _ in placed], axis=0)
        exponent = _exponent_within(self.exponent, (high - low).max())
        step = 2.0**exponent
        origin, top = np.rint(low / step), np.rint(high / step)
        self.boxes.append(np.array([origin, top]) * step)
        short = not self.legacy and (top - origin).max() <= 0xFFFF

        primitives = []
        for batch, (vertices, points, normals) in zip(batches, placed, strict=True):
            grid = (np.rint(points / step) - origin[:, None]).T
            counts = np.diff(self.shapes.vertex_starts)[self.part_shapes[batch]]
            colours = self.part_colours[batch]
            colours[:, 3] = 255
            colours = np.repeat(colours, counts, axis=0)
            if self.shapes.colours is not None:
                colours = ((colours.astype("u2") * self.shapes.colours[vertices] + 127) // 255).astype("u1")
            rows = np.repeat(self.part_features[batch], counts)[:, None]
            attributes = {
                "POSITION": self.glb.add_attribute(grid.astype("u2"), bounded=True)
                if short
                else self.glb.add_fixed_point(grid, exponent, bounded=True),
                "NORMAL": self.glb.add_normals(normals.T),
                "COLOR_0": self.glb.add_attribute(colours, normalized=True),
                "_BATCHID" if self.legacy else "_FEATURE_ID_0": self.glb.add_attribute(
                    rows.astype("f4" if self.legacy else "u2")
                ),
                **self._add_uvs(batch[0], vertices),
            }
            primitive = {
                "attributes": attributes,
                "indices": self.glb.add_indices(self._indices(batch, counts)),
                "material": self._add_material(batch[0], [1, 1, 1]),
            }
            if not self.legacy:
                primitive["extensions"] = self._feature_extension("EXT_mesh_features", batch)
            primitives.append(primitive)
        node = {
            "mesh": self.glb.add("meshes", {"primitives": primitives}),
            "translation": (origin * step).tolist(),
        }
        self.glb.add("nodes", node | ({"scale": [step] * 3} if short else {}))

    def _place(self, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parts' rows of `shapes`, with their y-up positions and normals in the frame."""
        shapes, frame = self.part_shapes[parts], self.source.frame
        counts = np.diff(self.shapes.vertex_starts)[shapes]
        vertices = ranges(self.shapes.vertex_starts[shapes], counts)
        points, normals = (
            self.shapes.positions.take(vertices, axis=1),
            self.shapes.normals.take(vertices, axis=1),
        )
        if self.part_matrices is not None:
            points = _transform(self.part_matrices[parts], counts, points)
        normals = _transform(_normal_matrices(self._linear(parts)), counts, normals)
        x, y, z = frame.from_model(points)
        return vertices, np.array([x, z, -y]), unit_vectors(normals)

    def _linear(self, parts: np.ndarray) -> np.ndarray:
        """What takes a direction from each part's shape to the y-up frame."""
        linear = _Y_UP @ self.source.frame.jacobian
        if self.part_matrices is None:
            return np.broadcast_to(linear, (len(parts), 3, 3))
        return linear @ self.part_matrices[parts, :, :3]

    def _indices(self, parts: np.ndarray, vertex_counts: np.ndarray) -> np.ndarray:
        shapes = self.part_shapes[parts]
        counts = np.diff(self.shapes.index_starts)[shapes]
        shifts = starts_of(vertex_counts)[:-1] - self.shapes.vertex_starts[shapes]
        indices = self.shapes.indices[ranges(self.shapes.index_starts[shapes], counts)] + np.repeat(
            shifts, counts
        )
        mirrored = np.linalg.det(self._linear(parts)) < 0
        if mirrored.any():
            triangles, turned = indices.reshape(-1, 3), np.repeat(mirrored, counts // 3)
            triangles[turned] = triangles[turned, ::-1]
        return indices

    def _add_instances(self, matrices: np.ndarray) -> np.ndarray:
        """A node for each set of like parts. Returns the parts that it took."""
        shapes = self.shapes
        low = np.minimum.reduceat(shapes.positions, shapes.vertex_starts[:-1], axis=1).T[self.part_shapes]
        high = np.maximum.reduceat(shapes.positions, shapes.vertex_starts[:-1], axis=1).T[self.part_shapes]
        centres, halves = (low + high) / 2, (high - low) / 2
        # Probing the placement across each part gives its own matrix, which turns with the Earth's curve.
        reach = np.maximum(halves, np.maximum(halves.max(axis=1, keepdims=True), 1e-9) / 100)
        probes = centres[:, :, None] + reach[:, :, None] * np.eye(3, 4, 1)
        in_model = (matrices[:, :, :3] @ probes + matrices[:, :, 3:]).transpose(1, 0, 2).reshape(3, -1)
        placed = (_Y_UP @ self.source.frame.from_model(in_model)).reshape(3, -1, 4).transpose(1, 0, 2)
        translations = placed[:, :, 0]
        linear = (placed[:, :, 1:] - placed[:, :, :1]) / reach[:, None]
        rotations, scales, rebuilt = decompose(linear, halves)
        drift = np.linalg.norm(np.einsum("pij,pj->pi", np.abs(rebuilt - linear), halves), axis=1)
        extents = np.einsum("pij,pj->pi", np.abs(rebuilt), halves)
        exact = (drift < self.source.settings.tolerance_m * 0.45) & (scales > 0).all(axis=1)

        looks = np.column_stack([self.part_shapes, self.part_textures, self.part_colours])
        keys = np.unique(looks, axis=0, return_inverse=True)[1]
        sets = repeated_sets(keys, np.diff(shapes.index_starts)[self.part_shapes] // 3, exact)
        stored: dict[tuple[int, int], dict[str, Any]] = {}
        for members in sets:
            part, shape = members[0], self.part_shapes[members[0]]
            # CesiumJS bounds instances as if they were not scaled, so store the shape at its largest.
            largest = scales[exact & (self.part_shapes == shape)].max()
            key = (shape, self.part_textures[part] >= 0)
            if key not in stored:
                stored[key] = self._add_shape(part, centres[part], largest)
            primitive = stored[key] | {
                "material": self._add_material(part, self.part_colours[part, :3] / 255)
            }
            origin = translations[members].mean(axis=0).round()
            columns = {
                "TRANSLATION": translations[members] - origin,
                "ROTATION": rotations[members],
                "SCALE": scales[members] / largest,
                "_FEATURE_ID_0": self.part_features[members, None],
            }
            attributes = {
                name: self.glb.add_attribute(rows.astype("f4"), target=None, bounded=name == "TRANSLATION")
                for name, rows in columns.items()
            }
            self.glb.use("EXT_mesh_gpu_instancing", required=True)
            extensions = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
            node = {
                "mesh": self.glb.add("meshes", {"primitives": [primitive]}),
                "translation": origin.tolist(),
                "extensions": extensions | self._feature_extension("EXT_instance_features", members),
            }
            self.glb.add("nodes", node)
            self.boxes += [translations[members] - extents[members], translations[members] + extents[members]]
        return np.concatenate([np.empty(0, int), *sets])

    def _add_shape(self, part: int, centre: np.ndarray, scale: float) -> dict[str, Any]:
        shapes, shape = self.shapes, self.part_shapes[part]
        vertices = np.arange(*shapes.vertex_starts[shape : shape + 2])
        points = (shapes.positions[:, vertices].T - centre) * scale
        # Half the usual step leaves room for the rounding of the instances' own numbers.
        exponent = _exponent_within(self.exponent - 1, np.abs(points).max())
        attributes = {
            "POSITION": self.glb.add_fixed_point(
                np.rint(np.ldexp(points, -exponent)), exponent, bounded=True
            ),
            "NORMAL": self.glb.add_normals(shapes.normals[:, vertices].T),
            **self._add_uvs(part, vertices),
        }
        if shapes.colours is not None:
            attributes["COLOR_0"] = self.glb.add_attribute(shapes.colours[vertices], normalized=True)
        indices = shapes.indices[slice(*shapes.index_starts[shape : shape + 2])] - vertices[0]
        return {"attributes": attributes, "indices": self.glb.add_indices(indices)}

    def _add_uvs(self, part: int, vertices: np.ndarray) -> dict[str, int]:
        if self.part_textures[part] < 0 or self.shapes.uvs is None:
            return {}
        uvs = self.shapes.uvs[vertices]
        exponent = _exponent_within(_UV_EXPONENT, np.abs(uvs).max())
        return {"TEXCOORD_0": self.glb.add_fixed_point(np.rint(np.ldexp(uvs, -exponent)), exponent)}

    def _add_material(self, part: int, rgb: Any) -> int:
        factor = [round(float(value), 4) for value in (*rgb, self.part_colours[part, 3] / 255)]
        surface: dict[str, Any] = {"baseColorFactor": factor, "metallicFactor": 0, "roughnessFactor": 0.8}
        # Real models wind their faces both ways, and many walls are single sheets.
        material: dict[str, Any] = {"pbrMetallicRoughness": surface, "doubleSided": True}
        mode = "BLEND" if self.part_blends[part] else "OPAQUE"
        if (row := int(self.part_textures[part])) >= 0:
            texture = self.source.textures[row]
            if row not in self.images:
                image = {
                    "bufferView": self.glb.add_bytes(texture.image),
                    "mimeType": media_type(texture.image),
                }
                self.images[row] = self.glb.add("images", image)
            wrap = {"wrapS": texture.wrap[0], "wrapT": texture.wrap[1]}
            sampler = self.glb.add_once("samplers", {"magFilter": 9729, "minFilter": 9987, **wrap})
            index = self.glb.add_once("textures", {"source": self.images[row], "sampler": sampler})
            surface["baseColorTexture"] = {"index": index}
            mode = mode if mode == "BLEND" else texture.alpha_mode
            if mode == "MASK":
                material["alphaCutoff"] = texture.alpha_cutoff
        return self.glb.add_once("materials", material | {"alphaMode": mode})

    def _feature_extension(self, name: str, parts: np.ndarray) -> dict[str, Any]:
        self.glb.use(name)
        count = len(np.unique(self.part_features[parts]))
        return {name: {"featureIds": [{"featureCount": count, "attribute": 0, "propertyTable": 0}]}}


def _exponent_within(wanted: int, reach: float) -> int:
    """The wanted exponent, or the least at which `reach` still fits a mantissa."""
    return max(wanted, int(np.ceil(np.log2(max(reach * 1.001, 1e-30)))) - _MANTISSA_BITS)


def _transform(matrices: np.ndarray, counts: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply each (3, 3) or (3, 4) matrix to its run of (3, n) points."""
    result = np.empty_like(points)
    for axis in range(3):
        row = np.repeat(matrices[:, axis].T.astype(points.dtype), counts, axis=1)
        np.einsum("in,in->n", row[:3], points, out=result[axis])
        if len(row) == 4:
            result[axis] += row[3]
    return result


def _normal_matrices(linear: np.ndarray) -> np.ndarray:
    """Inverse transposes, up to a positive factor. Cofactors exist even where a part is scaled flat."""
    cofactors = np.cross(linear[:, [1, 2, 0]], linear[:, [2, 0, 1]])
    sizes = np.maximum(np.abs(cofactors).max(axis=(1, 2)), 1e-300)
    return cofactors / np.where(np.linalg.det(linear) < 0, -sizes, sizes)[:, None, None]
