"""Bringing a dataset's parse cache up to date with its files."""

import logging
import time
from collections.abc import Collection, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import feather

from hss_assets import progress
from hss_assets.city import schema
from hss_assets.city.datasets.folders import GML_FOLDER, MODEL_FOLDERS, Dataset
from hss_assets.city.readers.crs_rules import CrsRules
from hss_assets.city.readers.extent import measure_extent
from hss_assets.city.readers.header import Bounds, gml_header, json_header
from hss_assets.city.readers.import_options import Box
from hss_assets.city.readers.parse_cache import RECIPE, FileState, ParseCache, Parsed
from hss_assets.city.readers.parse_file import Job, parse_file
from hss_assets.city.readers.reproject import place
from hss_assets.city.readers.source import BadFile, about, is_gzipped
from hss_assets.errors import InputError, OutageError
from hss_assets.reconcile.content_hashes import InputMoved, ensure_unmoved
from hss_assets.reconcile.listing import Entry, Listing
from hss_assets.reconcile.stage import fingerprint
from hss_assets.storage.atomic import flush_to_disk
from hss_assets.storage.names import printable
from hss_assets.workers import Outcome, WorkerCrashed, map_in_processes

log = logging.getLogger(__name__)

IN_PROCESS_BYTES = 16 << 20
"""Less than this is parsed sooner than workers start."""
IN_PROCESS_SCAN_BYTES = 256 << 20
SAVE_EVERY_SECONDS = 30

_UNKNOWN_EXTENT = (-1e300, -1e300, 1e300, 1e300)


@dataclass
class DatasetParser:
    """One pass over a dataset. Paths are printable, and start at the dataset's folder."""

    dataset: Dataset
    listing: Listing
    rules: CrsRules
    cache: ParseCache
    workers: int
    files: dict[str, FileState] = field(default_factory=dict)
    parsed_now: list[str] = field(default_factory=list)
    picked: dict[str, int | None] = field(default_factory=dict)
    """The files that were asked for, each with the most buildings to take from it."""
    _outages: list[str] = field(default_factory=list)
    _flushes: list[Future[None]] = field(default_factory=list)

    def read(
        self,
        box: Box | None = None,
        limit: int = 0,
        only: Collection[str] | None = None,
        also: Collection[str] = (),
    ) -> "DatasetParser":
        """Parse those of the files asked for that changed.

        `box` is in the country's system, and `also` names files that count as meeting it.
        """
        with self.cache.writing():
            known = self.cache.read()
            self.files = {path: known[path] for path in self._entries if path in known}
            paths = [path for path in self._entries if only is None or path in only]
            try:
                if box:
                    extents = self._extents(paths)
                    paths = [path for path in paths if path in also or box.meets(*extents[path])]
                if limit:
                    self._read_some(paths, box, limit)
                else:
                    self._parse(paths)
                    self.picked = dict.fromkeys(paths)
            finally:
                self._save()
        if self._outages:
            raise OutageError("\n".join(self._outages[:10]))
        return self

    @property
    def results(self) -> dict[str, Parsed]:
        return {
            path: parsed for path in self.picked if path in self.files and (parsed := self.files[path].parsed)
        }

    @property
    def errors(self) -> list[str]:
        return [self._about(path, parsed.error) for path, parsed in self.results.items() if parsed.error]

    @property
    def notes(self) -> list[str]:
        """Those of the files just parsed come first."""
        fresh = set(self.parsed_now)
        results = sorted(self.results.items(), key=lambda item: item[0] not in fresh)
        return [self._about(path, f"{note}.") for path, parsed in results for note in parsed.notes]

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        return {printable(entry.path): entry for entry in self.listing.entries}

    @cached_property
    def _stamps(self) -> dict[str, str]:
        rules = fingerprint(RECIPE, astuple(self.rules))[:8]
        return {path: f"{e.size}:{e.mtime_ns}:{e.mark}:{rules}" for path, e in self._entries.items()}

    def file_at(self, path: str) -> Path:
        return self.dataset.folder / self._entries[path].path

    def _about(self, path: str, text: str) -> str:
        return about(f"{printable(self.dataset.name)}/{path}", text)

    def _read_some(self, paths: list[str], box: Box | None, limit: int) -> None:
        left = dict.fromkeys(MODEL_FOLDERS, limit)
        for path in paths:
            kind = path.partition("/")[0]
            if left[kind] > 0:
                self._parse([path])
                self.picked[path] = left[kind]
                if path in self.files and (parsed := self.files[path].parsed) and not parsed.error:
                    left[kind] -= int(selected(read_keys(self.cache.rows_of(parsed)), box).sum())

    def _extents(self, paths: list[str]) -> dict[str, Bounds]:
        """The ground that each file may cover. It is measured once, and not at all if it was parsed."""
        states = {path: self.files.get(path, FileState(self._stamps[path])) for path in paths}
        extents = {
            path: known
            for path, state in states.items()
            if state.stamp == self._stamps[path] and (known := _parsed_bounds(state) or state.extent)
        }
        jobs = {
            (self.file_at(p), _is_gml(self._entries[p]), self.rules): p for p in paths if p not in extents
        }
        is_large = sum(self._entries[path].size for path in jobs.values()) > IN_PROCESS_SCAN_BYTES
        outcomes: Iterable[Outcome[tuple[Path, bool, CrsRules], Bounds | None]] = (
            map_in_processes(_placed_extent, jobs, self.workers)
            if is_large
            else (Outcome(job, _placed_extent(job)) for job in jobs)
        )
        for outcome in progress.track(outcomes, "Locating", len(jobs), "file"):
            path, extent = jobs[outcome.item], outcome.value or _UNKNOWN_EXTENT
            state, stamp = states[path], self._stamps[path]
            if state.stamp == stamp or state.parsed is None:
                self.files[path] = msgspec.structs.replace(state, stamp=stamp, extent=extent)
            extents[path] = extent
        return extents

    def _parse(self, paths: list[str]) -> None:
        jobs = {}
        for path in paths:
            state, entry = self.files.get(path), self._entries[path]
            parsed = state.parsed if state else None
            if not (state and parsed and state.stamp == self._stamps[path] and self._is_usable(parsed)):
                file = self.dataset.folder / entry.path
                jobs[file] = (
                    path,
                    Job(file, _is_gml(entry), self.dataset.lod, self.rules, self.cache.rows, parsed),
                )
        sizes = {file: self._entries[path].size for file, (path, _) in jobs.items()}
        saved_at = time.monotonic()
        with (
            progress.bar("Parsing", sum(sizes.values()), "B") as bar,
            # A disk that is still writing the delivery takes long to flush, and workers would stand idle.
            ThreadPoolExecutor(1) as flusher,
            closing(_outcomes([job for _, job in jobs.values()], sizes, self.workers)) as outcomes,
        ):
            for outcome in outcomes:
                self._record(jobs[outcome.item.path][0], outcome)
                if outcome.value and not outcome.value.error:
                    self._flushes.append(flusher.submit(flush_to_disk, self.cache.rows_of(outcome.value)))
                bar.update(sizes[outcome.item.path])
                if time.monotonic() - saved_at > SAVE_EVERY_SECONDS:
                    self._save()
                    saved_at = time.monotonic()

    def _save(self) -> None:
        """The index may name only rows that are on the disk."""
        for flush in self._flushes:
            flush.result()
        self._flushes.clear()
        self.cache.write(self.files)

    def _is_usable(self, parsed: Parsed) -> bool:
        return bool(parsed.error) or self.cache.rows_of(parsed).exists()

    def _record(self, path: str, outcome: Outcome[Job, Parsed]) -> None:
        try:
            ensure_unmoved(self.listing, [self._entries[path]])
            parsed = outcome.result()
        except InputMoved as error:
            self._outages.append(str(error))
            return
        except (OSError, MemoryError) as error:
            reason = str(error) or "memory ran out"
            self._outages.append(self._about(path, f"it could not be parsed: {reason}."))
            return
        except InputError:
            raise
        except Exception as error:
            if isinstance(error, WorkerCrashed) and error.was_killed:
                self._outages.append(self._about(path, f"{error}; memory may have run out."))
                return
            log.debug("Parsing %s failed.", path, exc_info=True)
            parsed = Parsed(error=f"it could not be parsed ({type(error).__name__}: {error}).")
        self.files[path] = FileState(self._stamps[path], parsed)
        if parsed != outcome.item.earlier:
            self.parsed_now.append(path)


