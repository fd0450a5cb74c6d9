"""An old revision left beside the new one."""

import re

import pytest

from hss_assets_tests.bim.archives import converted
from hss_assets_tests.bim.exports import HOUSE, exported, of_class
from hss_assets_tests.bim.ifc_files import Ifc, box_model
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


@pytest.mark.long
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


@pytest.mark.long
def test_the_real_disciplines_of_one_house_are_no_revisions(site):
    for name in ("buildingSMART-Anwenderhandbuch_AC13-V8.ifc", "Heizung_080729.Ifc", "Elektro_080729.Ifc"):
        site.write(f"inbox/hall/{name}", needs.shared(f"data/twin/{name}"))
    assert site.sync("bim") == {GROUP: None}


def repeated(site, tmp_path, *texts):
    for number, text in enumerate(texts):
        site.write(f"g/{number}.ifc", text)
    return list(
        map(int, re.findall(r"holds (\d+) of the same", converted(site.data / "g", tmp_path).warnings))
    )


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ({"shift": (0, 0, 0.05)}, [82]),
        ({"shift": (2.013, -1.5, 0.4)}, [82]),
        ({"keep": lambda element: not of_class("IfcMember", "IfcRailing")(element)}, [39]),
        ({"keep": of_class("IfcWall", "IfcSlab", "IfcBeam")}, []),
        ({"shift": (11.7, 0, 0)}, []),
        ({"site": ((49, 6, 3, 0), (8, 26, 11, 0))}, []),
    ],
    ids=["raised", "moved", "grown", "its structure", "the next of a terrace", "the same design nearby"],
)
def test_a_real_house_that_is_exported_again(site, tmp_path, change, counts):
    """It has 83 elements, of which one is its terrain."""
    house = needs.shared(f"data/{HOUSE}")
    assert repeated(site, tmp_path, house, exported(HOUSE, **change)) == counts


@pytest.mark.parametrize(("at", "counts"), [((0, 0.1, 0), []), ((0, 0, 3), []), ((0.3, 0, 0), [12])])
def test_pipes_that_run_beside_or_above_others_are_no_revision(site, tmp_path, at, counts):
    def pipes(seed, at):
        ifc = Ifc(seed=seed)
        for number in range(12):
            pipe = ifc.box((2 + number, 0.05, 0.05), (0, number, 0))
            ifc.element([pipe], "FlowSegment", placement=ifc.placement(at))
        return ifc.text()

    assert repeated(site, tmp_path, pipes("A", (0, 0, 0)), pipes("B", at)) == counts


def test_one_conversion_refuses_what_would_hold_a_group(site):
    site.write("g/a.ifc", box_model(4))
    site.write("g/b.ifc", box_model(5))
    command = ("convert", site.data / "g", "-o", site.data / "g.zip")
    result = site.hss(*command)
    assert (result.returncode, (site.data / "g.zip").exists()) == (1, False)
    assert "a.ifc and b.ifc hold 4" in result.stderr
    assert site.hss(*command, "--accept").returncode == 0
