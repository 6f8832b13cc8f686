"""The prompts. Every model gets the same parts in the same order: rules, snapshot, its account, reply format."""

import json
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, astuple

from agents_house.models import formats
from agents_house.models.action_reader import OWN_STRATEGY
from agents_house.models.providers import Prompt
from agents_house.roster import ModelEntry, ModelSettings
from agents_house.strategies.reference import STRATEGIES, ReferenceStrategy, parameters_of
from app.contract.account import AccountView
from app.contract.brief import BriefAlert, BriefEvent
from app.contract.snapshot import Detail, SnapshotBar, SnapshotView
from app.contract.trading import OrderView, PositionView, TradeView
from app.engine.money import ZERO, as_percent, cash, plain
from app.engine.prices import market_key
from app.engine.rulebook import Rulebook
from app.engine.times import HOUR_MS, MINUTE_MS, SECOND_MS, rfc3339
from app.signals.single import Signals
from app.venues.registry import spec_of

_SCAN_SIGNALS = ("change_pct", "rsi", "z_fast", "ensemble", "conviction", "volatility", "volume")
_AIMS = {
    "skill": "Aim for profit after costs, for the risk that you take.",
    "cost_adjusted_excess": "You are ranked by your return, less that of buying and holding BTC and ETH in equal "
    "parts, less what your own calls cost.",
    "return": "You are ranked by your return.",
}
_FILLS = {
    "book": "Orders fill at the market.",
    "cycle": "Orders fill at the price shown, which is the same for every contestant until the next decision.",
}
_PLAN = ("stop", "target", "targets", "target_fractions", "breakeven_at", "trail_pct", "trail_from")
_POSITION = ("qty", "entry_price", "mark", *_PLAN, "closes_at", "open_pnl", "open_r", "opened_at", "strategy")
_ORDER = ("intent", "side", "type", "qty", "price", *_PLAN, "max_hold", "expires_at", "oco")


class Memory(Struct, frozen=True):
    """What a model is told of its past. `news` and `undone` are about the time since its last decision began."""

    news: Sequence[BriefEvent] = ()
    alerts: Sequence[BriefAlert] = ()
    notes: Sequence[str] = ()
    undone: str = ""


class Briefing(Struct, frozen=True):
    """What an agent knows in one cycle. `signals` and `prices` are by market, and `trades` are its latest.

    `closed` has the time at which each closed exchange opens again.
    """

    entry: ModelEntry
    settings: ModelSettings
    rules: Rulebook
    snapshot: SnapshotView
    signals: Mapping[str, Signals | None]
    prices: Mapping[str, Decimal]
    closed: Mapping[str, str]
    account: AccountView
    trades: Sequence[TradeView]
    strategy: ReferenceStrategy | None
    memory: Memory


def scan_prompt(briefing: Briefing) -> Prompt:
    rows = ((market, briefing.prices.get(market), signals) for market, signals in briefing.signals.items())
    cards, reply = f"## Scorecards\n{_scorecards(rows)}", formats.scan_format(briefing.settings.explore)
    parts = _overview(briefing), cards, _account(briefing), reply
    return Prompt(_rules(briefing), "\n\n".join(parts), formats.scan_schema(briefing.signals))


def decision_prompt(briefing: Briefing, details: Mapping[str, Detail | None]) -> Prompt:
    markets = (_market(briefing, market, detail) for market, detail in details.items())
    reply = formats.decision_format(house_strategies=briefing.entry.house_strategies)
    parts = _overview(briefing), *markets, _account(briefing), reply
    return Prompt(_rules(briefing), "\n\n".join(parts), formats.decision_schema({*briefing.signals, *details}))


def reflection_prompt(briefing: Briefing, trades: Sequence[TradeView]) -> Prompt:
    """It shows no bar, signal or price, and only these trades, so that the bars before them can test its answer."""
    rows = (
        (market_key(each.venue, each.symbol), each.side, each.strategy, each.exit_reason, each.r) for each in trades
    )
    review = f"# Review\n{_results(trades)}\n{_table(('market', 'side', 'strategy', 'exit', 'r'), rows, digits=3)}"
    return Prompt(_rules(briefing), f"{review}\n\n{formats.PROPOSAL_FORMAT}")


