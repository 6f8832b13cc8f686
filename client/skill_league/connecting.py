"""Names a connection that is reset as it opens, which httpx lets through as another error under uvloop."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx


@asynccontextmanager
async def reset_as_connect_error() -> AsyncIterator[None]:
    """uvloop gives a closed transport no socket, and anyio asks that for its peer. Nothing has been sent by then."""
    try:
        yield
    except AttributeError as error:
        if error.name != "getpeername":
            raise
        raise httpx.ConnectError("The connection was reset as it opened.") from error
