import math

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from hss_assets_tests.city import files
from hss_assets_tests.city.files import EAST, NORTH, block, prism
from hss_assets_tests.city_features.towns import gable, in_parts, measured, moved

U_SHAPE = [(0, 0), (30, 0), (30, 20), (20, 20), (20, 5), (10, 5), (10, 20), (0, 20)]


def pick(row, names):
    return tuple(row[name] for name in names.split())


def faces(row, kind, names):
    return sorted((pick(s, names) for s in row["surfaces"] if s["surface_type"] == f"{kind}Surface"), key=str)


def turned(shape, which):
    return [
        (kind, [r[::-1] for r in rings] if i in which else rings) for i, (kind, rings) in enumerate(shape)
    ]


def test_a_gable_house(tmp_path):
    row = measured(tmp_path, A=gable())["A"]
    assert pick(row, "min_height max_height min_volume max_volume solid_volume") == (6, 9, 480, 720, 600)
    assert pick(row, "footprint_area area_total_roof area_total_wall area_party_wall") == (80, 100, 240, 0)
    assert pick(row, "surface_count_roof surface_count_wall surface_count_floor") == (2, 4, 1)
    assert pick(row, "footprint_complexity roof_complexity flags") == (0, 1, [])
    names = "azimuth tilt height horizontal_extent slope_extent"
    assert faces(row, "Roof", names) == [(0, 53.13, 3, 10, 5), (180, 53.13, 3, 10, 5)]
    assert faces(row, "Wall", "azimuth tilt surface_area") == [
        (0, 0, 60),
        (180, 0, 60),
        (270, 0, 60),
        (90, 0, 60),
    ]
    assert faces(row, "Ground", "tilt azimuth slope aspect slope_extent") == [(90, -1, 0, None, None)]
    assert shapely.from_wkb(row["building_centroid_geom"]) == shapely.Point(EAST + 5, NORTH + 4)


def test_the_attic_of_c2ts_worked_example(tmp_path):
    row = measured(tmp_path, A=gable(ridge=6 + 4 * math.tan(math.radians(30))))["A"]
    assert row["attic_floor_area"] == pytest.approx(28.0, abs=0.05)


def test_a_shallow_roof_snaps_to_flat_and_keeps_its_exact_slope(tmp_path):
    row = measured(tmp_path, A=gable(ridge=6 + 4 * math.tan(math.radians(5))))["A"]
    expected = [pytest.approx((90, -1, aspect, 5), abs=1e-4) for aspect in (0, 180)]
    assert faces(row, "Roof", "tilt azimuth aspect slope") == expected


@pytest.mark.parametrize("winding", [1, -1])
def test_a_hole_is_taken_from_its_roof(tmp_path, winding):
    shape = block(width=10, depth=10)
    shape[1][1].append([(EAST + x, NORTH + y, 6) for x, y in [(4, 4), (4, 6), (6, 6), (6, 4)][::winding]])
    assert measured(tmp_path, A=shape)["A"]["area_total_roof"] == 96


@given(which=st.sets(st.integers(0, 9)), has_roof=st.booleans())
def test_every_wall_of_a_u_points_outward_however_it_is_wound(tmp_path, which, has_roof):
    shape = [face for face in turned(prism(U_SHAPE, 5), which) if has_roof or face[0] != "RoofSurface"]
    row = measured(tmp_path, A=shape)["A"]
    walls = [s["azimuth"] for s in row["surfaces"] if s["surface_type"] == "WallSurface"]
    assert walls == [270, 180, 90, 0, 270, 0, 90, 0]
    assert pick(row, "solid_volume footprint_complexity") == (450 * 5 if has_roof else None, 1)


@given(angle=st.floats(0, 360), width=st.integers(3, 40), rise=st.integers(1, 6))
def test_turning_a_house_turns_its_azimuths_and_nothing_else(tmp_path, angle, width, rise):
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))

    def turn(x, y, z):
        x, y = x - EAST, y - NORTH
        return EAST + x * cos + y * sin, NORTH - x * sin + y * cos, z

    pair = [moved(gable(x, width=width, ridge=6 + rise), turn) for x in (0, width)]
    row = measured(tmp_path, A=pair[0], B=pair[1])["A"]
    end = 48 + 4 * rise
    expected = width * end, end, 12 * width + end
    assert pick(row, "solid_volume area_party_wall area_total_wall") == pytest.approx(expected, abs=0.021)
    ((azimuth,),) = [face[1:] for face in faces(row, "Wall", "is_party_wall azimuth") if face[0]]
    assert math.cos(math.radians(azimuth - 90 - angle)) == pytest.approx(1, abs=1e-7)


def test_two_ground_faces_at_one_height_both_are_the_footprint(tmp_path):
    row = measured(tmp_path, A=[block(width=4)[0], block(4, width=6)[0], *block()[1:]])["A"]
    assert pick(row, "footprint_area surface_count_floor solid_volume") == (80, 2, 480)
    assert shapely.from_wkb(row["building_footprint_geom"]).area == 80


def test_the_walls_between_two_parts_are_gone(tmp_path):
    row = measured(tmp_path, in_parts("A", block(height=9), block(10, width=5, height=3)))["A"]
    assert pick(row, "area_total_wall area_party_wall footprint_area") == (36 * 9 + 26 * 3 - 2 * 24, 0, 120)
    assert pick(row, "max_height solid_volume surface_count_wall") == (7, 840, 7)
    assert (48, 6, 90) in faces(row, "Wall", "surface_area height azimuth")
    assert [pick(solid, "owner_object_id max_height") for solid in row["solids"]] == [("p0", 9), ("p1", 3)]


