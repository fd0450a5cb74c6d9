import json

import pytest

from hss_assets.ngsi.history.dry_run import preview
from hss_assets.ngsi.rules.rule_book import RuleBook
from hss_assets_tests.ngsi import samples
from hss_assets_tests.ngsi.samples import (
    entity,
    mappings,
    rows_of,
    rule,
    write_content,
    write_mappings,
    write_rules,
)


def test_shared_grouping_vectors(site):
    for case in samples.vectors("grouping"):
        site.write("ngsi/grouping_rules.conf", json.dumps({"grouping_rules": case["rules"]}))
        [row] = rows_of(site, entity(case["entity_id"], case["entity_type"]), path=case["service_path"])
        assert {"service_path": row["routed_service_path"], "destination": row["destination"]} == case[
            "expect"
        ], case
        assert (row["service_path"], row["entity_id"]) == (case["service_path"], case["entity_id"])


def test_shared_name_mapping_vectors(site):
    for case in samples.vectors("name_mappings"):
        write_mappings(site, case["mappings"])
        notified = case["entity"]
        attributes = {each["name"]: {"type": each["type"], "value": 1} for each in notified["attrs"]}
        given = {"id": notified["id"], "type": notified["type"], **attributes}
        rows = rows_of(site, given, service=case["service"], path=case["service_path"])
        routed = {
            "id": rows[0]["routed_entity_id"],
            "type": rows[0]["routed_entity_type"],
            "attrs": [{"name": row["attr_name"], "type": row["attr_type"]} for row in rows],
        }
        where = {"service": rows[0]["routed_service"], "service_path": rows[0]["routed_service_path"]}
        assert {**where, "entity": routed} == case["expect"], case["name"]
        assert rows[0]["destination"] == f"{routed['id']}_{routed['type']}"


def test_with_both_features_grouping_names_the_place_even_without_a_match(site):
    write_rules(site, rule("Fan", "fans"))
    renames = {"newEntityId": "x_$1", "attributeMappings": [{"newAttributeName": "rate"}]}
    write_mappings(site, mappings(renames, {"newService": "city"}, {"newServicePath": "/mapped"}))
    rows = rows_of(site, entity("pump1", "Pump"), entity("fan1", "Fan"))
    assert [
        (r["routed_service"], r["routed_service_path"], r["destination"], r["attr_name"]) for r in rows
    ] == [
        ("city", "/hall", "pump1_Pump", "rate"),
        ("city", "/water", "fans", "rate"),
    ]


def test_each_entity_is_matched_with_its_own_path(site):
    write_rules(site, rule("/b", fields=["servicePath"]))
    rows = rows_of(site, entity("one"), entity("two"), path="/a,/b")
    assert [(row["service_path"], row["destination"]) for row in rows] == [
        ("/a", "one_Pump"),
        ("/b", "pumps"),
    ]


@pytest.mark.parametrize(
    ("change", "value", "stored"),
    [
        ({"scale": 0.1}, 3, "0.3"),
        ({"scale": 1.8, "offset": 32}, 100, "212"),
        ({"offset": -273.15}, "293.15", "20"),
        ({"scale": 1000}, None, None),
        ({"lookup": {"0": "off", "1": "on"}}, 1.0, "on"),
        ({"lookup": {"1.0": "on"}}, 1.0, "on"),
        ({"lookup": {"1.0": "on"}}, 1, "on"),
        ({"lookup": {"0.50": "half"}}, 0.5, "half"),
        ({"lookup": {"1.10": "new"}}, "1.1", "1.1"),
        ({"lookup": {"1": "on"}}, True, "true"),
        ({"lookup": {"true": 1}, "scale": 5}, True, "5"),
        ({"lookup": {"0": "off"}}, 7, "7"),
        ({"lookup": {"0": "off"}, "default": None}, 7, None),
        ({"pick": "L1", "scale": 0.001}, {"L1": 1500, "L2": 9}, "1.5"),
        ({"pick": "coordinates.1"}, {"coordinates": [9.1, 48.7]}, "48.7"),
        ({"pick": ["pm2.5"]}, {"pm2.5": {"a": 1}}, '{"a":1}'),
    ],
)
def test_content_mappings_change_values(site, change, value, stored):
    write_content(site, {"attributeName": "flow", **change})
    rows = rows_of(site, entity(flow=value, other=4))
    assert [row["attr_value"] for row in rows] == [stored, "4"]


@pytest.mark.parametrize("value", ["n/a", "NaN", "sNaN", "1e999999", True, {"L1": 1}])
def test_a_value_that_cannot_be_scaled_is_null_and_reported(site, value):
    write_content(site, {"scale": 2})
    shown = preview(site.settings, samples.body(entity(flow=value)), {})
    assert shown.rows[0]["attr_value"] is None
    assert "contentMappings[0] met `flow`, and the value is not a number" in shown.problems[0]


def test_content_mappings_see_mapped_names_and_explain_names_each_rule(site):
    write_rules(site, rule("Fan"), rule("P.*"))
    renames = [{"originalAttributeName": "flow", "newAttributeName": "rate"}]
    write_mappings(site, mappings({"newEntityType": "Mover", "attributeMappings": renames}))
    write_content(
        site,
        {"entityType": "Pump", "drop": True},
        {
            "entityType": "Mover",
            "attributeName": "rate",
            "scale": 60,
            "newUnitCode": "L2",
            "newAttributeType": "F",
        },
        {"attributeName": "secret", "drop": True},
    )
    shown = preview(site.settings, samples.body(entity(secret=1, flow=2)), {}, explain=True)
    [row] = shown.rows
    assert (row["notified_attr_name"], row["attr_name"], row["attr_type"], row["attr_value"]) == (
        "flow",
        "rate",
        "F",
        "120",
    )
    assert json.loads(row["attr_md"]) == [{"name": "unitCode", "type": "Text", "value": "L2"}]
    assert row["explain"] == {
        "grouping_rule": {"id": 2, **rule("P.*")},
        "name_mapping": "serviceMappings[0].servicePathMappings[0].entityMappings[0].attributeMappings[0]",
        "content_mapping": "contentMappings[1]",
    }
    assert shown.problems == ["contentMappings[2] drops `secret` of `pump1`."]


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ({"atributeName": "flow", "drop": True}, "did you mean `attributeName`"),
        ({"attributeName": "flow"}, "changes nothing"),
        ({"scale": "0,1"}, "must be numbers"),
        ({"drop": True, "scale": 2}, "no other change"),
        ({"lookup": [1]}, "must be an object"),
        ({"pick": "a..b"}, "must be a path"),
    ],
)
def test_a_wrong_content_mapping_is_named(site, entry, complaint):
    write_content(site, entry)
    [error] = RuleBook(site.settings).current().errors
    assert "content_mappings.conf: contentMappings[0]" in error
    assert complaint in error


def test_a_runaway_rule_is_passed_over_and_reported(site):
    write_rules(site, rule(r"(a|aa)+(a|aa)+\1b?", "slow"), rule(".*", "rest"))
    shown = preview(site.settings, samples.body(entity(kind="a" * 200 + "!")), {})
    assert shown.rows[0]["destination"] == "rest"
    assert "rule 1: the pattern" in shown.problems[0]
    assert "ran out of time" in shown.problems[0]
