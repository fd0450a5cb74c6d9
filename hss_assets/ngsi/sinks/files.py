"""The file sink. A commit is written to a journal first, so that a killed one is finished by the next run."""

import itertools
import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

from hss_assets.errors import OutageError
from hss_assets.ngsi.settings import FileLayout, FileSinkSettings
from hss_assets.ngsi.sinks.file_places import BucketPlace, FolderPlace, Place, Splice
from hss_assets.ngsi.sinks.file_records import lines_of
from hss_assets.ngsi.sinks.names import file_name
from hss_assets.ngsi.sinks.sink import Event, Progress, Records, Sink
from hss_assets.settings import Settings
from hss_assets.storage.atomic import replacing, write_atomically
from hss_assets.storage.formats import naming_damage
from hss_assets.storage.stores.s3_access import S3Connector
from hss_assets.storage.stores.s3_store import S3Store


class _Pending(NamedTuple):
    """A splice whose content lies in the journal."""

    offset: int
    key: str
    keep: int
    size: int


class FileSink(Sink):
    layout_type = FileLayout
    most_targets = 20_000

    def __init__(self, settings: Settings, name: str, config: FileSinkSettings, s3: S3Connector) -> None:
        self._folder = None if config.s3 else settings.path(config.folder)
        self._place: Place
        if config.s3:
            self._place = BucketPlace(S3Store(s3(config.s3), config.s3.bucket, config.folder))
        else:
            self._place = FolderPlace(settings.path(config.folder))
        self.address = self._place.store.address()
        self._journal = settings.kept / "ngsi" / "sinks" / f"{name}.journal"
        self._file_name = lru_cache(100_000)(file_name)

    def open(self) -> Progress:
        if not self._journal.exists():
            return Progress()
        if self._folder and not self._folder.is_dir():
            raise OutageError(
                f"{self._folder} is gone. Mount it again, or make it anew to go on without its files."
            )
        return self._carry_out_journal()

    def records(self, layout: FileLayout, event: Event) -> Iterator[tuple[str, bytes]]:
        return ((file, f"{line}\n".encode()) for file, line in lines_of(layout, event, self._file_name))

    def commit(self, removed: Records, added: Records, progress: Progress) -> None:
        """The splices wait on disk, since those of a re-route can add up to all that the sink holds."""
        if self._folder and not self._journal.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
        with (
            ThreadPoolExecutor(self._place.store.parallel_puts) as pool,
            replacing(self._journal, sole_writer=True) as hidden,
            hidden.open("wb") as file,
        ):
            file.write(_line(progress.model_dump()))
            plans = pool.map(
                lambda key: self._place.plan(key, removed.get(key, []), added.get(key, [])), removed | added
            )
            for key, keep, content in itertools.chain.from_iterable(plans):
                file.writelines([_line([key, keep, len(content)]), content])
        self._carry_out_journal()

    def _carry_out_journal(self) -> Progress:
        """The journal is a line of progress, then a line and the content for each splice that is pending."""
        with self._journal.open("rb") as file, naming_damage(self._journal):
            head = file.readline()
            progress = Progress.read(json.loads(head), str(self._journal))
            pending = []
            while line := file.readline():
                pending.append(_Pending(file.tell(), *json.loads(line)))
                file.seek(pending[-1].size, os.SEEK_CUR)
        # Deleting a file also deletes its empty folders, which must not happen under another's writer.
        for each in pending:
            if not each.size:
                self._apply(each)
        with ThreadPoolExecutor(self._place.store.parallel_puts) as pool:
            list(pool.map(self._apply, [each for each in pending if each.size]))
        if pending:
            write_atomically(self._journal, head)
        return progress

    def _apply(self, pending: _Pending) -> None:
        with self._journal.open("rb") as file:
            file.seek(pending.offset)
            self._place.apply(Splice(pending.key, pending.keep, file.read(pending.size)))


def _line(content: object) -> bytes:
    return json.dumps(content).encode() + b"\n"
