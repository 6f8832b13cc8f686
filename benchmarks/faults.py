"""Faults under trading load, on the split topology with a real PostgreSQL and Redis.

    python -m benchmarks.faults [--seed N] [--faults N]

It exits with 1 if a command, a stop or a settlement was lost or doubled, a venue's limit was exceeded, a ledger does
not verify, or a standby took more than ten seconds to trade. The servers' logs are then kept.
"""

import argparse
import logging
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
    parser.add_argument("--faults", type=int, default=200)
    options = parser.parse_args()

    # It warns of each frame that the exchange sends to an engine that has just been killed.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    folder, began_s = tempfile.mkdtemp(prefix="league-faults-"), time.monotonic()
    print(f"seed {options.seed}, logs in {folder}", flush=True)
    report = run_faults(folder, options.seed, plan(options.seed, options.faults), say=partial(print, flush=True))

    print(f"\n{report.faults.total()} faults in {time.monotonic() - began_s:.0f} s")
    print(*report.lines(), sep="\n")
    for name, times_s in sorted(report.takeovers_s.items()):
        print(
            f"{name}: a standby traded after {statistics.median(times_s):.1f} s (median), {max(times_s):.1f} s (worst)"
        )
        if max(times_s) > LONGEST_TAKEOVER_S:
            report.findings.append(f"after {name}, a standby took {max(times_s):.1f} s")
    if report.findings:
        sys.exit("\n".join(["FAILED", *report.findings]))
    print("No command, stop or settlement was lost or doubled, no limit was exceeded, and every ledger verifies.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
