"""The routes, as senders use them."""

import hashlib
import os
import shutil
import signal
import subprocess

import httpx
import psutil
import pytest

from hss_assets.bim.inbox.places import Folder
from hss_assets_tests.deliveries.files import GROUP, deliver, ids, numbers, walls
from hss_assets_tests.support.http import bearer, client_for
from hss_assets_tests.support.waiting import until

TOKENS = {
    "HSS_SERVER_ADMIN_TOKEN": "the-secret-of-the-admin",
    "HSS_SERVER_TOKENS": '{firm = {groups = ["hall"], roles = ["hss-reader"]}, guest = {roles = ["guest"]}}',
    "HSS_SERVER_TOKENS_FIRM_SECRET": "the-secret-of-the-firm",
    "HSS_SERVER_TOKENS_GUEST_SECRET": "the-secret-of-the-guest",
}
ADMIN, FIRM, GUEST = (bearer(f"the-secret-of-the-{name}") for name in ("admin", "firm", "guest"))
HALL = "/api/v1/groups/hall"


@pytest.fixture
def client(site):
    site.variables |= TOKENS
    with client_for(site.settings) as client:
        client.headers.update(FIRM)
        yield client


def inbox(site):
    return sorted(str(file.relative_to(site.data)) for file in site.data.glob("inbox/**/*") if file.is_file())


def test_no_name_leaves_the_group(site, client, tmp_path):
    site.write("inbox/hall/sub/a.ifc", "a")
    (site.data / "inbox/hall/link").symlink_to(tmp_path)
    names = [
        "..%2Fx.ifc",
        "%2E%2E/x.ifc",
        "%2Fx.ifc",
        "..%5Cx.ifc",
        "C:x.ifc",
        "a%00.ifc",
        "%FF.ifc",
        ".x.ifc",
    ]
    for name in (*names, "", "x.part", "x" * 300, "link/x.ifc", "sub", "sub/a.ifc/x.ifc"):
        assert client.put(f"{HALL}/files/{name}", content=b"x").status_code == 400, name
    for group in ("%2E%2E", ".hidden", "a%5Cb", "city-germany-lod2"):
        assert (
            client.put(f"/api/v1/groups/{group}/files/x.ifc", content=b"x", headers=ADMIN).status_code == 400
        )
    assert (
        client.delete(
            f"{HALL}/files/link/data/inbox/hall/sub/../sub/a.ifc".replace("..", "%2E%2E")
        ).status_code
        == 400
    )
    too_large = client.put(f"{HALL}/files/x.ifc", content=b"x", headers={"Content-Length": str(2**31 + 1)})
    assert too_large.status_code == 413
    assert [file.name for file in tmp_path.rglob("*.ifc")] == ["a.ifc"]


def test_a_sender_has_only_its_own_groups_and_none_of_their_settings(site, client):
    site.write("inbox/depot/a.ifc", "a")
    assert client.get("/api/v1/groups").json() == {"groups": ["hall"], "may_create": False}
    for path in ("groups/depot", "groups/depot/revisions/1/changes", "groups/nowhere", "status"):
        assert client.get(f"/api/v1/{path}").status_code == 403
    assert client.put("/api/v1/groups/depot/files/a.ifc", content=b"x").status_code == 403
    assert client.put(f"{HALL}/files/a.ifc", content=b"x", headers=GUEST).status_code == 403
    assert client.get(HALL, headers=GUEST).status_code == 403
    for name in ("group.toml", "GROUP.TOML", "directory.prj", "sub/Client.IDS"):
        assert client.put(f"{HALL}/files/{name}", content=b"x").status_code == 403
        assert client.delete(f"{HALL}/files/{name}").status_code == 403
    assert client.put(f"{HALL}/files/client.ids", content=ids(), headers=ADMIN).status_code == 201
    assert inbox(site) == ["inbox/depot/a.ifc", "inbox/hall/client.ids"]


