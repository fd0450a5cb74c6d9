"""Every flow under a real `hss up`, while processes are killed, servers stop or hang, and the disk fills.

Readers check throughout that no output is a part or a mixture. At the end, a second data folder is built from
the last inputs with no fault, and every output is compared but the views of revisions.

SOAK_FAULTS is the number of faults. SOAK_SEED fixes the deliveries and the schedule, though not where each
fault lands. The disk is a tmpfs, which needs root; without that, or with SOAK_MOUNT=no, a limit on file size
stands in for a full disk. Power cuts, tiles in a local folder and a cluster are not covered.
"""

import math
import os
import random
import re
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from hss_assets_tests.faults import feed as deliveries
from hss_assets_tests.faults.disks import small_disk
from hss_assets_tests.faults.feed import ATTRIBUTES, ROWS_PER_POST, Feed
from hss_assets_tests.faults.installation import Installation, Servers
from hss_assets_tests.faults.outputs import differences, outputs, temporary_folders, unfinished_files
from hss_assets_tests.faults.readers import Readers
from hss_assets_tests.faults.saboteur import Saboteur
from hss_assets_tests.faults.traps import Traps
from hss_assets_tests.support.daemon import Up
from hss_assets_tests.support.http import client_for
from hss_assets_tests.support.servers import Postgres, S3Server, Sshd, running
from hss_assets_tests.support.waiting import until

FAULTS = int(os.environ.get("SOAK_FAULTS", 0))
SEED = int(os.environ.get("SOAK_SEED", 0))
MAY_MOUNT = os.environ.get("SOAK_MOUNT") != "no"
SHARES = {
    "kill a run": 0.57,
    "kill the server": 0.06,
    "kill the daemon": 0.04,
    "kill the code server": 0.02,
    "kill hss up": 0.02,
    "stop SFTP": 0.06,
    "stop S3": 0.04,
    "stop PostgreSQL": 0.06,
    "hang SFTP": 0.01,
    "hang S3": 0.01,
    "hang PostgreSQL": 0.01,
    "fill the disk": 0.1,
}
PLAN = {kind: math.ceil(round(share * (FAULTS or 6), 6)) for kind, share in SHARES.items()}
# Outputs for which the feed has no input.
NOT_FED = (
    "rejected_rows|lod3|view (spaces|material_quantities|system_members|connections|requirement_results"
    "|(room|storey|system)_energy|unusual_days)$"
)
SECONDS_PER_FAULT = 3.5
PATIENCE_SECONDS = 600 + 15 * FAULTS

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(3 * PATIENCE_SECONDS),
    pytest.mark.filterwarnings("ignore"),
]


def chance_for(name):
    return random.Random(f"{SEED} {name}")


@contextmanager
def repeating(**tasks):
    """Call each `task(chance)` again and again in a thread of its own, with a pause between."""
    over = threading.Event()

    def repeat(name, task, seconds):
        chance = chance_for(name)
        while not over.wait(chance.uniform(0, 2 * seconds)):
            task(chance)

    with ThreadPoolExecutor(len(tasks)) as pool:
        threads = [pool.submit(repeat, name, *task) for name, task in tasks.items()]
        try:
            yield
        finally:
            over.set()
        for thread in threads:
            thread.result()


def cause_faults(saboteur):
    """Each kind on a schedule of its own, so that they overlap."""
    over, began = threading.Event(), time.monotonic()

    def cause(kind):
        chance = chance_for(kind)
        for due in sorted(chance.uniform(0, SECONDS_PER_FAULT * FAULTS) for _ in range(PLAN[kind])):
            over.wait(began + due - time.monotonic())
            while not (over.is_set() or saboteur.strike(kind, chance)):
                assert time.monotonic() - began < PATIENCE_SECONDS, f"found no moment to {kind}"

    with ThreadPoolExecutor(len(PLAN)) as pool:
        try:
            ended, _ = wait([pool.submit(cause, kind) for kind in PLAN], return_when=FIRST_EXCEPTION)
        finally:
            over.set()
        for thread in ended:
            thread.result()


