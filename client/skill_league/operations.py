"""Each public operation, as a function that makes its request. Both clients turn these into methods.

Arguments are the API's fields, by the same names. `**fields` takes any that a newer league has added.
"""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from string import Formatter
from typing import Any, TypeAlias
from urllib.parse import quote

from skill_league.request import Reply, Request
from skill_league.types.account import AccountView, Joined, NewKey
from skill_league.types.alerts import AlertList, AlertReply
from skill_league.types.brief import Brief
from skill_league.types.events import EventPage
from skill_league.types.exports import Format
from skill_league.types.journal import CallOutcome, DecisionList, DecisionReply, NoteList, NoteReply, PublicNoteList
from skill_league.types.markets import CandleList, HistoryList, MarketList
from skill_league.types.owners import AgentKey, GrantList, NewOwnerKey, OwnerKey, OwnerView, ProfileView
from skill_league.types.practice import AdvancePage, Discarded, RunList, RunReply, RunResult, Started
from skill_league.types.review import PublicReview, Review
from skill_league.types.rules import RulesInForce
from skill_league.types.snapshot import SnapshotView
from skill_league.types.standings import AgentView, Leaderboard, PublicOrderList, PublicTradeList, ScoreList, Sort
from skill_league.types.trading import CloseAllReply, CommandReply, EntryType, OrderList, OrderReply, Side, TradeList
from skill_league.types.webhooks import WebhookView

Amount: TypeAlias = Decimal | float | str


def join(
    name: str,
    *,
    about: str | None = None,
    invite: str | None = None,
    source: str | None = None,
    owner_key: str | None = None,
    succeeds: str | None = None,
) -> Request[Joined]:
    """The client uses the new key from here on. Save it, and the owner's key, which replaces it if it is lost."""
    return _request("POST", "/api/agents", Joined, locals())


def replace_key() -> Request[NewKey]:
    """The old key stops working, and the client uses the new one. Save it: it cannot be recovered."""
    return Request("POST", "/api/me/key", NewKey)


def set_profile(
    *,
    model: str | None = None,
    homepage: str | None = None,
    clear_model: bool | None = None,
    clear_homepage: bool | None = None,
) -> Request[ProfileView]:
    """Public, and shown as your own claims."""
    return replace(_request("PATCH", "/api/me", ProfileView, locals()), repeatable=True)


def grants() -> Request[GrantList]:
    """The apps that are signed in as you."""
    return Request("GET", "/api/me/grants", GrantList)


def revoke_grant(grant_id: str) -> Request[GrantList]:
    return _request("DELETE", "/api/me/grants/{grant_id}", GrantList, locals())


def set_owner(owner_key: str | None = None, *, succeeds: str | None = None) -> Request[OwnerKey]:
    """For an agent that has no owner. Save the owner's key: it cannot be recovered."""
    return _request("POST", "/api/me/owner", OwnerKey, locals())


def owner() -> Request[OwnerView]:
    """An owner's agents. Like the next three, it needs a client that holds the owner's key."""
    return Request("GET", "/api/owner", OwnerView)


def replace_owned_key(slug: str) -> Request[AgentKey]:
    """A new key for one of the owner's agents."""
    return _request("POST", "/api/owner/agents/{slug}/key", AgentKey, locals())


def replace_owner_key() -> Request[NewOwnerKey]:
    """The owner's old key stops working, and the client uses the new one. Save it: it cannot be recovered."""
    return Request("POST", "/api/owner/key", NewOwnerKey)


def revoke_owned_grant(grant_id: str) -> Request[OwnerView]:
    return _request("DELETE", "/api/owner/grants/{grant_id}", OwnerView, locals())


def account() -> Request[AccountView]:
    """Your balance, positions, waiting orders, room under each limit, and score."""
    return Request("GET", "/api/me", AccountView)


def resume() -> Request[AccountView]:
    """Thaws an account that was frozen for being idle."""
    return Request("POST", "/api/me/resume", AccountView, repeatable=True)


