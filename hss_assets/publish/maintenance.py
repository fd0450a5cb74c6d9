"""The publishing flow's stores, chores and checks. Its old tiles are cleared by a stage of their own."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from hss_assets.errors import OutageError, SettingsError
from hss_assets.operations.maintenance import Check, Chore, bucket_check, folder_check, temporary_files_in
from hss_assets.operations.stores import Store, ask_sqlite
from hss_assets.publish import catalogue, clearing, data_file, tile_store
from hss_assets.publish.backends.registry import catalogue_backend, wfs_backend
from hss_assets.publish.settings import BUILTIN, PublishSettings, data_root, inbox_of, tiles_root
from hss_assets.settings import Settings
from hss_assets.storage.cluster.database import connection_options
from hss_assets.storage.cluster.settings import ClusterSettings, place_of, postgres_url
from hss_assets.storage.formats import refuse_newer
from hss_assets.storage.stores.access import S3Connector, SftpSettings
from hss_assets.storage.stores.store import FolderStore

_CATALOGUE_FORMAT = "SELECT max(format_version) FROM hss_catalogue"


def _catalogue_format(file: Path) -> int:
    is_made = ask_sqlite(file, "SELECT count(*) FROM sqlite_master WHERE name = 'hss_catalogue'")
    return is_made and ask_sqlite(file, _CATALOGUE_FORMAT)


STORES = (
    Store("the catalogue", "kept/catalogue.sqlite", catalogue.FORMAT_VERSION, _catalogue_format),
    Store("indexes of tiles", f"derived/publish/tiles/*/{tile_store.INDEX}", tile_store.FORMAT_VERSION),
    Store("marks of GeoPackages", "derived/publish/data/*/.*.hss", data_file.FORMAT_VERSION),
    Store("notes of old tiles", "derived/publish/retired/[!.]*.json", clearing.FORMAT_VERSION),
)


def chores(settings: Settings, s3: S3Connector, now: float) -> Iterator[Chore]:
    yield temporary_files_in(inbox_of(settings), now)


def checks(settings: Settings, s3: S3Connector) -> Iterator[Check]:
    config = settings.section(PublishSettings)
    if config.inbox:
        yield folder_check("publish.inbox", inbox_of(settings), writes=False, is_named=True)
    for name, store, root in (("tiles", config.tiles, tiles_root), ("data", config.data, data_root)):
        subject = f"publish.{name}"
        if store.s3:
            yield bucket_check(subject, s3, store.s3, store.root or "")
        elif store.sftp:
            mend = f"Check `{subject}.sftp` and the server."
            yield Check(subject, partial(_sftp, settings, store.sftp, store.root or ""), mend)
        elif store.root:
            yield folder_check(subject, root(settings), writes=True)
    for name, make in (("wfs", wfs_backend), ("catalogue", catalogue_backend)):
        if (backend := getattr(config, name).backend) != BUILTIN:
            yield Check(f"publish.{name}", partial(_backend, make, settings, backend))
    if url := config.database_url or settings.section(ClusterSettings).database_url:
        mend = f"Check HSS_{'PUBLISH' if config.database_url else 'CLUSTER'}_DATABASE_URL and the server."
        yield Check("catalogue", partial(_database, url.get_secret_value()), mend)


def _sftp(settings: Settings, config: SftpSettings, root: str) -> str:
    from hss_assets.storage.stores.sftp_store import SftpStore

    with SftpStore(config, root, settings.path) as store:
        store.size(tile_store.INDEX)
        return f"{store.address()} lets {config.user} in."


def _backend(make: Callable[..., object], settings: Settings, name: str) -> str:
    make(settings, FolderStore(data_root(settings)))
    return f"The back end {name} loads."


def _database(url: str) -> str:
    """Not through `Catalogue`, which would make its tables."""
    try:
        url = postgres_url(url)
    except ValueError:
        raise SettingsError("It must look like postgresql://user:password@host:5432/database.") from None
    engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=connection_options())
    try:
        with engine.connect() as connection:
            if sa.inspect(connection).has_table("hss_catalogue"):
                found = connection.scalar(sa.text(_CATALOGUE_FORMAT)) or 0
                refuse_newer(f"The catalogue at {place_of(url)}", found, catalogue.FORMAT_VERSION)
    except sa.exc.DBAPIError as cause:
        raise OutageError(f"PostgreSQL at {place_of(url)} cannot be used: {cause.orig}") from None
    return f"PostgreSQL at {place_of(url)} answers."
