"""`/files`: the tiles in the local file store."""

import stat

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse

from hss_assets.operations.settings import ServerSettings
from hss_assets.publish.settings import PublishSettings, tiles_root
from hss_assets.publish.tile_names import ROOT
from hss_assets.server.access import PER_PUBLICATION, guarded_router
from hss_assets.server.published import FILES, Published
from hss_assets.settings import Settings
from hss_assets.storage.media_types import cache_control, media_type


def build_router(settings: Settings) -> APIRouter:
    published = Published(settings)
    router = guarded_router("tiles", PER_PUBLICATION, lifespan=published.lifespan)
    root, store = tiles_root(settings), settings.section(PublishSettings).tiles
    server = settings.section(ServerSettings)
    audience = "private" if server.controls_access and "tiles" not in server.open_groups else "public"

    @router.head(FILES + "{name}/{path:path}", include_in_schema=False)
    @router.get(FILES + "{name}/{path:path}", response_class=FileResponse)
    def tile(name: str, path: str, request: Request) -> Response:
        """A file of a published tileset. Start at `tileset.json`."""
        published.admit(request, FILES, name)
        not_found = HTTPException(404, f"{name} has no file {path}.")
        if any(not part or part.startswith(".") for part in (name, *path.split("/"))):
            raise not_found
        file = root / store.path_of(name) / path
        try:
            status = file.stat()
        except (OSError, ValueError) as cause:
            raise not_found from cause
        if not stat.S_ISREG(status.st_mode):
            raise not_found
        tag = f'"{status.st_ino:x}-{status.st_mtime_ns:x}-{status.st_size:x}"'
        headers = {
            # Weak, because the same file is also sent compressed.
            "ETag": f"W/{tag}",
            "Cache-Control": f"{audience}, {cache_control(path)}",
            "X-Content-Type-Options": "nosniff",
        }
        if tag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        if path == ROOT:
            # The one file that is replaced in place. Read whole, its length cannot be another version's.
            return Response(file.read_bytes(), media_type=media_type(path), headers=headers)
        return FileResponse(file, media_type=media_type(path), headers=headers, stat_result=status)

    return router
