import re

import pytest

from hss_assets.bim.ifc.reader import read_ifc
from hss_assets_tests.bim.ifc_files import Ifc, Raw


@pytest.fixture
def ifc():
    return Ifc(unit="mm")


@pytest.fixture
def wall(ifc):
    return ifc.element([ifc.box((1000, 1000, 1000))], "Wall", "Wall")


@pytest.fixture
def read(ifc, tmp_path):
    return lambda: read_ifc(ifc.save(tmp_path / "a.ifc"))


def rows(model):
    return [tuple(row.values()) for row in model.properties.drop_columns("element").to_pylist()]


def test_every_kind_of_property(ifc, wall, read):
    length, label = Raw("IFCPOSITIVELENGTHMEASURE(240.)"), Raw("IFCLABEL('A')")
    members = [
        ifc.PropertySingleValue("Width", None, length, None),
        ifc.PropertySingleValue("Width", None, Raw("IFCLENGTHMEASURE(0.1)"), ifc.length_unit("m")),
        ifc.PropertySingleValue("External", None, Raw("IFCBOOLEAN(.F.)"), None),
        ifc.PropertySingleValue("Unset", None, None, None),
        ifc.PropertyEnumeratedValue("Status", None, [label, Raw("IFCLABEL('B')")], None),
        ifc.PropertyListValue("Sizes", None, [length, length], None),
        ifc.PropertyBoundedValue("Range", None, length, None, None, None),
        ifc.PropertyTableValue("Curve", None, [Raw("IFCREAL(1.5)")], [label], *[None] * 4),
        ifc.PropertyReferenceValue("Finish", None, None, ifc.material("Paint")),
        ifc.ComplexProperty("Core", None, "x", [ifc.PropertySingleValue("Grade", None, label, None)]),
    ]
    ifc.relate("DefinesByProperties", [wall], ifc.PropertySet(ifc.guid(), None, "P", None, members))
    assert [row[1:] for row in rows(read())] == [
        ("Width", "240", "mm"),
        ("Width", "0.1", "m"),
        ("External", "False", None),
        ("Unset", None, None),
        ("Status", "A, B", None),
        ("Sizes", "240, 240", "mm"),
        ("Range.UpperBoundValue", "240", "mm"),
        ("Curve", "1.5: A", None),
        ("Finish", "Paint", None),
        ("Core.Grade", "A", None),
    ]


def test_quantities_materials_classifications_and_systems(ifc, wall, read):
    quantities = [ifc.QuantityLength("Height", None, None, 2500.0, None)]
    ifc.relate(
        "DefinesByProperties", [wall], ifc.ElementQuantity(ifc.guid(), None, "Qto", None, None, quantities)
    )
    brick = ifc.material("Brick")
    ifc.MaterialProperties(
        "Thermal", None, [ifc.PropertySingleValue("k", None, Raw("IFCREAL(0.6)"), None)], brick
    )
    layers = [
        ifc.MaterialLayer(m, size, *[None] * 5) for m, size in ((brick, 115.0), (ifc.material("Wool"), 80.0))
    ]
    ifc.relate("AssociatesMaterial", [wall], ifc.MaterialLayerSet(layers, None, None))
    system = ifc.Classification(None, None, None, "Uniclass", None, None, None)
    ifc.relate(
        "AssociatesClassification",
        [wall],
        ifc.ClassificationReference(None, "EF_25", "Walls", system, None, None),
    )
    ifc.relate("AssignsToGroup", [wall], None, ifc.System(ifc.guid(), None, "Facade", None, None))
    assert rows(read()) == [
        ("Qto", "Height", "2500", "mm"),
        ("Materials", "Layer 1", "Brick", None),
        ("Materials", "Layer 1 thickness", "115", "mm"),
        ("Materials", "Layer 2", "Wool", None),
        ("Materials", "Layer 2 thickness", "80", "mm"),
        ("Material Brick: Thermal", "k", "0.6", None),
        ("Classification", "Uniclass", "EF_25 Walls", None),
        ("Groups", "IfcSystem", "Facade", None),
    ]


