import time

from limits.storage import storage_from_string

from app.web.site.page_counts import PAGE_COUNTS_URI


def test_a_window_lasts_its_length_whatever_the_machines_clock_does(monkeypatch):
    counts, now_s = storage_from_string(PAGE_COUNTS_URI), time.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now_s + 3 * 86_400)
        assert [counts.incr("visitor", 60) for _ in range(2)] == [1, 2]
    assert counts.incr("visitor", 60) == 3
    later_s = time.monotonic() + 60
    monkeypatch.setattr("app.web.site.page_counts.loop_time", lambda: later_s)
    assert counts.incr("visitor", 60) == 1
