"""A league's practice runs: starting one, admitting a call to one, and the few that this process has in memory."""

import asyncio
import secrets

from app.access.blocks import Blocks
from app.access.call import Call
from app.access.counters import Rate
from app.access.gate import Gate, OverLimit, set_limit_headers
from app.access.keys import RUN_KEY_PREFIX, new_run_key, new_run_token, secret_hash
from app.access.pacing import LONGEST_WAIT_S
from app.concurrency import loop_time, wait_at_most
from app.contract.practice import StartPractice
from app.engine.codec import encode
from app.engine.refusal import Code, Refusal
from app.moderation.text_filter import blank_secrets
from app.practice.bar_cache import BarCache
from app.practice.choosing import choose_episode
from app.practice.database import no_such_run
from app.practice.markets import Moment
from app.practice.pacing import RunPacer
from app.practice.prices import EpisodePrices
from app.practice.run import Run, first_image, setup_of
from app.practice.services import check_room
from app.runtime.league import League
from app.runtime.tasks import repeat
from app.store.db.batched_lookup import BatchedLookup
from app.store.queries.blocks import agent_subject
from app.store.queries.practice import Expiry, RunHead, RunKey, add_run, delete_expired_runs, find_runs
from app.store.tables.practice import RunRow

PATH = "/practice"

# A run leaves this process's memory when it has been idle for this long, or to keep within these figures.
_IDLE_S = 60
_MOST_IN_MEMORY = 64
_MOST_BYTES_IN_MEMORY = 256 * 2**20
_SWEEP_S = 5
_EXPIRE_EVERY_S = 60


def names_a_run(call: Call) -> bool:
    return bool(call.run_token or call.run_id or (call.key and call.key.startswith(RUN_KEY_PREFIX)))


def run_url(base_url: str, token: str) -> str:
    return f"{base_url}{PATH}/{token}"


def expiry_now(live: League) -> Expiry:
    return Expiry.at(live.clock.now_ms(), live.settings.practice_idle_days)


