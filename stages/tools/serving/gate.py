"""What a request must pass before a byte of its body is read."""

import asyncio
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_MEGABYTES, MOST_WAITING, UPLOAD_SECONDS = 32, 32, 120
MOST_BYTES = MOST_MEGABYTES * 10**6
TOO_LARGE = 413, f"the upload is over the limit of {MOST_MEGABYTES} MB"
OWN_FILES_ONLY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'self'"
# Swagger UI starts from a script in its page.
DOCS_POLICY = (
    f"{OWN_FILES_ONLY}; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"
)


class Gate:
    """Keeps other sites' pages out, and bounds the uploads' number, size and time."""

    def __init__(self, app: ASGIApp, names: Collection[str]) -> None:
        """`names` are the server's own, besides localhost."""
        self.app, self.names, self.waiting = app, {name.lower() for name in names}, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_upload = scope["method"] == "POST"
        if refusal := self._refusal(Headers(scope=scope), is_upload):
            status, cause = refusal
            retry = {"Retry-After": "5"} if status == 503 else {}
            await JSONResponse({"detail": cause}, status, retry)(scope, receive, send)
            return
        deadline: float | None = asyncio.get_running_loop().time() + UPLOAD_SECONDS
        received = 0

        async def receive_within_limits() -> Message:
            nonlocal deadline, received
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"the upload took over {UPLOAD_SECONDS} s") from None
            received += len(message.get("body", b""))
            if received > MOST_BYTES:  # it did not state its length
                raise HTTPException(*TOO_LARGE)
            deadline = deadline if message.get("more_body") else None
            return message

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                policy = DOCS_POLICY if scope["path"] == "/docs" else OWN_FILES_ONLY
                MutableHeaders(scope=message).update(
                    {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}
                )
            await send(message)

        self.waiting += is_upload
        try:
            await self.app(scope, receive_within_limits, send_with_policy)
        finally:
            self.waiting -= is_upload

    def _refusal(self, headers: Headers, is_upload: bool) -> tuple[int, str] | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        name = _name_in(f"//{host}")
        # A site can point its own name at this machine (DNS rebinding), but not an address.
        if name != "localhost" and name not in self.names and not _is_address(name):
            return 403, f"this server does not answer to {name!r}; start it with --allow-host NAME"
        if origin and origin.partition("//")[2] != host and _name_in(origin) not in self.names:
            return 403, "a page of another site may not use this server"
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return TOO_LARGE
        if is_upload and self.waiting >= MOST_WAITING:
            return 503, f"{MOST_WAITING} requests are already waiting; try again shortly"
        return None


def _name_in(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return False
