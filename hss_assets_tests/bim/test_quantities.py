"""Lengths, areas and volumes, against arithmetic."""

import math
import random

import pytest
from pytest import approx

from hss_assets.bim.ifc.reader import read_ifc
from hss_assets_tests.bim.houses import House
from hss_assets_tests.bim.ifc_files import AREA, UNITS, Raw, T


@pytest.fixture
def read(tmp_path):
    """By name: (length, area, volume), their sources' initials, and the volumes of the materials."""

    def read(ifc):
        data = read_ifc(ifc.save(tmp_path / "a.ifc")).data
        rows = data.objects.to_pylist()
        materials = {row["name"]: {} for row in rows}
        for row in data.materials.to_pylist():
            materials[rows[row["object_row"]]["name"]][row["material"]] = row["volume_m3"]
        sizes = {row["name"]: (row["length_m"], row["area_m2"], row["volume_m3"]) for row in rows}
        sources = {
            row["name"]: "".join((row[f"{one}_source"] or "-")[0] for one in ("length", "area", "volume"))
            for row in rows
        }
        return sizes, sources, materials

    return read


@pytest.mark.parametrize("seed", range(8))
def test_turned_boxes_in_any_unit_and_schema(read, seed):
    dice = random.Random(seed)
    ifc = House(unit=[*UNITS][seed % 5], schema=("IFC4", "IFC2X3", "IFC4X3_ADD2")[seed % 3])
    expected = {}
    for number in range(10):
        long, high, thin, slim = (dice.uniform(*span) for span in ((3, 12), (2, 3), (0.1, 0.4), (0.1, 0.4)))
        bar = (long, 2 * (long * thin + long * slim + thin * slim), long * thin * slim)
        for kind, size, sizes in (
            ("Wall", (long, thin, high), (long, long * high, long * high * thin)),
            ("Slab", (long, high, thin), (None, long * high, long * high * thin)),
            ("Beam", (long, thin, slim), bar),
            ("Column", (thin, slim, long), bar),
            ("BuildingElementProxy", (long, thin, slim), (None, *bar[1:])),
        ):
            at = [dice.uniform(-500, 500) for _ in range(3)]
            ifc.block(kind, f"{kind} {number}", size, at, turn_deg=dice.uniform(0, 360))
            expected[f"{kind} {number}"] = tuple(size and approx(size, rel=1e-3) for size in sizes)
    sizes, sources, _ = read(ifc)
    assert sizes == expected
    assert set(sources.values()) == {"ccc", "-cc"}


@pytest.mark.parametrize(
    ("length", "area", "volume"),
    [("mm", "m", "m"), ("mm", "mm", "mm"), ("in", "ft", "in"), ("m", "mm", "ft")],
)
def test_stated_quantities_are_in_the_files_units_or_their_own(read, length, area, volume):
    ifc = House(unit=length)
    ifc.assign_units(ifc.size_unit("Area", area), ifc.size_unit("Volume", volume))
    wall, other = (ifc.block("Wall", name, (4, 0.25, 3)) for name in ("wall", "other"))
    ifc.state(
        wall,
        Length=4.1 / UNITS[length],
        GrossSideArea=13 / UNITS[area] ** 2,
        NetSideArea=11 / UNITS[area] ** 2,
        NetVolume=2.5 / UNITS[volume] ** 3,
    )
    ifc.state(other, unit=ifc.size_unit("Volume", "us-ft"), NetVolume=100)
    sizes, sources, _ = read(ifc)
    assert sizes == {"wall": approx((4.1, 11, 2.5)), "other": approx((4, 12, 2.83170), rel=1e-5)}
    assert sources == {"wall": "sss", "other": "ccs"}


def test_what_is_not_a_net_quantity_is_passed_over(read):
    ifc = House(unit="mm")
    ifc.assign_units(ifc.size_unit("Area", "m"))
    stated = {
        "gross": {"GrossVolume": 3.5, "GrossSideArea": 13},
        "zero": {"NetVolume": 0, "Length": 0},
        "vendor's": {"title": "Dimensions", "Area": 1},
        "wrong unit": {"NetSideArea": 12e6},
        "no unit, metres": {"NetVolume": 2.9},
        "no unit, millimetres": {"NetVolume": 2.9e9},
    }
    for name, values in stated.items():
        ifc.state(ifc.block("Wall", name, (4, 0.25, 3)), **values)
    sizes, *_ = read(ifc)
    assert sizes == {name: approx((4, 12, 2.9 if "no unit" in name else 3)) for name in stated}


