"""Rooms, levels and systems across the files of a group, as its GeoPackage and the views give them."""

import math
import random
import re
import shutil

import duckdb
import pyogrio
import pytest
from pyproj import Transformer
from pytest import approx

from hss_assets.bim.convert import convert
from hss_assets.bim.data.tables import MEASURES
from hss_assets.bim.data.views import COLUMNS
from hss_assets.bim.ifc.reader import read_ifc
from hss_assets.bim.settings import Options
from hss_assets.demo.buildings import office
from hss_assets.settings import load_settings
from hss_assets.site.rooms import room_areas
from hss_assets_tests.bim.archives import Archive, converted
from hss_assets_tests.bim.houses import House
from hss_assets_tests.bim.ifc_files import AREA
from hss_assets_tests.support.needs import ROOT

ROOMS = "SELECT o.name, s.name FROM objects o LEFT JOIN spaces s ON s.global_id = o.space_id"
CUBE_OBJ = "o Pump\nv 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 2 3\nf 1 2 4\nf 1 3 4\nf 2 3 4\n"


@pytest.fixture
def group(tmp_path):
    def build(**files):
        for name, ifc in files.items():
            ifc.save(tmp_path / "group" / f"{name}.ifc")
        return converted(tmp_path / "group", tmp_path)

    return build


def architecture(name="House", **options):
    """Two floors of two rooms of 4 by 5 m, with a wall of 0.2 m between them."""
    ifc = House(name, **options)
    for number, title in enumerate(("Ground", "Upper")):
        storey, z = ifc.storey(title, 3 * number), 3 * number
        ifc.block("Slab", f"{title} slab", (8.2, 5, 0.2), (0, 0, z - 0.2), storey)
        ifc.block("Wall", f"{title} wall", (0.2, 5, 2.8), (4, 0, z), storey)
        ifc.block("Door", f"{title} door", (0.3, 1, 2), (3.85, 1, z), storey)
        for side, x in (("west", 0), ("east", 4.2)):
            ifc.block("Space", f"{title} {side}", (4, 5, 2.8), (x, 0, z), storey)
    return ifc


def floor_area(archive):
    columns = "area_m2, source_file, is_room, parent_id, building, level"
    with duckdb.connect() as connection:
        connection.execute(
            "CREATE TABLE spaces (group_name TEXT, footprint BOOL, area_m2 DOUBLE, source_file TEXT, "
            "is_room BOOL, parent_id TEXT, building TEXT, level TEXT)"
        )
        rows = archive.sql(f"SELECT 'g', nullif(geom IS NOT NULL, 0), {columns} FROM spaces")
        connection.executemany(f"INSERT INTO spaces VALUES ({', '.join('?' * 8)})", rows)
        return room_areas(connection, ["g"]).get("g")


def services(**options):
    ifc = House("MEP", seed="S", **options)
    for title, z in (("L0", -0.15), ("L1", 3.1)):
        ifc.block("Outlet", f"{title} socket", (0.1, 0.1, 0.1), (1, 1, z + 0.5), ifc.storey(title, z))
    return ifc


@pytest.mark.parametrize("seed", range(3))
def test_objects_find_their_rooms_in_another_file_unit_and_frame(group, seed):
    dice = random.Random(seed)
    # The services are drawn a kilometre from their origin, which their map conversion makes up for.
    theirs, expected = House("MEP", seed="S", unit=("mm", "ft", "in")[seed], east=-1000), {}
    storey = theirs.storey("All")
    for number in range(150):
        x, y, z = dice.uniform(-1, 9), dice.uniform(-1, 6), dice.uniform(-1, 7)
        theirs.block("PipeFitting", f"{number}", (0.02,) * 3, (1000 + x - 0.01, y - 0.01, z - 0.01), storey)
        floor = "Ground" if 0 < z < 2.8 else "Upper" if 3 < z < 5.8 else None
        side = "west" if 0 < x < 4 else "east" if 4.2 < x < 8.2 else None
        expected[f"{number}"] = f"{floor} {side}" if floor and side and 0 < y < 5 else None
    found = dict(group(a=architecture(), b=theirs).sql(ROOMS))
    assert {name: room for name, room in found.items() if room or name.isdigit()} == expected
    assert len(set(expected.values())) == 5


