"""The reconciler by itself, on a stage that joins a folder's files into one."""

import shutil
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.errors import InputError, OutageError, SettingsError
from hss_assets.reconcile.asset_graph import GRAPH, STAGE_OF
from hss_assets.reconcile.attempt import begin
from hss_assets.reconcile.content_hashes import InputMoved
from hss_assets.reconcile.decision import retry_delay
from hss_assets.reconcile.keys import from_key, to_key
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.listing import list_file, list_folder, list_names
from hss_assets.reconcile.rota import OUTPUTS_A_LOOK, Rota
from hss_assets.reconcile.stage import Observation, Stage, Withdrawal
from hss_assets.reconcile.survey import hand_over, status_of, survey, sweep_scratch, wants_daemon_run
from hss_assets.reconcile.withdrawal import plan_withdrawal, withdraw
from hss_assets.sync import running
from hss_assets_tests.support.site import Site


class Join(Stage):
    flow = name = "join"
    file_by_file = False
    token = ""

    def input_folder(self):
        return self.settings.data / "in"

    def partitions(self):
        return list_names(self.input_folder(), folders=True)

    def observe(self, partition):
        listing = list_folder(self.input_folder() / partition)
        return Observation(listing, token=self.token, file_by_file=self.file_by_file)

    def output_files(self, partition):
        return [self.settings.data / f"{self.name}ed" / partition]

    def withdrawal(self, partition, file):
        (output,) = self.output_files(partition)
        return Withdrawal([str(output)], output.unlink) if output.exists() else None


class Mirror(Join):
    flow = name = "mirror"

    def input_folder(self):
        return self.settings.data / "joined"

    def partitions(self):
        return list_names(self.input_folder(), folders=False)

    def observe(self, partition):
        return Observation(list_file(self.input_folder() / partition))


def build(stage, partition="p", error=None):
    with suppress(InputError, OutageError), begin(stage, partition) as attempt:
        if attempt.withdrawn:
            return
        (output,) = stage.output_files(partition)
        output.parent.mkdir(exist_ok=True)
        output.write_text("".join((attempt.listing.root / path).read_text() for path in attempt.hashes))
        if error:
            raise error
        attempt.finish()


