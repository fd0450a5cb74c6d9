"""A store on an SFTP server."""

import io
import posixpath
import stat
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from hss_assets.errors import OutageError, SettingsError
from hss_assets.storage.stores.access import SftpSettings
from hss_assets.storage.stores.store import Store, checked_key, folders_of

_FAULTS = (OSError, EOFError, paramiko.SSHException, paramiko.SFTPError)


class SftpStore(Store):
    """Connects at first use. `resolve` turns a path in the settings into a local file."""

    # Each file costs several round trips. OpenSSH allows ten sessions on a connection.
    parallel_puts = 4

    def __init__(self, config: SftpSettings, root: str, resolve: Callable[[str], Path] = Path) -> None:
        self._config = config
        self._root = root
        self._resolve = resolve
        self._client: paramiko.SSHClient | None = None
        self._idle: list[paramiko.SFTPClient] = []
        self._lock = threading.Lock()
        self._known_folders = {"", "/"}

    def put(self, key: str, content: Path | bytes) -> None:
        target = self._path(key)
        hidden = _hidden_name(target)
        with (
            self._session("write", key) as sftp,
            io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as source,
        ):
            self._make_folder(sftp, posixpath.dirname(target))
            sftp.putfo(source, hidden, confirm=True)
            _rename(sftp, hidden, target)

    def size(self, key: str) -> int | None:
        with self._session("look at", key) as sftp, suppress(FileNotFoundError):
            return sftp.stat(self._path(key)).st_size
        return None

    def read(self, key: str) -> bytes | None:
        with self._session("read", key) as sftp, suppress(FileNotFoundError):
            content = io.BytesIO()
            sftp.getfo(self._path(key), content)
            return content.getvalue()
        return None

    def list(self, folder: str = "") -> dict[str, int]:
        sizes = {}
        pending = [""]
        with self._session("list", folder) as sftp:
            while pending:
                prefix = pending.pop()
                with suppress(FileNotFoundError):
                    for entry in sftp.listdir_attr(self._path(posixpath.join(folder, prefix)) or "."):
                        if stat.S_ISDIR(entry.st_mode or 0):
                            pending.append(f"{prefix}{entry.filename}/")
                        else:
                            sizes[prefix + entry.filename] = entry.st_size or 0
        return sizes

    def delete(self, keys: Iterable[str]) -> None:
        keys = tuple(keys)
        for key in keys:
            with self._session("remove", key) as sftp, suppress(FileNotFoundError):
                sftp.remove(self._path(key))
        for folder in folders_of(keys):
            with self._session("remove", folder) as sftp, suppress(OSError):
                sftp.rmdir(self._path(folder))
                self._known_folders.discard(self._path(folder))

    def address(self, key: str = "") -> str:
        config = self._config
        return f"sftp://{config.user}@{config.host}:{config.port}/{self._path(key).lstrip('/')}"

    def close(self) -> None:
        with self._lock:
            if self._client:
                self._client.close()
            self._client, self._idle = None, []

    def _path(self, key: str) -> str:
        return posixpath.join(self._root, checked_key(key))

    def _make_folder(self, sftp: paramiko.SFTPClient, folder: str) -> None:
        if folder in self._known_folders:
            return
        if not _exists(sftp, folder):
            self._make_folder(sftp, posixpath.dirname(folder))
            try:
                sftp.mkdir(folder)
            except OSError:
                # Another thread may have been first.
                if not _exists(sftp, folder):
                    raise
        self._known_folders.add(folder)

    @contextmanager
    def _session(self, action: str, key: str) -> Iterator[paramiko.SFTPClient]:
        """A session that no other thread is using."""
        with self._outage_on(_FAULTS, action, key):
            with self._lock:
                self._client = self._client or self._connect()
                sftp = self._idle.pop() if self._idle else self._client.open_sftp()
            sftp.sock.settimeout(self._config.timeout_seconds)
            try:
                yield sftp
            except BaseException:
                with suppress(*_FAULTS):
                    sftp.close()
                raise
            self._idle.append(sftp)

    def _connect(self) -> paramiko.SSHClient:
        config = self._config
        client = paramiko.SSHClient()
        self._trust_host(client)
        try:
            client.connect(
                config.host,
                config.port,
                config.user,
                password=config.password.get_secret_value() if config.password else None,
                pkey=self._private_key(),
                allow_agent=False,
                look_for_keys=False,
                timeout=config.timeout_seconds,
                banner_timeout=config.timeout_seconds,
                auth_timeout=config.timeout_seconds,
                channel_timeout=config.timeout_seconds,
            )
        except BaseException as cause:
            client.close()
            if isinstance(cause, paramiko.BadHostKeyException):
                raise OutageError(
                    f"{config.host} showed the host key {cause.key.fingerprint}, not the expected "
                    f"{cause.expected_key.fingerprint}. Nothing was sent. If its key really changed, "
                    "update `host_key` or `known_hosts`."
                ) from cause
            if isinstance(cause, paramiko.AuthenticationException):
                raise OutageError(f"{config.host} refused the key or password of {config.user}.") from cause
            raise
        return client

    def _trust_host(self, client: paramiko.SSHClient) -> None:
        config = self._config
        client.set_missing_host_key_policy(_RefuseUnknownHost())
        if config.host_key:
            name = config.host if config.port == 22 else f"[{config.host}]:{config.port}"
            key = _public_key(config.host_key)
            client.get_host_keys().add(name, key.get_name(), key)
        elif (known_hosts := self._resolve(config.known_hosts)).exists():
            client.load_system_host_keys(str(known_hosts))

    def _private_key(self) -> paramiko.PKey | None:
        if not self._config.key_file:
            return None
        file = self._resolve(self._config.key_file)
        passphrase = self._config.key_passphrase
        try:
            return paramiko.PKey.from_path(
                file, passphrase.get_secret_value().encode() if passphrase else None
            )
        except (OSError, ValueError, TypeError, paramiko.UnknownKeyType) as cause:
            raise SettingsError(f"The private key {file} cannot be read: {cause}") from cause