def _rules(briefing: Briefing) -> str:
    rules, entry, guardrails = briefing.rules, briefing.entry, briefing.entry.guardrails
    limits, end_ms = rules.limits, rules.dates.end_ms
    lines = [
        "# Rules",
        f"You trade paper money in a league, on {briefing.snapshot.prices}. You began with ${plain(rules.capital)}, "
        f"and decide every {_duration(max(rules.cycle_ms, entry.every_ms or 0))}. {_AIMS[rules.ranking.figure]}",
        end_ms
        and f"- The contest ends at {rfc3339(end_ms)}. Every position is then closed at its market's last price.",
        f"- {_FILLS[rules.fills.price]} {_costs(rules)}",
        "- Nothing fills while a market's exchange is closed. A stop that its opening price has passed fills there."
        * any(spec_of(venue).hours for venue in rules.venues),
        "- Every entry needs a stop on the losing side of the price. Stops and targets are watched between decisions.",
        f"- At most {limits.positions} positions, one in a market, worth {plain(limits.leverage)} times equity in all.",
        limits.position_risk and f"- One position may lose {as_percent(limits.position_risk)} of equity at its stop.",
        limits.total_risk and f"- All positions together may lose {as_percent(limits.total_risk)} at their stops.",
        limits.daily_loss and f"- Losing {as_percent(limits.daily_loss)} in a day halts your account.",
        f"- To open or add, your confidence must be at least {guardrails.min_confidence:g}.",
        guardrails.max_size and f"- One position may be worth {as_percent(guardrails.max_size)} of equity.",
        guardrails.one_new_position and "- You may open one position in each decision.",
        guardrails.no_reopening and "- You may not close and reopen a market in one decision.",
        "- While the market state is NO_TRADE you may not open or add.",
        entry.house_strategies and _reference_strategies(),
        briefing.strategy
        and f"## Your current strategy\n{briefing.strategy.name} ({_pairs(parameters_of(briefing.strategy))})",
        entry.prompt and f"## Your owner's instructions\n{entry.prompt.strip()}",
    ]
    return "\n".join(line for line in lines if isinstance(line, str) and line)


def _reference_strategies() -> str:
    lines = (f"- {name}: {each.summary} ({_pairs(parameters_of(each))})" for name, each in STRATEGIES.items())
    return "\n".join(["## Reference strategies, with their usual parameters", *lines])


def _costs(rules: Rulebook) -> str:
    funding = "Perpetuals pay or earn funding." if rules.fills.funding else "There is no funding."
    if not any(each.taker_fee or each.slippage for each in rules.venues.values()):
        return f"There are no fees and no slippage. {funding}"
    costs = "; ".join(
        f"{venue} {as_percent(each.taker_fee)} fee and {as_percent(each.slippage)} slippage"
        for venue, each in rules.venues.items()
    )
    depth = " A large order in a thin book slips further." if rules.depth.walk else ""
    return f"Each fill costs: {costs}.{depth} {funding}"


def _duration(span_ms: int) -> str:
    units = (("hour", HOUR_MS), ("minute", MINUTE_MS))
    name, unit_ms = next((each for each in units if span_ms % each[1] == 0), ("second", SECOND_MS))
    return name if span_ms == unit_ms else f"{span_ms / unit_ms:g} {name}s"


def _overview(briefing: Briefing) -> str:
    snapshot, entry = briefing.snapshot, briefing.entry
    state = snapshot.market_state
    lines = [
        f"# Snapshot at {snapshot.at}",
        f"US stock market: {_pairs({'state': state.state, 'spy_close': state.spy_close})}",
        f"BTC against ETH: {_pairs(asdict(snapshot.cross_market.btc_eth), digits=3)}",
        f"Signals use closed {entry.interval} bars, with these periods: {_pairs(asdict(entry.indicators))}. "
        "ensemble runs from -1 (sell) to 1 (buy). price is the mid. Where it is n/a, the market cannot be traded now.",
        *(f"The markets of {venue} are closed until {until}." for venue, until in briefing.closed.items()),
    ]
    cards = {market_key(card.venue, card.symbol): card for card in snapshot.scorecards}
    if context := [(key, card.price, card.signals) for key, card in cards.items() if briefing.rules.is_context(key)]:
        lines += [f"For context only, and never traded, on {snapshot.interval} bars:", _scorecards(context)]
    return "\n".join(lines)


