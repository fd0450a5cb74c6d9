from collections import Counter

import pytest

from hss_assets.bim.ifc.reader import read_ifc
from hss_assets_tests.bim.ifc_files import AREA, F, Ifc, Raw, T
from hss_assets_tests.bim.measures import area, parts_of

RED, GREEN, BLUE = (1, 0, 0), (0, 1, 0), (0, 0, 1)


@pytest.fixture
def ifc():
    return Ifc()


@pytest.fixture
def colours(ifc, tmp_path):
    """The area of the first element in each colour."""

    def read():
        model = read_ifc(ifc.save(tmp_path / "a.ifc"))
        areas = Counter()
        for colour, corners in parts_of(model, 0):
            areas[colour] += area(corners)
        return {colour: round(size, 2) for colour, size in areas.items()}

    return read


def frame_and_pane(ifc):
    outer = ifc.polyline((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))
    inner = ifc.polyline((0.1, 0.1), (0.1, 0.9), (0.9, 0.9), (0.9, 0.1), (0.1, 0.1))
    frame = ifc.extrude(ifc.ArbitraryProfileDefWithVoids(AREA, None, outer, [inner]), 0.05)
    return frame, ifc.box((0.8, 0.8, 0.01), (0.1, 0.1, 0.02))


FRAME_M2, PANE_M2 = 1.08, 1.31


def test_glass_is_see_through_and_its_frame_is_not(ifc, colours):
    frame, pane = frame_and_pane(ifc)
    ifc.style(frame, RED)
    ifc.style(pane, BLUE, 0.75)
    ifc.element([ifc.mapped(ifc.shared([frame, pane]))], "Window")
    assert colours() == {(*RED, 1): FRAME_M2, (*BLUE, 0.25): PANE_M2}


def test_glass_is_found_by_its_shape_where_only_the_materials_are_listed(ifc, colours):
    window = ifc.element(list(frame_and_pane(ifc)), "Window")
    materials = ifc.MaterialList([ifc.material("Klar", BLUE, 0.5), ifc.material("Holz", RED)])
    ifc.relate("AssociatesMaterial", [window], materials)
    assert colours() == {(*RED, 1): FRAME_M2, (*BLUE, 0.5): PANE_M2}


def test_a_window_with_no_style_at_all_still_has_glass(ifc, colours):
    ifc.element(list(frame_and_pane(ifc)), "Window")
    assert {size: colour[3] < 1 for colour, size in colours().items()} == {FRAME_M2: False, PANE_M2: True}


def test_shape_aspects_tie_solids_to_materials(ifc, colours):
    solids = {"Head": ifc.box(), "Foot": ifc.box((2, 2, 2))}
    element = ifc.element(list(solids.values()))
    constituents = []
    for (name, solid), rgb in zip(solids.items(), (RED, GREEN), strict=True):
        ifc.ShapeAspect([ifc.representation([solid])], name, None, Raw(".U."), None)
        constituents.append(ifc.MaterialConstituent(name, None, ifc.material(name, rgb), None, None))
    ifc.relate("AssociatesMaterial", [element], ifc.MaterialConstituentSet(None, None, constituents))
    assert colours() == {(*RED, 1): 6, (*GREEN, 1): 24}


def test_a_style_on_a_mapped_item_reaches_the_solids_that_have_none(ifc, colours):
    styled = ifc.box()
    ifc.style(styled, RED)
    mapped = ifc.mapped(ifc.shared([styled, ifc.box((2, 2, 2))]))
    ifc.style(mapped, GREEN)
    ifc.element([mapped])
    assert colours() == {(*RED, 1): 6, (*GREEN, 1): 24}


def test_faces_keep_their_own_styles(ifc, colours):
    faces = ifc.faces()
    brep = ifc.FacetedBrep(ifc.ClosedShell(faces))
    ifc.style(brep, RED)
    ifc.style(faces[1], GREEN)
    ifc.element([brep])
    assert colours() == {(*RED, 1): 5, (*GREEN, 1): 1}


@pytest.mark.parametrize("mirrored", [False, True])
def test_faces_keep_their_styles_where_an_opening_cuts_them(ifc, colours, mirrored):
    faces = ifc.faces()
    brep = ifc.FacetedBrep(ifc.ClosedShell(faces))
    for item, rgb in ((brep, RED), (faces[0], BLUE), (faces[1], GREEN)):
        ifc.style(item, rgb)
    solid = ifc.mapped(ifc.shared([brep]), (1, 0, 0), x=(-1, 0, 0), y=(0, 1, 0)) if mirrored else brep
    ifc.cut(ifc.element([solid], "Slab"), [ifc.box((0.5, 0.5, 3), (0.25, 0.25, -1))])
    assert colours() == {(*RED, 1): 4 + 2, (*GREEN, 1): 0.75, (*BLUE, 1): 0.75}


