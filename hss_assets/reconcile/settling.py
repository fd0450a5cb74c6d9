"""Whether files have stopped changing, by our own clock: a file's times come from someone else's."""

from dataclasses import dataclass, replace

from hss_assets.reconcile.ledger import Ledger, Record
from hss_assets.reconcile.listing import Listing
from hss_assets.reconcile.stage import Observation, fingerprint


@dataclass(frozen=True)
class Settled:
    ready: Observation | None
    """What a run may be given now; None while nothing new has settled."""
    rest_at: float | None = None
    """When all of it will have settled, unless it changes again; None if it has."""


def settle(
    ledger: Ledger, observation: Observation, last: Record | None, seconds: float, now: float
) -> Settled:
    """Note when this input was first seen, and say how much of it has been at rest since."""
    listing = observation.listing
    if not seconds or not listing.entries or (last and last.listing_digest == listing.digest):
        return Settled(observation)
    if observation.file_by_file:
        return _settle_each(ledger, observation, last, seconds, now)
    key = _key(listing)
    rest_at = _first_seen(ledger, [key], now)[key] + seconds
    return Settled(observation) if rest_at <= now else Settled(None, rest_at)


def vouch_for(ledger: Ledger, listing: Listing) -> None:
    """Count a listing as settled, because hss itself renamed its files into place."""
    ledger.remember("seen", {_key(listing): 0})


def _settle_each(
    ledger: Ledger, observation: Observation, last: Record | None, seconds: float, now: float
) -> Settled:
    earlier = ledger.listing("tried")
    tried = set(earlier.entries)
    new = {entry: repr(tuple(entry)) for entry in observation.listing.entries if entry not in tried}
    seen = _first_seen(ledger, list(new.values()), now)
    moving = {entry for entry, key in new.items() if seen[key] + seconds > now}
    if not moving:
        return Settled(observation)
    settled = replace(observation, listing=observation.listing.only(lambda entry: entry not in moving))
    # A file that never rests must not hold up a retry, new settings, or input that is not in files.
    owed = last is not None and (
        last.outcome in ("started", "failed", "refused", "held")
        or last.fingerprint != replace(observation, listing=earlier).fingerprint
    )
    return Settled(settled if owed or len(moving) < len(new) else None, max(seen.values()) + seconds)


def _key(listing: Listing) -> str:
    return fingerprint(listing.digest, listing.arriving)


def _first_seen(ledger: Ledger, keys: list[str], now: float) -> dict[str, float]:
    before = ledger.recall("seen") or {}
    # A time in the future means that the clock was set back.
    seen = {key: min(before.get(key, now), now) for key in keys}
    if seen != before:
        ledger.remember("seen", seen)
    return seen
