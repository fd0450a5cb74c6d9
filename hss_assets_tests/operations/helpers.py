"""A receiver for the webhook, and ways to look at a data folder."""

import hashlib
import json
import os
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from hss_assets.defs.housekeeping import do_chores
from hss_assets.defs.resources import SiteResource
from hss_assets.runtime.instance import LOCATION, open_instance
from hss_assets_tests.support.small_server import small_server

DAY = 86_400
READING = (
    "providerId,meterId,eventId,startAt,duration,measurement.kwh\nweb,m,load,2025-04-01T00:00Z,3600000,1\n"
)


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.calls.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.end_headers()


@contextmanager
def receiver():
    with small_server(_Hook, calls=[], status=204) as server:
        server.url += "/hooks/T0/unguessable-path"
        yield server


def contents(folder):
    """Every file's hash and time, and every folder."""
    return {
        path: path.is_file() and (hashlib.sha256(path.read_bytes()).hexdigest(), path.stat().st_mtime_ns)
        for path in ([folder] if folder.is_file() else folder.rglob("*"))
    }


def age(seconds, *paths):
    for path in paths:
        os.utime(path, (time.time() - seconds,) * 2)


def tidy(site, later=0):
    """Every chore, as of some seconds from now."""
    with open_instance(site.settings) as instance:
        done = do_chores(instance, LOCATION, SiteResource.of(site.settings), time.time() + later)
    assert done.errors == []
    return {name: count for name, count in done.removed.items() if count}
