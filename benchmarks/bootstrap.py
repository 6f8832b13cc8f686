"""The league's bootstrap against one scipy.stats.bootstrap per agent. Run: python -m benchmarks.bootstrap"""

import os
import sys
import time

# One core for each side. numpy reads this as it loads, and its idle threads would count as processor time.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from scipy import stats  # type: ignore[import-untyped]

from app.engine.rulebook import Scoring
from app.rulebooks import load_rulebook
from app.scoring.bootstrap import Days, ranges

AGENTS = 1000
DAYS = 90
LEAST_RATIO = 15


def random_agent(random: np.random.Generator) -> Days:
    trades = random.integers(1, 10, DAYS)
    return Days((random.normal(0, np.sqrt(trades)) * 1e6).astype(np.int64), trades)


def scipy_low(days: Days, rules: Scoring, random: np.random.Generator) -> float:
    result = stats.bootstrap(
        (days.r_millionths / 1e6, days.trades),
        lambda sums, trades, axis: sums.sum(axis) / trades.sum(axis),
        paired=True,
        vectorized=True,
        n_resamples=rules.resamples,
        confidence_level=float(rules.range_share),
        method="percentile",
        rng=random,
    )
    return float(result.confidence_interval.low)


def main() -> int:
    rules = load_rulebook().scoring
    random = np.random.default_rng(0)
    agents = [random_agent(random) for _ in range(AGENTS)]

    # Processor time, so that a busy machine does not sway the ratio.
    started_s = time.process_time()
    found = ranges(agents, rules)
    league_s = time.process_time() - started_s
    lows = [scipy_low(days, rules, random) for days in agents]
    scipy_s = time.process_time() - started_s - league_s

    gap = max(abs(float(own.low) - low) for own, low in zip(found, lows, strict=True) if own)
    print(f"{AGENTS} agents of {DAYS} days: league {league_s:.2f} s, scipy {scipy_s:.2f} s")
    print(f"largest difference in skill score: {gap:.4f}R")
    print(f"ratio: {scipy_s / league_s:.1f} (at least {LEAST_RATIO})")
    return 0 if scipy_s >= LEAST_RATIO * league_s else 1


if __name__ == "__main__":
    sys.exit(main())
