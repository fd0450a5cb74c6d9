from hss_assets.demo.site import add_demo, write_demo
from hss_assets_tests.support.needs import ROOT


def test_the_checkouts_data_folder_holds_what_the_demo_writes(tmp_path):
    write_demo(tmp_path)
    files = [file.relative_to(tmp_path) for file in tmp_path.rglob("*") if file.is_file()]
    assert len(files) >= 3
    assert [f for f in files if (tmp_path / f).read_bytes() != (ROOT / "data" / f).read_bytes()] == []


def test_a_users_file_of_the_same_name_stays(site):
    mine = site.write("inbox/office/office.ifc", "mine")
    add_demo(site.data)
    assert mine.read_text() == "mine"
    assert (site.data / "inbox/pump-station/plant.ifc").exists()
