"""What HTTP says about a stored file: its type, and how long it may be cached."""

import re
from pathlib import PurePosixPath

# A closed list: a page or script that came in someone's archive is never run by a browser.
_TYPES = {
    ".csv": "text/csv",
    ".geojson": "application/geo+json",
    ".glb": "model/gltf-binary",
    ".gltf": "model/gltf+json",
    ".gpkg": "application/geopackage+sqlite3",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".json": "application/json",
    ".ktx2": "image/ktx2",
    ".png": "image/png",
    ".webp": "image/webp",
}
# Digits alone are more likely an id or a time than a hash.
_HASHED = re.compile(r"(.*[._-])?(?=\d*[a-f])[0-9a-f]{16,64}")


def media_type(key: str) -> str:
    return _TYPES.get(PurePosixPath(key).suffix.lower(), "application/octet-stream")


def cache_control(key: str) -> str:
    """A file named by a hash never changes; any other is asked for each time."""
    return "max-age=31536000, immutable" if _HASHED.fullmatch(PurePosixPath(key).stem) else "no-cache"
