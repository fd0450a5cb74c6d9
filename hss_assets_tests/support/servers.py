"""Real servers on loopback. Each lives for the whole test run; a test that stops one starts it again."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from hss_assets_tests.support import needs
from hss_assets_tests.support.waiting import until

HOST = "127.0.0.1"


def free_ports(count):
    sockets = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [s.getsockname()[1] for s in sockets]
    for s in sockets:
        s.close()
    return ports


def free_port():
    return free_ports(1)[0]


def accepts(port):
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False


def kill_tree(pid):
    """`kill -9` a process that a test started, and all its descendants."""
    with suppress(psutil.NoSuchProcess):
        family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()


class Server:
    host = HOST
    owner = None
    process = None

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()

    def start(self):
        if self.process is None:
            with (self.folder / "log").open("ab") as log:
                self.process = subprocess.Popen(
                    self.command, stdout=log, stderr=log, cwd=self.folder, user=self.owner
                )
            until(self._up, type(self).__name__)

    def stop(self):
        """Abruptly, with every open connection."""
        if self.process:
            kill_tree(self.process.pid)
            self.process.wait()
            self.process = None

    def is_ready(self):
        return accepts(self.port)

    @contextmanager
    def frozen(self):
        """The kernel still takes connections and bytes for it, and nothing answers."""
        family = [psutil.Process(self.process.pid)]
        family[0].suspend()
        family += family[0].children(recursive=True)
        try:
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.suspend()
            yield
        finally:
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.resume()

    def _up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return self.is_ready()


class Postgres(Server):
    user = "postgres"
    password = "not-checked"

    def __init__(self, folder):
        super().__init__(folder)
        programs = Path(needs.program("initdb")).resolve().parent
        if os.geteuid() == 0:
            self.owner = "postgres"
            shutil.chown(folder, self.owner)
        subprocess.run(
            [
                programs / "initdb",
                "-D",
                "db",
                "-U",
                self.user,
                "-A",
                "trust",
                "-E",
                "UTF8",
                "--no-locale",
                "-N",
            ],
            cwd=folder,
            user=self.owner,
            check=True,
            capture_output=True,
        )
        self.command = [programs / "postgres", "-D", "db", "-h", HOST, "-p", str(self.port), "-k", "", "-F"]

    def connect(self, database="postgres"):
        import psycopg2

        connection = psycopg2.connect(host=HOST, port=self.port, user=self.user, dbname=database)
        connection.autocommit = True
        return connection

    def create_database(self):
        name = f"test_{uuid.uuid4().hex[:12]}"
        with closing(self.connect()) as connection:
            connection.cursor().execute(f"CREATE DATABASE {name}")
        return name

    def url(self, database):
        return f"postgresql://{self.user}@{HOST}:{self.port}/{database}"

    def url_with_password(self, database):
        return self.url(database).replace("@", f":{self.password}@")

    def stop(self):
        if self.process:
            # PostgreSQL's "immediate" stop: as a crash, but it frees its shared memory.
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
            self.process = None

    def is_ready(self):
        import psycopg2

        with suppress(psycopg2.OperationalError), closing(self.connect()):
            return True
        return False


class Redis(Server):
    """It keeps nothing, so a restart loses every message."""

    password = "redis-test-secret"

    def __init__(self, folder):
        super().__init__(folder)
        self.url = f"redis://:{self.password}@{HOST}:{self.port}/0"
        self.command = [
            needs.program("redis-server"),
            *("--bind", HOST, "--port", str(self.port), "--save", "", "--requirepass", self.password),
        ]


class S3Server(Server):
    """SeaweedFS."""

    access_key_id = "hss-test"
    secret_access_key = "hss-test-secret"

    def __init__(self, folder):
        super().__init__(folder)
        keys = {"accessKey": self.access_key_id, "secretKey": self.secret_access_key}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        flags = [
            f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
        ]
        ports = free_ports(len(flags))
        self.port = ports[0]
        self.url = f"http://{HOST}:{self.port}"
        self.command = [
            needs.program("weed"),
            *("server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false"),
            *(
                "-s3",
                "-s3.config=s3.json",
                "-s3.port.iceberg=0",
                "-master.volumeSizeLimitMB=64",
                "-volume.max=500",
            ),
            *(f"-{flag}={port}" for flag, port in zip(flags, ports, strict=True)),
        ]

    def client(self):
        import boto3
        from botocore.config import Config

        return boto3.client(
            "s3",
            endpoint_url=self.url,
            region_name="us-east-1",
            aws_access_key_id=self.access_key_id,
            aws_secret_access_key=self.secret_access_key,
            config=Config(retries={"max_attempts": 1}),
        )

    def create_bucket(self):
        name = f"test-{uuid.uuid4().hex[:12]}"
        self.client().create_bucket(Bucket=name)
        return name

    def is_ready(self):
        from botocore.exceptions import BotoCoreError, ClientError

        with suppress(BotoCoreError, ClientError):
            if accepts(self.port):
                self.client().put_object(Bucket=self.create_bucket(), Key="ready", Body=b"yes" * 1000)
                return True
        return False


class Minio(S3Server):
    def __init__(self, folder):
        Server.__init__(self, folder)
        self.url = f"http://{HOST}:{self.port}"
        self.command = [
            *(
                "env",
                f"MINIO_ROOT_USER={self.access_key_id}",
                f"MINIO_ROOT_PASSWORD={self.secret_access_key}",
            ),
            *("MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off", needs.program("minio")),
            *("server", "--certs-dir", "certs", "--address", f"{HOST}:{self.port}", "data"),
        ]


class Sshd(Server):
    """OpenSSH with SFTP, for the user who runs the tests."""

    def __init__(self, folder, subsystem="internal-sftp", more=""):
        super().__init__(folder)
        program = needs.program("sshd")
        self.user = getpass.getuser()
        self.key_file = folder / "client"
        self.known_hosts = folder / "known_hosts"
        for name in ("host", "client"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        self.host_key = " ".join((folder / "host.pub").read_text().split()[:2])
        self.known_hosts.write_text(f"[{HOST}]:{self.port} {self.host_key}\n")
        (folder / "config").write_text(
            f"ListenAddress {HOST}:{self.port}\nHostKey {folder}/host\n"
            f"AuthorizedKeysFile {folder}/client.pub\n"
            f"StrictModes no\nUsePAM no\nPidFile none\nSubsystem sftp {subsystem}\n{more}\n"
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        self.command = [program, "-D", "-e", "-f", str(folder / "config")]


@contextmanager
def running(kind, **options):
    # Not under pytest's own folder, which the postgres user cannot enter.
    with tempfile.TemporaryDirectory(prefix="hss-server-", ignore_cleanup_errors=True) as folder:
        server = kind(Path(folder), **options)
        try:
            server.start()
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    with running(Postgres) as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    with running(S3Server) as server:
        yield server


@pytest.fixture(scope="session")
def sshd():
    with running(Sshd) as server:
        yield server
