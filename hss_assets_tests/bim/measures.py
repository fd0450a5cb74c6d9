"""Boxes and areas of elements, by hss and by IfcOpenShell."""

import ifcopenshell
import ifcopenshell.geom
import numpy as np


def parts_of(model, element):
    """Each part's colour, and its triangles as (n, 3, 3) in model coordinates."""
    meshes = model.meshes
    for part in np.flatnonzero(meshes.part_features == element):
        shape, matrix = meshes.part_shapes[part], meshes.part_matrices[part]
        corners = meshes.positions[
            meshes.triangles[meshes.shape_starts[shape] : meshes.shape_starts[shape + 1]]
        ]
        yield tuple(meshes.part_colours[part].tolist()), corners @ matrix[:3, :3].T + matrix[:3, 3]


def corners_of(model, element=0):
    return np.concatenate([corners for _, corners in parts_of(model, element)])


def box(corners):
    return np.array([corners.min(axis=(0, 1)), corners.max(axis=(0, 1))])


def area(corners):
    return (
        np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1).sum()
        / 2
    )


def volume(corners):
    """Positive where the faces are wound outwards."""
    return np.linalg.det(corners - corners[0, 0]).sum() / 6


def by_ifcopenshell(path):
    """(GlobalId, triangles) of what is not a space or an opening, in the order of the file."""
    file = ifcopenshell.open(path)
    settings = ifcopenshell.geom.settings()
    settings.set("use-world-coords", True)
    found = {}
    for shape in ifcopenshell.geom.iterate(settings, file, exclude=["IfcSpace", "IfcOpeningElement"]):
        if shape.geometry.faces:
            corners = np.reshape(shape.geometry.verts, (-1, 3))[np.reshape(shape.geometry.faces, (-1, 3))]
            found[shape.id] = shape.guid, corners
    return [found[key] for key in sorted(found)]
