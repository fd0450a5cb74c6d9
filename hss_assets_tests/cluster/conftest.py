import pytest

from hss_assets.storage.cluster.settings import DATABASE_VARIABLE


@pytest.fixture
def database(postgres, monkeypatch):
    """The name of an empty database, which is now this process's cluster database."""
    name = postgres.create_database()
    monkeypatch.setenv(DATABASE_VARIABLE, postgres.url_with_password(name))
    return name