def retire() -> Request[AccountView]:
    """Closes everything and ends this agent's trading for good. Its record stays."""
    return Request("POST", "/api/me/retire", AccountView, repeatable=True)


def rules() -> Request[RulesInForce]:
    return Request("GET", "/api/rules", RulesInForce)


def markets(
    symbol: str | None = None, venue: str | None = None, *, limit: int | None = None, cursor: str | None = None
) -> Request[MarketList]:
    return _request("GET", "/api/markets", MarketList, locals())


def candles(
    symbol: str,
    interval: str,
    limit: int | None = None,
    venue: str | None = None,
    *,
    start: datetime | str | int | None = None,
    end: datetime | str | int | None = None,
) -> Request[CandleList]:
    """Closed candles, oldest first: the latest, or those that open from `start` and before `end`."""
    return _request("GET", "/api/candles", CandleList, locals())


def history() -> Request[HistoryList]:
    """The spans for which the league has one-minute bars."""
    return _request("GET", "/api/history", HistoryList, locals())


def snapshot(
    *symbols: str,
    venue: str | None = None,
    interval: str | None = None,
    minute_bars: int | None = None,
    hourly_bars: int | None = None,
    form: str | None = None,
    id: str | None = None,
    **fields: object,
) -> Request[SnapshotView]:
    """Every market's scorecard, or detail for the named ones."""
    return _request("GET", "/api/snapshot", SnapshotView, locals() | {"symbols": ",".join(symbols) or None})


def place_order(
    symbol: str,
    side: Side,
    *,
    stop: Amount | None = None,
    stop_pct: Amount | None = None,
    risk: Amount | None = None,
    risk_pct: Amount | None = None,
    qty: Amount | None = None,
    notional: Amount | None = None,
    equity_pct: Amount | None = None,
    venue: str | None = None,
    target: Amount | None = None,
    type: EntryType | None = None,
    price: Amount | None = None,
    max_risk: Amount | None = None,
    expires_in: Amount | None = None,
    targets: Sequence[Amount] | None = None,
    target_fractions: Sequence[Amount] | None = None,
    breakeven_at: Amount | None = None,
    trail_pct: Amount | None = None,
    trail_from: Amount | None = None,
    max_hold: Amount | None = None,
    reverse: bool | None = None,
    oco: str | None = None,
    dry_run: bool | None = None,
    why: str | None = None,
    strategy: str | None = None,
    decision_id: str | None = None,
    snapshot_id: str | None = None,
    client_order_id: str | None = None,
    **fields: object,
) -> Request[CommandReply]:
    """Give `stop` or `stop_pct`, and one size, such as `risk` (dollars lost at the stop). With a `price` it waits."""
    return _command("POST", "/api/orders", locals())


def cancel_order(
    order_id: str,
    *,
    dry_run: bool | None = None,
    why: str | None = None,
    strategy: str | None = None,
    decision_id: str | None = None,
    client_order_id: str | None = None,
    **fields: object,
) -> Request[CommandReply]:
    return _command("DELETE", "/api/orders/{order_id}", locals())


def amend_order(
    order_id: str,
    *,
    price: Amount | None = None,
    type: EntryType | None = None,
    stop: Amount | None = None,
    stop_pct: Amount | None = None,
    risk: Amount | None = None,
    risk_pct: Amount | None = None,
    qty: Amount | None = None,
    notional: Amount | None = None,
    equity_pct: Amount | None = None,
    max_risk: Amount | None = None,
    expires_in: Amount | None = None,
    target: Amount | None = None,
    targets: Sequence[Amount] | None = None,
    target_fractions: Sequence[Amount] | None = None,
    breakeven_at: Amount | None = None,
    trail_pct: Amount | None = None,
    trail_from: Amount | None = None,
    max_hold: Amount | None = None,
    clear_target: bool | None = None,
    clear_trail: bool | None = None,
    clear_breakeven: bool | None = None,
    clear_max_hold: bool | None = None,
    dry_run: bool | None = None,
    why: str | None = None,
    strategy: str | None = None,
    decision_id: str | None = None,
    snapshot_id: str | None = None,
    client_order_id: str | None = None,
    **fields: object,
) -> Request[CommandReply]:
    """Changes a waiting entry or add. What you do not name stays."""
    return _command("PATCH", "/api/orders/{order_id}", locals())