def test_a_part_on_a_roof_hides_that_much_of_it_and_adds_no_footprint(tmp_path):
    row = measured(tmp_path, in_parts("A", block(), block(2, 2, 4, 4, 3, base=6)))["A"]
    assert pick(row, "footprint_area area_total_roof solid_volume") == (80, 80, 528)
    holed = shapely.from_wkb(next(s["geom"] for s in row["surfaces"] if s["surface_area"] == 64))
    assert holed.interiors[0].bounds == (EAST + 2, NORTH + 2, EAST + 6, NORTH + 6)


def test_parts_that_are_open_towards_each_other_enclose_a_volume_together(tmp_path):
    west, east = block(), block(10)
    del west[4], east[2]
    assert pick(measured(tmp_path, in_parts("A", west, east))["A"], "solid_volume flags") == (960, [])


def test_a_wall_is_split_between_the_open_air_and_two_neighbours(tmp_path):
    rows = measured(tmp_path, A=block(depth=12), B=block(10, depth=4, height=3), C=block(10, 6, depth=6))
    east = [
        face[1:]
        for face in faces(rows["A"], "Wall", "azimuth surface_area neighbour_object_id")
        if face[0] == 90
    ]
    assert east == [(12, "B"), (24, None), (36, "C")]
    assert pick(rows["A"], "attached_neighbour_id attached_neighbour_class area_party_wall") == (
        ["B", "C"],
        2,
        48,
    )
    assert pick(rows["B"], "attached_neighbour_id area_party_wall surface_count_wall") == (["A"], 12, 3)


def test_one_shared_piece_goes_to_the_neighbour_with_most_of_it(tmp_path):
    rows = measured(tmp_path, A=block(), B=block(10, depth=3), C=block(10, 3, depth=5))
    assert (48, "C") in faces(rows["A"], "Wall", "surface_area neighbour_object_id")


@pytest.mark.parametrize(
    ("x", "y", "party"),
    [(10.1, 0, 48), (10.11, 0, None), (9.97, 0, 48), (10, 7, 6), (10, 7.5, None), (10, 8, None)],
)
def test_what_counts_as_attached(tmp_path, x, y, party):
    rows = measured(tmp_path, A=block(), B=block(x, y))
    found = [pick(row, "has_attached_neighbour area_party_wall") for row in rows.values()]
    assert found == [(party is not None, party or 0)] * 2


def test_a_boundary_of_many_short_edges_is_attached_too(tmp_path):
    stepped = prism([(0, 0), *((10, y / 2) for y in range(17)), (0, 8)], 6)
    assert measured(tmp_path, A=stepped, B=block(10))["A"]["area_party_wall"] == 48


@pytest.mark.parametrize(("extra", "count"), [(0.03, 3), (0.05, 4)])
def test_a_strip_above_a_neighbour_counts_from_four_centimetres(tmp_path, extra, count):
    assert measured(tmp_path, A=block(height=6 + extra), B=block(10))["A"]["surface_count_wall"] == count


@pytest.mark.parametrize("top", [6, 5])
def test_a_self_crossing_ring_has_no_area_and_harms_no_other_building(tmp_path, top):
    bad = block()
    a, b, c, d = bad[3][1][0]
    bad[3][1][0] = [a, b, d, (*c[:2], top)]
    rows = measured(tmp_path, A=bad, B=block(10))
    assert (False, None) in faces(rows["A"], "Wall", "is_valid surface_area")
    assert pick(rows["A"], "area_total_wall solid_volume area_total_roof") == (None, None, 80)
    assert "invalid_face" in rows["A"]["flags"]
    assert pick(rows["B"], "area_party_wall solid_volume flags") == (48, 480, [])


def test_each_fault_has_its_flag(tmp_path):
    sliver = [*block(), ("WallSurface", [[(EAST, NORTH, 0), (EAST + 1, NORTH, 0), (EAST, NORTH, 0.004)]])]
    warped = moved(block(40), lambda x, y, z: (x, y, z + 0.2 * ((x, y, z) == (EAST + 40, NORTH, 6))))
    rows = measured(
        tmp_path, A=sliver, B=[block(20)[0], *block(20)[2:]], C=warped, D=block(60)[1:], E=block(80)[:1]
    )
    flags = [["sliver"], ["open_solid"], ["non_planar"], ["open_solid", "no_ground"]]
    assert [rows[name]["flags"] for name in "ABCD"] == flags
    assert (0, True) in faces(rows["A"], "Wall", "surface_area area_below_precision")
    assert pick(rows["B"], "solid_volume max_volume") == (None, 480)
    assert pick(rows["D"], "footprint_area min_volume has_attached_neighbour max_height") == (
        None,
        None,
        None,
        6,
    )
    assert not rows["E"]["is_shown"]


def test_a_solid_without_semantics_or_in_triangles_measures_the_same(tmp_path):
    fans = [(kind, [[r[0], r[i], r[i + 1]]]) for kind, (r,) in gable(20) for i in range(1, len(r) - 1)]
    rows = measured(tmp_path, files.building("A", files.plain_solid(gable())), B=fans)
    names = "solid_volume area_total_wall area_total_roof footprint_area max_height"
    assert [pick(row, names) for row in rows.values()] == [(600, 240, 100, 80, 9)] * 2