def _is_gml(entry: Entry) -> bool:
    return entry.path.startswith(f"{GML_FOLDER}/")


def _parsed_bounds(state: FileState) -> Bounds | None:
    return state.parsed.bounds if state.parsed else None


def _placed_extent(job: tuple[Path, bool, CrsRules]) -> Bounds | None:
    """In the country's system. None if only parsing can tell, or say what is wrong."""
    file, is_gml, rules = job
    try:
        if (extent := measure_extent(file, is_gml)) is None:
            return None
        a, b, c, d = extent
        header = gml_header(file, only_envelope=True) if is_gml else json_header(file)
        # A file in another system is refused only by a box that meets it.
        reprojection = place(
            replace(rules, reproject=True), header.crs_names, ((a + c) / 2, (b + d) / 2), is_gml
        )
    except (BadFile, OSError):
        return None
    bounds = reprojection.bounds(extent)
    return bounds if np.isfinite(bounds).all() and not reprojection.doubt else None


def _outcomes(
    jobs: Sequence[Job], sizes: dict[Path, int], workers: int
) -> Generator[Outcome[Job, Parsed], None, None]:
    def weight(job: Job) -> int:
        return sizes[job.path] * (15 if is_gzipped(job.path) else 1)

    if sum(map(weight, jobs)) > IN_PROCESS_BYTES:
        yield from map_in_processes(
            parse_file, sorted(jobs, key=weight, reverse=True), min(workers, len(jobs))
        )
        return
    for job in jobs:
        try:
            yield Outcome(job, parse_file(job))
        except Exception as error:
            yield Outcome(job, error=error)


def read_keys(rows: Path) -> pa.Table:
    """The small columns of a file's parsed rows."""
    return feather.read_table(rows, ["object_id", "digest", *schema.BOUNDS], memory_map=False)


def selected(keys: pa.Table, box: Box | None) -> np.ndarray:
    if box is None:
        return np.ones(len(keys), bool)
    return box.selects(*(keys[name].to_numpy() for name in schema.BOUNDS))
