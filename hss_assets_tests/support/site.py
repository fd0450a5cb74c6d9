"""A data folder to drive as a user would."""

import os
import subprocess
import sys
from pathlib import Path

from hss_assets.flows import all_views, open_stages
from hss_assets.reconcile.survey import survey
from hss_assets.settings import load_settings
from hss_assets.storage.tables.views import connect
from hss_assets.sync.running import synchronise


class Site:
    def __init__(self, data):
        self.data = data
        data.mkdir(parents=True, exist_ok=True)
        self.variables = {"HSS_SETTLE_SECONDS": "0"}

    @property
    def environment(self):
        return {**os.environ, "HSS_DATA": str(self.data), **self.variables}

    @property
    def settings(self):
        return load_settings(self.data, self.environment)

    def write(self, path, content):
        """Write text or bytes, or copy a file given as a Path."""
        target = self.data / path
        target.parent.mkdir(parents=True, exist_ok=True)
        content = content.read_bytes() if isinstance(content, Path) else content
        target.write_bytes(content.encode() if isinstance(content, str) else content)
        return target

    def stages(self, *flows):
        """With one worker unless a test asks for more: runs then stay in this process, which is quicker."""
        settings = load_settings(self.data, {"HSS_WORKERS": "1", **self.environment})
        return [stage for stage in open_stages(settings) if not flows or stage.flow in flows]

    def sync(self, *flows):
        """`hss sync` in this process: {(stage name, partition): error or None}."""
        return {(r.stage.name, r.partition): r.error for r in synchronise(self.stages(*flows))}

    def status(self, *flows):
        return {(s.name, status.partition): status for s in self.stages(*flows) for status in survey(s)}

    def sql(self, query):
        with connect(all_views(self.settings), query) as connection:
            return connection.sql(query).fetchall()

    def command(self, *arguments):
        return [sys.executable, "-m", "hss_assets", *map(str, arguments)]

    def hss(self, *arguments, **options):
        """The real command, in a process of its own."""
        return subprocess.run(
            self.command(*arguments),
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
            **options,
        )