def test_openings_are_taken_off_and_layers_share_the_rest(read):
    ifc = House()
    wall = ifc.block("Wall", "wall", (5, 0.4, 3))
    ifc.cut(wall, [ifc.box((1, 2, 2), (1, -1, 0.5))])
    ifc.made_of(wall, ifc.layers(Plaster=0.02, Concrete=0.25, Wool=0.11, Plaster_=0.02))
    listed, mixed = ifc.block("Plate", "listed"), ifc.block("Footing", "mixed")
    ifc.made_of(listed, ifc.MaterialList([ifc.material("Glass"), ifc.material("Oak")]))
    parts = [
        ifc.MaterialConstituent(None, None, ifc.material(n), f, None) for n, f in (("A", 0.9), ("B", 0.1))
    ]
    ifc.made_of(mixed, ifc.MaterialConstituentSet(None, None, parts))
    sizes, _, materials = read(ifc)
    assert sizes["wall"] == approx((5, 13, 5.2))
    assert materials == {
        "wall": approx({"Plaster": 0.52, "Concrete": 3.25, "Wool": 1.43}),
        "listed": {"Glass": None, "Oak": None},
        "mixed": approx({"A": 0.9, "B": 0.1}),
    }


def test_only_a_closed_mesh_has_a_volume(read):
    ifc = House()
    for name, kept in {
        "closed": slice(6),
        "no floor": slice(1, 6),
        "tube": slice(2, 6),
        "sheet": slice(1),
    }.items():
        ifc.element([ifc.ShellBasedSurfaceModel([ifc.OpenShell(ifc.faces(2, (5, 6, 7))[kept])])], name=name)
    faces = ifc.faces(2)
    ifc.style(faces[0], (1, 0, 0))
    ifc.element([ifc.FacetedBrep(ifc.ClosedShell(faces))], name="two colours")
    ifc.element([ifc.mapped(ifc.shared([ifc.box()]), x=(1, 0, 0), y=(0, -1, 0), scale=2.0)], name="mirrored")
    points = ifc.CartesianPointList3D([[0.0, 0.0, 0.0], [4.0, 0.0, 0.0], [0.0, 4.0, 0.0], [0.0, 0.0, 3.0]])
    mixed = [[1, 2, 3], [1, 2, 4], [2, 3, 4], [1, 3, 4]]
    ifc.element([ifc.TriangulatedFaceSet(points, None, T, mixed, None)], name="wound at random")
    sizes, *_ = read(ifc)
    assert {name: size[2] for name, size in sizes.items()} == {
        **dict.fromkeys(("closed", "two colours", "mirrored", "wound at random"), approx(8)),
        **dict.fromkeys(("no floor", "tube", "sheet")),
    }
    assert (sizes["tube"][1], sizes["mirrored"][1]) == approx((16, 24))


def test_shapes_whose_boxes_mislead(read):
    ifc = House()
    circle = ifc.CircleProfileDef(AREA, None, ifc.axes((0, 0)), 0.2)
    ifc.element([ifc.extrude(circle, 0.05)], "PipeSegment", "stub")
    path = ifc.polyline((0, 0, 0), (3, 0, 0), (3, 4, 0))
    ifc.element([ifc.SweptDiskSolid(path, 0.02, None, None, None)], "PipeSegment", "bend")
    ifc.element([ifc.SweptDiskSolid(path, 0.02, None, None, None)], "Member", "bent member")
    corner = ifc.polyline((0, 0), (5, 0), (5, 4), (4.8, 4), (4.8, 0.2), (0, 0.2), (0, 0))
    for name in ("corner", "corner of layers"):
        wall = ifc.element([ifc.extrude(ifc.ArbitraryClosedProfileDef(AREA, None, corner), 3)], "Wall", name)
    ifc.made_of(wall, ifc.layers(Brick=0.2))
    sloping = ifc.LocalPlacement(None, ifc.axes((0, 0, 0), (0, -0.6, 0.8), (1, 0, 0)))
    ifc.element([ifc.box((6, 5, 0.2))], "Slab", "pitched", sloping)
    ifc.element([ifc.box((4, 0.1, 3), (0, y, 0)) for y in (0, 0.1, 0.2)], "Wall", "three solids")
    sizes, *_ = read(ifc)
    assert (sizes["stub"][0], sizes["bend"][0], sizes["bent member"][0]) == (approx(0.05), approx(7), None)
    assert sizes["stub"][2] == approx(math.pi * 0.2**2 * 0.05, rel=0.02)
    assert sizes["corner"] == (None, None, approx(5.28, rel=1e-5))
    assert sizes["corner of layers"] == (None, approx(8.8 * 3, rel=1e-5), approx(5.28, rel=1e-5))
    assert sizes["pitched"] == approx((None, 30, 6))
    assert sizes["three solids"] == approx((4, 12, 3.6), rel=1e-4)


