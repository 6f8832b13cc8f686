"""Agents that trade while things break, and remember their answers."""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal

import httpx

from app.concurrency import loop_time
from tests.support.faults.prices import FAR_STOPS, stop_near

_PATIENCE_S = 300
_MOST_TRIES = 600
_MARKETS_PER_HOLDER = 8


@dataclass
class Command:
    """`tag` is sent as its strategy, by which its effects are found in the ledger."""

    tag: str
    kind: str
    has_id: bool
    acknowledgements: list = field(default_factory=list)
    # Whether it may have taken effect without the agent hearing of it.
    is_in_doubt: bool = False


class Agent:
    """It sends each try through any API process. Most commands it repeats under one id until they are answered.

    Its pauses are `slowness` times the usual ones.
    """

    def __init__(self, trader, urls, prices, markets, seed, transport=None, slowness=1):
        self.slug = trader.slug
        self.commands = []
        self.surprises = []
        # When each try was sent and answered, for those that took effect there and then.
        self.traded_s = []
        self._headers = trader.headers
        self._urls = urls
        self._transport = transport
        self._slowness = slowness
        self._prices = prices
        self._markets = markets
        self._random = random.Random(f"{trader.name} {seed}")

    async def run(self, stopping):
        options = {"timeout": _PATIENCE_S, "trust_env": False, "verify": False, "transport": self._transport}
        async with httpx.AsyncClient(headers=self._headers, **options) as self._http:
            while not stopping.is_set():
                reply = await self._request(self._random.choice(self._urls), "GET", "/api/me")
                if reply is not None and reply.is_success:
                    await self._act(reply.json())
                await self._pause()

    async def _pause(self):
        await asyncio.sleep(self._random.uniform(0.1, 0.4) * self._slowness)

    async def _act(self, account):
        await self._send(*self._choose(account))

    def _choose(self, account):
        chance, market = self._random, self._random.choice(self._markets)
        bid = self._prices.bid(market)

        def away(sign, least, most):
            return stop_near(bid * Decimal(1 + sign * chance.uniform(least, most)))

        def here(rows):
            return next((row for row in rows if _market_of(row) == market), None)

        if order := here(account["orders"]):
            if chance.random() < 0.3:
                return "cancel", "DELETE", f"/api/orders/{order['id']}", {}
            return self._choose(account | {"orders": []})
        if position := here(account["positions"]):
            path, sign = f"/api/positions/{position['id']}", 1 if position["side"] == "long" else -1
            kinds = (
                ("amend", "PATCH", path, {"stop": away(-sign, 0.001, 0.004), "target": away(sign, 0.002, 0.02)}),
                ("add", "POST", f"{path}/add", {"notional": 20}),
                ("reduce", "POST", f"{path}/close", {"fraction": "0.4"}),
                ("close", "POST", f"{path}/close", {}),
            )
            return chance.choices(kinds, (3, 3, 3, 1))[0]
        sign, kind = chance.choice((1, -1)), chance.choice(("market", "market", "limit", "breakout"))
        entry = _fields_of(market) | {"side": "buy" if sign > 0 else "sell", "type": kind}
        entry |= {"notional": 60, "max_risk": 5, "stop": away(-sign, 0.003, 0.006)}
        if kind != "market":
            entry |= {"price": away(sign if kind == "breakout" else -sign, 0.0008, 0.002), "expires_in": 10}
        return kind, "POST", "/api/orders", entry

    async def _send(self, kind, method, path, fields):
        chance = self._random
        command = Command(f"c{len(self.commands)}", kind, has_id=chance.random() < 0.9)
        self.commands.append(command)
        fields = fields | {"strategy": command.tag} | ({"client_order_id": command.tag} if command.has_id else {})
        is_persistent, is_impatient = command.has_id and chance.random() < 0.9, command.has_id and chance.random() < 0.2
        for _ in range(_MOST_TRIES):
            urls = chance.sample(self._urls, 2 if is_impatient else 1)
            answered = await asyncio.gather(*(self._try(command, url, method, path, fields) for url in urls))
            if all(answered) and command.has_id:
                # A repeat finds the receipt of any earlier try, so a refusal now proves that there was none.
                command.is_in_doubt = False
            if any(answered) or not is_persistent:
                return
            await asyncio.sleep(min(0.5 * self._slowness, 5))
        self.surprises.append(f"{self.slug} had no answer to {command.tag} in {_MOST_TRIES} tries")

    async def _try(self, command, url, method, path, fields):
        """Whether it was accepted or refused for good."""
        sent_s = loop_time()
        reply = await self._request(url, method, path, fields)
        if reply is not None and reply.is_success:
            command.acknowledgements.append(reply.json())
            if not reply.json()["replayed"]:
                self.traded_s.append((sent_s, loop_time()))
        elif reply is None or (reply.is_server_error and "Nothing changed" not in reply.text):
            command.is_in_doubt = True
        return reply is not None and not reply.is_server_error

    async def _request(self, url, method, path, fields=None):
        try:
            reply = await self._http.request(method, url + path, json=fields)
        except httpx.TimeoutException:
            self.surprises.append(f"{method} {path} hung")
        except httpx.TransportError:
            pass
        else:
            is_foreseen = reply.is_success or reply.status_code in (409, 422, 503)
            if not is_foreseen or "invalid_request" in reply.text or "idempotency_conflict" in reply.text:
                self.surprises.append(f"{method} {path} got {reply.status_code} {reply.text}")
            return reply
        return None


class Holder(Agent):
    """It keeps a position on one side of each of its markets, with a stop that only a spike reaches."""

    def __init__(self, side, *arguments, **options):
        super().__init__(*arguments, **options)
        # When it last found nothing missing.
        self.complete_s = 0.0
        self._side = side
        self._should_look = asyncio.Event()
        self._loop = None

    def look_now(self):
        """From any thread."""
        if self._loop is not None:
            self._loop.call_soon_threadsafe(self._should_look.set)

    async def _pause(self):
        self._loop = asyncio.get_running_loop()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._random.uniform(2, 4) * self._slowness):
                await self._should_look.wait()
        self._should_look.clear()

    async def _act(self, account):
        missing = [market for market in self._markets if market not in map(_market_of, account["positions"])]
        entry = {"side": self._side, "notional": 20, "stop": FAR_STOPS[self._side]}
        await asyncio.gather(*(self._send("market", "POST", "/api/orders", _fields_of(key) | entry) for key in missing))
        if not missing or all(command.acknowledgements for command in self.commands[-len(missing) :]):
            self.complete_s = loop_time()


def join_agents(server, urls, prices, seed, how_many, **options):
    """That many agents that trade all the time, and the holders of both sides of every market."""
    busy, markets, each = prices.busy_markets, prices.markets, _MARKETS_PER_HOLDER
    traders = [
        Agent(server.join(f"Agent {n}"), urls, prices, busy[:3] if n % 3 else busy[3:], seed, **options)
        for n in range(how_many)
    ]
    holders = [
        Holder(side, server.join(f"Holder {side} {n}"), urls, prices, markets[n : n + each], seed, **options)
        for side in ("buy", "sell")
        for n in range(0, len(markets), each)
    ]
    return traders, holders


def _market_of(row):
    return f"{row['venue']}:{row['symbol']}"


def _fields_of(market):
    return dict(zip(("venue", "symbol"), market.split(":"), strict=True))
