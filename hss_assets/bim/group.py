"""A group made ready for its outputs: its models read, placed and numbered."""

import hashlib
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import shapely

from hss_assets.bim import settings
from hss_assets.bim.duplicates import find_duplicates
from hss_assets.bim.feature_ids import REGISTER, assign_feature_ids
from hss_assets.bim.federation.placed import PlacedModel
from hss_assets.bim.federation.rows import Federation
from hss_assets.bim.formats import (
    BINZ,
    FORMATS,
    GROUP_FILE,
    IFC,
    MDB2,
    PRJ_FILE,
    at_top,
    model_hashes,
    suffix_of,
)
from hss_assets.bim.group_files import explain_unread, list_ignored
from hss_assets.bim.lineage import inherit
from hss_assets.bim.model_cache import CachedModel, prune_models, read_models
from hss_assets.bim.notices import Notice
from hss_assets.bim.placement.frame import Placement, Subject, level_frame
from hss_assets.bim.placement.overrides import Overrides, read_overrides
from hss_assets.bim.placement.rules import place_group
from hss_assets.bim.placement.walls import find_walls
from hss_assets.bim.plant.vendor import UNLINKED_ID_OFFSET, VendorGroup, find_vendor_group
from hss_assets.bim.recurring_elements import Boxes, boxes_of
from hss_assets.bim.sizes import Orphan, copied_from
from hss_assets.errors import InputError
from hss_assets.geo.crs import LonLat, MapSystem, read_prj
from hss_assets.geo.settings import NO_GEOID
from hss_assets.geo.transformations import Transformation
from hss_assets.reconcile.content_hashes import ensure_unmoved
from hss_assets.reconcile.listing import Listing
from hss_assets.reconcile.stage import fingerprint
from hss_assets.storage.names import printable
from hss_assets.wording import counted


@dataclass(frozen=True)
class Workspace:
    """A group's own folders. The caller makes sure that nobody else uses them meanwhile."""

    kept: Path
    cache: Path
    scratch: Path
    orphans: tuple[Orphan, ...] = ()
    """The groups whose folders have gone, one of which this may be under a new name."""


@dataclass(frozen=True)
class Member:
    """One model file of a group."""

    file: str
    model: CachedModel
    placement: Placement
    feature_ids: np.ndarray

    @property
    def version(self) -> str:
        ids = hashlib.sha256(self.feature_ids.tobytes()).hexdigest()
        return fingerprint(self.file, self.model.folder.name, self.placement.frame, self.transformation, ids)

    @property
    def transformation(self) -> Transformation:
        frame = self.placement.frame
        return frame.system.transformation(*frame.on_map(self.model.summary.centre_m))

    @property
    def centre(self) -> LonLat:
        return self.placement.frame.locate(self.model.summary.centre_m) or (0.0, 0.0)

    def footprints(self, elements: pa.Table) -> np.ndarray:
        """In longitude and latitude."""
        outlines = shapely.from_wkb(elements["footprint"].to_numpy())
        return shapely.transform(outlines, self.placement.frame.to_lonlat)


@dataclass(frozen=True)
class Group:
    name: str
    members: tuple[Member, ...]
    hashes: Mapping[str, str]
    recipe: Mapping[str, Any]
    notices: tuple[Notice, ...]
    options: settings.Options
    workspace: Workspace
    vendor: VendorGroup | None = None
    """Set for a group of BINZ files, whose tiles a converter makes."""
    drawn_twice: int = 0
    """How many of its elements a revision repeats."""
    moved_from: tuple[Path, ...] = ()
    """Those of the workspace's orphans whose models it now holds."""
    boxes: Mapping[str, Boxes] = field(default_factory=dict)
    """Of each model that has something to draw."""
    ignored: tuple[str, ...] = ()
    """The documents and photos in its folder."""

    @property
    def elements(self) -> int:
        return sum(member.model.summary.elements for member in self.members)

    @property
    def is_position_unknown(self) -> bool:
        return any(
            member.model.summary.has_shapes and not member.placement.is_known for member in self.members
        )

    @property
    def rows_version(self) -> str:
        return fingerprint([member.version for member in self.members])

    @property
    def data_version(self) -> str:
        """Unlike the elements' rows, the objects' hold heights."""
        return fingerprint(self.rows_version, self.recipe["geoid_grid"])

    @cached_property
    def federation(self) -> Federation:
        placed = [member for member in self.members if member.model.summary.has_shapes]
        origin = placed[0].centre if placed else (0.0, 0.0)
        return Federation(
            [
                PlacedModel(
                    member.file,
                    member.model,
                    member.feature_ids,
                    member.placement.frame if member.model.summary.has_shapes else None,
                    self.options.geoid_grid,
                    origin,
                )
                for member in self.members
            ]
        )

    @property
    def version(self) -> str:
        return fingerprint(self.name, self.hashes, self.recipe, self.rows_version, self.notices)

    def count_classes(self) -> Counter[str]:
        return Counter(
            name for member in self.members for name in member.model.elements()["class"].to_pylist()
        )


