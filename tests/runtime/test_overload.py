"""Every queue has a bound, whoever finds one full is refused without waiting, and stops do not queue at all."""

import asyncio
import json
import threading
from contextlib import ExitStack, closing
from decimal import Decimal as D
from http.client import HTTPConnection
from select import select

import pytest

from app.engine.commands import Enter
from app.engine.prices import Instrument, Quote
from app.engine.refusal import Code, Refusal
from app.runtime.command_gateway import MOST_PENDING
from app.runtime.writer import MOST_PENDING_PER_AGENT, Writer
from app.settings import Settings
from app.store.db.batched_lookup import MOST_ASKED, BatchedLookup
from app.store.db.database import StoreError
from app.store.db.db_executor import MOST_QUEUED, DbExecutor, ExecutorBusy
from app.store.db.ownership import raise_epoch
from app.store.idempotency import Submission
from app.store.identity import LIVE_PRICES, Identity
from app.store.queries.trading import trades_before
from tests.support.seeding import RULEBOOK, new_store
from tests.support.server import wait_for

BUSY, QUIET = "bybit:BUSY", "bybit:QUIET"


@pytest.fixture
def store(tmp_path):
    with closing(new_store(Settings(), tmp_path)) as database:
        yield database


class WriterRig:
    """A writer whose clock moves only with its quotes, so that nothing waiting in it ever times out."""

    def __init__(self, store):
        self._now_ms = 1_800_000_000_000
        self.writer = Writer(store, Identity(RULEBOOK, LIVE_PRICES), self)

    def now_ms(self):
        return self._now_ms

    def quote(self, market, bid):
        self._now_ms += 1
        self.writer.engine.on_quote(Quote(market, self._now_ms, D(bid), D(bid)), self._now_ms)
        self.writer.wake()

    def enter(self, agent, market, id_digest=None):
        claim = Submission(agent, Enter(market, "buy", D(1), D(98)), id_digest=id_digest)
        return asyncio.ensure_future(self.writer.execute(claim))


@pytest.fixture
async def rig(store):
    rig = WriterRig(store)
    await rig.writer.start(await store.write(raise_epoch))
    for symbol in ("BUSY", "QUIET"):
        rig.writer.engine.list_market(Instrument("bybit", symbol, D("0.01"), D(1), D(1), D(5)))
        rig.quote(f"bybit:{symbol}", 100)
    running = asyncio.create_task(rig.writer.run())
    yield rig
    running.cancel()
    await asyncio.wait([running])


