"""A webhook receiver on loopback."""

import json
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.server import wait_for

Request = namedtuple("Request", "path headers body")


class Receiver(ThreadingHTTPServer):
    """Answers with `status` and `headers`, and holds its answers back while `answering` is clear."""

    def __init__(self, status=204, headers=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.status, self.headers = status, headers or {}
        self.url = f"http://127.0.0.1:{self.server_port}/hook?token=hush-hush"
        self.requests = []
        self.answering = threading.Event()
        self.answering.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    @property
    def seqs(self):
        return [json.loads(request.body)["seq"] for request in self.requests]

    def wait_for_requests(self, count):
        wait_for(lambda: len(self.requests) >= count, f"{count} requests")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver, status = self.server, self.server.status
        body = self.rfile.read(int(self.headers["content-length"]))
        receiver.requests.append(Request(self.path, dict(self.headers), body))
        receiver.answering.wait()
        try:
            self.send_response(status)
            for name, value in receiver.headers.items():
                self.send_header(name, value)
            self.end_headers()
            # A body that is promised never comes.
            if "content-length" in receiver.headers:
                self.rfile.read(1)
        except ConnectionError:
            pass

    def log_message(self, *_):
        pass
