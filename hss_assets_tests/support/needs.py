"""What a test needs from the machine."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"

_PLACES = [
    os.environ.get("PATH", ""),
    "/usr/sbin",
    "/usr/lib/cgi-bin",
    *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)),
    *map(str, (ROOT / ".tools" / name / "bin" for name in ("seaweedfs", "minio"))),
]


def missing(reason):
    """Skip, except in CI, where everything must have been installed."""
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI may not skip")
    pytest.skip(reason)


def program(name):
    return shutil.which(name, path=os.pathsep.join(_PLACES)) or missing(f"{name} is not installed")


def file(path):
    return Path(path) if Path(path).exists() else missing(f"{path} is not installed")


def shared(relative):
    """Real public files, kept beside the checkout because their licences differ from ours."""
    return SHARED / relative if (SHARED / relative).exists() else missing(f"../shared/{relative} is absent")
