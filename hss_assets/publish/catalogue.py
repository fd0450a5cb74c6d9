"""The catalogue: small items in SQLite or PostgreSQL, read whole and changed by one writer at a time."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from hss_assets.errors import InputError, OutageError, SettingsError
from hss_assets.publish.catalogue_file import catalogue_file
from hss_assets.publish.items import KINDS, Item, Publication, Service
from hss_assets.publish.settings import PublishSettings
from hss_assets.settings import Settings
from hss_assets.storage.cluster.database import connection_options, database_url
from hss_assets.storage.cluster.settings import ClusterSettings, postgres_url
from hss_assets.storage.formats import refuse_newer
from hss_assets.storage.locks import hold

FORMAT_VERSION = 1
_BUSY_TIMEOUT_S = 30

_SCHEMA = sa.MetaData()
_STATE = sa.Table(
    "hss_catalogue",
    _SCHEMA,
    sa.Column("format_version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("identity", sa.String(32), nullable=False),
    sa.Column("revision", sa.String(32), nullable=False),
)
_ITEMS = sa.Table(
    "hss_catalogue_items",
    _SCHEMA,
    sa.Column("id", sa.String(36), primary_key=True),
    sa.Column("kind", sa.String(20), nullable=False),
    sa.Column("item", sa.JSON, nullable=False),
    sa.Column("created_at", sa.String(32), nullable=False),
    sa.Column("updated_at", sa.String(32), nullable=False),
    sa.Column("made_for", sa.Text),
    sa.Column("written", sa.JSON, nullable=False),
)

T = TypeVar("T", bound=Item, covariant=True)
K = TypeVar("K", bound=Item)


class Conflict(InputError):
    """A change would leave the catalogue inconsistent."""


@dataclass(frozen=True)
class Entry(Generic[T]):
    id: str
    item: T
    created_at: str
    updated_at: str
    made_for: str | None
    """The archive for which the flow created it; None if a person did."""
    written: Mapping[str, Any]
    """The values that the flow last asked for. Where the item differs from them, a person changed it."""


class Snapshot:
    """Every entry at one moment, oldest first."""

    def __init__(self, revision: str, entries: dict[str, Entry[Any]]) -> None:
        self.revision = revision
        self._entries = entries

    def all(self, model: type[K]) -> list[Entry[K]]:
        return [entry for entry in self._entries.values() if isinstance(entry.item, model)]

    def get(self, model: type[K], entry_id: str) -> Entry[K] | None:
        entry = self._entries.get(entry_id)
        return entry if entry and isinstance(entry.item, model) else None

    def linked(self, model: type[K], item: Item) -> list[Entry[K]]:
        return [entry for entry_id in item.links if (entry := self.get(model, entry_id))]

    def users_of(self, entry_id: str) -> list[Entry[Item]]:
        return [entry for entry in self._entries.values() if entry_id in entry.item.links]


class Edit(Snapshot):
    """A transaction. It keeps links whole, service names unique, and each Publication to one protocol."""

    def __init__(self, connection: sa.Connection, revision: str) -> None:
        super().__init__(revision, _load(connection))
        self._connection = connection

    def add(self, item: K, made_for: str | None = None, written: Mapping[str, Any] | None = None) -> Entry[K]:
        now = _now()
        entry = Entry(str(uuid.uuid4()), item, now, now, made_for, written or {})
        self._check(entry)
        self._connection.execute(_ITEMS.insert().values(_row(entry)))
        self._entries[entry.id] = entry
        return entry

    def change(self, entry: Entry[K], item: K, written: Mapping[str, Any] | None = None) -> Entry[K]:
        updated_at = entry.updated_at if item == entry.item else _now()
        written = entry.written if written is None else written
        entry = replace(entry, item=item, updated_at=updated_at, written=written)
        self._check(entry)
        self._connection.execute(_ITEMS.update().where(_ITEMS.c.id == entry.id).values(_row(entry)))
        self._entries[entry.id] = entry
        return entry

    def remove(self, entry: Entry[Item]) -> None:
        if users := self.users_of(entry.id):
            names = ", ".join(f"the {user.item.label}" for user in users)
            raise Conflict(f"The {entry.item.label} is used by {names}. Take it out of there first.")
        self._connection.execute(_ITEMS.delete().where(_ITEMS.c.id == entry.id))
        del self._entries[entry.id]

    def _check(self, entry: Entry[Item]) -> None:
        item = entry.item
        for link in item.links:
            target = KINDS[item.link_kind or ""]
            if (found := self.get(target, link)) is None:
                raise Conflict(f"`{item.link_field}` names {link}, but there is no such {target.noun}.")
            _refuse_mixed_protocols(item, found.item)
        for user in self.users_of(entry.id):
            _refuse_mixed_protocols(user.item, item)
        if isinstance(item, Service) and any(
            other.item.key == item.key and other.id != entry.id for other in self.all(Service)
        ):
            raise Conflict(f'There is already a {item.type} service named "{item.name}".')


class Catalogue:
    def __init__(self, settings: Settings) -> None:
        url = settings.section(PublishSettings).database_url or settings.section(ClusterSettings).database_url
        # Refused where the cluster's setting is forgotten, or its catalogue would seem empty.
        database_url(settings.var)
        self._former = catalogue_file(settings) if url else None
        self._file: Path | None = None if url else catalogue_file(settings)
        self._lock = settings.locks / "catalogue.lock"
        self._prepared = False
        self._cached = Snapshot("", {})
        if url:
            self._engine = _engine_for(url.get_secret_value())
        else:
            self._engine = _sqlite_engine(catalogue_file(settings))

    def read(self) -> Snapshot:
        """The present state. While nothing changes, this is one small query and the same object."""
        if self._file and not self._file.exists():
            return Snapshot("", {})
        with self._transaction() as connection:
            revision = connection.execute(sa.select(_STATE.c.revision)).scalar_one()
            snapshot = self._cached
            if revision != snapshot.revision:
                snapshot = self._cached = Snapshot(revision, _load(connection))
        return snapshot

    @contextmanager
    def edit(self) -> Iterator[Edit]:
        """All of the block's changes are kept, or none."""
        with self._transaction() as connection:
            # Writing this row first makes other writers wait, in both databases.
            revision = uuid.uuid4().hex
            connection.execute(_STATE.update().values(revision=revision))
            yield Edit(connection, revision)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        try:
            if not self._prepared or (self._file and not self._file.exists()):
                self._prepare()
            with self._engine.begin() as connection:
                yield connection
        except sa.exc.DBAPIError as cause:
            self._prepared = False
            place = self._file or self._engine.url.set(query={}).render_as_string(hide_password=True)
            raise OutageError(f"The catalogue at {place} cannot be used: {cause.orig}".strip()) from cause

    def _prepare(self) -> None:
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
        with hold(self._lock):
            with self._engine.begin() as connection:
                _create(connection)
            if self._former and self._former.exists():
                _move(self._former, self._engine)
        self._prepared = True


