"""The parsers of notifications, rule files and Cygnus's agent files."""

import json

from hss_assets.errors import InputError
from hss_assets.ngsi.cygnus_agent import convert_agent
from hss_assets.ngsi.history.dry_run import preview
from hss_assets.ngsi.rules.java_regex import JavaPattern, Template
from hss_assets_tests.ngsi import samples as ngsi

_WHEN = "2024-01-01T10:00:00Z"
_NORMALIZED = {
    "id": "pump1",
    "type": "Pump",
    "flow": {
        "type": "Number",
        "value": 4.2,
        "metadata": {"TimeInstant": {"type": "DateTime", "value": _WHEN}},
    },
    "power": {"type": "StructuredValue", "value": {"L1": [7]}},
    "state": {"type": "Text", "value": "1"},
}


def _write_rules(site):
    attribute = {"originalAttributeName": "flow", "newAttributeName": "rate", "newAttributeType": "Rate"}
    entity = {"originalEntityId": r"pump(?<n>\d+)", "newEntityId": "P-${n}", "attributeMappings": [attribute]}
    path = {"originalServicePath": "/(.*)", "newServicePath": "/x$1"}
    return [
        ngsi.write_rules(site, ngsi.rule("Fan"), ngsi.rule()),
        ngsi.write_mappings(
            site, ngsi.mappings(entity, {"originalService": "plant", "newService": "s"}, path)
        ),
        ngsi.write_content(
            site,
            {"attributeName": "power", "pick": "L1.0", "scale": 0.001, "offset": 1, "newUnitCode": "KWT"},
            {"attributeName": "state", "lookup": {"0": "off", "1": "on"}, "default": "unknown"},
            {"entityType": "Fan", "attributeName": "debug.*", "drop": True},
        ),
    ]


def ngsi_bodies(site):
    _write_rules(site)
    stamp = {"name": "TimeInstant", "type": "ISO8601", "value": _WHEN}
    attribute = {"name": "flow", "type": "float", "value": "4.2", "metadatas": [stamp]}
    element = {"id": "pump1", "type": "Pump", "isPattern": "false", "attributes": [attribute]}
    linked = {
        "id": "urn:ngsi-ld:Pump:1",
        "type": ["Pump", "Device"],
        "modifiedAt": _WHEN,
        "flow": [{"type": "Property", "value": 1, "unitCode": "LTR", "observedAt": _WHEN, "datasetId": "a"}],
        "seen": {"type": "Property", "value": {"@type": "DateTime", "@value": _WHEN}, "by": {"value": 1}},
        "in": {"type": "Relationship", "object": "urn:ngsi-ld:Hall:1"},
    }
    bodies = [
        {"data": [_NORMALIZED, {"id": "pump2", "type": "Pump", "state": 0, "timestamp": 1700000000}]},
        {"contextResponses": [{"contextElement": element, "statusCode": {"code": "200"}}]},
        {"type": "Notification", "notifiedAt": _WHEN, "data": [linked]},
    ]
    settings = site.settings
    for number, body in enumerate(bodies):
        file = site.write(f"{number}.json", json.dumps(body))
        yield file, lambda file: preview(settings, file.read_bytes(), ngsi.headers(), explain=True)


def rule_files(site):
    settings = site.settings

    def read(_):
        if problems := preview(settings, ngsi.body(_NORMALIZED), ngsi.headers(), explain=True).problems:
            raise InputError(problems[0])

    for file in _write_rules(site):
        yield file, read


def java_regex(site):
    def read(file):
        source, _, template = file.read_bytes().decode(errors="replace").partition("\n")
        pattern = JavaPattern(source)
        for text in ("pump12", "Aé-x", "a" * 30):
            if found := pattern.match(text):
                Template(template, pattern).expand(found)

    patterns = [
        "(?iu)(?<n>p[a-z&&[^x]]{2,5}?)(\\d++)\\k<n>?|(a|aa)*\n${n}-$2\\$",
        "(?x)^\\p{Alpha}\\x{e9}(?<=\\u00e9|A.)\\Q-\\E(?>[\\w\\0101-\\x7a\\P{IsLatin}]|\\cA\\R)\\b$ #c\n$0",
    ]
    for number, text in enumerate(patterns):
        yield site.write(f"{number}.txt", text), read


def agent_file(site):
    sink = {
        "type": "com.telefonica.iot.cygnus.sinks.NGSIPostgreSQLSink",
        "enable_grouping": "true",
        "postgresql_port": "5433",
        "postgresql_database": "z\\u00e4hler",
        "postgresql_options": "sslmode=require&loginTimeout=5",
    }
    text = (
        "# A comment\na.sources = in\na.sinks = pg \\\n  files\na.sources.in.port: 5051\n"
        "a.sources.in.handler.default_service=city\na.sources.in.handler.notification_target /notify\n"
        "a.sinks.files.type = com.telefonica.iot.cygnus.sinks.NGSIHDFSSink\n"
        "a.sinks.files.file_format = csv-row\n"
    ) + "".join(f"a.sinks.pg.{key} = {value}\n" for key, value in sink.items())
    yield (
        site.write("agent.conf", text),
        lambda file: convert_agent(file.read_text("latin-1")).toml().encode(),
    )


PARSERS = (ngsi_bodies, rule_files, java_regex, agent_file)
