"""The files in static/."""

from functools import cache
from hashlib import sha256

from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from app.resources import resource


@cache
def asset_url(name: str) -> str:
    """An address that changes with the file, so that browsers may keep it for ever."""
    return f"/static/{name}?v={sha256((resource('static') / name).read_bytes()).hexdigest()[:10]}"


class Assets(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=resource("static"))

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        versioned = scope["query_string"].startswith(b"v=")
        response.headers["cache-control"] = "max-age=31536000, immutable" if versioned else "max-age=86400"
        response.headers["x-content-type-options"] = "nosniff"
        return response
