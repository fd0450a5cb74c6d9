"""Buildings of several solids, and shells that leave something out."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import shapely
from shapely import affinity

from hss_assets_tests.city import files
from hss_assets_tests.city.files import block, prism
from hss_assets_tests.city_features.test_measures import pick
from hss_assets_tests.city_features.towns import gable, in_parts, measured, moved

CASES = Path(__file__).with_name("cases")
TOTALS = "footprint_area area_total_roof area_total_wall solid_volume"


def installation(shape, prefix=None):
    inner = f"<bldg:BuildingInstallation>{files.surfaces(shape, prefix)}</bldg:BuildingInstallation>"
    return f"<bldg:outerBuildingInstallation>{inner}</bldg:outerBuildingInstallation>"


def composite(*solids):
    """Each solid is a list of polygons and links."""
    shells = (files.solid(s).replace("bldg:lod2Solid", "gml:solidMember") for s in solids)
    return f"<bldg:lod2Solid><gml:CompositeSolid>{''.join(shells)}</gml:CompositeSolid></bldg:lod2Solid>"


def polygons(shape):
    return [files.polygon(rings) for _, rings in shape]


@pytest.mark.parametrize(
    ("name", "totals"),
    [
        ("overlapping-parts.city.json", (150, 150, 300, 900)),
        ("composite-solid.city.json", (160, 160, 336, 960)),
        ("roof-in-installation.gml", (80, 80, 216, 480)),
    ],
)
def test_the_sample_files(town, name, totals):
    town.put(name, (CASES / name).read_bytes())
    town.extract()
    (row,) = town.features().values()
    assert (pick(row, TOTALS), row["flags"]) == (totals, [])


@pytest.mark.parametrize(
    ("other", "totals"),
    [
        (block(), (80, 80, 216, 480)),
        (block(2, 2, 4, 4, 3), (80, 80, 216, 480)),
        (block(2, 2, 4, 4, 12), (80, 80, 216 + 16 * 6, 480 + 16 * 6)),
        (block(2, 2, 4, 4, 5, base=4), (80, 80, 216 + 16 * 3, 480 + 16 * 3)),
        (block(8, 0, 6, 8, 3), (112, 112, 216 - 24 + 16 * 3, 480 + 32 * 3)),
    ],
    ids=["twice", "inside", "tower", "sunk into the roof", "wing"],
)
def test_parts_that_reach_into_each_other_count_once(tmp_path, other, totals):
    as_one = files.building(
        "B", composite(*(polygons(moved(s, lambda x, y, z: (x + 50, y, z))) for s in (block(), other)))
    )
    rows = measured(tmp_path, in_parts("A", block(), other), as_one)
    assert pick(rows["A"], TOTALS) == totals
    assert pick(rows["B"], TOTALS) == totals


def test_the_ground_under_two_parts_counts_towards_the_taller(tmp_path):
    row = measured(tmp_path, in_parts("A", block(), block(0, 0, 5, 8, 12)))["A"]
    assert pick(row, "max_height max_volume solid_volume") == (9, 720, 720)


def test_two_gabled_wings_that_cross(tmp_path):
    def quarter_turn(x, y, z):
        return files.EAST + 10 - (y - files.NORTH - 4), files.NORTH + 4 + (x - files.EAST - 10), z

    row = measured(tmp_path, in_parts("A", gable(width=20), moved(gable(width=20), quarter_turn)))["A"]
    # Both hold the 8 m square up to the eave, and a pyramid on it. The roofs rise 3 in 4.
    assert pick(row, TOTALS) == (256, 256 * 1.25, 80 * 6 + 4 * 12, 2 * 1200 - 64 * 6 - 64)


@pytest.mark.parametrize("seed", range(12))
def test_any_heap_of_prisms_measures_as_its_slices_do(tmp_path, seed):
    random = np.random.default_rng(seed)
    plans = [
        affinity.rotate(shapely.box(*random.uniform(0, 6, 2), *random.uniform(9, 15, 2)), angle)
        for angle in random.choice([20, 20, random.uniform(0, 90)], 4)
    ]
    heights = random.integers(3, 8, len(plans)).tolist()
    shapes = [
        prism(np.round(p.exterior.coords[:-1], 3).tolist(), h) for p, h in zip(plans, heights, strict=True)
    ]
    slices = [
        (top - base, shapely.union_all([p for p, h in zip(plans, heights, strict=True) if h >= top]))
        for base, top in itertools.pairwise([0, *sorted(set(heights))])
    ]
    ground = slices[0][1].area
    expected = ground, ground, sum(h * s.length for h, s in slices), sum(h * s.area for h, s in slices)
    assert pick(measured(tmp_path, in_parts("A", *shapes))["A"], TOTALS) == pytest.approx(expected, rel=0.003)


def test_walls_that_cross_at_a_slight_angle_leave_one_outside(tmp_path):
    plans = [(0, 0), (10, 0), (10, 8), (0, 8)], [(2, -0.03), (8, 0.14), (8, 12), (2, 12)]
    union = shapely.union_all([shapely.Polygon(plan) for plan in plans])
    row = measured(tmp_path, in_parts("A", *(prism(plan, 6) for plan in plans)))["A"]
    assert pick(row, TOTALS) == pytest.approx(
        (union.area, union.area, 6 * union.length, 6 * union.area), rel=0.002
    )


def test_overlapping_parts_with_too_many_faces_have_no_figures(tmp_path, monkeypatch):
    monkeypatch.setattr("hss_assets.city.features.geometry.overlaps.MOST_FACES", 11)
    row = measured(tmp_path, in_parts("A", block(), block(5)))["A"]
    assert (pick(row, TOTALS), row["flags"]) == ((None,) * 4, ["tangled_parts"])


def test_the_solids_of_a_composite_hide_each_other_where_they_meet(tmp_path):
    stacked = composite(polygons(block()), polygons(block(0, 0, 5, 8, 3, base=6)))
    west, east = polygons(block(30)), polygons(block(40))
    west[4] = files.polygon(block(30)[4][1], "between")
    link = '<gml:baseSurface xlink:href="#between"/>'
    east[2] = f'<gml:OrientableSurface orientation="-">{link}</gml:OrientableSurface>'
    rows = measured(tmp_path, files.building("A", stacked), files.building("B", composite(west, east)))
    assert pick(rows["A"], TOTALS) == (80, 80, 216 + 26 * 3, 600)
    assert (pick(rows["B"], TOTALS), rows["B"]["flags"]) == ((160, 160, 336, 960), [])


def test_a_terrace_without_its_party_walls_has_volumes(tmp_path):
    west, middle, east = (gable(x) for x in (0, 10, 20))
    rows = measured(tmp_path, A=west[:-1], B=middle[:-2], C=[*east[:-2], east[-1]])
    names = "solid_volume area_total_wall area_party_wall attached_neighbour_class flags"
    assert [pick(row, names) for row in rows.values()] == [
        (600, 180, None, 1, ["missing_walls"]),
        (600, 120, None, 2, ["missing_walls"]),
        (600, 180, None, 1, ["missing_walls"]),
    ]


def test_a_roof_that_does_not_match_its_ground_gives_no_volume(tmp_path):
    half = gable()
    del half[1]
    rows = measured(tmp_path, A=half, B=[block(30)[0], *block(33)[1:-1]])
    assert [row["solid_volume"] for row in rows.values()] == [None, None]


def test_an_installation_counts_only_where_it_closes_its_building(tmp_path):
    def with_roof(name, x, extra="", link=""):
        ground, roof, *walls = block(x)
        body = files.surfaces([ground, *walls], name) + installation([roof], f"{name}roof") + extra
        return files.building(name, link + body)

    link = files.solid([*(f"#B{i}" for i in range(5)), "#Broof0"])
    rows = measured(
        tmp_path,
        with_roof("A", 0),
        with_roof("B", 20, installation(block(22, 2, 2, 2, 1, base=6)[1:]), link),
        files.building("C", files.surfaces(block(40)) + installation(block(42, 2, 2, 2, 1, base=6)[1:])),
    )
    assert [pick(row, TOTALS) for row in rows.values()] == [(80, 80, 216, 480)] * 3


def test_a_roof_in_an_installation_is_told_from_the_others(tmp_path):
    def built(name, x, own, *installed):
        def shifted(shape):
            return moved(shape, lambda east, north, z: (east + x, north, z))

        body = files.surfaces(shifted([ground, *walls, *own]))
        return files.building(name, body + "".join(installation(shifted(shape)) for shape in installed))

    ground, roof, *walls = block()
    chimney, canopy = block(1, 1, 1, 1, 2, base=6), [block(10, 0, 3, 8, 3)[1]]
    west, east = block(width=5)[1], block(5, width=5)[1]
    rows = measured(
        tmp_path,
        built("chimney", 0, [], chimney[1:], [roof]),
        built("closed chimney", 20, [], [roof], chimney),
        built("canopy", 40, [], canopy, [roof]),
        built("half", 60, [west], [east], chimney[1:], canopy),
        built("halves", 80, [], [west], [east], chimney[1:], canopy),
    )
    assert [pick(row, f"{TOTALS} min_height flags") for row in rows.values()] == [
        (80, 80, 216, 480, 6, [])
    ] * 5


def test_a_wall_that_is_missing_in_the_open_leaves_no_area_of_wall(tmp_path):
    def without_east(shape):
        return [*shape[:4], *shape[5:]]

    ground, *rest = gable(60)
    rows = measured(
        tmp_path,
        alone=without_east(block()),
        beside=without_east(block(20)),
        low=block(30, height=3),
        no_gable=[ground, *rest[:-1], block(60)[4]],
        wrong_side=without_east(block(100)),
        west=block(90),
    )
    walls = {
        name: row["area_total_wall"] for name, row in rows.items() if "missing_outer_walls" in row["flags"]
    }
    assert walls == dict.fromkeys(("alone", "beside", "no_gable", "wrong_side"))
    assert rows["alone"]["solid_volume"] == 480
