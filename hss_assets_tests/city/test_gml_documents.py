import codecs
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.city.readers import xml_stream
from hss_assets_tests.city.driving import Refused, areas, read
from hss_assets_tests.city.files import block, building, document, gml, multi_surface, polygon, surfaces

NAMED = document(building("B", f"<gml:name>Grüne Straße</gml:name>{surfaces(block())}"))
THREE = gml({name: block(x=20 * index) for index, name in enumerate("ABC")})


def declared(encoding):
    return NAMED.replace("UTF-8", encoding).encode(encoding)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.gml", codecs.BOM_UTF8 + NAMED.encode()),
        ("a.gml", NAMED.replace("\n", "\r\n")),
        ("a.gml", declared("windows-1252")),
        ("a.gml", declared("ISO-8859-1")),
        ("a.gml", declared("UTF-16")),
        ("a.gml", NAMED.replace('"', "'")),
        ("a.gml", NAMED.replace("bldg", "ns7")),
        ("a.gml", NAMED.replace("2.0", "1.0")),
        ("a.gml", NAMED.replace("?>", "?><!-- exported --><!DOCTYPE CityModel>")),
        ("a.gml", NAMED.replace("cityObjectMember", "gml:featureMember")),
        ("a.gml", NAMED.replace("CityModel", "gml:FeatureCollection")),
        ("a.GML.GZ", gzip.compress(NAMED.encode())),
    ],
    ids=range(12),
)
def test_a_file_saved_another_way_reads_the_same(tmp_path, monkeypatch, name, content):
    rows = read(tmp_path, content, name)[1]
    monkeypatch.setattr(xml_stream, "CHUNK_BYTES", 100)
    assert rows == read(tmp_path, content, name)[1]
    assert rows == read(tmp_path, NAMED)[1]
    assert json.loads(rows["B"]["attributes"]) == {"name": "Grüne Straße"}