def test_an_element_inherits_from_its_type_what_it_does_not_say_itself(ifc, wall, read):
    of_type = ifc.pset("P", Fire="IFCLABEL('F30')", Sound="IFCINTEGER(45)")
    kind = ifc.WallType(
        ifc.guid(), None, "Basic", None, None, [of_type], None, None, None, Raw(".SOLIDWALL.")
    )
    ifc.relate("DefinesByType", [wall], kind)
    ifc.relate("AssociatesMaterial", [kind], ifc.material("Concrete"))
    ifc.relate("DefinesByProperties", [wall], ifc.pset("P", Fire="IFCLABEL('F90')"))
    assert {row[:2]: row[2] for row in rows(read())} == {
        ("Type", "Name"): "Basic",
        ("Type", "PredefinedType"): "SOLIDWALL",
        ("P", "Fire"): "F90",
        ("P", "Sound"): "45",
        ("Materials", "Material"): "Concrete",
    }


def test_a_part_has_the_storey_and_the_data_of_its_undrawn_assembly(ifc, read):
    stair = ifc.element(None, "Stair", "Main stair")
    ifc.relate("Aggregates", stair, [ifc.element([ifc.box((1000, 1000, 1000))], "Member")])
    ifc.relate("DefinesByProperties", [stair], ifc.pset("Pset_StairCommon", Risers="IFCINTEGER(16)"))
    ifc.relate(
        "ContainedInSpatialStructure", [stair], ifc.BuildingStorey(ifc.guid(), None, "EG", *[None] * 7)
    )
    model = read()
    assert model.elements.select(["class", "storey"]).to_pylist() == [{"class": "IfcMember", "storey": "EG"}]
    assert ("Part of IfcStair: Pset_StairCommon", "Risers", "16", None) in rows(model)
    assert ("Part of IfcStair", "Name", "Main stair", None) in rows(model)


def test_a_set_of_property_sets(ifc, wall, read):
    first, second = ifc.pset("A", a="IFCINTEGER(1)"), ifc.pset("B", b="IFCINTEGER(2)")
    ifc.relate("DefinesByProperties", [wall], Raw(f"IFCPROPERTYSETDEFINITIONSET((#{first},#{second}))"))
    assert rows(read()) == [("A", "a", "1", None), ("B", "b", "2", None)]


def test_relations_with_missing_ends_cost_nothing_else(ifc, wall, read):
    ifc.relate("DefinesByProperties", [wall], None)
    ifc.relate("DefinesByProperties", [wall], ifc.PropertySet(ifc.guid(), None, "Empty", None, None))
    ifc.relate("AssociatesMaterial", [wall], ifc.MaterialLayerSet(None, None, None))
    ifc.relate(
        "DefinesByProperties",
        [wall],
        ifc.PropertySet(ifc.guid(), None, "Odd", None, [ifc.PropertySingleValue("Short")]),
    )
    ifc.relate("DefinesByProperties", [wall], ifc.pset("P", a="IFCINTEGER(1)"))
    assert ("P", "a", "1", None) in rows(read())


def test_sets_of_one_name_keep_every_distinct_value(ifc, wall, read):
    of_type = [ifc.pset("P", Fire=f"IFCLABEL('{value}')", Cost=f"IFCLABEL('{value}')") for value in "12"]
    ifc.relate(
        "DefinesByType", [wall], ifc.WallType(ifc.guid(), None, None, None, None, of_type, *[None] * 4)
    )
    for value in "343":
        ifc.relate("DefinesByProperties", [wall], ifc.pset("P", Fire=f"IFCLABEL('{value}')"))
    assert [row[1:3] for row in rows(read()) if row[0] == "P"] == [
        ("Fire", "3"), ("Fire", "4"), ("Cost", "1"), ("Cost", "2")
    ]  # fmt: skip


def test_two_codes_of_one_system_and_two_material_associations(ifc, wall, read):
    system = ifc.Classification(None, None, None, "Uniclass", None, None, None)
    for code, material in (("EF_25", "Brick"), ("Ss_25", "Plaster")):
        reference = ifc.ClassificationReference(None, code, None, system, None, None)
        ifc.relate("AssociatesClassification", [wall], reference)
        ifc.relate("AssociatesMaterial", [wall], ifc.material(material))
    assert [row[1:3] for row in rows(read())] == [
        ("Material 1", "Brick"), ("Material 2", "Plaster"), ("Uniclass", "EF_25"), ("Uniclass", "Ss_25")
    ]  # fmt: skip