class Runs:
    def __init__(self, live: League) -> None:
        rate = live.settings.practice_rate
        self._live = live
        self._settings = live.settings.model_copy(update={"key_rate": rate, "address_rate": rate, "redis_url": None})
        # It protects the processor, so each process counts its own.
        self._rate = Rate("practice", rate, None)
        self._pacer = live.singleton(RunPacer)
        self._bars = BarCache(live.database)
        self._heads: BatchedLookup[RunKey, RunHead] = BatchedLookup(live.database.read_raw, find_runs)
        self._in_memory: dict[str, Run] = {}
        self._starting = asyncio.Lock()

    def check_is_on(self) -> None:
        if not self._live.settings.practice:
            raise Refusal(Code.PRACTICE_OFF, "The operator of this league has turned practice off.")

    async def start(self, agent_call: Call, given: StartPractice) -> tuple[RunRow, str]:
        """Returns the run and its key."""
        self.check_is_on()
        live, key, most_open = self._live, new_run_key(), self._live.settings.practice_open_runs
        await check_room(live, agent_call.agent.id, is_house=agent_call.agent.house)
        async with self._starting:
            await self._pacer.turn(LONGEST_WAIT_S)
            episode = await live.database.read(choose_episode, live.rules, given, live.clock.now_ms())
            setup = setup_of(episode, live.rules, agent_call.agent)
            moment = Moment(episode.start_ms, False, await EpisodePrices(episode, self._bars).spots(episode.start_ms))
            image = await asyncio.to_thread(first_image, setup, secret_hash(key), moment)
        row = RunRow(
            id=f"run_{secrets.token_hex(8)}",
            agent_id=agent_call.agent.id,
            token=new_run_token(),
            key_hash=secret_hash(key),
            label=given.label and blank_secrets(given.label),
            setup=encode(setup).decode(),
            history_ms=episode.real_start_ms,
            started_ms=live.clock.now_ms(),
            changed_ms=live.clock.now_ms(),
            version=0,
            now_ms=episode.start_ms,
            has_ended=False,
        )
        if not await live.database.write(add_run, row, image, most_open, expiry_now(live)):
            raise Refusal(
                Code.PRACTICE_LIMIT,
                f"You have {most_open} open practice runs, which is the most.",
                hint="Finish one, discard one with DELETE /api/practice/{id}, or wait until one expires.",
            )
        return row, key

    async def enter(self, call: Call) -> Run:
        """Moves a call that `names_a_run` into it, up to date. Its caller is then the run's agent, or None."""
        self.check_is_on()
        head = await self._head(call)
        url = run_url(call.base_url, head.token)
        if not (call.run_token or call.run_id or call.interface == "mcp"):
            message = "That is the key of a practice run, which has an address of its own."
            raise Refusal(Code.UNAUTHORIZED, message, hint=f"Send this to {url}/api/..., or use your agent's own key.")
        await self._admit(call, head)
        run = self._in_memory.get(head.token) or self._load(head)
        await run.database.reach(head.version)
        await self._pacer.turn(LONGEST_WAIT_S)
        is_player = bool(call.run_id and not call.run_token) or secret_hash(call.key or "") == head.key_hash
        call.league, call.base_url, call.caller = run.league, url, run.agent if is_player else None
        return run

    async def _head(self, call: Call) -> RunHead:
        key: RunKey = ("key_hash", secret_hash(call.key or ""))
        if call.run_token or call.run_id:
            key = ("token", call.run_token) if call.run_token else ("id", call.run_id or "")
        head = await self._heads.get(key) if key[1].isascii() and key[1].isprintable() else None
        is_anothers = head and key[0] == "id" and (call.caller is None or call.caller.id != head.agent_id)
        if head is None or is_anothers or expiry_now(self._live).covers(head):
            await self._live.singleton(Gate).check(call, "ordinary")
            raise no_such_run(self._live)
        return head

    async def _admit(self, call: Call, head: RunHead) -> None:
        """The operator's blocks apply in a run. Its calls count against no limit of the live league."""
        blocks = self._live.singleton(Blocks)
        if not blocks.is_loaded:
            await blocks.refresh()
        blocks.check(agent_subject(head.agent_id), automatic=False)
        blocks.check(self._live.singleton(Gate).address_subject(call), automatic=False)
        usage = await self._rate.hit(head.id)
        set_limit_headers(call, usage)
        if usage.remaining < 0:
            rule = f"A practice run may make {self._rate.limit} calls in {self._rate.length_s} s"
            raise OverLimit(head.id, usage, rule, "Advance further in one call, or use until_event.")

    def _load(self, head: RunHead) -> Run:
        self.sweep(room_for=1)
        run = self._in_memory[head.token] = Run(self._live, self._settings, self._bars, head)
        return run

    def sweep(self, room_for: int = 0) -> None:
        """Keeps the most recently used. A call that is still in one of the others goes on, as in another process."""
        count, size_bytes = room_for, 0
        for run in sorted(self._in_memory.values(), key=lambda run: -run.database.used_s):
            is_held = run.database.is_held()
            count, size_bytes = count + 1, size_bytes + (0 if is_held else run.database.size_bytes())
            is_idle = loop_time() - run.database.used_s > _IDLE_S and not is_held
            if is_idle or count > _MOST_IN_MEMORY or size_bytes > _MOST_BYTES_IN_MEMORY or self._live.closing.is_set():
                self._in_memory.pop(run.head.token).close()


async def free_idle_runs(league: League) -> None:
    """As the league closes it also ends the runs' long polls and sockets."""
    while not league.closing.is_set():
        await wait_at_most(_SWEEP_S, league.closing.wait())
        league.singleton(Runs).sweep()


async def expire_runs(league: League) -> None:
    await repeat(
        "Deleting expired runs", _EXPIRE_EVERY_S, lambda: league.database.write(delete_expired_runs, expiry_now(league))
    )
