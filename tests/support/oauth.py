"""OAuth by hand, and a loopback host for clients' metadata documents."""

import json
import secrets
import threading
from base64 import urlsafe_b64encode
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support import mcp_calls
from tests.support.server import accepted

ACCOUNT = "/mcp/account"
CALLBACK = "https://app.example/callback"


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


class App:
    """A client that registers itself, unless it is given an id. A field that is None is left out."""

    def __init__(self, server, client_id=None, **metadata):
        self.server, self.verifier = server, secrets.token_urlsafe(40)
        usual = {"client_name": "Chat", "redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
        self.info = (
            {"client_id": client_id} if client_id else accepted(server.http.post("/register", json=usual | metadata))
        )

    def ask(self, form=None, headers=None, **fields):
        """Opens the consent page, or sends one of its forms."""
        query = {
            "response_type": "code",
            "client_id": self.info["client_id"],
            "redirect_uri": CALLBACK,
            "code_challenge": urlsafe_b64encode(sha256(self.verifier.encode()).digest()).decode().rstrip("="),
            "code_challenge_method": "S256",
            "state": "a b&c",
            "resource": self.server.url + ACCOUNT,
        }
        method = "GET" if form is None else "POST"
        return self.server.http.request(method, "/authorize", params=_given(query | fields), data=form, headers=headers)

    def code(self, trader, **fields):
        reply = self.ask({"key": trader.key}, **fields)
        assert reply.status_code == 303, reply.text
        return query_of(reply.headers["location"])["code"]

    def post(self, path, **fields):
        own = {name: self.info.get(name) for name in ("client_id", "client_secret")}
        return self.server.http.post(path, data=_given(own | fields))

    def exchange(self, code, **fields):
        usual = {"code_verifier": self.verifier, "redirect_uri": CALLBACK, "resource": self.server.url + ACCOUNT}
        return self.post("/token", grant_type="authorization_code", code=code, **usual | fields)

    def refresh(self, tokens, **fields):
        return self.post("/token", grant_type="refresh_token", refresh_token=tokens["refresh_token"], **fields)

    def sign_in(self, trader):
        return accepted(self.exchange(self.code(trader)))


def bearer(tokens):
    return {"Authorization": f"Bearer {tokens['access_token']}"}


def use_tool(server, tokens, tool, /, **arguments):
    return mcp_calls.result(server, "tools/call", {"name": tool, "arguments": arguments}, bearer(tokens), ACCOUNT)


def is_let_in(server, tokens):
    status = mcp_calls.post(server, "ping", headers=bearer(tokens), path=ACCOUNT).status_code
    assert status in (200, 401)
    return status == 200


def _given(fields):
    return {name: value for name, value in fields.items() if value is not None}


class Documents(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.answers, self.fetched = {}, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def publish(self, status=200, headers=None, body=None, **fields):
        """Returns the document's address, which is its client's id."""
        path = f"/{len(self.answers)}/client.json"
        document = {"client_id": self.url + path, "client_name": "Published App", "redirect_uris": [CALLBACK]}
        self.answers[path] = status, headers or {}, body or json.dumps(_given(document | fields)).encode()
        return self.url + path


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetched.append(self.server.url + self.path)
        status, headers, body = self.server.answers[self.path]
        self.send_response(status)
        for name, value in (headers | {"content-length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
