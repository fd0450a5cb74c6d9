"""Revisions, rollbacks and what is kept of them."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pytest

from hss_assets.bim.revisions.retention import drop_old_files
from hss_assets.storage.hashes import file_sha256
from hss_assets_tests.deliveries.files import GROUP, deliver, ids, numbers, states, wall_id, walls, zipped
from hss_assets_tests.site.places import readings

KILLED_AT = """
import os, pkgutil, signal, sys
from hss_assets.cli.main import main

owner, name = sys.argv[1].rsplit(".", 1)
setattr(pkgutil.resolve_name(owner), name, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
main(sys.argv[2:])
"""


def test_a_rollback_holds_until_the_inbox_changes_and_a_back_up_restores_it_all(site, hss, tmp_path):
    first, second = walls(0, 2, 4), walls(0, None, 4.5, 8, rating="F30")
    deliver(site, first)
    before = numbers(site)
    # The same bytes with a new time are no revision.
    deliver(site, first)
    deliver(site, second)
    assert "is truncated" in deliver(site, second[:-40])
    assert states(site) == [("built", False), ("built", True), ("failed", False)]
    assert "never published" in hss("rollback", "hall", 3, "--yes")[1]
    assert "no revision 9" in hss("diff", "hall", 9)[1]
    printed = hss("diff", "hall", 1, 2)[1]
    assert "Pset_WallCommon.FireRating: F90 -> F30" in printed
    assert "Moved 0.500 m".lower() in printed
    assert "1 added, 1 removed, 2 changed" in printed

    file = site.data / "inbox/hall/model.ifc"
    untouched = file.stat()
    assert hss("rollback", "hall", 1, "--yes")[0] == 0
    assert (numbers(site), file.stat().st_ctime_ns) == (before, untouched.st_ctime_ns)
    file.touch()
    assert site.sync("bim") == {GROUP: None}
    assert (numbers(site), site.status("bim")[GROUP].state) == (before, "fresh")

    queries = ["FROM revisions", "FROM element_changes ORDER BY ALL", "FROM elements ORDER BY ALL"]
    whole = [site.sql(f"SELECT COLUMNS(*)::VARCHAR FROM ({query})") for query in queries]
    assert hss("backup", tmp_path / "copy")[0] == 0
    shutil.rmtree(site.data / "var")
    shutil.rmtree(site.data / "outbox")
    shutil.copytree(tmp_path / "copy", site.data / "var/kept")
    assert site.sync("bim") == {GROUP: None}
    assert [site.sql(f"SELECT COLUMNS(*)::VARCHAR FROM ({query})") for query in queries] == whole

    deliver(site, second)
    rows = json.loads(hss("revisions", "hall", "--format", "json")[1])
    assert [(row["compared_with"], row["is_published"]) for row in rows[3:]] == [(1, True)]
    assert numbers(site)[wall_id("a", 3)] == 4
    # Each content once, and smaller than it came.
    [kept] = site.data.glob(f"var/kept/revisions/contents/{file_sha256(file)}*")
    assert kept.stat().st_size < len(second) / 2


def test_a_rollback_outlasts_a_change_that_was_waiting_when_it_was_made(site, hss):
    deliver(site, walls(0))
    deliver(site, walls(0, 2))
    site.write("inbox/hall/model.ifc", walls(0, 2, 4))
    assert hss("rollback", "hall", 1, "--yes")[0] == 0
    assert states(site) == [("built", True), ("built", False), ("received", False)]
    assert hss("rollback", "hall", 3, "--yes")[0] == 0
    assert len(numbers(site)) == 3


@pytest.mark.long
def test_kill_9_during_a_rollback_leaves_the_old_state_or_the_new(site):
    deliver(site, walls(0))
    deliver(site, walls(0, 2))
    for place, count in (("os.replace", 2), ("hss_assets.bim.element_table.store_rows", 1)):
        command = [sys.executable, "-c", KILLED_AT, place, "rollback", "hall", "1", "--yes"]
        assert subprocess.run(command, env=site.environment, check=False).returncode == -signal.SIGKILL
        assert len(numbers(site)) == 2
        assert not any(site.sync("bim").values())
        assert len(numbers(site)) == count
        assert site.sql("SELECT revision FROM revisions WHERE is_published") == [(count,)]


def test_the_last_good_revision_comes_back_from_what_is_kept_while_the_latest_is_held(site):
    site.write("inbox/hall/client.ids", ids())
    deliver(site, walls(0, 2))
    before = numbers(site)
    assert "fire rating" in deliver(site, walls(0, 2, 4, rating=None))
    shutil.rmtree(site.data / "var/derived")
    (site.data / "outbox/hall.zip").unlink()
    assert "fire rating" in site.sync("bim")[GROUP]
    assert (numbers(site), site.status("bim")[GROUP].state) == (before, "held")
    assert (site.data / "outbox/hall.zip").exists()


@pytest.mark.long
def test_new_global_ids_keep_their_numbers_meters_and_history_through_a_rename(site, hss):
    site.write("measurements/m/r.csv", readings(("m", "2024-01-01T00", 1, f"element:{wall_id('a', 2)}")))
    deliver(site, walls(0, 2, 4))
    deliver(site, walls(4, 2, 0, seed="b"))
    (site.data / "inbox/hall").rename(site.data / "inbox/depot")
    site.write("inbox/depot/model.ifc", walls(4, 2, 0, seed="b"))
    site.sync("bim")
    site.write("inbox/depot/model.ifc", walls(2, 4, 9, seed="c"))
    assert not any(site.sync("bim", "measurements", "site").values())
    assert numbers(site) == {wall_id("c", 0): 2, wall_id("c", 1): 3, wall_id("c", 2): 4}
    assert site.sql("SELECT target_id, feature_id FROM meter_links") == [(wall_id("c", 1), 3)]
    assert site.sql("SELECT group_name, revision FROM revisions") == [("depot", n) for n in (1, 2, 3)]
    # The wall at 0 m returns, under a GlobalId that it once had.
    site.write("inbox/depot/model.ifc", walls(4, 2, 0, seed="b"))
    site.sync("bim")
    assert numbers(site) == {wall_id("b", n): 3 - n for n in range(3)}


def test_old_files_are_dropped_only_when_asked_and_never_the_published_ones(site, hss):
    for count in (1, 2, 3):
        deliver(site, walls(*range(0, 2 * count, 2)))
    hss("rollback", "hall", 1, "--yes")
    assert drop_old_files(site.settings, 1, time.time()) == 0
    assert drop_old_files(site.settings, 1, time.time() + 2 * 86400) == 1
    assert "were dropped" in hss("rollback", "hall", 2, "--yes")[1]
    assert "1 added" in hss("diff", "hall", 2, 3)[1]


def test_a_zip_is_read_as_its_files_within_limits(site):
    members = {"a.ifc": walls(0), "sub/b.IFC": walls(5, seed="b"), "group.toml": "rotation_deg = 'x'"}
    assert deliver(site, zipped(members | {"__MACOSX/._a.ifc": "x"}), "week 1.zip") is None
    files = site.sql("SELECT source_file FROM elements ORDER BY 1")
    assert files == [("week 1.zip/a.ifc",), ("week 1.zip/sub/b.IFC",)]
    assert "week 1.zip/group.toml: is not used" in site.status("bim")[GROUP].last.warnings[0]
    assert "leaves the archive's folder" in deliver(site, zipped({"../a.ifc": walls(0)}), "week 1.zip")
    assert "week 1.zip is damaged" in deliver(site, zipped(members)[:-30], "week 1.zip")
    site.variables["HSS_BIM_MAX_FILES"] = "2"
    assert "holds 3 files" in deliver(site, zipped(members), "week 1.zip")
    assert site.sql("SELECT source_file FROM elements ORDER BY 1") == files


@pytest.mark.long
def test_only_a_change_of_what_is_built_ends_a_rollback_and_nothing_revives_it(site, hss):
    deliver(site, walls(0))
    deliver(site, walls(0, 2))
    site.write("site.ids", "<ids")
    assert hss("rollback", "hall", 1, "--yes")[0] == 0
    (site.data / "site.ids").unlink()
    for name in ("issues.bcf", "Register.XLSX", "doors.csv", "model.rvt"):
        site.write(f"inbox/hall/{name}", "x")
    assert deliver(site, ids(), "client.ids") is None
    assert len(numbers(site)) == 1

    assert hss("rollback", "hall", 1, "--yes")[0] == 0
    deliver(site, walls(9, seed="b"), "annex.ifc")
    assert len(numbers(site)) == 3
    (site.data / "inbox/hall/annex.ifc").unlink()
    site.sync("bim")
    hss("accept", *GROUP, "--yes")
    assert set(numbers(site)) == {wall_id("a", 0), wall_id("a", 1)}


def test_a_rollback_outlasts_a_rename_and_its_end_puts_the_gate_back(site, hss):
    deliver(site, walls(0, 2, 4))
    deliver(site, walls(0, 2, 4, 6))
    hss("rollback", "hall", 1, "--yes")
    (site.data / "inbox/hall").rename(site.data / "inbox/depot")
    assert not any(site.sync("bim").values())
    assert site.sql("SELECT group_name, count(*) FROM elements GROUP BY ALL") == [("depot", 3)]
    assert hss("rollback", "depot", 2, "--yes")[0] == 0
    site.write("site.ids", ids("<simpleValue>F30</simpleValue>"))
    assert "4 elements fail" in site.sync("bim")["bim", "depot"]
