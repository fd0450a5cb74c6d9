import json

import pytest

from hss_assets_tests.ngsi.samples import entity, mappings, rows_of, rule, write_mappings, write_rules
from hss_assets_tests.support.http import bearer, client_for

RULES, MAPPINGS = "/v1/groupingrules", "/v1/namemappings"


@pytest.fixture
def client(site):
    with client_for(site.settings) as client:
        yield client


def listed(client):
    return [(each["id"], each["destination"]) for each in client.get(RULES).json()["grouping_rules"]]


def test_rules_are_added_replaced_and_deleted_with_effect_at_once(site, client):
    assert client.get(RULES).json() == {"success": "true", "grouping_rules": []}
    assert client.post(RULES, json=rule(r"P\w+")).json() == {"success": "true", "id": 1}
    client.post(RULES, json=rule(".*", "rest"))
    assert rows_of(site, entity())[0]["destination"] == "pumps"
    assert client.put(f"{RULES}?id=1", json=rule(destination="changed")).json() == {"success": "true"}
    assert listed(client) == [(1, "changed"), (2, "rest")]
    assert client.delete(f"{RULES}?id=1").json() == {"success": "true"}
    assert rows_of(site, entity())[0]["destination"] == "rest"


def test_an_edit_keeps_comments_and_discarded_rules(site, client):
    first, second = (json.dumps(each) for each in (rule(path="no-slash", id=8), rule(id=3, note="mine")))
    file = site.write(
        "ngsi/grouping_rules.conf", f'# top\n{{"grouping_rules": [\n# a\n{first},\n# b\n{second}]}}\n# end'
    )
    assert client.post(RULES, json=rule()).json()["id"] == 9
    assert '"note": "mine"' in file.read_text()
    client.delete(f"{RULES}?id=3")
    assert [line for line in file.read_text().splitlines() if line.startswith("#")] == [
        "# top",
        "# a",
        "# b",
        "# end",
    ]
    assert listed(client) == [(9, "pumps")]
    assert "rule 8" in client.get(RULES).json()["warnings"][0]


def test_an_edit_keeps_letters_and_odd_line_separators_as_they_are(site, client):
    comment = "# page one\fpage two"
    entry = json.dumps(rule("Kälte\u2028", id=1), ensure_ascii=False)
    file = site.write("ngsi/grouping_rules.conf", f'{{"grouping_rules": [\n{comment}\n{entry}]}}')
    assert client.post(RULES, json=rule()).status_code == 200
    assert comment in file.read_text(encoding="utf-8")
    assert '"Kälte\u2028"' in file.read_text(encoding="utf-8")


def test_wrong_requests_change_nothing(site, client):
    before = write_rules(site, rule()).read_bytes()
    wrong = [
        rule(id=4),
        rule(note="x"),
        rule(path="water"),
        rule(destination=""),
        rule("(a"),
        {"regex": "a"},
        [],
    ]
    answers = [
        *((client.post(RULES, json=each), 400) for each in wrong),
        (client.post(RULES, content=b"{"), 400),
        (client.put(f"{RULES}?id=1", json=wrong[2]), 400),
        (client.put(f"{RULES}?id=2", json=rule()), 404),
        (client.delete(f"{RULES}?id=2"), 404),
        (client.delete(RULES), 400),
        (client.get(MAPPINGS), 404),
        (client.post(MAPPINGS), 400),
        (client.post(MAPPINGS, content=b"# nothing"), 400),
        (client.post(MAPPINGS, json=mappings({"originalEntityId": "["})), 400),
        (client.request("DELETE", MAPPINGS, json=mappings({})), 404),
    ]
    for answer, status in answers:
        assert (answer.status_code, answer.json()["success"]) == (status, "false"), answer.text
        assert answer.json()["error"]
    assert {file.name: file.read_bytes() for file in (site.data / "ngsi").iterdir()} == {
        "grouping_rules.conf": before
    }


def test_a_broken_file_is_not_overwritten_but_its_broken_rule_can_be_replaced(site, client):
    file = site.write("ngsi/grouping_rules.conf", "{half an edit")
    assert client.post(RULES, json=rule()).status_code == 409
    assert file.read_text() == "{half an edit"
    assert "not valid JSON" in client.get(RULES).json()["errors"][0]
    write_rules(site, rule("(a"))
    assert client.post(RULES, json=rule()).status_code == 409
    assert client.put(f"{RULES}?id=1", json=rule()).status_code == 200
    assert listed(client) == [(1, "pumps")]


def test_name_mappings_merge_and_delete_level_by_level(site, client):
    def document(*entities, **service):
        paths = [{"originalServicePath": "/hall", "entityMappings": list(entities)}]
        return {"serviceMappings": [{"originalService": "plant", **service, "servicePathMappings": paths}]}

    pump, fan = {"originalEntityId": r"pump(\d)", "newEntityId": "p$1"}, {"originalEntityId": "fan"}
    renamed = {**pump, "newEntityId": "unit$1"}
    file = write_mappings(site, document(pump, newService="city"))
    file.write_text("# ours\n" + file.read_text())

    added = client.post(MAPPINGS, json=document(renamed, fan, newService="town")).json()
    assert added == {"success": "true", "result": document(pump, fan, newService="city")}
    client.put(MAPPINGS, json=document(renamed))
    assert client.get(MAPPINGS).json()["result"] == document(renamed, fan, newService="city")
    assert rows_of(site, entity())[0]["destination"] == "unit1_Pump"

    left = client.request("DELETE", MAPPINGS, json=document(fan, {"originalEntityId": "unknown"})).json()
    assert left["result"] == document(renamed, newService="city")
    client.request("DELETE", MAPPINGS, json={"serviceMappings": [{"originalService": "plant"}]})
    assert client.get(MAPPINGS).json()["result"] == {"serviceMappings": []}
    assert file.read_text().startswith("# ours\n")


def test_only_administrators_manage_rules(site):
    site.write("hss.toml", '[server.tokens.orion]\nroles = ["hss-writer"]')
    site.variables |= {"HSS_SERVER_TOKENS_ORION_SECRET": "w" * 16, "HSS_SERVER_ADMIN_TOKEN": "a" * 16}
    with client_for(site.settings) as client:
        answers = [
            client.post(RULES, json=rule(), headers=h) for h in ({}, bearer("w" * 16), bearer("a" * 16))
        ]
    assert [(a.status_code, a.json()["success"]) for a in answers] == [
        (401, "false"),
        (403, "false"),
        (200, "true"),
    ]
