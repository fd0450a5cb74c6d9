"""Shapes that the kernels get wrong by themselves, against arithmetic."""

import math
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from hss_assets.bim.ifc.reader import read_ifc
from hss_assets_tests.bim.archives import converted
from hss_assets_tests.bim.ifc_files import AREA, F, Ifc, Raw, T
from hss_assets_tests.bim.measures import area, box, corners_of, volume
from hss_assets_tests.bim.solids import SOLIDS, _arc, _bend, _boolean, _clip, _closed, _indexed, _rectangle

CASES = Path(__file__).parent / "cases"
DISC_M2 = math.pi * 0.1**2
ELBOW = (0, 0, 0), (3, 0, 0), (3, 4, 0), (3, 4, 5)


@pytest.fixture
def ifc():
    return Ifc(degrees=True)


@pytest.fixture
def drawn(ifc, tmp_path):
    """The triangles of each solid, as an element of its own."""

    def read(*solids):
        for solid in solids:
            ifc.element([solid])
        model = read_ifc(ifc.save(tmp_path / "a.ifc"))
        assert model.notices == ()
        return [corners_of(model, row) for row in range(len(model.elements))]

    return read


def length_of(pipe):
    """The 24 sides of its section enclose 1.1 % less than the circle."""
    return pytest.approx(volume(pipe) / DISC_M2, rel=0.015)


def test_a_drawings_camera_is_not_drawn():
    model = read_ifc(CASES / "drawing-camera.ifc")
    assert (model.elements["name"].to_pylist(), model.notices) == (["box"], ())


def test_a_folded_sheet_encloses_its_length_times_its_thickness():
    model = read_ifc(CASES / "folded-sheet.ifc")
    assert (volume(corners_of(model)), model.notices) == (pytest.approx(0.014, rel=1e-4), ())
    np.testing.assert_allclose(box(corners_of(model)), [(-0.005, -0.005, 0), (0.605, 0.4, 1)], atol=1e-5)


def test_centre_lines_that_are_curved_or_closed(ifc, drawn):
    square = ifc.polyline((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))
    lines = {math.pi: _arc(ifc, 0, 90), 4: square, 2 * math.pi: ifc.Circle(ifc.axes((0, 0)), 1.0)}
    sheets = drawn(*(ifc.extrude(ifc.CenterLineProfileDef(AREA, "a;b", c, 0.01)) for c in lines.values()))
    assert list(map(volume, sheets)) == pytest.approx([0.01 * length for length in lines], rel=0.003)


def test_a_rational_spline_can_be_a_circle(ifc, drawn):
    corners = (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0)
    none, weights = Raw(".UNSPECIFIED."), [1.0, 0.5**0.5] * 4 + [1.0]
    knots = [3, 2, 2, 2, 3], [0.0, 1.0, 2.0, 3.0, 4.0]
    points = [ifc.point(*corner) for corner in corners]
    circle = ifc.RationalBSplineCurveWithKnots(2, points, none, T, F, *knots, none, weights)
    [column] = drawn(ifc.extrude(_closed(ifc, circle)))
    assert volume(column) == pytest.approx(math.pi, rel=0.01)


def test_a_curve_extruded_to_a_surface(ifc, drawn):
    [fence] = drawn(SOLIDS["extruded surface"](ifc))
    assert (area(fence), box(fence).tolist()) == (pytest.approx(8), [[0, 0, 0], [2, 2, 2]])


@pytest.mark.parametrize("seed", range(5))
def test_a_pipe_keeps_its_width_round_any_corner(ifc, drawn, seed):
    steps = np.random.default_rng(seed).uniform((1, -3, -3), (3, 3, 3), (6, 3))
    path = list(map(tuple, np.cumsum(steps, axis=0)))
    solid, hollow = drawn(
        *(ifc.SweptDiskSolid(ifc.polyline(*path), 0.1, inner, None, None) for inner in (None, 0.05))
    )
    assert length_of(solid) == sum(math.dist(*leg) for leg in pairwise(path))
    assert volume(hollow) == pytest.approx(0.75 * volume(solid))


