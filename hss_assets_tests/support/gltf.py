"""A reader of 3D Tiles that follows the specifications and shares no code with the writer."""

import json
import struct
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import meshopt
import numpy as np

from hss_assets_tests.support import needs

_DTYPES = {5120: "i1", 5121: "u1", 5122: "i2", 5123: "u2", 5125: "u4", 5126: "f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])


@dataclass
class Primitive:
    """A primitive, or one instance of it, with a row per triangle and its three corners in ECEF."""

    corners: np.ndarray
    normals: np.ndarray
    colours: np.ndarray
    feature_ids: np.ndarray
    uvs: np.ndarray | None
    material: dict
    image: bytes | None
    instanced: bool


@dataclass
class Tile:
    json: dict
    to_ecef: np.ndarray
    ancestors: list
    path: Path | None = None
    primitives: list = field(default_factory=list)
    features: dict = field(default_factory=dict)

    def holds(self, points):
        box = np.array(self.json["boundingVolume"]["box"])
        local = _apply(np.linalg.inv(self.to_ecef), points) - box[:3]
        return bool((np.abs(local @ np.linalg.inv(box[3:].reshape(3, 3))) <= 1 + 1e-6).all())


@dataclass
class Tileset:
    json: dict
    tiles: list

    @property
    def primitives(self):
        return [primitive for tile in self.tiles for primitive in tile.primitives]

    @property
    def features(self):
        """Each FeatureID's properties."""
        return {key: row for tile in self.tiles for key, row in tile.features.items()}

    def corners(self, feature_id=None):
        """(triangles, 3, 3) in ECEF, of one feature or of all."""
        return np.concatenate(
            [
                p.corners if feature_id is None else p.corners[p.feature_ids == feature_id]
                for p in self.primitives
            ]
        )


def read_tileset(folder):
    """Decode everything, asserting that vertices lie in all volumes above them and errors never grow."""
    document = json.loads((Path(folder) / "tileset.json").read_text())
    tiles = []

    def visit(node, to_ecef, ancestors):
        to_ecef = to_ecef @ np.array(node.get("transform", np.eye(4).ravel())).reshape(4, 4).T
        tile = Tile(node, to_ecef, ancestors)
        tiles.append(tile)
        assert (
            0 <= node["geometricError"] <= (ancestors[-1].json if ancestors else document)["geometricError"]
        )
        if "content" in node:
            tile.path = Path(folder) / node["content"]["uri"]
            _read_content(tile)
            points = np.concatenate([primitive.corners.reshape(-1, 3) for primitive in tile.primitives])
            assert all(holder.holds(points) for holder in (*ancestors, tile)), f"{tile.path} leaves a volume"
        for child in node.get("children", ()):
            assert node["geometricError"] > 0, "its children would never load"
            visit(child, to_ecef, [*ancestors, tile])

    visit(document["root"], np.eye(4), [])
    return Tileset(document, tiles)


def validator_faults(folder):
    """The errors and warnings of Khronos's gltf-validator for every tile, as stored and decompressed."""
    needs.file(needs.ROOT / "node_modules/gltf-validator")
    paths = [path for path in sorted(Path(folder).rglob("*")) if path.suffix in (".glb", ".b3dm")]
    assert paths
    stored = [_unwrap(path.read_bytes())[0] for path in paths]
    glbs = stored + [Glb(glb).decompressed() for glb in stored]
    result = subprocess.run(
        [needs.program("node"), Path(__file__).with_name("gltf_validate.cjs")],
        input=b"".join(glbs),
        capture_output=True,
        check=True,
    )
    reports = json.loads(result.stdout)
    assert len(reports) == len(glbs)
    return [
        f"{path.name}: {fault}" for path, report in zip(paths * 2, reports, strict=True) for fault in report
    ]


class Glb:
    def __init__(self, data):
        magic, version, length, text_length = struct.unpack_from("<4sIII", data)
        assert (magic, version, length) == (b"glTF", 2, len(data))
        assert (28 + text_length) % 8 == 0 and length % 8 == 0
        self.json = json.loads(data[20 : 20 + text_length])
        self.buffer = data[28 + text_length :]

    def view(self, index):
        view = self.json["bufferViews"][index]
        packed = view.get("extensions", {}).get("EXT_meshopt_compression")
        place = packed or view
        assert place["buffer"] == 0 and place["byteOffset"] % 8 == 0
        data = self.buffer[place["byteOffset"] :][: place["byteLength"]]
        if packed:
            assert data[0] in (0xA0, 0xE1), "the extension allows only these versions of the codecs"
            layout = [packed.get(key) for key in ("count", "byteStride", "mode", "filter")]
            data = meshopt.decode_gltf_buffer(data, *layout).tobytes()
        assert len(data) == view["byteLength"]
        return data

    def accessor(self, index):
        accessor = self.json["accessors"][index]
        dtype, width = np.dtype(_DTYPES[accessor["componentType"]]), _WIDTHS[accessor["type"]]
        stride = self.json["bufferViews"][accessor["bufferView"]].get("byteStride", dtype.itemsize * width)
        data, offset = self.view(accessor["bufferView"]), accessor.get("byteOffset", 0)
        values = np.ndarray((accessor["count"], width), dtype, data, offset, (stride, dtype.itemsize))
        return values / np.iinfo(dtype).max if accessor.get("normalized") else values

    def property_table(self):
        metadata = self.json["extensions"]["EXT_structural_metadata"]
        (table,) = metadata["propertyTables"]
        columns = {}
        for name, stored in table["properties"].items():
            kind = metadata["schema"]["classes"][table["class"]]["properties"][name]
            data = self.view(stored["values"])
            if kind["type"] == "STRING":
                offsets = np.frombuffer(self.view(stored["stringOffsets"]), "u4")
                values = [data[offsets[row] : offsets[row + 1]].decode() for row in range(table["count"])]
            else:
                values = np.frombuffer(data, kind["componentType"].lower(), table["count"]).tolist()
            columns[name] = [None if value == kind.get("noData") else value for value in values]
        return columns

    def decompressed(self):
        """The same glTF without meshopt, whose contents the validator cannot otherwise see."""
        document, buffer = json.loads(json.dumps(self.json)), b""
        for index, view in enumerate(document["bufferViews"]):
            view.pop("extensions", None)
            view.update(buffer=0, byteOffset=len(buffer))
            buffer += self.view(index) + bytes(-view["byteLength"] % 8)
        document["buffers"] = [{"byteLength": len(buffer)}]
        for key in {"extensionsUsed", "extensionsRequired"} & set(document):
            document[key] = [name for name in document[key] if name != "EXT_meshopt_compression"]
        return pack_glb(document, buffer)


def pack_glb(document, buffer=b""):
    text = json.dumps(document).encode()
    text, buffer = text + b" " * (-len(text) % 4), buffer + bytes(-len(buffer) % 4)
    body = struct.pack("<I4s", len(text), b"JSON") + text
    if buffer:
        body += struct.pack("<I4s", len(buffer), b"BIN\0") + buffer
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def _unwrap(data):
    if data[:4] != b"b3dm":
        return data, None
    version, length, features, feature_bytes, batches, batch_bytes = struct.unpack_from("<6I", data, 4)
    start = 28 + features + feature_bytes
    assert (version, length, start % 8, (start + batches) % 8) == (1, len(data), 0, 0)
    table, count = (
        json.loads(data[start : start + batches]),
        json.loads(data[28 : 28 + features])["BATCH_LENGTH"],
    )
    assert all(len(column) == count for column in table.values())
    return data[start + batches + batch_bytes :], table


def _read_content(tile):
    data, table = _unwrap(tile.path.read_bytes())
    glb = Glb(data)
    table = table or glb.property_table()
    ids = np.array(table["FeatureID"])
    tile.features = {row[0]: dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)}
    for node in (glb.json["nodes"][index] for index in glb.json["scenes"][glb.json["scene"]]["nodes"]):
        assert not {"children", "matrix"} & set(node)
        trs = (
            node.get("translation", (0, 0, 0)),
            node.get("rotation", (0, 0, 0, 1)),
            node.get("scale", (1, 1, 1)),
        )
        matrix = tile.to_ecef @ _Z_UP @ _matrix(*trs)
        places = [(matrix, None)]
        if instancing := node.get("extensions", {}).get("EXT_mesh_gpu_instancing"):
            (declared,) = node["extensions"]["EXT_instance_features"]["featureIds"]
            names = ("TRANSLATION", "ROTATION", "SCALE", f"_FEATURE_ID_{declared['attribute']}")
            columns = [glb.accessor(instancing["attributes"][name]).astype(float) for name in names]
            places = [(matrix @ _matrix(t, r, s), int(row[0])) for t, r, s, row in zip(*columns, strict=True)]
        for primitive in glb.json["meshes"][node["mesh"]]["primitives"]:
            tile.primitives += _read_primitive(glb, primitive, places, ids)


