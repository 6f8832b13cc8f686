"""Replays a file from `league doctor --capture` through a venue's real adapter, with no network and no waiting.

replay = Replay(path, "bybit")
offerings = await replay.source.offerings()
heard = replay.stream(each.instrument.symbol for each in offerings)
"""

import json

import httpx

from app.settings import Settings
from app.venues.live import live_source
from app.venues.registry import ADDRESSES
from tests.support.exchange_clients import Recorder, SetClock

_NOWHERE = {name: f"{'ws' if name.endswith('_ws') else 'http'}://127.0.0.1:1" for name in ADDRESSES}


class Replay:
    """`source` answers each request that was captured, and its clock stands at the time of the last line replayed."""

    def __init__(self, path, venue, symbols=()):
        header, *lines = map(json.loads, path.read_text().splitlines())
        assert header["capture"] == 1
        self.lines = [line for line in lines if line["venue"] == venue]
        self.clock = SetClock(self.lines[0]["at_ms"])
        self.source = live_source(venue, Settings(**_NOWHERE), symbols, self.clock)
        self.source._rest._http = httpx.AsyncClient(transport=httpx.MockTransport(self._answer))

    def stream(self, symbols):
        """Feeds every frame, and returns the `Recorder` that heard them."""
        heard = Recorder()
        self.source.watch(set(symbols))
        for line in self.lines:
            if "frame" in line:
                self.clock.at_ms = line["at_ms"]
                self.source._socket._protocol.feed(line["frame"].encode(errors="surrogateescape"), heard)
        return heard

    def _answer(self, request):
        asked = request.url.raw_path.decode(), json.loads(request.content or "null")
        line = next(line for line in self.lines if (line.get("request"), line.get("sent")) == asked)
        return httpx.Response(line["status"], content=line["answer"].encode(errors="surrogateescape"))
