import pytest

from hss_assets_tests.city.driving import Refused, areas, footprint, read, volume
from hss_assets_tests.city.files import (
    EAST,
    NORTH,
    block,
    building,
    document,
    linked_solid,
    member,
    multi_surface,
    numbers,
    part,
    plain_solid,
    polygon,
    prism,
    solid,
    surface,
    surfaces,
)

BLOCK = {"Ground": 80, "Roof": 80, "Wall": 216}
WALL = block()[3][1][0]


@pytest.fixture
def one(tmp_path):
    return lambda body, **options: read(tmp_path, document(building("B", body)), **options)[1]["B"]


def turned(reference):
    base = f'<gml:baseSurface xlink:href="{reference}"/>'
    return f'<gml:OrientableSurface orientation="-">{base}</gml:OrientableSurface>'


@pytest.mark.parametrize(
    ("body", "enclosed"),
    [
        (linked_solid(block(), "p"), 480),
        (linked_solid(block(), "Unit 106.4/"), 480),
        (linked_solid(block(), "p").replace(member("#p1"), member(polygon(block()[1][1]))), 480),
        (surfaces(block()).replace("<gml:posList", '<gml:posList srsDimension="2"'), 0),
        (surfaces(block()), 0),
        (plain_solid(block()), 480),
        (plain_solid([(kind, [rings[0][::-1]]) for kind, rings in block()]), -480),
        (multi_surface(*(polygon(rings) for _, rings in block())), 0),
        (plain_solid(block()) + surfaces(block()), 480),
        (plain_solid(block()) + multi_surface(*(polygon(rings) for _, rings in block())), 480),
        (plain_solid(block()) + surfaces(block()[1:2]), 480),
        (plain_solid(block(height=3), lod=1) + linked_solid(block(), "p"), 480),
        (
            solid([polygon(rings, f"p{i}") for i, (_, rings) in enumerate(block())])
            + "".join(surface(kind, f"#p{i}") for i, (kind, _) in enumerate(block())),
            480,
        ),
        ("".join(surface(kind, polygon(rings, "same")) for kind, rings in block()), 0),
    ],
    ids=[
        *(
            "solid of links",
            "odd ids",
            "links and a copy",
            "wrong dimension",
            "no solid",
            "no semantics",
            "inside out",
            "loose faces",
            "written twice",
        ),
        *(
            "twice without semantics",
            "only the roof typed",
            "with LoD1",
            "surfaces of links",
            "one id for all",
        ),
    ],
)
def test_each_way_to_write_a_house_gives_each_face_once(one, body, enclosed):
    row = one(body)
    assert (areas(row), volume(row), footprint(row).area, row["issues"]) == (BLOCK, enclosed, 80, [])


def test_a_triangulated_solid_beside_the_surfaces_adds_only_what_they_lack(one):
    triangles = [polygon([corners]) for _, (r,) in block() for corners in (r[:3], [r[0], r[2], r[3]])]
    assert areas(one(solid(triangles) + surfaces(block()))) == BLOCK
    row = one(solid(triangles) + surfaces(block()[1:]))
    assert areas(row) == BLOCK
    assert [face["type"] for face in row["faces"] if face["is_inferred"]] == ["GroundSurface"] * 2


def test_a_wall_that_faces_the_wrong_way_does_not_turn_a_plain_roof_into_ground(one):
    shape = [(kind, [rings[0][::-1]] if i in (1, 3) else rings) for i, (kind, rings) in enumerate(block())]
    assert areas(one(plain_solid(shape))) == BLOCK


