"""The judgement of a fault run, whether of real processes or simulated."""

import pickle
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from sqlalchemy import select, text

from app.engine.times import from_rfc3339
from app.store.tables.trading import LedgerRow
from tests.support.faults import checks, oracle
from tests.support.faults.prices import VENUES
from tests.support.ledgers import store_of

# How often, half a minute apart, to look for the last rates, which wait for their turn under the venues' limits.
LOOKS_FOR_FUNDING = 30

_LATEST_TIMES = """
    SELECT 'a night', max(cutoff_ms) FROM nights UNION ALL SELECT 'an equity mark', max(at_ms) FROM mark_times
    UNION ALL SELECT 'a snapshot', max(cycle_ms) FROM snapshots UNION ALL SELECT 'a trade', max(closed_ms) FROM trades
    UNION ALL SELECT 'a trading day', max(day_ms) FROM accounts
"""


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    takeovers_s: dict = field(default_factory=lambda: defaultdict(list))
    counts: Counter = field(default_factory=Counter)
    findings: list = field(default_factory=list)
    # The last hash of each agent's ledger.
    heads: dict = field(default_factory=dict)

    def lines(self):
        return [f"{count:>10,}  {name}" for name, count in (*sorted(self.faults.items()), *self.counts.items())]


def future_findings(database, now_ms):
    """Ask after each round, because the time that a later one skips would catch up with what was published."""
    with database.reading() as session:
        # An entry's text begins with its agent and then its time.
        stamp = max((entry.split('"', 6)[5] for entry in session.scalars(select(LedgerRow.text))), default=None)
        latest = [*session.execute(text(_LATEST_TIMES)), ("a ledger entry", stamp and from_rfc3339(stamp))]
        return oracle.future_findings({what: at_ms for what, at_ms in latest if at_ms}, now_ms)


class Evidence:
    """What a league has stored of these agents, and what the oracle makes of it."""

    def __init__(self, server, exchange, agents):
        self._exchange, self._agents = exchange, agents
        with store_of(server) as database, database.reading() as session:
            self._records = [checks.Record(session, agent.slug) for agent in agents]
        self._verdicts = [oracle.judge(record.entries, exchange.truth()) for record in self._records]

    def lacks_funding(self):
        return any("no funding" in finding for verdict in self._verdicts for finding in verdict.findings)

    def save(self, folder):
        """This is what it takes to look into a finding."""
        ledgers = {record.slug: record.entries for record in self._records}
        (folder / "ledgers-and-truth.pickle").write_bytes(pickle.dumps((ledgers, self._exchange.truth())))

    def judge(self, report, public_ledger):
        """`public_ledger` turns the path of a ledger's download into an address or a file."""
        exchange = self._exchange
        mids = {key: exchange.bid(key) for key in exchange.markets}
        for agent, record, verdict in zip(self._agents, self._records, self._verdicts, strict=True):
            report.findings += verdict.findings + agent.surprises
            report.findings += checks.check_commands(record, agent.commands)
            report.findings += checks.check_rows(record, mids)
            report.findings += checks.check_public_ledger(record, public_ledger(f"/api/agents/{agent.slug}/ledger"))
            report.counts += _counts(agent, record) + verdict.counts
            report.heads[agent.slug] = record.audit.hash
        report.counts["settlements"] = sum(map(len, exchange.rates.values()))
        for venue in VENUES:
            report.counts[f"peak weight at {venue}"] = exchange.peak_weight(venue)
            if excesses := exchange.excesses(venue):
                report.findings.append(f"{venue}'s limit was exceeded {len(excesses)} times, first by {excesses[0]}")


def _counts(agent, record):
    effects, commands = record.effects(), agent.commands
    in_doubt = [command for command in commands if command.is_in_doubt and not command.acknowledgements]
    return Counter(
        {
            "commands": len(commands),
            "acknowledged": sum(bool(command.acknowledgements) for command in commands),
            "acknowledged only on a repeat": sum(
                {reply["replayed"] for reply in command.acknowledgements} == {True} for command in commands
            ),
            "left in doubt": len(in_doubt),
            "left in doubt, and took effect": sum(bool(effects[command.tag]) for command in in_doubt),
            "ledger entries": len(record.entries),
        }
    )
