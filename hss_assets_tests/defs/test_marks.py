"""What Dagster's UI shows of the demo as it changes. The tests share it, and follow one another."""

import shutil

from hss_assets.cli.main import main
from hss_assets.demo.buildings import pump_house
from hss_assets_tests.support.dagster_ui import assert_marks_agree_with_status, graphql, marks, tick_and_run

TABLE = """query($key: AssetKeyInput!) { assetNodeOrError(assetKey: $key) { ... on AssetNode {
    description
    metadataEntries { ...Entry }
    assetMaterializations(limit: 1) { metadataEntries { ...Entry } }
    assetObservations(limit: 1) { metadataEntries { ...Entry } }
} } }
fragment Entry on MetadataEntry {
    label ... on IntMetadataEntry { intValue } ... on PathMetadataEntry { path }
    ... on TableSchemaMetadataEntry { schema { columns { name } } }
}"""


def shown(site, *stages):
    with graphql(site) as ask:
        return marks(ask, stages)


def table(site, key):
    with graphql(site) as ask:
        return ask(TABLE, key={"path": key.split("/")})


def latest(events):
    return {e["label"]: e.get("intValue", e.get("path")) for e in events[0]["metadataEntries"]}


def columns(entries):
    return [column["name"] for entry in entries if "schema" in entry for column in entry["schema"]["columns"]]


def count(site, rows):
    return site.sql(f"SELECT count(*) FROM {rows}")[0][0]


def test_a_table_shows_its_description_columns_path_and_total(demo):
    for key, view in [
        ("city/database", "buildings"),
        ("city/features", "building_features"),
        ("measurements/table", "measurements"),
        ("measurements/meters", "meters"),
        ("measurements/usage", "usage_hourly"),
        ("site/meter_links", "meter_links"),
        ("bim/archive", "elements"),
    ]:
        node = table(demo, key)
        events = node["assetMaterializations"]
        declared, found = (columns(owner["metadataEntries"]) for owner in (node, events[0]))
        assert found == [column[0] for column in demo.sql(f"DESCRIBE {view}")]
        assert declared and declared == found[: len(declared)]
        metadata = latest(events)
        assert node["description"] and (demo.data / metadata["path"]).exists()
        assert metadata["dagster/row_count"] == count(demo, view)
    own = count(demo, "elements WHERE group_name = 'pump-station'")
    assert metadata["dagster/partition_row_count"] == own < metadata["dagster/row_count"]


def test_a_change_to_one_group_leaves_the_others_synced(demo):
    pump_house().write(demo.data / "inbox/annex/house.ifc")
    min((demo.data / "inbox/pump-station").glob("*.ifc")).unlink()
    assert demo.sync()["publish", "pump-station"] is None
    assert shown(demo, "publish")["publish", "office"] == {"synced"}
    assert_marks_agree_with_status(demo)


def test_a_withdrawn_group_is_no_longer_materialised_nor_counted(demo):
    assert main(["--data", str(demo.data), "withdraw", "bim", "office", "--yes"]) == 0
    assert [key for key in shown(demo, "bim", "publish") if "office" in key] == []
    observed = latest(table(demo, "bim/archive")["assetObservations"])
    assert observed["dagster/row_count"] == count(demo, "elements")
    assert len(tick_and_run(demo, "bim").run_requests) == 1
    assert latest(table(demo, "bim/archive")["assetMaterializations"]).items() >= observed.items()
    assert not any(demo.sync().values())
    assert_marks_agree_with_status(demo)


def test_the_partition_of_a_broken_group_goes_with_its_folder_or_its_last_model(demo):
    broken = [demo.write(f"inbox/{name}/model.ifc", "not a model") for name in ("deleted", "emptied")]
    assert all(demo.sync("bim").values())
    assert shown(demo, "bim")["bim", "deleted"] == {"failed"}
    shutil.rmtree(broken[0].parent)
    assert not tick_and_run(demo, "bim").run_requests
    assert ("bim", "deleted") not in shown(demo, "bim")
    broken[1].unlink()
    assert demo.sync("bim") == {}
    assert set(shown(demo, "bim")) == {("bim", "annex"), ("bim", "pump-station")}
