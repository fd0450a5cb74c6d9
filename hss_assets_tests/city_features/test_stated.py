"""What providers say of a building, and storeys where one part stands on another."""

import json

import pytest

from hss_assets.city.features.labels.attributes import (
    read_attributes,
)
from hss_assets.city.features.labels.uses import classify
from hss_assets_tests.city import files
from hss_assets_tests.city.files import block
from hss_assets_tests.city_features.towns import Town, gable, house, moved
from hss_assets_tests.support import needs

SIG3D = "http://www.sig3d.org/codelists/standard/building/2.0/_AbstractBuilding_function.xml"


def said(**values):
    return "".join(f"<bldg:{key}>{value}</bldg:{key}>" for key, value in values.items() if value)


def of_parts(name, x, *parts, **whole):
    """Each part is a shape and its attributes."""
    bodies = (said(**own) + files.surfaces(moved(s, lambda e, n, z: (e + x, n, z))) for s, own in parts)
    return files.building(name, said(**whole) + "".join(files.part(f"p{i}", b) for i, b in enumerate(bodies)))


@pytest.mark.parametrize(
    ("attributes", "year"),
    [
        *(
            ({key: 1965}, 1965)
            for key in ("year_built", "yearBuilt", "GBAUJ", "annee_construction", "byggår")
        ),
        *(({"Baujahr": v}, 1965) for v in ("12.03.1965", "19650312", "1965-03-12T10:00:00+0100", 1965.0)),
        *(({"Baujahr": v}, None) for v in (9999, 0, 1111, "1949-1957", "vor 1900", "1960s", None, True)),
        ({"start_date": "1965"}, 1965),
        ({"yearOfConstruction": 9999, "Baujahr": 1965}, 1965),
        ({"heating": {"yearOfConstruction": 2018}, "yearOfConstruction": 1965}, 1965),
        ({"heating": {"yearOfConstruction": 2018}}, None),
        ({"Gebäudedaten": {"Baujahr": 1965}}, 1965),
        ({"dateOfConstruction": {"anyPoint": "1965-01-01"}}, 1965),
    ],
)
def test_years(attributes, year):
    assert read_attributes(json.dumps(attributes)).year == year


@pytest.mark.parametrize(
    ("attributes", "is_home"),
    [
        *(({"function": code}, False) for code in ("1610", "1630", "2020", 2100, "3211", "2000", "2463")),
        *(({"function": word}, False) for word in ("office building", "Bürogebäude", "non-residential")),
        *(({"function": word}, False) for word in ("Nichtwohngebäude", "boiler house", "residential garage")),
        *(({"function": word}, True) for word in ("1000", "Wohn- und Geschäftshaus", "semi-detached house")),
        *(({key: "31001_2463"}, False) for key in ("Gebaeudefunktion", "Function", "GEBÄUDEFUNKTION")),
        ({"function": "https://example.org/codelist/AX_Gebaeudefunktion/2463"}, False),
        ({"function": "https://example.org/codelist/AX_Gebaeudefunktion/1120"}, True),
        ({"function": "1120", "functionCodeSpace": SIG3D}, False),
        ({"function": "1120"}, None),
        ({"building": "garage"}, False),
        ({"currentUse": "industrial"}, False),
        ({"class": "industry"}, False),
        ({"class": "industry", "function": "31001_1010"}, True),
        ({"class": "3001", "building": "yes"}, None),
        ({"roof": {"function": "garage"}}, None),
    ],
)
def test_uses(attributes, is_home):
    (code,) = read_attributes(json.dumps(attributes)).functions or [""]
    assert classify(code)[1] is is_home


def test_a_code_space_says_which_list_a_number_is_from(town):
    office = f'<bldg:function codeSpace="{SIG3D}">1120</bldg:function>'
    town.put("t.gml", files.document(files.building("A", office + files.surfaces(block()))))
    town.extract()
    assert town.column("(use_type, not_residential)") == {"A": ("office", True)}


def test_the_year_is_that_of_most_of_the_building_and_storeys_must_fit_in_it(town):
    porch, main = (block(0, 0, 2, 2, 3), {"yearOfConstruction": 2015}), block(2, 0, 20, 12, 12)
    members = [
        of_parts("both", 0, porch, (main, {"yearOfConstruction": 1965})),
        of_parts("porch", 50, porch, (main, {})),
        house("box", block(100), storeysAboveGround=99),
    ]
    town.put("t.gml", files.document(*members))
    town.extract()
    assert town.column("construction_year") == {"both": 1965, "porch": 0, "box": 0}
    assert town.column("(stated_storeys, number_of_storeys)")["box"] == (None, 2)


