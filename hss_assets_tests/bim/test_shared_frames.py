"""Files of one building get one frame, and buildings that stand apart keep theirs."""

import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.bim.georeference import Georeference, MapConversion, SitePosition
from hss_assets.bim.model import Content
from hss_assets.bim.placement.frame import Subject
from hss_assets.bim.placement.overrides import Overrides
from hss_assets.bim.placement.rules import place_group
from hss_assets_tests.bim.archives import converted
from hss_assets_tests.bim.exports import DUPLEX, exported
from hss_assets_tests.bim.ifc_files import Ifc
from hss_assets_tests.support import needs

METRE_DEG = 1 / 111_200
HOUSE, PIPES = ((0, 0, 0), (12, 10, 7)), ((1, 1, 0), (11, 8, 6))


def model(file, discipline, box, north_m=0.0, elevation_m=0.0, building=None, elements=50, **more):
    site = SitePosition(48 + north_m * METRE_DEG, 9, elevation_m)
    georeference = Georeference(site=site, building_ids=(building or file,), **more)
    centre = tuple((low + high) / 2 for low, high in zip(*box, strict=True))
    return Subject(file, georeference, centre, *box, Content(discipline, elements, *box))


def followed(*models):
    """Whose frame each model takes in place of its own. Each such model must be told."""
    placements, notices = place_group(models, None, Overrides())
    leaders = {
        file: placed.method.removeprefix("frame of ")
        for file, placed in placements.items()
        if placed.method.startswith("frame of")
    }
    assert all(placements[file].frame == placements[leader].frame for file, leader in leaders.items())
    assert {notice.file for notice in notices if "shares the frame" in notice.message} == leaders.keys()
    return leaders


@pytest.mark.parametrize(
    "fault",
    [{"north_m": 0.5}, {"north_m": 40}, {"north_m": 900_000}, {"elevation_m": 110}, {"true_north_deg": 90}],
    ids=str,
)
@pytest.mark.parametrize(
    ("discipline", "box"), [("services", PIPES), ("structure", ((0, 0, -1), (12, 9.8, 6)))]
)
def test_a_discipline_follows_the_architect(discipline, box, fault):
    assert followed(model("a", discipline, box, **fault), model("b", "architecture", HOUSE)) == {"a": "b"}


def test_a_map_conversion_is_better_founded_than_the_architects_site():
    conversion = MapConversion(("EPSG:25832",), 500_000, 5_316_400, 0)
    surveyed = model("pipes", "services", PIPES, north_m=100, conversion=conversion)
    assert followed(model("house", "architecture", HOUSE), surveyed) == {"house": "pipes"}


@pytest.mark.parametrize(("building", "leaders"), [("house", {"pipes": "house"}), ("another", {})])
def test_a_map_conversion_is_overruled_only_within_one_named_building(building, leaders):
    here, there = (MapConversion(("EPSG:25832",), 500_000, 5_316_400 + north_m, 0) for north_m in (0, 80))
    pipes = model("pipes", "services", PIPES, building=building, conversion=there)
    assert followed(model("house", "architecture", HOUSE, conversion=here), pipes) == leaders


@pytest.mark.parametrize(
    ("box", "north_m", "leaders"),
    [(PIPES, 4, {"pipes": "house"}), (((1, -3, 0), (11, 4, 6)), 4, {}), (PIPES, 1, {})],
    ids=["sticking out", "with their own origin", "within it either way"],
)
def test_a_map_conversion_that_puts_pipes_through_the_wall_is_overruled(box, north_m, leaders):
    here, there = (MapConversion(("EPSG:25832",), 500_000, 5_316_400 + y, 0) for y in (0, north_m))
    pipes = model("pipes", "services", box, conversion=there)
    assert followed(model("house", "architecture", HOUSE, conversion=here), pipes) == leaders


def test_files_that_overlap_and_stay_apart_are_told():
    models = [
        model("a", "architecture", HOUSE),
        model("b", "architecture", HOUSE, 45),
        model("c", "architecture", ((100, 0, 0), (112, 10, 7)), 300),
    ]
    [notice] = place_group(models, None, Overrides())[1]
    assert str(notice).startswith("b: has the same coordinates as a, but the two disagree by 45.0 m")


