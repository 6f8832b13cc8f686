"""Prometheus metrics of one league's order path."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Metrics:
    def __init__(self, queue_depth: Callable[[], int], set_aside: Callable[[], int] = lambda: 0) -> None:
        self.registry = registry = CollectorRegistry()

        def seconds(name: str, meaning: str) -> Histogram:
            return Histogram(name, meaning, buckets=_SECONDS, registry=registry)

        def counter(name: str, meaning: str) -> Counter:
            return Counter(name, meaning, registry=registry)

        def gauge(name: str, meaning: str, read: Callable[[], int]) -> None:
            Gauge(name, meaning, registry=registry).set_function(read)

        self.order_wait = seconds(
            "league_order_wait_seconds", "From a command's arrival at the engine to its decision."
        )
        self.commit_time = seconds("league_commit_seconds", "The time that one batch takes to commit.")
        self.commit_failures = counter("league_commit_failures", "Commits that failed, each followed by a reload.")
        self.ledger_entries = counter("league_ledger_entries", "Ledger entries that this process has committed.")
        self.overloads = counter("league_overloads", "Commands refused because too many were waiting.")
        self.leading = Gauge(
            "league_leading", "1 while this process is the one that does the duty.", ["duty"], registry=registry
        )
        gauge("league_queue_depth", "Commands in this process that have no answer yet.", queue_depth)
        gauge("league_accounts_set_aside", "Accounts that stand still after an error in the engine.", set_aside)
