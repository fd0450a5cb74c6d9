"""The file sink. A commit is written to a journal first, so that a killed one is finished by the next run."""

import json
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import lru_cache, partial
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from hss_assets.errors import OutageError
from hss_assets.ngsi.settings import FileLayout, FileSinkSettings
from hss_assets.ngsi.sinks.file_places import BucketPlace, FolderPlace, Place, Splice
from hss_assets.ngsi.sinks.names import Refused, file_name
from hss_assets.ngsi.sinks.sink import COLUMN_FIELDS, NOT_A_COLUMN, ROW_FIELDS, Event, Progress, Records, Sink
from hss_assets.ngsi.sinks.staging import Staging
from hss_assets.ngsi.values import as_json, as_text, iso_time
from hss_assets.settings import Settings
from hss_assets.storage.atomic import replacing, write_atomically
from hss_assets.storage.formats import naming_damage
from hss_assets.storage.stores.access import S3Connector
from hss_assets.storage.stores.s3_store import S3Store

_FORMULA = re.compile(r"[=@\t]|[+-](?![0-9.]+(?:[eE][+-]?[0-9]+)?$)")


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
        self._scratch = settings.var
        self._staging: Staging | None = None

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
        if self._staging:
            self._staging.enter(removed, added)
        else:
            self._write_journal(progress, [[self._place.plan(key, lines) for key, lines in added.items()]])

    @contextmanager
    def rerouting(self, progress: Progress) -> Iterator[None]:
        """Taking a line out moves all that follows it, so there is one commit, at the end."""
        with (
            tempfile.TemporaryDirectory(prefix=".new-", dir=self._scratch) as folder,
            closing(Staging(Path(folder))) as staging,
        ):
            self._staging = staging
            try:
                yield
            finally:
                self._staging = None

            def plan(key: str, loses: bool) -> Iterator[Splice]:
                return self._place.plan(
                    key, staging.added(key), partial(staging.take_out, key) if loses else None
                )

            if progress.spans:
                self._write_journal(progress, (starmap(plan, batch) for batch in staging.files()))

    def _write_journal(self, progress: Progress, batches: Iterable[Iterable[Iterator[Splice]]]) -> None:
        """The splices wait on disk, since those of a re-route can add up to all that the sink holds."""
        if self._folder and not self._journal.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
        with (
            replacing(self._journal, sole_writer=True) as hidden,
            hidden.open("wb") as file,
            ThreadPoolExecutor(self._place.store.parallel_puts) as pool,
        ):
            file.write(_line(progress.model_dump()))

            def enter(plan: Iterator[Splice]) -> None:
                for key, keep, content in plan:
                    # In one call, which a buffered file keeps apart from those of other threads.
                    file.write(_line([key, keep, len(content)]) + content)

            for plans in batches:
                list(pool.map(enter, plans))
        self._carry_out_journal()

    def _carry_out_journal(self) -> Progress:
        """The journal is a line of progress, then a line and the content for each splice that is pending."""
        with self._journal.open("rb") as file, naming_damage(self._journal):
            head = file.readline()
            progress = Progress.read(json.loads(head), str(self._journal))
            pending = defaultdict(list)
            while line := file.readline():
                splice = _Pending(file.tell(), *json.loads(line))
                pending[splice.key].append(splice)
                file.seek(splice.size, os.SEEK_CUR)
        # Deleting a file also deletes its empty folders, which must not happen under another's writer.
        for own in pending.values():
            if not (own[0].keep or own[0].size):
                self._apply([own.pop(0)])
        with ThreadPoolExecutor(self._place.store.parallel_puts) as pool:
            list(pool.map(self._apply, pending.values()))
        if pending:
            write_atomically(self._journal, head)
        return progress

    def _apply(self, splices: list[_Pending]) -> None:
        """Those of one file, in their order."""
        with self._journal.open("rb") as file:
            for pending in splices:
                file.seek(pending.offset)
                self._place.apply(Splice(pending.key, pending.keep, file.read(pending.size)))


def _line(content: object) -> bytes:
    return json.dumps(content).encode() + b"\n"


def lines_of(layout: FileLayout, event: Event, name_file: Callable[..., str]) -> list[tuple[str, str]]:
    """Each line of Cygnus's HDFS format, with its file. `name_file` is a cached `names.file_name`."""
    file = name_file(layout, event.route, event.attributes[0][0])
    head = (iso_time(event.recv_ms), event.service_path, event.entity_id, event.entity_type)
    attributes = event.attributes
    if layout.file_format.endswith("column"):
        attributes = [each for each in attributes if each[0] != NOT_A_COLUMN]

    if layout.file_format == "json-row":
        rows = [
            (str(event.recv_ms), *head, name, kind, _json(value), md) for name, kind, value, md in attributes
        ]
        return [(file, as_json(dict(zip(ROW_FIELDS, row, strict=True)))) for row in rows]
    if layout.file_format == "json-column":
        fields: dict[str, Any] = dict(zip(COLUMN_FIELDS, head, strict=True))
        for name, _, value, metadata in attributes:
            if name in fields or f"{name}_md" in fields:
                raise Refused(f"{file}: two values would go into the field `{name[:100]}`")
            fields |= {name: _json(value), f"{name}_md": metadata}
        return [(file, as_json(fields))]

    # In place of its metadata, a CSV record names a file that holds them.
    lines, cells = [], []
    for name, kind, value, metadata in attributes:
        beside = name_file(layout, event.route, name, name, kind) if metadata else ""
        lines += [(beside, _csv(layout, (event.recv_ms, *item.values()))) for item in metadata]
        cells.append((name, kind, value, beside))
    if layout.file_format == "csv-row":
        return [*((file, _csv(layout, (event.recv_ms, *head, *row))) for row in cells), *lines]
    return [(file, _csv(layout, (*head, *(cell for row in cells for cell in row[2:])))), *lines]


def _json(value: Any) -> Any:
    """Cygnus writes a simple value as text, and a compound one as it is."""
    return value if isinstance(value, dict | list) else as_text(value)


def _csv(layout: FileLayout, values: Iterable[Any]) -> str:
    """One line, as Hive needs, in which no text is a formula to a spreadsheet."""
    cells = []
    for value in values:
        text = (as_text(value) or "").replace("\n", r"\n").replace("\r", r"\r")
        if _FORMULA.match(text):
            text = f"'{text}"
        quoted = '"' in text or layout.csv_separator in text
        cells.append('"' + text.replace('"', '""') + '"' if quoted else text)
    return layout.csv_separator.join(cells)