def come_to_rest(site):
    """By the daemon's own doing. The longest pause before a retry is five minutes."""
    deadline, calm = time.monotonic() + 600, 0
    # Twice, since one stage may give work to another that has just been looked at.
    while calm < 2:
        time.sleep(2)
        busy = {key: s.error or s.reason for key, s in site.status().items() if s.state != "fresh"}
        calm = 0 if busy else calm + 1
        assert time.monotonic() < deadline, f"never came to rest: {busy}"


def build_without_faults(site, feed, notifications):
    for path, version in feed.files.items():
        if not path.startswith("readings/"):
            deliveries.deliver(site, path, version)
    with client_for(site.settings) as http:
        for number in range(feed.posted):
            deliveries.post_readings(http, number).raise_for_status()
        for number in sorted(notifications):
            deliveries.notify(http, number).raise_for_status()
        assert set(site.sync().values()) == {None}
        return outputs(site, http)


def report(soak):
    lines = [f"Seed {SEED}: {len(soak.faults)} faults. The disk was filled through {soak.disk.kind}."]
    lines += [
        f"Runs killed in: {dict(killed_in(soak))}",
        f"Files: {soak.feed.changes}. Posts: {soak.feed.posted}. Notifications: {soak.feed.notified} sent, "
        f"{len(soak.feed.acknowledged)} acknowledged, {len(soak.stored)} stored.",
        f"While a server hung, the status and the metrics took up to {max(soak.waits_in_hangs):.1f} s.",
        f"Reads meanwhile: {dict(soak.reads_meanwhile)}",
    ]
    return "\n".join(lines)


def killed_in(soak):
    return Counter(f.place.split("/")[0] for f in soak.faults if f.kind in ("kill a run", "kill hss up"))


@pytest.fixture(scope="module")
def soak(tmp_path_factory):
    with ExitStack() as stack:
        folder = tmp_path_factory.mktemp("soak")
        servers = Servers(*(stack.enter_context(running(kind)) for kind in (Sshd, S3Server, Postgres)))
        # A short path, since that of Dagster's socket is limited.
        mounted = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="soak-")), "disk")
        disk = stack.enter_context(small_disk(mounted, MAY_MOUNT))
        where = servers, servers.s3.create_bucket(), ("s3", "sftp")[SEED % 2]
        site = Installation(mounted / "data", folder / "faulty", *where)
        traps, temporary = Traps(folder / "traps"), mounted / "tmp"
        temporary.mkdir()
        site.variables |= {**traps.variables, "TMPDIR": str(temporary), "HSS_SETTLE_SECONDS": "0.5"}
        up = Up(site)
        up.log = folder / "up.log"
        http = stack.enter_context(httpx.Client(base_url=up.url, timeout=60, trust_env=False))
        feed, readers = Feed(site, http), Readers(site, http)
        saboteur = Saboteur(up, servers, disk, traps)
        stack.callback(saboteur.kill_all)
        up.start()
        with repeating(read=(readers.read_one, 0.5)):
            with repeating(files=(feed.change_a_file, 0.5), posts=(feed.post, 2), notes=(feed.notify, 0.3)):
                cause_faults(saboteur)
                until(lambda: all(feed.changes.values()), "an add, a replacement and a revert", 300)
            until(feed.finish, "the last deliveries")
            come_to_rest(site)
        stored = {int(value) for (value,) in site.sql("SELECT attr_value FROM ngsi_history")}
        reads_meanwhile = readers.reads.copy()
        for way in readers.ways:
            readers.read(way)
        found = outputs(site, http)
        saboteur.family()
        stopped = up.stop()
        survivors = saboteur.survivors()
        left = temporary_folders(site, temporary)
        clean = Installation(folder / "data", folder / "clean", *where)
        expected = build_without_faults(clean, feed, feed.acknowledged | stored)
        result = SimpleNamespace(
            site=site,
            disk=disk,
            faults=saboteur.faults,
            cut_uploads=saboteur.cut_uploads,
            waits_in_hangs=saboteur.waits_in_hangs,
            log="".join(file.read_text(errors="replace") for file in folder.glob("up*.log")),
            survivors=survivors,
            feed=feed,
            readers=readers,
            reads_meanwhile=reads_meanwhile,
            stored=stored,
            found=found,
            expected=expected,
            left=left,
            stopped=stopped,
        )
        print(report(result))
        yield result


