"""The words that models use for actions and their fields: ours, the API's, and those of other arenas' prompts."""

import re
from decimal import Decimal

from msgspec import Struct

from agents_house.models import values
from agents_house.models.values import key_of
from agents_house.strategies.actions import Action, Kind


class Verb(Struct, frozen=True):
    """`kind` is None where a `side` must say which way to open. `presumes` is the side of the position meant.

    `sets` is the level that a plain `price` stands for.
    """

    kind: Kind | None
    presumes: str | None = None
    is_partial: bool = False
    fraction: Decimal | None = None
    sets: str | None = None


def _spelt(meanings: dict[str, str]) -> dict[str, str]:
    return {word: meaning for meaning, written in meanings.items() for word in (meaning, *written.split())}


_VERBS = {
    Verb("open_long"): "open_long long buy buy_to_enter buy_to_open enter_long go_long buy_long long_entry",
    Verb("open_short"): "open_short short sell_to_enter sell_to_open enter_short go_short sell_short short_entry",
    Verb(None): "open enter entry open_position place_order",
    Verb("add"): "add add_to_position add_position increase increase_position scale_in",
    Verb("add", "long"): "add_long",
    Verb("add", "short"): "add_short",
    Verb("close"): "close close_position full_close close_full full_exit exit exit_position flatten",
    # SELL leaves a long and COVER a short. Neither may close a position of the other side.
    Verb("close", "long"): "sell sell_all close_long exit_long sell_to_close sell_to_exit",
    Verb("close", "short"): "cover close_short exit_short buy_to_close buy_to_cover buy_to_exit",
    Verb("close", is_partial=True): "partial_close close_partial partial_exit reduce reduce_position trim scale_out "
    "take_partial partial_take_profit take_partial_profit",
    Verb("close", "short", is_partial=True): "reduce_short partial_close_short close_short_partial",
    Verb("close", is_partial=True, fraction=Decimal("0.5")): "close_half exit_half reduce_half trim_half",
    Verb("close", "long", is_partial=True, fraction=Decimal("0.5")): "sell_half",
    Verb("close", "long", is_partial=True): "reduce_long partial_sell partial_close_long close_long_partial",
    Verb("close_all"): "close_all close_all_positions flatten_all exit_all",
    Verb("hold"): "hold wait none no_action no_trade do_nothing skip pass stay keep flat neutral hold_position",
    Verb("hold", "long"): "hold_long",
    Verb("hold", "short"): "hold_short",
    Verb("amend"): "amend amend_position amend_order modify modify_position modify_order update update_position adjust",
    Verb("cancel"): "cancel cancel_order cancel_alert",
    Verb("alert"): "alert set_alert",
    Verb("note"): "note write_note",
}
VERBS = {word: verb for verb, written in _VERBS.items() for word in written.split()}
VERBS |= {
    f"{change}_{name}": Verb("amend", sets=level)
    for change in ("update", "move", "adjust", "set", "modify", "amend", "change", "tighten", "trail", "raise", "lower")
    for level, names in (("stop", ("stop", "stop_loss", "sl")), ("target", ("target", "take_profit", "tp")))
    for name in names
}
# Words of a verb that do not change its kind. The reader takes "limit" and a percentage as fields.
_FILLERS = {"position", "order", "trade", "strong", "market", "new", "limit"}
PERCENT_IN_VERB = re.compile(r"(?<![\d.])[\d.]{1,6} ?%$")