class Intake(Protocol):
    """What knows a group's history and its requirements. One conversion by itself has neither."""

    def examine(
        self, models: Mapping[str, CachedModel], placements: Mapping[str, Placement]
    ) -> dict[str, str]:
        """More doubts for `hold`."""

    def number(
        self, elements: Mapping[str, pa.Table], revisions: set[str], moved_from: Sequence[Path]
    ) -> dict[str, np.ndarray]:
        """The FeatureIDs of each file's elements."""


def prepare_group(
    name: str,
    listing: Listing,
    hashes: Mapping[str, str],
    options: settings.Options,
    workspace: Workspace,
    hold: Callable[[Mapping[str, str]], None] | None = None,
    *,
    is_whole_folder: bool = True,
    intake: Intake | None = None,
) -> Group:
    """`hold` is given each doubtful change by its key, before anything is kept. It raises to stop them."""
    folder = listing.root or Path()
    named = (name, *(file for file in hashes if suffix_of(file) in (*FORMATS, BINZ)))
    if garbled := [file for file in named if file != printable(file)]:
        raise InputError(f"{garbled[0]!a}: its name is not UTF-8. Rename it.")
    hashes = {printable(file): digest for file, digest in hashes.items()}

    def ensure_still_there(*files: str | None) -> None:
        ensure_unmoved(listing, [entry for entry in listing.entries if entry.path in files])

    vendor = find_vendor_group(
        folder, hashes, workspace.cache / "vendor", options.converters, ensure_still_there
    )
    readable = () if vendor and vendor.label_converter else FORMATS
    sources = {file: _sources(folder, file, hashes) for file in hashes if suffix_of(file) in readable}
    used = {name for names in sources.values() for name in names}
    notices = list(explain_unread(hashes, used))
    ignored = list_ignored(folder, hashes, used) if is_whole_folder else ()
    notices += vendor.notices if vendor else ()
    if not sources and not vendor:
        found = "\n".join(str(notice) for notice in notices if notice.topic == "formats")
        raise InputError(found or f"{name} holds no model. hss reads {', '.join(FORMATS)} files.")
    prj_file, overrides_file = (at_top(hashes, wanted) for wanted in (PRJ_FILE, GROUP_FILE))
    prj = read_prj(folder / prj_file) if prj_file and not vendor else None
    overrides = read_overrides(folder / overrides_file) if overrides_file else Overrides()
    ensure_still_there(prj_file, overrides_file)
    store = workspace.cache / "models"
    keys = {file: _cache_key(used, hashes) for file, used in sources.items()}
    models = read_models(
        folder,
        keys,
        store,
        workspace.scratch,
        options.workers,
        lambda file: ensure_still_there(*sources[file]),
    )
    prune_models(store, models.values())
    notices += [
        replace(notice, file=file) for file, model in models.items() for notice in model.summary.notices
    ]
    subjects = [_subject(file, model) for file, model in models.items() if model.summary.triangles]
    only_labels = all(suffix_of(file) == MDB2 for file in models)
    if only_labels and not vendor:
        notices.append(Notice("labels", "There are only labels, and nothing to draw. Add their models."))
    elif not vendor:
        notices += _labels_without_model(models)
    has_zones = any(
        FORMATS[suffix_of(file)] is IFC and model.summary.elements for file, model in models.items()
    )
    room_models = [
        _subject(file, model)
        for file, model in models.items()
        if model.summary.rooms and not model.summary.triangles
    ]
    if not (subjects or only_labels or has_zones or room_models):
        raise InputError("\n".join(str(notice) for notice in notices if notice.topic == "meshing"))

    placements, remarks = place_group(subjects, prj, overrides)
    notices += remarks
    if options.geoid_grid is None and any(placed.frame.above_sea_level for placed in placements.values()):
        notices.append(Notice("heights", NO_GEOID))
    boxes = {file: boxes_of(models[file], placed.frame) for file, placed in placements.items()}
    duplicates = find_duplicates(models, placements, boxes)
    if room_models:
        placements, remarks = _with_room_models(placements, subjects, room_models, prj, overrides)
    unmet = intake.examine(models, placements) if intake else {}
    if hold:
        doubts = unmet | {fingerprint(hashes[n.file or ""], n.message): str(n) for n in notices if n.holds}
        hold(doubts | {fingerprint(sorted((hashes[d.first], hashes[d.second]))): d.doubt for d in duplicates})
    elements = {file: model.elements().select(["global_id", "name"]) for file, model in models.items()}
    notices += [duplicate.notice for duplicate in duplicates]
    revisions = {file for duplicate in duplicates for file in (duplicate.first, duplicate.second)}
    moved_from = inherit(
        workspace.kept, [orphan.kept for orphan in workspace.orphans], model_hashes(hashes), elements, boxes
    )
    notices += _left_behind(
        [one for one in workspace.orphans if one.kept not in moved_from], model_hashes(hashes)
    )
    if intake:
        ids = intake.number(elements, revisions, moved_from)
    else:
        ids = assign_feature_ids(workspace.kept / REGISTER, elements, revisions) if elements else {}
    if vendor:
        ids = {file: own + UNLINKED_ID_OFFSET for file, own in ids.items()}
    if room_models:
        notices += remarks
    undrawn = Placement(level_frame((0.0, 0.0), 0.0, (0.0, 0.0, 0.0), 0.0), "nothing to place", False)
    members = tuple(Member(file, models[file], placements.get(file, undrawn), ids[file]) for file in models)
    recipe = options.recipe(set(map(suffix_of, hashes)))
    twice = sum(duplicate.elements for duplicate in duplicates)
    return Group(
        name,
        members,
        hashes,
        recipe,
        tuple(notices),
        options,
        workspace,
        vendor,
        twice,
        moved_from,
        boxes,
        ignored,
    )


