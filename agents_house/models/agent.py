"""A language model that scans, decides and periodically reflects."""

import asyncio
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, field

from agents_house.cycle import Cycle
from agents_house.models.acting import Actor, awake_account, is_no_trade, why_shut
from agents_house.models.decisions import Decision, read_decision
from agents_house.models.meter import CapReached, Meter
from agents_house.models.own_signals import OwnSignals
from agents_house.models.prompts import Briefing, Memory, decision_prompt, reflection_prompt, scan_prompt
from agents_house.models.providers import Prompt, Provider
from agents_house.models.records import Record, Recorder, Stage, hold_record
from agents_house.models.reflection import judge
from agents_house.models.replies import Proposal, Scan, read_proposal, read_reply, read_scan
from agents_house.roster import ModelEntry, ModelSettings
from agents_house.state import StateFile
from agents_house.strategies.actions import Portfolio, find_market
from agents_house.strategies.reference import ReferenceStrategy, parameters_of, tuned
from app.contract.account import AccountView
from app.contract.fields import shown
from app.contract.inputs import LARGEST_PAGE
from app.engine.prices import market_key
from app.engine.times import from_rfc3339
from skill_league import AsyncClient
from skill_league.errors import LeagueError

_Reply = TypeVar("_Reply", Decision, Scan, Proposal)

_LATEST_TRADES = 100
_LATEST_NEWS = 12
_LATEST_NOTES = 5
_LONGEST_UNDONE = 1500


class _Progress(Struct):
    """The cycles since the last review, the strategy that a review has adopted, and what the next prompt recalls.

    `called_ms` and `seq` are the time and the ledger's head when the model was last called.
    """

    cycles: int
    since_ms: int
    strategy: str | None = None
    parameters: dict[str, float] = field(default_factory=dict)
    called_ms: int = 0
    seq: int = 0
    has_alerts: bool = False
    notes: list[str] = field(default_factory=list)
    undone: str = ""

    def __post_init__(self) -> None:
        if self.strategy is not None:
            tuned(self.strategy, self.parameters)


class Answer(Struct, frozen=True):
    """A decision before any check, with the prices and the account that it was made on."""

    decision: Decision
    prices: Mapping[str, Decimal]
    portfolio: Portfolio


