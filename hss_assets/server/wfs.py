"""`/ogc/wfs`: the catalogue's WFS services."""

from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from hss_assets.errors import OutageError
from hss_assets.operations.settings import ServerSettings
from hss_assets.publish.wfs.answers import XML, Wfs
from hss_assets.publish.wfs.protocol import V2, VERSIONS, Version, WfsError
from hss_assets.publish.wfs.requests import from_parameters, from_xml
from hss_assets.server.access import PER_PUBLICATION, guarded_router
from hss_assets.server.published import WFS, Published
from hss_assets.settings import Settings


def build_router(settings: Settings) -> APIRouter:
    published = Published(settings)
    router = guarded_router(
        "wfs", PER_PUBLICATION, read_only=True, refusal=_refusal, lifespan=published.lifespan
    )
    page_size = settings.section(ServerSettings).wfs_page_size

    def find(name: str, request: Request) -> Wfs:
        found = published.wfs_named(published.catalogue.read(), name)
        if found is None:
            raise WfsError("NotFound", "", f"There is no WFS named {name}.", 404)
        url = f"{published.base_url(request)}{WFS}{quote(name, safe='')}"
        return Wfs(*found, url, page_size)

    def respond(name: str, request: Request, body: bytes) -> Response:
        version = _version_asked(request)
        try:
            published.admit(request, WFS, name)
            wfs = find(name, request)
            if body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
                asked = from_xml(body)
            else:
                asked = from_parameters(
                    [*request.query_params.multi_items(), *parse_qsl(body.decode(errors="replace"))]
                )
            version = asked.version
            answer = wfs.answer(asked)
        except WfsError as error:
            return _report(error, version)
        except OutageError as error:
            return _report(WfsError("NoApplicableCode", "", str(error), 503), version)
        if isinstance(answer.body, bytes):
            return Response(answer.body, media_type=answer.media_type)
        return StreamingResponse(answer.body, media_type=answer.media_type)

    @router.get(WFS + "{name}", response_class=Response)
    def wfs_by_get(name: str, request: Request) -> Response:
        """WFS 2.0 and 1.1. Start with `?service=WFS&request=GetCapabilities`."""
        return respond(name, request, b"")

    @router.post(WFS + "{name}", response_class=Response)
    async def wfs_by_post(name: str, request: Request) -> Response:
        """The same requests, as XML or as a form."""
        return await run_in_threadpool(respond, name, request, await request.body())

    return router


def _version_asked(request: Request) -> Version:
    asked = next((value for key, value in request.query_params.items() if key.lower() == "version"), "")
    return VERSIONS.get(asked, V2)


def _report(error: WfsError, version: Version) -> Response:
    return Response(error.report(version), error.status, media_type=XML)


def _refusal(request: Request, error: HTTPException) -> Response:
    response = _report(
        WfsError("NoApplicableCode", "", error.detail, error.status_code), _version_asked(request)
    )
    response.headers.update(error.headers or {})
    return response
