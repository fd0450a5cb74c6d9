"""Asking for an earlier revision to be published again. The group's next run carries it out."""

from hss_assets.bim.revisions.history import History, Revision, Rollback, now
from hss_assets.errors import InputError


def target_of(history: History, number: int) -> Revision:
    """A revision that was never built is a target only as the latest, where it ends a rollback."""
    revision = history.revision(number)
    if revision.state != "built" and not (number == history.head().latest and history.holding_rollback()):
        raise InputError(
            f"Revision {number} of {history.group} was never published: its state is {revision.state}. "
            "Choose one that was built."
        )
    if not revision.has_files:
        raise InputError(
            f"The files of revision {number} of {history.group} were dropped, as `bim.keep_revisions` asks."
        )
    return revision


def roll_back(history: History, target: Revision, listing: str, by: str, *, is_gated: bool = False) -> None:
    """One file is replaced, so a crash leaves the old state or the new. `listing` is the inbox's digest."""
    latest = history.head().latest
    wanted = Rollback(
        revision=target.number, by=by, at=now(), latest=latest, listing=listing, is_gated=is_gated
    )
    history.set_rollback(wanted if target.state == "built" else None)
