"""The flow through the reconciler and Dagster."""

import os
import time

import pytest

from hss_assets.errors import SettingsError
from hss_assets.publish.items import Publication
from hss_assets.publish.settings import PublishSettings, tiles_root
from hss_assets_tests.publish.archives import contents, drop, entries, publish, publisher, seen, write_zip
from hss_assets_tests.support.cases import ChangeCases

RAN = {("publish", "plant"): None}


def shown(site, name="plant"):
    return seen(lambda path: (tiles_root(site.settings) / name / path).read_bytes())[1]


def stamps(site):
    return {
        file: file.stat().st_mtime_ns for file in site.data.glob("var/derived/publish/**/*") if file.is_file()
    }


class TestChanges(ChangeCases):
    flow = stage = "publish"

    def put(self, site, name, version):
        return drop(site, name, contents(version))

    def shown(self, site, name):
        assert name in [entry.item.title for entry in entries(site, Publication)]
        return shown(site, name)

    def delete_output(self, site, name):
        (tiles_root(site.settings) / name / "tiles" / "same.glb").unlink()

    def remove_input(self, site, file):
        file.unlink()


def test_a_new_timestamp_alone_writes_no_file(site):
    file = drop(site)
    site.sync("publish")
    before, publications = stamps(site), entries(site, Publication)
    os.utime(file)
    assert site.sync("publish") == RAN
    assert (stamps(site), entries(site, Publication)) == (before, publications)


def test_a_half_copied_archive_is_parked_and_the_last_publication_stays(site):
    site.write("hss.toml", "[publish]\ninbox = 'deliveries'")
    file = write_zip(site.data / "deliveries" / "plant.ZIP", contents("A"))
    assert site.sync("publish") == RAN
    before = stamps(site)
    site.write(file, write_zip(file, contents("B")).read_bytes()[:-1000])
    assert "plant.ZIP is damaged, half copied" in site.sync("publish")["publish", "plant"]
    assert (site.status("publish")["publish", "plant"].retry, stamps(site)) == (False, before)


def test_a_lost_catalogue_is_filled_again_for_every_archive(site):
    drop(site)
    site.sync("publish")
    (site.settings.kept / "catalogue.sqlite").unlink()
    publish(site, "other")
    site.sync("publish")
    assert [entry.item.title for entry in entries(site, Publication)] == ["other", "plant"]


def test_old_tiles_are_cleared_with_no_new_change_even_when_the_archive_is_gone(site, monkeypatch):
    for version in "AB":
        publish(site, files=contents(version))
    (site.data / "outbox" / "plant.zip").unlink()
    old = tiles_root(site.settings) / "plant" / "tiles" / "changing.glb"
    assert (site.sync("publish"), old.exists()) == ({}, True)
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3600)
    assert site.sync("publish") == {("publish_clearing", "old tiles"): None}
    assert (site.sync("publish"), old.exists(), shown(site)) == ({}, False, "B")


def test_a_withdrawn_archive_stays_away_until_its_content_changes(site):
    file = drop(site)
    site.sync("publish")
    done = site.hss("withdraw", "publish", "plant", "--yes")
    assert (done.returncode, 'the Publication "plant"' in done.stdout + done.stderr) == (0, True)
    os.utime(file)
    site.sync("publish")
    assert (entries(site, Publication), stamps(site)) == ([], {})
    drop(site, files=contents("B"))
    assert (site.sync("publish"), shown(site)) == (RAN, "B")


def test_without_a_client_the_run_lists_the_values_to_enter(site):
    site.write(
        "hss.toml",
        """[publish]
        wfs.backend = "manual"
        catalogue.backend = "manual"
        data.public_url = "https://site.example/ogc/wfs/{name}"
        """,
    )
    drop(site, "north hall")
    site.sync("publish")
    listed = "\n".join(site.status("publish")["publish", "north hall"].last.warnings)
    for value in (
        '"north hall/north hall.gpkg"',
        "keyword NIFI",
        "http://127.0.0.1:8000/files/north%20hall/tileset.json",
        "id property FeatureID, feature type features, WFS URL https://site.example/ogc/wfs/north%20hall",
    ):
        assert value in listed
    assert entries(site, Publication) == []


_PLUG_IN = """
from hss_assets.publish.backends.interface import Outcome

class Client:
    def __init__(self, context):
        self.server = f"{context.options['url']} as {context.secret}"

    def publish(self, spec):
        return Outcome(done=[f"{spec.title} on {self.server}"])

    def made_for(self, name):
        return [f"{name} on {self.server}"]
"""


def test_another_package_plugs_a_back_end_in_through_an_entry_point(site, monkeypatch):
    site.write("packages/admin_client.py", _PLUG_IN)
    site.write("packages/admin_client-1.dist-info/METADATA", "Name: admin-client\nVersion: 1\n")
    site.write(
        "packages/admin_client-1.dist-info/entry_points.txt",
        "[hss.catalogue_backends]\nadmin = admin_client:Client",
    )
    site.write("hss.toml", "[publish.catalogue]\nbackend = 'admin'\noptions.url = 'there'")
    site.variables["HSS_PUBLISH_CATALOGUE_SECRET"] = "key"
    with pytest.raises(SettingsError, match="the back ends are builtin, manual"):
        publish(site)
    monkeypatch.syspath_prepend(site.data / "packages")
    assert publish(site)[2].done == ["plant on there as key"]
    assert publisher(site).published()[0] == "plant on there as key"


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("tiles.path = 'all'", "must hold {name}"),
        ("tiles.path = '/srv/{name}'", "below `root`"),
        ("tiles.public_url = 'https://x.example/{title}'", "hold {name} or {path}"),
        ("tiles.s3.bucket = 'b'", "set `public_url`"),
        ("data.sftp = {host = 'h', user = 'u'}", "set `key_file`"),
        ("data.sftp = {host = 'h', user = 'u', password = 'p'}", "HSS_PUBLISH_DATA_SFTP_PASSWORD"),
        ("wfs.backend = 'mapserver'", "set `data.public_url`"),
    ],
)
def test_mistakes_in_the_settings_name_their_mend(site, toml, message):
    site.write("hss.toml", f"[publish]\n{toml}")
    with pytest.raises(SettingsError, match=message):
        site.settings.section(PublishSettings)
