"""The body of a notification, in NGSIv1, NGSIv2 or NGSI-LD, read into one shape."""

import json
import re
from typing import Any, NamedTuple

import orjson

from hss_assets.errors import InputError

# Name, type, value and metadata. The metadata are objects with the keys name, type and value.
Attribute = tuple[str, str, Any, list[dict[str, Any]]]

MAX_NESTING = 100
MAX_ID_LENGTH = 2048
LD_NULL = "urn:ngsi-ld:null"

_LD_VALUE_KEYS = ("object", "languageMap", "vocab", "json", "valueList", "objectList")
_LD_TYPES = (
    *("Property", "Relationship", "GeoProperty", "LanguageProperty"),
    *("VocabProperty", "JsonProperty", "ListProperty", "ListRelationship"),
)
_LD_SYSTEM_KEYS = frozenset({"@context", "createdAt", "modifiedAt", "deletedAt"})
_LD_TIME_KEYS = frozenset({"observedAt", "createdAt", "modifiedAt", "deletedAt"})
_IDENTITY_KEYS = frozenset({"id", "type", "@id", "@type", "@context"})
_HOLDERS = ("data", "contextResponses")
_V2_KEYS = frozenset({"type", "value", "metadata"})
_IMPLIED_TYPES = {str: "Text", int: "Number", float: "Number", bool: "Boolean", type(None): "None"}
_SIMPLE_TYPES = frozenset({int, float, str})
_LONG_NUMBER = re.compile(rb"[:,\[]\s*-?[0-9]{19}")
_SHAPE = bytes.maketrans(b"123456789[", b"000000000{")


class MalformedNotification(InputError):
    """The request is answered with 400."""


class Entity(NamedTuple):
    id: str
    type: str
    attributes: list[Attribute]
    modified_at: Any = None


class Body(NamedTuple):
    entities: list[Entity]
    is_v1: bool


def load_json(raw: bytes) -> Any:
    try:
        content = orjson.loads(raw)
    except orjson.JSONDecodeError as error:
        raise MalformedNotification(f"The body is not valid JSON in UTF-8: {error}.") from error
    shape = raw.translate(_SHAPE)
    if shape.count(b"{") > MAX_NESTING and _nests_too_deep(content):
        raise MalformedNotification(f"The body nests deeper than {MAX_NESTING} levels.")
    if b"0" * 19 in shape and _LONG_NUMBER.search(raw):
        # orjson rounds an integer beyond 64 bits, such as a SIM card's number.
        return json.loads(raw)
    return content


def _nests_too_deep(content: Any) -> bool:
    level = [[content]]
    for _ in range(MAX_NESTING + 1):
        inner = (item for outer in level for item in (outer.values() if type(outer) is dict else outer))
        level = [item for item in inner if type(item) in (dict, list)]
    return bool(level)


def read_body(raw: bytes, attrs_format: str) -> Body:
    """`attrs_format` is `normalized`, `keyvalues`, or empty to go by each attribute's shape.

    With `entity ` in front, it says that the body is one entity, though that may have an attribute `data`.
    """
    content = load_json(raw)
    holder, _, attrs_format = attrs_format.rpartition(" ")
    if type(content) is dict:
        is_entity = "id" in content and content.get("type") not in (None, "Notification")
        if (holder and "id" in content) or (
            is_entity and not any(type(content.get(key)) is list for key in _HOLDERS)
        ):
            return Body([_entity(content, attrs_format, linked=False)], is_v1=False)
        if type(data := content.get("data")) is list:
            linked = content.get("type") == "Notification" or "@context" in content
            return Body([_entity(item, attrs_format, linked) for item in data], is_v1=False)
        if type(responses := content.get("contextResponses")) is list:
            return Body([_v1_entity(response) for response in responses], is_v1=True)
    raise MalformedNotification(
        "The body must be one entity, or have a list under `data` (NGSIv2, NGSI-LD) "
        "or `contextResponses` (NGSIv1)."
    )


def _identity(item: Any) -> tuple[str, str]:
    if type(item) is not dict:
        raise MalformedNotification("Each entity must be a JSON object.")
    entity_id, kind = item.get("id") or item.get("@id"), item.get("type", item.get("@type"))
    if type(entity_id) is not str or not entity_id:
        raise MalformedNotification("An entity has no `id`, or one that is not text.")
    if type(kind) is list and kind and all(type(name) is str for name in kind):
        kind = ",".join(kind)
    if type(kind) is not str:
        raise MalformedNotification(f"The entity `{entity_id}` has no `type`, or one that is not text.")
    if max(len(entity_id), len(kind)) > MAX_ID_LENGTH:
        raise MalformedNotification(f"An entity's id or type is longer than {MAX_ID_LENGTH} characters.")
    return entity_id, kind


