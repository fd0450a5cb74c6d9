"""A model's data beside what IfcOpenShell's own utilities and kernel make of the file."""

import random

import ifcopenshell
import ifcopenshell.geom
import ifcopenshell.util.element as elements
import ifcopenshell.util.shape as shapes
import ifcopenshell.util.system as systems
import ifcopenshell.util.unit as units
import numpy as np
from pytest import approx

from hss_assets_tests.bim.measures import by_ifcopenshell, volume

# Its kernel takes minutes over all of them.
MESHED_OF_EACH_FILE = 15


def compare_data(data, file):
    ours = {row["global_id"]: row for row in data.objects.to_pylist()}
    theirs = [one for one in file.by_type("IfcElement") if not one.is_a("IfcOpeningElement")]
    classes = {element.is_a() for element in file.by_type("IfcElement")}
    listed = [row["global_id"] for row in data.objects.to_pylist() if row["class"] in classes]
    assert sorted(listed) == sorted(one.GlobalId for one in theirs)

    def id_of(table, row):
        return table["global_id"][row].as_py() if row >= 0 else None

    for element in theirs:
        row, kind = ours[element.GlobalId], elements.get_type(element)
        assert (row["class"], row["name"], row["type_name"]) == (
            element.is_a(),
            element.Name,
            kind and kind.Name,
        )
        parent = elements.get_aggregate(element) or elements.get_nest(element)
        assert id_of(data.objects, row["parent_row"]) == _id(parent, "IfcElement")
        assert id_of(data.spaces, row["space_row"]) == _holder(element, "IfcSpace")
        assert id_of(data.storeys, row["storey_row"]) == _holder(element, "IfcBuildingStorey")
        if not (parent or element.IsDecomposedBy):
            _compare_stated(row, element, "volume_m3", "NetVolume", "VOLUMEUNIT")
            _compare_stated(row, element, "length_m", "Length", "LENGTHUNIT")
            if element.is_a("IfcWall"):
                _compare_stated(row, element, "area_m2", "NetSideArea", "AREAUNIT")

    rooms = {row["global_id"]: row for row in data.spaces.to_pylist()}
    assert rooms.keys() == {space.GlobalId for space in file.by_type("IfcSpace")}
    for space in file.by_type("IfcSpace"):
        row = rooms[space.GlobalId]
        assert (row["name"], row["long_name"]) == (space.Name, space.LongName)
        assert id_of(data.storeys, row["storey_row"]) == _holder(space, "IfcBuildingStorey")
        _compare_stated(row, space, "area_m2", "NetFloorArea", "AREAUNIT")
    assert len(data.storeys) == len(file.by_type("IfcBuildingStorey"))
    _compare_systems(data, file)
    _compare_meshes(ours, file)
    _compare_meshes(rooms, file)


def rooms_by_ifcopenshell(architecture, services):
    """For each element whose middle is within the solid of one room, that room."""
    file, settings, tree = (
        ifcopenshell.open(architecture),
        ifcopenshell.geom.settings(),
        ifcopenshell.geom.tree(),
    )
    settings.set("use-world-coords", True)
    settings.set("iterator-output", ifcopenshell.ifcopenshell_wrapper.NATIVE)
    tree.add_iterator(ifcopenshell.geom.iterator(settings, file, include=file.by_type("IfcSpace")))
    found = {}
    for global_id, corners in by_ifcopenshell(services):
        middle = (corners.min(axis=(0, 1)) + corners.max(axis=(0, 1))) / 2
        if len(rooms := tree.select(tuple(middle.tolist()))) == 1:
            found[global_id] = rooms[0].GlobalId
    return found


def _id(entity, kind):
    return entity.GlobalId if entity and entity.is_a(kind) else None


def _holder(entity, kind):
    while entity and not entity.is_a(kind):
        entity = elements.get_parent(entity)
    return _id(entity, kind)


def _compare_stated(row, product, column, name, unit):
    for title, values in elements.get_psets(product, qtos_only=True).items():
        if "BaseQuantities" in title and values.get(name):
            assert row[column] == approx(values[name] * units.calculate_unit_scale(product.file, unit))
            assert row[f"{column.split('_')[0]}_source"] == "stated"


def _compare_systems(data, file):
    members = {(row["system_id"], row["global_id"]) for row in data.system_members.to_pylist()}
    assert members == {
        (group.GlobalId, member.GlobalId)
        for group in (*file.by_type("IfcSystem"), *file.by_type("IfcZone"))
        for member in elements.get_grouped_by(group)
        if member.is_a("IfcElement") or member.is_a("IfcSpace")
    }
    assert sorted((row["from_id"], row["to_id"]) for row in data.connections.to_pylist()) == sorted(
        tuple(systems.get_port_element(port).GlobalId for port in (link.RelatingPort, link.RelatedPort))
        for link in file.by_type("IfcRelConnectsPorts")
    )


def _compare_meshes(rows, file):
    computed = [row for row in rows.values() if row["volume_source"] == "computed"]
    for row in random.Random(0).sample(computed, min(len(computed), MESHED_OF_EACH_FILE)):
        product = file.by_guid(row["global_id"])
        shape = ifcopenshell.geom.create_shape(ifcopenshell.geom.settings(), product)
        points, faces = shapes.get_vertices(shape.geometry), shapes.get_faces(shape.geometry)
        edges = np.stack([faces, np.roll(faces, 1, axis=1)], axis=2).reshape(-1, 2)
        if sorted(edges.tolist()) == sorted(edges[:, ::-1].tolist()):
            assert row["volume_m3"] == approx(abs(volume(points[faces])), rel=0.03), product
            if product.is_a("IfcSpace") and row["area_source"] == "computed":
                assert row["area_m2"] == approx(shapes.get_footprint_area(shape.geometry), rel=0.01), product
