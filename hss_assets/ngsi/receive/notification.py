"""A notification as it is kept, and the checks that a request must pass to become one."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hss_assets.ngsi.entities import Entity, MalformedNotification, read_body
from hss_assets.ngsi.settings import NgsiSettings

MAX_BODY_BYTES = 8 << 20
MAX_NAME_LENGTH = 50

_MEDIA_TYPES = ("application/json", "application/ld+json")
_FORMATS = {
    "": "",
    "legacy": "",
    "normalized": "normalized",
    "keyvalues": "keyvalues",
    "simplified": "keyvalues",
    "simplifiednormalized": "entity normalized",
    "simplifiedkeyvalues": "entity keyvalues",
    # Orion says so of any payload from a subscription's own template.
    "custom": "",
}
_LD_FORMATS = {"": "", "normalized": "", "concise": "", "simplified": "keyvalues", "keyvalues": "keyvalues"}


class Notification(NamedTuple):
    number: int
    """Grows with the order of reception. It is 0 until the spool has given one."""
    recv_ms: int
    service: str
    service_paths: str
    attrs_format: str
    correlator: str | None
    rules: str
    """The version of the rules that were in force when it arrived."""
    body: bytes

    def entities(self) -> Iterator[tuple[str, Entity]]:
        """Each entity with its service path."""
        entities = read_body(self.body, self.attrs_format).entities
        paths = self.service_paths.split(",")
        return zip(paths * len(entities) if len(paths) == 1 else paths, entities, strict=True)


def accept(headers: Mapping[str, str], body: bytes, config: NgsiSettings, recv_ms: int) -> Notification:
    """Check a request, whose header names are in lower case. What passes can always be read again."""
    if headers.get("content-type", "").partition(";")[0].strip().lower() not in _MEDIA_TYPES:
        raise MalformedNotification(f"Content-Type must be {' or '.join(_MEDIA_TYPES)}.")
    service = headers.get("fiware-service") or headers.get("ngsild-tenant") or config.default_service
    if len(service) > MAX_NAME_LENGTH:
        raise MalformedNotification(f"Fiware-Service is longer than {MAX_NAME_LENGTH} characters.")
    service_paths = headers.get("fiware-servicepath", config.default_service_path)
    paths = service_paths.split(",")
    for path in paths:
        if not path.startswith("/"):
            raise MalformedNotification(
                f"Each Fiware-ServicePath must start with /, and {path[:60]!r} does not."
            )
        if len(path) > MAX_NAME_LENGTH:
            raise MalformedNotification(f"A Fiware-ServicePath is longer than {MAX_NAME_LENGTH} characters.")
    attrs_format = _format_of(headers)
    if not body:
        raise MalformedNotification("The body is empty.")
    entities, is_v1 = read_body(body, attrs_format)
    if not entities:
        raise MalformedNotification("The notification holds no entity.")
    if len(paths) != len(entities) and (is_v1 or len(paths) > 1):
        raise MalformedNotification(
            f"Fiware-ServicePath lists {len(paths)} path(s) for {len(entities)} entities. Give one for each."
        )
    return Notification(
        0, recv_ms, service, service_paths, attrs_format, headers.get("fiware-correlator"), "", body
    )


def _format_of(headers: Mapping[str, str]) -> str:
    stated = _FORMATS.get(headers.get("ngsiv2-attrsformat", "").lower())
    if stated is None:
        raise MalformedNotification(
            "Ngsiv2-AttrsFormat must be normalized, keyValues, simplifiedNormalized, simplifiedKeyValues, "
            "custom or legacy."
        )
    linked = _LD_FORMATS.get(headers.get("ngsild-attribute-format", "").lower())
    if linked is None:
        raise MalformedNotification("Ngsild-Attribute-Format must be Normalized, Concise or Simplified.")
    return stated or linked