def test_a_part_on_another_counts_from_the_ground_and_adds_its_storeys(town):
    podium, tower = block(0, 0, 30, 30, 6), block(5, 5, 20, 20, 30, base=6)
    one, low, high = {"storeysAboveGround": 1}, block(0, 0, 10, 10, 3), block(0, 0, 10, 10, 3, base=3)
    roof = moved(gable(depth=10, eave=0.01, ridge=4), lambda x, y, z: (x, y, z + 3))
    members = [
        of_parts("whole", 0, (podium, {}), (tower, {}), storeysAboveGround=12),
        of_parts("each", 50, (tower, {"storeysAboveGround": 10}), (podium, {"storeysAboveGround": 2})),
        of_parts("none", 100, (podium, {}), (tower, {})),
        of_parts("sunk", 150, (podium, {}), (block(5, 5, 20, 20, 33, base=3), {}), storeysAboveGround=12),
        of_parts("floors", 200, (low, one), (high, one)),
        of_parts("open", 220, ([low[0], *low[2:]], {}), (high[1:], {})),
        of_parts("three", 240, (low, one), (high, one), (block(0, 0, 10, 5, 3, base=6), one)),
        of_parts("jetty", 260, (low, {}), (block(5, 0, 10, 10, 3, base=3), {})),
        of_parts("roof", 280, (low, {}), (roof, {})),
        of_parts("slope", 300, (low, one), (block(10, 0, 10, 10, 3, base=3), one)),
    ]
    town.put("t.gml", files.document(*members))
    town.extract()
    assert town.column("(max_height, number_of_storeys, round(area_total_floor))") == {
        **dict.fromkeys(("whole", "each", "sunk"), (36, 12, 2 * 900 + 10 * 400)),
        # At 2.8 m, the tower's 30 m hold 11 storeys.
        "none": (36, 13, 2 * 900 + 11 * 400),
        **dict.fromkeys(("floors", "open", "jetty"), (6, 2, 200)),
        "three": (9, 3, 250),
        "roof": (7, 2, pytest.approx(100 + 50 + 12.5, abs=0.5)),
        "slope": (3, 1, 200),
    }
    assert town.column("min_volume")["whole"] == pytest.approx(900 * 6 + 400 * 30, rel=0.001)
    town.site.variables["HSS_CITY_TABULA_MATCHING"] = "shape"
    town.extract()
    assert town.column("(number_of_storeys, area_total_floor)")["whole"] == (2, 1800)


@pytest.mark.parametrize("country", ["germany", "netherlands", "austria"])
@pytest.mark.parametrize("year", [1930, 1970, 2005, None])
def test_size_rules_out_classes_whether_storeys_are_stated_or_not(town, country, year):
    town = Town(town.site, country)
    town.site.write("hss.toml", f"[city.countries.{country}]\nsrid = 25832")
    town.site.write(f"tabula/{country}.csv", needs.shared(f"data/tabula/{country}.csv"))
    sizes = {"slab": (100, 15, 4), "block": (45, 45, 6), "flats": (20, 12, 4), "house": (10, 8, 2)}
    sizes |= {"shed": (2, 2, 1), "garage": (3, 6, 1), "hall": (90, 80, 2)}
    members = []
    for row, (name, (width, depth, storeys)) in enumerate(sizes.items()):
        for x, count in ((0, None), (200, storeys)):
            shape = files.surfaces(block(x, 100 * row, width, depth, 2.9 * storeys))
            members.append(
                files.building(f"{name}_{x}", said(yearOfConstruction=year, storeysAboveGround=count) + shape)
            )
    town.put("t.gml", files.document(*members, house("hut", block(400, 0, 3, 4, 3), function="31001_1010")))
    town.extract()
    allowed = dict.fromkeys(("slab", "block", "flats"), ("MFH", "AB")) | dict.fromkeys(
        ("house", "hut"), ("SFH", "TH")
    )
    for name, (kind, comment) in town.column("(tabula_type, comment)").items():
        assert kind in allowed.get(name.partition("_")[0], [None]), name
        assert ("building_use.csv" in (comment or "")) == (kind is None)
