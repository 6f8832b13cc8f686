from datetime import datetime
from types import SimpleNamespace

import httpx
import pytest
from sqlalchemy import text
from standardwebhooks import Webhook, WebhookVerificationError

from app.engine.times import DAY_MS, from_rfc3339, to_datetime
from app.store.queries.blocks import lift_blocks
from app.webhooks.delivery import pause_ms
from tests.support.events import block, events_of, store_of, take_turns
from tests.support.inprocess import running_league
from tests.support.receiver import Receiver
from tests.support.server import accepted, refused, wait_for

PRIVATE = {"LEAGUE_WEBHOOK_ALLOW_PRIVATE": "true"}


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    with running_league(tmp_path_factory.mktemp("hooks"), PRIVATE) as server:
        yield server


@pytest.fixture
def any_league(tmp_path, store_url):
    with running_league(tmp_path, PRIVATE | {"LEAGUE_DATABASE_URL": store_url}) as server:
        yield server


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def set_hook(trader, url, **fields):
    return accepted(trader.put("/api/webhook", url=url, **fields))


def hook_once(trader, **wanted):
    def look():
        hook = accepted(trader.get("/api/webhook"))
        return wanted.items() <= hook.items() and hook

    return wait_for(look, f"a webhook with {wanted}")


def test_a_kill_loses_no_event_and_repeats_only_the_one_under_way(any_league, receiver, monkeypatch):
    trader, stranger = any_league.join(), any_league.join()
    secret = set_hook(trader, receiver.url)["secret"]
    take_turns(trader, 1)
    hook_once(trader, delivered_seq=4)
    receiver.answering.clear()
    take_turns(stranger, 1)
    take_turns(trader, 1)
    receiver.wait_for_requests(4)

    any_league.kill()
    receiver.answering.set()
    any_league.start("alive")
    assert hook_once(trader, delivered_seq=7)["secret"] == secret

    # The library refuses a stamp that is far from the receiver's time.
    clock = SimpleNamespace(now=lambda tz: to_datetime(any_league.world.now_ms()), fromtimestamp=datetime.fromtimestamp)
    monkeypatch.setattr("standardwebhooks.webhooks.datetime", clock)
    events = events_of(trader)
    verified = [Webhook(secret).verify(request.body, request.headers) for request in receiver.requests]
    assert verified == [events[seq - 1] for seq in (2, 3, 4, 5, 5, 6, 7)]
    ids = [request.headers["webhook-id"] for request in receiver.requests]
    assert (ids[3], len(set(ids))) == (ids[4], 6)
    assert accepted(stranger.get("/api/webhook"))["url"] is None
    with pytest.raises(WebhookVerificationError):
        Webhook(set_hook(stranger, receiver.url)["secret"]).verify(
            receiver.requests[0].body, receiver.requests[0].headers
        )


def test_it_is_switched_off_after_twenty_failures_and_resumes_when_set_again(any_league, receiver):
    trader, bystander = any_league.join(), any_league.join()
    position, stops = bystander.enter()["position"], iter(range(98001, 99000))
    receiver.status = 500
    secret = set_hook(trader, receiver.url, after=0)["secret"]

    def skip_the_pause():
        with database.writing() as session:
            session.connection().execute(text("UPDATE webhooks SET retry_ms = 0"))
        # Any commit makes the server look for work.
        accepted(bystander.patch(f"/api/positions/{position['id']}", stop=next(stops)))

    with store_of(any_league) as database:
        for count in range(1, 21):
            wait_for(lambda count=count: accepted(trader.get("/api/webhook"))["failures"] >= count, f"failure {count}")
            skip_the_pause()
    take_turns(trader, 1)
    hook = hook_once(trader, active=False, failures=20, last_error="The receiver answered 500.")
    assert "from event 1" in hook["notice"]
    assert receiver.seqs == [1] * 20

    receiver.status = 200
    again = set_hook(trader, receiver.url)
    assert (again["active"], again["secret"], again["delivered_seq"], again["failures"]) == (True, secret, 0, 0)
    hook_once(trader, delivered_seq=4)
    assert receiver.seqs[20:] == [1, 2, 3, 4]
    assert "switched off" in any_league.log
    assert "hush-hush" not in any_league.log


def test_a_failure_is_retried_by_itself_and_a_success_clears_the_count(league, receiver):
    trader = league.join()
    receiver.status = 503
    set_hook(trader, receiver.url)
    take_turns(trader, 1)
    assert hook_once(trader, last_error="The receiver answered 503.")["next_attempt_at"]
    receiver.status = 200
    hook_once(trader, delivered_seq=4, failures=0, last_error=None, next_attempt_at=None)
    assert (set(receiver.seqs[:-2]), receiver.seqs[-2:]) == ({2}, [3, 4])


