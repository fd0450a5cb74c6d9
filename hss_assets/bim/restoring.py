"""The last good revision built again from its kept files, when its outputs are lost and the latest is bad."""

import logging
from dataclasses import replace

from hss_assets.bim import element_table
from hss_assets.bim.archive import build_archive, record_size
from hss_assets.bim.delivery import Delivery
from hss_assets.bim.group import Workspace
from hss_assets.bim.outputs import outputs_of
from hss_assets.bim.receiving import Received
from hss_assets.errors import InputError
from hss_assets.reconcile.stage import fingerprint
from hss_assets.tiles.archive import read_manifest

log = logging.getLogger(__name__)


def restore_published(received: Received, workspace: Workspace) -> None:
    stage, name, published = received.stage, received.history.group, received.history.published()
    if published is None:
        return
    is_in_archive = read_manifest(
        stage.archive(name),
        lambda held: fingerprint({one["path"]: one["sha256"] for one in held["inputs"]}) == published.inputs,
    )
    if is_in_archive and (element_table.has_rows(stage.settings, name) or not published.models):
        return
    log.info("bim %s: building revision %s again, which is the last good one.", name, published.number)
    scratch = workspace.scratch / "published"
    scratch.mkdir()
    try:
        delivery = Delivery(received, published, again=True)
        group = delivery.prepare(replace(workspace, scratch=scratch, orphans=()), None, is_checked=False)
        outputs = outputs_of(group)
        build_archive(group, outputs.tileset(), outputs.geopackage(), stage.archive(name))
    except InputError as error:
        log.warning("bim %s: revision %s cannot be built again: %s", name, published.number, error)
        return
    element_table.store_rows(stage.settings, group)
    record_size(group)
