"""An SQLite catalogue when the data folder moves to PostgreSQL."""

import shutil
from contextlib import closing

import pytest

from hss_assets.errors import SettingsError
from hss_assets.publish.catalogue import Catalogue
from hss_assets.publish.catalogue_file import catalogue_file
from hss_assets.publish.items import Item, Publication
from hss_assets.storage.cluster.settings import DATABASE_VARIABLE
from hss_assets_tests.publish.archives import entries, publish


def describe(site, text):
    with closing(Catalogue(site.settings)) as catalogue, catalogue.edit() as edit:
        (entry,) = edit.all(Publication)
        edit.change(entry, entry.item.model_copy(update={"description": text}))


@pytest.fixture
def before(site):
    publish(site)
    describe(site, "Typed by a person: é")
    return entries(site, Item)


def test_every_entry_moves_with_its_id_and_edits_and_the_file_is_kept(site, before, database):
    original = catalogue_file(site.settings).read_bytes()
    assert len(before) > 3
    assert entries(site, Item) == before
    assert [file.read_bytes() for file in site.settings.kept.glob("catalogue*")] == [original]
    assert not catalogue_file(site.settings).exists()
    publish(site)
    assert entries(site, Item) == before


def test_a_move_that_was_killed_before_the_rename_goes_on(site, before, database):
    entries(site, Item)
    next(site.settings.kept.glob("catalogue-moved-*")).rename(catalogue_file(site.settings))
    assert entries(site, Item) == before
    assert not catalogue_file(site.settings).exists()


def test_two_different_catalogues_are_refused_and_both_stay(site, before, database):
    describe(site, "Newer")
    shutil.copy(next(site.settings.kept.glob("catalogue-moved-*")), catalogue_file(site.settings))
    with pytest.raises(SettingsError, match="each hold a catalogue"):
        entries(site, Item)
    catalogue_file(site.settings).unlink()
    assert entries(site, Publication)[0].item.description == "Newer"


def test_going_back_to_file_locks_keeps_the_catalogue(site, before, database, postgres, monkeypatch):
    entries(site, Item)
    monkeypatch.delenv(DATABASE_VARIABLE)
    with pytest.raises(SettingsError, match=f"Set {DATABASE_VARIABLE}"):
        entries(site, Item)
    (site.settings.kept / "cluster.json").unlink()
    site.variables["HSS_PUBLISH_DATABASE_URL"] = postgres.url(database)
    assert entries(site, Item) == before


def test_the_catalogues_own_address_may_be_spelt_as_libpq_allows(site, postgres):
    url = postgres.url(postgres.create_database())
    site.variables["HSS_PUBLISH_DATABASE_URL"] = url.replace("postgresql://", "postgres://")
    publish(site)
    assert len(entries(site, Publication)) == 1
