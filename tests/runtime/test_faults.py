"""The faults that only real processes can show. `python -m benchmarks.faults` is the long run, and it also times."""

import pytest

from tests.support.faults import kinds
from tests.support.faults.run import plan, run_faults

ROUNDS = [
    [kinds.kill_engine, kinds.lose_commit_reply, kinds.restart_redis],
    [kinds.pause_engine, kinds.crash_postgres],
]


@pytest.mark.timeout(600)
def test_no_fault_loses_or_doubles_a_command_a_stop_or_a_settlement(tmp_path):
    report = run_faults(tmp_path, 1, ROUNDS, agents=2, per_venue=3)
    assert report.findings == []
    assert report.counts["acknowledged"]
    assert report.counts["stops filled from bars"]
    assert report.counts["funding payments"]


def test_a_long_run_has_every_fault_and_never_two_in_one_part():
    rounds, part_of = plan(1, 200), {fault: part for part, faults in kinds.FAULTS.items() for fault in faults}
    assert sum(map(len, rounds)) == 200
    assert {fault for faults in rounds for fault in faults} == part_of.keys()
    for faults in rounds:
        assert len({part_of[fault] for fault in faults}) == len(faults)
        assert kinds.stop_for_a_day not in faults or len(faults) == 1
