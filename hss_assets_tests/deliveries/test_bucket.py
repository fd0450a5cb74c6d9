"""An inbox in a real S3 server."""

import socket
import time

import pytest

from hss_assets.reconcile.survey import BRIEFLY, survey
from hss_assets_tests.bim import test_changes
from hss_assets_tests.bim.ifc_files import box_model
from hss_assets_tests.deliveries.files import GROUP, ids, numbers, walls
from hss_assets_tests.support.http import client_for


class Inbox:
    def __init__(self, site, server):
        self.client, self.bucket = server.client(), server.create_bucket()
        site.variables |= {
            "HSS_BIM_S3_BUCKET": self.bucket,
            "HSS_BIM_S3_PREFIX": "site/in",
            "HSS_BIM_S3_ENDPOINT_URL": server.url,
            "HSS_BIM_S3_REGION": "us-east-1",
            "HSS_BIM_S3_ACCESS_KEY_ID": server.access_key_id,
            "HSS_BIM_S3_SECRET_ACCESS_KEY": server.secret_access_key,
        }

    def put(self, path, text):
        self.client.put_object(Bucket=self.bucket, Key=f"site/in/{path}", Body=text.encode())
        return path

    def remove(self, path):
        self.client.delete_object(Bucket=self.bucket, Key=f"site/in/{path}")


@pytest.fixture
def inbox(site, s3_server):
    return Inbox(site, s3_server)


@pytest.mark.long
def test_uploads_the_gate_and_a_rollback_work_in_a_bucket(site, inbox, hss):
    inbox.put("client.ids", ids())
    inbox.put("hall/scan.e57", "never fetched")
    with client_for(site.settings) as client:
        for text in (walls(0), walls(0, 2), walls(0, 2, 4, rating=None)):
            client.put("/api/v1/groups/hall/files/sub/model.ifc", content=text).raise_for_status()
            site.sync("bim")
        seen = client.get("/api/v1/groups/hall").json()
    assert [(one["sender"], one["state"]) for one in seen["revisions"]] == [
        ("anyone", state) for state in ("built", "built", "held")
    ]
    assert hss("rollback", "hall", 1, "--yes")[0] == 0
    assert (len(numbers(site)), site.status("bim")[GROUP].state) == (1, "fresh")
    assert not (site.data / "inbox").exists()


def test_a_look_does_not_wait_for_a_bucket_that_is_silent(site, inbox):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        site.variables["HSS_BIM_S3_ENDPOINT_URL"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        [status] = survey(site.stages("bim")[0], patience=BRIEFLY)
        assert (status.state, status.reason) == ("waiting", "its bucket is being listed")


@pytest.mark.long
class TestChangesInABucket(test_changes.TestChanges):
    """An object appears whole and has no time that a sender can set, so those cases differ."""

    @pytest.fixture(autouse=True)
    def _bucket(self, inbox):
        self.inbox = inbox

    def put(self, site, name, version):
        return self.inbox.put(f"{name}/model.ifc", box_model(seed=version, height={"A": 3, "B": 4}[version]))

    test_a_file_moved_in_with_an_old_mtime = test_a_same_size_overwrite_with_the_mtime_restored = None

    def test_a_slow_copy(self, site):
        site.variables["HSS_SETTLE_SECONDS"] = "1"
        self.put(site, self.name, "A")
        assert (self.state(site).state, self.state(site).due) == ("waiting", False)
        time.sleep(1)
        assert self.state(site).due
        assert (self.sync(site), self.shown(site, self.name)) == ([], "A")

    def test_a_partition_removed_and_restored(self, site):
        self.inbox.remove(self.show(site, "A"))
        assert (self.sync(site), self.shown(site, self.name)) == ([], "A")
        self.show(site, "B")

    def test_the_input_folder_unmounted(self, site):
        self.show(site, "A")
        site.variables["HSS_BIM_S3_BUCKET"] = "no-such-bucket"
        assert "s3://no-such-bucket/site/in/ cannot be listed" in self.sync(site)[0]
        assert self.shown(site, self.name) == "A"
        site.variables["HSS_BIM_S3_BUCKET"] = self.inbox.bucket
        assert site.sync(self.flow) == {}
