import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.ngsi.entities import MalformedNotification, load_json
from hss_assets.ngsi.history.dry_run import preview
from hss_assets.ngsi.history.rows import route_to_rows
from hss_assets.ngsi.history.table import as_table
from hss_assets.ngsi.receive.notification import accept
from hss_assets.ngsi.rules.routing import Routers
from hss_assets.ngsi.rules.rule_book import RuleBook
from hss_assets.ngsi.settings import NgsiSettings
from hss_assets.ngsi.values import iso_time, read_time
from hss_assets.settings import load_settings
from hss_assets_tests.ngsi.samples import body, entity, headers, route, rows_of, spool
from hss_assets_tests.support import needs

T1, T2, T3 = (f"2024-03-0{day}T10:00:00.000Z" for day in (1, 2, 3))


def cells(rows):
    return [
        (row["attr_name"], row["attr_type"], row["attr_value"], json.loads(row["attr_md"])) for row in rows
    ]


def test_ngsi_v1(site):
    metadata = [{"name": "TimeInstant", "type": "ISO8601", "value": "2024-03-01 10:00:00"}]
    attributes = [
        {"name": "speed", "type": "float", "value": "112.9", "metadatas": metadata},
        {"name": "oil", "type": "t", "value": [1]},
    ]
    element = {"id": "car1", "type": "car", "isPattern": "false", "attributes": attributes}
    sent = {
        "subscriptionId": "1",
        "contextResponses": [{"contextElement": element, "statusCode": {"code": "200"}}],
    }
    rows = preview(site.settings, json.dumps(sent).encode(), {}).rows
    assert cells(rows) == [("speed", "float", "112.9", metadata), ("oil", "t", "[1]", [])]
    assert [rows[0][key] for key in ("service", "service_path", "observed_at")] == ["default", "/", T1]


@pytest.mark.parametrize("announced", [{}, {"ngsiv2-attrsformat": "keyValues"}])
def test_key_values(site, announced):
    sent = {
        "id": "a",
        "type": "T",
        "n": 1.5,
        "s": "é",
        "b": False,
        "z": None,
        "at": {"type": "Point", "coordinates": [1, 2]},
    }
    assert cells(rows_of(site, sent, **announced)) == [
        ("n", "Number", "1.5", []),
        ("s", "Text", "é", []),
        ("b", "Boolean", "false", []),
        ("z", "None", None, []),
        ("at", "StructuredValue", '{"type":"Point","coordinates":[1,2]}', []),
    ]


def test_the_header_decides_what_the_shape_leaves_open(site):
    sent = {"id": "a", "type": "T", "x": {"value": 3}}
    assert rows_of(site, sent)[0]["attr_value"] == "3"
    assert rows_of(site, sent, **{"ngsiv2-attrsformat": "keyValues"})[0]["attr_value"] == '{"value":3}'


@pytest.mark.parametrize(
    ("sent", "value"),
    [
        ({"type": "Number", "value": 3, "unitCode": "WTT"}, "3"),
        ({"value": 3, "observedAt": T1}, "3"),
        ({"value": 3, "currency": "EUR"}, '{"value":3,"currency":"EUR"}'),
        ({"type": "door", "object": "D1"}, '{"type":"door","object":"D1"}'),
    ],
)
def test_without_the_header_a_type_or_a_time_marks_an_attribute(site, sent, value):
    assert rows_of(site, {"id": "a", "type": "T", "x": sent})[0]["attr_value"] == value


@pytest.mark.parametrize("value", ["{}", '{"type":"heat pump"}'])
def test_an_object_among_ngsi_ld_key_values_is_not_taken_for_a_null(site, value):
    sent = {"@context": [], "id": "a", "type": "T", "x": json.loads(value)}
    assert rows_of(site, sent)[0]["attr_value"] == value


