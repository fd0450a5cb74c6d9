"""A store on an SFTP server."""

import asyncio
import io
import posixpath
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path
from typing import IO, TypeVar

import asyncssh
from asyncssh import SFTPClient, SFTPNoSuchFile, SFTPNoSuchPath

from hss_assets.storage.silence import STILL_SILENT, is_silent, no_answer, note_silence
from hss_assets.storage.stores.access import SftpSettings
from hss_assets.storage.stores.ssh import sign_in
from hss_assets.storage.stores.store import Store, checked_key, folders_of

T = TypeVar("T")

_ABSENT = (SFTPNoSuchFile, SFTPNoSuchPath)
# Every server takes this much in one request.
_BLOCK_BYTES = 32_768
_BLOCKS_AT_ONCE = 64


class SftpStore(Store):
    """Connects at first use. `resolve` turns a path in the settings into a local file.

    All threads share one session, since a server may allow no more. It runs on a thread of its own.
    """

    # Each file costs several round trips.
    parallel_puts = 8

    def __init__(self, config: SftpSettings, root: str, resolve: Callable[[str], Path] = Path) -> None:
        self._config = config
        self._root = root
        self._resolve = resolve
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._connection: asyncssh.SSHClientConnection | None = None
        self._session: asyncio.Task[SFTPClient] | None = None
        self._answered_at = 0.0
        self._known_folders = {"", "/"}

    def put(self, key: str, content: Path | bytes) -> None:
        target = self._path(key)

        async def put(sftp: SFTPClient) -> None:
            await self._make_folder(sftp, posixpath.dirname(target))
            with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as source:
                await self._upload(sftp, source, _hidden_name(target))
            await _rename(sftp, _hidden_name(target), target)

        self._run("write", key, put)

    def size(self, key: str) -> int | None:
        async def size(sftp: SFTPClient) -> int | None:
            with suppress(*_ABSENT):
                return (await sftp.stat(self._path(key))).size
            return None

        return self._run("look at", key, size)

    def read(self, key: str) -> bytes | None:
        async def read(sftp: SFTPClient) -> bytes | None:
            with suppress(*_ABSENT):
                content = bytearray()
                async with sftp.open(self._path(key), "rb") as file:
                    while block := await self._answered(file.read(8 * _BLOCK_BYTES)):
                        content += block  # type: ignore[arg-type]
                return bytes(content)
            return None

        return self._run("read", key, read)

    def list(self, folder: str = "") -> dict[str, int]:
        async def walk(sftp: SFTPClient) -> dict[str, int]:
            sizes, pending = {}, [""]
            while pending:
                prefix = pending.pop()
                with suppress(*_ABSENT):
                    async for entry in sftp.scandir(self._path(posixpath.join(folder, prefix)) or "."):
                        self._answered_at, name = time.monotonic(), f"{prefix}{entry.filename!s}"
                        if entry.attrs.type != asyncssh.FILEXFER_TYPE_DIRECTORY:
                            sizes[name] = entry.attrs.size or 0
                        elif entry.filename not in (".", ".."):
                            pending.append(f"{name}/")
            return sizes

        return self._run("list", folder, walk)

    def delete(self, keys: Iterable[str]) -> None:
        async def remove(sftp: SFTPClient) -> None:
            with suppress(*_ABSENT):
                await sftp.remove(self._path(key))

        async def remove_if_empty(sftp: SFTPClient) -> None:
            with suppress(asyncssh.SFTPError):
                await sftp.rmdir(self._path(key))
                self._known_folders.discard(self._path(key))

        keys = tuple(keys)
        for key in keys:
            self._run("remove", key, remove)
        for key in folders_of(keys):
            self._run("remove", key, remove_if_empty)

    def address(self, key: str = "") -> str:
        config = self._config
        return f"sftp://{config.user}@{config.host}:{config.port}/{self._path(key).lstrip('/')}"

    def close(self) -> None:
        with self._lock:
            if loop := self._loop:
                asyncio.run_coroutine_threadsafe(self._hang_up(), loop).result()
                loop.call_soon_threadsafe(loop.stop)
            self._loop = None

    def _path(self, key: str) -> str:
        return posixpath.join(self._root, checked_key(key))

    def _run(self, action: str, key: str, work: Callable[[SFTPClient], Awaitable[T]]) -> T:
        """Gives up once the server has answered nothing for `timeout_seconds`, however long the work is."""

        async def in_session() -> T:
            self._session = self._session or asyncio.create_task(self._open())
            return await self._answered(work(await asyncio.shield(self._session)))

        config = self._config
        server, began = (config.host, config.port, config.user), time.monotonic()
        with self._outage_on((OSError, asyncssh.Error), action, key):
            if is_silent(server):
                raise TimeoutError(STILL_SILENT)
            outcome = asyncio.run_coroutine_threadsafe(in_session(), self._running_loop())
            try:
                while (left := max(began, self._answered_at) + config.timeout_seconds - time.monotonic()) > 0:
                    if wait([outcome], left).done:
                        return outcome.result()
            finally:
                outcome.cancel()
            note_silence(server, config.timeout_seconds)
            raise TimeoutError(no_answer(config.timeout_seconds))

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_serve, args=(self._loop,), daemon=True).start()
            return self._loop

    async def _answered(self, request: Awaitable[T]) -> T:
        answer = await request
        self._answered_at = time.monotonic()
        return answer

    async def _open(self) -> SFTPClient:
        self._connection = await self._answered(sign_in(self._config, self._resolve))
        return await self._answered(self._connection.start_sftp_client(path_errors="surrogateescape"))

    async def _hang_up(self) -> None:
        if self._connection:
            self._connection.abort()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        if others:
            await asyncio.wait(others, timeout=1)
        self._connection = self._session = None

    async def _make_folder(self, sftp: SFTPClient, folder: str) -> None:
        if folder in self._known_folders:
            return
        if not await sftp.exists(folder):
            await self._make_folder(sftp, posixpath.dirname(folder))
            try:
                await sftp.mkdir(folder)
            except asyncssh.SFTPError:
                # Another upload may have been first.
                if not await sftp.exists(folder):
                    raise
        self._known_folders.add(folder)

    async def _upload(self, sftp: SFTPClient, source: IO[bytes], path: str) -> None:
        sent = 0
        async with sftp.open(path, "wb") as file:
            while batch := source.read(_BLOCK_BYTES * _BLOCKS_AT_ONCE):
                starts = range(0, len(batch), _BLOCK_BYTES)
                writes = (file.write(batch[at : at + _BLOCK_BYTES], sent + at) for at in starts)
                await asyncio.gather(*map(self._answered, writes))
                sent += len(batch)
        if (stored := (await sftp.stat(path)).size) != sent:
            raise OSError(f"the server stored {stored} of {sent} bytes")


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()


def _hidden_name(target: str) -> str:
    """Always the same for one target, so the next attempt overwrites what a broken one left."""
    folder, name = posixpath.split(target)
    return posixpath.join(folder, f".{uuid.uuid5(uuid.NAMESPACE_URL, name).hex}.tmp")


async def _rename(sftp: SFTPClient, source: str, target: str) -> None:
    """Plain SFTP cannot rename over a file. There, the old one is kept until the new one is in its place."""
    with suppress(asyncssh.SFTPError):
        return await sftp.posix_rename(source, target)
    if not await sftp.exists(target):
        return await sftp.rename(source, target)
    aside = f"{source}.old"
    with suppress(*_ABSENT):
        await sftp.remove(aside)
    await sftp.rename(target, aside)
    try:
        await sftp.rename(source, target)
    except asyncssh.SFTPError:
        await sftp.rename(aside, target)
        raise
    return await sftp.remove(aside)