def _subject(file: str, model: CachedModel) -> Subject:
    summary = model.summary
    extent = summary.centre_m, summary.low_m, summary.high_m
    return Subject(
        file,
        summary.georeference,
        *extent,
        summary.content,
        lambda: find_walls(model.elements(), model.boxes_m()),
    )


def _with_room_models(
    placements: Mapping[str, Placement],
    subjects: list[Subject],
    room_models: list[Subject],
    prj: MapSystem | None,
    overrides: Overrides,
) -> tuple[dict[str, Placement], list[Notice]]:
    """A file of rooms alone goes with the models that are drawn, and moves none of them."""
    together, remarks = place_group([*subjects, *room_models], prj, overrides)
    as_drawn = {together[file].frame: placed for file, placed in placements.items()}
    found = {one.file: as_drawn.get(together[one.file].frame, together[one.file]) for one in room_models}
    return {**placements, **found}, [one for one in remarks if one.file in found or not subjects]


def _sources(folder: Path, file: str, hashes: Mapping[str, str]) -> list[str]:
    """The model file, then those of its companions that are there."""
    try:
        companions = FORMATS[suffix_of(file)].companions(folder / file, folder)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    names = (companion.relative_to(folder).as_posix() for companion in companions)
    return [file, *sorted(name for name in names if name in hashes)]


def _cache_key(sources: list[str], hashes: Mapping[str, str]) -> str:
    known = FORMATS[suffix_of(sources[0])]
    contents = [hashes[sources[0]], *((name, hashes[name]) for name in sources[1:])]
    return fingerprint(settings.RECIPE, known.reader, settings.reader_versions(known), contents)[:32]


def _left_behind(orphans: Sequence[Orphan], models: Collection[str]) -> Iterator[Notice]:
    for name in copied_from(orphans, models):
        command = shlex.join(["hss", "withdraw", "bim", name])
        yield Notice(
            "duplicates",
            f"The group {name}, whose folder has gone, has the same models, so they are drawn and counted "
            f"twice. If this group replaces it, run: {command}",
        )


def _labels_without_model(models: Mapping[str, CachedModel]) -> Iterator[Notice]:
    for file, model in models.items():
        if suffix_of(file) == MDB2 and (count := model.summary.elements):
            message = f"has no .glb, .gltf or .obj of the same name beside it, so {counted(count, 'element')}"
            yield Notice("labels", f"{message} cannot be drawn or picked.", file)