def test_the_faults_landed_inside_real_work(soak):
    assert Counter(fault.kind for fault in soak.faults) == PLAN
    if FAULTS >= 200:
        # Not every strike: an upload may end between the sample and the stop.
        assert soak.cut_uploads
        assert {"bim", "city", "publish", "ngsi", "measurements", "reconcile"} <= killed_in(soak).keys()


def test_a_run_gave_up_on_each_server_that_hung(soak):
    for sign in (
        r"sftp://.*no answer for",
        r"s3://.*(imeout|was closed)",
        r"postgresql://.*(no answer|timeout)",
    ):
        assert re.search(sign, soak.log), sign


def test_every_output_is_what_the_same_inputs_give_with_no_fault(soak):
    assert differences(soak.expected, soak.found) == []
    # Two folders that both lack an output would agree too.
    assert [name for name, rows in soak.expected.items() if not (rows or re.search(NOT_FED, name))] == []
    kinds = "hall: WFS", "city-germany-lod2: WFS", "file sink", "table plant.", "table city2tabula."
    assert [kind for kind in kinds if not any(name.startswith(kind) for name in soak.expected)] == []


def test_no_acknowledged_row_is_lost_or_doubled(soak):
    site, feed = soak.site, soak.feed
    assert feed.acknowledged <= soak.stored <= set(range(1, feed.notified + 1))
    notified = sorted((str(number), name) for number in soak.stored for name in ATTRIBUTES)
    assert sorted(site.sql("SELECT attr_value, attr_name FROM ngsi_history")) == notified
    assert sorted(site.postgres("SELECT attrvalue, attrname FROM plant.hall_pump")[1]) == notified
    posted = site.sql("SELECT kwh FROM measurements WHERE meter_id = 'posted' ORDER BY kwh")
    assert posted == [(number,) for number in range(feed.posted) for _ in range(ROWS_PER_POST)]


def test_a_sender_was_only_ever_told_to_try_again(soak):
    assert soak.feed.server_errors == set()


def test_no_reader_saw_a_partial_result(soak):
    assert soak.readers.wrong == {}
    # A reader that always finds its server down, or nothing there, sees nothing wrong either.
    assert all(soak.readers.reads[kind] > soak.reads_meanwhile[kind] for kind, _ in soak.readers.ways)
    assert all(soak.reads_meanwhile[kind] for kind, _ in soak.readers.ways if FAULTS >= 200 or kind == "SQL")


def test_nothing_temporary_is_left(soak):
    assert soak.left == []
    assert soak.stopped == (0, [])
    assert soak.survivors == []
    assert unfinished_files(soak.site.remote) == []
    if hidden := unfinished_files(soak.site.data):
        print("Left for housekeeping:", *hidden, sep="\n")
        for file in hidden:
            os.utime(file, (time.time() - 2 * 86_400,) * 2)
        assert soak.site.hss("tidy").returncode == 0
        assert unfinished_files(soak.site.data) == []


def test_the_checks_notice_damage(soak):
    """Last, since it spoils the outputs."""
    site = soak.site
    with client_for(site.settings) as http:
        site.postgres("INSERT INTO plant.hall_pump SELECT * FROM plant.hall_pump LIMIT 1 RETURNING 1")
        site.postgres("UPDATE city2tabula.lod2_building SET max_height = 99 RETURNING 1", "_de")
        deliveries.deliver(site, "inbox/hall/walls.ifc", 1 + soak.feed.files["inbox/hall/walls.ifc"] % 4)
        site.sync("bim")
        differing = "\n".join(differences(soak.expected, outputs(site, http)))
        for output in ("table plant.hall_pump has too many: 1 rows", "lod2_building lacks", "view elements"):
            assert output in differing
        assert "hall: archived tiles" in differing and "hall: published tiles" not in differing
        readers = Readers(site, http)
        for way in readers.ways:
            readers.read(way)
        assert readers.wrong.keys() == {("PostgreSQL", "sink"), ("PostgreSQL", "city")}
    assert site.write("outbox/.1.tmp.zip", "") in unfinished_files(site.data)
    assert site.write("var/tmp/bim/hall/a", "").parent in temporary_folders(site, site.data.parent / "tmp")
