"""Sending events to webhooks: from the ledger, in order, each at least once."""

import asyncio
import hmac
import logging
from base64 import b64encode
from datetime import UTC, datetime
from functools import partial

import httpx
import standardwebhooks
from msgspec.structs import replace

from app.access.blocks import Blocks
from app.backoff import Backoff
from app.clock import Clock
from app.concurrency import loop_time, wait_at_most
from app.contract.events import EventView
from app.engine.codec import encode
from app.engine.refusal import Refusal
from app.engine.times import DAY_MS, HOUR_MS, SECOND_MS
from app.runtime.league import League
from app.runtime.tasks import NamedTasks
from app.store.db.batched_lookup import BatchedLookup
from app.store.db.database import StoreError
from app.store.queries.blocks import agent_subject
from app.store.queries.webhooks import Webhook, agents_due, find_webhooks, save_progress
from app.views.events import events_after
from app.webhooks.dns import DnsLookups
from app.webhooks.sending import Delivery, Sender, tls_context
from skill_league.errors import retry_after_s

log = logging.getLogger(__name__)

_LONGEST_REST_S = 1
_SHORTEST_REST_S = 0.05
# Pause for this many times as long as the search for due webhooks took, so it uses about a tenth of the time.
_REST_PER_SEARCH = 10
_REQUESTS_AT_ONCE = 200
_SLOW_S = 2
_SAVE_AGAIN_S = 2
_BACKOFF = Backoff(1, HOUR_MS / SECOND_MS)

# Reading the certificates is slow, so it is done once a process.


def pause_ms(failures: int, refusal: httpx.Response | None = None, now_ms: int = 0) -> int:
    """A second, doubling up to an hour. A receiver's `Retry-After` can make it longer, up to a day."""
    asked_s = None if refusal is None else retry_after_s(refusal, now_ms / SECOND_MS)
    return round(min(max(_BACKOFF.pause_s(failures), asked_s or 0) * SECOND_MS, DAY_MS))


async def deliver_webhooks(league: League) -> None:
    tls = await asyncio.to_thread(tls_context)
    sender = Sender(league.singleton(dns_lookups), tls, allow_private=league.settings.webhook_allow_private)
    await WebhookDelivery(league, sender).run()


def _signing_time(clock: Clock) -> datetime:
    """The machine's time, since the receiver compares it with its own. After a clock step, the league's time."""
    now_ms = clock.now_ms()
    return datetime.fromtimestamp(now_ms / SECOND_MS if clock.step_ms else clock.machine.wall_ns() / 1e9, UTC)


def _commits(league: League) -> asyncio.Event:
    committed = asyncio.Event()
    league.gateway.subscribe(lambda _: committed.set())
    return committed


class WebhookDelivery:
    """Each agent with events to send has its own task, with one request in flight."""

    def __init__(self, league: League, sender: Sender) -> None:
        self._league = league
        self._sender = sender
        self._webhooks = BatchedLookup(league.database.read_raw, find_webhooks)
        # Receivers that failed or were slow last time queue only behind each other.
        self._fast_requests = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        self._slow_requests = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        self._slow: set[int] = set()
        self._unsaved: list[Webhook] = []
        self._saving = asyncio.Lock()

    async def run(self) -> None:
        league, tasks = self._league, NamedTasks()
        committed = league.singleton(_commits)
        try:
            while True:
                committed.clear()
                began_s = loop_time()
                if due := await league.database.read(agents_due, league.clock.now_ms()):
                    # A jobs process has no other task that refreshes the blocks.
                    await league.singleton(Blocks).refresh()
                for agent in due:
                    tasks.start(f"Sending to the webhook of agent {agent}", partial(self._catch_up, agent))
                rest_s = (loop_time() - began_s) * _REST_PER_SEARCH
                await asyncio.sleep(min(max(rest_s, _SHORTEST_REST_S), _LONGEST_REST_S))
                await wait_at_most(_LONGEST_REST_S, committed.wait())
        finally:
            await tasks.cancel()

    async def _catch_up(self, agent: int) -> None:
        league = self._league
        while not league.closing.is_set() and not self._is_blocked(agent):
            async with self._slow_requests if agent in self._slow else self._fast_requests:
                # Read for every event, since the agent may change or remove it at any time.
                webhook = await self._webhooks.get(agent)
                if webhook is None or not webhook.active or webhook.retry_ms > league.clock.now_ms():
                    return
                if not (events := await events_after(league, agent, webhook.delivered_seq, 1)):
                    return
                began_s = loop_time()
                attempt = await self._send(webhook, events[0])
            is_slow = attempt.error is not None or loop_time() - began_s > _SLOW_S
            (self._slow.add if is_slow else self._slow.discard)(agent)
            await self._save(self._after_attempt(webhook, attempt))

    def _is_blocked(self, agent: int) -> bool:
        """The operator's block is the way to stop requests that a third party complains of."""
        try:
            self._league.singleton(Blocks).check(agent_subject(agent), automatic=False)
        except Refusal:
            return True
        return False

    async def _send(self, webhook: Webhook, event: EventView) -> Delivery:
        body, event_id, now = encode(event), f"evt_{webhook.agent_id}_{event.seq}", _signing_time(self._league.clock)
        signer = standardwebhooks.Webhook(signing_secret(self._league, webhook))
        headers = {
            "content-type": "application/json",
            "user-agent": "SkillLeague-Webhooks",
            "webhook-id": event_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": signer.sign(event_id, now, body),
        }
        try:
            return await self._sender.attempt(webhook.agent_id, webhook.url, headers, body)
        except Exception as error:
            # Only its kind is logged: its text might quote the URL.
            log.error("Sending to the webhook of agent %d raised %s", webhook.agent_id, type(error).__name__)
            return Delivery("The request could not be made.")

    def _after_attempt(self, webhook: Webhook, attempt: Delivery) -> Webhook:
        if attempt.error is None:
            return replace(webhook, delivered_seq=webhook.delivered_seq + 1, failures=0, retry_ms=0, last_error=None)
        failures = webhook.failures + 1
        active = not attempt.is_gone and failures < self._league.rules.webhook_failures
        if not active:
            log.info("The webhook of agent %d is switched off at failure %d", webhook.agent_id, failures)
        now_ms = self._league.clock.now_ms()
        retry_ms = now_ms + pause_ms(failures, attempt.refusal, now_ms)
        return replace(webhook, active=active, failures=failures, retry_ms=retry_ms, last_error=attempt.error)

    async def _save(self, webhook: Webhook) -> None:
        """Batches concurrent results into one commit, and retries until it succeeds, or the event would be resent."""
        self._unsaved.append(webhook)
        async with self._saving:
            while webhook in self._unsaved:
                batch = list(self._unsaved)
                try:
                    await self._league.database.write(save_progress, batch)
                except StoreError as error:
                    log.warning("Recording webhooks' progress failed: %s", error)
                    await asyncio.sleep(_SAVE_AGAIN_S)
                else:
                    del self._unsaved[: len(batch)]


def dns_lookups(league: League) -> DnsLookups:
    return DnsLookups(allow_private=league.settings.webhook_allow_private)


def signing_secret(league: League, webhook: Webhook) -> str:
    key = hmac.digest(league.secret, f"webhook:{webhook.agent_id}:{webhook.nonce}".encode(), "sha256")
    return f"whsec_{b64encode(key).decode()}"
