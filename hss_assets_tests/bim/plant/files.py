"""Plant files made by code: glTF by hand, and MDB2 by pyOpenVBA, which shares nothing with our reader."""

import json

import numpy as np
from pyopenvba import AccessDatabase
from pyopenvba.access import ColumnSpec

from hss_assets_tests.support import needs
from hss_assets_tests.support.gltf import pack_glb
from hss_assets_tests.tiles.scenes import box

_COMPONENT_TYPES = {"i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}
SCHEMA = {
    "linkage": {"DMRSLinkage": "Text", "linkage_index": "Long", "moniker": "Text", "file_name": "Memo"},
    "labels": {
        "linkage_index": "Long",
        "label_name_index": "Long",
        "label_value_index": "Long",
        "label_line_number": "Integer",
    },
    "label_names": {"label_name_index": "Long", "label_name": "Text"},
    "label_values": {"label_value_index": "Long", "label_value": "Memo", "label_value_numeric": "Double"},
}


def moniker(number):
    return f"@a=0027!!80005##{10**17 + number}"


def new_database(path, engine="ace"):
    if engine == "ace":
        return AccessDatabase.create_new(path)
    path.write_bytes(needs.shared("data/mdb2/blank_jet4.mdb").read_bytes())
    return AccessDatabase(path)


def write_tables(path, rows, schema=SCHEMA, engine="ace"):
    """`rows` has each table's rows, as tuples in the order of its columns."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    database = new_database(path, engine)
    for name, columns in schema.items():
        table = database.create_table(name, [ColumnSpec(column, kind) for column, kind in columns.items()])
        for row in rows.get(name.lower(), ()):
            table.insert_row(dict(zip(columns, row, strict=False)))
    return database.save(path)


def write_mdb2(path, objects):
    """From {moniker: {label: value}}. Every file numbers its keys from 1, as real ones do."""
    labels = [(row, *label) for row, own in enumerate(objects.values(), 1) for label in own.items()]
    rows = {
        "linkage": [(None, row, name, "Piping") for row, name in enumerate(objects, 1)],
        "labels": [(row, key, key, key) for key, (row, _, _) in enumerate(labels, 1)],
        "label_names": [(key, name) for key, (_, name, _) in enumerate(labels, 1)],
        "label_values": [(key, value, 0.0) for key, (_, _, value) in enumerate(labels, 1)],
    }
    return write_tables(path, rows)


class Gltf:
    def __init__(self):
        self.json = {"asset": {"version": "2.0"}}
        self.buffer = b""

    def add(self, kind, **item):
        self.json.setdefault(kind, []).append(item)
        return len(self.json[kind]) - 1

    def view(self, data, **more):
        start = len(self.buffer)
        self.buffer += data + bytes(-len(data) % 4)
        return self.add("bufferViews", buffer=0, byteOffset=start, byteLength=len(data), **more)

    def accessor(self, values, dtype="f4", **more):
        values = np.array(values, dtype).reshape(len(values), -1)
        kind = "SCALAR" if values.shape[1] == 1 else f"VEC{values.shape[1]}"
        fields = {"componentType": _COMPONENT_TYPES[dtype], "count": len(values), "type": kind}
        return self.add("accessors", bufferView=self.view(values.tobytes()), **fields, **more)

    def mesh(self, shape=None, attributes=None, **more):
        points, triangles = shape or box()
        attributes = {"POSITION": self.accessor(points), **(attributes or {})}
        primitive = {"attributes": attributes, "indices": self.accessor(triangles.ravel(), "u2"), **more}
        return self.add("meshes", primitives=[primitive])

    def write(self, path, buffer_uri=None):
        """A GLB, or with `buffer_uri` a .gltf whose buffer the caller provides."""
        path.parent.mkdir(parents=True, exist_ok=True)
        buffer = {"byteLength": len(self.buffer)} | ({"uri": buffer_uri} if buffer_uri else {})
        document = {**self.json, "buffers": [buffer]}
        path.write_bytes(json.dumps(document).encode() if buffer_uri else pack_glb(document, self.buffer))
        return path


def write_row_of_cubes(path, names):
    """Cubes of one metre, three metres apart along x."""
    gltf = Gltf()
    mesh = gltf.mesh()
    for place, name in enumerate(names):
        gltf.add("nodes", name=name, mesh=mesh, translation=[3 * place, 0.5, 0])
    return gltf.write(path)


def corners_of(model, element=None):
    """(triangles, 3, 3) in the model's coordinates."""
    meshes, placed = model.meshes, []
    for part, feature in enumerate(meshes.part_features):
        shape = part if meshes.part_shapes is None else meshes.part_shapes[part]
        matrix = np.eye(4) if meshes.part_matrices is None else meshes.part_matrices[part]
        if element in (None, feature):
            corners = meshes.positions[meshes.triangles[slice(*meshes.shape_starts[shape : shape + 2])]]
            placed.append(corners @ matrix[:3, :3].T + matrix[:3, 3])
    return np.concatenate(placed)


def bounds_of(model, element=None):
    corners = corners_of(model, element)
    return [*corners.min(axis=(0, 1)), *corners.max(axis=(0, 1))]


def properties_of(model, element):
    rows = model.properties.to_pylist()
    return [(row["pset"], row["name"], row["value"]) for row in rows if row["element"] == element]


def messages_of(model):
    return "\n".join(notice.message for notice in model.notices)
