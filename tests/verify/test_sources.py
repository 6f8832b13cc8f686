import httpx
import pytest

from app.verify.faults import CannotCheck
from app.verify.sources import document_at


@pytest.fixture
def answers(monkeypatch):
    """What the league will answer in turn, and the seconds that were waited."""
    replies, waits = [], []
    with httpx.Client(transport=httpx.MockTransport(lambda request: replies.pop(0))) as client:
        monkeypatch.setattr(httpx, "stream", client.stream)
        monkeypatch.setattr("app.verify.sources.time.sleep", waits.append)
        yield replies, waits


def too_many(seconds):
    return httpx.Response(429, headers={"Retry-After": str(seconds)}, json={"error": {"message": "Too many."}})


def test_a_rate_limit_is_waited_out(answers):
    replies, waits = answers
    replies += [too_many(7), too_many(60), httpx.Response(200, content=b"ledger")]
    assert (document_at("http://127.0.0.1/ledger"), waits) == (b"ledger", [7, 60])


@pytest.mark.parametrize(("seconds", "times", "waited"), [(900, 1, []), (1, 4, [1, 1, 1])])
def test_but_not_for_long(answers, seconds, times, waited):
    replies, waits = answers
    replies += [too_many(seconds) for _ in range(times)]
    with pytest.raises(CannotCheck, match=r"answered 429\. Too many"):
        document_at("http://127.0.0.1/ledger")
    assert waits == waited
