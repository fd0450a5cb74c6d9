"""What a run of each stage does."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from hss_assets.city.countries import Country, load_country, read_pins, write_pins
from hss_assets.city.database.admitted_versions import Admissions
from hss_assets.city.database.commit import Counts, FileChange, apply
from hss_assets.city.database.conflicts import Conflicts, find_conflicts
from hss_assets.city.database.credits import update_credits
from hss_assets.city.database.deduplicate import count_ground_once
from hss_assets.city.database.holding import admit
from hss_assets.city.database.neighbours import ground_around, update_neighbours
from hss_assets.city.database.planning import Planner
from hss_assets.city.database.stages import DatabaseStage, DatasetStage
from hss_assets.city.database.table import Held, Snapshot, buildings_table
from hss_assets.city.datasets import folders
from hss_assets.city.datasets.folders import Dataset, is_gone
from hss_assets.city.readers.import_options import Box, ImportRequest
from hss_assets.city.readers.parse_cache import ParseCache, caches_folder, content_of
from hss_assets.city.readers.parse_dataset import DatasetParser
from hss_assets.city.readers.reproject import system
from hss_assets.errors import HeldError, InputError, OutageError
from hss_assets.reconcile.attempt import Attempt, begin
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.listing import Listing, list_names
from hss_assets.settings import Settings
from hss_assets.storage.names import original, printable
from hss_assets.storage.tables.delta import Writer

log = logging.getLogger(__name__)

BUILDINGS_PER_COMMIT = 500_000
"""A larger import takes several commits, each of whole files, so that its memory stays bounded."""
MOST_ERRORS = 20


@dataclass(frozen=True)
class Imported:
    country: Country
    counts: Counts
    changed_files: Sequence[str]
    pruned_files: Sequence[str]
    changed_credits: Sequence[str]
    snapshot: Snapshot
    held: Mapping[str, Held]
    conflicts: Conflicts
    notes: Sequence[str] = field(default_factory=list)
    """Flaws in the files that this run parsed for a box or a limit."""

    @property
    def buildings(self) -> int:
        return sum(file.buildings for file in self.held.values())


def parse_dataset(attempt: Attempt[DatasetStage]) -> DatasetParser:
    """A bad file fails the run, and a doubtful one holds it, after the others were admitted."""
    parser = _parser(attempt.stage, attempt.partition, attempt.listing)
    try:
        parser.read()
    finally:
        losses = admit(attempt.settings, parser, attempt.accepted, whole=True)
    log.info(
        "%s: parsed %d of %d files.", printable(attempt.partition), len(parser.parsed_now), len(parser.picked)
    )
    if losses:
        # The run ends as held, so its error cannot name them.
        for error in parser.errors[:MOST_ERRORS]:
            log.warning("%s", error)
    attempt.hold_unless_accepted({loss.key: loss.text for loss in losses.values()})
    _refuse(parser.errors, parser.notes)
    return parser


def import_country(attempt: Attempt[DatabaseStage]) -> Imported:
    """Apply all that is parsed. For a box or a limit, first parse what that asks for."""
    settings, request = attempt.settings, ImportRequest.from_options(attempt.options)
    datasets, problems = folders.inspect_country(settings.data, attempt.partition)
    if problems:
        raise InputError(
            "\n".join([f"Nothing of {attempt.partition} is imported until this is mended:", *problems])
        )
    country = load_country(settings, attempt.partition)
    stage = DatasetStage(settings, attempt.stage.s3)
    box = request.box and request.box.in_system(country.srid)
    table = buildings_table(settings, country.name)
    parsers, errors = {}, []
    if request.is_partial:
        # A correction may take buildings out of the box, so a file's old ground counts too.
        in_box = [n for n, f in Snapshot(table).held().items() if box and f.bounds and box.meets(*f.bounds)]
        for dataset in datasets:
            parsers[dataset.name], refusals = _read_part(stage, dataset.name, box, request.limit, in_box)
            errors += refusals
        if box and not request.limit:
            _read_around([parser for parser in parsers.values() if parser], stage, box, country)

    with table.writer() as writer:
        snapshot = Snapshot(table)
        held = snapshot.held()
        _refuse_other_system(country, held)
        credits = update_credits(
            settings, country.name, datasets, {file.dataset_id for file in held.values()}
        )
        planner = Planner(country, snapshot, held, read_pins(settings, country.name).withdrawn, box)
        changes = [] if request.credits_only else _plan(stage, planner, datasets, parsers)
        pruned = _vanished(settings, held) if request.prune else []
        counts = _commit(settings, country, writer, held, changes, pruned)
        if changes or pruned:
            snapshot = Snapshot(table)
            held = snapshot.held()
            update_credits(settings, country.name, datasets, {file.dataset_id for file in held.values()})
            _forget_withdrawals(settings, country, changes)
        memory = caches_folder(settings, country.name).with_name("clashes.json")
        conflicts = find_conflicts(snapshot, held, memory)
        uncovered = count_ground_once(
            writer, snapshot, held, conflicts.same_ground, partial(is_gone, settings)
        )
        if uncovered != Counts():
            writer.vacuum()
            counts, snapshot = counts + uncovered, Snapshot(table)
            held = snapshot.held()
        update_neighbours(
            settings, country, datasets, snapshot, held, partial(_is_dropped, stage, request.prune)
        )
        _sweep(settings, country, datasets, request.prune)
    if request.credits_only:
        attempt.leave_incomplete()
    log.info(
        "%s: %s.", country.name, counts if changes or pruned or counts != Counts() else "no building changed"
    )
    notes = [note for parser in parsers.values() if parser and parser.parsed_now for note in parser.notes]
    _refuse(errors, notes)
    changed = [change.source_file for change in changes]
    return Imported(country, counts, changed, pruned, credits, snapshot, held, conflicts, notes)


def pin_srid(settings: Settings, country: Country) -> None:
    """Make `country.srid` hold for later runs, unless the database is in another system."""
    system(country.srid)
    table = buildings_table(settings, country.name)
    with table.writer():
        _refuse_other_system(country, Snapshot(table).held())
        write_pins(settings, country.name, replace(read_pins(settings, country.name), srid=country.srid))


def _parser(stage: DatasetStage, name: str, listing: Listing) -> DatasetParser:
    dataset, rules = stage.open(name)
    system(rules.srid)
    return DatasetParser(dataset, listing, rules, stage.cache(name), stage.settings.workers)


def _read_part(
    stage: DatasetStage, name: str, box: Box | None, limit: int, in_box: Sequence[str]
) -> tuple[DatasetParser | None, list[str]]:
    """With what is said of the files that were asked for, and are refused or held."""
    observation, ledger = stage.observe(name), Ledger(stage.settings, stage.name, name)
    last = ledger.last()
    listing, attempt = observation.listing, None
    with suppress(HeldError), ExitStack() as stack:
        # A dataset that was read in full and has not changed keeps its receipt.
        is_read = (
            last and last.fingerprint == observation.fingerprint and last.outcome in ("built", "refused")
        )
        if not is_read or ledger.withdrawn():
            attempt = stack.enter_context(begin(stage, name))
            if attempt.withdrawn:
                return None, []
            listing = attempt.listing
        also = {file.removeprefix(f"{printable(name)}/") for file in in_box}
        parser = _parser(stage, name, listing).read(box, limit, also=also)
        losses = admit(stage.settings, parser, ledger.accepted(), whole=False)
        if attempt:
            attempt.hold_unless_accepted({loss.key: loss.text for loss in losses.values()})
    held = [loss.text for path, loss in losses.items() if path in parser.picked]
    mend = [f"That is held until it changes, or `hss accept city {printable(name)}`."] if held else []
    return parser, [*parser.errors, *held, *mend]


def _read_around(parsers: Sequence[DatasetParser], stage: DatasetStage, box: Box, country: Country) -> None:
    """Parse the files beside a box's buildings. Nothing of them is admitted or imported."""
    if around := ground_around(parsers, box, country.srid):
        for parser in parsers:
            _parser(stage, parser.dataset.name, parser.listing).read(around)


