import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.ngsi.rules.commented_json import read_document
from hss_assets.ngsi.rules.rule_book import RuleBook
from hss_assets_tests.ngsi.samples import entity, mappings, rows_of, rule, write_mappings, write_rules

FILE = "ngsi/grouping_rules.conf"
AS_CYGNUS_USERS_WRITE = r"""# Rules of the north wing

{
    "grouping_rules": [
# numbered rooms
        {"id": 1, "fields": ["entityId", "entityType"],
         "regex": "Room\.(\d*)
Room", "destination": "rooms", "fiware_service_path": "/north"}
    ]
}
# the end
"""


def state_of(site):
    return RuleBook(site.settings).current()


def destination(site):
    return rows_of(site, entity())[0]["destination"]


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_comments_broken_lines_and_single_backslashes_are_read_as_cygnus_reads_them(site, start, line_end):
    site.write(FILE, start + AS_CYGNUS_USERS_WRITE.replace("\n", line_end))
    assert rows_of(site, entity("Room.12", "Room"))[0]["destination"] == "rooms"
    assert rows_of(site, entity("Roomx12", "Room"))[0]["destination"] == "Roomx12_Room"


@pytest.mark.parametrize("text", [None, "", " \n", "# all\n# comments\n"])
def test_a_missing_blank_or_commented_file_means_no_rules(site, text):
    file = write_rules(site, rule())
    assert destination(site) == "pumps"
    file.unlink() if text is None else site.write(FILE, text)
    assert (destination(site), state_of(site).errors) == ("pump1_Pump", ())


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('# c\n{"grouping_rules": [\n\n{"id": 1,}]}', "line 4 is not valid JSON"),
        ('{\n  # indented\n"grouping_rules": []}', "line 2 is not valid JSON"),
        ('{"grouping_rules": [', "line 1 is not valid JSON"),
        ('{"groupingRules": []}', 'whose key "grouping_rules" holds a list'),
        ('{"grouping_rules": [{"regex": "a", "regex": "b"}]}', 'the key "regex" twice'),
        ("[" * 100_000, "not valid JSON"),
        ('{"grouping_rules": ["é"]}'.encode("cp1252"), "Save it as UTF-8"),
        (
            json.dumps({"grouping_rules": [rule("(?P<a>x)", id=7)]}),
            "rule 7: the pattern `(?P<a>x)` is refused",
        ),
        (json.dumps({"grouping_rules": [rule()]}), "position 1: `id` must be a whole number"),
        (json.dumps({"grouping_rules": [rule(fields="entityId", id=3)]}), "rule 3: `fields` must be a list"),
        (json.dumps({"grouping_rules": [rule(destination=5, id=3)]}), "rule 3: `destination` must be text"),
    ],
    ids=range(11),
)
def test_a_broken_edit_keeps_the_last_good_rules(site, text, complaint):
    write_rules(site, rule())
    assert destination(site) == "pumps"
    site.write(FILE, text)
    [error] = state_of(site).errors
    assert "grouping_rules.conf" in error
    assert complaint in error
    assert destination(site) == "pumps"
    write_rules(site, rule(destination="mended"))
    assert (destination(site), state_of(site).errors) == ("mended", ())


def test_with_no_good_rules_to_keep_the_readable_ones_apply(site):
    write_rules(site, rule("*"), rule())
    assert destination(site) == "pumps"
    assert "rule 1" in state_of(site).errors[0]
    write_rules(site, rule("*"), rule(destination="changed"))
    assert destination(site) == "changed"
    site.write(FILE, "{a slip")
    assert destination(site) == "changed"


def test_discarded_and_doubtful_rules_are_warnings(site):
    write_rules(
        site, rule(path="water"), rule("x", id=9), rule(destination="kept", id=9, fields=["entityType", "Id"])
    )
    state = state_of(site)
    assert (destination(site), state.errors) == ("kept", ())
    assert [text.partition(".conf: ")[2] for text in state.warnings] == [
        "rule 1: its fiware_service_path `water` does not start with /. It is discarded.",
        "rule 9: the field `Id` adds nothing. The fields are servicePath, entityId, entityType.",
        "the id 9 is repeated: 2 rules have it. All of them apply.",
    ]


def test_a_template_is_checked_when_it_is_read_and_a_misspelt_key_is_noticed(site):
    write_mappings(site, mappings({"newEntityId": "$2"}, {"newServce": "x"}))
    state = state_of(site)
    assert "entityMappings[0].newEntityId: `$2` is refused" in state.errors[0]
    assert "did you mean `newService`" in state.warnings[0]


def test_an_open_book_sees_an_edit_of_the_same_size(site):
    book = RuleBook(site.settings)
    for name in ("first", "other", "first"):
        write_rules(site, rule(destination=name))
        assert book.current().rules.grouping[0].destination == name


@given(st.lists(st.dictionaries(st.text(), st.text() | st.integers() | st.lists(st.text())), max_size=4))
def test_a_document_survives_being_written_and_read(values):
    items = ",\n".join(f"# item {index}\n{json.dumps(value)}" for index, value in enumerate(values))
    document = read_document(f'# head\n{{"note": [1], "list": [\n{items}]}}\n# tail', "list")
    again = read_document(document.text(), "list")
    assert again == document
    assert (again.values, again.head, again.tail) == (values, ["# head"], ["# tail"])
    assert [entry.comments for entry in again.entries] == [
        [f"# item {index}"] for index in range(len(values))
    ]