def test_ngsi_ld(site):
    sent = {
        "@context": ["https://example.org/context.jsonld"],
        "id": "urn:a",
        "type": ["Meter", "Device"],
        "modifiedAt": T3,
        "owner": {"type": "Relationship", "object": "urn:b"},
        "since": {"type": "Property", "value": {"@type": "DateTime", "@value": T1}},
        "label": {"type": "LanguageProperty", "languageMap": {"de": "Zähler"}},
        "concise": {"value": 4, "unitCode": "WTT"},
        "speed": [{"type": "Property", "value": 1, "datasetId": "urn:gps"}, {"type": "Property", "value": 2}],
    }
    rows = rows_of(site, sent)
    assert cells(rows) == [
        ("owner", "Relationship", "urn:b", []),
        ("since", "Property", T1, []),
        ("label", "LanguageProperty", '{"de":"Zähler"}', []),
        ("concise", "Property", "4", [{"name": "unitCode", "type": "Text", "value": "WTT"}]),
        ("speed", "Property", "1", [{"name": "datasetId", "type": "Text", "value": "urn:gps"}]),
        ("speed", "Property", "2", []),
    ]
    assert {(row["entity_type"], row["observed_at"]) for row in rows} == {("Meter,Device", T3)}


@pytest.mark.parametrize(
    "attribute",
    [
        {"type": "Number", "value": None},
        {"type": "Number", "metadata": {}},
        {"type": "DateTime", "value": ""},
        {"type": "Property", "value": "urn:ngsi-ld:null"},
        {"type": "Relationship", "object": "urn:ngsi-ld:null"},
        {"type": "Property", "value": {"@type": "@json", "@value": None}},
        {"type": "Property", "value": {"@type": "DateTime", "@value": ""}},
        {"type": "LanguageProperty", "languageMap": {"@none": "urn:ngsi-ld:null"}},
    ],
)
def test_a_null_is_stored_as_null_beside_the_rest(site, attribute):
    rows = rows_of(site, {**entity(flow=0), "gone": attribute})
    assert [row["attr_value"] for row in rows] == ["0", None]


def test_a_hundred_levels_are_the_limit():
    assert load_json(b"[" * 100 + b"]" * 99 + b",[]]")
    assert load_json(b'"' + b"[" * 200 + b'"') == "[" * 200
    with pytest.raises(MalformedNotification, match="100 levels"):
        load_json(b"[" * 101 + b"]" * 101)


def test_long_integers_keep_every_digit(site):
    rows = rows_of(site, entity(sim=89490200001234567891, both=[89490200001234567891]))
    assert [row["attr_value"] for row in rows] == ["89490200001234567891", "[89490200001234567891]"]


def timed(**metadata):
    return {"value": 1, "metadata": {name: {"value": value} for name, value in metadata.items()}}


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"a": timed(TimeInstant=T1), "TimeInstant": {"value": T2}}, [T2, T2]),
        ({"a": timed(TimeInstant=T1), "timestamp": {"value": T2}}, [T1, T1]),
        ({"a": timed(timestamp=T2, TimeInstant=T1)}, [T1]),
        ({"a": timed(TimeInstant=T1), "b": timed(TimeInstant=T2), "c": timed()}, [T1, T2, T2]),
        ({"a": timed(TimeInstant=T3), "b": timed(timestamp=T1)}, [T3, T1]),
        ({"a": timed(observedAt=T1, modifiedAt=T3), "dateModified": {"value": T2}}, [T1, T1]),
        ({"a": timed(TimeInstant="soon"), "dateModified": {"value": T2}}, [T2, T2]),
        ({"a": timed(dateModified=T1), "b": timed(dateModified=T2)}, [T1, T2]),
        ({"TimeInstant": {"value": T1}, "readAt": {"value": T3}}, [T3, T3]),
        ({"a": timed(readAt=T1), "TimeInstant": {"value": T2}}, [T1, T1]),
        ({"a": timed(readAt=T1), "readAt": {"value": T2}}, [T2, T2]),
    ],
)
def test_the_observation_time_follows_the_order_of_preference(site, attributes, expected):
    site.write("hss.toml", '[ngsi]\ntime_attribute = "readAt"')
    assert [row["observed_at"] for row in rows_of(site, {"id": "a", "type": "T", **attributes})] == expected


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-01T11:00:00+01:00",
        "2024-03-01T05:00:00-0500",
        "2024-03-01 10:00:00.000999",
        "20240301T100000Z",
        "2024-03-01t10:00:00.000000123z",
        "1709287200000",
        1709287200000,
        1709287200,
    ],
)
def test_spellings_of_one_time(spelling):
    assert iso_time(read_time(spelling)) == T1


