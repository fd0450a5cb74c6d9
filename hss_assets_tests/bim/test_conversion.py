"""A group from its folder to its archive, without Dagster."""

import hashlib
import os
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from hss_assets.bim import formats, model_cache
from hss_assets.bim.archive import build_archive, record_size
from hss_assets.bim.geopackage import build_geopackage
from hss_assets.bim.group import Workspace, prepare_group
from hss_assets.bim.settings import Options
from hss_assets.bim.tileset import build_tileset
from hss_assets.errors import InputError
from hss_assets.reconcile.listing import list_folder
from hss_assets.settings import load_settings
from hss_assets_tests.bim.archives import Archive, converted
from hss_assets_tests.bim.ifc_files import Ifc, box_model
from hss_assets_tests.bim.measures import box
from hss_assets_tests.geo.formulas import east_north_up, from_utm
from hss_assets_tests.support import needs


def test_the_command_converts_a_folder(site, tmp_path):
    site.variables["HSS_GEO_GEOID_GRID"] = str(needs.file("/usr/share/proj/egm96_15.gtx"))
    cube = Ifc()
    cube.element(
        [cube.box((0.01,) * 3)], name="Cube", placement=cube.placement((500_000.123, 5_399_665.321, 250))
    )
    with zipfile.ZipFile(site.write("g/sub/Cube.IfcZip", ""), "w") as packed:
        packed.writestr("cube.ifc", cube.text())
    site.write("g/Directory.PRJ", "\ufeffEPSG:25832\r\n")
    for other in ("README.txt", "Thumbs.db", "old.RVT"):
        site.write(f"g/{other}", "x")

    result = site.hss("convert", site.data / "g", "-o", tmp_path / "new/Bâtiment 1.zip")

    assert result.returncode == 0, result.stderr
    assert "1 element," in result.stdout
    assert "warning: old.RVT: is a Revit file" in result.stderr
    archive = Archive(tmp_path / "new/Bâtiment 1.zip", tmp_path)
    inputs = {entry["path"]: entry["sha256"] for entry in archive.manifest["inputs"]}
    assert inputs.keys() == {"Directory.PRJ", "old.RVT", "sub/Cube.IfcZip"}
    assert inputs["old.RVT"] == hashlib.sha256(b"x").hexdigest()
    # EGM96 lies 48.65 m above the ellipsoid here, at 9 E, 48.75 N.
    low, high = box(
        east_north_up(archive.tileset().corners(), *from_utm(32, 500_000.123, 5_399_665.321), 298.65)
    )
    assert (low[:2], low[2]) == (pytest.approx((0, 0), abs=0.001), pytest.approx(0, abs=0.02))
    assert high - low == pytest.approx([0.01] * 3, abs=0.001)
    assert archive.sql("SELECT FeatureID, Name, SourceFile FROM features") == [(1, "Cube", "sub/Cube.IfcZip")]


def test_warnings_reach_the_manifest(site, tmp_path):
    site.write("g/house.ifc", box_model(4))
    site.write("g/house_v2.ifc", box_model(5))
    site.write("g/nothing.ifc", box_model(0))
    site.write("g/sub/directory.prj", "EPSG:25832")
    site.write("g/group.toml.txt", "height_offset_m = 1")
    warnings = "\n".join(converted(site.data / "g", tmp_path).manifest["warnings"])
    assert "house_v2.ifc: holds 4 of the same elements as house.ifc" in warnings
    assert "nothing.ifc: has nothing to draw" in warnings
    assert "sub/directory.prj: is not used" in warnings
    assert "group.toml.txt: is not used: only group.toml" in warnings
    assert "No geoid grid" in warnings


def test_every_file_that_is_not_read_is_named_with_the_reason(site, tmp_path):
    site.write("g/house.ifc", box_model())
    reasons = {
        "scans/hall.LAZ": "is a point cloud",
        "hall.e57": "is a point cloud",
        "old.7z": "is a 7Z file, which hss cannot read. Unpack it",
        "orphan.bin": "is not read: no model refers to it",
        "model.unheard-of": "is not read",
        "export": "is not read",
        "cloud.txt": "is a point cloud",
        "ortho.tif": "is not read",
    }
    for name in (*reasons, "README", "plan.pdf", "photo.jpg", os.fsdecode(b"K\xfcche.las")):
        site.write(f"g/{name}", "X;Y;Z\n" + "513000.25;5403000.5;-2.5;255\n" * 500)
    site.write("g/notes.txt", "Handed over on\n1 2 2026\nby the architect")
    archive = converted(site.data / "g", tmp_path)
    assert all(f"{name}: {reason}" in archive.warnings for name, reason in reasons.items())
    assert "che.las: is a point cloud" in archive.warnings
    assert len(archive.warnings.splitlines()) == len(reasons) + 1
    assert archive.manifest["ignored"] == ["README", "notes.txt", "photo.jpg", "plan.pdf"]