def _is_dropped(stage: DatasetStage, prune: bool, source_file: str) -> bool:
    dataset = original("/".join(source_file.split("/")[:3]))
    is_withdrawn = Ledger(stage.settings, stage.name, dataset).withdrawn()
    return bool(is_withdrawn or (prune and is_gone(stage.settings, source_file)))


def _refuse_other_system(country: Country, held: Mapping[str, Held]) -> None:
    if others := {file.srid for file in held.values()} - {country.srid}:
        raise InputError(
            f"The database of {country.name} is in EPSG:{min(others)}, and the settings now say "
            f"{country.srid}. "
            "Put them back, or build it anew from the files with `c2t -reset-db`."
        )


def _plan(
    stage: DatasetStage,
    planner: Planner,
    datasets: Sequence[Dataset],
    parsers: Mapping[str, DatasetParser | None],
) -> list[FileChange]:
    changes: list[FileChange] = []
    for dataset in datasets:
        parser = parsers.get(dataset.name)
        cache = stage.cache(dataset.name)
        if lost := cache.lost():
            _parser(stage, dataset.name, folders.list_models(dataset.folder)).read(only=lost)
        admitted = Admissions(stage.settings, dataset.name).read()
        changes += planner.changes(dataset, cache, admitted, parser.picked if parser else {})
    # The cache still has a file that is gone until its dataset is read again.
    return [change for change in changes if not is_gone(stage.settings, change.source_file)]


