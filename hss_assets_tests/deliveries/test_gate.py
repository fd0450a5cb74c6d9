"""IDS files, and what they hold."""

import sys

import pytest
from dagster import AssetCheckKey, AssetKey
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.bim.gate.checking import check_model
from hss_assets.bim.gate.tolerance import Tolerant
from hss_assets.bim.gate.verdict import judge
from hss_assets.errors import InputError
from hss_assets.runtime.instance import open_instance
from hss_assets_tests.deliveries.files import GROUP, WALLS, deliver, ids, numbers, states, walls
from hss_assets_tests.support import needs


def failures(tmp_path, requirements, **models):
    for name, text in models.items():
        (tmp_path / name).write_text(text)
    checked = {name: check_model(tmp_path / name, {"c.ids": requirements.encode()}) for name in models}
    return list(judge(checked, models).failures.values())


def test_all_of_buildingsmarts_cases():
    """An invalid case may be refused or fail."""
    cases = sorted(needs.shared("data/ids").glob("*/*.ids"))
    wrong = []
    for case in cases:
        try:
            checked = check_model(case.with_suffix(".ifc"), {case.name: case.read_bytes()})
            outcome = "fail" if judge({"m": checked}, {"m": ""}).failures else "pass"
        except InputError:
            outcome = "invalid"
        if not (case.name.startswith(outcome) or (case.name.startswith("invalid") and outcome == "fail")):
            wrong.append(f"{case.name}: {outcome}")
    assert (len(cases), wrong) == (314, [])


@given(st.floats(-1e9, 1e9), st.sampled_from([-1, 1]))
def test_a_number_may_be_off_by_the_standards_tolerance_and_no_more(number, side):
    tolerance = abs(number) * 1e-6 + 1e-6
    assert Tolerant(repr(number)) == number + side * 0.99 * tolerance
    assert Tolerant(repr(number)) != number + side * 1.01 * tolerance


def test_a_real_model_is_held_until_it_is_accepted(site, hss, history_on_disk):
    site.write("inbox/hall/fire-rating.ids", needs.shared("cases/fire-rating.ids"))
    error = deliver(site, needs.shared("data/ifc/pcert_Building-Architecture.ifc"))
    assert '4 elements fail "Walls have a fire rating"' in error
    assert (states(site), list(site.data.glob("outbox/*"))) == ([("held", False)], [])
    assert site.sql("SELECT class, passed, count(reason) FROM requirement_results GROUP BY ALL") == [
        ("IfcWall", False, 4)
    ]
    with open_instance(site.settings) as instance:
        key = AssetCheckKey(AssetKey(["bim", "inbox_group"]), "requirements")
        assert instance.get_latest_asset_check_evaluation_record(key).evaluation.passed is False
    assert hss("accept", *GROUP, "--yes", "--by", "the client")[0] == 0
    assert site.sql("SELECT state, is_published, accepted_by FROM revisions") == [
        ("built", True, "the client")
    ]


def test_the_sites_requirements_hold_a_revision_and_changing_them_converts_nothing(site):
    deliver(site, walls(0, 2))
    converted = [site.data / "outbox/hall.zip", *site.data.glob("var/derived/bim/*/models/*/meshes.npz")]
    before = [file.stat().st_mtime_ns for file in converted]
    for path, value in (("inbox/site.ids", "F90"), ("inbox/hall/own.IDS", "F90"), ("site.ids", "F30")):
        site.write(path, ids(f"<simpleValue>{value}</simpleValue>"))
        assert (site.sync("bim")[GROUP] is None) == (value == "F90")
    site.write("site.ids", ids()[:-20])
    assert "site.ids (site), line 10" in site.sync("bim")[GROUP]
    (site.data / "site.ids").unlink()
    assert site.sync("bim") == {GROUP: None}
    assert [file.stat().st_mtime_ns for file in converted] == before

    assert "3 elements fail" in deliver(site, walls(0, 2, 4, rating="F30"))
    assert (len(numbers(site)), states(site)[-2:]) == (2, [("built", True), ("held", False)])
    assert deliver(site, walls(0, 2, 4)) is None
    assert site.sql("SELECT revision, passed, count(*) FROM requirement_results GROUP BY ALL") == [
        (4, True, 6)
    ]


def test_what_must_be_there_may_be_in_any_model_of_the_group(tmp_path):
    assert failures(tmp_path, ids(), a=walls(0), b=walls()) == []
    assert "No model has what it asks for" in failures(tmp_path, ids(), b=walls())[0]
    assert "It is prohibited" in failures(tmp_path, ids(occurs='minOccurs="0" maxOccurs="0"'), a=walls(0))[0]


def restricted(inner):
    return ids(f'<xs:restriction base="xs:string">{inner}</xs:restriction>')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: it is not XML"),
        (ids().replace("</baseName>", ""), "line 10: it is not XML"),
        (ids().replace("baseName", "name"), "line 8: Unexpected child"),
        (ids().replace('"required"', '"needed"'), "line 6: "),
        (ids().replace("standards.buildingsmart.org", "example.org"), "line 2: its root"),
        (ids().replace(WALLS, ""), "line 5: the applicability is empty"),
        (restricted('<xs:pattern value="[F"/>'), "line 9: "),
        (restricted('<xs:minInclusive value="thirty"/>'), "line 9: 'thirty'"),
        (restricted('<xs:totalDigits value="2"/>'), "line 9: IDS has no restriction"),
        (ids().replace("<ids ", '<!DOCTYPE ids [<!ENTITY e "x">]><ids '), "no DOCTYPE"),
    ],
    ids=range(10),
)
def test_a_malformed_file_is_an_error_that_names_the_place(text, message):
    with pytest.raises(InputError, match=f"c.ids, .*{message}"):
        check_model(None, {"c.ids": text.encode()})


def test_a_schema_location_is_never_fetched(tmp_path):
    asked, is_watched = [], [True]
    sys.addaudithook(lambda event, _: is_watched and event == "socket.connect" and asked.append(event))
    hint = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="urn:x http://127.0.0.1:9/x.xsd"'
    either = restricted('<xs:pattern value="F30"/><xs:pattern value="F9."/>').replace(
        "<ids ", f"<ids {hint} "
    )
    try:
        assert (failures(tmp_path, either, a=walls(0)), asked) == ([], [])
    finally:
        is_watched.clear()


def test_what_was_accepted_and_by_whom_outlasts_the_requirements(site, hss):
    site.write("site.ids", ids())
    deliver(site, walls(0, rating=None))
    hss("accept", *GROUP, "--yes", "--by", "the client")
    assert deliver(site, walls(5, seed="b"), "annex.ifc") is None
    (site.data / "site.ids").unlink()
    site.sync("bim")
    rows = site.sql("SELECT accepted_by, accepted_despite[1] LIKE '%fire rating%' FROM revisions")
    assert rows == [("the client", True)] * 2
    assert site.sql("FROM requirement_results") == []
