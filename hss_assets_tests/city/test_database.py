import itertools
import os
import shutil
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hss_assets.city.database import commit
from hss_assets.city.database.commit import Counts
from hss_assets.city.database.importing import parse_dataset
from hss_assets.city.readers.parse_file import parse_file
from hss_assets.errors import InputError, OutageError
from hss_assets.reconcile.attempt import begin
from hss_assets.reconcile.survey import status_of
from hss_assets.reconcile.withdrawal import plan_withdrawal, withdraw
from hss_assets_tests.city.driving import City
from hss_assets_tests.city.files import block, building, document, gml, solid
from hss_assets_tests.support.site import Site


def houses(**heights):
    """Each letter stands in a place of its own."""
    return {name: block(x=20 * (ord(name[0]) - 65), height=height) for name, height in heights.items()}


def test_a_corrected_tile_is_one_commit_with_its_counts(city):
    city.put("t.gml", houses(A=3, B=3, C=3))
    city.put("other.gml", houses(X=3))
    before = city.update().snapshot.version
    city.put("t.gml", houses(A=3, B=4, D=3, E=3))
    imported = city.update()
    assert imported.counts == Counts(added=2, updated=1, removed=1, unchanged=1)
    assert (imported.snapshot.version, city.heights()) == (
        before + 1,
        {"A": 3, "B": 4, "D": 3, "E": 3, "X": 3},
    )
    assert city.readings["lod2/germany/a"].parsed_now == ["gml/t.gml"]


def test_a_new_timestamp_parses_and_commits_nothing(city):
    file = city.put("t.gml", houses(A=3))
    version = city.update().snapshot.version
    file.touch()
    assert (city.update().snapshot.version, city.readings["lod2/germany/a"].parsed_now) == (version, [])


def test_the_first_path_wins_and_another_copy_takes_over(city):
    city.put("z.jsonl", houses(A=5), dataset="b")
    city.update()
    city.put("t.gml", houses(A=3))
    assert (city.update().counts, city.heights()) == (Counts(updated=1), {"A": 3})
    city.put("t.gml", houses(B=3))
    assert city.update().counts == Counts(added=1, updated=1)
    assert city.site.sql("SELECT object_id, dataset_id, zmax FROM buildings ORDER BY 1") == [
        ("A", "b-lod2", 5),
        ("B", "a-lod2", 3),
    ]


def test_one_id_in_two_levels_is_two_rows(city):
    city.put("t.gml", houses(A=3))
    city.put("t.gml", houses(A=4, B=4), lod=3)
    assert city.update().conflicts.overlaps() == []
    assert city.site.sql("SELECT lod, zmax FROM buildings WHERE object_id = 'A' ORDER BY 1") == [
        (2, 3),
        (3, 4),
    ]


FILES = [("a", "t1.gml"), ("a", "sub/t2.gml"), ("a", "t3.jsonl"), ("b", "t1.gml")]
CONTENT = st.dictionaries(st.sampled_from("ABCD"), st.integers(3, 4))
SITES = itertools.count()


@pytest.mark.long
@settings(max_examples=15)
@given(st.lists(st.dictionaries(st.sampled_from(FILES), CONTENT, min_size=1), min_size=2, max_size=4))
def test_any_history_of_added_and_replaced_files_ends_as_a_fresh_import(tmp_path, monkeypatch, steps):
    monkeypatch.setattr(commit, "FILE_BYTES", 4000)
    grown, fresh = (City(Site(tmp_path / str(next(SITES)))) for _ in range(2))
    final, total = {}, 0
    for step in steps:
        for (dataset, name), heights in step.items():
            grown.put(name, houses(**heights), dataset)
        counts = grown.update(accept=True).counts
        total += counts.added - counts.removed
        final |= step
    paths = {fresh.put(name, houses(**own), dataset): own for (dataset, name), own in final.items()}
    fresh.update()
    expected = {name: height for path in sorted(paths, key=str)[::-1] for name, height in paths[path].items()}
    assert (grown.heights(), total) == (expected, len(expected))
    assert grown.rows() == fresh.rows()