def test_what_is_in_a_room_and_what_is_not(group):
    ifc = architecture()
    small = (0.06, 0.06, 0.06)
    ifc.block("Outlet", "sunk in the wall", small, (4.0, 3, 1))
    ifc.block("PipeSegment", "pipe in the wall", (0.04, 0.04, 2), (4.01, 4, 0))
    ifc.block("LightFixture", "in the ceiling", (0.6, 0.6, 0.08), (6, 2, 2.8))
    ifc.block("Damper", "through the wall", (0.3, 0.2, 0.2), (3.95, 3, 2))
    ifc.block("Sensor", "only a position", None, (1, 1, 4))
    ifc.block("Sensor", "no position", None)
    board = ifc.block("ElectricDistributionBoard", "board", small, (5, 1, 4))
    ifc.relate("Aggregates", board, [ifc.block("ProtectiveDevice", "fuse", None)])
    ifc.relate(
        "Aggregates", ifc.block("ElementAssembly", "skid", None), [ifc.block("Pump", "pump", at=(1, 1, 0))]
    )
    slope = ifc.ArbitraryClosedProfileDef(AREA, None, ifc.polyline((0, 0), (4, 0), (0, 3), (0, 0)))
    ifc.element(
        [ifc.ExtrudedAreaSolid(slope, ifc.axes((0, 5, 6), (0, -1, 0), (1, 0, 0)), ifc.up, 5.0)],
        "Space",
        "Attic",
    )
    ifc.block("Fan", "under the roof", small, (1, 2, 7.5))
    ifc.block("Fan", "over the roof", small, (3, 2, 7.5))
    booth = ifc.block("Space", "Booth", (1, 1, 2), (7, 4, 0))
    ifc.block("Furniture", "stool", small, (7.5, 4.5, 0))
    ifc.block("Furniture", "said to be in the booth", small, (1, 1, 1), booth)
    archive = group(a=ifc)
    assert {name: room for name, room in archive.sql(ROOMS) if room} == {
        "sunk in the wall": "Ground west",
        "in the ceiling": "Ground east",
        "only a position": "Upper west",
        **dict.fromkeys(("board", "fuse"), "Upper east"),
        **dict.fromkeys(("skid", "pump"), "Ground west"),
        "under the roof": "Attic",
        **dict.fromkeys(("stool", "said to be in the booth"), "Booth"),
    }
    assert archive.sql("SELECT name FROM objects WHERE space_source = 'stated'") == [
        ("said to be in the booth",)
    ]
    assert archive.sql("SELECT building, level, storey FROM objects WHERE name = 'fuse'") == [
        ("House", "Upper", None)
    ]
    assert archive.sql("SELECT area_m2, volume_m3 FROM spaces WHERE name = 'Attic'") == [approx((20, 30))]


def test_disciplines_share_buildings_and_levels_and_neighbours_do_not(group):
    frame = House("", seed="F")
    for title, z in (("Footings", -1.2), ("TOS 0", -0.2), ("TOS 1", 2.8)):
        frame.block("Beam", title, (8, 0.2, 0.2), (0, 2, z), frame.storey(title, z, placed=0))
    archive = group(a=services(unit="mm"), b=architecture(), c=frame, d=architecture(east=100, seed="N"))
    assert sorted(archive.sql("SELECT building, level, name FROM storeys")) == [
        ("House", "Footings", "Footings"),
        *(("House", "Ground", name) for name in ("Ground", "L0", "TOS 0")),
        *(("House", "Upper", name) for name in ("L1", "TOS 1", "Upper")),
        ("House (2)", "Ground", "Ground"),
        ("House (2)", "Upper", "Upper"),
    ]
    assert archive.sql("SELECT building, storey, level FROM objects WHERE name = 'L1 socket'") == [
        ("House", "L1", "Upper")
    ]
    sizes = "SELECT elevation_m, bottom_m, area_m2, volume_m3 FROM storeys WHERE name IN ('Upper', 'L1')"
    assert archive.sql(sizes) == [approx((3, 253, 40, 112))] * 2 + [approx((3.1, 253.1, None, None))]


