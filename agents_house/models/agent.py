"""A language model that scans, decides and periodically reflects, and the agent that reverses its trades."""

import asyncio
from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, field

from agents_house.cycle import Cycle
from agents_house.models.acting import Actor, awake_account, is_no_trade, why_shut
from agents_house.models.meter import CapReached, Meter
from agents_house.models.own_signals import OwnSignals
from agents_house.models.prompts import Briefing, decision_prompt, reflection_prompt, scan_prompt
from agents_house.models.providers import Provider
from agents_house.models.records import Record, Recorder, Stage
from agents_house.models.reflection import judge
from agents_house.models.replies import Decision, Step, json_in, read_decision, read_proposal, read_scan
from agents_house.roster import ModelEntry, ModelSettings
from agents_house.state import StateFile
from agents_house.strategies.actions import find_market, reverse
from agents_house.strategies.reference import ReferenceStrategy, parameters_of, tuned
from app.contract.account import AccountView
from app.contract.fields import shown
from app.engine.prices import market_key
from app.engine.times import from_rfc3339
from skill_league import AsyncClient
from skill_league.errors import LeagueError

_T = TypeVar("_T")

_LATEST_TRADES = 100


class _Progress(Struct):
    """The cycles since the last review, and the strategy that a review has adopted."""

    cycles: int
    since_ms: int
    strategy: str | None = None
    parameters: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.strategy is not None:
            tuned(self.strategy, self.parameters)


class _Answer(Struct, frozen=True):
    decision: Decision
    prices: Mapping[str, Decimal]


class ModelAgent:
    def __init__(
        self,
        entry: ModelEntry,
        settings: ModelSettings,
        client: AsyncClient,
        provider: Provider,
        folder: Path,
        spending_folder: Path | None = None,
    ) -> None:
        self.entry = entry
        self._settings, self._client = settings, client
        self.recorder = Recorder(entry.name, client, folder)
        self._meter = Meter(
            entry, provider, self.recorder, spending_folder or folder, is_practice=bool(spending_folder)
        )
        self._actor = Actor(client, self.recorder, entry.guardrails)
        self._own_signals = OwnSignals(entry.interval, entry.indicators)
        self._progress = StateFile(folder / "progress.json", _Progress, _Progress(0, 0))
        self._answer: tuple[Cycle, asyncio.Future[_Answer | None]] | None = None

    def answer(self, cycle: Cycle) -> "asyncio.Future[_Answer | None]":
        """This cycle's decision before any check, or None if there is none."""
        if self._answer is None or self._answer[0] is not cycle:
            self._answer = cycle, asyncio.get_running_loop().create_future()
        return self._answer[1]

    async def take_turn(self, cycle: Cycle) -> None:
        try:
            await self.recorder.catch_up()
            await self._trade(cycle)
        except CapReached:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, LeagueError) else f"The agent crashed ({type(error).__name__})."
            await self.recorder.fail(_hold(cycle, "decide", cause))
            raise
        finally:
            if not self.answer(cycle).done():
                self.answer(cycle).set_result(None)

    async def _trade(self, cycle: Cycle) -> None:
        account = await awake_account(self._client)
        briefing = await self._briefing(cycle, account)
        if idle := _why_idle(cycle, briefing):
            await self.recorder.add(_hold(cycle, "decide", f"The model was not called: {idle}."))
            return
        if (markets := await self._explore(cycle, briefing)) is not None:
            details = {market: await cycle.detail(market) if market in briefing.signals else None for market in markets}
            decision, record = await self._meter.ask(
                cycle, "decide", decision_prompt(briefing, details), self._reader(read_decision)
            )
            # A bare symbol means the market that was shown, before another venue's.
            prices = {each: briefing.prices[each] for each in (*markets, *briefing.prices) if each in briefing.prices}
            if decision is None:
                await self.recorder.add(record)
            else:
                self.answer(cycle).set_result(_Answer(decision, prices))
                await self._actor.act(cycle, decision, prices, record)
        await self._count_cycle(cycle, briefing)

    async def _briefing(self, cycle: Cycle, account: AccountView) -> Briefing:
        entry, snapshot, mids = self.entry, cycle.snapshot, await cycle.prices()
        cards = {market_key(card.venue, card.symbol): card.signals for card in snapshot.scorecards}
        wanted = [find_market(market, mids) for market in entry.markets] if entry.markets else mids
        markets = [market for market in dict.fromkeys([*wanted, *_held(account)]) if market and market in cards]
        if (entry.interval, entry.indicators) == (snapshot.interval, snapshot.periods):
            signals = {market: cards[market] for market in markets}
        else:
            signals = await self._own_signals.of(cycle, markets)
        listed = (await cycle.listing()).markets
        return Briefing(
            entry=entry,
            settings=self._settings,
            rules=cycle.rules,
            snapshot=snapshot,
            signals=signals,
            prices={market: mids[market] for market in markets if market in mids},
            closed={each.venue: each.closed_until for each in listed if each.closed_until},
            account=account,
            trades=(await self._client.trades(_LATEST_TRADES)).trades,
            strategy=self._strategy(),
        )

    def _reader(self, read: Callable[[Any], _T]) -> Callable[[str], _T]:
        return lambda text: read(json_in(text, allow_prose=self._settings.allow_prose))

    def _strategy(self) -> ReferenceStrategy | None:
        chosen = self._progress.value if self._progress.value.strategy else self.entry
        return None if chosen.strategy is None else tuned(chosen.strategy, chosen.parameters)

    async def _explore(self, cycle: Cycle, briefing: Briefing) -> list[str] | None:
        """The markets to decide on, or None if the cycle ends here."""
        held, most = _held(briefing.account), self._settings.explore
        if is_no_trade(cycle):
            return held
        if len(briefing.prices) <= most:
            return list(dict.fromkeys([*held, *briefing.prices]))
        scan, record = await self._meter.ask(cycle, "scan", scan_prompt(briefing), self._reader(read_scan))
        markets = None
        if scan is not None:
            found = {written: find_market(written, briefing.prices) for written in scan.explore}
            chosen = [market for market in dict.fromkeys(found.values()) if market][:most]
            record.action, record.reasoning = f"scan {', '.join(chosen)}" if chosen else "hold", scan.reasoning
            unknown = [written for written, market in found.items() if market is None][:most]
            causes = (why_shut(each, cycle) or f"There is no market {shown(each)}." for each in unknown)
            record.cause = " ".join(causes) or None
            markets = list(dict.fromkeys([*held, *chosen])) or None
        await self.recorder.add(record)
        return markets

    async def _count_cycle(self, cycle: Cycle, briefing: Briefing) -> None:
        if not self.answer(cycle).done():
            self.answer(cycle).set_result(None)
        progress = self._progress.value
        since_ms = progress.since_ms = progress.since_ms or cycle.at_ms
        progress.cycles += 1
        if is_due := 0 < self._settings.reflect_every <= progress.cycles:
            progress.cycles, progress.since_ms = 0, cycle.at_ms
        await self._progress.save()
        if is_due:
            await self._reflect(cycle, briefing, since_ms)

    async def _reflect(self, cycle: Cycle, briefing: Briefing, since_ms: int) -> None:
        trades = [trade for trade in briefing.trades if from_rfc3339(trade.closed_at) >= since_ms]
        proposal, record = await self._meter.ask(
            cycle, "reflect", reflection_prompt(briefing, trades), self._reader(read_proposal)
        )
        record.action = "reflect: no proposal"
        if proposal is not None:
            strategy, parameters = proposal.strategy, parameters_of(proposal.strategy)
            seen_ms = min([since_ms, *(from_rfc3339(trade.opened_at) for trade in trades)])
            record.cause = "The backtest was cut short."
            verdict = await judge(cycle, list(briefing.signals), briefing.strategy, strategy, seen_ms)
            if verdict.adopted:
                self._progress.value.strategy, self._progress.value.parameters = strategy.name, parameters
                await self._progress.save()
            record.action = f"reflect: {'adopted' if verdict.adopted else 'rejected'} {strategy.name}"
            record.reasoning = f"Proposed {parameters}. {verdict.why} {proposal.reasoning or ''}".strip()
            record.strategy, record.cause = strategy.name, None
        await self.recorder.add(record)


