"""The processing flow's stores, chores and checks."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from hss_assets.bim import feature_ids, sizes
from hss_assets.bim.formats import BINZ, suffix_of
from hss_assets.bim.inbox import uploads
from hss_assets.bim.plant.converters import Converter, Converters
from hss_assets.bim.revisions import history, retention
from hss_assets.bim.revisions.tables import format_of
from hss_assets.bim.settings import BimSettings
from hss_assets.bim.stage import BimStage
from hss_assets.errors import SettingsError
from hss_assets.geo.settings import find_geoid_grid
from hss_assets.operations.maintenance import (
    Check,
    Chore,
    bucket_check,
    folder_check,
    remove_orphaned_caches,
    remove_stale,
    temporary_files_in,
)
from hss_assets.operations.stores import Store
from hss_assets.reconcile.listing import list_folder, list_names
from hss_assets.settings import Settings
from hss_assets.storage.stores.access import S3Connector

STORES = (
    Store("FeatureIDs of groups", "kept/bim/*/feature_ids.json", feature_ids.FORMAT_VERSION),
    Store("sizes of groups", "kept/bim/*/size.json", sizes.FORMAT_VERSION),
    Store("samples of groups", "kept/bim/*/samples.json", sizes.FORMAT_VERSION),
    Store(
        "revisions",
        "kept/revisions/groups/[!.]*/[0-9]*.json",
        history.FORMAT,
        named_files=retention.named_files,
    ),
    Store("published revisions and rollbacks", "kept/revisions/groups/[!.]*/[hr]*.json", history.FORMAT),
    Store("senders of uploads", "kept/revisions/groups/[!.]*/senders/[!.]*.json", history.FORMAT),
    Store(
        "changes and results of revisions",
        "kept/revisions/groups/[!.]*/[0-9]*.parquet",
        history.FORMAT,
        format_of,
    ),
    Store("unfinished deliveries", "uploads/*/*/[!.]*.json", uploads.FORMAT),
    Store.table("elements", "derived/lake/elements", 1),
    Store.table("objects", "derived/lake/objects", 1),
)


def chores(settings: Settings, s3: S3Connector, now: float) -> Iterator[Chore]:
    stage, outbox = BimStage(settings, s3), settings.path(settings.section(BimSettings).outbox)
    yield Chore("unused caches", partial(remove_orphaned_caches, stage, stage.cache_folder, now))
    yield temporary_files_in(outbox, now)
    yield Chore(
        "abandoned uploads", partial(remove_stale, uploads.uploads_root(settings).glob("open/*"), now)
    )
    if keep := settings.section(BimSettings).keep_revisions:
        yield Chore("files of old revisions", partial(retention.drop_old_files, settings, keep, now))


def checks(settings: Settings, s3: S3Connector) -> Iterator[Check]:
    yield Check("geoid grid", partial(_geoid, settings))
    config = settings.section(BimSettings)
    inbox = settings.path(config.inbox, "bim.inbox")
    if config.s3:
        yield bucket_check("bim.s3", s3, config.s3, config.s3.prefix)
    else:
        yield folder_check("bim.inbox", inbox, writes=False, is_named=config.inbox != BimSettings().inbox)
    yield folder_check("bim.outbox", settings.path(config.outbox), writes=True)
    converters = Converters(settings)
    for converter in filter(None, (converters.binz, converters.mdb2)):
        yield Check(f"converters.{converter.setting}", partial(_program, converter))
    if not converters.binz:
        yield Check("converters.binz", partial(_needs_no_converter, inbox))


def _geoid(settings: Settings) -> str:
    from hss_assets.geo.heights import geoid_heights_m

    if (grid := find_geoid_grid(settings)) is None:
        return "None is wanted, so heights count from the ellipsoid."
    # No point, since a national grid covers no place that can be named here.
    geoid_heights_m(grid, np.zeros(0), np.zeros(0))
    return str(grid)


def _program(converter: Converter) -> str:
    """It is not run, since no flag is known that makes it do nothing."""
    if not converter.program:
        raise SettingsError(
            f"{converter.template[0]} is missing or not executable. Install it, give its whole path, "
            "or `chmod +x` it."
        )
    return str(converter.program)


def _needs_no_converter(inbox: Path) -> str:
    for group in list_names(inbox, folders=True):
        if list_folder(inbox / group, lambda path: suffix_of(path) == BINZ).entries:
            raise SettingsError(f"The group {group} holds BINZ files. Name their converter in [converters].")
    return "None is set, and no group holds BINZ files."
