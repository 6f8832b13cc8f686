"""The prompts. Every model gets the same parts in the same order: rules, snapshot, its account, reply format."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, astuple

from agents_house.models.providers import Prompt
from agents_house.models.replies import OWN_STRATEGY
from agents_house.roster import ModelEntry, ModelSettings
from agents_house.strategies.reference import STRATEGIES, ReferenceStrategy, parameters_of
from app.contract.account import AccountView
from app.contract.snapshot import Detail, SnapshotBar, SnapshotView
from app.contract.trading import TradeView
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
_ONLY_JSON = "# Reply format\nReply with one JSON object and nothing else: no words before or after it."
_DECISION_FORMAT = f"""{_ONLY_JSON}
{{"actions": [{{"action": "open_long, open_short, add, close or hold", "market": "a market above, as venue:symbol", \
"confidence": 0 to 1, "size": value as a share of equity (0.5 is half), "stop": a price, "target": a price or null, \
"strategy": "a reference strategy's name, or {OWN_STRATEGY}", "reasoning": "one or two sentences"}}]}}
A close is of the whole position. To do nothing: {{"actions": [{{"action": "hold", "reasoning": "why"}}]}}"""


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


def scan_prompt(briefing: Briefing) -> Prompt:
    rows = ((market, briefing.prices.get(market), signals) for market, signals in briefing.signals.items())
    reply = (
        f"{_ONLY_JSON}\nChoose up to {briefing.settings.explore} markets to see in detail before you decide. You will "
        'see those of your positions anyway.\n{"explore": ["venue:symbol"], "reasoning": "one or two sentences"}'
    )
    cards = f"## Scorecards\n{_scorecards(rows)}"
    return Prompt(_rules(briefing), "\n\n".join((_overview(briefing), cards, _account(briefing), reply)))


def decision_prompt(briefing: Briefing, details: Mapping[str, Detail | None]) -> Prompt:
    markets = (_market(briefing, market, detail) for market, detail in details.items())
    return Prompt(_rules(briefing), "\n\n".join((_overview(briefing), *markets, _account(briefing), _DECISION_FORMAT)))


def reflection_prompt(briefing: Briefing, trades: Sequence[TradeView]) -> Prompt:
    """It shows no bar, signal or price, and only these trades, so that the bars before them can test its answer."""
    rows = (
        (market_key(each.venue, each.symbol), each.side, each.strategy, each.exit_reason, each.r) for each in trades
    )
    review = f"# Review\n{_results(trades)}\n{_table(('market', 'side', 'strategy', 'exit', 'r'), rows, digits=3)}"
    reply = (
        f"{_ONLY_JSON}\nPropose the reference strategy and parameters to lean on from now on. They are adopted only if "
        "they beat your current ones, after costs, in a backtest on bars that you are not shown.\n"
        '{"strategy": "its name", "parameters": {"name": number}, "reasoning": "one or two sentences"}'
    )
    return Prompt(_rules(briefing), f"{review}\n\n{reply}")


def _rules(briefing: Briefing) -> str:
    rules, entry, guardrails = briefing.rules, briefing.entry, briefing.entry.guardrails
    limits, end_ms = rules.limits, rules.dates.end_ms
    lines = [
        "# Rules",
        f"You trade paper money in a league, on {briefing.snapshot.prices}. You began with ${plain(rules.capital)}, "
        f"and decide every {_duration(rules.cycle_ms)}. {_AIMS[rules.ranking.figure]}",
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
        "- While the market state is NO_TRADE you may only close or hold.",
        "## Reference strategies, with their usual parameters",
        *(f"- {name}: {each.summary} ({_pairs(parameters_of(each))})" for name, each in STRATEGIES.items()),
        briefing.strategy
        and f"## Your current strategy\n{briefing.strategy.name} ({_pairs(parameters_of(briefing.strategy))})",
        entry.prompt and f"## Your owner's instructions\n{entry.prompt.strip()}",
    ]
    return "\n".join(line for line in lines if isinstance(line, str) and line)


def _costs(rules: Rulebook) -> str:
    funding = "Perpetuals pay or earn funding." if rules.fills.funding else "There is no funding."
    if not any(each.taker_fee or each.slippage for each in rules.venues.values()):
        return f"There are no fees and no slippage. {funding}"
    costs = "; ".join(
        f"{venue} {as_percent(each.taker_fee)} fee and {as_percent(each.slippage)} slippage"
        for venue, each in rules.venues.items()
    )
    return f"Each fill costs: {costs}. {funding}"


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
    account = briefing.account
    room = {name: value for name, value in asdict(account.limits).items() if value is not None}
    columns = ("side", "qty", "entry_price", "stop", "target", "open_pnl", "opened_at")
    rows = [
        (market_key(each.venue, each.symbol), *(getattr(each, name) for name in columns)) for each in account.positions
    ]
    return (
        f"# Your account\n{_pairs({'status': account.status, 'equity': account.equity, 'balance': account.balance})}\n"
        f"Room left under each limit, in dollars but for positions: {_pairs(room)}\n"
        f"Positions:\n{_table(('market', *columns), rows)}\n{_results(briefing.trades)}"
    )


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
    if isinstance(value, float):
        return np.format_float_positional(value, precision=digits, fractional=False, trim="-")
    return "n/a" if value is None else plain(value) if isinstance(value, Decimal) else str(value)