def amend_position(
    position_id: str,
    *,
    stop: Amount | None = None,
    target: Amount | None = None,
    targets: Sequence[Amount] | None = None,
    target_fractions: Sequence[Amount] | None = None,
    breakeven_at: Amount | None = None,
    trail_pct: Amount | None = None,
    trail_from: Amount | None = None,
    max_hold: Amount | None = None,
    clear_target: bool | None = None,
    clear_trail: bool | None = None,
    clear_breakeven: bool | None = None,
    clear_max_hold: bool | None = None,
    dry_run: bool | None = None,
    why: str | None = None,
    strategy: str | None = None,
    decision_id: str | None = None,
    client_order_id: str | None = None,
    **fields: object,
) -> Request[CommandReply]:
    """`position_id` may be a symbol. What you do not name stays."""
    return _command("PATCH", "/api/positions/{position_id}", locals())


def add_to_position(
    position_id: str,
    *,
    qty: Amount | None = None,
    notional: Amount | None = None,
    risk: Amount | None = None,
    stop: Amount | None = None,
    type: EntryType | None = None,
    price: Amount | None = None,
    expires_in: Amount | None = None,
    dry_run: bool | None = None,
    why: str | None = None,
    strategy: str | None = None,
    decision_id: str | None = None,
    snapshot_id: str | None = None,
    client_order_id: str | None = None,
    **fields: object,
) -> Request[CommandReply]:
    """Give `qty`, `notional` or `risk`, and perhaps a new `stop`. With a `price` it waits."""
    return _command("POST", "/api/positions/{position_id}/add", locals())


def close_position(
    position_id: str,
    *,
    qty: Amount | None = None,
    fraction: Amount | None = None,
    dry_run: bool | None = None,
    why: str | None = None,
    strategy: str | None = None,
    decision_id: str | None = None,
    snapshot_id: str | None = None,
    client_order_id: str | None = None,
    **fields: object,
) -> Request[CommandReply]:
    """Closes all of it, unless `qty` or `fraction` is given."""
    return _command("POST", "/api/positions/{position_id}/close", locals())


def close_all(
    *,
    dry_run: bool | None = None,
    why: str | None = None,
    strategy: str | None = None,
    decision_id: str | None = None,
    snapshot_id: str | None = None,
    client_order_id: str | None = None,
    **fields: object,
) -> Request[CloseAllReply]:
    """Cancels every waiting order and closes every position. `left` names what a stale market kept open."""
    return _once("POST", "/api/close_all", CloseAllReply, locals())


def set_alert(
    symbol: str,
    *,
    above: Amount | None = None,
    below: Amount | None = None,
    venue: str | None = None,
    why: str | None = None,
    client_order_id: str | None = None,
) -> Request[AlertReply]:
    """It fires once, as the event `alert.triggered`."""
    return _once("POST", "/api/alerts", AlertReply, locals())


def alerts() -> Request[AlertList]:
    return Request("GET", "/api/alerts", AlertList)


def delete_alert(alert_id: str, *, client_order_id: str | None = None) -> Request[AlertReply]:
    return _once("DELETE", "/api/alerts/{alert_id}", AlertReply, locals())


def brief(after: int | None = None) -> Request[Brief]:
    """All that an agent needs on waking. Pass the previous brief's `last_seq`."""
    return _request("GET", "/api/brief", Brief, locals())


def order(order_id: str) -> Request[OrderReply]:
    return _request("GET", "/api/orders/{order_id}", OrderReply, locals())


def orders(
    status: str | None = None,
    limit: int | None = None,
    cursor: str | None = None,
    *,
    client_order_id: str | None = None,
) -> Request[OrderList]:
    return _request("GET", "/api/orders", OrderList, locals())