def test_a_pipe_has_its_fillets(ifc, drawn):
    [bar] = drawn(ifc.SweptDiskSolidPolygonal(ifc.polyline(*ELBOW), 0.1, None, None, None, 1.0))
    assert length_of(bar) == 12 - 2 * (2 - math.pi / 2)
    # The corner lies √2 - 1 from the middle of its fillet.
    assert np.linalg.norm(bar - (3, 0, 0), axis=2).min() == pytest.approx(2**0.5 - 1 - 0.1, abs=0.02)


@pytest.mark.parametrize(
    ("path", "start", "end", "length"),
    [
        ("polyline", 0, 1, 3), ("polyline", 0, 1.5, 5), ("polyline", 0.5, 2, 5.5), ("polyline", 0, 3, 12),
        ("polyline", 0, 12, 12), ("polyline", 0, 8, 8), ("straight", 0, 0.25, 2.5), ("straight", 0, 4, 4),
        ("bend", 0, 46, 3 + math.pi / 2), ("bend", 1, 91, math.pi), ("bend", 0, 92, 6 + math.pi),
        ("bend", 0, 1, 6 + math.pi), ("bend", 0, 3, 6 + math.pi), ("bend", 0, 6 + math.pi, 6 + math.pi),
        ("bend", 0, 2 + math.pi / 2, 6 + math.pi), ("circle", 0, 90, math.pi), ("line", 0, 2, 6),
        ("arc", 30, 120, math.pi), ("arc", 0, 45, math.pi / 2), ("indexed", 0, 2, 2 + math.pi),
    ],
)  # fmt: skip
def test_a_pipe_ends_where_its_sweep_does(ifc, drawn, path, start, end, length):
    paths = {
        "polyline": ifc.polyline(*ELBOW),
        "straight": ifc.polyline((0, 0, 0), (10, 0, 0)),
        "bend": _bend(ifc),
        "circle": ifc.Circle(ifc.axes(), 2.0),
        "line": ifc.Line(ifc.point(0, 0, 0), ifc.Vector(ifc.up, 3.0)),
        "arc": _arc(ifc, 30, 120, at=(0, 0, 0)),
        "indexed": _indexed(ifc, [(0, 0, 0), (2, 0, 0), (3, 0, 1), (2, 0, 2), (0, 0, 2)]),
    }
    [pipe] = drawn(ifc.SweptDiskSolid(paths[path], 0.1, None, float(start), float(end)))
    assert length_of(pipe) == length


def test_an_exporter_that_ends_every_sweep_at_one_means_the_whole_path(ifc, drawn):
    pipes = drawn(*(ifc.SweptDiskSolid(ifc.polyline(*ELBOW[:n]), 0.1, None, 0.0, 1.0) for n in (2, 3, 4)))
    assert list(map(length_of, pipes)) == [3, 7, 12]


@pytest.mark.parametrize(("end", "length"), [(1.5, 5), (2.0, 7), (7.0, 7)])
def test_a_profile_ends_where_its_sweep_does(ifc, drawn, end, length):
    shared = _rectangle(ifc), ifc.axes(), ifc.polyline(*ELBOW[:3]), 0.0, end
    ducts = drawn(
        ifc.FixedReferenceSweptAreaSolid(*shared, ifc.up),
        ifc.SurfaceCurveSweptAreaSolid(*shared, ifc.Plane(ifc.axes())),
    )
    assert [abs(volume(duct)) for duct in ducts] == pytest.approx([0.08 * length] * 2, rel=0.01)


def test_a_pipe_that_is_cut_or_cuts_keeps_its_width_too(ifc, drawn):
    def pipe():
        return ifc.SweptDiskSolid(ifc.polyline(*ELBOW), 0.1, None, 0.0, 2.0)

    ifc.cut(ifc.element([pipe()]), [ifc.box((1, 1, 1), (1, -0.5, -0.5))])
    cut, block = drawn(_boolean(ifc, "DIFFERENCE", pipe(), first=ifc.box((2, 2, 1), (2, -1, -0.5))))
    assert length_of(cut) == 6
    assert 4 - volume(block) == pytest.approx(2 * DISC_M2, rel=0.015)