@pytest.mark.parametrize(
    "value", ["2020-03-17TT08:45:00Z", "01/03/2024", "", 17, "20240301", True, "0001-01-01T00:00:00Z", {}]
)
def test_what_is_no_time_is_not_guessed(value):
    assert read_time(value) is None


@pytest.mark.parametrize(
    ("file", "count", "observed"),
    [
        ("ngsiv2_three_phase_ac.json", 22, "2019-01-24T22:00:00.173Z"),
        ("ngsild_ac_measurement.jsonld", 27, "2020-02-24T22:00:00.173Z"),
        ("ngsild_notification.json", 2, "2020-12-09T16:25:12.000Z"),
        ("ngsiv2_smart_metering.json", 12, "2023-11-14T22:13:20.005Z"),
        ("ngsiv2_notification_minimal.json", 2, "2023-11-14T22:13:20.005Z"),
    ],
)
def test_published_examples_are_stored_with_their_observation_time(site, file, count, observed):
    sent = json.loads(needs.shared(f"data/ngsi/{file}").read_bytes())
    spool(site, *sent.get("data", [sent]))
    route(site)
    [(rows, first, last)] = site.sql(
        "SELECT count(*), epoch_ms(min(observed_at)), epoch_ms(max(observed_at)) FROM ngsi_history"
    )
    assert (rows, iso_time(first), iso_time(last)) == (count, observed, observed)


KEYS = st.sampled_from(
    ["type", "value", "metadata", "object", "name", "@value", "@type", "TimeInstant", "datasetId", "x"]
)
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.sampled_from(["", "Property", T1, "\0"])
)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4)
)


@given(st.dictionaries(KEYS, VALUES), st.sampled_from(["legacy", "normalized", "keyValues"]))
def test_whatever_is_accepted_can_be_stored(attributes, attrs_format):
    sent = body({**attributes, "id": "a", "type": "T"})
    with suppress(MalformedNotification):
        notification = accept(headers(**{"ngsiv2-attrsformat": attrs_format}), sent, NgsiSettings(), 0)
        rows = route_to_rows([notification], Routers(RuleBook(load_settings("unused", {}))), None)
        assert as_table(rows, 0, "key").num_rows >= len(attributes.keys() - {"type", "@type"})


@pytest.mark.parametrize(
    ("header", "sent", "expected"),
    [
        ("simplifiedNormalized", {"t": {"type": "Number", "value": 23, "metadata": {}}}, [("t", "23")]),
        ("simplifiedKeyValues", {"t": {"value": 23}, "data": [1]}, [("t", '{"value":23}'), ("data", "[1]")]),
        ("keyValues", {"t": 23}, [("t", "23")]),
        ("custom", {"t": 23}, [("t", "23")]),
    ],
)
def test_orions_simplified_formats_send_the_entity_alone(site, header, sent, expected):
    sent = json.dumps({"id": "Room1", "type": "Room", **sent}).encode()
    rows = preview(site.settings, sent, headers(**{"ngsiv2-attrsformat": header})).rows
    assert [(row["attr_name"], row["attr_value"]) for row in rows] == expected


@pytest.mark.parametrize(
    ("header", "value"), [("Simplified", '{"value":3}'), ("Concise", "3"), ("Normalized", "3")]
)
def test_orion_lds_format_says_whether_an_object_is_the_value(site, header, value):
    sent = {"type": "Notification", "data": [{"id": "urn:a", "type": "A", "setting": {"value": 3}}]}
    rows = preview(
        site.settings, json.dumps(sent).encode(), headers(**{"ngsild-attribute-format": header})
    ).rows
    assert [row["attr_value"] for row in rows] == [value]
