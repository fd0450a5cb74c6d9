import os
import uuid
from contextlib import closing

import pytest

from hss_assets_tests.city.conftest import c2t  # noqa: F401
from hss_assets_tests.city_features.towns import Town
from hss_assets_tests.support.http import client_for


@pytest.fixture(autouse=True)
def _without_the_shells_databases(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("DB_", "PYLOVO_", "PG", "STOREY_HEIGHT", "BUILDING_LIMIT")):
            monkeypatch.delenv(name)


@pytest.fixture
def town(site):
    """Germany, with every building's features asked for."""
    site.variables["HSS_CITY_COMPUTE_ALL"] = "true"
    return Town(site)


@pytest.fixture
def unasked(site):
    return Town(site)


@pytest.fixture
def db_variables(postgres):
    """c2t's address of a database that does not exist yet."""
    name = f"c2t_{uuid.uuid4().hex[:8]}"
    return {
        "DB_HOST": postgres.host,
        "DB_PORT": str(postgres.port),
        "DB_NAME": name,
        "DB_USER": postgres.user,
    }


@pytest.fixture
def ask(postgres, db_variables):
    def ask(sql, database=f"{db_variables['DB_NAME']}_de"):
        with closing(postgres.connect(database)) as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else None

    return ask


@pytest.fixture
def get(site):
    with client_for(site.settings) as client:

        def get(path, **query):
            return client.get(f"/api/v1/{path}", params={"country": "Germany", **query})

        get.client = client
        yield get