def test_a_wall_keeps_the_quantities_of_its_layers_and_a_cable_those_of_its_cores(read):
    ifc = House()
    layers = [ifc.block("BuildingElementPart", f"layer {y}", (4, y, 3), (0, y, 0)) for y in (0.1, 0.2)]
    for layer, name in zip(layers, ("Wool", "Brick"), strict=True):
        ifc.made_of(layer, ifc.material(name))
    ifc.relate("Aggregates", ifc.block("Wall", "wall", None), layers)
    cable, *cores = (ifc.block("CableSegment", name, None) for name in ("cable", "L", "N"))
    ifc.relate("Nests", cable, cores)
    for one in (cable, *cores):
        ifc.state(one, Length=20)
    sizes, _, materials = read(ifc)
    counted = {name: size for name, size in sizes.items() if any(size)}
    assert counted == {"wall": approx((4, 12, 3.6)), "cable": (20, None, None)}
    assert {name: own for name, own in materials.items() if own} == {
        "wall": approx({"Wool": 1.2, "Brick": 2.4})
    }


def test_an_element_in_pieces_is_measured_as_one(read):
    ifc = House(unit="ft")

    def divide(kind, name, size, places):
        pieces = [ifc.block("BuildingElementPart", f"{name} {at}", size, at) for at in places]
        ifc.relate("Aggregates", ifc.block(kind, name, None), pieces)
        return pieces

    divide("Slab", "pours", (5, 10, 0.2), [(5 * i, 0, 0) for i in range(4)])
    divide("Wall", "panels", (2, 0.2, 3), [(2 * i, 0, 0) for i in range(5)])
    divide("Wall", "two leaves", (2, 0.1, 3), [(2 * i, y, 0) for i in range(5) for y in (0, 0.15)])
    divide("Column", "lifts", (0.4, 0.4, 3), [(0, 0, 0), (0, 0, 3)])
    for piece in divide("Wall", "not drawn", None, [(0, 0, 0), (1, 0, 0)]):
        ifc.state(piece, Length=2)
    lengths = [ifc.block("PipeSegment", f"length {x}", (3, 0.1, 0.1), (x, 0, 0)) for x in (0, 3)]
    ifc.relate("Nests", ifc.block("PipeSegment", "run", None), lengths)
    assert {name: size for name, size in read(ifc)[0].items() if any(size)} == {
        "pours": approx((None, 200, 40), abs=1e-3),
        **dict.fromkeys(("panels", "two leaves"), approx((10, 30, 6), rel=1e-4)),
        "lifts": approx((6, None, 0.96), abs=1e-4),
        **dict.fromkeys(("length 0", "length 3"), approx((3, 1.22, 0.03), rel=1e-4)),
    }


def test_reinforcement_counts_beside_its_concrete(read):
    ifc = House()
    beam = ifc.block("Beam", "beam", (6, 0.3, 0.5))
    bars = [ifc.block("ReinforcingBar", name, (6, 0.02, 0.02)) for name in ("bar", "caged", "unnamed steel")]
    cage = ifc.block("ElementAssembly", "cage", None)
    ifc.relate("Aggregates", cage, bars[1:2])
    ifc.relate("Aggregates", beam, [*bars[::2], cage])
    for product, name in ((beam, "Concrete"), (bars[0], "Steel"), (bars[1], "Steel")):
        ifc.made_of(product, ifc.material(name))
    sizes, _, materials = read(ifc)
    assert {name: size[::2] for name, size in sizes.items() if any(size)} == {
        "beam": approx((6, 0.9)),
        **dict.fromkeys(("bar", "caged", "unnamed steel"), approx((6, 0.0024), rel=1e-4)),
    }
    assert {name: own for name, own in materials.items() if own} == {
        "beam": approx({"Concrete": 0.9}),
        **dict.fromkeys(("bar", "caged"), approx({"Steel": 0.0024}, rel=1e-4)),
    }


