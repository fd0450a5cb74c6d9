"""Every kind of solid, against IfcOpenShell or against arithmetic."""

import math

import numpy as np
import pytest

from hss_assets.bim.ifc import exact_kernel, kernels
from hss_assets.bim.ifc.reader import read_ifc
from hss_assets.bim.ifc.rewriting import Rewriter
from hss_assets_tests.bim.ifc_files import UNITS, F, Ifc, T
from hss_assets_tests.bim.measures import area, box, by_ifcopenshell, corners_of
from hss_assets_tests.bim.solids import SOLIDS, drilled_plate

HANGS_IFCOPENSHELL = "extruded surface"
AREAS_IFCOPENSHELL_LACKS = {
    "cylinder": 2 * math.pi + 4 * math.pi,
    "cone": math.pi + math.pi * math.sqrt(5),
    "difference with a cylinder": 24 - 2 * math.pi * 0.36 + 2 * math.pi * 0.6 * 2,
    "centre line profile": 2 * 0.4 + 4.4,
    # By Green's theorem the cubic and its chord enclose 4.2; it is 5.43 long.
    "spline profile": 2 * 4.2 + 5.43 + 4,
}
COMPARED = sorted(SOLIDS.keys() - {HANGS_IFCOPENSHELL, *AREAS_IFCOPENSHELL_LACKS})


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    ifc = Ifc(degrees=True)
    for name, make in SOLIDS.items():
        if name != HANGS_IFCOPENSHELL:
            ifc.element([make(ifc)], name=name, guid=name, placement=ifc.placement((10, 20, 30), 90))
    path = ifc.save(tmp_path_factory.mktemp("zoo") / "zoo.ifc")
    model = read_ifc(path)
    ours = {name: corners_of(model, row) for row, name in enumerate(model.elements["name"].to_pylist())}
    return ours, dict(by_ifcopenshell(path)), model.notices


@pytest.mark.parametrize("name", COMPARED)
def test_a_solid_has_the_box_and_area_that_ifcopenshell_gives_it(zoo, name):
    ours, theirs = zoo[0][name], zoo[1][name]
    np.testing.assert_allclose(box(ours), box(theirs), atol=0.01)
    assert area(ours) == pytest.approx(area(theirs), rel=0.02)


@pytest.mark.parametrize(("name", "expected"), AREAS_IFCOPENSHELL_LACKS.items())
def test_solids_that_ifcopenshell_cannot_mesh(zoo, name, expected):
    assert area(zoo[0][name]) == pytest.approx(expected, rel=0.01)


def test_every_kind_is_meshed_without_a_warning(zoo):
    assert zoo[2] == ()


def test_a_solid_that_only_the_wrong_kernel_can_mesh_is_named_and_not_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "mesh_exactly", lambda *_: {})
    ifc = Ifc()
    ifc.element([SOLIDS["tapered extrusion"](ifc)], name="Hopper")
    ifc.element([ifc.box()], name="Box")
    model = read_ifc(ifc.save(tmp_path / "a.ifc"))
    assert model.elements["name"].to_pylist() == ["Box"]
    assert "1 element could not be meshed: IfcBuildingElementProxy 'Hopper'" in model.notices[0].message


def test_a_solid_that_hangs_the_kernel_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(exact_kernel, "CPU_SECONDS_PER_SOLID", 0.5)
    ifc = Ifc()
    ifc.element([SOLIDS[HANGS_IFCOPENSHELL](ifc), ifc.box()], name="Fence")
    monkeypatch.setattr(Rewriter, "mesh_sweeps", lambda *_: {})
    ifc.element([SOLIDS["Ellipse"](ifc)], name="Column")
    model = read_ifc(ifc.save(tmp_path / "a.ifc"))
    assert model.elements["name"].to_pylist() == ["Fence", "Column"]
    assert ["incomplete" in notice.message and "Fence" in notice.message for notice in model.notices] == [
        True
    ]


