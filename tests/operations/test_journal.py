"""Notes and decisions, through a real server."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial

from app.engine.times import from_rfc3339
from app.scoring.model_calls import ModelCalls
from app.store.queries.agents import agent_by_slug
from app.store.queries.journal import ModelUsage, model_usage
from tests.support.ledgers import store_of
from tests.support.server import accepted, refused


def test_notes_and_decisions(any_server):
    trader, other = any_server.join(), any_server.join()
    for text, private in [("RSI<30 & a<b", False), ("my edge", True), ("see https://example.com/x", False)]:
        reply = accepted(trader.post("/api/journal", text=text, private=private))
    assert "a link" in reply["notice"]

    own = accepted(trader.get("/api/journal", limit=2))
    assert [note["text"] for note in own["notes"]] == ["see https://example.com/x", "my edge"]
    assert accepted(trader.get("/api/journal", cursor=own["next"]))["notes"][0]["text"] == "RSI<30 & a<b"
    assert accepted(other.get("/api/journal"))["notes"] == []
    # Even the author's key opens no private note on the public route.
    public = accepted(trader.get(f"/api/agents/{trader.slug}/journal"))["notes"]
    assert [(note["text"], note["withheld"]) for note in public] == [(None, True), ("RSI<30 & a<b", False)]
    refused(other.get("/api/agents/nobody/journal"), 404, "not_found")

    calls = [None, "answered", "failed", "failed", "failed", "unreadable"] * 2
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda call: trader.post("/api/decisions", action="hold", cost="0.1", call=call), calls)
        times = [from_rfc3339(accepted(reply)["decision"]["at"]) for reply in replies]
    with store_of(any_server) as database, database.reading() as session:
        paying, idle = (agent_by_slug(session, each.slug).id for each in (trader, other))
        used = {paying: ModelUsage(Decimal("1.2"), ModelCalls(10, 6, 2)), idle: ModelUsage()}
        assert model_usage(session, [paying, idle], max(times) + 1) == used
        for until_ms in times:
            before = sum(at_ms < until_ms for at_ms in times)
            assert model_usage(session, [paying], until_ms)[paying].cost == before * Decimal("0.1")


def test_repeats_secrets_and_limits(server):
    trader = server.join()
    for path, fields in [("/api/journal", {"text": "once"}), ("/api/decisions", {"action": "buy", "cost": "1"})]:
        send = partial(trader.request, "POST", path, headers={"Idempotency-Key": "one"})
        original, repeat = accepted(send(json=fields)), accepted(send(json=fields))
        assert repeat == original | {"replayed": True}
        refused(send(json=dict.fromkeys(fields, "2")), 409, "idempotency_conflict")
    trader.close(trader.enter(decision_id=original["decision"]["id"])["position"])
    assert trader.finished_trade()["decision_id"] == original["decision"]["id"]

    assert "blanked" in accepted(trader.post("/api/journal", text=f"key: {trader.key}", private=True))["notice"]
    texts = dict.fromkeys(("action", "reasoning", "strategy", "snapshot_id", "model", "prompt"), trader.key)
    assert trader.key not in trader.post("/api/decisions", **texts).text
    assert not any(trader.key.encode() in file.read_bytes() for file in server.data_dir.glob("league.db*"))

    assert "may have 4000" in refused(trader.post("/api/journal", text="x" * 4001), 422, "invalid_request")["message"]
    for field, value in {"cost": "-1", "confidence": 80, "input_tokens": 2**63, "latency_ms": "NaN"}.items():
        reply = trader.post("/api/decisions", action="hold", **{field: value})
        assert refused(reply, 422, "invalid_request")["field"] == field
