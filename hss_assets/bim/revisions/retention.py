"""Which contents are kept, and the dropping of old revisions' files."""

from collections.abc import Iterator
from pathlib import Path

from hss_assets.bim.formats import is_kept
from hss_assets.bim.revisions.contents import Contents
from hss_assets.bim.revisions.history import FORMAT, History, Revision, histories, root_of
from hss_assets.operations.maintenance import remove_stale
from hss_assets.reconcile.ledger import Ledger
from hss_assets.settings import Settings
from hss_assets.storage.json_store import read_versioned
from hss_assets.storage.locks import hold_if_free


def contents_of(revision: Revision) -> Iterator[str]:
    if revision.has_files:
        yield from (sha256 for path, sha256 in revision.files.items() if is_kept(path))
    for model in (revision.models or {}).values():
        yield from filter(None, (model.snapshot, model.feature_ids))


def named_files(file: Path) -> list[Path]:
    """Those that a revision's record is not whole without, here or in a back-up."""
    revision, contents = read_versioned(Revision, file, FORMAT), Contents(file.parents[2] / "contents")
    return [contents.path(sha256) for sha256 in contents_of(revision)] if revision else []


def drop_old_files(settings: Settings, keep: int, now: float) -> int:
    """Each group keeps the files of its last `keep` revisions, and of the published one."""
    for history in histories(settings):
        with hold_if_free(Ledger(settings, "bim", history.group).lock) as free:
            if free:
                _release(history, keep)
    root = root_of(settings)
    used = {file for record in root.glob("groups/*/[0-9]*.json") for file in named_files(record)}
    return remove_stale(set(root.glob("contents/*.zst")) - used, now)


def _release(history: History, keep: int) -> None:
    rollback = history.rollback()
    needed = (history.head().published, rollback and rollback.revision)
    for revision in history.revisions()[:-keep]:
        if revision.has_files and revision.number not in needed:
            history.save(revision.model_copy(update={"has_files": False}))
