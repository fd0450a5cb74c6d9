import csv
import io
import random
import subprocess

import pytest
from pyopenvba.access import ColumnSpec

from hss_assets.bim.plant.jet import Database
from hss_assets.bim.plant.readers import read_gltf, read_mdb2
from hss_assets.errors import InputError
from hss_assets_tests.bim.plant.files import (
    SCHEMA,
    Gltf,
    bounds_of,
    messages_of,
    moniker,
    new_database,
    properties_of,
    write_mdb2,
    write_row_of_cubes,
    write_tables,
)
from hss_assets_tests.support import needs

both_engines = pytest.mark.parametrize("engine", ["jet4", "ace"])


@both_engines
@pytest.mark.parametrize("table", SCHEMA)
def test_tables_read_as_mdbtools_reads_them(engine, table):
    path = needs.shared(f"data/mdb2/synthetic_{engine}.mdb2")
    text = subprocess.check_output([needs.program("mdb-export"), path, table], encoding="utf-8")
    wanted = [{key.lower(): value for key, value in row.items()} for row in csv.DictReader(io.StringIO(text))]
    columns = [column for column in wanted[0] if column != "extended_label"]
    found = Database(path).read(table, columns).rows()
    assert [["" if value is None else str(value) for value in row] for row in found] == [
        [row[column] for column in columns] for row in wanted
    ]


@both_engines
def test_a_table_that_was_edited_reads_as_it_now_stands(tmp_path, engine):
    """Deleted rows, rows that outgrew their page, memos of every length, and a column that came later."""
    chance = random.Random(1)
    database = new_database(tmp_path / "a.mdb2", engine)
    kinds = {
        "Key": "Long",
        "Gone": "Text",
        "Short": "Integer",
        "Text": "Text",
        "Memo": "Memo",
        "Real": "Double",
    }
    table = database.create_table("Things", [ColumnSpec(name, kind) for name, kind in kinds.items()])
    texts = [None, "a", "Ø 25°", "Насос 泵 一", "long and plain, but for one € in it", "😀"]
    for key in range(300):
        memo = chance.choice(["é", "泵"]) * chance.choice([1, 30, 500, 9000])
        values = [
            key,
            "x",
            -key,
            chance.choice(texts),
            chance.choice([None, memo]),
            chance.choice([None, key / 7]),
        ]
        table.insert_row(dict(zip(kinds, values, strict=True)))
    table.drop_column("Gone")
    table.add_column(ColumnSpec("Later", "Text"))
    for place, row in list(table.rows_with_ids()):
        if row["Key"] % 7 == 0 or 100 < row["Key"] < 220:
            table.delete_row(place)
        elif row["Key"] % 3 == 0:
            table.update_row(place, {"Text": "泵" * 250, "Later": "yes"})
    database.save(tmp_path / "a.mdb2")
    names = ["Key", "Short", "Text", "Memo", "Real", "Later"]
    found = Database(tmp_path / "a.mdb2").read("things", [name.lower() for name in names]).rows()
    assert sorted(found) == sorted(tuple(row[name] for name in names) for row in table.rows())
    assert len(found) == 155


def test_labels_keep_their_order_and_repeats_and_loose_ends_are_counted(tmp_path):
    rows = {
        "linkage": [("1 2 3 4", 7, moniker(1), "Piping"), ("1 2 3 5", 3, None, None)],
        "label_names": [(1, "Name"), (2, "Size"), (3, "SIZE")],
        "label_values": [(1, "P-101", 0.0), (2, "30.00 mm", 0.03), (3, " ", 0.0), (4, None, 12.0)],
        "labels": [
            (7, 2, 4, 4),
            (7, 3, 3, 3),
            (7, 2, 2, 2),
            (7, 1, 1, 1),
            (9, 1, 1, 1),
            (7, 9, 1, 5),
            (7, 1, 9, 6),
        ],
    }
    shouted = {
        table.upper(): {name.upper(): kind for name, kind in kinds.items()} for table, kinds in SCHEMA.items()
    }
    model = read_mdb2(write_tables(tmp_path / "a.mdb2", rows, shouted), tmp_path)
    assert [tuple(row.values()) for row in model.elements.to_pylist()] == [
        (moniker(1), "P-101", "Piping", None),
        ("1 2 3 5", None, "Part", None),
    ]
    assert [row[1:] for row in properties_of(model, 0)] == [
        ("Name", "P-101"),
        ("Size", "30.00 mm"),
        ("SIZE", None),
        ("Size", "12"),
    ]
    assert properties_of(model, 1) == []
    assert messages_of(model) == "3 labels are left out: a.mdb2 lacks their object, name or value."


