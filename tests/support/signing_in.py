"""The official MCP clients, driven alike, and a front that sends each request to the next API process.

`send` starts a tool call. `receive` then gives {"open": address} if the client wants a browser, and {"reply": ...}.
"""

import itertools
import json
import queue
import subprocess
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.oauth import BrowserAuth

from tests.support.programs import missing
from tests.support.server import ROOT

TYPESCRIPT = ROOT / "tests/web/mcp/typescript"


def require_typescript_sdk():
    if not (TYPESCRIPT / "node_modules" / "@modelcontextprotocol").is_dir():
        missing("the TypeScript MCP SDK is not installed (scripts/test installs it where there is npm)")


@contextmanager
def python_client(url, document=None):
    said = queue.Queue()

    async def open_url(address):
        said.put({"open": address})

    auth = BrowserAuth("Python App", client_metadata_url=document, open_url=open_url)

    async def call(tool, arguments):
        try:
            async with Client(url, auth=auth) as client:
                said.put({"reply": (await client.call_tool(tool, arguments)).structured_content})
        except Exception as error:
            said.put({"error": repr(error)})

    with start_blocking_portal() as portal:
        try:
            yield SimpleNamespace(
                send=lambda tool, arguments: portal.start_task_soon(call, tool, arguments),
                receive=lambda: said.get(timeout=60),
            )
        finally:
            portal.call(portal.stop, True)


@contextmanager
def typescript_client(node, url, line, document=None):
    require_typescript_sdk()
    command = [node, TYPESCRIPT / "sign_in.js", url, line, *([document] if document else [])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        try:
            yield SimpleNamespace(
                send=lambda tool, arguments: print(
                    json.dumps({"name": tool, "arguments": arguments}), file=process.stdin
                ),
                receive=lambda: json.loads(process.stdout.readline()),
            )
        finally:
            process.kill()


class Front(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Forwarding)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ports = None

    def serve(self, apis):
        self.ports = itertools.cycle([api.port for api in apis])
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        if self.ports is not None:
            self.shutdown()
        self.server_close()


class _Forwarding(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with closing(HTTPConnection("127.0.0.1", next(self.server.ports))) as api:
            api.request(self.command, self.path, body, dict(self.headers))
            answer = api.getresponse()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.read())

    def do_GET(self):
        self.do_POST()