def test_among_equals_the_majority_is_believed():
    models = [
        model(file, "services", PIPES, north_m, building="one", elements=count)
        for file, north_m, count in (("a", 70, 90), ("b", 0, 20), ("c", 0, 30))
    ]
    assert followed(*models) == {"a": "c"}


def test_the_storeys_and_wings_of_one_building_stay_together():
    boxes = {
        "ground": HOUSE,
        "upper": ((0, 0, 6), (9, 10, 10)),
        "wing": ((12, 0, 0), (30, 8, 4)),
        "interior": ((0.2, 0.2, 0), (11.9, 9.9, 6)),
    }
    models = [
        model(file, "architecture", box, 60 * n, building="one", elements=90 - n)
        for n, (file, box) in enumerate(boxes.items())
    ]
    assert followed(*models) == dict.fromkeys(("upper", "wing", "interior"), "ground")


@given(
    st.floats(13, 50_000), st.sampled_from([None, "from one template"]), st.sampled_from([6, 10, 12, 15, 40])
)
def test_two_houses_that_are_each_drawn_at_their_origin_stay_apart(north_m, building, width):
    other = model("b", "architecture", ((0, 0, 0), (width, 10, 7)), north_m, building=building)
    assert followed(model("a", "architecture", HOUSE, building=building), other) == {}


@given(st.permutations(range(5)))
def test_each_house_of_a_campus_keeps_its_own_services(order):
    models = [
        model("north", "architecture", HOUSE, 200),
        model("north pipes", "services", PIPES, 200),
        model("south", "architecture", HOUSE),
        model("south pipes", "services", PIPES),
        model("south cables", "services", PIPES, 25, elements=9),
    ]
    assert followed(*(models[index] for index in order)) == {"south cables": "south"}


@pytest.mark.parametrize(
    "other",
    [
        model("transformer", "services", ((0, 0, 0), (2, 1, 2)), 50),
        model("carport", "structure", ((0, 0, 0), (6, 3, 3)), 20),
        model("terrain", "other", ((-100, -100, -2), (100, 100, 1)), 30),
        model("pipes with their own origin", "services", ((1, -5, 0), (11, 2, 6)), 6, building="house"),
        model("pipes at their true height", "services", ((1, 1, 9), (11, 8, 15)), 0, -9, building="house"),
    ],
    ids=lambda other: other.file,
)
def test_what_has_an_origin_of_its_own_stays(other):
    assert followed(model("house", "architecture", HOUSE), other) == {}


def test_real_heating_stands_in_its_house_whatever_its_site_says(tmp_path):
    house = needs.shared("data/twin/buildingSMART-Anwenderhandbuch_AC13-V8.ifc")
    heating = needs.shared("data/twin/Heizung_080729.Ifc").read_bytes()
    heating = heating.replace(b"(270600745,4,0,0),(0,0,0,0)", b"(48,8,15,0),(11,34,47,0)")
    (tmp_path / "g").mkdir()
    (tmp_path / "g/heating.ifc").write_bytes(re.sub(rb"(PROJECT|SITE|BUILDING)\('3", rb"\1('2", heating))
    shutil.copy(house, tmp_path / "g/house.ifc")
    archive = converted(tmp_path / "g", tmp_path)
    for placed in archive.manifest["models"]:
        assert (placed["longitude"], placed["latitude"]) == pytest.approx(
            (8 + 25 / 60, 49 + 5 / 60), abs=1e-4
        )
    assert "heating.ifc: has the same coordinates as house.ifc, but the two disagree" in archive.warnings


@pytest.mark.parametrize(
    ("names", "longitudes"),
    [
        (("AC20-FZK-Haus", "Duplex_A_20110907"), [8.4366, -87.6393]),
        (("Duplex_A_20110907", "pcert_Building-Hvac"), [-87.6393, 179.0801]),
    ],
)
def test_two_real_buildings_stay_apart(tmp_path, names, longitudes):
    (tmp_path / "g").mkdir()
    for name in names:
        shutil.copy(needs.shared(f"data/ifc/{name}.ifc"), tmp_path / "g")
    models = converted(tmp_path / "g", tmp_path).manifest["models"]
    assert [placed["longitude"] for placed in models] == pytest.approx(longitudes, abs=1e-3)