def _create(connection: sa.Connection) -> None:
    _SCHEMA.create_all(connection)
    version = connection.execute(sa.select(_STATE.c.format_version)).scalar()
    if version is None:
        identity = uuid.uuid4().hex
        connection.execute(
            _STATE.insert().values(format_version=FORMAT_VERSION, identity=identity, revision=identity)
        )
    else:
        refuse_newer("The catalogue", version, FORMAT_VERSION)


def _move(file: Path, database: sa.Engine) -> None:
    """Take an SQLite catalogue over, ids and all. After a kill, both hold the same, and it goes on."""
    with _sqlite_engine(file).begin() as source, database.begin() as target:
        _create(source)
        old, new = (_load(side) for side in (source, target))
        if old and new and old != new:
            raise SettingsError(
                f"{file} and the PostgreSQL database each hold a catalogue. To keep the database's, move "
                f"the file away. To keep the file's, drop the tables {_STATE.name} and {_ITEMS.name}."
            )
        if old and not new:
            target.execute(_ITEMS.insert(), [_row(entry) for entry in old.values()])
            target.execute(_STATE.update().values(revision=uuid.uuid4().hex))
    file.rename(file.with_name(f"{file.stem}-moved-{datetime.now(UTC):%Y%m%dT%H%M%S}{file.suffix}"))


def _sqlite_engine(file: Path) -> sa.Engine:
    # No pool: a connection that stayed open would miss a back-up that is moved into place.
    return sa.create_engine(
        sa.URL.create("sqlite", database=str(file)),
        poolclass=sa.NullPool,
        connect_args={"timeout": _BUSY_TIMEOUT_S},
    )


def _engine_for(url: str) -> sa.Engine:
    try:
        return sa.create_engine(
            postgres_url(url), pool_pre_ping=True, pool_size=2, connect_args=connection_options()
        )
    except (sa.exc.ArgumentError, ValueError, ImportError):
        # The cause is dropped because it may quote the password.
        raise SettingsError(
            "HSS_PUBLISH_DATABASE_URL must look like postgresql://user:password@host:5432/database."
        ) from None


def _refuse_mixed_protocols(user: Item, used: Any) -> None:
    if isinstance(user, Publication) and user.protocol != used.protocol:
        raise Conflict(f"The {user.label} is {user.protocol}, but the {used.label} is {used.protocol}.")


def _load(connection: sa.Connection) -> dict[str, Entry[Any]]:
    rows = connection.execute(sa.select(_ITEMS).order_by(_ITEMS.c.created_at, _ITEMS.c.id))
    return {
        row.id: Entry(
            row.id,
            KINDS[row.kind].model_validate(row.item),
            row.created_at,
            row.updated_at,
            row.made_for,
            row.written,
        )
        for row in rows
    }


def _row(entry: Entry[Item]) -> dict[str, Any]:
    return {**vars(entry), "kind": entry.item.kind, "item": entry.item.model_dump(mode="json")}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