@pytest.fixture
def clock(monkeypatch):
    now = [1e9]
    monkeypatch.setattr(time, "time", lambda: now[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: now.append(now.pop() + seconds))


@pytest.fixture
def stage(site, clock, monkeypatch):
    monkeypatch.setitem(GRAPH, "join", {"joined": ()})
    monkeypatch.setitem(GRAPH, "mirror", {"mirrored": ("joined",)})
    monkeypatch.setitem(STAGE_OF, "joined", "join")
    site.variables["HSS_SETTLE_SECONDS"] = "5"
    site.write("in/p/a", "A")
    return Join(site.settings, None)


def due(stage):
    return status_of(stage, "p").due


def test_every_file_must_rest_and_a_copy_under_a_temporary_name_counts(site, stage):
    assert not due(stage)
    time.sleep(4)
    site.write("in/p/b.part", "B")
    assert not due(stage)
    time.sleep(4)
    assert not due(stage)
    time.sleep(1)
    assert due(stage)


def test_a_clock_set_back_delays_by_one_period_only(stage):
    assert not due(stage)
    time.sleep(-3600)
    assert not due(stage)
    time.sleep(5)
    assert due(stage)


def test_a_folder_that_never_rests_settles_file_by_file(site, stage):
    stage.file_by_file = True
    assert not due(stage)
    time.sleep(5)
    site.write("in/p/b", "B")
    assert due(stage)
    build(stage)
    assert (site.data / "joined/p").read_text() == "A"
    assert (status_of(stage, "p").state, due(stage)) == ("waiting", False)
    time.sleep(5)
    build(stage)
    assert ((site.data / "joined/p").read_text(), status_of(stage, "p").state) == ("AB", "fresh")


def grow(site, seconds):
    """Let time pass while a log is appended to."""
    time.sleep(seconds)
    with (site.data / "in/p/log").open("a") as log:
        log.write(".")


def test_a_file_that_never_rests_hides_no_failure_and_holds_up_no_retry(site, stage):
    stage.file_by_file = True
    assert not due(stage)
    grow(site, 5)
    build(stage, error=OutageError("down"))
    grow(site, 4)
    assert (status_of(stage, "p").error, due(stage)) == ("down", False)
    grow(site, 1)
    assert due(stage)
    build(stage)
    grow(site, 100)
    assert (status_of(stage, "p").error, due(stage)) == (None, False)
    stage.token = "a posted reading"
    assert due(stage)


def test_sync_waits_for_each_partitions_own_files(site, stage, monkeypatch):
    stage.file_by_file = True
    site.write("in/q/a", "A")
    build(stage, "q", OutageError("down"))
    assert not due(stage)
    time.sleep(2)
    site.write("in/q/b", "B")
    monkeypatch.setattr(
        running, "run", lambda asked, _: [build(stage, request.partition) for request in asked]
    )
    monkeypatch.setattr(running, "show_in_dagster", lambda *_: None)
    running.synchronise([stage])
    assert [(site.data / "joined" / name).read_text() for name in "pq"] == ["A", "AB"]


def test_a_wrong_setting_is_tried_again_since_its_mend_may_be_a_secret(stage):
    build(stage, error=SettingsError("no password"))
    time.sleep(5)
    assert (status_of(stage, "p").error, due(stage)) == ("no password", True)


def test_an_error_of_any_kind_in_a_listing_is_a_failure_not_a_crash(stage):
    stage.observe = lambda partition: {}["lost"]
    assert [(s.partition, s.error) for s in survey(stage)] == [("p", "Unexpected KeyError: 'lost'")]
    stage.partitions = lambda: {}["all"]
    assert [(s.partition, s.error) for s in survey(stage)] == [(None, "Unexpected KeyError: 'all'")]


def test_an_outage_backs_off_up_to_a_cap_for_ever(stage):
    for seconds in (5, 10, 20, 40, 80, 160, 300, 300):
        build(stage, error=OutageError("down"))
        time.sleep(seconds - 1)
        assert (status_of(stage, "p").error, due(stage)) == ("down", False)
        time.sleep(1)
        assert due(stage)
    assert retry_delay(10**6) == 300


def test_the_daemon_lets_a_busy_partition_rest_between_runs(site, stage):
    stage.rest_seconds = lambda: 30
    build(stage)
    site.write("in/p/a", "B")
    assert not due(stage)
    time.sleep(29)
    assert (due(stage), wants_daemon_run(stage, status_of(stage, "p"))) == (True, False)
    time.sleep(1)
    assert wants_daemon_run(stage, status_of(stage, "p"))


def test_bad_input_is_parked_until_it_changes(site, stage):
    build(stage, error=InputError("wrong"))
    time.sleep(10**6)
    assert (status_of(stage, "p").state, due(stage)) == ("failed", False)
    site.write("in/p/a", "mended")
    assert status_of(stage, "p").reason.startswith("changed a")
    time.sleep(5)
    assert due(stage)


def test_a_file_that_changes_while_it_is_read_is_noticed(site, stage):
    with pytest.raises(InputMoved), begin(stage, "p") as attempt:
        assert attempt.hashes == {"a": "559aead08264d5795d3909718cdd05abd49572e84fe55590eef31a88a08fdffd"}
        site.write("in/p/a", "BB")
        attempt.ensure_unmoved(["a"])


def test_a_second_run_waits_for_the_first(stage):
    second = threading.Thread(target=build, args=(stage,))
    with begin(stage, "p"):
        second.start()
        second.join(0.3)
        assert (second.is_alive(), status_of(stage, "p").state) == (True, "running")
    second.join()
    assert status_of(stage, "p").state == "fresh"


def test_a_dead_runs_scratch_is_swept_even_when_its_input_is_gone_and_a_live_one_is_not(site, stage):
    with begin(stage, "p") as attempt:
        scratch = attempt.scratch
        sweep_scratch(stage)
        assert scratch.exists()
    scratch.mkdir()
    shutil.rmtree(site.data / "in/p")
    sweep_scratch(stage)
    assert not scratch.exists()


def test_a_group_whose_link_leads_nowhere_is_reported(site, stage):
    (site.data / "in/linked").symlink_to(site.data / "unmounted")
    assert {s.partition: s.state for s in survey(stage)} == {"linked": "failed", "p": "waiting"}


def test_the_next_stage_does_not_wait_again_for_what_hss_wrote(site, stage):
    mirror = Mirror(stage.settings, None)
    build(stage)
    site.write("joined/dropped by hand", "X")
    hand_over(stage, "p", [mirror])
    assert {s.partition: s.due for s in survey(mirror)} == {"p": True, "dropped by hand": False}


def test_a_withdrawal_follows_the_chain_and_lasts_until_the_content_changes(site, stage):
    mirror = Mirror(stage.settings, None)
    build(stage)
    build(mirror)
    for step in plan_withdrawal([stage, mirror], stage, "p", None):
        withdraw(step)
    assert list(site.data.glob("*ed/p")) == []
    assert status_of(stage, "p").state == "withdrawn"

    site.write("in/p/a", "A")
    build(stage)
    assert (list(site.data.glob("*ed/p")), status_of(stage, "p").state) == ([], "withdrawn")

    site.write("in/p/a", "B")
    build(stage)
    build(mirror)
    assert (site.data / "mirrored/p").read_text() == "B"


def test_an_output_that_is_built_again_the_same_is_followed_again(site, stage):
    mirror = Mirror(stage.settings, None)
    build(stage)
    build(mirror)
    for step in plan_withdrawal([stage, mirror], stage, "p", None):
        withdraw(step)
    site.write("in/p/empty", "")
    build(stage)
    build(mirror)
    assert (site.data / "mirrored/p").read_text() == "A"


def test_what_could_not_be_removed_is_not_called_withdrawn(site, stage):
    build(stage)
    stage.withdrawal = lambda partition, file: Withdrawal(["it"], (site.data / "away").unlink)
    with pytest.raises(FileNotFoundError):
        withdraw(*plan_withdrawal([stage], stage, "p", None))
    assert status_of(stage, "p").state == "waiting"


def test_a_record_from_a_newer_release_is_refused(stage):
    build(stage)
    file = Ledger(stage.settings, "join", "p").folder / "last.json"
    file.write_text(file.read_text().replace('"format": 1', '"format": 2'))
    assert "Upgrade hss" in status_of(stage, "p").error


EVENTS = st.one_of(
    st.tuples(st.just("write"), st.sampled_from("abc"), st.sampled_from(["A", "BB", "CCC"])),
    st.tuples(st.just("remove"), st.sampled_from("abc")),
    st.tuples(st.sampled_from(["run", "fail", "delete output"])),
)


@given(st.lists(EVENTS, max_size=12))
def test_after_any_history_the_output_matches_the_input(events):
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        stage, files = Join(site.settings, None), {"z": "Z"}
        site.write("in/p/z", "Z")
        for kind, *rest in events:
            if kind == "write":
                files[rest[0]] = rest[1]
                site.write(f"in/p/{rest[0]}", rest[1])
            elif kind == "remove" and files.pop(rest[0], None):
                (site.data / "in/p" / rest[0]).unlink()
            elif kind == "delete output":
                (site.data / "joined/p").unlink(missing_ok=True)
            elif kind in ("run", "fail"):
                build(stage, error=OutageError("down") if kind == "fail" else None)
        if (status := status_of(stage, "p")).due or status.retry:
            build(stage)
        assert (site.data / "joined/p").read_text() == "".join(files[name] for name in sorted(files))
        assert status_of(stage, "p").state == "fresh"


@given(st.text(st.sampled_from([*"a é,.|%[]\n\t/\\2E", "\udce2"]), min_size=1))
def test_a_key_is_safe_and_gives_its_name_back(name):
    key = to_key(name)
    assert from_key(key) == name
    assert key == key.strip()
    assert key.isprintable()
    assert not any(part in key for part in (",", "|", "[", ".."))


def test_an_inbox_that_is_suddenly_empty_is_an_outage_until_something_is_in_it(site, stage):
    build(stage)
    shutil.rmtree(site.data / "in/p")
    (status,) = survey(stage)
    assert (status.state, "is empty" in status.error) == ("failed", True)
    site.write("in/.keep", "")
    assert survey(stage) == []


def test_among_many_partitions_an_input_is_noticed_at_once_and_a_lost_output_in_its_turn(site, stage):
    names = [f"p{number:02}" for number in range(3 * OUTPUTS_A_LOOK)]
    shutil.rmtree(site.data / "in/p")
    for name in names:
        site.write(f"in/{name}/a", "A")
        build(stage, name)
    rota = Rota()

    def waiting():
        return [status.partition for status in survey(stage, rota=rota) if status.state != "fresh"]

    assert waiting() == []
    site.write(f"in/{names[-1]}/a", "B")
    (site.data / "joined" / names[-2]).unlink()
    assert [waiting() for _ in range(5)] == [names[-1:]] * 2 + [names[-2:]] * 3
