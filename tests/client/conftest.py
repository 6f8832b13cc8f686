"""`connect` makes each test run twice, once with each client, written as if it were the blocking one."""

import asyncio
import inspect
from contextlib import ExitStack

import httpx
import pytest

from skill_league import AsyncClient, Client


class Awaited:
    """An `AsyncClient` whose calls are run to their end."""

    def __init__(self, client, run):
        self._client, self._run = client, run

    def __getattr__(self, name):
        value = getattr(self._client, name)
        return (lambda *a, **k: self._run(value(*a, **k))) if inspect.iscoroutinefunction(value) else value

    def events(self, after=0):
        events = self._client.events(after)

        async def following():
            return await anext(events)

        while True:
            yield self._run(following())

    def close(self):
        self.aclose()


@pytest.fixture(params=["sync", "async"])
def connect(request):
    with asyncio.Runner() as runner, ExitStack() as stack:

        def connect(*arguments, **options):
            if request.param == "sync":
                client = Client(*arguments, **options)
            else:
                client = Awaited(AsyncClient(*arguments, **options), runner.run)
            stack.callback(client.close)
            return client

        yield connect


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that a client has waited. No real time passes, but its patience runs out as if it did."""
    waited = []

    async def sleep(seconds):
        waited.append(seconds)

    monkeypatch.setattr("time.sleep", waited.append)
    monkeypatch.setattr("asyncio.sleep", sleep)
    monkeypatch.setattr("time.monotonic", lambda: sum(waited))
    return waited


@pytest.fixture
def scripted(connect, pauses):
    """A client whose requests get these responses or exceptions in turn, the last for ever, and a list of them."""

    def scripted(*answers, **options):
        sent = []

        def answer(request):
            sent.append(request)
            if isinstance(given := answers[min(len(sent), len(answers)) - 1], Exception):
                raise given
            # httpx changes a response as it reads it, and tests share theirs.
            return httpx.Response(given.status_code, headers=given.headers, stream=given.stream)

        return connect("http://127.0.0.1", "key", transport=httpx.MockTransport(answer), **options), sent

    return scripted
