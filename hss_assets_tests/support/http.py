"""The server: in the test's own process, or in one of its own."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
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


@contextmanager
def serving(site) -> Iterator[str]:
    """The real `hss serve` on a free port; yields its address."""
    process = subprocess.Popen(
        site.command("serve", "--port", 0), env=site.environment, stdout=subprocess.PIPE, text=True
    )
    try:
        url = process.stdout.readline().split()[-1]
        httpx.get(f"{url}/healthz", timeout=180).raise_for_status()
        yield url
    finally:
        process.terminate()
        process.communicate()
