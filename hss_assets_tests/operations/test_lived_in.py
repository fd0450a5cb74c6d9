"""One data folder in which every flow has worked: its stores, its housekeeping and its back-up."""

import json
import re
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from hss_assets.bim import feature_ids, samples, sizes
from hss_assets.bim.inbox.places import Folder
from hss_assets.bim.inbox.uploads import Uploads
from hss_assets.bim.revisions.history import History, histories
from hss_assets.bim.revisions.tables import read_table
from hss_assets.city import countries, schema
from hss_assets.city.api.runs import find_run, request_run, unfinished_runs
from hss_assets.city.database import conflicts
from hss_assets.city.database.admitted_versions import Admissions
from hss_assets.city.database.neighbours import neighbours_table
from hss_assets.city.features import schema as features
from hss_assets.city.features.state import read_wishes, wishing
from hss_assets.city.readers.import_options import Box
from hss_assets.city.readers.parse_cache import ParseCache
from hss_assets.cli.doctor import diagnose
from hss_assets.cli.main import main
from hss_assets.errors import HssError
from hss_assets.flows import all_stores, all_views
from hss_assets.measurements.http_deliveries import receive
from hss_assets.measurements.sources.deliveries import Deliveries
from hss_assets.measurements.store.index import read_index, rows_folder
from hss_assets.measurements.store.readings import Readings
from hss_assets.measurements.usage.receipts import built_month
from hss_assets.ngsi.history.decisions import Decisions, read_decisions, write_decisions
from hss_assets.ngsi.receive.raw_table import RawSnapshot, empty_spool
from hss_assets.ngsi.receive.spool import Spool
from hss_assets.ngsi.rules.rule_book import RuleBook
from hss_assets.ngsi.sinks.delivery import deliver
from hss_assets.operations import backup, checks, housekeeping, webhook
from hss_assets.operations.stores import json_format
from hss_assets.publish.catalogue import Catalogue
from hss_assets.publish.clearing import due_for_clearing, note_retired
from hss_assets.publish.data_file import DataFile
from hss_assets.publish.items import Publication
from hss_assets.publish.settings import data_root, tiles_root
from hss_assets.publish.tile_store import TileFolder
from hss_assets.reconcile.ledger import Ledger, Withdrawn
from hss_assets.storage.cluster.database import read_mark
from hss_assets.storage.stores.store import FolderStore
from hss_assets.storage.tables.delta import tidy_table
from hss_assets_tests.ngsi.samples import entity, rule, spool, write_rules
from hss_assets_tests.operations.helpers import DAY, READING, age, contents, tidy
from hss_assets_tests.support.demo import write_short_demo
from hss_assets_tests.support.site import Site
from hss_assets_tests.support.waiting import until

VIEWS = {
    "elements": "*",
    "buildings": "object_id, source_file, attributes::VARCHAR",
    "building_features": "object_id, building_feature_id, solid_volume",
    "measurements": "source_unique_id, source_file",
    "usage_daily": "period_start::VARCHAR, meter_id, round(energy_kwh, 6)",
    "ngsi_history": "entity_id, destination, attr_value",
    "meter_links": "*",
}


@pytest.fixture(scope="module")
def lived(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("lived") / "data")
    write_short_demo(site.data)
    shutil.rmtree(site.data / "inbox/office")
    site.write("hss.toml", "[city]\ncompute_all = true\n[ngsi.files.out]\nfolder = 'sink'")
    write_rules(site, rule())
    spool(site, entity("first"))
    receive(site.settings, "http", "measurements", READING.encode())
    assert set(site.sync().values()) == {None}
    return site


def rows(site):
    return {view: site.sql(f"SELECT {columns} FROM {view} ORDER BY ALL") for view, columns in VIEWS.items()}


def unsettled(site):
    return {key: status.reason for key, status in site.status().items() if status.state != "fresh"}


def test_housekeeping_changes_no_answer_removes_nothing_received_and_starts_no_run(lived):
    extra = lived.settings.derived / "lake/elements/left-by-a-killed-writer.parquet"
    age(2 * DAY, lived.write(extra, ""))
    before, kept = rows(lived), contents(lived.settings.kept)
    assert all(before.values())
    assert tidy(lived, 10_000 * DAY) == {"old table files": 1}
    assert (rows(lived), contents(lived.settings.kept), unsettled(lived)) == (before, kept, {})


