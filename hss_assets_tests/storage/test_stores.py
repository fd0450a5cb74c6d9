import asyncio
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import asyncssh
import pytest
from botocore.awsrequest import AWSResponse

from hss_assets.errors import InputError, OutageError, SettingsError
from hss_assets.storage.stores.access import S3Settings, SftpSettings
from hss_assets.storage.stores.s3_client import s3_client
from hss_assets.storage.stores.s3_store import S3Store
from hss_assets.storage.stores.sftp_store import SftpStore
from hss_assets.storage.stores.store import FolderStore
from hss_assets_tests.support.servers import HOST, Minio, Sshd, running


def sftp_store(sshd, root, **changes):
    given = {"host": sshd.host, "port": sshd.port, "user": sshd.user, "key_file": str(sshd.key_file)}
    return SftpStore(SftpSettings(**{**given, "known_hosts": str(sshd.known_hosts), **changes}), str(root))


def s3_store(server, bucket, url=None, **base):
    keys = {"access_key_id": server.access_key_id, "secret_access_key": server.secret_access_key}
    config = S3Settings(bucket=bucket, endpoint_url=url or server.url, region="us-east-1", **keys)
    return S3Store(s3_client(config, base), bucket, "root")


@pytest.fixture(scope="module")
def minio():
    with running(Minio) as server:
        yield server


@pytest.fixture(params=["folder", "sftp", "s3", pytest.param("minio", marks=pytest.mark.long)])
def store(request, tmp_path):
    if request.param == "folder":
        made = FolderStore(tmp_path / "root")
    elif request.param == "sftp":
        made = sftp_store(request.getfixturevalue("sshd"), tmp_path / "root")
    else:
        server = request.getfixturevalue("s3_server" if request.param == "s3" else "minio")
        made = s3_store(server, server.create_bucket())
    with made:
        yield made


def test_every_store_keeps_the_same_contract(store, tmp_path):
    assert (store.list("a"), store.read("a/none"), store.size("a/none")) == ({}, None, None)
    (tmp_path / "big").write_bytes(bytes(range(256)) * 40_000)
    store.put("a/deep/é +%.glb", tmp_path / "big")
    store.put("a/.hidden", b"first")
    store.put("a/.hidden", b"2nd")
    store.put("ab/other", b"")
    assert store.list("a") == {"deep/é +%.glb": 10_240_000, ".hidden": 3}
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


def test_an_upload_over_tls_is_not_framed_as_aws_chunked(s3_server, tmp_path):
    """boto3 frames only what it sends by https, so the requests are caught before they leave."""
    store, sent = s3_store(s3_server, "bucket", f"https://{HOST}:1"), []

    def catch(request, **_):
        sent.append((dict(request.headers), request.body.read()))
        return AWSResponse(request.url, 200, {}, SimpleNamespace(stream=lambda: [b""]))

    store._client.meta.events.register("before-send", catch)
    (tmp_path / "file").write_bytes(b"content")
    for content in (b"content", tmp_path / "file"):
        store.put("a", content)
    assert [body for _, body in sent] == [b"content"] * 2
    assert not any(re.search("encoding|trailer|checksum", name, re.I) for head, _ in sent for name in head)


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
    return running(Sshd, subsystem=f"internal-sftp -P {requests}")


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


def test_one_session_is_enough_for_uploads_side_by_side(tmp_path):
    files = {f"a/b/{number}": bytes([number]) * 100_000 for number in range(20)}
    with (
        running(Sshd, more="MaxSessions 1") as server,
        sftp_store(server, tmp_path) as store,
        ThreadPoolExecutor(store.parallel_puts) as pool,
    ):
        list(pool.map(store.put, files, files.values()))
    assert {key: (tmp_path / key).read_bytes() for key in files} == files


@pytest.mark.parametrize(
    ("signing", "known", "is_trusted"),
    [
        ([], "@cert-authority *,!other {ca}", True),
        ([], "not a line\n@cert-authority [127.0.0.*]:{port} {ca}", True),
        ([], "@cert-authority *.example.org {ca}", False),
        ([], "@cert-authority * {ca}\n@revoked * {ca}", False),
        (["-n", "elsewhere"], "@cert-authority * {ca}", False),
        (["-V", "20200101:20200102"], "@cert-authority * {ca}", False),
    ],
)
def test_a_host_is_trusted_by_its_certificate_where_openssh_trusts_it(
    sshd, tmp_path, signing, known, is_trusted
):
    ca, host, hosts = tmp_path / "ca", tmp_path / "host", tmp_path / "known_hosts"
    for key in (ca, host):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    subprocess.run(["ssh-keygen", "-q", "-s", ca, "-h", "-I", "x", "-n", HOST, *signing, host], check=True)
    with running(Sshd, more=f"HostKey {host}\nHostCertificate {host}-cert.pub") as server:
        hosts.write_text(known.format(ca=ca.with_suffix(".pub").read_text().strip(), port=server.port) + "\n")
        ssh = ["ssh", "-F", "none", "-p", str(server.port), "-i", server.key_file, "-oBatchMode=yes"]
        theirs = subprocess.run([*ssh, f"-oUserKnownHostsFile={hosts}", HOST, "true"], capture_output=True)
        assert (theirs.returncode == 0) == is_trusted
        with (
            sftp_store(server, tmp_path / "root", known_hosts=str(hosts)) as store,
            nullcontext() if is_trusted else pytest.raises(OutageError, match="othing was sent"),
        ):
            store.put("a", b"x")
    assert (tmp_path / "root/a").exists() == is_trusted


class _PasswordOnly(asyncssh.SSHServer):
    """A stand-in, because OpenSSH checks passwords only for real accounts of the machine."""

    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        return (username, password) == ("me", "right")


def test_signing_in_with_a_password(tmp_path):
    key = asyncssh.generate_private_key("ssh-ed25519")
    (tmp_path / "a").write_bytes(b"7 bytes")

    def size(port, password):
        host_key = key.export_public_key().decode()
        config = SftpSettings(host=HOST, port=port, user="me", password=password, host_key=host_key)
        with SftpStore(config, str(tmp_path)) as store:
            return store.size("a")

    async def serve():
        options = {"server_factory": _PasswordOnly, "server_host_keys": [key], "sftp_factory": True}
        async with asyncssh.listen(HOST, 0, **options) as server:
            assert await asyncio.to_thread(size, server.get_port(), "right") == 7
            with pytest.raises(OutageError, match="refused the key or password of me"):
                await asyncio.to_thread(size, server.get_port(), "wrong")

    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, serve()).result()