def test_a_material_sets_name_and_fractions(ifc, wall, read):
    core = ifc.MaterialConstituent(None, None, ifc.material("Brick"), 0.8, None)
    ifc.relate("AssociatesMaterial", [wall], ifc.MaterialConstituentSet("Cavity 300", None, [core]))
    assert [row[1:3] for row in rows(read())] == [
        ("Set", "Cavity 300"), ("Material", "Brick"), ("Material fraction", "0.8")
    ]  # fmt: skip


def test_assemblies_within_assemblies_are_told_apart(ifc, wall, read):
    part = wall
    for name in ("Truss", "Roof frame"):
        whole = ifc.element(None, "ElementAssembly", name)
        ifc.relate("Aggregates", whole, [part])
        ifc.relate("DefinesByProperties", [whole], ifc.pset("Tekla", Mark=f"IFCLABEL('{name[0]}1')"))
        part = whole
    assert [row[:3] for row in rows(read()) if row[1] != "GlobalId"] == [
        ("Part of IfcElementAssembly", "Name", "Truss"),
        ("Part of IfcElementAssembly: Tekla", "Mark", "T1"),
        ("Part of IfcElementAssembly (2)", "Name", "Roof frame"),
        ("Part of IfcElementAssembly (2): Tekla", "Mark", "R1"),
    ]


def test_a_malformed_property_costs_only_itself_and_is_named(ifc, wall, read):
    broken = ifc.PropertySingleValue("Width", None, Raw("IFCREAL(1.)"), "mm")
    numbered = ifc.PropertySingleValue(7, None, Raw("IFCREAL(2.)"), None)
    ifc.relate(
        "DefinesByProperties", [wall], ifc.PropertySet(ifc.guid(), None, "P", None, [broken, numbered])
    )
    model = read()
    assert rows(model) == [("P", "7", "2", None)]
    assert f"#{broken}=IFCPROPERTYSINGLEVALUE" in model.notices[0].message


@pytest.mark.parametrize(
    "comment", [b"", b"/*\n#%d=IFCPROPERTYSINGLEVALUE('Rating',$,IFCLABEL('F30'),$);\n*/\n"]
)
def test_sets_that_are_written_out_for_each_element_keep_their_own_values(ifc, tmp_path, comment):
    stated = [("Fire", "F30"), ("Fire", "F30"), ("Smoke", "F30"), ("Fire", "F90")]
    for name, rating in stated:
        wall = ifc.element([ifc.box((1000, 1000, 1000))], "Wall", "Wall")
        member = ifc.PropertySingleValue("Rating", None, Raw(f"IFCLABEL('{rating}')"), None)
        ifc.relate("DefinesByProperties", [wall], ifc.PropertySet(ifc.guid(), None, name, None, [member]))
    file = ifc.save(tmp_path / "a.ifc")
    text = file.read_bytes()
    last = int(re.findall(rb"#(\d+) ?= ?IFCPROPERTYSINGLEVALUE", text)[-1])
    before, line, after = text.rpartition(b"\n#")
    file.write_bytes(before + b"\n" + (comment and comment % last) + line[1:] + after)
    assert [(row[0], row[2]) for row in rows(read_ifc(file))] == stated


def test_texts_of_several_lines_that_begin_alike_stay_apart(ifc, read):
    for rating in ("F30", "F90"):
        wall = ifc.element([ifc.box((1000, 1000, 1000))], "Wall", "Wall")
        member = ifc.PropertySingleValue("Note", None, Raw(f"IFCTEXT('Tested (EN 1364);\n{rating}')"), None)
        ifc.relate("DefinesByProperties", [wall], ifc.PropertySet(ifc.guid(), None, "Fire", None, [member]))
    assert [row[2][-3:] for row in rows(read())] == ["F30", "F90"]