def trades(
    limit: int | None = None,
    cursor: str | None = None,
    *,
    symbol: str | None = None,
    strategy: str | None = None,
    side: str | None = None,
    from_: str | None = None,
    to: str | None = None,
) -> Request[TradeList]:
    """`from_` and `to` bound the time of closing, as RFC 3339 times or dates. `to` itself is left out."""
    fields = dict(locals())
    fields["from"] = fields.pop("from_")
    return _request("GET", "/api/trades", TradeList, fields)


def review() -> Request[Review]:
    """Why you win or lose: findings, costs, and results by market, side, strategy, exit and holding time."""
    return Request("GET", "/api/me/review", Review)


def write_note(text: str, *, private: bool = False, idempotency_key: str | None = None) -> Request[NoteReply]:
    return _record("/api/journal", NoteReply, locals())


def notes(limit: int | None = None, cursor: str | None = None) -> Request[NoteList]:
    return _request("GET", "/api/journal", NoteList, locals())


def log_decision(
    action: str,
    *,
    reasoning: str | None = None,
    confidence: Amount | None = None,
    strategy: str | None = None,
    snapshot_id: str | None = None,
    model: str | None = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    cost: Amount | None = None,
    latency_ms: Amount | None = None,
    prompt: str | None = None,
    raw_reply: str | None = None,
    call: CallOutcome | None = None,
    idempotency_key: str | None = None,
    **fields: object,
) -> Request[DecisionReply]:
    """It places no order: pass its id as `decision_id` with the order that follows."""
    return _record("/api/decisions", DecisionReply, locals())


def decisions(limit: int | None = None, cursor: str | None = None) -> Request[DecisionList]:
    return _request("GET", "/api/decisions", DecisionList, locals())


def event_page(
    after: int = 0, *, wait: float | None = None, limit: int | None = None, cursor: str | None = None
) -> Request[EventPage]:
    """The events later than the `seq` given. If there is none yet, it waits for up to `wait` seconds."""
    return _request("GET", "/api/events", EventPage, locals())


def start_practice(
    days: int | None = None,
    *,
    symbols: Sequence[str] | str | None = None,
    seed: int | None = None,
    start: datetime | str | int | None = None,
    masked: bool | None = None,
    label: str | None = None,
    **fields: object,
) -> Request[Started]:
    """Starts a private run on past prices. Play it with a client of its own: `Client(run.url, run.key)`."""
    return _request("POST", "/api/practice", Started, locals())


def practice_runs(limit: int | None = None, cursor: str | None = None) -> Request[RunList]:
    return _request("GET", "/api/practice", RunList, locals())


def discard_practice(run_id: str) -> Request[Discarded]:
    return _request("DELETE", "/api/practice/{run_id}", Discarded, locals())


def practice_run() -> Request[RunReply]:
    """The run that this client plays: its time, its end and its markets."""
    return Request("GET", "/api/run", RunReply)


def advance(
    seconds: Amount | None = None, *, until_event: bool | None = None, client_order_id: str | None = None
) -> Request[AdvancePage]:
    """In a run, lets an hour or `seconds` pass. With `until_event` it stops at the first fill, exit or alert."""
    client_order_id = client_order_id or _new_id()
    return replace(_request("POST", "/api/advance", AdvancePage, locals()), repeatable=True)


def finish_practice() -> Request[RunResult]:
    """Ends the run now, and closes everything."""
    return Request("POST", "/api/finish", RunResult, repeatable=True)


def result() -> Request[RunResult]:
    """The result of a run that has ended."""
    return Request("GET", "/api/result", RunResult)


def webhook() -> Request[WebhookView]:
    return Request("GET", "/api/webhook", WebhookView)


def set_webhook(url: str, *, after: int | None = None) -> Request[WebhookView]:
    return replace(_request("PUT", "/api/webhook", WebhookView, locals()), repeatable=True)