def test_two_colours_in_one_plane_stay_apart_where_an_opening_cuts_both(ifc, colours):
    corners = [
        (x, y, z) for x in (0.0, 1.0, 4.0) for y, z in ((0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0))
    ]
    loops = [(4, 3, 2, 1), (9, 10, 11, 12)]
    loops += [(a + n, a + n % 4 + 1, a + n % 4 + 5, a + n + 4) for a in (0, 4) for n in (1, 2, 3, 4)]
    faces = [ifc.IndexedPolygonalFace(loop) for loop in loops]
    bar = ifc.PolygonalFaceSet(ifc.CartesianPointList3D(corners), T, faces, None)
    palette = ifc.ColourRgbList([(1.0, 0.0, 0.0), (0.0, 0.0, 1.0)])
    ifc.IndexedColourMap(bar, None, palette, [1, 1, 2, 2, 2, 2, 1, 1, 1, 1])
    ifc.cut(ifc.element([bar], "Beam"), [ifc.box((1, 0.5, 3), (0.5, 0.25, -1))])
    assert colours() == {(*BLUE, 1): 4 - 0.5, (*RED, 1): 14 - 0.5 + 3}


@pytest.mark.parametrize("schema", ["IFC4", "IFC4X3_ADD2"])
def test_a_heat_map_keeps_every_colour(ifc, colours, schema):
    ifc.schema, count = schema, 200
    corners = [(float(x), y, 0.0) for x in range(count + 1) for y in (0.0, 2.0)]
    points = ifc.CartesianPointList3D(corners, *[None] * (schema != "IFC4"))
    surface = ifc.TriangulatedFaceSet(
        points, None, None, [(2 * n + 1, 2 * n + 3, 2 * n + 2) for n in range(count)], None
    )
    shades = [(n / 256, 0.0, 0.0) for n in range(count)]
    ifc.IndexedColourMap(surface, None, ifc.ColourRgbList(shades), list(range(1, count + 1)))
    ifc.element([surface])
    assert colours() == {(*shade, 1): 1 for shade in shades}


@pytest.mark.parametrize("polygonal", [False, True])
def test_indexed_colour_maps(ifc, colours, polygonal):
    points = ifc.CartesianPointList3D([(0.0, 0.0, 0.0), (2.0, 0.0, 0.0), (0.0, 2.0, 0.0), (0.0, 0.0, 1.0)])
    faces = [(1, 2, 3), (1, 2, 4)]
    if polygonal:
        surface = ifc.PolygonalFaceSet(points, F, [ifc.IndexedPolygonalFace(face) for face in faces], None)
    else:
        surface = ifc.TriangulatedFaceSet(points, None, F, faces, None)
    ifc.IndexedColourMap(surface, 0.5, ifc.ColourRgbList([(1.0, 0.0, 0.0), (0.0, 0.0, 1.0)]), [2, 1])
    ifc.element([surface])
    assert colours() == {(*BLUE, 0.5): 2, (*RED, 0.5): 1}


@pytest.mark.parametrize(
    ("material", "clear"), [("Glass, clear", True), ("Glass wool", False), ("Steel", False)]
)
def test_a_material_without_a_style_is_glass_by_its_name(ifc, colours, material, clear):
    ifc.relate("AssociatesMaterial", [ifc.element([ifc.box()], "Plate")], ifc.material(material))
    assert [colour[3] < 1 for colour in colours()] == [clear]


def test_an_air_gap_does_not_make_a_wall_see_through(ifc, colours):
    materials = ifc.material("Air", BLUE, 0.9), ifc.material("Brick", RED)
    layers = ifc.MaterialLayerSet([ifc.MaterialLayer(m, 0.02, *[None] * 5) for m in materials], None, None)
    ifc.relate("AssociatesMaterial", [ifc.element([ifc.box((1, 0.04, 1))], "Wall")], layers)
    assert list(colours()) == [(*RED, 1)]


def test_wholly_transparent_glass_can_still_be_seen_and_picked(ifc, colours):
    pane = ifc.box()
    ifc.style(pane, BLUE, 1.0)
    ifc.element([pane], "Plate")
    assert list(colours()) == [(*BLUE, 0.1)]