@pytest.mark.parametrize(
    "ring",
    [
        "".join(f"<gml:pos>{numbers([point])}</gml:pos>" for point in [*WALL, WALL[0]]),
        "".join(
            f"<gml:pointProperty><gml:Point><gml:pos>{numbers([p])}</gml:pos></gml:Point></gml:pointProperty>"
            for p in WALL
        ),
        f"<gml:coordinates>{' '.join(','.join(map(str, point)) for point in WALL)}</gml:coordinates>",
        f"<gml:coordinates>{' '.join(', '.join(map(str, point)) for point in WALL)}</gml:coordinates>",
        '<gml:coordinates cs=" " ts=";" decimal=",">'
        + ";".join(" ".join(f"{value},0" for value in point) for point in WALL)
        + "</gml:coordinates>",
        f"<gml:posList>\n\t{numbers(WALL).replace(' ', chr(10) + '  ')}\r\n</gml:posList>",
        f"<gml:posList>{' '.join(f'{value:+.9E}' for point in WALL for value in point)}</gml:posList>",
        f"<gml:posList>{numbers(WALL[:2])} <!-- eave --> <![CDATA[{numbers(WALL[2:])}]]></gml:posList>",
        f"<gml:name>outline</gml:name><gml:posList>{numbers(WALL)}</gml:posList>",
        f"<gml:posList>{numbers([p for point in WALL for p in (point, point)])}</gml:posList>",
    ],
)
def test_each_way_to_write_a_ring(one, ring):
    (face,) = one(surface("WallSurface", polygon([ring])))["faces"]
    assert face["rings"] == [[value for point in WALL for value in point]]


@pytest.mark.parametrize("patches", ["trianglePatches", "patches"])
def test_a_triangulated_wall_has_its_full_area(one, patches):
    triangles = polygon([WALL[:3]], tag="Triangle") + polygon([[WALL[0], *WALL[2:]]], tag="Triangle")
    inner = f"<gml:{patches}>{triangles}</gml:{patches}>"
    wall = f'<gml:TriangulatedSurface gml:id="t">{inner}</gml:TriangulatedSurface>'
    row = one(solid(["#t"]) + surface("WallSurface", wall))
    assert areas(row) == {"Wall": 60}
    assert all(face["in_solid"] for face in row["faces"])


def test_a_roof_keeps_its_hole(one):
    outer, hole = (block(x, x, size, size)[1][1][0] for x, size in ((0, 10), (4, 2)))
    row = one(surface("RoofSurface", polygon([outer, hole[::-1]])))
    assert (areas(row), footprint(row).area) == ({"Roof": 96}, 96)


def test_a_short_ring_is_dropped_and_counted_and_an_open_triangle_is_closed(tmp_path):
    rings = [f"<gml:posList>{text}</gml:posList>" for text in (numbers(WALL[:2]), numbers(WALL[:3]), "")]
    rings += [f"<gml:posList>{numbers(WALL)} {extra}</gml:posList>" for extra in ("1", "NaN 1 1")]
    body = surface("WallSurface", *(polygon([ring]) for ring in rings))
    parsed, rows = read(tmp_path, document(building("B", body)))
    assert areas(rows["B"]) == {"Wall": 30}
    assert parsed.notes[0].startswith("building B: 4 rings were dropped")


def test_a_one_point_line_does_no_harm(one):
    line = f"<gml:LineString><gml:posList>{EAST} {NORTH} 0</gml:posList></gml:LineString>"
    curves = f"<gml:MultiCurve><gml:curveMember>{line}</gml:curveMember></gml:MultiCurve>"
    body = "".join(
        f"<bldg:lod2{kind}>{curves}</bldg:lod2{kind}>" for kind in ("TerrainIntersection", "MultiCurve")
    )
    row = one(body + surfaces(block()))
    assert (areas(row), row["issues"]) == (BLOCK, [])


def test_a_building_with_two_parts_is_one_row_whose_footprint_holds_both(one):
    row = one(part("P1", linked_solid(block(), "a")) + part("P2", linked_solid(block(x=20), "b")))
    assert [(p["id"], p["type"], p["parent"]) for p in row["parts"]] == [
        ("B", "Building", None),
        ("P1", "BuildingPart", 0),
        ("P2", "BuildingPart", 0),
    ]
    assert [face["part"] for face in row["faces"]] == [1] * 6 + [2] * 6
    assert [piece.area for piece in footprint(row).geoms] == [80, 80]


