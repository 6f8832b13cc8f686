"""The yardstick: a Starlette application that does nothing but answer. `python -m benchmarks.bare PORT` serves it."""

import sys

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse
from starlette.routing import Route


async def post(request: Request) -> JSONResponse:
    return JSONResponse({"echo": await request.json()})


async def page(request: Request) -> HTMLResponse:
    return HTMLResponse("<!doctype html><title>Bare</title>")


if __name__ == "__main__":
    app = Starlette(routes=[Route("/", post, methods=["POST"]), Route("/", page)])
    uvicorn.run(app, port=int(sys.argv[1]), access_log=False, log_level="warning", backlog=4096)