def test_the_doctor_finds_no_fault_and_changes_nothing(lived):
    before = contents(lived.data)
    assert [finding for finding in diagnose(lived.settings) if finding.state == "fault"] == []
    assert contents(lived.data) == before


def _open_catalogue(settings, _):
    with closing(Catalogue(settings)) as catalogue, catalogue.edit():
        pass


def _write_table(settings, place):
    """Through the `Table` that the flow itself uses."""
    tables = [table for view in all_views(settings) for table in view.tables.values()]
    tables += [features.ids_table(settings, "germany"), schema.credits_at(place.parent)]
    tables += [neighbours_table(settings, "germany")]
    with next(table for table in tables if table.path == place).writer():
        pass


USES = {
    "receipts": lambda settings, _: Ledger(settings, "bim", "pump-station").last(),
    "withdrawals": lambda settings, _: Ledger(settings, "bim", "gone").withdrawn(),
    "accepted changes": lambda settings, _: Ledger(settings, "bim", "gone").accepted(),
    "the cluster's mark": lambda settings, _: read_mark(settings.var),
    "the last housekeeping": lambda settings, _: housekeeping.keep_house(settings, [], 0),
    "the webhook's memory": lambda settings, _: webhook.count_pending(settings),
    "FeatureIDs of groups": lambda _, place: feature_ids.assign_feature_ids(place, {}),
    "sizes of groups": lambda _, place: sizes.read_size(place.parent),
    "samples of groups": lambda _, place: samples.read_samples(place.parent),
    "pins of countries": lambda settings, _: countries.read_pins(settings, "germany"),
    "parsed datasets": lambda settings, _: ParseCache(settings, "lod2/germany/demo-block").read(),
    "admitted files": lambda settings, _: Admissions(settings, "lod2/germany/demo-block").read(),
    "clashes": lambda _, place: conflicts.find_conflicts(None, {}, place),
    "wishes": lambda settings, _: read_wishes(settings, "germany"),
    # The queue passes over a damaged record; asking for that run names it.
    "requested regions": lambda settings, place: (unfinished_runs(settings), find_run(settings, place.stem)),
    "the catalogue": _open_catalogue,
    "indexes of tiles": lambda settings, place: TileFolder(
        FolderStore(tiles_root(settings)), place.parent.name
    ),
    "marks of GeoPackages": lambda settings, place: DataFile(
        FolderStore(data_root(settings)), f"{place.parent.name}/{place.parent.name}.gpkg"
    ).remove(),
    "notes of old tiles": lambda settings, _: due_for_clearing(settings, 0),
    "the spool": lambda settings, _: Spool(settings).release(0),
    "notifications": lambda settings, _: empty_spool(settings),
    "versions of rules": lambda settings, place: RuleBook(settings).version(place.stem),
    "decisions about services": lambda settings, _: read_decisions(settings, "plant"),
    "journals of sinks": lambda settings, _: deliver(settings, "out", None),
    "deliveries": lambda settings, _: Deliveries(settings).record("demo"),
    "what was read": lambda settings, _: Readings(rows_folder(settings)).claim("another"),
    "the index of measurements": lambda settings, _: read_index(settings),
    "revisions": lambda settings, _: [history.revisions() for history in histories(settings)],
    "published revisions and rollbacks": lambda settings, _: list(histories(settings)),
    "senders of uploads": lambda settings, _: History(settings, "office").receive({"late.ifc": "0"}, ""),
    "changes and results of revisions": lambda _, place: read_table(place),
    "unfinished deliveries": lambda settings, _: _uploads(settings).close("week", "firm"),
    "months of usage": lambda settings, _: built_month(settings, "2025-04"),
}


def _uploads(settings):
    return Uploads(settings, Folder(settings.data / "inbox"), "office")


