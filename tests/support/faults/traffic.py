"""Agents that trade while things break, and remember their answers."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from decimal import Decimal

import httpx

from tests.support.faults.prices import FAR_STOPS, stop_near

_PATIENCE_S = 300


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
    """It sends each try through any API process. Most commands it repeats under one id until they are answered."""

    def __init__(self, trader, urls, prices, markets, seed):
        self.slug = trader.slug
        self.commands = []
        self.surprises = []
        # When each try was sent and answered, for those that took effect there and then.
        self.traded_s = []
        self._headers = trader.headers
        self._urls = urls
        self._prices = prices
        self._markets = markets
        self._random = random.Random(f"{trader.name} {seed}")

    def run(self, stopping):
        self._http = httpx.Client(headers=self._headers, timeout=_PATIENCE_S, trust_env=False, verify=False)
        with self._http, ThreadPoolExecutor(1) as self._second_hand:
            while self._pause(stopping):
                reply = self._request(self._random.choice(self._urls), "GET", "/api/me")
                if reply is not None and reply.is_success:
                    self._act(reply.json())

    def _pause(self, stopping):
        """Whether to go on."""
        return not stopping.wait(self._random.uniform(0.1, 0.4))

    def _act(self, account):
        self._send(*self._choose(account))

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

    def _send(self, kind, method, path, fields):
        chance = self._random
        command = Command(f"c{len(self.commands)}", kind, has_id=chance.random() < 0.9)
        self.commands.append(command)
        fields = fields | {"strategy": command.tag} | ({"client_order_id": command.tag} if command.has_id else {})
        is_persistent, is_impatient = command.has_id and chance.random() < 0.9, command.has_id and chance.random() < 0.2
        deadline_s = time.monotonic() + _PATIENCE_S
        while True:
            first, second = chance.sample(self._urls, 2)
            twin = is_impatient and self._second_hand.submit(self._try, command, second, method, path, fields)
            answered = [self._try(command, first, method, path, fields), *([twin.result()] if twin else [])]
            if all(answered) and command.has_id:
                # A repeat finds the receipt of any earlier try, so a refusal now proves that there was none.
                command.is_in_doubt = False
            if any(answered) or not is_persistent:
                return
            assert time.monotonic() < deadline_s, f"{self.slug} had no answer to {command.tag} in {_PATIENCE_S} s"
            time.sleep(0.5)

    def _try(self, command, url, method, path, fields):
        """Whether it was accepted or refused for good."""
        sent_s = time.monotonic()
        reply = self._request(url, method, path, fields)
        if reply is not None and reply.is_success:
            command.acknowledgements.append(reply.json())
            if not reply.json()["replayed"]:
                self.traded_s.append((sent_s, time.monotonic()))
        elif reply is None or (reply.is_server_error and "Nothing changed" not in reply.text):
            command.is_in_doubt = True
        return reply is not None and not reply.is_server_error

    def _request(self, url, method, path, fields=None):
        try:
            reply = self._http.request(method, url + path, json=fields)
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

    def __init__(self, side, *arguments):
        super().__init__(*arguments)
        # When it last found nothing missing.
        self.complete_s = 0.0
        self._side = side
        self._should_look = threading.Event()

    def look_now(self):
        self._should_look.set()

    def _pause(self, stopping):
        self._should_look.wait(self._random.uniform(2, 4))
        self._should_look.clear()
        return not stopping.is_set()

    def _act(self, account):
        missing = [market for market in self._markets if market not in map(_market_of, account["positions"])]
        for market in missing:
            entry = _fields_of(market) | {"side": self._side, "notional": 20, "stop": FAR_STOPS[self._side]}
            self._send("market", "POST", "/api/orders", entry)
        if not missing:
            self.complete_s = time.monotonic()
        elif self.commands[-1].acknowledgements:
            self.look_now()


def _market_of(row):
    return f"{row['venue']}:{row['symbol']}"


def _fields_of(market):
    return dict(zip(("venue", "symbol"), market.split(":"), strict=True))