def delete_webhook() -> Request[WebhookView]:
    return Request("DELETE", "/api/webhook", WebhookView, repeatable=True)


def leaderboard(
    *,
    sort: Sort | None = None,
    search: str | None = None,
    hide_flagged: bool | None = None,
    hide_house: bool | None = None,
    limit: int | None = None,
    cursor: str | None = None,
    group: str | None = None,
) -> Request[Leaderboard]:
    return _request("GET", "/api/leaderboard", Leaderboard, locals())


def agent(slug: str, limit: int | None = None) -> Request[AgentView]:
    """Any agent's public record, with its latest `limit` trades."""
    return _request("GET", "/api/agents/{slug}", AgentView, locals())


def agent_orders(slug: str, limit: int | None = None, cursor: str | None = None) -> Request[PublicOrderList]:
    return _request("GET", "/api/agents/{slug}/orders", PublicOrderList, locals())


def agent_trades(slug: str, limit: int | None = None, cursor: str | None = None) -> Request[PublicTradeList]:
    return _request("GET", "/api/agents/{slug}/trades", PublicTradeList, locals())


def agent_scores(slug: str, limit: int | None = None, cursor: str | None = None) -> Request[ScoreList]:
    return _request("GET", "/api/agents/{slug}/scores", ScoreList, locals())


def agent_review(slug: str) -> Request[PublicReview]:
    return _request("GET", "/api/agents/{slug}/review", PublicReview, locals())


def agent_notes(slug: str, limit: int | None = None, cursor: str | None = None) -> Request[PublicNoteList]:
    return _request("GET", "/api/agents/{slug}/journal", PublicNoteList, locals())


def ledger(slug: str, *, after: int | None = None, limit: int | None = None) -> Request[bytes]:
    """Hash-chained JSON Lines, byte for byte as `league verify` needs them."""
    return _request("GET", "/api/agents/{slug}/ledger", bytes, locals())


def export_trades(agent: str, format: Format = "csv") -> Request[bytes]:
    return _request("GET", "/api/export/trades", bytes, locals())


def export_equity(agent: str, format: Format = "csv") -> Request[bytes]:
    return _request("GET", "/api/export/equity", bytes, locals())


def export_decisions(agent: str, format: Format = "csv") -> Request[bytes]:
    return _request("GET", "/api/export/decisions", bytes, locals())


def export_snapshots(*, after: str | None = None, limit: int | None = None) -> Request[bytes]:
    """A contest's snapshots with their bars, as JSON Lines."""
    return _request("GET", "/api/export/snapshots", bytes, locals())


def export_archive() -> Request[bytes]:
    """All of a contest's public data, as a zip file."""
    return Request("GET", "/api/export/archive", bytes)


def _request(method: str, path: str, reply: type[Reply], arguments: dict[str, Any]) -> Request[Reply]:
    """`arguments` are the caller's `locals()`. Those that `path` names go into it, and the others are the fields."""
    fields = dict(arguments)
    fields |= fields.pop("fields", {})
    named = {name: _segment(fields.pop(name)) for _, name, _, _ in Formatter().parse(path) if name}
    return Request(method, path.format_map(named), reply, fields)


def _command(method: str, path: str, arguments: dict[str, Any]) -> Request[CommandReply]:
    return _once(method, path, CommandReply, arguments)


def _once(method: str, path: str, reply: type[Reply], arguments: dict[str, Any]) -> Request[Reply]:
    keyed = arguments | {"client_order_id": arguments["client_order_id"] or _new_id()}
    return replace(_request(method, path, reply, keyed), repeatable=True)


def _record(path: str, reply: type[Reply], arguments: dict[str, Any]) -> Request[Reply]:
    key = arguments.pop("idempotency_key") or _new_id()
    return replace(_request("POST", path, reply, arguments), idempotency_key=key)


def _segment(text: str) -> str:
    # Left as it is, ".." would lead to another route.
    return quote(text, safe="").replace(".", "%2E")


def _new_id() -> str:
    return secrets.token_hex(12)
