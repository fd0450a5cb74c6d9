"""Puts CesiumJS into a wheel that is built from a bare checkout, as pip builds one for a git URL."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CesiumHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        release = json.loads((root / "package.json").read_text())["dependencies"]["cesium"]
        folder = root / "hss_assets" / "server" / "viewer_files" / f"cesium-{release}"
        if version == "editable" or folder.is_dir():
            return
        if not shutil.which("npm") or subprocess.run([root / "scripts" / "fetch-cesium", folder]).returncode:
            self.app.display_warning(
                "CesiumJS could not be fetched with npm, so the map will load it from a CDN."
            )