def _read_primitive(glb, primitive, places, ids):
    triangles = glb.accessor(primitive["indices"]).reshape(-1, 3)
    values = {name: glb.accessor(index)[triangles] for name, index in primitive["attributes"].items()}
    material = glb.json["materials"][primitive["material"]]
    surface = material["pbrMetallicRoughness"]
    colours = values.get("COLOR_0", np.ones((len(triangles), 3, 4))) * surface["baseColorFactor"]
    image = None
    if "baseColorTexture" in surface:
        source = glb.json["textures"][surface["baseColorTexture"]["index"]]["source"]
        image = glb.view(glb.json["images"][source]["bufferView"])
    for matrix, instance_row in places:
        if instance_row is None:
            rows = values["_BATCHID" if "_BATCHID" in values else "_FEATURE_ID_0"][..., 0].astype(int)
            assert (rows == rows[:, :1]).all(), "a triangle belongs to one feature"
            if "_BATCHID" not in values:
                (declared,) = primitive["extensions"]["EXT_mesh_features"]["featureIds"]
                assert declared == {"featureCount": len(np.unique(rows)), "attribute": 0, "propertyTable": 0}
        normals = values["NORMAL"] @ np.linalg.inv(matrix[:3, :3])
        yield Primitive(
            corners=_apply(matrix, values["POSITION"]),
            normals=normals / np.linalg.norm(normals, axis=2, keepdims=True),
            colours=colours,
            feature_ids=ids[rows[:, 0] if instance_row is None else np.full(len(triangles), instance_row)],
            uvs=values.get("TEXCOORD_0"),
            material=material,
            image=image,
            instanced=instance_row is not None,
        )


def _apply(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def _matrix(translation, quaternion, scale):
    x, y, z, w = quaternion
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] = (np.eye(3) + 2 * w * cross + 2 * cross @ cross) * scale
    matrix[:3, 3] = translation
    return matrix
