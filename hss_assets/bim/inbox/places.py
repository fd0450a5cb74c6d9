"""The inbox: a folder, or a prefix in a bucket. Each folder in it is a group."""

import errno
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from hss_assets.bim.formats import IDS, matters, suffix_of
from hss_assets.bim.group_files import list_group, without_photos
from hss_assets.bim.settings import InboxBucket
from hss_assets.errors import InputError, OutageError
from hss_assets.reconcile.bucket_scans import GRACE_SECONDS, Scan, scan_bucket
from hss_assets.reconcile.content_hashes import InputMoved, ensure_unmoved
from hss_assets.reconcile.listing import Entry, Listing, entry_of, list_bucket, list_names
from hss_assets.storage.atomic import flush_to_disk, replacing
from hss_assets.storage.stores.access import S3Connector


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def address(self, path: str = "") -> str:
        return str(self.root / path)

    def groups(self) -> list[str]:
        return list_names(self.root, folders=True)

    def loose_files(self) -> list[str]:
        return list_names(self.root, folders=False)

    def requirements(self) -> list[Entry]:
        """The IDS files beside the groups."""
        return [entry_of(self.root / name, name) for name in self.loose_files() if suffix_of(name) == IDS]

    def listing(self, group: str) -> Listing:
        return list_group(self.root / group)

    @contextmanager
    def opened(self, group: str, entry: Entry) -> Iterator[IO[bytes]]:
        """Raises afterwards if the file is no longer the one that was listed."""
        try:
            with (self.root / group / entry.path).open("rb") as file:
                yield file
        finally:
            ensure_unmoved(Listing(self.root / group), [entry])

    def admit(self, group: str, path: str) -> None:
        """Refuse a name that a link leads out of the group, or that a folder or file is in the way of."""
        folder = self.root / group
        target = folder / path
        if not target.parent.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{path} would lie outside the folder of {group}, by way of a link.")
        if target.is_dir() or any(parent.is_file() for parent in target.parents):
            raise InputError(f"{path} would be both a file and a folder in {group}. Choose another name.")

    def prepare(self, group: str) -> None:
        (self.root / group).mkdir(parents=True, exist_ok=True)

    def put(self, group: str, path: str, file: Path) -> None:
        """`file` is gone afterwards."""
        target = self.root / group / path
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.replace(file, target)
            flush_to_disk(target.parent)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            with replacing(target, sole_writer=True) as hidden:
                shutil.copyfile(file, hidden)
            file.unlink()

    def remove(self, group: str, path: str) -> None:
        if (file := self.root / group / path).exists():
            # Or an inbox that has lost its last file would pass for a share that is not mounted.
            with suppress(PermissionError):
                (self.root / ".keep").touch()
            file.unlink()


class Bucket:
    """One listing serves all its groups, until `scan` is called again."""

    def __init__(self, config: InboxBucket, connect: S3Connector) -> None:
        self._config, self._connect = config, connect
        self._prefix = f"{config.prefix.strip('/')}/".lstrip("/")
        self._scan: Scan | None = None
        self._sorted: tuple[Scan, dict[str, list[Entry]]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Bucket, (self._config, self._connect)

    def address(self, path: str = "") -> str:
        return f"s3://{self._config.bucket}/{self._prefix}{path}"

    def scan(self, after: float = 0, *, anew: bool = True) -> Scan:
        """One that began after a time. It may still be under way."""
        if anew or self._scan is None or self._scan.began <= min(after, time.time()):
            self._scan = scan_bucket(
                self._config,
                lambda on_page: list_bucket(self._client, self._config.bucket, self._prefix, on_page),
                after=after,
                every_seconds=0,
            ).or_former(after)
        return self._scan

    def groups(self) -> list[str]:
        return sorted(filter(None, self._by_group()))

    def loose_files(self) -> list[str]:
        """For a look that must not wait: none while the bucket is being listed."""
        scan = self.scan(anew=False)
        is_listed = scan.ended.wait(max(0, scan.began + GRACE_SECONDS - time.time()))
        return [entry.path for entry in self._by_group().get("", ())] if is_listed else []

    def requirements(self) -> list[Entry]:
        return [entry for entry in self._by_group().get("", ()) if suffix_of(entry.path) == IDS]

    def listing(self, group: str) -> Listing:
        entries = (entry for entry in self._by_group().get(group, ()) if matters(entry.path))
        return without_photos(Listing(None, tuple(entries)))

    @contextmanager
    def opened(self, group: str, entry: Entry) -> Iterator[IO[bytes]]:
        path = f"{group}/{entry.path}" if group else entry.path
        with self._reaching("read", path):
            answer = self._client.get_object(Bucket=self._config.bucket, Key=self._prefix + path)
            with closing(answer["Body"]) as body:
                if answer["ETag"].strip('"') != str(entry.mark).strip('"'):
                    raise InputMoved(f"{self.address(path)} changed while it was read. It is taken up again.")
                yield body

    def admit(self, group: str, path: str) -> None:
        return

    def prepare(self, group: str) -> None:
        return

    def put(self, group: str, path: str, file: Path) -> None:
        with self._reaching("written", f"{group}/{path}"):
            self._client.upload_file(str(file), self._config.bucket, f"{self._prefix}{group}/{path}")
        file.unlink()

    def remove(self, group: str, path: str) -> None:
        with self._reaching("removed", f"{group}/{path}"):
            self._client.delete_object(Bucket=self._config.bucket, Key=f"{self._prefix}{group}/{path}")

    @cached_property
    def _client(self) -> Any:
        return self._connect(self._config)

    def _by_group(self) -> dict[str, list[Entry]]:
        scan = self.scan(anew=False)
        if self._sorted is None or self._sorted[0] is not scan:
            groups: dict[str, list[Entry]] = {}
            for entry in scan.listing().entries:
                # A key may have two slashes in a row, which no path can.
                if "" not in entry.path.split("/"):
                    group, _, path = entry.path.partition("/") if "/" in entry.path else ("", "", entry.path)
                    groups.setdefault(group, []).append(entry._replace(path=path))
            self._sorted = scan, groups
        return self._sorted[1]

    @contextmanager
    def _reaching(self, action: str, path: str) -> Iterator[None]:
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (Boto3Error, BotoCoreError, ClientError) as error:
            raise OutageError(
                f"{self.address(path)} cannot be {action}: {error}. Check the server and the keys."
            ) from error


Inbox = Folder | Bucket