@pytest.fixture(scope="module")
def complete(lived, tmp_path_factory):
    """A copy that also has the stores which only some users come to have."""
    site = Site(tmp_path_factory.mktemp("complete") / "data")
    shutil.copytree(lived.data, site.data, dirs_exist_ok=True)
    settings = site.settings
    Ledger(settings, "bim", "gone").mark_withdrawn(Withdrawn("gone", "", ""))
    Ledger(settings, "bim", "gone").mark_accepted(["a change"])
    with neighbours_table(settings, "germany").writer():
        pass
    housekeeping.keep_house(settings, [], 0)
    countries.write_pins(settings, "germany", countries.Pins())
    request_run(settings, "germany", Box(0, 0, 1, 1, srid=4326))
    write_decisions(settings, "plant", Decisions())
    History(settings, "office").note_sender("late.ifc", "0", "firm")
    _uploads(settings).add("week", "old.ifc", None, None, "firm")
    note_retired(settings, "pump-station", 1)
    with wishing(settings, "germany"), features.links_table(settings, "germany").writer():
        pass
    site.write("var/derived/alerts/bim.json", json.dumps({"format": webhook.FORMAT}))
    return site


def place_of(store, settings):
    if store.name == "receipts":
        return Ledger(settings, "bim", "pump-station").folder / "last.json"
    place, *_ = store.places(settings) or [settings.var / store.pattern]
    assert place.exists() or store.name == "the cluster's mark"
    return place


@contextmanager
def put_back_afterwards(place):
    saved = place.with_name("as-it-was")
    if place.exists():
        (shutil.copytree if place.is_dir() else shutil.copy2)(place, saved)
    try:
        yield
    finally:
        shutil.rmtree(place) if place.is_dir() else place.unlink(missing_ok=True)
        if saved.exists():
            saved.rename(place)


def make_newer(store, place):
    newer = store.format + 1
    if store.is_table:
        DeltaTable(place).alter.set_table_properties({"hss.format": str(newer)}, raise_if_not_exists=False)
    elif place.suffix == ".sqlite":
        with closing(sqlite3.connect(place)) as database, database:
            is_catalogue = place.stem == "catalogue"
            database.execute(
                f"UPDATE hss_catalogue SET format_version = {newer}"
                if is_catalogue
                else f"PRAGMA user_version = {newer}"
            )
    elif place.suffix == ".parquet":
        pq.write_table(
            pq.ParquetFile(place).read().replace_schema_metadata({"hss.format": str(newer)}), place
        )
    else:
        # Nothing else of its shape can be counted on.
        place.write_text(json.dumps({"format": newer, "new": []}) + "\n")


@pytest.mark.parametrize("store", all_stores(), ids=lambda store: store.name)
def test_a_store_from_a_newer_release_is_refused_untouched_and_the_doctor_says_so(complete, store):
    settings = complete.settings
    place = place_of(store, settings)
    with put_back_afterwards(place):
        make_newer(store, place)
        before = contents(place)
        with pytest.raises(HssError, match=r"Upgrade hss|needs a newer hss"):
            USES.get(store.name, _write_table)(settings, place)
        if store.is_table:
            with pytest.raises(HssError, match="Upgrade hss"):
                tidy_table(place, store.format, 5)
        with pytest.raises(HssError, match=f"{place.name} has format {store.format + 1}"):
            next(checks.of_stores(settings, [store])).run()
        assert contents(place) == before


JSON_STORES = [
    store for store in all_stores() if store.read_format is json_format and store.name != "parsed datasets"
]


@pytest.mark.parametrize("damage", [b"", b'{"format": 1, "el', b"\xff\0\0\0\0", b"[]", b'{"fornat": 1}'])
@pytest.mark.parametrize("store", JSON_STORES, ids=lambda store: store.name)
def test_a_damaged_json_store_is_named_with_its_mend_unless_it_can_be_made_again(complete, store, damage):
    settings = complete.settings
    place = place_of(store, settings)
    with put_back_afterwards(place):
        place.write_bytes(damage)
        is_received = place.is_relative_to(settings.kept) or store.name == "unfinished deliveries"
        if is_received or (store.name == "indexes of tiles" and damage):
            with pytest.raises(HssError, match=rf"{re.escape(place.name)} is damaged\. (Restore|Delete) it"):
                USES[store.name](settings, place)
            assert place.read_bytes() == damage
        else:
            USES[store.name](settings, place)