def test_two_floors_of_one_name_are_two_levels(group):
    ifc = House()
    for name, z in (("Floor", 0), ("Landing", 0.5), ("Floor", 3), (None, 6)):
        ifc.block("Slab", "slab", at=(0, 0, z), within=ifc.storey(name, z))
    levels = [level for (level,) in group(a=ifc).sql("SELECT level FROM objects ORDER BY bottom_m")]
    assert levels == ["Floor (+0.00 m)", "Landing", "Floor (+3.00 m)", "+6.00 m"]


def test_what_two_files_hold_counts_once(group):
    ours, theirs = architecture(), services()
    for ifc, moved in ((ours, 0), (theirs, 20)):
        ifc.block("Tank", "shared", (1, 1, 2), (1, 3, 0), guid="2" * 22)
        ifc.block("Tank", "from a template", (1, 1, 3), (moved, 9, 0), guid="3" * 22)
    copy = theirs.block("Space", "MEP space", (4, 5, 3), (0, 0, -0.15))
    theirs.group("Zone", "Supply air", [copy])
    archive = group(a=ours, b=theirs)
    assert archive.sql("SELECT count(*), sum(volume_m3) FROM objects WHERE class = 'IfcTank'") == [
        (4, approx(8))
    ]
    assert archive.sql("SELECT count(*), sum(area_m2) FROM spaces") == [(4, approx(80))]
    assert dict(archive.sql(ROOMS))["L0 socket"] == "Ground west"
    assert archive.sql("SELECT system, name FROM system_members JOIN spaces USING (global_id)") == [
        ("Supply air", "Ground west")
    ]


def test_gross_areas_and_outdoor_spaces_are_no_rooms(group):
    ifc, theirs = House(), services()
    storey = ifc.storey("Ground")
    gross = ifc.space("Gross", "GFA", (10.4, 5.4, 3), (-0.2, -0.2, 0), storey)
    ifc.space("West", "INTERNAL", (5, 5, 2.8), within=storey)
    ifc.space("East", "SPACE", (5, 5, 2.8), (5, 0, 0), gross)
    yard = ifc.space("Yard", "EXTERNAL", (10, 20, 3), (0, -21, 0), storey)
    ifc.space("Bay", "NOTDEFINED", (2, 5, 3), (0, -21, 0), yard)
    terrace = ifc.space("Terrace", "SPACE", (2, 5, 3), (11, 0, 0), storey)
    ifc.relate("DefinesByProperties", [terrace], ifc.pset("Pset_SpaceCommon", IsExternal="IFCBOOLEAN(.T.)"))
    ifc.block("Furniture", "desk", at=(6, 1, 0), within=gross)
    ifc.block("Furniture", "bench", at=(5, -9, 0), within=storey)
    theirs.space("Their gross", "GFA", (5, 5, 3))
    archive = group(a=ifc, b=theirs)
    assert {
        name: kind for name, *kind in archive.sql("SELECT name, predefined_type, is_room FROM spaces")
    } == {
        "West": ["INTERNAL", True],
        "East": ["SPACE", True],
        **{name: ["GFA", False] for name in ("Gross", "Their gross")},
        **{name: ["EXTERNAL", False] for name in ("Yard", "Bay", "Terrace")},
    }
    assert archive.sql("SELECT area_m2, volume_m3 FROM storeys WHERE name = 'Ground'") == [approx((50, 140))]
    assert floor_area(archive) == approx(50)
    assert dict(archive.sql(ROOMS)) == {
        "desk": "East",
        "bench": "Yard",
        "L0 socket": "West",
        "L1 socket": None,
    }


def test_ifc2x3_says_which_spaces_are_outdoors(tmp_path):
    ifc = House(schema="IFC2X3")
    for kind in ("INTERNAL", "EXTERNAL"):
        ifc.space(kind, kind, (4, 5, 3))
    spaces = read_ifc(ifc.save(tmp_path / "a.ifc")).data.spaces
    assert spaces["predefined_type"].to_pylist() == ["INTERNAL", "EXTERNAL"]


