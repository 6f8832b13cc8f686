"""A league that is newer than the client may add fields, values and rules."""

import json
from decimal import Decimal as D

import httpx
import pytest
from msgspec import inspect
from msgspec.structs import fields

from app.engine.codec import encode
from app.rulebooks import load_rulebook
from skill_league import operations
from skill_league.types import events
from tests.client.test_operations import FUNCTIONS, request_of

REPLIES = {request_of(function).reply for function in FUNCTIONS.values()} | set(events.EventData.__args__)


def parts(kind):
    yield kind
    inner = [field.type for field in getattr(kind, "fields", ())] + list(getattr(kind, "types", ()))
    for each in inner + [getattr(kind, name) for name in ("type", "item_type", "value_type") if hasattr(kind, name)]:
        yield from parts(each)


@pytest.mark.parametrize("reply", sorted(REPLIES, key=str), ids=lambda reply: reply.__name__)
def test_no_reply_has_a_closed_set_of_fields_or_values(reply):
    found = list(parts(inspect.type_info(reply)))
    assert [each.cls for each in found if getattr(each, "forbid_unknown_fields", False)] == []
    # In a union with `str`, msgspec reads any text.
    unions = [each.types for each in found if isinstance(each, inspect.UnionType)]
    opened = {id(each) for union in unions if inspect.StrType() in union for each in union}
    closed = inspect.LiteralType | inspect.EnumType
    assert [each for each in found if isinstance(each, closed) and id(each) not in opened] == []


def test_unknown_rules_are_passed_over(scripted):
    rules = json.loads(encode(load_rulebook("open"))) | {"prices": "simulated", "exits": {"trailing": True}}
    rules["limits"] |= {"leverage": "7", "overnight": "0.5"}
    rules["venues"]["new"] = rules["venues"]["bybit"] | {"rebate": "0.1"}
    rules["ranking"]["figure"] = "sharpe"
    rules["fills"]["price"] = "auction"
    read = scripted(httpx.Response(200, json=rules))[0].rules()
    assert (read.limits.leverage, read.ranking.figure, read.fills.price) == (D(7), "sharpe", "auction")
    assert read.costs("new:BTC") == read.costs("bybit:BTCUSDT")


def test_an_order_of_an_unknown_type_is_read(scripted):
    order = dict.fromkeys(each.name for each in fields(events.OrderView) if each.required) | {
        "qty": "1",
        "why_withheld": False,
        "trail": "5",
    }
    order |= dict.fromkeys(("id", "venue", "symbol", "side", "type", "intent", "status", "placed_at"), "new")
    read = scripted(httpx.Response(200, json={"order": order, "parent": {}}))[0].order("ord_1_2").order
    assert (read.type, read.status, read.qty) == ("new", "new", 1)


def test_an_unknown_argument_of_a_command_is_sent():
    assert operations.place_order("BTC", "buy", stop=1, trail=5).fields["trail"] == 5
