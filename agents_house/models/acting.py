"""Turns a model's decision into orders: vets it, records it, sends it, and records any refusals."""

from collections.abc import Mapping
from decimal import Decimal

from msgspec.structs import replace

from agents_house.cycle import Cycle
from agents_house.models.action_reader import Step
from agents_house.models.decisions import Decision
from agents_house.models.records import Record, Recorder
from agents_house.strategies.actions import Action, Portfolio, cycle_prices, find_market
from agents_house.strategies.execution import carry_out
from agents_house.strategies.splitting import share_closed
from agents_house.strategies.vetting import Guardrails, Rejection, vet
from app.contract.account import AccountView
from app.engine.money import plain
from app.engine.prices import market_key
from skill_league import AsyncClient

_AT_A_PRICE = ("open_long", "open_short", "add", "close")


async def awake_account(client: AsyncClient) -> AccountView:
    account = await client.account()
    return await client.resume() if account.status == "frozen" else account


def is_no_trade(cycle: Cycle) -> bool:
    return cycle.snapshot.market_state.state == "NO_TRADE"


def why_shut(written: str, cycle: Cycle) -> str | None:
    """Why a market in a contest's snapshot cannot be traded, or None."""
    shut = (market_key(card.venue, card.symbol) for card in cycle.snapshot.scorecards if card.tradable is False)
    if (market := find_market(written, shut)) is None:
        return None
    why = "is only shown for context" if cycle.rules.is_context(market) else "is closed or has no price"
    return f"{market} {why} in this cycle."


class Actor:
    def __init__(self, client: AsyncClient, recorder: Recorder, guardrails: Guardrails) -> None:
        self._client, self._recorder, self._guardrails = client, recorder, guardrails

    async def act(self, cycle: Cycle, decision: Decision, prices: Mapping[str, Decimal], record: Record) -> str:
        """Completes and adds the record, and then sends the orders that passed. Returns what was not done, and why."""
        record.cause = "The decision was not acted on, because its turn was cut short."
        # A stop may have closed a position while the model was thinking.
        portfolio = Portfolio.of(await self._client.account(), cycle_prices(cycle.snapshot))
        actions, rejected = [], []
        for step in [each for given in decision.steps for each in _as_meant(given, portfolio, prices)]:
            action = step.action
            if (cause := _why_barred(step, portfolio, prices, cycle)) is not None:
                rejected.append(Rejection(action, cause))
            else:
                actions.append(replace(action, reasoning=action.reasoning or decision.reasoning))
        vetted = vet(actions, portfolio, prices, self._guardrails)
        orders = [action for action in vetted.accepted if action.kind != "hold"]
        reasons = dict.fromkeys([decision.reasoning, *(step.action.reasoning for step in decision.steps)])
        record.action = ", ".join(map(_named, orders)) or "hold"
        record.reasoning = " ".join(reason for reason in reasons if reason) or None
        record.cause = " ".join([*decision.causes, *map(_explained, rejected + vetted.rejected)]) or None
        if first := next(iter(orders or vetted.accepted), None):
            record.confidence = first.confidence if 0 < first.confidence <= 1 else None
            record.strategy = first.strategy if orders else None
        decision_id, seen = await self._recorder.add(record), cycle.snapshot.id
        attempts = await carry_out(
            self._client, orders, portfolio, decision_id=decision_id, cycle_id=seen, snapshot_id=seen
        )
        if failures := " ".join(f"{_named(each.action)}: {each.remark}" for each in attempts if each.remark):
            outcome = "refused" if any(each.error for each in attempts) else "notice"
            await self._recorder.add(
                Record(at=record.at, snapshot_id=record.snapshot_id, stage="orders", action=outcome, cause=failures)
            )
        return f"{record.cause or ''} {failures}".strip()


def _as_meant(step: Step, portfolio: Portfolio, prices: Mapping[str, Decimal]) -> list[Step]:
    action = step.action
    if action.kind == "close_all" and step.presumes:
        markets = [market for market, held in portfolio.held.items() if held.side == step.presumes]
        return [replace(step, action=replace(action, kind="close", market=each)) for each in markets] or [step]
    if _is_more_than_a_part(step, portfolio, prices) and action.size and action.size < 1:
        # As a share of equity its size would close everything, so it is a share of the position.
        return [replace(step, action=replace(action, size=None, fraction=action.size))]
    return [step]


def _is_more_than_a_part(step: Step, portfolio: Portfolio, prices: Mapping[str, Decimal]) -> bool:
    """Whether a partial close would close everything, though it names neither 100% nor the quantity held."""
    action, held = step.action, portfolio.held.get(step.action.market)
    if not (step.is_partial and held and action.fraction is None and action.qty != held.qty):
        return False
    return share_closed(action, held, portfolio, prices.get(action.market)) == 1


def _why_barred(step: Step, portfolio: Portfolio, prices: Mapping[str, Decimal], cycle: Cycle) -> str | None:
    """Why the step is rejected before vetting, or None."""
    if is_no_trade(cycle) and (step.action.opens or step.action.kind == "add"):
        return "The market state is NO_TRADE."
    has_no_price = step.action.kind in _AT_A_PRICE and find_market(step.action.market, prices) is None
    if has_no_price and (cause := why_shut(step.action.market, cycle)):
        return cause
    if step.action.kind == "close_all" and step.presumes:
        return f"There is no {step.presumes} position."
    if _is_more_than_a_part(step, portfolio, prices):
        return "It is a partial close, and its amount is more than the position. Give a fraction, such as 0.5."
    market = find_market(step.action.market, portfolio.held)
    if market is not None and step.presumes not in (None, side := portfolio.held[market].side):
        return f"Its words are for a {step.presumes} position, and this one is {side}."
    return None


def _explained(rejection: Rejection) -> str:
    return f"{'Not used in' if rejection.is_partial else 'Rejected'} {_named(rejection.action)}: {rejection.cause}"


def _named(action: Action) -> str:
    name = f"{action.kind.replace('_', ' ')} {action.market or action.order_id or ''}".strip()
    if action.kind == "close" and action.terms:
        return f"{name} in part"
    return name if action.price is None else f"{name} at {plain(action.price)}"
