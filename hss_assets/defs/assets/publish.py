"""The publish flow's assets."""

from typing import Any

import dagster as dg

from hss_assets.defs.specs import Job, Report, listed
from hss_assets.operations.settings import ServerSettings
from hss_assets.publish.archive import Archive, open_archive
from hss_assets.publish.backends.interface import Outcome
from hss_assets.publish.publisher import WfsResult, absolute
from hss_assets.publish.stages import RECIPE_VERSION, ClearingStage, PublishStage
from hss_assets.publish.tile_store import Upload
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint
from hss_assets.storage.archives import Limits

_BY_HAND = {
    "nothing_to_enter": "The back end needs nothing entered by hand. The findings list what it needs."
}

_PUBLISH_JOB = Job(PublishStage, "Publish one archive: tiles, WFS and Publication.", RECIPE_VERSION)
_CLEARING_JOB = Job(ClearingStage, "Remove tiles whose grace period is over.", RECIPE_VERSION)
JOBS = [_PUBLISH_JOB, _CLEARING_JOB]


def _unpacked(attempt: Attempt[PublishStage]) -> Archive:
    config = attempt.stage.config
    limits = Limits(config.max_files, round(config.max_unpacked_gb * 1e9))
    try:
        return open_archive(attempt.stage.archive(attempt.partition), attempt.scratch, limits)
    finally:
        attempt.ensure_unmoved()


def _uploaded(attempt: Attempt[PublishStage]) -> Upload:
    return attempt.stage.publisher(attempt.partition).publish_tiles(attempt.once(_unpacked))


def _served(attempt: Attempt[PublishStage]) -> WfsResult:
    return attempt.stage.publisher(attempt.partition).publish_wfs(attempt.once(_unpacked))


@_PUBLISH_JOB.asset(
    "publish/archive",
    {"zip"},
    {
        "features_can_be_looked_up": "The GeoPackage has a FeatureID column and a coordinate system.",
        "tile_formats_are_known": "Every tile is glTF or in a format of 3D Tiles 1.0.",
    },
    path=PublishStage.archive,
)
def _archive(attempt: Attempt[PublishStage]) -> Report:
    """A zip from the publishing INBOX, unpacked and checked: one tileset and at most one GeoPackage."""
    archive = attempt.once(_unpacked)
    metadata = {
        "archive": dg.MetadataValue.path(attempt.stage.archive(attempt.partition)),
        "tileset_files": len(archive.tileset_files),
        "tileset_mb": _mb(sum(file.size for file in archive.tileset_files.values())),
        "geopackage": archive.geopackage.file.name if archive.geopackage else "none",
        "unused_files": listed(archive.unused_files),
    }
    unknown = [
        f"{tile} is in no known tile format. Viewers may not show it." for tile in archive.unrecognised_tiles
    ]
    return Report(
        archive.version,
        metadata,
        {"features_can_be_looked_up": archive.warnings, "tile_formats_are_known": unknown},
    )


@_PUBLISH_JOB.asset("publish/tiles", {"3dtiles"})
def _tiles(attempt: Attempt[PublishStage]) -> Report:
    """The tileset in the file store. Only what changed is uploaded, and tileset.json last."""
    upload = attempt.once(_uploaded)
    metadata = {
        "tileset": _link(attempt, attempt.stage.publisher(attempt.partition).tileset_url),
        "files_uploaded": len(upload.uploaded),
        "uploaded_mb": _mb(upload.uploaded_bytes),
        "uploaded": listed(upload.uploaded),
        "files_unchanged": upload.unchanged,
        "old_files_cleared": upload.cleared,
    }
    return Report(attempt.once(_unpacked).tiles_version, metadata, reused=not upload.uploaded)


@_PUBLISH_JOB.asset("publish/wfs", {"geopackage", "wfs"}, _BY_HAND)
def _wfs(attempt: Attempt[PublishStage]) -> Report:
    """The GeoPackage under the map server's data root, with its data item, product and WFS service."""
    geopackage, result = attempt.once(_unpacked).geopackage, attempt.once(_served)
    metadata = _account(result.outcome)
    if geopackage:
        url = attempt.stage.publisher(attempt.partition).wfs_url
        metadata |= {
            "capabilities": _link(
                attempt, f"{url}{'&' if '?' in url else '?'}service=WFS&request=GetCapabilities"
            ),
            "feature_types": listed([layer.name for layer in geopackage.layers]),
            "geopackage_mb": _mb(geopackage.file.stat().st_size),
        }
    version = geopackage.sha256 if geopackage else "none"
    return Report(version, metadata, {"nothing_to_enter": result.outcome.to_do}, reused=not result.uploaded)


@_PUBLISH_JOB.asset("publish/publication", {"sqlite"}, _BY_HAND)
def _publication(attempt: Attempt[PublishStage]) -> Report:
    """The Datasource that joins the tiles to the WFS by FeatureID, and the Publication that viewers list."""
    # Even when it is materialised alone, a Publication must not announce what is not in the stores.
    changed = [attempt.once(_uploaded).uploaded, attempt.once(_served).uploaded]
    archive, server = attempt.once(_unpacked), attempt.settings.section(ServerSettings).url
    outcome = attempt.stage.publisher(attempt.partition).publish_publication(archive, server)
    metadata = {"viewer": _link(attempt, "/"), **_account(outcome)}
    return Report(archive.version, metadata, {"nothing_to_enter": outcome.to_do}, reused=not any(changed))


@_CLEARING_JOB.asset("publish/cleared_tiles", {"3dtiles"})
def _cleared_tiles(attempt: Attempt[ClearingStage]) -> Report:
    """Removes the tiles of earlier versions once open viewers have had the grace period with them."""
    cleared = {name: attempt.stage.publisher(name).clear_old_tiles() for name in attempt.stage.due()}
    metadata = {"files_cleared": sum(cleared.values()), "by_archive": dg.MetadataValue.json(cleared)}
    return Report(fingerprint(attempt.observation.recipe), metadata, reused=not cleared)


def _account(outcome: Outcome) -> dict[str, Any]:
    lists = {"done": outcome.done, "to_enter": outcome.to_do}
    return {key: dg.MetadataValue.json(list(lines)) for key, lines in lists.items() if lines}


def _link(attempt: Attempt[PublishStage], url: str) -> dg.MetadataValue:
    return dg.MetadataValue.url(absolute(url, attempt.settings.section(ServerSettings).url))


def _mb(size: int) -> float:
    return round(size / 1e6, 3)