def test_a_sender_cannot_get_round_the_gate(site, client):
    deliver(site, walls(0, rating=None))
    site.write("inbox/hall/client.ids", ids(name="&lt;b&gt;Rated"))
    client.put(f"{HALL}/files/model.ifc", content=walls(0, 2))
    site.sync("bim")
    assert client.post(f"{HALL}/revisions/1/rollback").status_code == 202
    assert "1 element fails" in site.sync("bim")[GROUP]
    assert (len(numbers(site)), client.get(HALL).json()["state"]) == (2, "held")
    assert "<h2>&lt;b&gt;Rated</h2>" in client.get(f"{HALL}/revisions/1/report").text
    assert client.get(f"{HALL}/revisions/1/requirements/map").json() == {"passed": [], "failed": [1]}
    assert client.post(f"{HALL}/revisions/1/accept").status_code == 403
    assert client.post(f"{HALL}/revisions/2/accept", headers=ADMIN).status_code == 409
    assert client.post(f"{HALL}/revisions/1/accept", headers=ADMIN).status_code == 202
    assert site.sync("bim") == {GROUP: None}
    assert site.sql("SELECT sender, accepted_by, restored_by FROM revisions ORDER BY revision") == [
        (None, "admin_token", "firm"),
        ("firm", None, None),
    ]


def test_a_delivery_is_one_revision_even_if_the_server_dies_while_it_moves_in(site, client, monkeypatch):
    deliver(site, walls(0), "old.ifc")
    for name in "abc":
        client.put(f"{HALL}/files/{name}.ifc?delivery=w1", content=walls(ord(name) % 9 * 2, seed=name))
    client.delete(f"{HALL}/files/old.ifc?delivery=w1")
    assert (inbox(site), site.sync("bim")) == (["inbox/hall/old.ifc"], {})
    assert client.post(f"{HALL}/deliveries/w1", headers=ADMIN).status_code == 404
    put, done = Folder.put, []

    def once(*arguments):
        if done:
            raise OSError(5, "Input/output error")
        done.append(put(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "put", once)
        assert client.post(f"{HALL}/deliveries/w1").status_code == 503
    assert site.sync("bim") == {GROUP: None}
    assert site.sql("SELECT sender, files FROM revisions WHERE revision > 1") == [
        ("firm", ["a.ifc", "b.ifc", "c.ifc"])
    ]


def test_an_upload_takes_flat_memory_and_kill_9_leaves_the_old_file(site):
    old = site.write("inbox/hall/model.ifc", "old")
    block = os.urandom(1 << 20)
    command = site.command("serve", "--port", 0)
    with subprocess.Popen(command, env=site.environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = f"{server.stdout.readline().split()[-1]}{HALL}/files"
            httpx.put(f"{url}/small.e57", content=block, timeout=120).raise_for_status()
            memory = []

            def blocks(count):
                for _ in range(count):
                    memory.append(psutil.Process(server.pid).memory_info().rss)
                    yield block

            answer = httpx.put(f"{url}/large.e57", content=blocks(150), timeout=120).json()
            assert answer["sha256"] == hashlib.sha256(block * 150).hexdigest()
            assert max(memory) - memory[0] < 30e6

            def cut_short():
                yield from blocks(4)
                until(lambda: any(f.stat().st_size for f in site.data.glob("var/uploads/open/.*")), "a part")
                server.send_signal(signal.SIGKILL)
                yield from [block] * 20

            with pytest.raises(httpx.TransportError):
                httpx.put(f"{url}/model.ifc", content=cut_short(), timeout=120)
        finally:
            server.kill()
    assert (old.read_text(), len(inbox(site))) == ("old", 3)
    (site.data / "inbox/hall/large.e57").unlink()


def test_an_upload_is_not_taken_for_the_rename_of_a_group_that_is_gone(site, client):
    site.write("inbox/vault/model.ifc", walls(0, 2))
    site.sync("bim")
    site.write("inbox/hall/README.txt", "Send the model here.")
    shutil.rmtree(site.data / "inbox/vault")
    assert client.put(f"{HALL}/files/model.ifc", content=walls(0, 2)).status_code == 201
    assert site.sync("bim")[GROUP] is None
    assert site.sql("SELECT group_name, sender FROM revisions ORDER BY 1") == [
        ("hall", "firm"),
        ("vault", None),
    ]
    assert "vault" not in client.get(HALL).text
    assert (site.data / "outbox/vault.zip").exists()