def test_a_length_is_not_simply_the_longest_side_or_the_depth_of_an_extrusion(read):
    ifc = House(unit="mm")
    cases = {
        "blade": ("Column", (4, 0.3, 3), 3),
        "stub": ("Column", (0.8, 0.8, 0.5), 0.5),
        "cube": ("Pile", (0.5, 0.5, 0.5), 0.5),
        "deep beam": ("Beam", (1, 0.3, 3), None),
        "block": ("Member", (0.2, 0.3, 0.4), None),
        "run from its plan": ("PipeSegment", (4, 0.1, 0.1), 4),
        "riser": ("PipeSegment", (0.1, 0.1, 4), 4),
        "short duct": ("DuctSegment", (1.2, 0.6, 0.3), 0.3),
        "flat or short duct": ("DuctSegment", (1.2, 0.3, 0.3), None),
    }
    for name, (kind, size, _) in cases.items():
        ifc.block(kind, name, size, turn_deg=25)
    plan = ifc.polyline((0, 0), (4000, 0), (4000, 3000), (3900, 3000), (3900, 100), (0, 100), (0, 0))
    ifc.element([ifc.extrude(ifc.ArbitraryClosedProfileDef(AREA, None, plan), 100)], "PipeSegment", "corner")
    leaning = ifc.LocalPlacement(None, ifc.axes((0, 0, 0), (0, -0.6, 0.8), (1, 0, 0)))
    ifc.element([ifc.box((300, 300, 5000))], "Column", "leaning", leaning)
    expected = {name: length for name, (*_, length) in cases.items()} | {"corner": None, "leaning": 5}
    assert {name: size[0] for name, size in read(ifc)[0].items()} == approx(expected, abs=1e-4)


def test_a_stated_quantity_that_gives_way_is_named(tmp_path):
    ifc = House()
    ifc.assign_units(ifc.size_unit("Area", "m"))
    for name, area in (("far off", 12e6), ("near", 11)):
        ifc.state(ifc.block("Wall", name, (4, 0.25, 3)), NetSideArea=area)
    [notice] = read_ifc(ifc.save(tmp_path / "a.ifc")).notices
    assert notice.topic == "relations"
    assert "far off (1): IfcWall 'far off'" in notice.message


@pytest.mark.parametrize("seed", range(12))
def test_any_tree_of_assemblies_counts_once(read, seed):
    dice, ifc = random.Random(seed), House()
    steel = ifc.material("Steel")

    def grow(depth):
        """An assembly may state its volume, have a body, both or neither."""
        parts = [grow(depth - 1) for _ in range(dice.randint(1, 3))] if depth and dice.random() < 0.8 else []
        volume = sum(own for _, own in parts) or dice.uniform(1, 3)
        has_body = not parts or dice.random() < 0.4
        made = ifc.block("Beam", f"{len(ifc.records)}", (volume, 1, 1) if has_body else None)
        if parts:
            ifc.relate("Aggregates", made, [part for part, _ in parts])
        if not parts or dice.random() < 0.5:
            ifc.made_of(made, steel)
        if dice.random() < 0.4:
            ifc.state(made, NetVolume=volume)
        return made, volume

    total = sum(grow(3)[1] for _ in range(3))
    sizes, _, materials = read(ifc)
    assert sum(size[2] or 0 for size in sizes.values()) == approx(total, rel=1e-5)
    assert sum(own["Steel"] for own in materials.values() if own) == approx(total, rel=1e-5)


def test_a_type_states_for_its_occurrences(read):
    ifc = House()
    length = ifc.QuantityLength("Length", None, None, 6.0, None)
    shared = ifc.ElementQuantity(ifc.guid(), None, "Qto_BeamBaseQuantities", None, None, [length])
    kind = ifc.BeamType(ifc.guid(), None, "IPE", None, None, [shared], None, None, None, Raw(".BEAM."))
    beams = [ifc.block("Beam", name, (5, 0.2, 0.2)) for name in ("typical", "cut")]
    ifc.relate("DefinesByType", beams, kind)
    ifc.state(beams[1], Length=4)
    assert {name: size[0] for name, size in read(ifc)[0].items()} == {"typical": 6, "cut": 4}