def test_ifcopenshell_takes_over_when_ifclite_panics(tmp_path, monkeypatch):
    def panic(*_):
        raise BaseException("index out of bounds")

    monkeypatch.setattr(kernels.ifclite_geom, "geometry_data_buffers", panic)
    ifc = Ifc(unit="mm")
    ifc.cut(
        ifc.element([ifc.box((4000, 200, 3000))], "Wall"), [ifc.box((1000, 400, 1000), (1000, -100, 1000))]
    )
    assert area(corners_of(read_ifc(ifc.save(tmp_path / "a.ifc")))) == pytest.approx(26.8 - 2 + 0.8)


@pytest.mark.parametrize("unit", UNITS)
def test_lengths_come_out_in_metres(tmp_path, unit):
    ifc = Ifc(unit=unit)
    ifc.element([ifc.box((100, 200, 300))], placement=ifc.placement((1000, 0, 0)))
    expected = np.array([[1000, 0, 0], [1100, 200, 300]]) * UNITS[unit]
    np.testing.assert_allclose(box(corners_of(read_ifc(ifc.save(tmp_path / "a.ifc")))), expected, atol=1e-4)


def test_units_that_the_project_forgets_to_name_still_count(tmp_path):
    ifc = Ifc(unit="mm")
    ifc.records[ifc.project - 1] = ifc.records[ifc.project - 1].rpartition(",")[0] + ",$);"
    ifc.element([ifc.box((1000, 2000, 3000))])
    assert box(corners_of(read_ifc(ifc.save(tmp_path / "a.ifc"))))[1] == pytest.approx((1, 2, 3))


def test_a_centimetre_cube_keeps_its_shape_at_map_coordinates(tmp_path):
    far, near = (1_934_745.123, 5_403_000.321, 250.0), (1.123, 2.321, 0.0)
    ifc = Ifc()
    places = []
    for at in (far, near, (far[0] + 30_000, far[1], 0.0)):
        ifc.element([ifc.box((0.01,) * 3)], placement=ifc.placement(at))
        ifc.element([ifc.box((0.01,) * 3, at)])
        ifc.element([ifc.FacetedBrep(ifc.ClosedShell(ifc.faces(0.01, at)))])
        ifc.element([ifc.mapped(ifc.shared([ifc.box((0.01,) * 3)]), at)])
        places += [at] * 4
    model = read_ifc(ifc.save(tmp_path / "a.ifc"))
    assert len(model.elements) == len(places)
    for row, at in enumerate(places):
        np.testing.assert_allclose(box(corners_of(model, row)) - at, [[0] * 3, [0.01] * 3], atol=1e-5)


def test_openings_cut_walls_their_layers_and_mirrored_copies(tmp_path):
    ifc = Ifc()
    place = ifc.placement((513_000, 5_403_000, 0), 30)
    slab = ifc.shared([ifc.box((4, 0.2, 3))])
    plain = ifc.element([ifc.box((4, 0.2, 3))], "Wall", placement=place)
    shifted = ifc.element([ifc.mapped(slab, (0.5, 0, 0))], "Wall", placement=place)
    mirrored = ifc.element([ifc.mapped(slab, (4, 0, 0), x=(-1, 0, 0), y=(0, 1, 0))], "Wall", placement=place)
    layered = ifc.element(None, "Wall", placement=place)
    ifc.relate(
        "Aggregates", layered, [ifc.element([ifc.box((4, 0.2, 3))], "BuildingElementPart", placement=place)]
    )
    for wall in (plain, shifted, mirrored, layered):
        ifc.cut(wall, [ifc.box((1, 1, 1))], ifc.placement((1, -0.5, 1), within=place))
    model = read_ifc(ifc.save(tmp_path / "a.ifc"))
    assert [area(corners_of(model, row)) for row in range(len(model.elements))] == pytest.approx(
        [25.6] * 4, 1e-3
    )


