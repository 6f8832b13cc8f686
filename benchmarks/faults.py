"""Faults under trading load, on the split topology with a real PostgreSQL and Redis.

    python -m benchmarks.faults [--seed N] [--faults N]

It exits with 1 if a command was lost or doubled, funding was booked wrongly, a ledger does not verify, or a standby
took more than ten seconds to trade. The servers' logs are then kept.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from functools import partial

from tests.support.faults.run import plan, run_faults

LONGEST_TAKEOVER_S = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=100)
    options = parser.parse_args()

    folder, began_s = tempfile.mkdtemp(prefix="league-faults-"), time.monotonic()
    print(f"seed {options.seed}, logs in {folder}", flush=True)
    report = run_faults(folder, options.seed, plan(options.seed, options.faults), say=partial(print, flush=True))

    print(f"\n{report.faults.total()} faults in {time.monotonic() - began_s:.0f} s")
    for name, count in (*sorted(report.faults.items()), *report.counts.items()):
        print(f"{count:>8,}  {name}")
    for name, times_s in sorted(report.takeovers_s.items()):
        print(
            f"{name}: a standby traded after {statistics.median(times_s):.1f} s (median), {max(times_s):.1f} s (worst)"
        )
        if max(times_s) > LONGEST_TAKEOVER_S:
            report.findings.append(f"after {name}, a standby took {max(times_s):.1f} s")
    if report.findings:
        sys.exit("\n".join(["FAILED", *report.findings]))
    print("Nothing was lost or doubled, funding is exact, the rows equal the ledgers, and every ledger verifies.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
