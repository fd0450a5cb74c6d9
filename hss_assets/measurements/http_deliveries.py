"""Deliveries that arrive over HTTP."""

import gzip
import hashlib
import io
import zlib
from dataclasses import dataclass
from typing import Any

from hss_assets.errors import InputError, SettingsError
from hss_assets.measurements.model.fields import Kind
from hss_assets.measurements.sources.deliveries import Deliveries
from hss_assets.settings import Settings

MAX_BODY_BYTES = 64 << 20
MOST_LISTED = 1000


class TooLarge(InputError):
    pass


@dataclass(frozen=True)
class Receipt:
    accepted: int
    rejected: list[dict[str, Any]]
    rejected_count: int
    warnings: list[str]
    source_file: str
    duplicate: bool
    """The same request came before, so nothing changed."""


def receive(settings: Settings, collector: str, kind: Kind, body: bytes, key: str = "") -> Receipt:
    """Once this returns, the body is on disk. The same `body` and `key` are kept only once."""
    from hss_assets.measurements.dry_run import try_document

    body = _inflated(body)
    name = hashlib.sha256(hashlib.sha256(key.encode()).digest() + body).hexdigest()[:32]
    # Senders label bodies carelessly, and no table begins with a bracket.
    is_json = body[:1024].lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"[", b"{"))
    path = f"requests/{name}.{'json' if is_json else 'csv'}"
    try:
        dry_run = try_document(settings, collector, path, lambda: io.BytesIO(body))
    except SettingsError:
        raise
    except InputError as error:
        raise InputError(f"The body cannot be read: {error}") from error
    if dry_run.outcome.kind != kind:
        raise InputError(f"The body holds {dry_run.outcome.kind}. Send it to /api/v1/{dry_run.outcome.kind}.")
    kept = Deliveries(settings)
    earlier = kept.record_request(collector, path, body)
    warnings = list(dry_run.outcome.warnings)
    if earlier and earlier.withdrawn:
        warnings.append("This request was withdrawn, and stays so. Send it with a new Idempotency-Key.")
    elif earlier and earlier.id != kept.last_request(collector):
        warnings.append(
            "This request came before, and later ones still win over it. "
            "To make it the latest, send it with a new Idempotency-Key."
        )
    listed = dry_run.rejected.head(MOST_LISTED).to_dicts()
    accepted = dry_run.rows.height + dry_run.repeated
    return Receipt(accepted, listed, dry_run.rejected.height, warnings, path, duplicate=earlier is not None)


def _inflated(body: bytes) -> bytes:
    if not body.startswith(b"\x1f\x8b"):
        return body
    try:
        inflated = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error) as cause:
        raise InputError(f"The body's gzip data is cut short or damaged ({cause}).") from cause
    if len(inflated) > MAX_BODY_BYTES or inflated.startswith(b"\x1f\x8b"):
        raise TooLarge(
            f"Unpacked, the body is over {MAX_BODY_BYTES >> 20} MiB or packed again. Send it in parts."
        )
    return inflated
