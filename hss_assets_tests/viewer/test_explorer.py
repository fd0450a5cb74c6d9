"""The routes behind the map's tree, on real models of three disciplines, beside what SQL gives."""

import csv
import io
import json
import zipfile

import pytest
from python_calamine import CalamineWorkbook

from hss_assets_tests.support import needs
from hss_assets_tests.support.http import bearer, client_for
from hss_assets_tests.support.site import Site

STAFF, GUEST = bearer("the-secret-of-the-staff"), bearer("the-secret-of-a-guest")
HOUSE = "Elektro_080729.Ifc", "Heizung_080729.Ifc", "buildingSMART-Anwenderhandbuch_AC13-V8.ifc"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("explorer"))
    for name in HOUSE:
        site.write(f"inbox/house/{name}", needs.shared(f"data/twin/{name}"))
    site.write("inbox/duplex/duplex.ifc", needs.shared("data/ifc/Duplex_A_20110907.ifc"))
    site.variables |= {
        "HSS_PUBLISH_INITIAL_ROLES": "staff",
        "HSS_SERVER_TOKENS": '{a = {roles = ["staff"]}, b = {roles = ["guest"]}}',
        "HSS_SERVER_TOKENS_A_SECRET": "the-secret-of-the-staff",
        "HSS_SERVER_TOKENS_B_SECRET": "the-secret-of-a-guest",
    }
    assert not any(site.sync("bim", "publish").values())
    return site


@pytest.fixture(scope="module")
def client(site):
    with client_for(site.settings) as client:
        client.headers.update(STAFF)
        client.sources = {each["title"]: each["id"] for each in client.get("/api/v1/datasources").json()}
        client.house = f"/api/v1/site/models/{client.sources['house']}"
        yield client


def ask(client, what, scope, **more):
    return (
        client.get(f"{client.house}/{what}", params={"scope": json.dumps(scope), **more})
        .raise_for_status()
        .json()
    )


def leaves(client, scope, steps):
    found, offset, page = [], 0, {"more": True}
    while page["more"]:
        page = ask(client, "tree", scope, by=steps, offset=offset)
        offset += len(page["nodes"])
        for node in page["nodes"]:
            below = (
                [node["scope"]]
                if node["kind"] == "object"
                else leaves(client, scope | node["scope"], page["steps"])
            )
            # A level counts the objects that are filed on it, wherever their rooms are.
            assert len(below) == node.get("count", 1) or node["kind"] in ("building", "level")
            found += below
    return found


@pytest.mark.parametrize("steps", [["building", "level", "space", "class"], ["class"], ["file", "class"], []])
def test_each_tree_has_every_object_once(client, site, steps):
    rows = site.sql("SELECT feature_id, global_id FROM objects WHERE group_name = 'house'")
    expected = [
        {"object": global_id} if feature is None else {"feature": feature} for feature, global_id in rows
    ]
    assert sorted(map(str, leaves(client, {}, steps))) == sorted(map(str, expected))


def test_a_systems_features_are_its_drawn_members(client, site):
    systems = ask(client, "tree", {}, by=["system"])["nodes"]
    assert len(systems) >= 12
    for node in systems:
        edges = ask(client, "features", node["scope"])
        members = site.sql(
            "SELECT DISTINCT feature_id FROM objects JOIN system_members USING (group_name, global_id) "
            f"WHERE system_id = '{node['scope']['system']}' AND feature_id IS NOT NULL ORDER BY 1"
        )
        runs = zip(edges[::2], edges[1::2], strict=True)
        assert [number for run in runs for number in range(*run)] == [number for (number,) in members]


def test_the_table_has_what_is_shown_in_both_formats(client, site):
    shown = {
        "only": [[{"file": HOUSE[0]}, {"file": HOUSE[1]}]],
        "hide": [{"class": "IfcFlowSegment"}, {"space": None}],
    }
    expected = site.sql(
        f"SELECT global_id FROM objects WHERE source_file IN {HOUSE[:2]} AND class <> 'IfcFlowSegment' "
        "AND space_id IS NOT NULL ORDER BY 1"
    )
    text = client.post(f"{client.house}/table", json=shown).text
    book = client.post(f"{client.house}/table", json=shown | {"format": "xlsx"}).content
    sheet = CalamineWorkbook.from_filelike(io.BytesIO(book)).get_sheet_by_index(0).to_python()
    for rows in (list(csv.reader(io.StringIO(text))), sheet):
        assert sorted((row[0],) for row in rows[1:]) == expected != []


def test_a_model_and_its_files_need_the_role_of_its_tiles(client, site):
    for what in ("tree", "features", "extent", "rooms", "archive", "geopackage"):
        assert client.get(f"{client.house}/{what}").status_code == 200
        assert client.get(f"{client.house}/{what}", headers=GUEST).status_code == 404
    assert client.post(f"{client.house}/table", json={}, headers=GUEST).status_code == 404
    archive = client.get(f"{client.house}/archive").content
    assert archive == (site.data / "outbox/house.zip").read_bytes()
    assert zipfile.ZipFile(io.BytesIO(archive)).testzip() is None
    assert client.get(f"{client.house}/geopackage").content.startswith(b"SQLite")
    assert client.get(f"{client.house}/tree", params={"scope": '{"floor": 1}'}).status_code == 400


def test_search_puts_the_duplexs_doors_before_its_cabinets_in_any_word_order(client):
    def found(text):
        hits = client.get("/api/v1/site/search", params={"q": text, "limit": 200}).json()
        return [hit for hit in hits if hit["datasource_id"] == client.sources["duplex"]]

    assert found("level 2, door")[0]["class"] == "IfcDoor"
    assert "Sink" in found("sinks")[0]["name"]
    for text in ("door", "Doors"):
        assert [hit["class"] for hit in found(text)[:14]] == ["IfcDoor"] * 14
    assert "Cabinet" in found("door")[14]["name"]
    assert (
        [hit["name"] for hit in found("flush single")] == [hit["name"] for hit in found("single flush")] != []
    )
