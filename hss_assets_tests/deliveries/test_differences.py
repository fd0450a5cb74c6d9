"""Changes, beside ifcdiff and beside edits whose effect is known."""

import ifcopenshell
import ifcopenshell.api.root
import ifcopenshell.util.element
import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from ifcdiff import IfcDiff

from hss_assets.bim.differences.comparison import Comparison
from hss_assets.bim.differences.snapshots import SCHEMA
from hss_assets.bim.revisions.contents import Contents
from hss_assets.bim.revisions.history import ModelRecord
from hss_assets_tests.bim.exports import HOUSE, exported
from hss_assets_tests.bim.ifc_files import Ifc
from hss_assets_tests.deliveries.files import deliver, numbers
from hss_assets_tests.support import needs


def changes(site, revision):
    query = f"SELECT global_id, coalesce(what, change) FROM element_changes WHERE revision = {revision}"
    return dict(site.sql(query))


def test_a_real_house_agrees_with_ifcdiff_and_a_fresh_export_shows_nothing(site):
    source = needs.shared(f"data/{HOUSE}")
    old, new = ifcopenshell.open(source), ifcopenshell.open(source)
    longer, moved, gone, lower = new.by_type("IfcBeam")
    place = moved.ObjectPlacement.RelativePlacement
    place.Location = new.createIfcCartesianPoint(
        tuple(np.add(place.Location.Coordinates, (0, 0, 0.25)).tolist())
    )
    [solid] = (one for one in new.traverse(longer.Representation) if one.is_a("IfcExtrudedAreaSolid"))
    solid.Depth += 0.5
    wall, door = new.by_type("IfcWall")[0], new.by_type("IfcDoor")[0]
    values = new.by_id(ifcopenshell.util.element.get_pset(wall, "Pset_WallCommon")["id"])
    [value] = (one for one in values.HasProperties if one.Name == "ThermalTransmittance")
    was, value.NominalValue = value.NominalValue[0], new.createIfcThermalTransmittanceMeasure(0.125)
    added = ifcopenshell.api.root.copy_class(new, product=door)
    added.Representation = door.Representation
    [here] = lower.ContainedInStructure
    [there] = (
        one
        for one in new.by_type("IfcRelContainedInSpatialStructure")[:9]
        if one != here and one.RelatingStructure.is_a("IfcBuildingStorey")
    )
    here.RelatedElements = [one for one in here.RelatedElements if one != lower]
    there.RelatedElements = [*there.RelatedElements, lower]
    expected = {
        moved: "place",
        longer: "shape",
        gone: "removed",
        wall: "properties",
        added: "added",
        lower: "storey",
    }
    expected = {element.GlobalId: what for element, what in expected.items()}
    ifcopenshell.api.root.remove_product(new, product=gone)

    deliver(site, source)
    deliver(site, new.to_string())
    assert changes(site, 2) == expected
    [(details,)] = site.sql("SELECT details FROM element_changes WHERE what = 'properties'")
    assert [(float(d["old"].split()[0]), float(d["new"].split()[0])) for d in details] == [(was, 0.125)]
    peer = IfcDiff(
        old, new, ["geometry", "property", "type", "container"], filter_elements="IfcBeam, IfcWall, IfcDoor"
    )
    peer.diff()
    assert peer.added_elements == {key for key, what in expected.items() if what == "added"}
    assert peer.deleted_elements == {key for key, what in expected.items() if what == "removed"}
    assert {*peer.change_register, *peer.added_elements, *peer.deleted_elements} == expected.keys()

    deliver(site, source)
    before = sorted(numbers(site).values())
    head, records = exported(HOUSE).split("DATA;\n")
    *lines, end, last = records.splitlines()
    deliver(site, "\n".join([f"{head}DATA;", *reversed(lines), end, last]))
    assert site.sql("SELECT added, removed, changed FROM revisions WHERE revision = 4") == [(0, 0, 0)]
    assert sorted(numbers(site).values()) == before


def test_a_real_export_with_no_global_id_in_common_keeps_240_of_264(site):
    deliver(site, needs.shared("data/twin/KIT-EDC_A.ifc"))
    before = numbers(site)
    deliver(site, needs.shared("data/twin/KIT-EDC_B.ifc"))
    after = numbers(site)
    assert (len(before.keys() & after.keys()), len({*before.values()} & {*after.values()})) == (0, 240)
    drawn = "SELECT change, count(feature_id) FROM element_changes WHERE revision = 2 AND change <> 'changed'"
    assert dict(site.sql(f"{drawn} GROUP BY 1")) == {"added": 24, "removed": 24}


def test_turning_retyping_and_moving_an_opening_are_told_apart(site):
    def model(turn=0, kind="Wall", opening=2, easting=513000):
        ifc = Ifc()
        ifc.map_conversion("EPSG:25832", easting, 5403000, 250)
        turned = ifc.placement((20, 0, 0), turn)
        ifc.element([ifc.box((4, 1, 1), (-2, -0.5, 0))], "Beam", placement=turned, guid="1" * 22)
        ifc.element([ifc.box((1, 1, 1), (30, 0, 0))], kind, guid="2" * 22)
        wall = ifc.element([ifc.box((10, 0.3, 3))], "Wall", guid="3" * 22)
        ifc.cut(wall, [ifc.box((1, 1, 1), (opening, -0.3, 1))])
        return ifc.text()

    deliver(site, model())
    deliver(site, model(30, "Column", 2.1))
    assert changes(site, 2) == {"1" * 22: "place", "2" * 22: "type", "3" * 22: "shape"}
    deliver(site, model(30, "Column", 2.1, 513002))
    assert list(changes(site, 3).values()) == ["place"] * 3


def cubes(contents, seed, places):
    rows = [
        {
            "global_id": f"{seed}{number}",
            "class": "IfcWall",
            "kind": 0,
            "element_row": number,
            "shape": [x, 0, 0, x + 1, 1, 1, 6, x + 0.5, 0.5, 0.5, *(np.eye(3).ravel() * 5 / 36)],
            "properties": [],
        }
        for number, x in enumerate(places)
    ]
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, SCHEMA) as writer:
        writer.write_table(pa.Table.from_pylist(rows, SCHEMA))
    return {"m": ModelRecord(key=seed, snapshot=contents.put_bytes(sink.getvalue().to_pybytes()), frame=None)}


@given(st.lists(st.integers(0, 6), max_size=8), st.lists(st.integers(0, 6), max_size=8))
def test_elements_are_matched_exactly_where_each_has_one_candidate(tmp_path, old, new):
    contents = Contents(tmp_path)
    noisy = [x + 0.001 * (-1) ** number for number, x in enumerate(new)]
    found = Comparison(contents, cubes(contents, "a", old), cubes(contents, "b", noisy)).new_ids()
    alone = [x for x in new if old.count(x) == new.count(x) == 1]
    assert found == {f"b{new.index(x)}": f"a{old.index(x)}" for x in alone}


def test_a_room_with_a_new_size_and_global_id_is_known_by_its_number(site):
    for seed, width in (("a", 4), ("b", 5)):
        ifc = Ifc(seed=seed)
        ifc.element([ifc.box((1, 1, 3), (-2, 0, 0))], "Wall", "Wall")
        ifc.element([ifc.box((width, 4, 3), (0, 0, 0))], "Space", "1.01")
        deliver(site, ifc.text())
    rows = site.sql("SELECT name, change, former_id IS NOT NULL FROM space_changes WHERE revision = 2")
    assert rows == [("1.01", "changed", True)]