def test_only_bodies_are_drawn_and_an_element_without_one_is_named(tmp_path):
    ifc = Ifc()
    ifc.element([ifc.box()], "Space", "Room")
    ifc.element([ifc.box()], "OpeningElement", "Hole")
    ifc.element([ifc.box()], "Wall", "Unnamed body", body=None)
    ifc.element([ifc.box()], "Wall", "Facetation", body="Facetation")
    ifc.element([ifc.polyline((0, 0, 0), (1, 0, 0))], "Beam", "Only an axis", body="Axis")
    model = read_ifc(ifc.save(tmp_path / "a.ifc"))
    assert model.elements["name"].to_pylist() == ["Unnamed body", "Facetation"]
    assert ["Only an axis" in notice.message for notice in model.notices] == [True]


def test_a_placement_that_refers_to_itself_costs_only_its_element(tmp_path):
    ifc = Ifc()
    axes = ifc.axes()
    ifc.element([ifc.box()], name="Loop", placement=ifc.LocalPlacement(type(axes)(axes + 1), axes))
    ifc.element([ifc.box()], name="Good")
    model = read_ifc(ifc.save(tmp_path / "a.ifc"))
    assert model.elements["name"].to_pylist() == ["Good"]
    assert "Loop" in model.notices[0].message


def test_a_column_stands_where_its_grid_axes_cross(tmp_path):
    ifc = Ifc(unit="mm")
    u = ifc.GridAxis("A", ifc.polyline((0, 2000), (9000, 2000)), T)
    v = ifc.GridAxis("1", ifc.polyline((3000, 0), (3000, 9000)), T)
    ifc.Grid(ifc.guid(), *[None] * 4, ifc.placement((10_000, 0, 0)), None, [u], [v], None, None)
    crossing = ifc.VirtualGridIntersection([u, v], [100.0, 200.0, 500.0])
    ifc.element([ifc.box((1000, 2000, 1000))], "Column", placement=ifc.GridPlacement(crossing, None))
    found = box(corners_of(read_ifc(ifc.save(tmp_path / "a.ifc"))))
    np.testing.assert_allclose(found, [[12.8, 2.1, 0.5], [13.8, 4.1, 1.5]], atol=1e-5)


def test_a_repeated_solid_is_meshed_once(tmp_path):
    ifc = Ifc()
    chair = ifc.shared([ifc.box(), ifc.TriangulatedFaceSet(*_triangle(ifc))])
    for number in range(10):
        ifc.element([ifc.mapped(chair)], placement=ifc.placement((number, 0, 0)))
    meshes = read_ifc(ifc.save(tmp_path / "a.ifc")).meshes
    assert (len(meshes.triangles), len(meshes.part_shapes)) == (13, 20)


def _triangle(ifc):
    points = ifc.CartesianPointList3D([(0.0, 0.0, 0.0), (1.0, 0.0, 0.0), (0.0, 1.0, 0.0)])
    return points, None, F, [(1, 2, 3)], None


def test_many_cuts_leave_no_spikes(tmp_path):
    ifc = Ifc()
    ifc.element([drilled_plate(ifc, 16)])
    model = read_ifc(ifc.save(tmp_path / "a.ifc"))
    np.testing.assert_allclose(box(corners_of(model)), [(0, 0, 0), (5.8, 1, 0.2)], atol=0.001)
    assert model.notices == ()


def test_a_polygonal_pipe_is_drawn(tmp_path):
    ifc = Ifc()
    ifc.element([ifc.SweptDiskSolidPolygonal(ifc.polyline((0, 0, 0), (0, 0, 2)), 0.1, None, None, None, 0.5)])
    model = read_ifc(ifc.save(tmp_path / "a.ifc"))
    assert area(corners_of(model)) == pytest.approx(math.pi * (0.4 + 0.02), rel=0.02)