def _scorecards(cards: Iterable[tuple[str, Decimal | None, Signals | None]]) -> str:
    rows = (
        (market, price, *(signals and getattr(signals, name) for name in _SCAN_SIGNALS))
        for market, price, signals in cards
    )
    return _table(("market", "price", *_SCAN_SIGNALS), rows, digits=3)


def _market(briefing: Briefing, market: str, detail: Detail | None) -> str:
    signals, settings = briefing.signals.get(market), briefing.settings
    figures = {} if signals is None else {name: value for name, value in asdict(signals).items() if name != "parts"}
    lines = [f"## {market}", _pairs({"price": briefing.prices.get(market), **figures})]
    if detail is not None:
        for title, bars, count in (
            ("Hourly", detail.hourly_bars, settings.hourly_bars),
            ("One-minute", detail.minute_bars, settings.minute_bars),
        ):
            if count and bars:
                rows = ((bar.time[5:16], *astuple(bar)[1:]) for bar in bars[-count:])
                lines += [f"{title} bars:", _table(SnapshotBar.__struct_fields__, rows)]
    return "\n".join(lines)


def _account(briefing: Briefing) -> str:
    account, memory = briefing.account, briefing.memory
    room = {name: value for name, value in asdict(account.limits).items() if value is not None}
    positions = [f"{_market_of(each)} {each.side}: {_terms(each, _POSITION)}" for each in account.positions]
    lists = {
        "Waiting orders": [f"{each.id} in {_market_of(each)}: {_terms(each, _ORDER)}" for each in account.orders],
        "Alerts": [f"{each.id} in {_market_of(each)}: {_terms(each, ('above', 'below'))}" for each in memory.alerts],
        "Since your last decision": [f"{each.at} {each.type} {each.text}" for each in memory.news],
        "What was not done of your last reply": [memory.undone] if memory.undone else [],
        "Your latest notes": [_quoted(note) for note in memory.notes],
    }
    lines = [
        f"# Your account\n{_pairs({'status': account.status, 'equity': account.equity, 'balance': account.balance})}",
        f"Room left under each limit, in dollars but for positions: {_pairs(room)}",
        "Positions:",
        *(positions or ["none"]),
        *("\n".join([f"{title}:", *items]) for title, items in lists.items() if items),
        _results(briefing.trades),
    ]
    return "\n".join(lines)


def _market_of(view: PositionView | OrderView | BriefAlert) -> str:
    return market_key(view.venue, view.symbol)


def _terms(view: PositionView | OrderView | BriefAlert, names: Sequence[str]) -> str:
    """The fields that are set, and the reason that was given for it."""
    terms = {name: value for name in names if (value := getattr(view, name)) not in (None, ())}
    if terms.get("target_fractions") == (1,):
        del terms["targets"], terms["target_fractions"]
    return _pairs(terms | ({"why": _quoted(view.why)} if view.why else {}))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _results(trades: Iterable[TradeView]) -> str:
    by_strategy: dict[str, list[TradeView]] = {}
    for trade in trades:
        by_strategy.setdefault(trade.strategy or OWN_STRATEGY, []).append(trade)
    rows = (
        (
            name,
            len(group),
            sum(each.pnl > 0 for each in group),
            sum(each.r for each in group) / len(group),
            cash(sum((each.pnl for each in group), ZERO)),
        )
        for name, group in sorted(by_strategy.items())
    )
    return f"Latest results by strategy:\n{_table(('strategy', 'trades', 'wins', 'average_r', 'pnl'), rows, digits=3)}"


def _table(header: Sequence[str], rows: Iterable[Sequence[object]], digits: int = 6) -> str:
    lines = [",".join(_shown(value, digits) for value in row) for row in rows]
    return "\n".join([",".join(header), *lines]) if lines else "none"


def _pairs(values: Mapping[str, object], digits: int = 6) -> str:
    return ", ".join(f"{name}={_shown(value, digits)}" for name, value in values.items())


def _shown(value: object, digits: int) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(_shown(each, digits) for each in value)}]"
    if isinstance(value, float):
        return np.format_float_positional(value, precision=digits, fractional=False, trim="-")
    return "n/a" if value is None else plain(value) if isinstance(value, Decimal) else str(value)
