"""What the order path measures of itself."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)

ORDER_WAIT = Histogram(
    "league_order_wait_seconds", "From a command's arrival at the engine to its decision.", buckets=_SECONDS
)
COMMIT_TIME = Histogram("league_commit_seconds", "The time that one batch takes to commit.", buckets=_SECONDS)
COMMIT_FAILURES = Counter("league_commit_failures", "Commits that failed, each followed by a reload.")
LEDGER_ENTRIES = Counter("league_ledger_entries", "Ledger entries that this process has committed.")
OVERLOADS = Counter("league_overloads", "Commands refused because too many were waiting.")
QUEUE_DEPTH = Gauge("league_queue_depth", "Commands in this process that have no answer yet.")
LEADING = Gauge("league_leading", "1 while this process is the one that does the duty.", ["duty"])
SET_ASIDE = Gauge("league_accounts_set_aside", "Accounts that stand still after an error in the engine.")