def test_an_empty_database_gives_no_rows(tmp_path):
    assert len(read_mdb2(write_tables(tmp_path / "a.mdb2", {}), tmp_path).elements) == 0


def test_nodes_take_their_labels_by_moniker_and_the_rest_are_counted(tmp_path):
    objects = {moniker(3): {"Name": "Spare"}, moniker(2): {"Name": "V-2", "Bore": "50 mm"}, moniker(1): {}}
    labels = write_mdb2(tmp_path / "BLOCK.MDB2", objects)
    model = read_gltf(
        write_row_of_cubes(tmp_path / "Block.glb", [moniker(1), "Floor", moniker(2), moniker(9)]), tmp_path
    )
    assert model.elements["name"].to_pylist() == [moniker(1), "Floor", "V-2", moniker(9), "Spare"]
    assert bounds_of(model, 2) == [5.5, -0.5, 0, 6.5, 0.5, 1]
    assert properties_of(model, 2)[:2] == [("Labels", "Name", "V-2"), ("Labels", "Bore", "50 mm")]
    assert properties_of(model, 4) == [("Labels", "Name", "Spare")]
    assert f"2 of its 4 parts have no object in BLOCK.MDB2: Floor, {moniker(9)}." in messages_of(model)
    assert f"1 of the 3 objects in BLOCK.MDB2 have no node in it: {moniker(3)}." in messages_of(model)
    assert len(read_mdb2(labels, tmp_path).elements) == 0


def test_all_below_a_moniker_is_one_element(tmp_path):
    gltf = Gltf()
    mesh = gltf.mesh()
    pieces = [
        gltf.add("nodes", name=name, mesh=mesh, translation=[x, 0, 0], extras={name: x})
        for x, name in enumerate("ab")
    ]
    pump = gltf.add("nodes", name=moniker(2), children=pieces)
    gltf.add("nodes", name=moniker(1), children=[pump])
    gltf.add("nodes", name=moniker(2), mesh=mesh, translation=[9, 0, 0])
    write_mdb2(tmp_path / "a.mdb2", {moniker(1): {"Name": "Skid"}, moniker(2): {"Name": "Pump"}})
    model = read_gltf(gltf.write(tmp_path / "a.glb"), tmp_path)
    assert model.elements["name"].to_pylist() == ["Pump", "Skid"]
    assert bounds_of(model, 0)[::3] == [-0.5, 9.5]
    assert {("Extras", "a", "0"), ("Extras", "b", "1")} < set(properties_of(model, 0))
    assert not model.notices


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "not an Access database"),
        (lambda data: b"SQLite format 3\0" * 999, "not an Access database"),
        (lambda data: data[:20] + b"\0" + data[21:], "Access 97"),
        (lambda data: data[:-100], "cut short"),
        (lambda data: data[:-4096], "damaged, cut short"),
        (lambda data: data[:4096] + random.Random(0).randbytes(len(data) - 4096), "encrypted"),
    ],
)
def test_a_spoilt_file_is_refused(tmp_path, spoil, message):
    path = write_mdb2(tmp_path / "a.mdb2", {moniker(1): {"Name": "Pump"}})
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        read_mdb2(path, tmp_path)
    with pytest.raises(InputError, match=r"cannot be read from a\.mdb2"):
        read_gltf(write_row_of_cubes(tmp_path / "a.glb", ["a"]), tmp_path)


@pytest.mark.parametrize(
    ("schema", "rows", "message"),
    [
        (
            {name: SCHEMA[name] for name in ("linkage", "labels")},
            {},
            "lacks the table label_names and the table label_values",
        ),
        (SCHEMA | {"label_names": {"label_name": "Text"}}, {}, "table label_names lacks label_name_index"),
        (SCHEMA, {"label_names": [(1, "a"), (1, "b")]}, "two rows with the label_name_index 1"),
    ],
)
def test_what_is_wrong_with_the_tables_is_named(tmp_path, schema, rows, message):
    with pytest.raises(InputError, match=message):
        read_mdb2(write_tables(tmp_path / "a.mdb2", rows, schema), tmp_path)


def test_damage_anywhere_is_a_message_and_never_a_crash(tmp_path):
    path = write_mdb2(tmp_path / "a.mdb2", {moniker(row): {"Name": "泵" * 3000} for row in range(3)})
    whole, chance, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(150):
        data = bytearray(whole)
        for _ in range(40):
            data[chance.randrange(1, len(data) // 4096) * 4096 + chance.randrange(-60, 90)] = (
                chance.randrange(256)
            )
        path.write_bytes(data)
        try:
            read_mdb2(path, tmp_path)
        except InputError:
            refused += 1
    assert refused > 20
