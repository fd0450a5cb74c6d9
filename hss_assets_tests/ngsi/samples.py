"""Notifications, rules and ways to hand them in."""

import json
import time

from hss_assets.ngsi.history.dry_run import preview
from hss_assets.ngsi.history.table import update_history
from hss_assets.ngsi.receive.notification import accept
from hss_assets.ngsi.receive.raw_table import empty_spool
from hss_assets.ngsi.receive.spool import MAX_GROUP, Spool, SpoolWriter
from hss_assets.ngsi.rules.rule_book import RuleBook
from hss_assets.ngsi.settings import NgsiSettings
from hss_assets_tests.support import needs

RECEIVED_MS = 1_700_000_000_005
RECEIVED = "2023-11-14T22:13:20.005Z"


def vectors(name):
    return json.loads(needs.shared(f"vectors/{name}.json").read_text(encoding="utf-8"))


def entity(entity_id="pump1", kind="Pump", **values):
    attributes = {name: {"type": "Number", "value": value} for name, value in (values or {"flow": 1}).items()}
    return {"id": entity_id, "type": kind, **attributes}


def body(*entities):
    return json.dumps({"subscriptionId": "s1", "data": list(entities)}).encode()


def headers(service="plant", path="/hall", **others):
    return {
        "content-type": "application/json",
        "fiware-service": service,
        "fiware-servicepath": path,
        **others,
    }


def rule(regex="Pump", destination="pumps", path="/water", **others):
    return {
        "fields": ["entityType"],
        "regex": regex,
        "destination": destination,
        "fiware_service_path": path,
        **others,
    }


def write_rules(site, *rules):
    numbered = [{"id": number, **each} for number, each in enumerate(rules, 1)]
    return site.write("ngsi/grouping_rules.conf", json.dumps({"grouping_rules": numbered}, indent=2))


def mappings(entity_mapping, service=None, path=None):
    paths = [{**(path or {}), "entityMappings": [entity_mapping]}]
    return {"serviceMappings": [{**(service or {}), "servicePathMappings": paths}]}


def write_mappings(site, document):
    return site.write("ngsi/name_mappings.conf", json.dumps(document, indent=2))


def write_content(site, *entries):
    return site.write("ngsi/content_mappings.conf", json.dumps({"contentMappings": entries}))


def rows_of(site, *entities, **where):
    return preview(site.settings, body(*entities), headers(**where)).rows


def spool(site, *entities, recv_ms=RECEIVED_MS, **where):
    """One notification for each entity, as the server would store it."""
    settings = site.settings
    config = settings.section(NgsiSettings)
    waiting = [accept(headers(**where), body(each), config, recv_ms) for each in entities]
    writer = SpoolWriter(Spool(settings), config.spool_mb)
    for start in range(0, len(waiting), MAX_GROUP):
        writer.append(waiting[start : start + MAX_GROUP], RuleBook(settings).current().version)
    writer.close()


def store(site, *entities, **where):
    spool(site, *entities, **where)
    empty_spool(site.settings)


def route(site, service="plant", reroute=False):
    """The history stage's work, without Dagster."""
    scratch = site.data / f"scratch-{time.time_ns()}"
    scratch.mkdir()
    empty_spool(site.settings)
    return update_history(site.settings, service, scratch, reroute=reroute)
