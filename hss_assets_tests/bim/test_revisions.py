"""An old revision left beside the new one."""

import re

import pytest

from hss_assets_tests.bim.archives import converted
from hss_assets_tests.bim.ifc_files import box_model
from hss_assets_tests.support import needs

GROUP = ("bim", "hall")
COUNTS = "SELECT source_file, count(*) FROM elements GROUP BY 1 ORDER BY 1"


def test_a_real_revision_with_new_global_ids_is_held_until_the_old_one_goes(site):
    old = site.write("inbox/hall/KIT-EDC_A.ifc", needs.shared("data/twin/KIT-EDC_A.ifc"))
    assert site.sync("bim") == {GROUP: None}
    kept = [site.data / "outbox/hall.zip", *site.data.glob("var/kept/bim/*/*")]
    before = [file.read_bytes() for file in kept]

    site.write("inbox/hall/KIT-EDC_B.ifc", needs.shared("data/twin/KIT-EDC_B.ifc"))
    [error] = site.sync("bim").values()
    assert site.status("bim")[GROUP].state == "held"
    # 240 of the 264 keep their class and their box to the centimetre.
    assert int(re.match(r"KIT-EDC_A.ifc and KIT-EDC_B.ifc hold (\d+) ", error)[1]) == pytest.approx(
        240, abs=10
    )
    assert [file.read_bytes() for file in kept] == before
    assert site.sql(COUNTS) == [("KIT-EDC_A.ifc", 264)]

    old.unlink()
    assert site.sync("bim") == {GROUP: None}
    assert site.sql(COUNTS) == [("KIT-EDC_B.ifc", 264)]


def test_two_files_that_are_accepted_stay_so_under_any_names(site):
    site.write("inbox/hall/a.ifc", box_model(2))
    site.write("inbox/hall/b.ifc", box_model(3, height=4))
    assert "a.ifc and b.ifc hold 2 of the same elements" in site.sync("bim")[GROUP]
    assert not (site.data / "outbox/hall.zip").exists()

    assert site.hss("accept", *GROUP, "--yes").returncode == 0
    assert site.sql(COUNTS) == [("a.ifc", 2), ("b.ifc", 3)]

    (site.data / "inbox/hall/a.ifc").rename(site.data / "inbox/hall/c.ifc")
    (site.data / "inbox/hall").rename(site.data / "inbox/depot")
    assert site.sync("bim") == {("bim", "depot"): None}
    assert site.sql(COUNTS) == [("b.ifc", 3), ("c.ifc", 2)]


@pytest.mark.parametrize(("eastings", "is_revision"), [("5.130000", True), ("5.131000", False)])
def test_one_design_is_a_revision_only_in_the_same_place(site, tmp_path, eastings, is_revision):
    site.write("g/a.ifc", box_model(6, seed="A"))
    site.write("g/b.ifc", box_model(7, seed="B").replace("5.130000", eastings))
    assert ("holds 6 of the same elements" in converted(site.data / "g", tmp_path).warnings) == is_revision


def test_the_real_disciplines_of_one_house_are_no_revisions(site):
    for name in ("buildingSMART-Anwenderhandbuch_AC13-V8.ifc", "Heizung_080729.Ifc", "Elektro_080729.Ifc"):
        site.write(f"inbox/hall/{name}", needs.shared(f"data/twin/{name}"))
    assert site.sync("bim") == {GROUP: None}