def test_sweeps_in_millimetres(tmp_path):
    ifc = Ifc("IFC2X3", unit="mm")
    path = ifc.polyline((0, 0, 0), (3000, 0, 0), (3000, 4000, 0))
    ifc.element([ifc.SweptDiskSolid(path, 100.0, None, 0.0, 2.0)])
    sheet = ifc.CenterLineProfileDef(AREA, None, ifc.polyline((0, 400), (0, 0), (600, 0)), 10.0)
    ifc.element([ifc.extrude(sheet, 1000)])
    model = read_ifc(ifc.save(tmp_path / "a.ifc"))
    assert (length_of(corners_of(model, 0)), volume(corners_of(model, 1))) == (7, pytest.approx(0.01, 1e-4))


def test_a_host_that_is_cut_away_is_no_fault():
    model = read_ifc(CASES / "host-cut-away.ifc")
    assert (model.elements["name"].to_pylist(), model.notices) == (["box"], ())


@pytest.mark.parametrize(
    ("openings", "left_m3"),
    [
        ([((1, 0.1, 2), (0, 0, 0))], []),
        ([((3, 3, 4), (-1, -1, -1))], []),
        ([((1, 0.3, 1), (0, -0.1, 0)), ((1, 0.3, 1), (0, -0.1, 1))], []),
        ([((0.98, 0.3, 2), (0, -0.1, 0))], [0.004]),
        ([((1, 0.3, 0.99), (0, -0.1, 0)), ((1, 0.3, 1), (0, -0.1, 1))], [0.001]),
    ],
    ids=["its own size", "far larger", "in two halves", "all but an edge", "all but a strip"],
)
def test_openings_may_leave_nothing(ifc, drawn, openings, left_m3):
    wall = ifc.element([ifc.box((1, 0.1, 2))], "Wall")
    for opening in openings:
        ifc.cut(wall, [ifc.box(*opening)])
    assert list(map(volume, drawn())) == pytest.approx(left_m3, rel=1e-3)


def _above(ifc, height, x_to=None):
    plane = ifc.Plane(ifc.axes((0, 0, height)))
    if x_to is None:
        return ifc.HalfSpaceSolid(plane, F)
    outline = ifc.polyline((-1, -1), (x_to, -1), (x_to, 3), (-1, 3), (-1, -1))
    return ifc.PolygonalBoundedHalfSpace(plane, F, ifc.axes(), outline)


def _core(ifc):
    solid = None
    for normal in (*np.eye(3), *-np.eye(3)):
        plane = ifc.Plane(ifc.axes(1 + normal / 2, tuple(normal), tuple(np.roll(normal, 1))))
        solid = _clip(ifc, ifc.HalfSpaceSolid(plane, F), solid)
    return solid


# Each begins with a cube of 2 m.
BOOLEANS = {
    "a larger tool": (lambda i: _boolean(i, "DIFFERENCE", i.box((4, 4, 4), (-1, -1, -1))), []),
    "a tool of its own size": (lambda i: _boolean(i, "DIFFERENCE", i.box((2, 2, 2))), []),
    "all but a strip": (lambda i: _boolean(i, "DIFFERENCE", i.box((4, 4, 4), (-1, -1, 0.01))), [0.04]),
    "a half-space": (lambda i: _clip(i, _above(i, -1)), []),
    "a half-space from its foot": (lambda i: _clip(i, _above(i, 0)), []),
    "a half-space that misses it": (lambda i: _clip(i, _above(i, 2)), [8]),
    "a bounded half-space": (lambda i: _clip(i, _above(i, -1, 3)), []),
    "a bounded half-space over a part": (lambda i: _clip(i, _above(i, -1, 1.5)), [2]),
    "a tool and a half-space": (
        lambda i: _boolean(i, "DIFFERENCE", i.box((2, 2, 1.5)), first=_clip(i, _above(i, 1))), []
    ),
    "a cut of nothing": (lambda i: _clip(i, _above(i, 1), _clip(i, _above(i, -1))), []),
    "a tree": (lambda i: i.CsgSolid(_clip(i, _above(i, -1))), []),
    "half-spaces all round": (_core, [1]),
    "an intersection with what is apart": (lambda i: _boolean(i, "INTERSECTION", i.box(at=(3, 0, 0))), []),
    "an intersection with what touches": (lambda i: _boolean(i, "INTERSECTION", i.box(at=(2, 0, 0))), []),
    "an intersection with what is within": (lambda i: _boolean(i, "INTERSECTION", i.box()), [1]),
    "an intersection with a half-space": (lambda i: _boolean(i, "INTERSECTION", _above(i, 3)), []),
}  # fmt: skip


