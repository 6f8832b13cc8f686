"""The words that models use for actions and their fields: ours, the API's, and those of other arenas' prompts."""

from decimal import Decimal

from msgspec import Struct

from agents_house.strategies.actions import Action, Kind


class Verb(Struct, frozen=True):
    """`kind` is None where a `side` must say which way to open. `presumes` is the side of the position meant."""

    kind: Kind | None
    presumes: str | None = None
    is_partial: bool = False
    fraction: Decimal | None = None


def _spelt(meanings: dict[str, str]) -> dict[str, str]:
    return {word: meaning for meaning, written in meanings.items() for word in (meaning, *written.split())}


_VERBS = {
    Verb("open_long"): "open_long long buy buy_to_enter buy_to_open enter_long go_long buy_long long_entry",
    Verb("open_short"): "open_short short sell_to_enter sell_to_open enter_short go_short sell_short short_entry",
    Verb(None): "open enter entry open_position place_order",
    Verb("add"): "add add_to_position add_position increase increase_position scale_in",
    Verb("add", "long"): "add_long",
    Verb("add", "short"): "add_short",
    Verb("close"): "close close_position exit exit_position flatten",
    # SELL leaves a long and COVER a short. Neither may close a position of the other side.
    Verb("close", "long"): "sell close_long exit_long sell_to_close sell_to_exit",
    Verb("close", "short"): "cover close_short exit_short buy_to_close buy_to_cover buy_to_exit",
    Verb("close", is_partial=True): "partial_close close_partial partial_exit reduce reduce_position trim scale_out "
    "take_partial partial_take_profit take_partial_profit",
    Verb("close", "long", is_partial=True): "reduce_long",
    Verb("close", "short", is_partial=True): "reduce_short",
    Verb("close", is_partial=True, fraction=Decimal("0.5")): "close_half",
    Verb("close_all"): "close_all close_all_positions flatten_all exit_all",
    Verb("hold"): "hold wait none no_action no_trade do_nothing skip pass stay keep flat neutral hold_position",
    Verb("hold", "long"): "hold_long",
    Verb("hold", "short"): "hold_short",
    Verb("amend"): "amend amend_position amend_order modify modify_position modify_order update update_position adjust "
    "update_stop update_stop_loss move_stop adjust_stop set_stop tighten_stop trail_stop update_target "
    "update_take_profit move_target set_target",
    Verb("cancel"): "cancel cancel_order cancel_alert",
    Verb("alert"): "alert set_alert",
    Verb("note"): "note write_note",
}
VERBS = {word: verb for verb, written in _VERBS.items() for word in written.split()}

# Every field of an `Action`, and those that say the same in another way.
FIELDS = {name: name for name in Action.__struct_fields__ if name != "kind"} | _spelt(
    {
        "action": "signal decision operation",
        "market": "symbol coin ticker asset pair instrument",
        "venue": "exchange",
        "side": "direction position_side",
        "size": "position_size",
        "equity_pct": "size_pct position_size_pct",
        "qty": "quantity",
        "notional": "position_size_usd size_usd notional_usd amount_usd",
        "risk": "risk_usd",
        "risk_pct": "risk_percent",
        "fraction": "close_fraction close_percentage close_percent close_pct percentage percent",
        "stop": "stop_loss stoploss sl stop_price stop_loss_price new_stop new_stop_loss",
        "stop_pct": "stop_loss_pct",
        "target": "take_profit takeprofit tp profit_target target_price take_profit_price new_target new_take_profit",
        "targets": "take_profits",
        "type": "order_type entry_type",
        "price": "trigger_price",
        "limit_price": "limit",
        "entry_price": "entry",
        "breakeven_at": "break_even_at",
        "trail_pct": "trailing_pct trailing_stop_pct trail_percent",
        "order_id": "alert_id",
        "reasoning": "reason why justification rationale explanation text note",
    }
)
ORDER_TYPES = _spelt({"market": "market_order", "limit": "limit_order", "breakout": "stop stop_market stop_entry"})
SIDES = _spelt({"long": "buy", "short": "sell"})

# Keys under which a reply lists its actions, the likeliest first, and under which an action groups its fields.
LISTS = (
    "actions",
    "decisions",
    "trade_decisions",
    "trades",
    "orders",
    "action",
    "decision",
    "final_decision",
    "result",
    "response",
    "answer",
)
GROUPS = ("plan", "exit_plan", "trade_signal_args", "parameters", "params", "args", "arguments", "risk_management")

# A field that is not understood stops its action if it has one of these words: it may be a condition or an amount.
_CONDITIONS = {"trigger", "limit", "when", "if", "unless", "until", "wait", "condition", "conditions", "only", "dry"}
ENTRY_TERMS = _CONDITIONS | {"entry", "enter", "price", "at"}
CLOSE_TERMS = _CONDITIONS - {"only"} | {"pct", "percent", "percentage", "fraction", "ratio", "amount", "size", "qty"}
CLOSE_TERMS |= {"quantity", "partial", "portion", "share", "keep", "remaining", "by", "price", "at"}
# Unless it has one of these, which describe and do not instruct.
DESCRIPTIONS = {"current", "mark", "last", "invalidation", "liquidation", "pnl", "profit", "loss", "reason", "opened"}
