"""Each kind of fault once, under trading load. `python -m benchmarks.faults` is the long run, and it also times."""

import pytest

from tests.support.faults.run import plan, run_faults
from tests.support.faults.stage import FAULTS

SEED = 1


@pytest.mark.timeout(400)
def test_no_fault_loses_or_doubles_a_command_or_a_funding_payment(tmp_path):
    report = run_faults(tmp_path, SEED, plan(SEED), agents=4)
    assert report.findings == []
    assert report.faults == {fault.__name__: 1 for faults in FAULTS.values() for fault in faults}
    assert report.counts["acknowledged"]
    assert report.counts["funding payments"]