def test_a_building_whose_solid_refers_to_its_parts_solids_has_no_faces_of_its_own(one):
    links = '<gml:solidMember xlink:href="#s1"/><gml:solidMember xlink:href="#s2"/>'
    parts = part("P1", linked_solid(block(), "a", "s1")) + part("P2", linked_solid(block(x=10), "b", "s2"))
    row = one(f"<bldg:lod2Solid><gml:CompositeSolid>{links}</gml:CompositeSolid></bldg:lod2Solid>{parts}")
    assert ({face["part"] for face in row["faces"]}, volume(row), len(footprint(row).geoms)) == (
        {1, 2},
        960,
        1,
    )


def annex():
    """East of `block()`, with that block's east wall, a4, as its west wall."""
    own = [face for index, face in enumerate(block(x=10)) if index != 2]
    return solid([*(f"#b{i}" for i in range(5)), turned("#a4")]) + surfaces(own, "b")


@pytest.mark.parametrize(
    "body",
    [
        part("P1", linked_solid(block(), "a")) + part("P2", annex()),
        linked_solid(block(), "a") + part("P2", annex()),
        annex() + part("P1", linked_solid(block(), "a")),
        plain_solid(block()) + part("P2", plain_solid(block(x=10))),
    ],
    ids=["two parts", "the building's wall", "the part's wall", "each its own"],
)
def test_a_wall_that_two_volumes_share_closes_both(one, body):
    row = one(body)
    assert (volume(row), areas(row)["Wall"]) == (960, 432)


@pytest.mark.parametrize("order", [1, -1])
def test_a_link_into_another_building_is_resolved(tmp_path, monkeypatch, order):
    monkeypatch.setattr("hss_assets.city.readers.xml_stream.CHUNK_BYTES", 100)
    members = [building("A", linked_solid(block(), "a")), building("B", annex())][::order]
    parsed, rows = read(tmp_path, document(*members))
    assert [(volume(rows[name]), areas(rows[name])) for name in "AB"] == [(480, BLOCK)] * 2
    assert parsed.notes == ()


def test_a_link_that_leads_nowhere_is_reported_with_building_and_id(tmp_path):
    body = solid(["#p0", "#lost"]) + surfaces(block(), "p")
    parsed, rows = read(tmp_path, document(building("B", body)))
    assert parsed.notes == ("building B: the reference #lost leads nowhere",)
    assert areas(rows["B"]) == BLOCK


def test_links_that_form_a_loop_end(one):
    loop = f'<gml:CompositeSurface gml:id="c">{member("#c")}{member(polygon([WALL]))}</gml:CompositeSurface>'
    assert areas(one(surface("WallSurface", loop))) == {"Wall": 60}


def test_a_surface_that_links_to_itself_counts_once(one):
    row = one(surface("WallSurface", polygon([WALL]), name="w", extra='<bldg:opening xlink:href="#w"/>'))
    assert areas(row) == {"Wall": 60}


def test_endless_nesting_is_refused_with_its_line(one):
    links = [
        f'<gml:CompositeSurface gml:id="c{i}">{member(f"#c{i + 1}")}</gml:CompositeSurface>'
        for i in range(99)
    ]
    with pytest.raises(Refused, match=r"line 5: building B is nested over 64"):
        one(multi_surface(*links))


def test_surfaces_listed_on_the_building_go_to_the_parts_whose_solids_refer_to_them(one):
    parts = "".join(part(name, solid([f"#{name}{i}" for i in range(6)])) for name in "ab")
    row = one(surfaces(block(), "a") + surfaces(block(x=20), "b") + parts)
    assert ([face["part"] for face in row["faces"]], volume(row)) == ([1] * 6 + [2] * 6, 960)


def test_a_building_that_repeats_its_only_parts_solid(one):
    assert volume(one(plain_solid(block()) + part("P", linked_solid(block(), "a")))) == 480


def test_two_solids_of_one_building_both_count(one):
    assert volume(one(plain_solid(block()) + plain_solid(block(x=20)))) == 960


