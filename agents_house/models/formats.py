"""The form of each reply, told twice: in words for the prompt, and as a JSON Schema for structured output.

One schema suits every provider. OpenAI wants every field required, and Anthropic allows few nullable ones, so a field
that is not needed is 0, false or empty. Lists and texts have bounds, because a small model may never end one.
"""

from collections.abc import Collection
from typing import Any

from agents_house.models.action_reader import OWN_STRATEGY
from agents_house.strategies.actions import CLEARS

Schema = dict[str, Any]

# A longer list of markets changes too often, and a provider compiles each new schema afresh.
_MOST_CHOICES = 20
_MOST_ITEMS = 20
_NUMBER: Schema = {"type": "number"}
_NAME: Schema = {"type": "string", "maxLength": 64}
_REASON: Schema = {"type": "string", "maxLength": 600}
_FLAG: Schema = {"type": "boolean"}
_NUMBERS: Schema = {"type": "array", "items": _NUMBER, "maxItems": 4}
_ONLY_JSON = "# Reply format\nReply with one JSON object and nothing else: no words before or after it."

_ACTIONS = """Each action has "reasoning", and "market" if it needs one. Leave a field out, or give 0, for none.
- open_long, open_short: enters at the market, unless its plan has a price.
- add: "confidence", "size", perhaps a "price" to wait for. The trade's risk may not grow, so tighten "stop" with it.
- close: "fraction" of the position, 1 for all. close_all closes and cancels everything.
- amend: a position's new "stop", "target" or "plan". With "order_id" it changes that waiting order, whose plan may \
also have a new "price" or "size".
- cancel: "order_id", of a waiting order or an alert.
- alert: wakes you early, once, when the market reaches "price".
- note: keeps its "reasoning" in your public journal, whose latest notes you see.
A "plan" runs while you are away, and may have:
- "targets": up to 4 prices in place of "target", and "target_fractions": the share that each closes.
- "breakeven_at": the price at which the stop moves to the entry price.
- "trail_pct": the stop follows the best price at this distance in %, at once or from the price "trail_from".
- "max_hold": seconds until the position is closed.
- On an amend, true for "clear_target", "clear_trail", "clear_breakeven" or "clear_max_hold".
- On an entry, a "price" to wait for, with "type": "limit" (a better price) or "breakout" (a worse one), "expires_in" \
(seconds) and "oco" (the market or id of another waiting entry: the first to fill cancels the other).
- On an entry, "risk_pct" (% of equity lost at the stop) in place of "size", "stop_pct" (% from the price) in place of \
"stop", "max_risk" (dollars, as room for adds) and "reverse": true to close the opposite position first.
To do nothing: {"actions": [{"action": "hold", "reasoning": "why"}]}"""

PROPOSAL_FORMAT = (
    f"{_ONLY_JSON}\nPropose the reference strategy and parameters to lean on from now on. They are adopted only if "
    "they beat your current ones, after costs, in a backtest on bars that you are not shown.\n"
    '{"strategy": "its name", "parameters": {"name": number}, "reasoning": "one or two sentences"}'
)


def scan_format(most: int) -> str:
    return (
        f"{_ONLY_JSON}\nChoose up to {most} markets to see in detail before you decide. You will see those of your "
        'positions and orders anyway.\n{"explore": ["venue:symbol"], "reasoning": "one or two sentences"}'
    )


def scan_schema(markets: Collection[str]) -> Schema:
    return _object(explore={"type": "array", "items": _market(markets), "maxItems": _MOST_ITEMS}, reasoning=_REASON)


def decision_format(*, house_strategies: bool) -> str:
    strategy = f"a reference strategy's name, or {OWN_STRATEGY}" if house_strategies else "a short label"
    return (
        f'{_ONLY_JSON}\n{{"actions": [{{"action": "open_long", "market": "a market above, as venue:symbol", '
        '"confidence": 0 to 1, "size": value as a share of equity (0.5 is half), "stop": a price, "target": a price, '
        f'"plan": null, "strategy": "{strategy}", "reasoning": "one or two sentences"}}]}}\n{_ACTIONS}'
    )


def decision_schema(markets: Collection[str]) -> Schema:
    market = _market(markets)
    plan = {"targets": _NUMBERS, "target_fractions": _NUMBERS}
    plan |= dict.fromkeys(("breakeven_at", "trail_pct", "trail_from", "max_hold", "price", "expires_in"), _NUMBER)
    entering = plan | dict.fromkeys(("risk_pct", "stop_pct", "max_risk"), _NUMBER)
    entering |= {"type": _choice("market", "limit", "breakout"), "oco": _NAME, "reverse": _FLAG}
    amending = plan | {"size": _NUMBER} | dict.fromkeys(CLEARS, _FLAG)
    sized, levels = {"confidence": _NUMBER, "size": _NUMBER}, {"stop": _NUMBER, "target": _NUMBER}
    kinds: dict[tuple[str, ...], dict[str, Schema]] = {
        ("hold", "close_all", "note"): {},
        ("open_long", "open_short"): {
            "market": market,
            **sized,
            **levels,
            "plan": _or_null(entering),
            "strategy": _NAME,
        },
        ("add",): {"market": market, **sized, "stop": _NUMBER, "price": _NUMBER},
        ("close",): {"market": market, "fraction": _NUMBER},
        ("amend",): {"market": market, "order_id": _NAME, **levels, "plan": _or_null(amending)},
        ("cancel",): {"order_id": _NAME},
        ("alert",): {"market": market, "price": _NUMBER},
    }
    actions = [_object(action=_choice(*names), **fields, reasoning=_REASON) for names, fields in kinds.items()]
    return _object(actions={"type": "array", "items": {"anyOf": actions}, "maxItems": _MOST_ITEMS})


def _market(markets: Collection[str]) -> Schema:
    return _choice(*sorted(markets)) if 0 < len(markets) <= _MOST_CHOICES else _NAME


def _choice(*names: str) -> Schema:
    return {"type": "string", "enum": list(names)}


def _or_null(fields: dict[str, Schema]) -> Schema:
    return {"anyOf": [{"type": "null"}, _object(**fields)]}


def _object(**fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
