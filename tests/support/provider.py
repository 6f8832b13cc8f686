"""A loopback provider of language models that speaks OpenAI's and Anthropic's protocols.

`provider.script[model]` is a list of answers, taken in turn; when it is empty the model holds. An answer is the text
of the reply, a JSON value, or a function of the request handler such as `hang`.
"""

import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 1200, 80
HOLD = {"actions": [{"action": "hold", "reasoning": "Nothing stands out."}]}


def hang(handler):
    handler.server.closing.wait(120)


def crash(handler):
    handler.send_response(200)
    handler.send_header("Content-Length", "1000")
    handler.end_headers()
    handler.wfile.write(b'{"choi')


def cut_off(handler):
    handler.complete('{"actions": [{"action": "open_long", "mar', cut=True)


def answer(status, body, **headers):
    return lambda handler: handler.send_json(status, body, headers)


class LoopbackProvider(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = defaultdict(list)
        self.requests = defaultdict(list)
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def prompts(self, model):
        """Each request's system and user text, joined."""
        bodies = [request["body"] for request in self.requests[model]]
        return [
            "\n\n".join(filter(None, [body.get("system"), *(m["content"] for m in body["messages"])]))
            for body in bodies
        ]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests[body["model"]].append({"path": self.path, "headers": self.headers, "body": body})
        script = self.server.script[body["model"]]
        reply = script.pop(0) if script else HOLD
        if callable(reply):
            reply(self)
        else:
            self.complete(reply if isinstance(reply, str) else json.dumps(reply))

    def complete(self, text, cut=False):
        if self.path == "/v1/messages":
            blocks = [{"type": "thinking", "thinking": "{hm}"}, {"type": "text", "text": text}]
            usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "cache_read_input_tokens": None}
            body = {"content": blocks, "stop_reason": "max_tokens" if cut else "end_turn", "usage": usage}
        else:
            choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "length" if cut else "stop"}
            counts = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
            body = {"choices": [choice], "usage": counts | {"total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}}
        self.send_json(200, body, {})

    def send_json(self, status, body, headers):
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