def _entity(item: Any, attrs_format: str, linked: bool) -> Entity:
    entity_id, kind = _identity(item)
    linked = linked or "@context" in item
    attributes: list[Attribute] = []
    for name, content in item.items():
        if name in _IDENTITY_KEYS or (linked and name in _LD_SYSTEM_KEYS and type(content) is str):
            continue
        if attrs_format == "keyvalues":
            attributes.append(_bare(name, content))
        elif _is_simple(content):
            attributes.append((name, content["type"], content["value"], _metadata(content.get("metadata"))))
        elif _is_described(content, normalized=attrs_format == "normalized", linked=linked):
            attributes.append(_described(name, content, linked))
        elif type(content) is list and content and all(_is_instance(each, linked) for each in content):
            attributes += [_described(name, instance, linked) for instance in content]
        elif attrs_format == "normalized" and not linked and name not in _LD_SYSTEM_KEYS:
            raise MalformedNotification(
                f"The attribute `{name}` of `{entity_id}` is not an object with a `value`, "
                "though Ngsiv2-AttrsFormat says normalized."
            )
        else:
            attributes.append(_bare(name, content))
    return Entity(entity_id, kind, attributes, item.get("modifiedAt"))


def _is_simple(content: Any) -> bool:
    """Whether this is a typed value that needs no conversion. Nearly all are, and skip the general path."""
    return (
        type(content) is dict
        and len(content) == 2 + ("metadata" in content)
        and type(content.get("type")) is str
        and type(value := content.get("value")) in _SIMPLE_TYPES
        and value not in ("", LD_NULL)
    )


def _is_described(content: Any, *, normalized: bool, linked: bool) -> bool:
    """Whether this is an attribute with its type and metadata, and not a bare value that is an object."""
    if type(content) is not dict:
        return False
    stated = normalized or content.get("type") in _LD_TYPES
    if content.keys() <= _V2_KEYS:
        return stated or "value" in content or "metadata" in content
    if "value" in content:
        return stated or linked or type(content.get("type")) is str or "observedAt" in content
    return (stated or linked) and any(key in content for key in _LD_VALUE_KEYS)


def _is_instance(content: Any, linked: bool) -> bool:
    """Whether this is one of the several instances that an NGSI-LD attribute may have."""
    return type(content) is dict and (content.get("type") in _LD_TYPES or (linked and "datasetId" in content))


def _bare(name: str, value: Any) -> Attribute:
    value = _plain(value)
    return name, _IMPLIED_TYPES.get(type(value), "StructuredValue"), value, []


def _described(name: str, content: dict[str, Any], linked: bool) -> Attribute:
    key = "value" if "value" in content else next((key for key in _LD_VALUE_KEYS if key in content), "value")
    value = _plain(content.get(key))
    kind = content.get("type")
    if type(kind) is not str:
        implied = _IMPLIED_TYPES.get(type(value), "StructuredValue")
        kind = ("Relationship" if key == "object" else "Property") if linked else implied
    elif value == "" and kind in ("DateTime", "ISO8601"):
        value = None
    metadata = _metadata(content.get("metadata"))
    if not content.keys() <= _V2_KEYS:
        metadata += [_metadatum(k, v) for k, v in content.items() if k not in _V2_KEYS and k != key]
    return name, kind, value, metadata


def _metadatum(name: str, content: Any) -> dict[str, Any]:
    if _is_simple(content):
        kind, value = content["type"], content["value"]
    elif _is_described(content, normalized=True, linked=False):
        _, kind, value, _ = _described(name, content, linked=False)
    else:
        _, kind, value, _ = _bare(name, content)
        kind = "DateTime" if name in _LD_TIME_KEYS else kind
    return {"name": name, "type": kind, "value": value}


def _metadata(described: Any) -> list[dict[str, Any]]:
    if type(described) is list:
        return [
            _metadatum(name, {"type": item.get("type"), "value": item.get("value")})
            for name, item in _named(described)
        ]
    if described and type(described) is dict:
        return [_metadatum(name, content) for name, content in described.items()]
    return []


def _named(items: Any) -> list[tuple[str, dict[str, Any]]]:
    if type(items) is not list or not all(
        type(item) is dict and type(item.get("name")) is str for item in items
    ):
        raise MalformedNotification("A list of attributes or metadata must hold objects that have a `name`.")
    return [(item["name"], item) for item in items]


def _plain(value: Any) -> Any:
    """The value without JSON-LD's wrapping, and None for each spelling of null."""
    if type(value) is dict:
        if "@value" in value and value.keys() <= {"@type", "@value"}:
            empty_time = value["@value"] == "" and value.get("@type") == "DateTime"
            value = None if empty_time else value["@value"]
        elif len(value) == 1 and value.get("@none") == LD_NULL:
            return None
    return None if value == LD_NULL else value


def _v1_entity(response: Any) -> Entity:
    element = response.get("contextElement") if type(response) is dict else None
    if type(element) is not dict:
        raise MalformedNotification("Each item of `contextResponses` must hold a `contextElement` object.")
    attributes = [
        _described(
            name,
            {"type": item.get("type"), "value": item.get("value"), "metadata": item.get("metadatas")},
            linked=False,
        )
        for name, item in _named(element.get("attributes") or [])
    ]
    return Entity(*_identity(element), attributes)
