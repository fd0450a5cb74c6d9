"""The server, in the test's own process."""

from collections.abc import Iterator
from contextlib import contextmanager

from starlette.testclient import TestClient

from hss_assets.server.app import build_app
from hss_assets.settings import Settings


@contextmanager
def client_for(settings: Settings) -> Iterator[TestClient]:
    """A client of the whole application, with its lifespans running."""
    with TestClient(build_app(settings), base_url="http://127.0.0.1:8000") as client:
        yield client


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}