@pytest.mark.anyio
async def test_a_full_writer_refuses_at_once_and_a_stop_overtakes_its_queue(rig, store):
    holding = rig.enter(1, BUSY)
    await asyncio.sleep(0)
    rig.quote(BUSY, 100)
    await holding

    commands = [rig.enter(2 + number // 50, QUIET) for number in range(MOST_PENDING + 100)]
    await asyncio.sleep(0)
    waiting, extra = commands[:MOST_PENDING], commands[MOST_PENDING:]
    assert {(each.exception().code, each.exception().retry_after_s) for each in extra} == {(Code.UNAVAILABLE, 1)}

    rig.quote(BUSY, 97)
    assert await rig.writer.flush()
    ((_, trade),) = await store.read(trades_before, 1, None, 10)
    assert (trade.exit_reason, trade.exit_price) == ("stop", 97 * D("0.9998"))
    assert not any(each.done() for each in waiting)

    rig.quote(QUIET, 100)
    answers = await asyncio.gather(*waiting, return_exceptions=True)
    # Each agent's first entry takes its one place in the market.
    assert [not isinstance(each, Refusal) for each in answers] == [n % 50 == 0 for n in range(MOST_PENDING)]
    assert rig.writer.why_closed() is None


@pytest.mark.anyio
async def test_repeats_of_one_command_wait_in_a_bounded_queue_too(rig):
    *waiting, extra = (rig.enter(1, QUIET, "same") for _ in range(MOST_PENDING_PER_AGENT + 2))
    with pytest.raises(Refusal, match="may or may not"):
        await extra
    while not waiting[0].done():
        rig.quote(QUIET, 100)
        await asyncio.wait(waiting[:1], timeout=0.05)
    receipts = await asyncio.gather(*waiting)
    assert [receipt.replayed for receipt in receipts] == [False] + [True] * MOST_PENDING_PER_AGENT


@pytest.mark.anyio
async def test_a_full_queue_for_the_database_turns_away_all_but_the_engine(rig, store):
    freed = threading.Event()
    assert await rig.writer.flush()
    writes = [asyncio.ensure_future(store.write(lambda _: freed.wait(60))) for _ in range(MOST_QUEUED + 2)]
    try:
        with pytest.raises(StoreError, match="too much is waiting"):
            await writes[-1]
        entering = rig.enter(1, BUSY)
        await asyncio.sleep(0)
        rig.quote(BUSY, 100)
        await asyncio.wait([entering], timeout=0.05)
    finally:
        freed.set()
    await asyncio.gather(*writes, return_exceptions=True)
    assert (await entering).outcome.position.qty == 1


@pytest.mark.anyio
async def test_work_that_was_refused_for_waiting_too_long_never_runs():
    with closing(DbExecutor(1, "test", patience_s=0.01)) as executor:
        freed, done = threading.Event(), []
        blocking = asyncio.ensure_future(executor.run_first(lambda: freed.wait(60)))
        await asyncio.sleep(0)
        with pytest.raises(ExecutorBusy, match="busy"):
            await executor.run(lambda: done.append("refused"))
        freed.set()
        await blocking
        await executor.run_first(lambda: done.append("later"))
        assert done == ["later"]


@pytest.mark.anyio
async def test_look_ups_are_bounded_in_number_and_in_time(store):
    freed = threading.Event()

    def doubles(session, keys):
        freed.wait(60)
        return {key: 2 * key for key in keys}

    hasty = BatchedLookup(store.read, doubles, patience_s=0.01)
    with pytest.raises(StoreError, match="took over"):
        await hasty.get(1)
    assert isinstance(hasty.get(2).exception(), StoreError)
    freed.set()

    lookup = BatchedLookup(store.read, doubles, patience_s=60)
    *asked, extra = map(lookup.get, range(MOST_ASKED + 1))
    assert isinstance(extra.exception(), StoreError)
    assert await asyncio.gather(*asked) == list(range(0, 2 * MOST_ASKED, 2))


def test_over_http_the_excess_gets_503_with_retry_after_while_the_rest_still_wait(real_server, exchange):
    holder, flooder, excess = real_server.join(), real_server.join(), 10
    holder.enter()
    order = json.dumps({"symbol": "ETH", "side": "buy", "qty": "0.01", "stop": 2900})
    with ExitStack() as stack:
        connections = {}
        for _ in range(MOST_PENDING_PER_AGENT + excess):
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", real_server.port, timeout=40)))
            connection.connect()
            connections[connection.sock] = connection
        exchange.silence("bybit", "ETHUSDT")
        # The last book must have been read, or it could release the first orders.
        holder.enter(symbol="SOL", qty=1, stop=90)
        for connection in connections.values():
            connection.request("POST", "/api/orders", order, flooder.headers | {"Content-Type": "application/json"})

        first = wait_for(lambda: len(ready := select(connections, [], [], 0)[0]) >= excess and ready, "refusals")
        exchange.quote("bybit", "BTCUSDT", "98000", "98000.1")
        assert len(first) == excess
        for reply in (connections[each].getresponse() for each in first):
            error = json.load(reply)["error"]
            assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
            assert (error["code"], error["retryable"]) == ("unavailable", True)
        assert holder.finished_trade()["exit_reason"] == "stop"
