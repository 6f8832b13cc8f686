"""An episode of the simulation: a new league, rounds of faults, and the judgement. Its seed fixes all of it."""

import asyncio
import random
import traceback
from pathlib import Path

from tests.support.faults.report import LOOKS_FOR_FUNDING, Evidence, Report, future_findings
from tests.support.simulation.kinds import FAULTS, PLANTED_ERROR
from tests.support.simulation.stage import Stage

# Small rounds too, in which no other fault's gap can make up for one that the league has missed.
_ROUND_SIZES = (3, 10, 60, 90, 120)
_WEIGHTS = {fault: weight for faults in FAULTS.values() for fault, weight in faults.items()}


def plan(seed, how_many):
    """Rounds of faults. The league is left to catch up after each."""
    chance, rounds = random.Random(f"plan {seed}"), []
    while how_many:
        rounds.append(chance.choices(list(_WEIGHTS), _WEIGHTS.values(), k=min(how_many, chance.choice(_ROUND_SIZES))))
        how_many -= len(rounds[-1])
    return rounds


def run_episode(folder, seed, rounds, per_venue=40):
    """Leaves in `folder` the store, a log of the league and the faults, and the true prices."""
    folder, report = Path(folder), Report()
    with Stage(folder, seed, per_venue) as stage:
        try:
            began_ms = stage.now_ms()
            stage.world.run(stage.mend, patience_s=None)
            for number, faults in enumerate(rounds):
                stage.world.run(_play_round, stage, faults, f"{seed} {number}", report, patience_s=None)
            stage.world.run(stage.end_traffic)
            _judge(stage, folder, report)
            report.counts["simulated minutes"] = (stage.now_ms() - began_ms) // 60_000
        except Exception:
            report.findings.append(traceback.format_exc())
        (folder / "league.log").write_text(stage.server.log)
    return report


async def _play_round(stage, faults, seed, report):
    async def strike(part):
        chance = random.Random(f"{part} {seed}")
        for fault in [fault for fault in faults if fault in FAULTS[part]]:
            await asyncio.sleep(chance.randint(0, 3))
            # Within the moment too, such as between a commit and its answers.
            for _ in range(chance.randrange(12)):
                await asyncio.sleep(0)
            stage.server._lines.append(f"{stage.now_ms()} FAULT {fault.__name__}\n")
            await fault(stage, chance)
            report.faults[fault.__name__] += 1

    await asyncio.gather(*map(strike, FAULTS))
    await stage.mend()
    report.findings += future_findings(stage.server.database, stage.now_ms())


def _judge(stage, folder, report):
    def download(path):
        (file := folder / "ledger.jsonl").write_bytes(stage.server.http.get(path).content)
        return file

    for _ in range(LOOKS_FOR_FUNDING):
        stage.world.advance(30)
        if not (evidence := Evidence(stage.server, stage.exchange, stage.agents)).lacks_funding():
            break
    evidence.save(folder)
    evidence.judge(report, download)
    if stage.server.log.count("Traceback") > stage.server.log.count(f"ArithmeticError: {PLANTED_ERROR}"):
        report.findings.append("league.log shows an error that nobody foresaw")
