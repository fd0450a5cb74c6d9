import re
import socket
import subprocess
import threading
from contextlib import closing

import paramiko
import pytest

from hss_assets.errors import InputError, OutageError, SettingsError
from hss_assets.storage.stores.access import SftpSettings
from hss_assets.storage.stores.s3_store import S3Store
from hss_assets.storage.stores.sftp_store import SftpStore
from hss_assets.storage.stores.store import FolderStore
from hss_assets_tests.support.servers import HOST, Sshd, running


def sftp_store(sshd, root, **changes):
    given = {"host": sshd.host, "port": sshd.port, "user": sshd.user, "key_file": str(sshd.key_file)}
    return SftpStore(SftpSettings(**{**given, "known_hosts": str(sshd.known_hosts), **changes}), str(root))


@pytest.fixture(params=["folder", "sftp", "s3"])
def store(request, tmp_path):
    if request.param == "folder":
        made = FolderStore(tmp_path / "root")
    elif request.param == "sftp":
        made = sftp_store(request.getfixturevalue("sshd"), tmp_path / "root")
    else:
        server = request.getfixturevalue("s3_server")
        made = S3Store(server.client(), server.create_bucket(), "root")
    with made:
        yield made


def test_every_store_keeps_the_same_contract(store, tmp_path):
    assert (store.list("a"), store.read("a/none"), store.size("a/none")) == ({}, None, None)
    (tmp_path / "big").write_bytes(bytes(range(256)) * 1000)
    store.put("a/deep/é +%.glb", tmp_path / "big")
    store.put("a/.hidden", b"first")
    store.put("a/.hidden", b"2nd")
    store.put("ab/other", b"")
    assert store.list("a") == {"deep/é +%.glb": 256_000, ".hidden": 3}
    assert store.read("a/deep/é +%.glb") == (tmp_path / "big").read_bytes()
    assert (store.read("a/.hidden"), store.size("a/.hidden"), store.size("a/.hid")) == (b"2nd", 3, None)
    store.delete(["a/deep/é +%.glb", "a/.hidden", "a/none"])
    assert store.list() == {"ab/other": 0}
    assert not (tmp_path / "root" / "a").exists()
    store.put("a/deep/again", b"x")
    with pytest.raises(InputError, match="leaves its store"):
        store.put("../out", b"x")


def test_a_folder_that_cannot_be_written_is_an_outage(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutageError, match=r"Cannot write .*file/a"):
        FolderStore(tmp_path / "file").put("a", b"x")


def test_s3_objects_carry_their_type_and_caching(s3_server):
    client, bucket = s3_server.client(), s3_server.create_bucket()
    heads = []
    for key in ("tileset.json", "0123456789abcdef0123.glb"):
        S3Store(client, bucket).put(key, b"x")
        head = client.head_object(Bucket=bucket, Key=key)
        heads.append((head["ContentType"], head["CacheControl"]))
    assert heads == [("application/json", "no-cache"), ("model/gltf-binary", "max-age=31536000, immutable")]
    with pytest.raises(OutageError, match="s3://no-such-bucket/"):
        S3Store(client, "no-such-bucket").list()


def test_nothing_is_sent_to_a_host_whose_key_is_unknown_or_different(sshd, tmp_path):
    other_key = sshd.key_file.with_suffix(".pub").read_text()
    for changes, error, message in [
        (
            {"known_hosts": str(tmp_path / "none")},
            OutageError,
            f'set host_key = "{re.escape(sshd.host_key)}"',
        ),
        ({"host_key": other_key}, OutageError, "not the expected"),
        ({"host_key": "SHA256:abc"}, SettingsError, "must be a public key"),
    ]:
        with sftp_store(sshd, tmp_path, **changes) as store, pytest.raises(error, match=message):
            store.put("a", b"x")
    assert list(tmp_path.iterdir()) == []
    for line in (sshd.host_key, sshd.known_hosts.read_text()):
        with sftp_store(sshd, tmp_path, known_hosts=str(tmp_path / "none"), host_key=line) as store:
            assert store.list() == {}


def test_a_private_key_may_have_a_passphrase(sshd, tmp_path):
    key = tmp_path / "key"
    key.write_bytes(sshd.key_file.read_bytes())
    key.chmod(0o600)
    subprocess.run(["ssh-keygen", "-q", "-p", "-a", "1", "-N", "open sesame", "-f", key], check=True)
    with sftp_store(sshd, tmp_path, key_file=str(key), key_passphrase="open sesame") as store:
        assert store.size("key") == key.stat().st_size
    with (
        sftp_store(sshd, tmp_path, key_file=str(key)) as store,
        pytest.raises(SettingsError, match="private key"),
    ):
        store.list()


def sshd_without(requests):
    class Limited(Sshd):
        def __init__(self, folder):
            super().__init__(folder)
            config = folder / "config"
            config.write_text(config.read_text().replace("internal-sftp", f"internal-sftp -P {requests}"))

    return running(Limited)


def test_a_file_stays_if_the_server_refuses_to_rename_its_successor(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    with (
        sshd_without("posix-rename,rename") as server,
        sftp_store(server, tmp_path) as store,
        pytest.raises(OutageError, match="Cannot write"),
    ):
        store.put("a", b"new")
    assert (tmp_path / "a").read_bytes() == b"old"


def test_a_server_without_posix_rename_is_written_to_all_the_same(tmp_path):
    with sshd_without("posix-rename") as server, sftp_store(server, tmp_path) as store:
        store.put("a", b"old")
        store.put("a", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"new"}


class _PasswordOnly(paramiko.ServerInterface, paramiko.SFTPServerInterface):
    """A stand-in, because OpenSSH checks passwords only for real accounts of the machine."""

    def __init__(self, *_):
        pass

    def check_auth_password(self, username, password):
        return paramiko.AUTH_SUCCESSFUL if (username, password) == ("me", "right") else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, channel):
        return paramiko.OPEN_SUCCEEDED

    def stat(self, path):
        found = paramiko.SFTPAttributes()
        found.st_size = 7
        return found


@pytest.mark.parametrize("password", ["right", "wrong"])
def test_signing_in_with_a_password(password):
    key, transports = paramiko.ECDSAKey.generate(), []

    def accept():
        transports.append(transport := paramiko.Transport(listener.accept()[0]))
        transport.add_server_key(key)
        transport.set_subsystem_handler("sftp", paramiko.SFTPServer, _PasswordOnly)
        transport.start_server(server=_PasswordOnly())

    with closing(socket.create_server((HOST, 0))) as listener:
        threading.Thread(target=accept, daemon=True).start()
        host_key = f"{key.get_name()} {key.get_base64()}"
        config = SftpSettings(
            host=HOST, port=listener.getsockname()[1], user="me", password=password, host_key=host_key
        )
        with SftpStore(config, "") as store:
            if password == "right":
                assert store.size("a") == 7
            else:
                with pytest.raises(OutageError, match="refused the key or password of me"):
                    store.size("a")
    transports[0].close()