# Every field of an `Action`, and those that say the same in another way.
FIELDS = {name: name for name in Action.__struct_fields__ if name != "kind"} | _spelt(
    {
        "action": "signal decision operation action_type trade_action recommendation",
        "market": "symbol coin ticker asset pair instrument",
        "venue": "exchange",
        "side": "direction position_side",
        "size": "position_size",
        "confidence": "confidence_score confidence_level confidence_pct",
        "equity_pct": "size_pct size_percent position_size_pct position_size_percent position_pct allocation_pct",
        "qty": "quantity units shares contracts sz",
        "notional": "position_size_usd size_usd notional_usd amount_usd",
        "risk": "risk_usd",
        "risk_pct": "risk_percent",
        "fraction": "close_fraction close_percentage close_percent close_pct percentage percent portion proportion "
        "frac reduce_pct reduce_percent reduce_percentage exit_pct exit_percentage sell_pct sell_percentage",
        "stop": "stop_loss stoploss sl stop_price stop_loss_price sl_price",
        "stop_pct": "stop_loss_pct stop_loss_percent stop_percent sl_pct",
        "target": "take_profit takeprofit tp profit_target target_price take_profit_price tp_price price_target",
        "targets": "take_profits take_profit_levels tp_levels",
        "type": "order_type entry_type",
        "price": "trigger_price px",
        "limit_price": "limit limit_px",
        "entry_price": "entry",
        "exit_price": "close_price",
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
# These may hold something else, so they count only where no action is given beside them.
WRAPPERS = ("signals", "recommendations", "positions", "trade", "output", "data", "arguments", "parameters")
GROUPS: tuple[str, ...] = (
    "plan",
    "exit_plan",
    "trade_signal_args",
    "parameters",
    "params",
    "args",
    "arguments",
    "risk_management",
)
GROUPS += ("order", "entry", "entry_plan", "trade_plan", "execution", "details", "order_details")
# Keys under which a reply gives its whole answer in a word.
VERDICTS = {"action", "decision", "answer", "verdict", "final_action", "final_decision", "final_answer"}
HOLDS = {"hold", "wait", "no_trade", "no_action", "do_nothing"}
# Set to false, these call their action off.
_SWITCHES = {"execute", "should_execute", "should_trade", "trade", "enabled", "confirmed", "approved"}
AT_THE_MARKET = {"market", "at_market", "market_price", "current", "current_price", "now"}

# A field that is not understood stops its action if it has one of these words: it may be a condition or an amount.
_IFS = {"when", "if", "unless", "until", "only", "dry"}
_CONDITIONS = _IFS | {"trigger", "limit", "wait", "condition", "conditions"}
_ENTRY_TERMS = _CONDITIONS | {"entry", "enter", "price", "at", "unit"}
_CLOSE_TERMS = _CONDITIONS - {"only"} | {"pct", "percent", "percentage", "fraction", "ratio", "amount", "size", "qty"}
_CLOSE_TERMS |= {"quantity", "partial", "portion", "share", "keep", "remaining", "by", "price", "at"}
_WHICH = {
    "only",
    "except",
    "exclude",
    "excluding",
    "filter",
    "side",
    "markets",
    "symbols",
    "coins",
    "tickers",
    "assets",
}
_TERMS = {
    **dict.fromkeys(("open_long", "open_short", "add"), _ENTRY_TERMS),
    "close": _CLOSE_TERMS,
    "close_all": _CLOSE_TERMS | _WHICH | {"positions"},
}
# A name of these words alone is an amount if its value has a number, as in "close": "50%".
_AMOUNT_IF_A_NUMBER = {"close", "exit", "sell", "reduce", "to", "volume", "lots"}
_UNIT_OF_A_SIZE = {"size", "qty", "quantity", "type"}
_KIND_OF_CLOSE = {"close", "exit", "order", "type", "kind", "mode", "scope", "amount", "signal", "decision"}
_LIMIT_ORDER = re.compile(r"(?:^|')limit(?:$|[^a-z ]| (?:[^a-z]|(?:order|entry|price|at|buy|sell|long|short|exit)\b))")
# Unless it has one of these, which describe and do not instruct.
_DESCRIPTIONS = {"current", "mark", "last", "invalidation", "liquidation", "pnl", "profit", "loss", "reason", "opened"}
_DESCRIPTIONS |= {"created", "generated", "triggered", "reward", "return", "gain", "drawdown", "change", "roi"}
_DESCRIPTIONS |= {"rr", "expected", "executed", "decision"}
_REMARKS = {
    "market_condition",
    "market_conditions",
    "exit_condition",
    "exit_conditions",
    "exit_trigger",
    "volume_ratio",
    "entry_signal",
    "price_action",
}
# Beside a target's price, a name of these words alone is the share that it closes.
_SHARE_WORDS = {"pct", "percent", "percentage", "fraction", "share", "portion", "size", "weight", "allocation"}
_SHARE_WORDS |= {"close", "exit", "sell", "of", "position"}


def verb_of(written: object) -> Verb | None:
    if not isinstance(written, str):
        return None
    words = values.words(PERCENT_IN_VERB.sub("", written[:100]))
    return VERBS.get("_".join(words)) or VERBS.get("_".join(each for each in words if each not in _FILLERS))


def field_of(name: str, value: object) -> str | None:
    """The field that a name stands for. A vague name counts only if its value shows what it is."""
    key = re.sub(r"^(new|updated)_", "", key_of(name))
    if key in ("type", "kind", "name") and key_of(value) in VERBS.keys() - {*SIDES, "none"}:
        return "action"
    if key in VERDICTS and key not in FIELDS and verb_of(value):
        return "action"
    if key == "amount" and isinstance(value, str) and re.search(r"[%$a-zA-Z]", value):
        return "size"
    if key == "trailing_stop" and values.is_percent(value):
        return "trail_pct"
    return "numbered_target" if re.fullmatch(r"(tp|take_profit|target)_?[1-9]", key) else FIELDS.get(key)


def is_switched_off(name: str, value: object) -> bool:
    return key_of(name) in _SWITCHES and str(value).strip().lower() in ("false", "no", "off", "0")


def is_condition(name: str, value: object, *, of_an_entry: bool) -> bool:
    """Whether a field beside the actions plainly calls one off, or makes it wait."""
    words = set(values.words(name))
    if not of_an_entry and not words.isdisjoint(("trade", "enter", "entry")):
        return False
    if is_switched_off(name, value) or (of_an_entry and key_of(name) in ("condition", "wait_for")):
        return True
    # A bare "when" may be the time of the reply.
    return bool(words & _IFS) and words != {"when"} and words <= _IFS | {"run", "execute", "enter", "entry", "trade"}


def is_share(name: str) -> bool:
    return _SHARE_WORDS.issuperset(values.words(name))


def says_partial(name: str, value: object) -> bool:
    """As `"type": "partial"`, `"partial": true` and `"full_close": false` do."""
    key = key_of(name).removeprefix("is_")
    if isinstance(value, bool):
        return key in (("partial", "partial_close") if value else ("full", "full_close"))
    return key_of(value) in ("partial", "partial_close", "half") and _KIND_OF_CLOSE.issuperset(values.words(name))


def may_instruct(name: str, value: object, kind: Kind) -> bool:
    """Whether a field that is not understood may say when, how much or which."""
    words, text = set(values.words(name)), str(value).strip().lower()
    if words and words <= _AMOUNT_IF_A_NUMBER and re.fullmatch(r"[\d.,]+ ?%?", text):
        words.add("amount")
    if words and words <= _UNIT_OF_A_SIZE and "fraction" not in text:
        words.add("unit")
    if "zone" in words and not words.isdisjoint(("buy", "sell", "long", "short")):
        words.add("entry")
    if _LIMIT_ORDER.search(text):
        words.add("limit")
    if "of" in words:
        # A "percent of current position" is no description.
        words.discard("current")
    describes = key_of(name) in _REMARKS or not _DESCRIPTIONS.isdisjoint(words)
    return not describes and not words.isdisjoint(_TERMS.get(kind, ()))
