"""MCP by hand, for tests of what goes over the wire. A stateless server needs no handshake."""

import json

HEADERS = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


def post(server, method, params=None, headers=None, path="/mcp"):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    return server.http.post(path, content=json.dumps(message), headers=HEADERS | (headers or {}))


def result(server, method, params=None, headers=None, path="/mcp"):
    reply = post(server, method, params, headers, path)
    assert "result" in reply.json(), reply.text
    return reply.json()["result"]


def tool_text(server, tool, /, headers=None, **arguments):
    """The text of a call that succeeded."""
    answer = result(server, "tools/call", {"name": tool, "arguments": arguments}, headers)
    [content] = answer["content"]
    assert not answer.get("isError"), content["text"]
    return content["text"]


def tool_reply(server, tool, /, headers=None, **arguments):
    return json.loads(tool_text(server, tool, headers, **arguments))


def tool_error(server, tool, /, headers=None, **arguments):
    return error_in(result(server, "tools/call", {"name": tool, "arguments": arguments}, headers))


def error_in(answer):
    assert answer["isError"], answer
    assert "structuredContent" not in answer
    return json.loads(answer["content"][0]["text"])["error"]