def together(site, tmp_path, **files):
    for name, text in files.items():
        site.write(f"g/{name}.ifc", text)
    return converted(site.data / "g", tmp_path)


@pytest.mark.parametrize("new_ids", [False, True])
def test_a_real_interior_stays_within_its_facade(site, tmp_path, new_ids):
    def is_facade(element):
        return "Exterior" in str(element.Name) or element.is_a("IfcWindow")

    def is_interior(element):
        return (
            not is_facade(element) if new_ids else "Interior" in str(element.Name) or element.is_a("IfcDoor")
        )

    facade = exported(DUPLEX, is_facade, new_ids=False)
    interior = exported(DUPLEX, is_interior, new_ids=new_ids, site=((41, 52, 30, 0), (-87, -38, -21, 0)))
    archive = together(site, tmp_path, facade=facade, interior=interior)
    west, south, east, north = archive.features().total_bounds
    # With its terraces, the house measures 9.2 m by 26.6 m.
    assert (east - west) * 83_000 < 9.5
    assert (north - south) * 111_100 < 27
    assert "disagree by 69." in archive.warnings


def walled(seed, north_seconds, walls):
    ifc = Ifc(seed=seed)
    ifc.site((48, 0, north_seconds), (9, 0, 0))
    for x, y, width, depth in walls:
        ifc.element([ifc.box((width, depth, 3), (x, y, 0))], "Wall")
    ifc.element([ifc.box((0.1, 0.1, 2), (*walls[0][:2], 0))], "Door")
    return ifc.text()


def ring(x, y, width, depth):
    sides = [(at, y + 0.3, 0.3, depth - 0.6) for at in (x, x + width - 0.3)]
    return [(x, y, width, 0.3), (x, y + depth - 0.3, width, 0.3), *sides]


@pytest.mark.parametrize(
    ("walls", "is_part"),
    [
        ([(4, 0.3, 0.1, 9.4), (4.1, 5, 7.6, 0.1)], True),
        (ring(0, 0, 8, 6), False),
        (ring(0, 0, 12, 8), False),
        (ring(2, 2, 8, 6), False),
        (ring(0.3, 0.3, 8, 6), False),
        ([*ring(0, 0, 12, 10), (4, 0.3, 0.1, 9.4)], False),
    ],
    ids=[
        "partitions",
        "a smaller house",
        "one as wide",
        "one that is clear of its walls",
        "one in its corner",
        "a variant",
    ],
)
def test_walls_that_end_against_one_another_are_of_one_building(site, tmp_path, walls, is_part):
    archive = together(site, tmp_path, a=walled("A", 0, ring(0, 0, 12, 10)), b=walled("B", 2, walls))
    first, second = (placed["latitude"] for placed in archive.manifest["models"])
    assert (second - first) * 111_200 == pytest.approx(0 if is_part else 61.8, abs=6)
    assert "disagree by 61.8 m" in archive.warnings


def test_an_interior_that_names_the_building_need_not_touch_its_facade(site, tmp_path):
    def named(text):
        return text.replace("ENDSEC;\nEND", "#9999=IFCBUILDING('2hall',$,$,$,$,$,$,$,$,$,$,$);\nENDSEC;\nEND")

    facade = named(walled("A", 0, ring(0, 0, 12, 10)).replace("IFCDOOR", "IFCWINDOW"))
    archive = together(site, tmp_path, a=facade, b=named(walled("B", 2, [(4, 2, 0.1, 5)])))
    assert "so it shares the frame of a.ifc" in archive.warnings


def test_real_services_follow_the_architects_map_conversion(site, tmp_path):
    house = exported("ifc/pcert_Building-Architecture.ifc")
    archive = together(site, tmp_path, house=house, hvac=exported("ifc/pcert_Building-Hvac.ifc", east=3000))
    ours, theirs = archive.features().query("Name == 'origin'").geometry
    assert ours.bounds == pytest.approx(theirs.bounds, abs=1e-8)
    assert (
        "hvac.ifc: has the same coordinates as house.ifc, but the two disagree by 3.0 m" in archive.warnings
    )
