"""Small requests to other servers, with one deadline for the whole exchange."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx

FAULTS = (httpx.HTTPError, httpx.InvalidURL, ValueError, TimeoutError)


async def request(
    method: str, url: str, seconds: float, *, ca_file: Path | None = None, **options: Any
) -> httpx.Response:
    """It trusts the usual authorities, those of this machine, and those in `ca_file`."""
    trust = httpx.create_ssl_context()
    trust.load_default_certs()
    if ca_file:
        trust.load_verify_locations(ca_file)
    async with asyncio.timeout(seconds), httpx.AsyncClient(verify=trust, timeout=None) as client:
        return await client.request(method, url, **options)


def ask(method: str, url: str, seconds: float, **options: Any) -> httpx.Response:
    """As `request`. It has a thread of its own, since a notebook's already runs a loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, request(method, url, seconds, **options)).result()
