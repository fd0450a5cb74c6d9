"""The flow through Dagster."""

import base64
import io
import shutil
import threading

import dagster as dg
import pytest
from PIL import Image

from hss_assets.bim import outputs
from hss_assets_tests.bim.archives import Archive
from hss_assets_tests.bim.ifc_files import Ifc, box_model

pytestmark = pytest.mark.usefixtures("history_on_disk")

ELEMENTS = "SELECT feature_id, global_id, name, class, storey, source_file FROM elements ORDER BY 1"


@pytest.fixture
def archive(site, tmp_path):
    return lambda: Archive(site.data / "outbox/north.zip", tmp_path)


def sync(site):
    assert site.sync("bim") == {("bim", "north"): None}


def latest(site, asset):
    """The metadata of an asset's last materialisation, and which of its checks failed, with their text."""
    with dg.DagsterInstance.from_config(str(site.settings.var / "dagster")) as instance:
        key = dg.AssetKey(["bim", asset])
        event = instance.get_latest_materialization_event(key)
        checks = instance.all_logs(event.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    results = [entry.dagster_event.event_specific_data for entry in checks]
    failed = {r.check_name: r.description for r in results if r.asset_key == key and not r.passed}
    return {name: entry.value for name, entry in event.asset_materialization.metadata.items()}, failed


def test_the_life_of_a_group(site, archive):
    site.write("inbox/north/a.ifc", box_model(2, seed="A"))
    site.write("inbox/north/b.ifc", box_model(6, seed="B"))
    sync(site)
    first, rows = archive(), site.sql(ELEMENTS)
    assert rows == first.sql(
        "SELECT FeatureID, GlobalId, Name, Class, Storey, SourceFile FROM features ORDER BY 1"
    )
    properties = site.sql("SELECT feature_id, pset, name, value FROM element_properties ORDER BY 1")
    assert properties == first.sql("SELECT FeatureID, pset, name, value FROM properties ORDER BY 1")
    assert properties[-1] == (8, "Data", "Number", "5")
    plan = base64.b64decode(latest(site, "tileset")[0]["plan"].split(",")[1])
    assert len(Image.open(io.BytesIO(plan)).getcolors()) > 3

    # One file changes: it alone is read and encoded again, and every element keeps its number.
    site.write("inbox/north/a.ifc", box_model(3, seed="A"))
    sync(site)
    assert latest(site, "inbox_group")[0]["models_read"] == latest(site, "tileset")[0]["models_encoded"] == 1
    assert site.sql(ELEMENTS)[:8] == rows
    assert (
        sorted(archive().tileset().features) == sorted(archive().features().FeatureID) == list(range(1, 10))
    )

    # A new timestamp converts nothing, and a README starts no run.
    written = (site.data / "outbox/north.zip").stat().st_mtime_ns
    (site.data / "inbox/north/a.ifc").touch()
    sync(site)
    assert (site.data / "outbox/north.zip").stat().st_mtime_ns == written
    site.write("inbox/north/README.md", "x")
    assert site.sync("bim") == {}

    # A new position reads nothing again.
    site.write("inbox/north/group.toml", "origin = { latitude = 10, longitude = 20 }")
    sync(site)
    assert latest(site, "inbox_group")[0]["models_read"] == 0
    assert archive().features().total_bounds[:2] == pytest.approx((20, 10), abs=1e-7)

    # A bad file leaves all as it was.
    site.write("inbox/north/b.ifc", "oops")
    assert "b.ifc: is not an IFC file" in site.sync("bim")["bim", "north"]
    assert archive().manifest["elements"] == len(site.sql(ELEMENTS)) == 9

    # The larger file goes, which is told, even after all that can be rebuilt is lost.
    (site.data / "inbox/north/b.ifc").unlink()
    sync(site)
    assert "shrank from 9 elements to 3" in latest(site, "archive")[1]["shrinkage"]
    shutil.rmtree(site.settings.derived)
    (site.data / "outbox/north.zip").unlink()
    sync(site)
    assert "shrank from 9 elements to 3" in archive().warnings
    assert [row[0] for row in site.sql(ELEMENTS)] == sorted(archive().tileset().features) == [1, 2, 9]


def test_groups_fail_and_are_withdrawn_alone(site, tmp_path):
    site.write("hss.toml", f"[bim]\ninbox = 'in'\noutbox = '{tmp_path}/out'\n[geo]\ngeoid_grid = 'none'")
    site.write("in/north/a.ifc", box_model())
    site.write("in/it's 100%/a.ifc", box_model())
    site.write("in/broken/a.ifc", "")
    site.write("in/notes/README.md", "x")
    errors = site.sync("bim")
    assert {name: bool(error) for (_, name), error in errors.items()} == {
        "north": False,
        "it's 100%": False,
        "broken": True,
    }
    assert list(latest(site, "tileset")[1]) == ["heights"]

    result = site.hss("withdraw", "bim", "north", "--yes")
    assert result.returncode == 0, result.stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["it's 100%.zip"]
    assert site.sql("SELECT group_name FROM elements") == [("it's 100%",)]
    assert "nothing to withdraw" in site.hss("withdraw", "bim", "north", "--yes").stderr


def test_a_model_at_an_impossible_height_is_held(site):
    site.write("inbox/north/a.ifc", box_model().replace("2.500000000000000E+02", "250000."))
    assert "stands at a height of 250,002 m" in site.sync("bim")["bim", "north"]
    assert not (site.data / "outbox/north.zip").exists()
    site.write("inbox/north/a.ifc", box_model())
    sync(site)


def test_a_group_of_zones_alone_has_its_rows(site):
    ifc = Ifc()
    ifc.element([ifc.box()], "SpatialZone")
    site.write("inbox/north/a.ifc", ifc.text())
    assert not any(site.sync("bim", "publish").values())
    assert site.sql("SELECT feature_id, class, footprint FROM elements") == [(1, "IfcSpatialZone", None)]


def test_an_inbox_of_empty_folders_is_an_outage(site):
    files = [site.write(f"inbox/{name}/a.ifc", box_model(seed=name[0])) for name in ("north", "south")]
    assert not any(site.sync("bim").values())
    files[0].unlink()
    assert site.sync("bim") == {}
    files[1].unlink()
    assert "is empty" in site.sync("bim")["bim", None]
    assert len(site.sql(ELEMENTS)) == 2
    site.write("inbox/.keep", "")
    assert site.sync("bim") == {}


def test_a_point_cloud_that_arrives_later_is_told(site):
    site.write("inbox/north/a.ifc", box_model())
    sync(site)
    site.write("inbox/north/scan.e57", "x")
    sync(site)
    assert "scan.e57: is a point cloud" in latest(site, "inbox_group")[1]["formats"]


@pytest.mark.parametrize("setting", ["bim.inbox", "publish.inbox", "measurements.folder"])
@pytest.mark.parametrize(
    ("value", "told"),
    [("s3://me:secret@models/in", "not the address s3://models/in"), ("typo", "There is no folder at")],
)
def test_an_inbox_setting_that_names_nothing_fails_on_a_new_site(site, setting, value, told):
    flow, key = setting.split(".")
    site.write("hss.toml", f"[{flow}]\n{key} = '{value}'")
    errors = set(site.sync(flow).values())
    assert any(told in error and setting in error for error in errors)
    assert not any("secret" in error for error in errors)


def test_a_model_whose_cached_summary_is_damaged_is_read_again(site):
    site.write("inbox/hall/a.ifc", box_model(2))
    site.sync("bim")
    next(site.data.glob("var/derived/bim/*/models/*/summary.json")).write_text("")
    (site.data / "outbox/hall.zip").unlink()
    assert site.sync("bim") == {("bim", "hall"): None}


def test_the_tiles_and_the_geopackage_are_made_side_by_side(site, monkeypatch):
    both_begun = threading.Barrier(2, timeout=60)

    def once_both_have_begun(build):
        def waiting(group):
            both_begun.wait()
            return build(group)

        return waiting

    for name in ("build_tileset", "build_geopackage"):
        monkeypatch.setattr(outputs, name, once_both_have_begun(getattr(outputs, name)))
    site.write("inbox/hall/a.ifc", box_model())
    assert site.sync("bim") == {("bim", "hall"): None}