def test_a_removed_file_keeps_its_buildings_until_pruned(city):
    first = city.put("1.gml", houses(A=3, B=3))
    city.put("2.gml", houses(B=4))
    city.put("1.gml", houses(C=3), dataset="b")
    city.update()
    first.unlink()
    shutil.rmtree(city.site.data / "lod2/germany/b")
    assert (city.update().counts, city.heights()) == (Counts(), {"A": 3, "B": 3, "C": 3})
    assert len(city.site.sql("FROM dataset_attribution")) == 2
    assert (city.update(prune=True).counts, city.heights()) == (Counts(updated=1, removed=2), {"B": 4})
    assert city.site.sql("SELECT dataset_id FROM dataset_attribution") == [("a-lod2",)]


def test_nothing_is_pruned_while_the_folder_is_unmounted(city):
    city.put("t.gml", houses(A=3))
    city.update()
    (city.site.data / "lod2").rename(city.site.data / "away")
    with pytest.raises(OutageError, match="nothing is pruned"):
        city.update(prune=True)
    assert city.heights() == {"A": 3}


def test_a_new_edition_outranks_a_removed_file_until_that_returns(city):
    old = city.put("2023.gml", houses(A=3, B=3))
    city.update()
    old.unlink()
    city.put("2024.gml", houses(A=4))
    city.update()
    assert city.heights() == {"A": 4, "B": 3}
    city.put("2023.gml", houses(A=3, B=3))
    city.update()
    assert (city.heights(), city.update().changed_files) == ({"A": 3, "B": 3}, [])


def test_a_bad_file_leaves_its_buildings_as_they_were_and_holds_up_no_other(city):
    city.put("t.gml", houses(A=3, B=3))
    city.update()
    city.put("t.gml", gml(houses(A=4, B=4))[:-300])
    city.put("u.gml", houses(C=3))
    for _ in range(2):
        city.update()
        assert city.errors[0].startswith(
            "lod2/germany/a/gml/t.gml, line 20: the XML is malformed or cut short"
        )
        assert city.heights() == {"A": 3, "B": 3, "C": 3}


def test_a_link_that_leads_nowhere_names_file_building_and_id(city):
    city.put("t.gml", document(building("B", solid(["#lost"]))))
    city.update()
    assert (
        city.readings["lod2/germany/a"]
        .notes[0]
        .startswith("lod2/germany/a/gml/t.gml: building B: the reference #lost leads nowhere")
    )


def test_a_failed_commit_changes_nothing_and_the_next_run_applies_it(city, monkeypatch):
    city.put("t.gml", houses(A=3))
    city.update()
    city.put("t.gml", houses(B=3))
    with monkeypatch.context() as patch:
        patch.setattr("hss_assets.storage.tables.delta.Writer.swap_files", lambda *_, **__: open("/"))  # noqa: SIM115
        with pytest.raises(OSError):
            city.update()
    assert city.heights() == {"A": 3}
    assert (city.update().counts, city.heights()) == (Counts(added=1, removed=1), {"B": 3})


def test_a_changed_attribution_updates_the_credit_alone(city):
    city.put("t.gml", houses(A=3))
    version = city.update().snapshot.version
    query = "SELECT credit, updated_at > inserted_at FROM dataset_attribution"
    assert (city.update().changed_credits, city.site.sql(query)) == ([], [("© Survey office", False)])
    city.credit(credit="New")
    states = {stage: status.state for (stage, _), status in city.site.status("city").items()}
    assert states == {"city_dataset": "fresh", "city": "waiting", "city_features": "fresh"}
    assert (city.update().snapshot.version, city.site.sql(query)) == (version, [("New", True)])


def test_a_new_dataset_id_reaches_the_buildings_without_parsing(city):
    city.put("t.gml", houses(A=3))
    city.update()
    city.credit(dataset_id="renamed")
    city.update()
    assert city.readings["lod2/germany/a"].parsed_now == []
    assert city.site.sql(
        "SELECT dataset_id FROM buildings UNION SELECT dataset_id FROM dataset_attribution"
    ) == [("renamed",)]


def test_skip_only_adds_until_it_is_turned_off(city):
    city.site.write("hss.toml", '[city]\non_change = "skip"')
    city.put("t.gml", houses(A=3, B=3))
    city.update()
    city.put("t.gml", houses(A=4, C=4))
    city.put("a.gml", houses(B=4))
    assert (city.update().counts.added, city.heights()) == (1, {"A": 3, "B": 3, "C": 4})
    assert city.update().changed_files == []
    city.site.write("hss.toml", "")
    city.update()
    assert city.heights() == {"A": 4, "B": 4, "C": 4}