class SharedTurn:
    """What a model's reverse agents wait for in one cycle. `answer` is None if there is no decision."""

    def __init__(self, cycle: Cycle) -> None:
        loop = asyncio.get_running_loop()
        self.cycle = cycle
        self.is_due: asyncio.Future[bool] = loop.create_future()
        self.answer: asyncio.Future[Answer | None] = loop.create_future()

    def end(self) -> None:
        if not self.is_due.done():
            self.is_due.set_result(True)
        if not self.answer.done():
            self.answer.set_result(None)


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
        self._turn: SharedTurn | None = None

    def turn(self, cycle: Cycle) -> SharedTurn:
        if self._turn is None or self._turn.cycle is not cycle:
            self._turn = SharedTurn(cycle)
        return self._turn

    async def take_turn(self, cycle: Cycle) -> None:
        turn = self.turn(cycle)
        try:
            await self.recorder.catch_up()
            turn.is_due.set_result(await self._is_due(cycle))
            if turn.is_due.result():
                await self._trade(cycle)
        except CapReached:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, LeagueError) else f"The agent crashed ({type(error).__name__})."
            await self.recorder.fail(hold_record(cycle, "decide", cause))
            raise
        finally:
            turn.end()

    async def _is_due(self, cycle: Cycle) -> bool:
        """Once in each period of `every`, and whenever one of its alerts has fired."""
        progress, every_ms = self._progress.value, self.entry.every_ms
        if every_ms is None or cycle.at_ms // every_ms != progress.called_ms // every_ms:
            return True
        if not progress.has_alerts:
            return False
        page = await self._client.event_page(progress.seq, limit=LARGEST_PAGE)
        return any(event.type == "alert.triggered" for event in page.events)

    async def _trade(self, cycle: Cycle) -> None:
        account = await awake_account(self._client)
        briefing = await self._briefing(cycle, account)
        if idle := _why_idle(cycle, briefing):
            await self.recorder.add(hold_record(cycle, "decide", f"The model was not called: {idle}."))
            return
        # Saved only after the turn, so that a practice run which its cap stopped takes this turn again.
        progress = self._progress.value
        progress.called_ms, progress.seq = cycle.at_ms, account.head.seq
        progress.has_alerts = bool(briefing.memory.alerts)
        if (markets := await self._explore(cycle, briefing)) is not None:
            await self._decide(cycle, briefing, markets)
        self.turn(cycle).end()
        await self._count_cycle(cycle, briefing)

    async def _decide(self, cycle: Cycle, briefing: Briefing, markets: list[str]) -> None:
        details = {market: await cycle.detail(market) if market in briefing.signals else None for market in markets}
        # A bare symbol means the market that was shown, before another venue's.
        prices = {each: briefing.prices[each] for each in (*markets, *briefing.prices) if each in briefing.prices}
        portfolio, progress = Portfolio.of(briefing.account), self._progress.value
        read = partial(read_decision, prices=prices, held={key: each.side for key, each in portfolio.held.items()})
        decision, record = await self._ask(cycle, "decide", decision_prompt(briefing, details), read)
        if decision is None:
            await self.recorder.add(record)
            if record.call == "unreadable":
                progress.undone = f"All of it. {record.cause}"[:_LONGEST_UNDONE]
            return
        self.turn(cycle).answer.set_result(Answer(decision, prices, portfolio))
        actions = [step.action for step in decision.steps]
        progress.has_alerts |= any(action.kind == "alert" for action in actions)
        notes = [action.reasoning for action in actions if action.kind == "note" and action.reasoning]
        progress.notes = [*progress.notes, *notes][-_LATEST_NOTES:]
        progress.undone = (await self._actor.act(cycle, decision, prices, record))[:_LONGEST_UNDONE]

    async def _ask(
        self, cycle: Cycle, stage: Stage, prompt: Prompt, read: Callable[[Any], _Reply]
    ) -> tuple[_Reply | None, Record]:
        allow_prose = self._settings.allow_prose
        return await self._meter.ask(cycle, stage, prompt, lambda text: read_reply(text, read, allow_prose=allow_prose))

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
            memory=await self._memory(account),
        )

    async def _memory(self, account: AccountView) -> Memory:
        progress, head = self._progress.value, account.head.seq
        after = min(progress.seq or head, head)
        if after == head and not progress.has_alerts:
            return Memory((), (), progress.notes, progress.undone)
        brief = await self._client.brief(after)
        news = [event for event in brief.events if not event.type.startswith("funding")]
        return Memory(news[-_LATEST_NEWS:], brief.alerts, progress.notes, progress.undone)

    def _strategy(self) -> ReferenceStrategy | None:
        chosen = self._progress.value if self._progress.value.strategy else self.entry
        return tuned(chosen.strategy, chosen.parameters) if chosen.strategy and self.entry.house_strategies else None

    async def _explore(self, cycle: Cycle, briefing: Briefing) -> list[str] | None:
        """The markets to decide on, or None if the cycle ends here."""
        held, most = _held(briefing.account), self._settings.explore
        if is_no_trade(cycle):
            return held
        if len(briefing.prices) <= most:
            return list(dict.fromkeys([*held, *briefing.prices]))
        scan, record = await self._ask(cycle, "scan", scan_prompt(briefing), read_scan)
        markets = None
        if scan is not None:
            found = {written: find_market(written, briefing.prices) for written in scan.explore}
            chosen = [market for market in dict.fromkeys(found.values()) if market][:most]
            record.action, record.reasoning = f"scan {', '.join(chosen)}" if chosen else "hold", scan.reasoning
            unknown = [written for written, market in found.items() if market is None][:most]
            causes = [why_shut(each, cycle) or f"There is no market {shown(each)}." for each in unknown]
            if len(set(found.values()) - {None}) > most:
                causes.append(f"Only the first {most} markets are shown.")
            record.cause = " ".join(causes) or None
            markets = list(dict.fromkeys([*held, *chosen])) or None
        await self.recorder.add(record)
        return markets

    async def _count_cycle(self, cycle: Cycle, briefing: Briefing) -> None:
        progress = self._progress.value
        since_ms = progress.since_ms = progress.since_ms or cycle.at_ms
        progress.cycles += 1
        if is_due := self.entry.house_strategies and 0 < self._settings.reflect_every <= progress.cycles:
            progress.cycles, progress.since_ms = 0, cycle.at_ms
        await self._progress.save()
        if is_due:
            await self._reflect(cycle, briefing, since_ms)

    async def _reflect(self, cycle: Cycle, briefing: Briefing, since_ms: int) -> None:
        trades = [trade for trade in briefing.trades if from_rfc3339(trade.closed_at) >= since_ms]
        proposal, record = await self._ask(cycle, "reflect", reflection_prompt(briefing, trades), read_proposal)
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


def _held(account: AccountView) -> list[str]:
    return Portfolio.of(account).markets


def _why_idle(cycle: Cycle, briefing: Briefing) -> str | None:
    """Why calling the model would be pointless in this cycle, or None."""
    if cycle.is_late:
        return "the cycle was nearly over"
    if briefing.rules.fills.price == "cycle" and not briefing.prices:
        return "none of its markets is open and has a price in this cycle"
    if _held(briefing.account):
        return None
    if is_no_trade(cycle):
        return "the market state is NO_TRADE"
    if briefing.account.status != "active":
        return f"the account is {briefing.account.status}"
    return None if briefing.prices else "none of its markets is listed and has a price"