def test_rooms_that_another_file_draws_again_add_no_floor_area(group):
    theirs = House(seed="R", unit="mm")
    ground, upper = theirs.storey("Ground"), theirs.storey("Upper", 3)
    for x in (0, 4.2):
        theirs.block("Space", "copy", (4, 5, 2.8), (x, 0, 0), ground)
    theirs.block("Space", "both upper rooms", (8.2, 5, 2.8), (0, 0, 3), upper)
    theirs.block("Space", "porch", (2, 5, 2.8), (8.4, 0, 0), ground)
    theirs.block("Furniture", "desk", at=(1, 1, 3))
    archive = group(a=architecture(), b=theirs)
    assert archive.sql("SELECT name, is_room FROM spaces WHERE source_file = 'b.ifc'") == [
        ("both upper rooms", False),
        ("porch", True),
    ]
    assert archive.sql("SELECT sum(area_m2) FROM storeys") == [(approx(90),)]
    assert floor_area(archive) == approx(90)
    assert dict(archive.sql(ROOMS))["desk"] == "Upper west"


@pytest.mark.parametrize("name", ["Default Building", "Hall A"])
def test_the_services_of_a_whole_site_are_in_its_buildings(group, name):
    theirs, expected = House(name, seed="S", unit="mm"), {"buried": (None, "00")}
    storeys = {"Ground": (theirs.storey("00"), 0), "Upper": (theirs.storey("01", 3), 3)}
    for hall, x in (("Hall A", 0), ("Hall B", 30)):
        for level, (storey, z) in storeys.items():
            for what, at in (("in a room", (x + 1, 1, z + 2)), ("in a wall", (x + 4.05, 3, z + 1))):
                theirs.block("PipeFitting", f"{hall} {level} {what}", (0.1,) * 3, at, storey)
                expected[f"{hall} {level} {what}"] = hall, level
    theirs.block("PipeFitting", "on no storey", (0.1,) * 3, (34.05, 3, 5), theirs.building)
    theirs.block("PipeFitting", "buried", (0.1,) * 3, (20, 3, -1), storeys["Ground"][0])
    archive = group(a=architecture("Hall A"), b=architecture("Hall B", east=30, seed="N"), mep=theirs)
    found = archive.sql("SELECT name, building, level FROM objects WHERE source_file = 'mep.ifc'")
    assert {row[0]: row[1:] for row in found} == expected | {"on no storey": ("Hall B", "Upper")}
    assert set(archive.sql("SELECT building FROM storeys")) == {("Hall A",), ("Hall B",), (None,)}


def test_a_file_of_rooms_alone(group):
    rooms = House(unit="mm")
    storey = rooms.storey("Ground")
    rooms.block("Space", "Hall", (4, 5, 2.8), within=storey)
    plan = rooms.GeometricCurveSet([rooms.polyline((0, 0), (2000, 0), (2000, 3000), (0, 0))])
    rooms.element([plan], "Space", "Plan only", rooms.placement((9000, 0, 0)), body="FootPrint")
    sizes = "SELECT name, area_m2, volume_m3, bottom_m, top_m FROM spaces"
    assert group(rooms=rooms).sql(sizes) == [
        approx(("Hall", 20, 56, 250, 252.8)),
        approx(("Plan only", 3, None, 250, None)),
    ]
    archive = group(services=services())
    assert archive.sql(ROOMS) == [("L0 socket", "Hall"), ("L1 socket", None)]
    assert archive.warnings == ""


