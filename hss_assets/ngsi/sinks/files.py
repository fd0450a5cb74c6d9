"""The file sink. A commit is written to a journal first, so that a killed one is finished by the next run."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from hss_assets.errors import OutageError
from hss_assets.files.atomic import replacing, write_atomically
from hss_assets.files.s3_access import S3Connector
from hss_assets.files.s3_store import S3Store
from hss_assets.ngsi.settings import FileLayout, FileSinkSettings
from hss_assets.ngsi.sinks.file_places import BucketPlace, FolderPlace, Place, Splice
from hss_assets.ngsi.sinks.file_records import lines_of
from hss_assets.ngsi.sinks.names import file_name
from hss_assets.ngsi.sinks.sink import Event, Progress, Records, Sink
from hss_assets.settings import Settings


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
        """The journal is a line of JSON, followed by the content of the splices that are not yet certain."""
        if not self._journal.exists():
            return Progress()
        if self._folder and not self._folder.is_dir():
            raise OutageError(
                f"{self._folder} is gone. Mount it again, or make it anew to go on without its files."
            )
        with self._journal.open("rb") as file:
            head = json.loads(file.readline())
            progress = Progress.read(head["progress"], str(self._journal))
            splices = [Splice(key, keep, file.read(size)) for key, keep, size in head["splices"]]
        if splices:
            self._carry_out(splices, progress)
        return progress

    def records(self, layout: FileLayout, event: Event) -> Iterator[tuple[str, bytes]]:
        return ((file, f"{line}\n".encode()) for file, line in lines_of(layout, event, self._file_name))

    def commit(self, removed: Records, added: Records, progress: Progress) -> None:
        if self._folder and not self._journal.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(self._place.store.parallel_puts) as pool:
            keys = dict.fromkeys([*removed, *added])
            plans = pool.map(
                lambda key: self._place.plan(key, removed.get(key, []), added.get(key, [])), keys
            )
            splices = [splice for plan in plans for splice in plan]
        with replacing(self._journal, sole_writer=True) as hidden, hidden.open("wb") as file:
            file.write(_head(splices, progress))
            file.writelines(splice.content for splice in splices)
        self._carry_out(splices, progress)

    def _carry_out(self, splices: list[Splice], progress: Progress) -> None:
        # Deleting a file also deletes its empty folders, which must not happen under another's writer.
        for splice in splices:
            if not splice.content:
                self._place.apply(splice)
        with ThreadPoolExecutor(self._place.store.parallel_puts) as pool:
            list(pool.map(self._place.apply, [splice for splice in splices if splice.content]))
        write_atomically(self._journal, _head([], progress))


def _head(splices: list[Splice], progress: Progress) -> bytes:
    sizes = [(splice.key, splice.keep, len(splice.content)) for splice in splices]
    return json.dumps({"progress": progress.model_dump(), "splices": sizes}).encode() + b"\n"