@pytest.mark.parametrize("name", BOOLEANS)
def test_a_boolean_may_leave_nothing(ifc, drawn, name):
    solid, left_m3 = BOOLEANS[name]
    assert list(map(volume, drawn(solid(ifc)))) == pytest.approx(left_m3, rel=1e-3)


@pytest.mark.parametrize("fast", [True, False])
def test_a_clipping_and_an_opening_may_share_the_work(tmp_path, fast):
    ifc = Ifc(unit="mm")
    for opening_mm in (1000, 750):
        wall = ifc.element([_clip(ifc, _above(ifc, 1000), ifc.box((2000, 2000, 2000)))], "Wall")
        ifc.cut(wall, [ifc.box((2000, 2000, opening_mm))])
    model = read_ifc(ifc.save(tmp_path / "a.ifc"), fast=fast)
    assert (len(model.elements), volume(corners_of(model)), model.notices) == (1, pytest.approx(1, 1e-3), ())


def test_zones_and_provisions_keep_their_rows_and_are_drawn_only_if_see_through(ifc, tmp_path):
    def add(kind, object_type=None, predefined=None, transparency=None):
        solid = ifc.box()
        if transparency is not None:
            ifc.style(solid, (1, 0, 0), transparency)
        shape = ifc.ProductDefinitionShape(None, None, [ifc.representation([solid])])
        getattr(ifc, kind)(
            ifc.guid(), None, None, None, object_type, ifc.placement(), shape, None, predefined
        )

    add("SpatialZone")
    add("BuildingElementProxy", predefined=Raw(".PROVISIONFORVOID."), transparency=0.0)
    add("BuildingElementProxy", "ProvisionForVoid")
    add("SpatialZone", transparency=0.8)
    add("BuildingElementProxy")
    archive = converted(ifc.save(tmp_path / "a.ifc"), tmp_path)
    assert sorted(archive.tileset().features) == [4, 5]
    assert archive.sql("SELECT FeatureID FROM features ORDER BY 1") == [(1,), (2,), (3,), (4,), (5,)]


def test_a_malformed_curve_or_placement_costs_only_its_element(ifc, tmp_path):
    none, points = Raw(".UNSPECIFIED."), [ifc.point(x, x % 2) for x in range(4)]
    spline = ifc.BSplineCurveWithKnots(3, points, none, F, F, [4, 2_000_000_000], [0.0, 1.0], none)
    ifc.element([ifc.extrude(ifc.CenterLineProfileDef(AREA, None, spline, 0.1))])
    ifc.element([ifc.extrude(ifc.CenterLineProfileDef(AREA, None, ifc.polyline((0, 0)), 0.1))])
    ifc.element([ifc.box()], placement=ifc.box())
    ifc.element([ifc.box()], name="Good")
    model = read_ifc(ifc.save(tmp_path / "a.ifc"))
    assert model.elements["name"].to_pylist() == ["Good"]
    assert "3 elements could not be meshed" in model.notices[0].message


def test_a_cut_solid_that_cannot_be_meshed_is_still_told(ifc, tmp_path):
    broken = ifc.extrude(_closed(ifc, None))
    ifc.cut(ifc.element([ifc.box((4, 1, 3)), broken], "Wall", "Half"), [ifc.box()])
    [notice] = read_ifc(ifc.save(tmp_path / "a.ifc")).notices
    assert "incomplete" in notice.message