class ReverseAgent:
    """Takes the other side of each entry order in another agent's reply, and calls no model itself."""

    def __init__(self, name: str, original: ModelAgent, client: AsyncClient, folder: Path) -> None:
        self._original, self._client = original, client
        self.recorder = Recorder(name, client, folder)
        self._actor = Actor(client, self.recorder, original.entry.guardrails)

    async def take_turn(self, cycle: Cycle) -> None:
        await self.recorder.catch_up()
        await awake_account(self._client)
        record = _hold(cycle, "reverse", f"{self._original.entry.name} made no decision to reverse.")
        await self.recorder.begin(record)
        if (answer := await asyncio.shield(self._original.answer(cycle))) is None:
            await self.recorder.add(record)
            return
        steps, prices = answer.decision.steps, answer.prices
        other_side = {"long": "short", "short": "long"}
        reversed_steps = [
            Step(action, step.presumes and other_side[step.presumes])
            for step, action in zip(steps, reverse([step.action for step in steps], prices), strict=True)
        ]
        why = f"The reverse of {self._original.entry.name}, which says: {answer.decision.reasoning or ''}".strip()
        await self._actor.act(cycle, Decision(reversed_steps, why), prices, record)


def _held(account: AccountView) -> list[str]:
    return [market_key(position.venue, position.symbol) for position in account.positions]


def _why_idle(cycle: Cycle, briefing: Briefing) -> str | None:
    """Why calling the model would be pointless in this cycle, or None."""
    if cycle.is_late:
        return "the cycle was nearly over"
    if briefing.rules.fills.price == "cycle" and not briefing.prices:
        return "none of its markets is open and has a price in this cycle"
    if briefing.account.positions:
        return None
    if is_no_trade(cycle):
        return "the market state is NO_TRADE"
    if briefing.account.status != "active":
        return f"the account is {briefing.account.status}"
    return None if briefing.prices else "none of its markets is listed and has a price"


def _hold(cycle: Cycle, stage: Stage, cause: str) -> Record:
    return Record(at=cycle.snapshot.at, snapshot_id=cycle.snapshot.id, stage=stage, cause=cause)
