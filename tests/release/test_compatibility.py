"""The comparisons must notice a break, or the tests that rest on them say nothing."""

import pytest

from tests.release.compatibility import Schemas, lost_values, openapi_breaks, signature_breaks
from tests.support.released import frozen

TEXT, NULL = {"type": "string"}, {"type": "null"}


def holding(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


@pytest.mark.parametrize(
    ("old", "new", "breaks_input", "breaks_reply"),
    [
        (holding(a=TEXT), holding(a=TEXT, b=TEXT), False, False),
        (holding(a=TEXT), holding(), True, True),
        (holding(a=TEXT), holding("b", a=TEXT, b=TEXT), True, False),
        (holding("a", a=TEXT), holding(a=TEXT), False, True),
        (TEXT, {"anyOf": [TEXT, NULL]}, False, True),
        ({"anyOf": [TEXT, NULL]}, TEXT, True, False),
        ({"enum": ["a", "b"]}, {"enum": ["a"]}, True, True),
        ({"enum": ["a"]}, {"enum": ["a", "b"]}, False, False),
        (TEXT | {"maxLength": 9}, TEXT | {"maxLength": 8}, True, False),
        ({"type": "array", "items": TEXT}, {"type": "array", "items": {"type": "number"}}, True, True),
    ],
)
def test_schemas(old, new, breaks_input, breaks_reply):
    found = [any(Schemas(old, new).breaks(old, new, "it", is_input=each)) for each in (True, False)]
    assert found == [breaks_input, breaks_reply]


def test_a_lost_route_and_a_field_lost_behind_references():
    changed = frozen("openapi")
    del changed["paths"]["/api/trades"], changed["components"]["schemas"]["PositionView"]["properties"]["stop"]
    found = set(openapi_breaks(frozen("openapi"), changed))
    assert {"GET /api/trades is gone", "GET /api/me 200.positions[].stop is gone"} <= found


def test_signatures():
    a, b = ["a", "POSITIONAL_OR_KEYWORD", "required"], ["b", "POSITIONAL_OR_KEYWORD", "1"]
    assert list(signature_breaks([a], [a, b])) == []
    assert list(signature_breaks([b], [a, b])) == ["b has moved", "a is new and has no default"]
    assert list(signature_breaks([a, b], [a])) == ["b is gone"]
    assert list(signature_breaks([b], [[*b[:2], "2"]])) == ["b has another default"]


def test_values():
    assert list(lost_values({"a": [{"b": 1}]}, {"a": [{"b": 1, "c": 2}]})) == []
    assert list(lost_values({"a": [{"b": 1}], "c": 2}, {"a": [{"b": 3}]})) == [".a[0].b was 1 and is 3", ".c is gone"]