def test_the_pauses_start_at_a_second_and_span_eight_hours():
    pauses_s = [pause_ms(failures) // 1000 for failures in range(1, 20)]
    assert pauses_s[:4] == [1, 2, 4, 8]
    assert sum(pauses_s) == 4095 + 7 * 3600


def test_slow_receivers_delay_nobody(league, receiver):
    with Receiver() as slow:
        slow.answering.clear()
        stuck = [league.join() for _ in range(12)]
        for each in stuck:
            set_hook(each, slow.url, after=0)
        slow.wait_for_requests(12)
        trader = league.join()
        set_hook(trader, receiver.url)
        take_turns(trader, 1)
        hook_once(trader, delivered_seq=4)
        assert receiver.seqs == [2, 3, 4]
        for each in stuck:
            assert accepted(each.get("/api/webhook"))["delivered_seq"] == 0
            accepted(each.delete("/api/webhook"))


def test_a_request_under_way_does_not_undo_a_change_of_address(league, receiver):
    trader = league.join()
    with Receiver() as old:
        old.answering.clear()
        first = set_hook(trader, old.url, after=0)
        old.wait_for_requests(1)
        second = set_hook(trader, receiver.url)
    hook_once(trader, delivered_seq=1, url=receiver.url)
    assert receiver.seqs == [1]
    assert first["secret"] != second["secret"]


def test_deleting_forgets_the_address_the_secret_and_the_place(league, receiver):
    trader = league.join()
    first = set_hook(trader, receiver.url)
    gone = accepted(trader.delete("/api/webhook"))
    assert (gone["url"], gone["secret"], gone["active"]) == (None, None, False)
    assert accepted(trader.get("/api/webhook")) == accepted(trader.delete("/api/webhook")) == gone
    take_turns(trader, 1)
    assert refused(trader.put("/api/webhook", url=receiver.url, after=5), 422, "invalid_request")["field"] == "after"
    assert set_hook(trader, receiver.url)["secret"] != first["secret"]
    trader.enter()
    hook_once(trader, delivered_seq=5)
    assert receiver.seqs == [5]


def test_by_default_a_receiver_on_loopback_is_refused(server, receiver):
    trader = server.join()
    for url in (receiver.url, receiver.url.replace("http:", "https:")):
        error = refused(trader.put("/api/webhook", url=url), 422, "invalid_request")
        assert error["field"] == "url"
        assert "hush-hush" not in str(error)
    assert accepted(trader.get("/api/webhook"))["url"] is None


def test_nothing_is_sent_while_the_agent_is_blocked(league, receiver):
    trader, bystander = league.join(), league.join()
    take_turns(trader, 1)
    receiver.answering.clear()
    set_hook(trader, receiver.url, after=0)
    receiver.wait_for_requests(1)
    subject = block(league, trader)
    receiver.answering.set()
    with Receiver() as other:
        set_hook(bystander, other.url)
        take_turns(bystander, 2)
        hook_once(bystander, delivered_seq=7)
    assert receiver.seqs == [1]

    with store_of(league) as database, database.writing() as session:
        lift_blocks(session, subject)
    receiver.wait_for_requests(4)
    assert receiver.seqs == [1, 2, 3, 4]


def test_gone_switches_it_off_at_once_and_says_why(league, receiver):
    trader, receiver.status = league.join(), 410
    set_hook(trader, receiver.url, after=0)
    hook = hook_once(trader, active=False)
    assert (len(receiver.requests), hook["next_attempt_at"]) == (1, None)
    assert "410 Gone" in hook["last_error"]
    assert "410 Gone" in hook["notice"]
    receiver.status = 204
    set_hook(trader, receiver.url)
    hook_once(trader, active=True, delivered_seq=1)


def test_retry_after_puts_off_the_next_attempt(league, receiver):
    trader, receiver.status, receiver.headers = league.join(), 429, {"Retry-After": "600"}
    began_s = league.world.now_ms() / 1000
    set_hook(trader, receiver.url, after=0)
    due_s = from_rfc3339(hook_once(trader, failures=1)["next_attempt_at"]) / 1000
    assert began_s + 598 < due_s < league.world.now_ms() / 1000 + 602


@pytest.mark.parametrize(
    ("header", "wait_ms"),
    [
        ("120", 120_000),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 37_000),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 37_000),
        ("Sun Nov  6 08:49:37 1994", 37_000),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0),
        ("Fri, 31 Dec 9999 23:59:59 GMT", DAY_MS),
        pytest.param("9" * 5000, DAY_MS, id="huge"),
        *((unreadable, 0) for unreadable in ("", "-5", "soon", "²", "Sun, 99 Nov 1994 08:49:37 GMT")),
    ],
)
def test_retry_after_is_seconds_or_a_date_up_to_a_day(header, wait_ms):
    refusal = httpx.Response(429, headers={"Retry-After": header.encode()})
    assert pause_ms(1, refusal, from_rfc3339("1994-11-06T08:49:00Z")) == max(wait_ms, 1000)