def test_a_made_up_place_is_marked_as_such(site, tmp_path):
    def marks():
        archive = converted(site.data / "g", tmp_path)
        extras, [model] = archive.tileset().json["asset"]["extras"], archive.manifest["models"]
        assert len(archive.features()) == 1
        return archive.manifest.get("position"), extras.get("position"), model["latitude"]

    ifc = Ifc()
    ifc.element([ifc.box()])
    site.write("g/a.ifc", ifc.text())
    assert marks() == ("unknown", "unknown", pytest.approx(0, abs=1e-4))
    site.write("g/group.toml", "origin = { latitude = 48, longitude = 9 }")
    assert marks() == (None, None, pytest.approx(48))


def test_replacing_a_model_by_way_of_a_revision_changes_no_number_and_is_no_loss(site, tmp_path):
    options = Options.of(load_settings(tmp_path, {"HSS_GEO_GEOID_GRID": "none"}))

    def build():
        listing = list_folder(site.data / "g", formats.matters)
        hashes = {entry.path: entry.path for entry in listing.entries}
        workspace = Workspace(tmp_path / "kept", tmp_path / "cache", Path(tempfile.mkdtemp(dir=tmp_path)))
        group = prepare_group("g", listing, hashes, options, workspace)
        archive = build_archive(group, build_tileset(group), build_geopackage(group), tmp_path / "g.zip")
        record_size(group)
        return group.members[-1].feature_ids.tolist(), {notice.topic for notice in archive.notices}

    original = site.write("g/house.ifc", box_model(2))
    assert build() == ([1, 2], {"heights"})
    site.write("g/house_v2.ifc", box_model(3))
    assert build() == ([3, 4, 5], {"heights", "duplicates"})
    original.unlink()
    assert build() == ([1, 2, 5], {"heights"})


def test_one_error_names_every_bad_file_and_the_last_archive_stays(site, tmp_path):
    (tmp_path / "out.zip").write_bytes(b"the last archive")
    site.write("g/good.ifc", box_model())
    site.write("g/cut.ifc", box_model()[:700])
    site.write("g/sub/empty.IFC", "")
    with pytest.raises(InputError, match=r"cut\.ifc: is truncated.*\nsub/empty\.IFC: is empty"):
        converted(site.data / "g", tmp_path)
    assert (tmp_path / "out.zip").read_bytes() == b"the last archive"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.rvt": "x"}, r"a\.rvt: is a Revit file"),
        ({"a.las": "x"}, r"a\.las: is a point cloud"),
        ({"a.txt": "x"}, "holds no model"),
        ({"a.ifc": box_model(), "directory.prj": "PROJCS[oops"}, r"directory\.prj cannot be read"),
        ({"a.ifc": box_model(0)}, r"a\.ifc: has nothing to draw"),
        ({os.fsdecode(b"K\xfcche.ifc"): box_model()}, "not UTF-8"),
    ],
)
def test_groups_that_cannot_be_converted(site, tmp_path, files, message):
    for name, content in files.items():
        site.write(f"g/{name}", content)
    with pytest.raises(InputError, match=message):
        converted(site.data / "g", tmp_path)


def crash(path, folder):
    os.abort()


def test_ifcopenshell_reads_a_file_that_crashes_ifclite(site, tmp_path, monkeypatch):
    monkeypatch.setitem(formats.FORMATS, ".ifc", replace(formats.FORMATS[".ifc"], reader=f"{__name__}:crash"))
    [model] = converted(site.write("a.ifc", box_model(2)), tmp_path).manifest["models"]
    assert (model["elements"], model["extent_m"]) == (2, [3, 1, 3])


def hang(path, folder):
    while True:
        pass


@pytest.mark.parametrize(("reader", "told"), [("crash", "crashed"), ("hang", "hung")])
def test_a_kernel_fault_takes_down_only_the_conversion(site, tmp_path, monkeypatch, reader, told):
    monkeypatch.setitem(formats.FORMATS, ".ifc", formats.Format(f"{__name__}:{reader}", recipe=1))
    monkeypatch.setattr(model_cache, "CPU_SECONDS_AT_LEAST", 2 if reader == "hang" else 60)
    with pytest.raises(InputError, match=rf"a\.ifc: {told} the geometry kernel"):
        converted(site.write("a.ifc", box_model()), tmp_path)