def _vanished(settings: Settings, held: Mapping[str, Held]) -> list[str]:
    gone = [name for name in held if is_gone(settings, name)]
    for root in {settings.data / name.partition("/")[0] for name in gone}:
        if not root.is_dir():
            raise OutageError(
                f"{root} is gone, so nothing is pruned. Mount it again, or make it anew, empty."
            )
    return gone


def _commit(
    settings: Settings,
    country: Country,
    writer: Writer,
    held: Mapping[str, Held],
    changes: Sequence[FileChange],
    pruned: Sequence[str],
) -> Counts:
    counts = Counts()
    for index, group in enumerate(_groups(changes) if changes or pruned else ()):
        renamed = [] if country.on_change == "skip" else _former_names(settings, held, group)
        counts += apply(
            writer,
            Snapshot(buildings_table(settings, country.name)),
            group,
            renamed if index else [*renamed, *pruned],
            lambda name: is_gone(settings, name),
            keep_existing=country.on_change == "skip",
        )
        writer.vacuum()
    return counts


def _former_names(settings: Settings, held: Mapping[str, Held], changes: Sequence[FileChange]) -> list[str]:
    """The files that are gone, and had a content that a changed file has or had.

    If their copies stayed, a building that a correction removes would come back from under the old name.
    """
    whole = [change for change in changes if change.take is None]
    versions = [(change.source_file, change.origin["source_version"]) for change in whole]
    versions += [(name, held[name].version) for name, _ in versions if name in held]
    contents = {(folders.lod_of(name), content_of(version)) for name, version in versions}
    return [
        name
        for name, file in held.items()
        if (folders.lod_of(name), content_of(file.version)) in contents and is_gone(settings, name)
    ]


def _groups(changes: Sequence[FileChange]) -> Iterator[list[FileChange]]:
    group: list[FileChange] = []
    size = 0
    for change in changes:
        if size >= BUILDINGS_PER_COMMIT:
            yield group
            group, size = [], 0
        group.append(change)
        size += change.count
    yield group


def _forget_withdrawals(settings: Settings, country: Country, changes: Sequence[FileChange]) -> None:
    pins = read_pins(settings, country.name)
    if back := pins.withdrawn.keys() & {change.source_file for change in changes}:
        withdrawn = {name: content for name, content in pins.withdrawn.items() if name not in back}
        write_pins(settings, country.name, replace(pins, withdrawn=withdrawn))


def _sweep(settings: Settings, country: Country, datasets: Sequence[Dataset], with_vanished: bool) -> None:
    caches = [ParseCache(settings, dataset.name) for dataset in datasets]
    for cache in caches:
        cache.sweep()
    if with_vanished:
        root = caches_folder(settings, country.name)
        for name in set(list_names(root, folders=True)) - {cache.folder.name for cache in caches}:
            shutil.rmtree(root / name)


def _refuse(errors: Sequence[str], notes: Sequence[str]) -> None:
    if errors:
        # A failed run has no checks to carry the flaws of its good files.
        for note in notes[:MOST_ERRORS]:
            log.warning("%s", note)
        more = [f"{len(errors) - MOST_ERRORS} more files are refused."] if len(errors) > MOST_ERRORS else []
        raise InputError("\n".join([*errors[:MOST_ERRORS], *more]))