def test_every_table_database_and_versioned_file_is_a_declared_store(complete):
    var = complete.settings.var
    found = {log.parent for log in var.rglob("_delta_log")} | set(var.rglob("*.sqlite"))
    for file in filter(Path.is_file, var.rglob("*")):
        # A branch of tiles has its format in its folder's name, so another release never finds it.
        if re.match(rb'\{\s*"format"', file.read_bytes()[:20]) and file.name != "branch.json":
            found.add(file)
    assert found - {place for store in all_stores() for place in store.places(complete.settings)} == set()


@pytest.mark.long
def test_a_back_up_taken_during_work_and_the_inputs_give_everything_back(lived, tmp_path, monkeypatch):
    source = Site(tmp_path / "source")
    shutil.copytree(lived.data, source.data, dirs_exist_ok=True)
    with closing(Catalogue(source.settings)) as catalogue, catalogue.edit() as edit:
        entry = edit.all(Publication)[0]
        edit.change(entry, entry.item.model_copy(update={"roles": ("staff",)}))
    # What was received outlives its files.
    shutil.rmtree(source.data / "measurements/demo")
    for file in (source.data / "lod2").rglob("*.gml"):
        file.unlink()
    spool(source, entity("waiting"))
    expected = rows(source)
    expected["ngsi_history"].append(("waiting", "pumps", "1"))

    def then_a_run(copy):
        def step(*arguments, **options):
            copy(*arguments, **options)
            empty_spool(source.settings)

        return step

    monkeypatch.setattr(backup, "_copy_database", then_a_run(backup._copy_database))
    assert main(["--data", str(source.data), "backup", str(tmp_path / "saved")]) == 0

    restored = Site(tmp_path / "elsewhere")
    shutil.copytree(
        source.data, restored.data, dirs_exist_ok=True, ignore=shutil.ignore_patterns("var", "outbox")
    )
    shutil.copytree(tmp_path / "saved", restored.settings.kept)
    assert set(restored.sync().values()) == {None}
    assert (rows(restored), unsettled(restored)) == (expected, {})
    with closing(Catalogue(restored.settings)) as catalogue:
        assert list(catalogue.read().get(Publication, entry.id).item.roles) == ["staff"]
    assert len((restored.data / "sink/plant/hall/first_Pump/first_Pump.txt").read_text().splitlines()) == 1
    assert (tiles_root(restored.settings) / "pump-station/tileset.json").exists()


def test_each_back_up_beside_a_stream_holds_all_that_was_acknowledged_once(site, tmp_path):
    acknowledged, stop = [], threading.Event()

    def stream():
        while not stop.is_set():
            spool(site, entity(name := f"p{len(acknowledged)}"))
            acknowledged.append(name)
            empty_spool(site.settings)

    spool(site, entity("seed"))
    empty_spool(site.settings)
    with ThreadPoolExecutor(1) as pool:
        streaming = pool.submit(stream)
        try:
            for number in range(5):
                until(lambda n=number: len(acknowledged) > n or streaming.done(), "a notification")
                due, copy = {"seed", *acknowledged}, Site(tmp_path / str(number))
                backup.back_up(site.settings, copy.settings.kept)
                empty_spool(copy.settings)
                raw = RawSnapshot(copy.settings)
                held = [
                    json.loads(n.body)["data"][0]["id"]
                    for batch in raw.batches(0, raw.last_number)
                    for n in batch
                ]
                assert (due - set(held), len(held)) == (set(), len(set(held)))
        finally:
            stop.set()
        streaming.result()


def test_a_back_up_overwrites_nothing_and_leaves_no_half(site, tmp_path):
    site.write("var/kept/broken.sqlite", "no database" * 100)
    for target, message in [
        (tmp_path, "there already"),
        (site.data / "var/b", "inside"),
        (tmp_path / "b", "cannot be copied"),
    ]:
        with pytest.raises(HssError, match=message):
            backup.back_up(site.settings, target)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_a_back_up_goes_into_no_input_folder_and_is_noticed_if_restored_too_deep(lived, site):
    inbox = lived.data / "inbox"
    with pytest.raises(HssError, match=r"inside .*inbox\."):
        backup.back_up(lived.settings, inbox / "saved", [inbox])
    backup.back_up(lived.settings, site.settings.kept / "monday")
    (site.settings.kept / "lost+found").mkdir()
    (fault,) = [finding.text for finding in diagnose(site.settings) if finding.state == "fault"]
    assert "monday is a back-up that lies one level too deep" in fault
