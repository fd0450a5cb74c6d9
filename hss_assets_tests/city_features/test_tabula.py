import json
import math

import pytest

from hss_assets.city.features.labels.tabula_table import read_types
from hss_assets.city.features.labels.uses import classify
from hss_assets.demo import city as demo_city
from hss_assets.demo import typology as demo_typology
from hss_assets.errors import InputError
from hss_assets_tests.city import files
from hss_assets_tests.city.files import block
from hss_assets_tests.city_features.towns import TABULA, gable, house
from hss_assets_tests.support import needs

SFH, TH, MFH = (f"DE.N.{kind}.Gen.ReEx.001.001" for kind in ("SFH.01", "TH.02", "MFH.02"))


def types(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_types(tmp_path / "t.csv", "t.csv", "DE").to_dicts()


def test_the_nearest_type_wins_and_a_huge_hall_changes_no_other(town):
    town.site.write("tabula/Germany.csv", TABULA)
    row = {name: block(x, 50) for name, x in (("W", 0), ("M", 10), ("E", 20))}
    town.put("t.gml", {"A": block(), "B": block(100, 0, 20, 14, 17), **row})
    town.extract()
    before = town.column("(tabula_variant_code, tabula_distance)")
    # Of nine dimensions only the volume differs, by 29.5 in a range of 4,000.
    assert before["A"] == (SFH, pytest.approx(math.sqrt((29.5 / 4000) ** 2 / 9), abs=1e-6))
    assert (before["M"][0], before["B"][0]) == (TH, MFH)
    town.put("hall.gml", files.document(house("hall", block(500, 0, 400, 300, 30), function="31001_1010")))
    town.extract()
    after = town.column("(tabula_variant_code, tabula_distance)")
    assert after.pop("hall")[1] > 100 and after == before


def test_a_tie_goes_to_the_lowest_id(town):
    twin = TABULA.splitlines()[1].replace("1,DE.N.SFH.01", "0,DE.N.SFH.99")
    town.site.write("tabula/germany.csv", TABULA + twin)
    town.put("t.gml", {"A": block()})
    town.extract()
    assert town.column("tabula_variant_code_id") == {"A": 0}


def test_year_and_use_come_first_unless_c2ts_matching_is_asked_for(town):
    town.site.write("tabula/germany.csv", TABULA)
    houses = [
        house("old", block(), yearOfConstruction=1948, function="31001_1010"),
        house("new", block(20), yearOfConstruction=1949),
        house("garage", block(40), yearOfConstruction=1949, function="31001_2463"),
        house("shed", block(60), function="31001_2000"),
        house("plain", block(80)),
    ]
    town.put("t.gml", files.document(*houses))
    town.extract()
    names = "(tabula_type, year_mismatch, not_residential, age_is_guessed)"
    assert town.column(names) == {
        "old": ("SFH", False, False, False),
        "new": ("TH", False, None, False),
        "garage": (None, None, True, None),
        "shed": (None, None, True, None),
        "plain": ("SFH", None, None, True),
    }
    town.site.variables["HSS_CITY_MATCH_YEAR"] = "false"
    assert town.extract().computed == 0
    assert [town.column(names)[name] for name in ("new", "garage")] == [
        ("SFH", True, None, True),
        (None, None, True, None),
    ]
    del town.site.variables["HSS_CITY_MATCH_YEAR"]
    town.site.write("hss.toml", '[city]\ntabula_matching = "shape"')
    assert town.extract().computed == 0
    assert set(town.column("(tabula_type, age_is_guessed)").values()) == {("SFH", True)}


def test_a_dwelling_among_several_functions_makes_a_home(town):
    town.site.write("tabula/germany.csv", TABULA)
    functions = "".join(f"<bldg:function>{code}</bldg:function>" for code in ("31001_2050", "31001_1010"))
    both = files.building("both", functions + files.surfaces(block()))
    town.put("t.gml", files.document(both, house("shed", block(20), usage="Shed")))
    town.extract()
    assert town.column("(residential, tabula_type)") == {"both": (True, "SFH"), "shed": (False, None)}


def test_stated_storeys_come_before_those_of_the_shape(town):
    def part(name, shape, storeys=None):
        said = f"<bldg:storeysAboveGround>{storeys}</bldg:storeysAboveGround>" if storeys else ""
        return files.part(name, said + files.surfaces(shape))

    town.site.write("tabula/germany.csv", TABULA)
    said = "<bldg:storeysAboveGround>4</bldg:storeysAboveGround>"
    members = [
        house("villa", block(0, 0, 20, 14, 14), storeysAboveGround=2),
        house("flats", block(30, 0, 20, 14, 14), storeysAboveGround=5),
        house("unknown", block(60, 0, 20, 14, 14), storeysAboveGround=9999),
        house("with attic", gable(90, eave=3, ridge=7), storeysAboveGround=2),
        files.building("each", part("a", block(110, height=9), 2) + part("b", block(120, height=6), 1)),
        files.building("whole", said + part("c", block(140, height=16)) + part("d", block(150, height=4))),
    ]
    town.put("t.gml", files.document(*members))
    town.extract()
    # The attic is 4 m high: half its floor has 2 m of headroom, and a quarter has between 1 and 2 m.
    assert town.column("(number_of_storeys, full_storeys, area_total_floor)") == {
        "villa": (2, 2, 560),
        "flats": (5, 5, 1400),
        "unknown": (5, 5, 1400),
        "with attic": (2, 1, 80 + 40 + 10),
        "each": (2, 2, 160 + 80),
        "whole": (4, 4, 320 + 80),
    }
    assert [town.column("tabula_type")[name] for name in ("villa", "flats")] == ["SFH", "MFH"]
    town.site.variables["HSS_CITY_TABULA_MATCHING"] = "shape"
    town.extract()
    assert town.column("(number_of_storeys, area_total_floor, tabula_type)")["villa"] == (5, 1400, "MFH")


@pytest.mark.parametrize(
    ("code", "word"),
    [
        ("DE.East.SFH.01.Gen", "East"),
        ("DE.N.SFH.01.LightFrame", "lightframe"),
        ("DE.DistrictMZLerch.F.EFH.SD", "DistrictMZLerch"),
    ],
)
def test_regional_and_special_types_are_for_datasets_that_ask(town, code, word):
    exact = f"9,{code}.ReEx.001.001,1,SFH,0,9999,480,160,2,B_Alone,Simple,Simple,80,0,216,0,0"
    town.site.write("tabula/germany.csv", TABULA + exact)
    town.site.write("hss.toml", f'[city.datasets.b-lod2]\ntabula_types = ["{word}"]')
    town.put("t.gml", {"A": block()})
    town.put("t.gml", {"B": block(20)}, dataset="b")
    assert town.extract().labeller.notes["tabula"] == []
    assert town.column("tabula_variant_code_id") == {"A": 1, "B": 9}


def test_a_table_of_regions_alone_gives_no_type_until_one_is_named(town):
    town.site.write("tabula/germany.csv", TABULA.replace(".N.SFH", ".Coast.SFH").replace(".N.", ".Hills."))
    town.put("t.gml", {"A": block()})
    assert "a-lod2.tabula_types`: one of Coast, Hills" in town.extract().labeller.notes["tabula"][0]
    assert town.column("tabula_type") == {"A": None}
    town.site.write("hss.toml", '[city]\ntabula_types = ["Hills", "Hils"]')
    assert '"hils"' in town.extract().labeller.notes["tabula"][0]
    assert town.column("tabula_type") == {"A": "TH"}


@pytest.mark.parametrize("matching", ["stated", "shape"])
def test_the_demos_types_stay_with_its_buildings(town, matching):
    town.site.variables["HSS_CITY_TABULA_MATCHING"] = matching
    for part in (demo_city, demo_typology):
        part.write(town.site.data)
    town.put("t.gml", {"real": block()})
    assert "buildings of a-lod2 have none" in town.extract().labeller.notes["tabula"][0]
    codes = town.column("tabula_variant_code")
    assert (codes["real"], codes["DEMO_north_06"]) == (None, "DEMO.MadeUp.AB.05")


def test_the_table_may_come_late_go_bad_or_be_cleared_out(town):
    town.put("t.gml", {"A": block()})
    assert "no building has a TABULA type" in town.extract().labeller.notes["tabula"][0]
    assert town.column("(tabula_type, solid_volume)") == {"A": (None, 480)}
    table = town.site.write("tabula/germany.csv", TABULA)
    assert town.site.status("city")["city_features", "germany"].due
    assert town.extract().labeller.notes["tabula"] == []
    table.write_text(TABULA.replace("450.5", "many"))
    with pytest.raises(InputError, match=r'tabula/germany.csv, line 2: V_C is "many"'):
        town.extract()
    table.unlink()
    assert "its last copy" in town.extract().labeller.notes["tabula"][0]
    assert town.column("tabula_type") == {"A": "SFH"}
    town.site.write("tabula/attribution.json", json.dumps(files.attribution("other")))
    with pytest.raises(InputError, match='must be "tabula-episcope"'):
        town.extract()


@pytest.mark.parametrize(
    "content",
    [
        TABULA.replace(",", ";").replace("450.5", "450,5"),
        TABULA.replace(",", ";")
        .replace("4450.5", "4.450,5")
        .replace(";450.5", ";450,5")
        .replace("1560", "1.560"),
        TABULA.replace("4450.5", '"4,450.5"'),
        f"TABULA types\n{TABULA}".replace("\n", "\r"),
        "\ufeffTABULA types\n\n" + TABULA.replace(",", "\t").replace("\n", "\r\n\r\n"),
        TABULA.replace("V_C", " v c ").replace("Simple", "SIMPLE ") + ",,,\n" + TABULA.splitlines()[0],
        TABULA + TABULA.splitlines()[1].replace("DE.", "AT."),
        TABULA.replace(",0,", ",,").replace(",0\n", ",\n"),
        TABULA.encode("utf-16"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    found = types(tmp_path, content)
    assert found == types(tmp_path, TABULA)
    names = ("min_volume", "footprint_area", "footprint_complexity", "area_total_wall")
    expected = [[450.5, 80, 0, 216], [500, None, None, 120], [4450.5, 260, 1, 1120]]
    assert [[row[name] for name in names] for row in found] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABULA.replace("n_Storey", "floors"), "no header has the column n_Storey"),
        (TABULA.replace("DE.", "NL."), "none of DE"),
        (TABULA.replace(",450.5", ",450,5"), "line 2: The row has .* fields.* needs quotes"),
        (TABULA.replace("450.5", "450").replace("1560", '"1,560"'), "line 5: A_C_ExtDim .* thousands marks"),
        (TABULA.replace(",500,", ",-500,"), "line 4: V_C"),
        (TABULA.splitlines()[0], "no row whose"),
        ("", "it is empty"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        types(tmp_path, content)


@pytest.mark.parametrize(
    ("name", "iso", "count"), [("germany", "DE", 59), ("austria", "AT", 55), ("netherlands", "NL", 47)]
)
def test_the_published_tables(name, iso, count):
    assert len(read_types(needs.shared(f"data/tabula/{name}.csv"), name, iso)) == count


def test_a_table_without_ids_is_numbered_by_its_rows(tmp_path):
    content = "\n".join(line.partition(",")[2] for line in TABULA.splitlines())
    assert types(tmp_path, content) == types(tmp_path, TABULA)


def test_function_codes():
    expected = {
        "31001_1312": ("residential", True),
        "31001_2310": ("commercial", True),
        "31001_2463": ("ancillary", False),
        "31001_3065": ("education", False),
        "51009_1610": ("ancillary", False),
        "53001_1800": ("other", False),
        "31001_2000": (None, False),
        **dict.fromkeys(("31001_9998", "1120", ""), (None, None)),
    }
    assert {code: classify(code) for code in expected} == expected


def test_the_use_with_most_floor_area_wins_and_any_dwelling_makes_it_residential(town):
    town.put("t.gml", {"A": block(), "B": block(20)})
    town.site.write("attributes/germany/bag/attribution.json", json.dumps(files.attribution("bag")))
    units = "A,woonfunctie,70\nA,winkelfunctie,40\nA,Winkelfunctie,40.5\nB,zwembad,9\n"
    town.site.write("attributes/germany/bag/building_use.csv", f"object_id,use_code,floor_area\n{units}")
    assert '"zwembad"' in town.extract().labeller.notes["attributes"][0]
    found = town.column("(use_type, residential, use_dataset_id)")
    assert found == {"A": ("retail", True, "bag"), "B": (None, None, None)}
    town.site.write(
        "attributes/germany/bag/building_use.csv", "object_id,use_code,floor_area\n5E+14,office,7"
    )
    assert 'no imported building. Its ids are like "5E+14"' in town.extract().labeller.notes["attributes"][0]
