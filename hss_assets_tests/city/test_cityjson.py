import codecs
import gzip
import json
import mmap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.city.readers.cityjson import reader
from hss_assets.city.readers.cityjson.members import JsonIndex
from hss_assets_tests.city.driving import Refused, areas, footprint, read, volume
from hss_assets_tests.city.files import block, cityjson, geometry, json_document, sequence

BLOCK = {"Ground": 80, "Roof": 80, "Wall": 216}
SHAPES = {name: block(x=20 * index) for index, name in enumerate("ABC")}
DOCUMENT = cityjson(SHAPES)
LINES = sequence(SHAPES)


@pytest.fixture
def one(tmp_path):
    def read_one(make, **options):
        vertices = []
        objects = {"B": {"type": "Building", "geometry": make(vertices)}}
        return read(tmp_path, json_document(objects, vertices), **options)[1]["B"]

    return read_one


def version_1_0():
    old = json.loads(json.dumps(DOCUMENT).replace('"lod": "2"', '"lod": 2'))
    del old["transform"]
    vertices = [[value / 1000 for value in vertex] for vertex in old["vertices"]]
    return {
        **old,
        "version": "1.0",
        "vertices": vertices,
        "metadata": {"referenceSystem": "urn:ogc:def:crs:EPSG::25832"},
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", codecs.BOM_UTF8 + json.dumps(DOCUMENT).encode()),
        ("a.json", "\r\n" + json.dumps(DOCUMENT, indent=2).replace("\n", "\r\n")),
        ("a.json", dict(reversed(DOCUMENT.items()))),
        ("a.json", version_1_0()),
        ("a.json.gz", gzip.compress(json.dumps(DOCUMENT).encode())),
        ("a.jsonl", DOCUMENT),
        ("a.json", LINES),
        ("a.jsonl", LINES.rstrip()),
        ("a.jsonl", codecs.BOM_UTF8 + LINES.replace("\n", "\r\n\r\n").encode()),
        ("a.jsonl", "\x1e" + LINES.replace("\n", "\n\x1e")),
        ("a.jsonl", "".join(sequence({name: shape}) for name, shape in SHAPES.items())),
        ("a.jsonl.gz", gzip.compress(LINES.encode())),
    ],
    ids=range(12),
)
def test_a_file_saved_another_way_reads_the_same(tmp_path, name, content):
    rows = read(tmp_path, content, name)[1]
    assert rows == read(tmp_path, DOCUMENT)[1]
    assert [(areas(row), volume(row)) for row in rows.values()] == [(BLOCK, 480)] * 3


@given(st.integers(8, 400), st.sampled_from([None, 1]))
def test_a_document_too_large_for_memory_reads_the_same(tmp_path, size, indent):
    document = {"+note": ['a "]}, \\', {"b": "\\"}], **DOCUMENT}
    text = json.dumps(document, indent=indent)
    expected = read(tmp_path, DOCUMENT)[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "IN_MEMORY_BYTES", size)
        patch.setattr(reader, "SLICE_BYTES", size)
        assert read(tmp_path, text, "a.json")[1] == expected
        for damaged in (text[:-size], text.replace('"B":', '"B"')):
            with pytest.raises(Refused, match=r"^line \d+: the JSON is malformed"):
                read(tmp_path, damaged, "a.json")
    with mmap.mmap(-1, len(text)) as copy:
        copy.write(text.encode())
        index = JsonIndex(copy, size)
        members = {name: json.loads(bytes(raw)) for name, raw in index.members(b"CityObjects").items()}
        assert (members, list(index.spans)) == (DOCUMENT["CityObjects"], [key.encode() for key in document])


@pytest.mark.parametrize(
    "kind", ["MultiSurface", "CompositeSurface", "Solid", "MultiSolid", "CompositeSolid"]
)
@pytest.mark.parametrize("semantics", [True, False])
def test_each_kind_of_geometry(one, kind, semantics):
    row = one(lambda vertices: [geometry(block(), vertices, kind, semantics=semantics)])
    assert (areas(row), volume(row)) == (BLOCK, 480 if "Solid" in kind else 0)
    assert {face["is_inferred"] for face in row["faces"]} == {not semantics}


@pytest.mark.parametrize("order", [1, -1])
def test_surfaces_and_a_plain_solid_of_the_same_faces_count_once(one, order):
    row = one(
        lambda v: [geometry(block(), v, "MultiSurface"), geometry(block(), v, semantics=False)][::order]
    )
    assert (areas(row), volume(row), any(face["is_inferred"] for face in row["faces"])) == (BLOCK, 480, False)


def test_the_finest_level_within_the_folders_is_read(one):
    levels = {"0": 1, "1.3": 2, "2.1": 3, "2.2": 4, "3.0": 5}
    row = one(lambda v: [geometry(block(height=height), v, lod=lod) for lod, height in levels.items()])
    assert (row["geometry_lod"], row["zmax"]) == ("2.2", 4)


def test_semantics_may_be_unused_null_or_carry_attributes_and_openings(one):
    def make(vertices):
        found = geometry(block(), vertices)
        kinds = [
            {"type": "Door"},
            {"type": "WallSurface", "id": "w", "u": 0.3, "children": [2]},
            {"type": "Window"},
        ]
        return [{**found, "semantics": {"surfaces": kinds, "values": [[None, None, 1, 1, 1, 2]]}}]

    row = one(make)
    wall, window = row["faces"][4:]
    assert areas(row) == {"Ground": 80, "Roof": 80, "Wall": 156, "Window": 60}
    assert (wall["surface_id"], wall["attributes"], window["host"]) == ("w", '{"u":0.3}', wall["surface"])


