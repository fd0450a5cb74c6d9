"""What a run does with a revision: check it, compare it, number its elements, and record its fate."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from hss_assets.bim.differences.comparison import Comparison, count_changes
from hss_assets.bim.differences.snapshots import take_snapshot
from hss_assets.bim.feature_ids import REGISTER, assign_feature_ids, read_register
from hss_assets.bim.formats import BINZ, FORMATS, IFC, suffix_of
from hss_assets.bim.gate.verdict import Verdict, check_group
from hss_assets.bim.group import Group, Workspace, prepare_group
from hss_assets.bim.model_cache import CachedModel
from hss_assets.bim.placement.frame import Placement
from hss_assets.bim.receiving import Received
from hss_assets.bim.revisions.history import ModelRecord, Revision, State
from hss_assets.bim.revisions.tables import ALIASES, first_ids, read_table, write_table
from hss_assets.errors import HeldError, InputError, is_bad_input
from hss_assets.reconcile.attempt import describe
from hss_assets.reconcile.content_hashes import ensure_unmoved
from hss_assets.reconcile.stage import fingerprint

Hold = Callable[[Mapping[str, str]], None]


class _WasRolledBack(Exception):
    """The group turns out to be a renamed one, whose rollback holds."""


class Delivery:
    """The revision that a run is to publish: the latest, or an earlier one `again`."""

    def __init__(self, received: Received, revision: Revision, *, again: bool) -> None:
        self.received, self.history = received, received.history
        self.revision, self._again = revision, again
        self._options = received.stage.options
        self._saved = revision.model_copy(deep=True)
        self._models: dict[str, ModelRecord] | None = None
        self._verdict: Verdict | None = None
        self._is_examined = False
        self.unchecked: list[str] = []
        """A sentence for each model that the requirements cannot be applied to."""

    @classmethod
    def of(cls, received: Received) -> "Delivery":
        if rollback := received.rollback:
            return cls(received, received.history.revision(rollback.revision), again=True)
        return cls(received, received.latest, again=False)

    @property
    def failures(self) -> list[str]:
        return list(self._verdict.failures.values()) if self._verdict else []

    def prepare(self, workspace: Workspace, hold: Hold | None, *, is_checked: bool = True) -> Group:
        self._workspace = workspace
        files = workspace.scratch / ("earlier" if self._again else "files")
        self._listing, self._hashes = self.received.files_of(self.revision, files)
        self._is_checked = is_checked
        name, gate = self.history.group, hold if self.received.is_gated else None
        try:
            return prepare_group(
                name, self._listing, self._hashes, self._options, workspace, gate, intake=self
            )
        except _WasRolledBack:
            return self.prepare(workspace, hold, is_checked=is_checked)

    def examine(
        self, models: Mapping[str, CachedModel], placements: Mapping[str, Placement]
    ) -> dict[str, str]:
        earlier = [self.revision, self.history.published()]
        snapshots = {m.key: m.snapshot for one in earlier if one for m in (one.models or {}).values()}
        self._models = {}
        for file, model in models.items():
            key, contents = model.folder.name, self.history.contents
            if not (key in snapshots and contents.claim(snapshots[key])):
                snapshots[key] = contents.put_bytes(take_snapshot(model))
            frame = asdict(placements[file].frame) if file in placements else None
            frame = frame and {name: list(v) if isinstance(v, tuple) else v for name, v in frame.items()}
            self._models[file] = ModelRecord(key=key, snapshot=snapshots[key], frame=frame)
        if self._is_checked:
            try:
                self._verdict, self._is_examined = self._check(), True
            except InputError as error:
                if self.received.is_gated or not is_bad_input(error):
                    raise
                self.unchecked.append(f"The rollback was not checked against the requirements: {error}")
        return self._verdict.failures if self._verdict else {}

    def number(
        self, elements: Mapping[str, pa.Table], revisions: set[str], moved_from: Sequence[Path]
    ) -> dict[str, np.ndarray]:
        assert self._models is not None
        if moved_from and not any(one.state == "built" for one in self.history.revisions()):
            self._follow_rename(moved_from)
        ids = self._former_feature_ids() or self._assign(elements, revisions)
        for file, own in ids.items():
            self._models[file].feature_ids = self.history.contents.put_bytes(own.astype("<i8").tobytes())
        return ids

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Bad input is what became of the revision. An outage leaves that open."""
        try:
            yield
        except InputError as error:
            if is_bad_input(error):
                self._record("held" if isinstance(error, HeldError) else "failed", describe(error))
            raise

    def conclude(self, group: Group) -> None:
        """Once its outputs are in place."""
        self.revision.inputs = fingerprint(group.hashes)
        rollback = self.received.rollback
        if rollback and rollback.revision == self.revision.number:
            self.revision.restored_by, self.revision.restored_at = rollback.by, rollback.at
        if self.failures and self.received.is_gated:
            self._note_acceptance()
        self._record("built", None)

    def _note_acceptance(self) -> None:
        """An acceptance is of a file and its failures, so an earlier revision may have had it."""
        revision = self.revision
        revision.accepted_despite = list(dict.fromkeys([*(revision.accepted_despite or ()), *self.failures]))
        if not revision.accepted_by:
            earlier = map(self.history.revision, range(revision.number - 1, 0, -1))
            if first := next(
                (one for one in earlier if {*self.failures} & {*(one.accepted_despite or ())}), None
            ):
                revision.accepted_by, revision.accepted_at = first.accepted_by, first.accepted_at

    def _record(self, state: State, reason: str | None) -> None:
        revision, history = self.revision, self.history
        if revision.state != "built":
            revision.state, revision.reason = state, reason
            if self._models is not None:
                changes = self._comparison.changes(self._models, self._options.geoid_grid)
                write_table(history.table(revision.number, "changes"), changes)
                revision.base = self._base.number if self._base else None
                revision.counts = count_changes(changes)
                revision.models = self._models
        elif state == "built":
            # A new release may read the same files otherwise, and the next revision is compared with this.
            revision.models = self._models
        head: dict[str, int | None] = {"published": revision.number} if state == "built" else {}
        if self._is_examined:
            head["checked"] = revision.number if self._verdict else None
            if self._verdict:
                write_table(history.table(revision.number, "results"), self._verdict.results)
        if revision != self._saved:
            history.save(revision)
            self._saved = revision.model_copy(deep=True)
        history.move_head(**head)

    def _check(self) -> Verdict | None:
        own, of_site = self.received.requirements()
        models = {file: sha for file, sha in self._hashes.items() if FORMATS.get(suffix_of(file)) is IFC}
        if own or of_site:
            self.unchecked = [
                f"{file}: is not checked against the requirements, which apply to IFC alone."
                for file in self._hashes
                if suffix_of(file) in (*FORMATS, BINZ) and file not in models
            ]
        # The site's would hold every plant model, for lacking what only IFC can have.
        if not (requirements := own | of_site if models else own):
            return None
        listing, workspace = self._listing, self._workspace
        return check_group(
            listing.root or Path(),
            models,
            requirements,
            workspace.cache / "checks",
            workspace.scratch,
            self._options.workers,
            lambda file: ensure_unmoved(listing, [one for one in listing.entries if one.path == file]),
        )

    @cached_property
    def _base(self) -> Revision | None:
        """The published revision; after a withdrawal, the last that was."""
        earlier = map(self.history.revision, range(self.revision.number - 1, 0, -1))
        return self.history.published() or next((one for one in earlier if one.state == "built"), None)

    @cached_property
    def _comparison(self) -> Comparison:
        before = self._base.models if self._base else None
        return Comparison(self.history.contents, before or {}, self._models or {})

    def _follow_rename(self, moved_from: Sequence[Path]) -> None:
        if any(self.history.adopt(kept.name) for kept in moved_from):
            received = self.received
            received.latest = self.history.revision(self.history.head().latest)
            received.rollback = self.history.holding_rollback()
            self.revision = self.history.revision(self.history.wanted() or 0)
            self._saved = self.revision.model_copy(deep=True)
            if received.rollback:
                self._again = True
                raise _WasRolledBack

    def _former_feature_ids(self) -> dict[str, np.ndarray] | None:
        """Those that it was published with, unless its models are now read otherwise."""
        were, are = self.revision.models or {}, self._models or {}
        if not self._again or {f: m.key for f, m in were.items()} != {f: m.key for f, m in are.items()}:
            return None
        read = self.history.contents.read
        return {file: np.frombuffer(read(m.feature_ids), "<i8") for file, m in were.items() if m.feature_ids}

    def _assign(self, elements: Mapping[str, pa.Table], revisions: set[str]) -> dict[str, np.ndarray]:
        """The register knows each element by its first GlobalId."""
        if not elements:
            return {}
        register = self._workspace.kept / REGISTER
        ids = {file: table["global_id"].to_pylist() for file, table in elements.items()}
        former = self._comparison.new_ids() if self.revision.state != "built" else {}
        first = first_ids(self.history, {*former, *former.values()}.union(*ids.values()))
        if former:
            numbered = {global_id for global_id, _, _ in read_register(register)}
            new = {
                one: first.get(was, was)
                for one, was in former.items()
                if one not in first and one not in numbered
            }
            self._add_aliases({one: was for one, was in new.items() if one != was})
            first |= new
        if first:
            elements = {
                file: table.set_column(
                    0, "global_id", pa.array([first.get(i, i) for i in ids[file]], pa.string())
                )
                for file, table in elements.items()
            }
        return assign_feature_ids(register, elements, revisions)

    def _add_aliases(self, aliases: Mapping[str, str]) -> None:
        if aliases:
            file = self.history.table(self.revision.number, "aliases")
            tables = [read_table(file), pa.table([list(aliases), list(aliases.values())], schema=ALIASES)]
            write_table(file, pa.concat_tables(filter(None, tables)))
