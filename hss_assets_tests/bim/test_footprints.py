import numpy as np
import pytest
import shapely
from hypothesis import assume, given
from hypothesis import strategies as st

from hss_assets.bim import footprints
from hss_assets.bim.ifc.reader import read_ifc
from hss_assets_tests.bim.ifc_files import Ifc


@pytest.mark.parametrize("batch", [50, 1000])
def test_outlines_follow_the_shape(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(footprints, "_TRIANGLES_AT_ONCE", batch)
    ifc = Ifc()
    ifc.element(
        [ifc.box((10, 2, 1)), ifc.box((2, 10, 1))], placement=ifc.placement((513_000, 5_403_000, 0), 30)
    )
    ifc.cut(ifc.element([ifc.box((10, 10, 1))], "Slab"), [ifc.box((4, 4, 3), (3, 3, -1))])
    ifc.element([ifc.box(), ifc.box(at=(5, 0, 0))])
    ifc.element([ifc.mapped(ifc.shared([ifc.box((3, 2, 1))]), x=(-1, 0, 0), y=(0, 1, 0))])
    ifc.element([ifc.ShellBasedSurfaceModel([ifc.OpenShell(ifc.faces(2)[2:3])])], name="an upright sheet")
    found = footprints.find_footprints(read_ifc(ifc.save(tmp_path / "a.ifc")).meshes, 6)
    *drawn, undrawn = found.outlines
    assert [outline.area for outline in drawn] == pytest.approx([36, 84, 2, 6, 0.008], abs=0.001)
    assert [len(outline.geoms) for outline in drawn] == [1, 1, 2, 1, 1]
    assert undrawn is None
    assert found.low_m[3].tolist() == pytest.approx([-3, 0, 0])


def test_an_element_larger_than_a_batch_is_outlined_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(footprints, "_TRIANGLES_AT_ONCE", 7)
    ifc = Ifc()
    ifc.element([ifc.box((3, 2, 1))])
    found = footprints.find_footprints(read_ifc(ifc.save(tmp_path / "a.ifc")).meshes, 1)
    assert (found.outlines[0].area, found.triangles) == (pytest.approx(6, abs=0.05), 12)
    assert found.high_m.tolist() == [[3, 2, 1]]


def test_a_footprint_reaches_as_far_as_an_upright_sheet(tmp_path):
    ifc = Ifc()
    ifc.element([ifc.box((2, 2, 1)), ifc.ShellBasedSurfaceModel([ifc.OpenShell(ifc.faces(5)[2:3])])])
    [outline] = footprints.find_footprints(read_ifc(ifc.save(tmp_path / "a.ifc")).meshes, 1).outlines
    assert outline.bounds == pytest.approx((0, 0, 5, 2), abs=0.001)


def test_a_hairline_between_triangles_loses_nothing():
    corners = np.array([[(0, 0), (2, 0), (2, 2 - 1e-7)], [(0, 1e-7), (2, 2 + 1e-7), (0, 2)]])
    assert footprints._unite(corners).area == pytest.approx(4)


@given(st.lists(st.tuples(*[st.integers(0, 6)] * 6), min_size=1, max_size=12))
def test_triangles_unite_as_geos_unites_them(triangles):
    corners = np.array(triangles, float).reshape(-1, 3, 2)
    polygons = shapely.polygons(corners)
    has_area = shapely.area(polygons) > 0
    assume(has_area.any())
    difference = footprints._unite(corners[has_area]) ^ shapely.union_all(polygons[has_area])
    assert difference.buffer(-0.005).is_empty