def test_a_solids_semantic_values_may_lack_the_level_of_its_shell(one):
    def make(vertices):
        found = geometry(block(), vertices)
        found["semantics"]["values"] = found["semantics"]["values"][0]
        return [found]

    assert [face["is_inferred"] for face in one(make)["faces"]] == [False] * 6


def test_an_inner_shell_is_a_cavity(one):
    def make(vertices):
        inner = [(kind, [rings[0][::-1]]) for kind, rings in block(2, 2, 2, 2, 2, base=1)]
        shells = [geometry(shape, vertices)["boundaries"][0] for shape in (block(), inner)]
        return [{"type": "Solid", "lod": "2", "boundaries": shells}]

    row = one(make)
    assert (areas(row), volume(row)) == ({**BLOCK, "Cavity": 24}, 472)


@pytest.mark.parametrize("links", [("children", "parents"), ("children",), ("parents",)])
def test_parts_join_their_building_by_either_link(tmp_path, links):
    vertices = []
    objects = {
        "P1": {"type": "BuildingPart", "parents": ["B"], "geometry": [geometry(block(), vertices)]},
        "tree": {"type": "SolitaryVegetationObject"},
        "B": {
            "type": "Building",
            "children": ["P1", "P2"],
            "address": [{"ThoroughfareName": "Weg", "location": {}}],
        },
        "P2": {"type": "BuildingPart", "parents": ["B"], "geometry": [geometry(block(x=10), vertices)]},
    }
    for link in {"children", "parents"} - set(links):
        for member in objects.values():
            member.pop(link, None)
    objects["B"]["parents"] = ["group"]
    parsed, rows = read(tmp_path, json_document(objects, vertices))
    assert (list(rows), parsed.other_objects, footprint(rows["B"]).area) == (["B"], 1, 160)
    assert json.loads(rows["B"]["addresses"]) == [{"street": "Weg"}]


def test_a_family_torn_apart_is_imported_and_noted(tmp_path):
    torn = cityjson({"B": block(), "P": block(x=20)})
    torn["CityObjects"]["B"]["children"] = ["lost"]
    torn["CityObjects"]["P"] |= {"type": "BuildingPart", "parents": ["elsewhere"]}
    assert read(tmp_path, torn)[0].notes == (
        "building B: its child lost is not in the file",
        "building P: it is a BuildingPart whose Building is not in the file",
    )


@given(st.data(), st.sampled_from([LINES, json.dumps(DOCUMENT, indent=1)]))
def test_a_file_cut_within_a_value_is_refused_with_its_last_line(tmp_path, data, text):
    cut = text[: data.draw(st.integers(1, len(text) - 2))].rstrip()
    if not (text is LINES and text[len(cut)] == "\n"):
        with pytest.raises(Refused, match=f"^line {cut.count(chr(10)) + 1}: "):
            read(tmp_path, cut, "a.json")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "line 1: the file is empty"),
        ("<CityModel/>", "line 1: the JSON is malformed"),
        ('{"type": "FeatureCollection"}', 'line 1: this is not CityJSON: its "type" is "FeatureCollection"'),
        ('{"type": "CityJSON"}', 'line 1: .* no "CityObjects"'),
        (LINES.replace('"geometry"', '"attributes": {"a": NaN}, "geometry"'), "line 2: JSON has no NaN"),
        ("[1]", "line 1: this is not CityJSON"),
        (LINES.partition("\n")[2], "line 1: a CityJSONFeature comes before"),
        (LINES.replace('"id": "B"', '"id" "B"'), "line 3: the JSON is malformed"),
        (LINES.replace("[[[[0, 1", "[[[[80, 1"), "line 2: building A .* vertex 80, and there are 8"),
        (LINES.replace("[[[[0, 1", "[[[[-1, 1"), "line 2: building A .* vertex -1"),
        (LINES.replace('"Solid"', '"MultiSolid"'), "line 2: building A cannot be read"),
        (LINES.replace("500000000, ", "", 1), "line 2: the vertices cannot be read"),
        (json.dumps(DOCUMENT).encode("utf-16"), "not UTF-8"),
        (
            LINES.replace('"geometry"', '"attributes": {"a": "ü"}, "geometry"').encode("cp1252"),
            "line 2: .*not UTF-8",
        ),
        ("[" * 100_000, "line 1: "),
    ],
    ids=range(15),
)
def test_a_bad_file_is_refused_with_the_line(tmp_path, content, message):
    with pytest.raises(Refused, match=message):
        read(tmp_path, content, "a.jsonl")


@pytest.mark.parametrize(
    ("given", "stored", "issues"),
    [("WALLSURFACE ", "Wall", 0), ("Wall", "Wall", 0), ("+PartyWall", "+PartyWall", 0), ("Wand", "Wand", 1)],
)
def test_a_surface_type_in_another_spelling_is_understood_or_noted(tmp_path, given, stored, issues):
    row = read(tmp_path, LINES.replace("WallSurface", given), "a.jsonl")[1]["A"]
    assert (areas(row)[stored], len(row["issues"])) == (216, issues)
