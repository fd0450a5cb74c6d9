"""Content hashes of listed files. A file is read again only when its listing entry differs."""

from collections.abc import Iterable

from hss_assets import progress
from hss_assets.errors import OutageError
from hss_assets.reconcile.ledger import Ledger
from hss_assets.reconcile.listing import Entry, Listing, entry_of
from hss_assets.reconcile.stage import Observation, fingerprint
from hss_assets.storage.hashes import file_sha256


class InputMoved(OutageError):
    """A file changed while it was read, so what was made of it must not be kept under its hash."""


def content_hashes(ledger: Ledger, listing: Listing) -> dict[str, str]:
    """The SHA-256 of each file by its path; for a bucket, each object's ETag."""
    if listing.root is None:
        return {entry.path: str(entry.mark) for entry in listing.entries}
    known = {Entry(*row[:-1]): row[-1] for row in ledger.recall("hashes") or ()}
    unknown = [entry for entry in listing.entries if entry not in known]
    with progress.bar("Hashing", sum(entry.size for entry in unknown), "B") as bar:
        for entry in unknown:
            try:
                known[entry] = file_sha256(listing.root / entry.path)
            finally:
                ensure_unmoved(listing, [entry])
            bar.update(entry.size)
    if unknown or len(known) != len(listing.entries):
        ledger.remember("hashes", [(*entry, known[entry]) for entry in listing.entries])
    return {entry.path: known[entry] for entry in listing.entries}


def content_digest(ledger: Ledger, observation: Observation | None) -> str:
    """One hash for a partition's whole content; with no input, for the files that were hashed last."""
    if observation is None:
        return fingerprint({row[0]: row[-1] for row in ledger.recall("hashes") or ()}, "")
    return fingerprint(content_hashes(ledger, observation.listing), observation.token)


def ensure_unmoved(listing: Listing, entries: Iterable[Entry]) -> None:
    if listing.root is None:
        return
    for entry in entries:
        file = listing.root / entry.path
        try:
            moved = entry_of(file, entry.path) != entry
        except FileNotFoundError:
            moved = True
        if moved:
            raise InputMoved(f"{file} changed while it was read. It is taken up again once it has settled.")
