import fnmatch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets_tests.publish.archives import EAST, NAMES, NORTH

NAMESPACES = 'xmlns="http://www.opengis.net/fes/2.0" xmlns:gml="http://www.opengis.net/gml/3.2"'


def post(client, condition, name="plant", type_name="features"):
    query = f'<Query typeNames="{type_name}"><Filter {NAMESPACES}>{condition}</Filter></Query>'
    return client.post(f"/ogc/wfs/{name}", content=f'<GetFeature outputFormat="json">{query}</GetFeature>')


def passing(client, condition, *where):
    response = post(client, condition, *where)
    assert response.status_code == 200, response.text
    return [feature["properties"]["FeatureID"] for feature in response.json()["features"]]


def compare(operator, name, value, options=""):
    operands = f"<ValueReference>{name}</ValueReference><Literal>{value}</Literal>"
    return f"<PropertyIs{operator} {options}>{operands}</PropertyIs{operator}>"


def like(pattern, match_case="true"):
    return compare(
        "Like", "Name", pattern, f'wildCard="*" singleChar="." escapeChar="!" matchCase="{match_case}"'
    )


def spatial(operator, shape, more=""):
    return f"<{operator}><ValueReference>geom</ValueReference>{shape}{more}</{operator}>"


def envelope(west, south, east, north):
    corners = (
        f"<gml:lowerCorner>{west} {south}</gml:lowerCorner><gml:upperCorner>{east} {north}</gml:upperCorner>"
    )
    return f"<gml:Envelope>{corners}</gml:Envelope>"


def point(east, north):
    return f"<gml:Point><gml:pos>{EAST + east} {NORTH + north}</gml:pos></gml:Point>"


FIRST_AND_HALF = envelope(EAST - 1, NORTH - 1, EAST + 10.5, NORTH + 2)
TRIANGLE = (
    "<gml:Polygon><gml:exterior><gml:LinearRing><gml:posList>"
    f"{EAST} {NORTH} {EAST + 40} {NORTH + 8} {EAST} {NORTH + 8} {EAST} {NORTH}"
    "</gml:posList></gml:LinearRing></gml:exterior></gml:Polygon>"
)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (compare("EqualTo", "hss:featureid", " 103 "), [103]),
        (compare("EqualTo", "FeatureID", "pump"), []),
        (compare("EqualTo", "Name", "x' OR '1'='1"), []),
        (compare("EqualTo", "Name", "TÜR &lt;a&amp;b>", 'matchCase="false"'), [103]),
        (compare("NotEqualTo", "Name", "pump p-101"), [101, 102, 103, 104]),
        (compare("GreaterThan", "Height", "9"), [102]),
        (compare("EqualTo", "Load_bearing", "false"), [102, 104]),
        (compare("GreaterThanOrEqualTo", "Built", "2023-06-01T14:00:00+02:00"), [104, 105]),
        (like("Pump*"), [101]),
        (like("PUMP P-10.", "false"), [101, 102]),
        (like("tÜr*", "false"), [103]),
        (like("*% [*"), [104]),
        (like("%", "false"), []),
        (like("Pump!*"), []),
        ("<PropertyIsNull><ValueReference>Height</ValueReference></PropertyIsNull>", [104]),
        ("<PropertyIsNil><ValueReference>geom</ValueReference></PropertyIsNil>", [105]),
        (
            "<PropertyIsBetween><ValueReference>Height</ValueReference><LowerBoundary><Literal>2.5</Literal>"
            "</LowerBoundary><UpperBoundary><Literal>9</Literal></UpperBoundary></PropertyIsBetween>",
            [101, 103],
        ),
        (
            '<ResourceId rid="features.104"/><ResourceId rid="features.102"/><ResourceId rid="x.101"/>',
            [102, 104],
        ),
        (f"<And>{like('*p*')}<Not>{compare('LessThan', 'Height', 3)}</Not></And>", [102]),
        (f"<Not>{compare('LessThan', 'Height', 3)}</Not>", [102, 103, 104]),
        (f"<Not>{like('*P-10*', 'false')}</Not>", [103, 104, 105]),
        (f"<BBOX>{FIRST_AND_HALF}</BBOX>", [101, 102]),
        (f"<BBOX>{envelope(EAST + 10.5, NORTH + 0.5, EAST + 10.5, NORTH + 0.5)}</BBOX>", [102]),
        (spatial("Within", FIRST_AND_HALF), [101]),
        (f"<Contains>{FIRST_AND_HALF}<ValueReference>geom</ValueReference></Contains>", [101]),
        (spatial("Overlaps", FIRST_AND_HALF), [102]),
        (spatial("Disjoint", FIRST_AND_HALF), [103, 104]),
        (spatial("Intersects", TRIANGLE), [101]),
        (spatial("Contains", f"<Literal>{point(20.5, 0.5)}</Literal>"), [103]),
        (spatial("Touches", point(30, 0)), [104]),
        (spatial("DWithin", point(15, 0), '<Distance uom="m">4.5</Distance>'), [102]),
        (spatial("Beyond", point(15, 0), '<Distance uom="km">0.0051</Distance>'), [101, 104]),
    ],
)
def test_each_operator(client, condition, expected):
    assert passing(client, condition) == expected


def test_thousands_of_alternatives_are_fine(client):
    alternatives = "".join(compare("EqualTo", "FeatureID", number) for number in range(103, 3000))
    assert passing(client, f"<Or>{alternatives}</Or>") == [103, 104, 105]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        (compare("EqualTo", "Colour", "red"), "features has no property Colour"),
        (compare("LessThan", "Height", "tall"), "is no value of the type double"),
        (compare("EqualTo", "geom", "1"), "needs a spatial operator"),
        ("<PropertyIsEqualTo><Literal>1</Literal></PropertyIsEqualTo>", "lacks a part"),
        ("<And/>", "lacks a part"),
        ("<Literal>1</Literal>", "no condition"),
        ('<Function name="abs"/>', "Function"),
        (spatial("Intersects", "<gml:Point><gml:pos>x y</gml:pos></gml:Point>"), "cannot be read"),
        ("<Not>" * 30 + like("*") + "</Not>" * 30, "nested 24 deep"),
        ("<Or>" + spatial("Touches", point(0, 0)) * 33 + "</Or>", "32 spatial operators"),
        ('<ResourceId rid="1"/>' * 20_001, "20,000 elements"),
    ],
    ids=lambda value: value[:30],
)
def test_a_filter_that_cannot_be_honoured_is_refused(client, condition, message):
    response = post(client, condition)
    assert (response.status_code, message in response.text) == (400, True), response.text


@given(st.lists(st.floats(-2, 25, allow_subnormal=False), min_size=4, max_size=4))
def test_a_box_finds_exactly_the_points_inside_it(client, numbers):
    (west, east), (south, north) = sorted(numbers[:2]), sorted(numbers[2:])
    expected = [i for i in range(9000) if west <= i % 100 <= east and south <= i // 100 <= north]
    assert (
        passing(client, f"<BBOX>{envelope(west, south, east, north)}</BBOX>", "odd ones", "grid") == expected
    )


@given(st.lists(st.sampled_from([*"**..pPüÜ%_[1 ", "ump"]), max_size=4).map("".join), st.booleans())
def test_like_agrees_with_fnmatch(client, middle, match_case):
    fold = str if match_case else str.lower
    glob = fold(f"*{middle}*".replace("[", "[[]").replace(".", "?"))
    expected = [101 + i for i, name in enumerate(NAMES) if name and fnmatch.fnmatchcase(fold(name), glob)]
    assert passing(client, like(f"*{middle}*", str(match_case).lower())) == expected