def test_another_srid_is_refused_for_a_database_that_has_buildings(city):
    city.put("t.gml", houses(A=3))
    city.update()
    city.site.write("hss.toml", "[city.countries.Germany]\nsrid = 25833\nreproject = true")
    with pytest.raises(InputError, match=r"is in EPSG:25832.*-reset-db"):
        city.update()
    assert city.rows()[0]["xmin"] == 500_000


def test_same_ground_fails_a_check_until_the_old_edition_is_pruned(city):
    old = city.put("old.gml", {"A": block(), "B": block(x=20)})
    city.put("next-door.gml", {"N": block(x=9.9), "tower": block(21, 1, 2, 2)})
    assert city.update().conflicts.overlaps() == []
    city.put("new.gml", {"A2": block(y=1)}, dataset="b")
    city.update()
    city.put("far.gml", {"F": block(y=500)})
    old.unlink()
    (finding,) = city.update().conflicts.overlaps()
    assert finding.startswith("lod2/germany/a/gml/old.gml and lod2/germany/b/gml/new.gml have 1 buildings")
    assert city.update(prune=True).conflicts.overlaps() == []


def test_an_edition_with_new_ids_takes_the_ground_of_one_that_is_gone(city):
    old = city.put("2023.gml", houses(A=3, B=3))
    city.update()
    old.unlink()
    city.put("2024.gml", houses(A2=4))
    city.update()
    assert city.heights() == {"A2": 4, "B": 3}
    city.put("2024.gml", houses(C=4))
    city.update()
    assert city.heights() == {"A": 3, "B": 3, "C": 4}


def test_one_id_for_buildings_in_two_places_fails_a_check(city):
    city.put("1.gml", {"ID_1": block(), "edge": block(x=50)})
    city.put("2.gml", {"ID_1": block(x=100), "edge": block(x=50)})
    (finding,) = city.update().conflicts.reused_ids()
    assert "1.gml and lod2/germany/a/gml/2.gml use 1 ids, such as ID_1" in finding


def test_a_corrected_tile_rewrites_only_its_own_data_file(city, monkeypatch):
    monkeypatch.setattr(commit, "FILE_BYTES", 1)
    for name in "ABCDE":
        city.put(f"{name}.gml", houses(**{name: 3}))
    before = set(city.update().snapshot.data_files)
    city.put("C.gml", houses(C=4))
    assert (len(before), len(before - set(city.update().snapshot.data_files))) == (5, 1)


def test_many_small_imports_leave_few_data_files_and_no_stale_rows(city, monkeypatch):
    monkeypatch.setattr(commit, "MOST_SMALL_FILES", 2)
    monkeypatch.setattr("hss_assets.city.database.importing.BUILDINGS_PER_COMMIT", 1)
    for height in (3, 4):
        for name in "ABCDEFG":
            city.put(f"{name}.gml", houses(**{name: height}))
        assert len(city.update().snapshot.data_files) <= 3
    assert city.heights() == dict.fromkeys("ABCDEFG", 4)
    assert len(list(city.site.data.rglob("*.arrow"))) == 7


@pytest.mark.parametrize("lost", ["var/derived", "var/kept", "rows"])
def test_deleted_stores_are_built_again(city, lost):
    city.put("t.gml", houses(A=3))
    city.update()
    shutil.rmtree(next(city.site.data.rglob(lost)))
    if lost == "rows":
        shutil.rmtree(city.site.data / "var/kept")
    assert city.site.sync("city")
    assert city.heights() == {"A": 3}


def test_workers_give_the_same_rows(city, monkeypatch, tmp_path):
    other = City(Site(tmp_path / "other"))
    for target in (city, other):
        target.put("t.gml", houses(A=3))
        target.put("u.jsonl", houses(B=3))
        target.put("bad.gml", "<CityModel>")
    other.update()
    monkeypatch.setattr("hss_assets.city.readers.parse_dataset.IN_PROCESS_BYTES", 0)
    city.site.variables["HSS_WORKERS"] = "2"
    city.update()
    assert (city.rows(), city.errors) == (other.rows(), other.errors)