def test_heights_and_footprints_are_those_of_the_tiles(tmp_path):
    architecture(turn_deg=30).save(tmp_path / "group/a.ifc")
    convert(tmp_path / "group", tmp_path / "out.zip", Options.of(load_settings(tmp_path, {})))
    archive, to_heights = Archive(tmp_path / "out.zip", tmp_path), Transformer.from_crs(4978, 4979)
    for feature_id, *span in archive.sql("SELECT feature_id, bottom_m, top_m FROM objects"):
        heights = to_heights.transform(*archive.tileset().corners(feature_id).reshape(-1, 3).T)[2]
        assert span == approx([heights.min(), heights.max()], abs=0.005)
        assert span[0] > 290
    room = pyogrio.read_dataframe(archive.geopackage, layer="spaces").to_crs(25832).iloc[0]
    cos, sin = math.cos(math.radians(30)), 0.5
    centre = 513000 + 2 * cos - 2.5 * sin, 5403000 + 2 * sin + 2.5 * cos
    assert (room.geometry.area, *room.geometry.centroid.coords[0]) == approx((20, *centre), abs=0.005)
    [(slab_top,)] = archive.sql("SELECT top_m FROM objects WHERE name = 'Ground slab'")
    assert (room.bottom_m, room.top_m) == approx((slab_top, slab_top + 2.8), abs=0.001)


def test_systems_and_connections(group):
    ifc = House()
    pump, pipe, valve = (ifc.block(kind, kind) for kind in ("Pump", "PipeSegment", "Valve"))
    ifc.group("System", "Heating", [ifc.group("System", "Flow", [pump, pipe]), valve, pump])
    ifc.group("Group", "Copied together", [pump, valve])
    outlet, inlet = ifc.port(pump, "SOURCE"), ifc.port(pipe, "SINK")
    ifc.relate("ConnectsPorts", inlet, outlet, None)
    ifc.relate("ConnectsPorts", outlet, inlet, None)
    archive = group(a=ifc)
    assert sorted(archive.sql("SELECT system, name FROM system_members JOIN objects USING (global_id)")) == [
        *(("Flow", name) for name in ("PipeSegment", "Pump")),
        *(("Heating", name) for name in ("PipeSegment", "Pump", "Valve")),
    ]
    names = dict(archive.sql("SELECT global_id, name FROM objects"))
    assert [(names[a], names[b]) for a, b in archive.sql("SELECT from_id, to_id FROM connections")] == [
        ("Pump", "PipeSegment")
    ]


def test_broken_relations_are_named_and_cost_nothing_else(group):
    ifc = architecture()
    hen, egg, chick = (ifc.block("Furniture", name, at=(1, 1, 0)) for name in ("hen", "egg", "chick"))
    ifc.relate("Aggregates", hen, [egg, chick])
    ifc.relate("Aggregates", egg, [hen])
    ifc.state(ifc.block("Space", "Shapeless", None), NetFloorArea=7)
    ifc.relate("AssignsToGroup", None, None, ifc.group("System", "Loop", [hen]))
    ifc.relate("ConnectsPorts", ifc.port(hen, "SOURCE"), ifc.port(None, "SINK"), None)
    for name in ("twin", "other twin"):
        ifc.block("Tank", name, guid="2" * 22)
    archive = group(a=ifc)
    for fault in (
        r"circle of parents \(2\): IfcFurniture '(hen|egg)'",
        r"no shape \(1\): IfcSpace 'Shapeless'",
        r"missing end \(1\): #\d+=IFCRELASSIGNSTOGROUP",
        r"belong to no element \(1\): IfcDistributionPort",
        r"no GlobalId of their own \(2\): IfcTank 'twin'",
    ):
        assert re.search(fault, archive.warnings)
    assert archive.sql("SELECT count(*), count(feature_id), count(parent_id) FROM objects") == [(11, 11, 1)]
    assert archive.sql("SELECT count(*), count(geom), sum(area_m2) FROM spaces") == [(5, 4, approx(87))]
    assert dict(archive.sql(ROOMS))["egg"] == "Ground west"


