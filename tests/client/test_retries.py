"""What is sent again, when, and what is raised."""

import json
from itertools import islice

import httpx
import pytest

from skill_league import Refused, Unreachable

LOST = httpx.ReadError("lost")
DOWN = httpx.Response(502, html="Bad gateway")
NO_WEBHOOK = httpx.Response(200, json={})


def refusal(status, code, retryable=True, **headers):
    error = {"code": code, "message": "No.", "retryable": retryable}
    return httpx.Response(status, json={"error": error}, headers=headers)


def page(*seqs):
    events = [{"seq": seq, "type": "new_kind", "at": "", "data": {"any": [1]}} for seq in seqs]
    return httpx.Response(200, json={"events": events, "next": None, "last_seq": seqs[-1]})


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.place_order("BTC", "buy", stop=1, qty=1),
        lambda client: client.cancel_order("ord_1_2"),
        lambda client: client.amend_position("pos_1_2", stop=1),
        lambda client: client.add_to_position("pos_1_2", qty=1),
        lambda client: client.close_position("pos_1_2"),
        lambda client: client.write_note("Hello."),
        lambda client: client.log_decision("hold"),
    ],
)
def test_a_write_is_repeated_under_one_id_and_the_next_has_another(scripted, call):
    client, sent = scripted(LOST, DOWN, refusal(422, "a_new_rule", retryable=False))
    for _ in range(2):
        with pytest.raises(Refused, match="a_new_rule"):
            call(client)
    ids = [
        each.headers.get("idempotency-key") or (each.url.params or json.loads(each.content))["client_order_id"]
        for each in sent
    ]
    assert ids[0] == ids[1] == ids[2] != ids[3]


@pytest.mark.parametrize("call", [lambda client: client.join("Name"), lambda client: client.replace_key()])
def test_a_call_for_a_key_is_repeated_only_if_it_had_no_effect(scripted, call):
    for last, raised in ((LOST, Unreachable), (DOWN, Refused)):
        client, sent = scripted(httpx.ConnectError("refused"), refusal(429, "rate_limited"), last)
        with pytest.raises(raised):
            call(client)
        assert (len(sent), client.key) == (3, "key")


def test_pauses_double_up_to_a_limit_and_end_within_its_patience(scripted, pauses):
    client, _ = scripted(LOST, patience_s=60)
    with pytest.raises(Unreachable, match="GET /api/me got no answer"):
        client.account()
    assert 52 <= sum(pauses) <= 60
    for pause, most in zip(pauses, [0.25, 0.5, 1, 2, 4, *[8] * 20], strict=False):
        assert most / 2 <= pause <= most


def test_it_waits_as_long_as_it_is_told_unless_that_is_beyond_its_patience(scripted, pauses):
    soon, late = (refusal(429, "rate_limited", **{"Retry-After": seconds}) for seconds in ("7", "3600"))
    client, _ = scripted(soon, NO_WEBHOOK, late)
    assert client.webhook().url is None
    with pytest.raises(Refused) as raised:
        client.webhook()
    assert (raised.value.retry_after_s, [int(pause) for pause in pauses]) == (3600, [7])


def test_with_no_patience_it_tries_once(scripted):
    client, sent = scripted(DOWN, patience_s=0)
    with pytest.raises(Refused, match="http_502"):
        client.account()
    assert len(sent) == 1


@pytest.mark.parametrize("body", [b"", b"\xff", b"[]", b'{"error": "no"}', b'{"error": {"code": 5}}'])
def test_a_refusal_that_is_not_the_leagues_has_its_status_as_its_code(scripted, body):
    with pytest.raises(Refused, match="http_403"):
        scripted(httpx.Response(403, content=body))[0].account()


def test_events_outlast_an_outage_but_not_a_bad_key(scripted):
    client, sent = scripted(page(1, 2), LOST, DOWN, page(3), refusal(401, "unauthorized", False), patience_s=0)
    events = client.events()
    assert [(event.seq, event.type) for event in islice(events, 3)] == [(seq, "new_kind") for seq in (1, 2, 3)]
    with pytest.raises(Refused, match="unauthorized"):
        next(events)
    assert [each.url.params["after"] for each in sent] == ["0", "2", "2", "2", "3"]


class Cut(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __iter__(self):
        yield b"the first half"
        raise LOST

    async def __aiter__(self):
        for chunk in self:
            yield chunk


def test_a_download_is_whole_or_absent(scripted, tmp_path):
    (file := tmp_path / "ledger").write_bytes(b"old")
    for answer in (httpx.Response(200, stream=Cut()), httpx.Response(200, html="Welcome")):
        with pytest.raises(Unreachable):
            scripted(answer, patience_s=0)[0].download("/api/export/archive", file)
        assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], b"old")
    client, _ = scripted(httpx.Response(200, stream=Cut()), DOWN, httpx.Response(200, content=b"whole"))
    client.download("/api/export/archive", file)
    assert file.read_bytes() == b"whole"


def test_a_web_page_is_no_reply(scripted):
    client, _ = scripted(httpx.Response(200, html="Welcome"))
    for call in (client.markets, client.export_archive):
        with pytest.raises(Unreachable, match="as a league does"):
            call()


@pytest.mark.parametrize("slug", ["..", "a/b?c#d", "{slug}"])
def test_an_id_stays_one_part_of_the_path(scripted, slug):
    client, sent = scripted(httpx.Response(200))
    client.ledger(slug)
    assert (sent[0].url.path, sent[0].url.raw_path.count(b"/")) == (f"/api/agents/{slug}/ledger", 4)