def test_a_file_that_changes_while_it_is_parsed_is_left_for_the_next_run(city, monkeypatch):
    def parse_then_replace(job, parse=parse_file):
        parsed = parse(job)
        city.put("t.gml", houses(B=3, C=3))
        return parsed

    city.put("t.gml", houses(A=3))
    with monkeypatch.context() as patch:
        patch.setattr("hss_assets.city.readers.parse_dataset.parse_file", parse_then_replace)
        with pytest.raises(OutageError, match="changed while it was read"):
            city.update()
    assert (city.update().counts, city.heights()) == (Counts(added=2), {"B": 3, "C": 3})


def test_a_file_name_that_is_not_utf8(city):
    city.put("M\udcfcnchen.gml", houses(A=3))
    city.update()
    assert (city.update(prune=True).buildings, city.sources()) == (1, {"A": "M\\xfcnchen.gml"})


def test_sql_answers_with_the_old_rows_in_the_middle_of_an_import(city, monkeypatch):
    from hss_assets.storage.tables.delta import Writer

    city.put("t.gml", houses(A=3))
    city.update()
    city.put("t.gml", houses(B=3, C=3))
    answers = []

    def ask_then_commit(*arguments, commit=Writer.swap_files, **options):
        answers.append(
            city.site.hss("sql", "SELECT object_id FROM buildings", "--format", "csv").stdout.split()
        )
        commit(*arguments, **options)

    monkeypatch.setattr(Writer, "swap_files", ask_then_commit)
    city.update()
    assert (answers, len(city.site.sql("FROM buildings"))) == ([["object_id", "A"]], 2)


def test_two_imports_at_once_add_each_building_once(city):
    city.put("t.gml", houses(A=3, B=3))
    added = []
    threads = [
        threading.Thread(target=lambda: added.append(City(city.site).update().counts.added)) for _ in "12"
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (sorted(added), len(city.rows())) == ([0, 2], 2)


@pytest.mark.parametrize(("file", "left"), [(None, {"B": 4}), ("t.gml", {"B": 4, "C": 3})])
def test_what_is_withdrawn_stays_so_until_its_content_changes(city, file, left):
    tile = city.put("t.gml", houses(A=3, B=3))
    city.put("u.gml", houses(C=3))
    city.put("t.gml", houses(B=4), dataset="b")
    city.update()
    stages = city.site.stages("city")
    (step,) = plan_withdrawal(stages, stages[0], "lod2/germany/a", file)
    assert step.withdrawal.items[0] == "2 buildings of lod2/germany/a/gml/t.gml"
    withdraw(step)
    tile.touch()
    city.update(limit=5)
    city.update()
    assert city.heights() == left
    for height in (5, 3):
        city.put("t.gml", houses(A=height, B=3))
        city.update()
        assert city.heights() == {"A": height, "B": 3, "C": 3}


def test_the_database_waits_for_a_delivery_to_be_parsed_but_not_for_the_next(city):
    datasets, database = city.site.stages("city")[:2]
    city.put("t.gml", houses(A=3))
    status = status_of(database, "germany")
    assert (status.due, status.reason) == (False, "waiting for lod2/germany/a to be parsed")
    with begin(datasets, "lod2/germany/a") as attempt:
        index = parse_dataset(attempt).cache.index
        os.utime(index, (time.time(),) * 2)
        assert not status_of(database, "germany").due
        attempt.finish()
    with begin(datasets, "lod2/germany/a") as attempt:
        assert status_of(database, "germany").due
        attempt.finish()
    city.put("late.gml", houses(B=3))
    city.put("t.gml", houses(C=3), dataset="b")
    assert status_of(database, "germany").due
    city.update()
    city.credit(credit="Another")
    assert status_of(database, "germany").due


def test_rows_that_could_not_be_flushed_are_parsed_again(city, monkeypatch):
    def fail(path):
        raise OSError("The disk failed.")

    city.put("t.gml", houses(A=3))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk failed"):
        patch.setattr("hss_assets.city.readers.parse_dataset.flush_to_disk", fail)
        city.update()
    assert city.update().buildings == 1
    assert city.readings["lod2/germany/a"].parsed_now == ["gml/t.gml"]


def test_running_out_of_memory_is_an_outage_that_says_so(city, monkeypatch):
    def exhausted(job):
        raise MemoryError

    city.put("t.gml", houses(A=3))
    monkeypatch.setattr("hss_assets.city.readers.parse_dataset.parse_file", exhausted)
    with pytest.raises(OutageError, match=r"t\.gml: it could not be parsed: memory ran out\."):
        city.update()
