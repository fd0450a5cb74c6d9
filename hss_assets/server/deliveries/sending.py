"""The routes that change a group: files, deliveries, rollbacks and acceptance."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from hss_assets.bim.formats import IDS, is_setting, suffix_of
from hss_assets.bim.inbox.uploads import MAX_BYTES, Uploads
from hss_assets.bim.revisions.history import Revision
from hss_assets.bim.revisions.rollback import roll_back, target_of
from hss_assets.errors import OutageError
from hss_assets.reconcile.acceptance import accept
from hss_assets.reconcile.attempt import describe
from hss_assets.reconcile.survey import refuse_missing_folder, status_of
from hss_assets.server.access import ADMIN, PER_GROUP, caller_of, guarded_router
from hss_assets.server.deliveries.rights import admit_file, name_of, stage_for
from hss_assets.settings import Settings

PREFIX = "/api/v1/groups/{group}"

_BLOCK_BYTES = 1 << 20

Delivery = Annotated[
    str | None,
    Query(min_length=1, max_length=100, description="A name of your own for files that belong together."),
]


def build_router(settings: Settings) -> APIRouter:
    router = guarded_router("deliveries", PER_GROUP, prefix=PREFIX, max_body_size=MAX_BYTES)

    def uploads_for(request: Request, group: str, name: str | None = None) -> Uploads:
        stage = stage_for(settings, request, group, sends=True)
        if name is not None:
            admit_file(request, group, name)
        # Or the file would land under the mount point, and be hidden once the share is back.
        refuse_missing_folder(stage)
        return stage.uploads(group)

    @router.put("/files/{name:path}", status_code=201)
    async def put_file(request: Request, group: str, name: str, delivery: Delivery = None) -> dict[str, Any]:
        """Store the body as a file, and answer with its `size_bytes` and `sha256`. With `delivery`, it waits
        until that is closed.
        """
        with _on_disk():
            uploads = await run_in_threadpool(uploads_for, request, group, name)
            file = await run_in_threadpool(uploads.new_file)
            try:
                size, sha256 = await _receive(request, file)
                if delivery:
                    await run_in_threadpool(uploads.add, delivery, name, file, sha256, name_of(request))
                else:
                    await run_in_threadpool(uploads.deliver, name, file, sha256, name_of(request))
            finally:
                file.unlink(missing_ok=True)
        return {"group": group, "name": name, "size_bytes": size, "sha256": sha256, "delivery": delivery}

    @router.delete("/files/{name:path}", status_code=204)
    def delete_file(request: Request, group: str, name: str, delivery: Delivery = None) -> None:
        """Take a file out of the group. The revisions that had it keep it."""
        with _on_disk():
            uploads = uploads_for(request, group, name)
            if delivery:
                uploads.add(delivery, name, None, None, name_of(request))
            else:
                uploads.remove(name, name_of(request))

    @router.post("/deliveries/{delivery}")
    def close_delivery(request: Request, group: str, delivery: str) -> dict[str, Any]:
        """Move all its files into the group, as one revision."""
        with _on_disk():
            if not (files := uploads_for(request, group).close(delivery, name_of(request))):
                raise HTTPException(404, "You have no open delivery of that name.")
        return {"group": group, "files": files}

    @router.post("/revisions/{revision}/rollback", status_code=202)
    def rollback(request: Request, group: str, revision: int) -> dict[str, Any]:
        """Publish that revision again, until its models change."""
        stage = stage_for(settings, request, group, sends=True)
        history, is_sender = stage.history(group), not caller_of(request).may_do_all
        target = target_of(history, revision)
        if is_sender and _settings_of(target) != _settings_of(history.latest() or target):
            raise HTTPException(403, f"Revision {revision} has other settings. That needs {ADMIN}.")
        roll_back(history, target, stage.present_listing(group), name_of(request), is_gated=is_sender)
        return {"group": group, "revision": revision}

    @router.post("/revisions/{revision}/accept", status_code=202)
    def accept_revision(request: Request, group: str, revision: int) -> dict[str, Any]:
        """Let the held revision through. It needs `hss-admin`."""
        if not caller_of(request).may_do_all:
            raise HTTPException(403, f"This needs the role {ADMIN}.")
        stage = stage_for(settings, request, group, sends=True)
        stage.present_listing(group)
        status = status_of(stage, group)
        if not (status.state == "held" and status.last and stage.history(group).wanted() == revision):
            raise HTTPException(409, f"Revision {revision} is not the one that is held now.")
        accept(stage, status.last, name_of(request))
        return {"group": group, "revision": revision}

    return router


def _settings_of(revision: Revision) -> dict[str, str]:
    """Not the requirements: a rollback is checked against the present ones."""
    return {path: sha for path, sha in revision.files.items() if is_setting(path) and suffix_of(path) != IDS}


@contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutageError(f"The file cannot be stored. {describe(error)}") from error


async def _receive(request: Request, path: Path) -> tuple[int, str]:
    digest, block = hashlib.sha256(), bytearray()
    with path.open("wb") as file:

        def write() -> None:
            digest.update(block)
            file.write(block)
            block.clear()

        try:
            async for chunk in request.stream():
                block += chunk
                if len(block) >= _BLOCK_BYTES:
                    await run_in_threadpool(write)
        except ClientDisconnect:
            raise HTTPException(400, "The body broke off, and nothing of it was kept.") from None
        await run_in_threadpool(write)
        return file.tell(), digest.hexdigest()
