"""A group whose folder is renamed."""

import shutil
from contextlib import closing

import pytest

from hss_assets.bim.moves import Moves
from hss_assets.errors import OutageError
from hss_assets.publish.catalogue import Catalogue
from hss_assets.publish.items import Datasource, Publication
from hss_assets_tests.bim.ifc_files import box_model
from hss_assets_tests.publish.archives import entries
from hss_assets_tests.support import needs

# The first three numbers went to elements that have since been removed.
NUMBERS = [4, 5, 6, 7]


@pytest.fixture
def north(site):
    for text in (box_model(3, seed="X", height=5), box_model(4)):
        site.write("inbox/north/a.ifc", text)
        sync(site)
    assert shown(site) == {"north": NUMBERS}


def sync(site, *flows):
    assert not any(site.sync("bim", *flows).values())


def rename(site, old, new):
    (site.data / "inbox" / old).rename(site.data / "inbox" / new)


def shown(site):
    groups = dict(
        site.sql("SELECT group_name, list(feature_id ORDER BY feature_id) FROM elements GROUP BY 1")
    )
    assert {file.stem for file in site.data.glob("outbox/*.zip")} == groups.keys()
    return groups


@pytest.mark.usefixtures("north")
def test_a_renamed_group_moves_with_its_numbers_and_its_publication(site):
    sync(site, "publish")
    with closing(Catalogue(site.settings)) as catalogue, catalogue.edit() as edit:
        [entry] = edit.all(Publication)
        edit.change(entry, entry.item.model_copy(update={"roles": ("board",)}))

    for old, new in (("north", "Nord 1"), ("Nord 1", "north")):
        rename(site, old, new)
        sync(site, "publish")
        assert shown(site) == {new: NUMBERS}
        [publication], [source] = entries(site, Publication), entries(site, Datasource)
        assert (publication.id, publication.item.title, publication.item.roles) == (entry.id, new, ("board",))
        assert (source.item.title, publication.item.datasource_ids) == (new, (source.id,))
        assert site.sync("bim", "publish") == {}


@pytest.mark.usefixtures("north")
@pytest.mark.parametrize(("walls", "numbers"), [(5, [*NUMBERS, 8]), (3, NUMBERS[:3])])
def test_a_group_may_be_renamed_and_edited_at_once(site, walls, numbers):
    rename(site, "north", "south")
    site.write("inbox/south/a.ifc", box_model(walls))
    sync(site)
    assert shown(site) == {"south": numbers}


@pytest.mark.usefixtures("north")
def test_a_move_that_fails_half_way_is_finished_later(site, monkeypatch):
    def fail(*_):
        raise OutageError("The server is away.")

    rename(site, "north", "south")
    shutil.rmtree(site.settings.derived)
    with monkeypatch.context() as patch:
        patch.setattr(Moves, "retire", fail)
        assert any(site.sync("bim").values())
    sync(site)
    assert shown(site) == {"south": NUMBERS}


@pytest.mark.usefixtures("north")
@pytest.mark.long
def test_a_copy_is_no_move_and_is_told_once_its_original_has_gone(site):
    def warnings():
        sync(site)
        assert site.sync("bim") == {}
        return "".join(site.status("bim")["bim", "south"].last.warnings)

    shutil.copytree(site.data / "inbox/north", site.data / "inbox/south")
    assert warnings() == ""
    shutil.rmtree(site.data / "inbox/north")
    assert "hss withdraw bim north" in warnings()
    assert shown(site) == {"north": NUMBERS, "south": [1, 2, 3, 4]}
    assert site.hss("withdraw", "bim", "north", "--yes").returncode == 0
    assert warnings() == ""


@pytest.mark.long
def test_a_group_may_be_renamed_and_lose_its_larger_file(site):
    site.write("inbox/north/a.ifc", box_model(6, seed="A", height=9))
    site.write("inbox/north/b.ifc", box_model(3, seed="B"))
    sync(site)
    rename(site, "north", "south")
    (site.data / "inbox/south/a.ifc").unlink()
    sync(site)
    assert shown(site) == {"south": [7, 8, 9]}


@pytest.mark.long
def test_a_group_may_be_renamed_and_get_a_real_revision_with_new_global_ids(site):
    old = site.write("inbox/north/A.ifc", needs.shared("data/twin/KIT-EDC_A.ifc"))
    sync(site)
    old.unlink()
    rename(site, "north", "south")
    site.write("inbox/south/B.ifc", needs.shared("data/twin/KIT-EDC_B.ifc"))
    shutil.rmtree(site.settings.derived / "bim")
    sync(site)
    # 240 of the 264 are the same elements, and keep their numbers.
    assert shown(site)["south"][240:] == list(range(265, 289))


def test_the_same_design_in_another_place_is_no_move(site):
    site.write("inbox/north/a.ifc", box_model(12, seed="N"))
    sync(site)
    shutil.rmtree(site.data / "inbox/north")
    site.write("inbox/south/a.ifc", box_model(12, seed="S").replace("5.130000", "5.130300"))
    sync(site)
    assert shown(site).keys() == {"north", "south"}


def test_another_building_with_the_same_surroundings_is_no_move(site):
    for name, seed in (("north", "N"), ("south", "S")):
        shutil.rmtree(site.data / "inbox", ignore_errors=True)
        site.write(f"inbox/{name}/surroundings.ifc", box_model(6))
        site.write(f"inbox/{name}/{name}.ifc", box_model(2, seed=seed, height=9))
        sync(site)
    assert shown(site).keys() == {"north", "south"}