@given(st.integers(1, 3000))
def test_the_result_does_not_depend_on_where_chunks_end(tmp_path, chunk_bytes):
    whole = read(tmp_path, THREE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(xml_stream, "CHUNK_BYTES", chunk_bytes)
        patch.setattr("hss_assets.city.readers.parse_file.BATCH_FACES", chunk_bytes % 30)
        assert read(tmp_path, THREE) == whole


@given(st.integers(1, len(THREE) - 2))
def test_a_file_cut_anywhere_is_refused_with_its_last_line(tmp_path, length):
    lines = THREE[:length].count("\n")
    with pytest.raises(Refused, match=f"^line ({lines}|{lines + 1}): "):
        read(tmp_path, THREE[:length])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "line 1: the file is empty"),
        ('{"type": "CityJSON"}', "line 1: this is not CityGML"),
        ("<?xml version='1.0'?>\n<metadata/>", "line 2: this is not CityGML: its root is <metadata>"),
        (NAMED.replace("</gml:name>", "</gml:nam>"), "line 5: the XML is malformed"),
        (NAMED.replace("Grüne", "A &nbsp; B"), "line 5: the XML is malformed .*nbsp"),
        (NAMED.encode("cp1252"), "line 5: the XML is malformed"),
        (
            NAMED.replace("500010 5400000 6", "500010,5 5400000 6"),
            "line 6: .* building B .* not a number.*500010,5",
        ),
        (NAMED + NAMED, "line 13: the XML is malformed"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_refused_with_the_line(tmp_path, content, message):
    with pytest.raises(Refused, match=message):
        read(tmp_path, content)
    assert not list(tmp_path.glob("*.arrow"))


def test_a_gzip_file_cut_short_is_refused(tmp_path):
    with pytest.raises(Refused, match=r"line \d+: the gzip data is damaged or cut short"):
        read(tmp_path, gzip.compress(THREE.encode())[:-20], "a.gml.gz")


def test_entities_are_not_followed(tmp_path):
    (tmp_path / "other.txt").write_text("private")
    for declaration in (f'SYSTEM "{(tmp_path / "other.txt").as_uri()}"', '"inner"'):
        content = NAMED.replace("?>", f"?><!DOCTYPE CityModel [<!ENTITY e {declaration}>]>").replace(
            "Grüne", "&e;"
        )
        with pytest.raises(Refused, match="declares XML entities, which are not followed"):
            read(tmp_path, content)


def test_an_outside_dtd_is_not_read(tmp_path):
    (tmp_path / "other.dtd").write_text('<!ENTITY e "private">')
    content = NAMED.replace("?>", f'?><!DOCTYPE CityModel SYSTEM "{(tmp_path / "other.dtd").as_uri()}">')
    assert list(read(tmp_path, content)[1]) == ["B"]
    with pytest.raises(Refused, match=r"line 5: .*Entity 'e' not defined"):
        read(tmp_path, content.replace("Grüne", "&e;"))


def test_a_link_into_another_file_is_not_followed(tmp_path):
    (tmp_path / "other.gml").write_text(THREE)
    body = multi_surface("#x").replace("#x", "other.gml#A_0")
    row = read(tmp_path, document(building("B", body)))[1]["B"]
    assert (row["faces"], row["issues"][0]) == (
        [],
        "the reference other.gml#A_0 leaves the file and is not followed",
    )


def test_attributes_keep_their_types_and_codes_stay_text(tmp_path):
    def generic(kind, name, value):
        return f'<gen:{kind}Attribute name="{name}"><gen:value>{value}</gen:value></gen:{kind}Attribute>'

    body = (
        generic("string", "key", "09162")
        + generic("int", "flats", " 4 ")
        + generic("double", "area", "NaN")
        + f'<gen:genericAttributeSet name="energy">{generic("measure", "demand", "81.5")}'
        "</gen:genericAttributeSet>"
        "<bldg:function>1000</bldg:function><bldg:function>2000</bldg:function><bldg:usage/>"
        '<bldg:measuredHeight uom="m">9.5</bldg:measuredHeight>'
        "<bldg:yearOfConstruction>1926</bldg:yearOfConstruction>"
        "<bldg:address><Address><xalAddress><xAL:AddressDetails><xAL:Locality><xAL:LocalityName>"
        "Ulm</xAL:LocalityName>"
        "<xAL:Thoroughfare><xAL:ThoroughfareNumber>4</xAL:ThoroughfareNumber>"
        "<xAL:ThoroughfareNumberSuffix>a</xAL:ThoroughfareNumberSuffix><xAL:ThoroughfareName>"
        "Weg</xAL:ThoroughfareName>"
        "</xAL:Thoroughfare></xAL:Locality></xAL:AddressDetails></xalAddress></Address></bldg:address>"
    )
    row = read(tmp_path, document(building("B", body)))[1]["B"]
    assert json.loads(row["attributes"]) == {
        "key": "09162",
        "flats": 4,
        "area": "NaN",
        "energy": {"demand": 81.5},
        "function": ["1000", "2000"],
        "measuredHeight": 9.5,
        "yearOfConstruction": 1926,
    }
    assert json.loads(row["addresses"]) == [{"city": "Ulm", "number": "4 a", "street": "Weg"}]


def test_citygml_3_parts_and_fillings(tmp_path):
    def boundary(kind, rings, inner=""):
        return f"<con:{kind}>{multi_surface(polygon(rings), lod=3).replace('bldg:', '')}{inner}</con:{kind}>"

    _, (_, roof), (_, wall), *_ = block()
    door = f"<con:fillingSurface>{boundary('DoorSurface', wall)}</con:fillingSurface>"
    inner = f"<boundary>{boundary('RoofSurface', roof)}</boundary>"
    inner += f"<boundary>{boundary('WallSurface', wall, door)}</boundary>"
    body = f'<bldg:buildingPart><bldg:BuildingPart gml:id="P">{inner}</bldg:BuildingPart></bldg:buildingPart>'
    row = read(tmp_path, document(building("B", body), version="3.0"), lod=3)[1]["B"]
    assert (areas(row), row["parts"][1]["id"]) == ({"Roof": 80, "Wall": 48, "Door": 48}, "P")


def test_buildings_in_a_group_are_found_and_other_objects_are_counted(tmp_path):
    grouped = building("B", surfaces(block())).replace("cityObjectMember", "groupMember")
    group = f"<cityObjectMember><CityObjectGroup>{grouped}</CityObjectGroup></cityObjectMember>"
    terrain = (
        "<cityObjectMember><dem:ReliefFeature><dem:lod>1</dem:lod></dem:ReliefFeature></cityObjectMember>"
    )
    assert list(read(tmp_path, document(terrain, group))[1]) == ["B"]
    assert read(tmp_path, document(terrain, terrain))[0].notes == (
        "it holds no building, only 2 ReliefFeature",
    )


def test_a_large_object_that_is_no_building_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(xml_stream, "CHUNK_BYTES", 1 << 17)
    triangles = polygon(block()[0][1], tag="Triangle") * 20_000
    (tmp_path / "a.gml").write_text(
        document(f"<cityObjectMember><dem:TIN>{triangles}</dem:TIN></cityObjectMember>")
    )
    assert (
        max(len(p.getparent()) for p in xml_stream.finished_elements(tmp_path / "a.gml", lambda e: False))
        < 2000
    )


def test_missing_ids_are_made_from_content_and_a_repeated_id_counts_once(tmp_path):
    members = [building(name, surfaces(block(x=20 * i))) for i, name in enumerate([None, None, "B", "B"])]
    parsed, rows = read(tmp_path, document(*members))
    assert (parsed.buildings, rows["B"]["xmin"]) == (3, 500_040)
    assert set(read(tmp_path, document(members[1]))[1]) < set(rows)
    assert ["used twice" in parsed.notes[0], "2 of its buildings have no id" in parsed.notes[1]] == [
        True,
        True,
    ]
