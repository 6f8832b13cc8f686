"""Faults under trading load, simulated in process on virtual time, with 80 markets held under the venues' limits.

    python -m benchmarks.simulation [--seed N] [--faults N] [--jobs N] [--episode N]

The faults are dealt into episodes, each with a league and a seed of its own. It exits with 1 if a command, a stop or a
settlement was lost or doubled, a venue's limit was exceeded or a ledger does not verify. It then keeps the episode's
files and prints the command that repeats it.
"""

import argparse
import gc
import hashlib
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.support.faults.report import Report
from tests.support.simulation.episode import plan, run_episode

FAULTS_PER_EPISODE = 250


def run(seed: int, faults: int, episode: int) -> tuple[Report, float]:
    gc.set_threshold(50_000)
    began_s, name = time.process_time(), f"{seed}.{episode}"
    folder = tempfile.mkdtemp(prefix=f"league-simulation-{name}-")
    report = run_episode(folder, name, plan(name, min(FAULTS_PER_EPISODE, faults - episode * FAULTS_PER_EPISODE)))
    if report.findings:
        again = f"python -m benchmarks.simulation --seed {seed} --faults {faults} --episode {episode}"
        report.findings.append(f"Its files are in {folder}. To repeat it: {again}")
    else:
        shutil.rmtree(folder)
    return report, time.process_time() - began_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="episodes to run at once")
    parser.add_argument("--episode", type=int, help="run only this one")
    options = parser.parse_args()
    episodes = range(-(-options.faults // FAULTS_PER_EPISODE))
    if options.faults < 1 or options.jobs < 1 or options.episode not in (None, *episodes):
        parser.error(f"--faults and --jobs must be at least 1, and --episode from 0 to {len(episodes) - 1}")
    chosen = episodes if options.episode is None else [options.episode]

    total, total_s, failed = Report(), 0.0, []
    with ProcessPoolExecutor(min(options.jobs, len(chosen))) as pool:
        results = pool.map(partial(run, options.seed, options.faults), chosen)
        for episode, (report, taken_s) in zip(chosen, results, strict=True):
            digest = hashlib.sha256("".join(report.heads.values()).encode()).hexdigest()[:16]
            print(f"episode {episode}: ledgers {digest}, {taken_s:.0f} s", *report.findings, sep="\n  ", flush=True)
            total.faults += report.faults
            for name, count in report.counts.items():
                so_far = total.counts[name]
                total.counts[name] = max(so_far, count) if name.startswith("peak") else so_far + count
            total_s += taken_s
            failed += [episode] * bool(report.findings)
    print(f"\n{total.faults.total():,} faults in {total_s:.0f} s of processor time", *total.lines(), sep="\n")
    if failed:
        sys.exit(f"FAILED in episodes {failed}")
    print("No command, stop or settlement was lost or doubled, no limit was exceeded, and every ledger verifies.")


if __name__ == "__main__":
    main()