def test_a_window_knows_its_wall_and_an_installation_is_no_part_of_the_footprint(one):
    pane = [(EAST + x, NORTH, z) for x, z in ((1, 1), (3, 1), (3, 2), (1, 2))]
    window = (
        f"<bldg:opening><bldg:Window>{multi_surface(polygon([pane]), lod=3)}</bldg:Window></bldg:opening>"
    )
    balcony = f"<bldg:lod3Geometry>{polygon(block(y=-2, depth=2, height=3)[1][1])}</bldg:lod3Geometry>"
    row = one(
        surface("WallSurface", polygon([WALL, pane[::-1]]), lod=3, name="south", extra=window)
        + surfaces(block()[:1], lod=3)
        + f"<bldg:outerBuildingInstallation><bldg:BuildingInstallation>{balcony}"
        "</bldg:BuildingInstallation></bldg:outerBuildingInstallation>"
        f"<bldg:interiorRoom><bldg:Room>{plain_solid(block(), lod=4)}</bldg:Room></bldg:interiorRoom>",
        lod=3,
    )
    wall, window = row["faces"][:2]
    assert areas(row) == {"Wall": 58, "Window": 2, "Ground": 80, "BuildingInstallation": 20}
    assert (wall["surface_id"], window["host"], footprint(row).area) == ("south", wall["surface"], 80)
    assert row["attributes"] == "{}"


@pytest.mark.parametrize(
    ("levels", "folder", "read_level"),
    [((1, 2, 3), 2, 2), ((1, 2, 3), 3, 3), ((1,), 2, 1), ((3, 4), 2, 3), ((2, 4), 3, 2)],
)
def test_the_folders_level_is_read_or_else_the_nearest(one, levels, folder, read_level):
    row = one("".join(plain_solid(block(height=level), lod=level) for level in levels), lod=folder)
    assert (row["geometry_lod"], row["zmax"]) == (str(read_level), read_level)


def test_a_part_that_has_only_lod1_is_kept_and_a_parents_lod1_is_not_added(one):
    parts = part("P1", linked_solid(block(), "a")) + part("P2", plain_solid(block(x=10), lod=1))
    assert volume(one(plain_solid(block(width=20), lod=1) + parts)) == 960


@pytest.mark.parametrize(("declared", "closing"), [(' srsDimension="2"', 0), ("", 1)])
def test_a_building_with_only_a_flat_footprint(one, declared, closing):
    corners = [point[:2] for point in block()[0][1][0]]
    ring = f"<gml:posList{declared}>{numbers(corners + corners[:closing])}</gml:posList>"
    row = one(multi_surface(polygon([ring]), lod=0).replace("lod0MultiSurface", "lod0FootPrint"))
    assert (areas(row), row["geometry_lod"]) == ({"Ground": 80}, "0")


def test_a_self_crossing_ground_still_gives_a_valid_footprint(one):
    outline = footprint(one(surfaces(prism([(0, 0), (10, 10), (10, 0), (0, 10)], 3))))
    assert (outline.is_valid, outline.area) == (True, 50)


def test_a_building_without_geometry_is_kept_and_noted(one):
    row = one("<bldg:function>1000</bldg:function>")
    assert (row["footprint"], row["xmin"], row["faces"], row["issues"]) == (
        None,
        None,
        [],
        ["it has no geometry"],
    )


@pytest.mark.parametrize("order", [1, -1])
def test_a_part_at_the_top_of_the_file_joins_the_building_that_refers_to_it_or_stands_alone(tmp_path, order):
    loose = [building(name, surfaces(block())).replace(":Building", ":BuildingPart") for name in "PQ"]
    whole = building("B", '<bldg:consistsOfBuildingPart xlink:href="#P"/>')
    rows = read(tmp_path, document(*[whole, *loose][::order]))[1]
    assert {name: (areas(row), len(row["parts"]), len(row["issues"])) for name, row in rows.items()} == {
        "B": (BLOCK, 2, 0),
        "Q": (BLOCK, 1, 1),
    }


def test_a_link_without_its_hash_is_not_taken_for_a_shorter_id(one):
    walls = surface("WallSurface", polygon([WALL], "p1")) + surface(
        "WallSurface", polygon(block()[4][1], "1")
    )
    row = one(solid(["#p1"]).replace("#p1", "p1") + walls)
    assert [(face["surface_id"], face["in_solid"]) for face in row["faces"]] == [("p1", True), ("1", False)]
