import time

from limits.storage import storage_from_string

from app.web.page_counts import PAGE_COUNTS_URI


def test_a_window_opened_while_the_clock_was_ahead_ends_when_it_steps_back(monkeypatch):
    counts, now_s = storage_from_string(PAGE_COUNTS_URI), time.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now_s + 3 * 86_400)
        assert [counts.incr("visitor", 60) for _ in range(2)] == [1, 2]
    assert [counts.incr("visitor", 60) for _ in range(2)] == [1, 2]
