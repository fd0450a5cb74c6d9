"""The limit on a request's body.

Starlette's own answers in plain text, in place of whatever the route says, so no protocol could word it.
"""

from fastapi import HTTPException, Request
from starlette.types import Message


def limited(request: Request, most_bytes: int) -> Request:
    """The same request, whose body raises an `HTTPException` once it passes the limit."""
    received = 0

    def refuse_over(size: int) -> None:
        if size > most_bytes:
            raise HTTPException(413, f"The body may have {most_bytes / 2**20:g} MB at most.")

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        refuse_over(received)
        return message

    if (declared := request.headers.get("content-length", "")).isdecimal():
        refuse_over(int(declared))
    return Request(request.scope, receive)