class _RefuseUnknownHost(paramiko.MissingHostKeyPolicy):
    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        raise OutageError(
            f"The host key of {hostname} is not known, so nothing was sent. If {key.fingerprint} is its "
            f'fingerprint, set host_key = "{key.get_name()} {key.get_base64()}".'
        )


def _public_key(line: str) -> paramiko.PKey:
    """The key in a line of a `.pub` file, of `known_hosts`, or of `ssh-keyscan`'s output."""
    words = line.split()
    for kind, text in pairwise(words):
        with suppress(InvalidHostKey, paramiko.SSHException, ValueError):
            if entry := HostKeyEntry.from_line(f"host {kind} {text}"):
                return entry.key
    raise SettingsError('`host_key` must be a public key, such as "ssh-ed25519 AAAAC3...".')


def _hidden_name(target: str) -> str:
    """Always the same for one target, so the next attempt overwrites what a broken one left."""
    folder, name = posixpath.split(target)
    return posixpath.join(folder, f".{uuid.uuid5(uuid.NAMESPACE_URL, name).hex}.tmp")


def _exists(sftp: paramiko.SFTPClient, path: str) -> bool:
    with suppress(FileNotFoundError):
        sftp.stat(path)
        return True
    return False


def _rename(sftp: paramiko.SFTPClient, source: str, target: str) -> None:
    try:
        sftp.posix_rename(source, target)
    except TimeoutError:
        raise
    except OSError:
        _rename_in_steps(sftp, source, target)


def _rename_in_steps(sftp: paramiko.SFTPClient, source: str, target: str) -> None:
    """Plain SFTP cannot rename over a file. The old one is kept until the new one is in its place."""
    if not _exists(sftp, target):
        sftp.rename(source, target)
        return
    aside = f"{source}.old"
    with suppress(FileNotFoundError):
        sftp.remove(aside)
    sftp.rename(target, aside)
    try:
        sftp.rename(source, target)
    except OSError:
        sftp.rename(aside, target)
        raise
    sftp.remove(aside)
