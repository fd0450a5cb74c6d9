"""The start of a run: what the inbox holds is kept, as a revision if it is new."""

from collections.abc import Mapping
from pathlib import Path

from hss_assets import progress
from hss_assets.bim.formats import IDS, is_kept, suffix_of
from hss_assets.bim.gate.verdict import MAX_IDS_BYTES
from hss_assets.bim.inbox.places import Folder, Inbox
from hss_assets.bim.inbox.zips import has_zips, lay_out
from hss_assets.bim.revisions.history import Revision, Rollback
from hss_assets.bim.stage import BimStage
from hss_assets.errors import InputError
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.content_hashes import InputMoved
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.listing import Entry, Listing
from hss_assets.reconcile.stage import fingerprint
from hss_assets.storage.names import original, printable


class Received:
    def __init__(self, run: Attempt[BimStage]) -> None:
        self.stage, self._group, self._listing = run.stage, run.partition, run.listing
        self.history = run.stage.history(run.partition)
        if run.observation.recipe.get("unfinished_delivery"):
            raise InputMoved(
                f"A delivery to {run.partition} is being moved in. It is taken up once it is whole."
            )
        self._hashes = self._keep_files(run.hashes) if run.listing.root else self._keep_objects()
        latest = self.history.latest()
        rollback = self.history.rollback()
        self.latest: Revision
        self.rollback: Rollback | None
        if latest and rollback and not (self._hashes or self.history.has_ended(rollback)):
            self.latest, self.rollback = latest, rollback
        else:
            self.latest = self.history.receive(self._hashes, run.listing.digest)
            self.rollback = self.history.holding_rollback()

    @property
    def is_gated(self) -> bool:
        return self.rollback is None or self.rollback.is_gated

    def files_of(self, revision: Revision, scratch: Path) -> tuple[Listing, dict[str, str]]:
        """All but the IDS files: in the inbox itself if they can be read there, and else laid out anew."""
        hashes = {original(path): sha for path, sha in revision.files.items() if suffix_of(path) != IDS}
        is_in_inbox = revision.files == {printable(path): sha for path, sha in self._hashes.items()}
        if self._listing.root and is_in_inbox and not has_zips(hashes):
            return self._listing, {path: sha for path, sha in self._hashes.items() if suffix_of(path) != IDS}
        extract = self.history.contents.extract
        return lay_out(hashes, lambda path, to: extract(hashes[path], to), scratch, self.stage.options.limits)

    def requirements(self) -> tuple[dict[str, bytes], dict[str, bytes]]:
        """The group's own IDS files and the site's, as they are now."""
        inbox = self.stage.inbox
        own = [entry for entry in self._listing.entries if suffix_of(entry.path) == IDS]
        return (
            {printable(entry.path): _read(inbox, self._group, entry) for entry in own},
            {
                printable(f"{entry.path} ({where})"): _read(place, "", entry)
                for where, place in (("inbox", inbox), ("site", Folder(self.stage.settings.data)))
                for entry in place.requirements()
            },
        )

    def _keep_files(self, hashes: Mapping[str, str]) -> dict[str, str]:
        contents = self.history.contents
        new = [e for e in self._listing.entries if is_kept(e.path) and not contents.claim(hashes[e.path])]
        for entry in progress.track(new, "Keeping"):
            self._keep(entry)
        return dict(hashes)

    def _keep_objects(self) -> dict[str, str]:
        """An object is fetched again only when its ETag differs. One that is never read is known by that."""
        ledger, contents = Ledger(self.stage.settings, self.stage.name, self._group), self.history.contents
        known = {(path, etag): sha256 for path, etag, sha256 in ledger.recall("objects") or ()}
        hashes = {}
        for entry in progress.track(self._listing.entries, "Fetching"):
            sha256 = known.get((entry.path, entry.mark))
            if not is_kept(entry.path):
                sha256 = fingerprint(entry.mark)
            elif not (sha256 and contents.claim(sha256)):
                sha256 = self._keep(entry)
            hashes[entry.path] = sha256
        ledger.remember("objects", [(one.path, one.mark, hashes[one.path]) for one in self._listing.entries])
        return hashes

    def _keep(self, entry: Entry) -> str:
        with self.stage.inbox.opened(self._group, entry) as file:
            return self.history.contents.put(file)


def _read(place: Inbox, group: str, entry: Entry) -> bytes:
    if entry.size > MAX_IDS_BYTES:
        raise InputError(f"{entry.path}: an IDS file may have {MAX_IDS_BYTES >> 20} MiB. Divide it.")
    with place.opened(group, entry) as file:
        return file.read()