@pytest.mark.parametrize("seed", range(4))
def test_no_damage_to_the_data_costs_the_drawing(tmp_path, seed):
    dice, ifc = random.Random(seed), architecture()
    pump, pipe = ifc.block("Pump", "pump"), ifc.block("PipeSegment", "pipe", None)
    ifc.relate("Aggregates", pump, [pipe])
    ifc.state(pipe, Length=3, NetVolume=1)
    ifc.made_of(pipe, ifc.layers(Steel=0.1, Wool=0.2))
    ifc.group("System", "Flow", [pump, pipe])
    ifc.relate("ConnectsPorts", ifc.port(pump, "SOURCE"), ifc.port(pipe, "SINK"), None)
    kinds = r"=IFC(REL(?!ASSOC)|SPACE|BUILDING|QUANTITY|ELEMENTQ|SYSTEM|DISTRIBUTIONPORT|PIPE)"
    sound, rows = ifc.records, [row for row, record in enumerate(ifc.records) if re.search(kinds, record)]
    for _ in range(25):
        ifc.records = list(sound)
        for row in dice.sample(rows, 4):
            value = dice.choice(list(re.finditer(r"(?<=[(,])(#\d+|\$|'[^']*'|[\d.E+-]+)", sound[row])))
            wrong = dice.choice(["$", "()", "'x'", "1.5", "#99999", f"#{dice.choice(rows) + 1}", "#1"])
            ifc.records[row] = sound[row][: value.start()] + wrong + sound[row][value.end() :]
        model = read_ifc(ifc.save(tmp_path / "a.ifc"))
        assert len(model.elements) == 7
        assert (len(model.data.objects), len(model.data.spaces)) == (8, 4)


def test_the_views_follow_a_group(site, tmp_path):
    def counts():
        return {view: site.sql(f"SELECT count(*) FROM {view}")[0][0] for view in COLUMNS}

    def sync():
        assert site.sync("bim") == {("bim", "north"): None}

    nothing, theirs = dict.fromkeys(COLUMNS, 0), services()
    assert counts() == nothing
    drawn, undrawn = theirs.block("Pump", "pump"), theirs.block("CableSegment", "cable", None)
    theirs.relate("DefinesByProperties", [drawn, undrawn], theirs.pset("Data", Volts="IFCINTEGER(230)"))
    site.write("inbox/north/b.ifc", theirs.text())
    site.write("inbox/north/pump.obj", CUBE_OBJ)
    sync()
    assert site.sql("SELECT level, space_id FROM objects WHERE name = 'L1 socket'") == [("L1", None)]
    assert site.sql("SELECT count(*) FROM objects SEMI JOIN elements USING (feature_id, global_id)") == [(4,)]
    properties = (
        "SELECT o.name, value FROM object_properties p JOIN objects o USING (global_id) WHERE pset = 'Data'"
    )
    assert sorted(site.sql(properties)) == [("cable", "230"), ("pump", "230")]

    # Another file gives these objects their rooms and levels.
    site.write("inbox/north/a.ifc", architecture().text())
    sync()
    assert dict(site.sql(ROOMS))["L1 socket"] == "Upper west"
    archive = Archive(site.data / "outbox/north.zip", tmp_path)
    for view in COLUMNS.keys() - {"object_properties"}:
        columns = [name for name in COLUMNS[view] if view != "objects" or name not in MEASURES]
        query = f"SELECT {', '.join(columns)} FROM {view}"
        assert sorted(site.sql(query), key=str) == sorted(archive.sql(query), key=str)
    assert site.sql("SELECT count(*) FROM storeys WHERE footprint LIKE 'MULTIPOLYGON (((9.17%'") == [(2,)]

    # As a release without these views leaves it.
    before = counts()
    shutil.rmtree(site.settings.derived / "lake/objects")
    assert (counts(), site.sql("SELECT count(*) FROM elements")) == (nothing, [(10,)])
    sync()
    assert counts() == before

    assert site.hss("withdraw", "bim", "north", "--yes").returncode == 0
    assert counts() == nothing


def test_the_manuals_four_questions(site):
    office().write(site.data / "inbox/office/office.ifc")
    assert site.sync("bim") == {("bim", "office"): None}
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/model-data.md").read_text(), re.DOTALL)
    area, concrete, circuit, contents = map(site.sql, queries)
    assert area == [(4 * 11 * 5,)]
    assert concrete == [(approx(3 * 30 * 14 * 0.3 + 12 * math.pi * 0.2**2 * 3.2, abs=0.5), 0)]
    assert circuit == [("First floor sockets",)]
    assert contents == [("IfcUnitaryEquipment", "Heat pump"), ("IfcPipeSegment", "Heating pipe 1")]
