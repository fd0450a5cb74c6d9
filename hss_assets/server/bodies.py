"""The bodies of requests: their limit, their deadline, and the rest of one that is refused."""

import asyncio
from contextlib import suppress

from fastapi import HTTPException, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_PATIENCE_SECONDS = 60
_DISCARD_PATIENCE_SECONDS = 5
_LONGEST_DISCARD_SECONDS = 120


def limited(request: Request, most_bytes: int) -> Request:
    """The same request, whose body raises past the limit. Starlette's own limit answers in plain text."""
    received, is_unread = 0, True

    def refuse_over(size: int) -> None:
        if size > most_bytes:
            raise HTTPException(413, f"The body may have {most_bytes / 2**20:g} MB at most.")

    async def receive() -> Message:
        nonlocal received, is_unread
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS if is_unread else None):
                message = await request.receive()
        except TimeoutError:
            raise HTTPException(408, f"No more of the body came for {_PATIENCE_SECONDS} s.") from None
        is_unread = message.get("more_body", False)
        received += len(message.get("body", b""))
        refuse_over(received)
        return message

    if (declared := request.headers.get("content-length", "")).isdecimal():
        refuse_over(int(declared))
    return Request(request.scope, receive)


class DiscardUnread:
    """Middleware that reads the rest of a refused body, once the answer is on its way.

    Closing on unread bytes resets the connection, and a client that is still sending never sees the answer.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            return await self._app(scope, receive, send)
        is_unread, is_refused = True, False

        async def noting() -> Message:
            nonlocal is_unread
            message = await receive()
            is_unread = message.get("more_body", False)
            return message

        async def lingering(message: Message) -> None:
            nonlocal is_refused
            is_refused = is_refused or message.get("status", 0) >= 300
            if not (is_refused and is_unread and "body" in message and not message.get("more_body")):
                return await send(message)
            await send({**message, "more_body": True})
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_DISCARD_SECONDS):
                    while is_unread:
                        await asyncio.wait_for(noting(), _DISCARD_PATIENCE_SECONDS)
            return await send({"type": "http.response.body", "body": b""})

        return await self._app(scope, noting, lingering)
