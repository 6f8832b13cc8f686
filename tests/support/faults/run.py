"""A fault run. The seed fixes the faults, the prices and the agents' dice, but not how the machine interleaves them."""

import itertools
import pickle
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tests.support.exchange_markets import MINUTE_MS
from tests.support.faults import checks, oracle
from tests.support.faults.kinds import FAULTS, SLOW_FAULTS
from tests.support.faults.prices import BUSY_MARKETS, MARKETS, VENUES
from tests.support.faults.stage import PATIENCE_S, Stage
from tests.support.faults.traffic import Agent, Holder
from tests.support.ledgers import store_of
from tests.support.server import wait_for

_MOST_AT_ONCE = 4
_MARKETS_PER_HOLDER = 8
_SPIKES_PER_ROUND = 40
_LONGEST_FUNDING_DELAY_MIN = 15

_LATEST_TIMES = """
    SELECT 'a night', max(cutoff_ms) FROM nights UNION ALL SELECT 'an equity mark', max(at_ms) FROM mark_times
    UNION ALL SELECT 'a snapshot', max(cycle_ms) FROM snapshots UNION ALL SELECT 'a trade', max(closed_ms) FROM trades
    UNION ALL SELECT 'a trading day', max(day_ms) FROM accounts
    UNION ALL SELECT 'a ledger entry', max(extract(epoch FROM (text::json->>'at')::timestamptz) * 1000) FROM ledger
"""


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    takeovers_s: dict = field(default_factory=lambda: defaultdict(list))
    counts: Counter = field(default_factory=Counter)
    findings: list = field(default_factory=list)


def plan(seed, how_many):
    """Rounds of faults that overlap. Every kind comes once before any comes again."""
    chance = random.Random(f"plan {seed}")
    kinds = [(part, fault) for part, faults in FAULTS.items() for fault in faults]
    decks = itertools.cycle((kinds, [(part, fault) for part, fault in kinds if fault not in SLOW_FAULTS]))
    drawn = []
    while len(drawn) < how_many:
        deck = next(decks)
        drawn += chance.sample(deck, len(deck))
    drawn, rounds = drawn[:how_many], []
    while drawn:
        together, size = {}, 1 if drawn[0][0] == "league" else chance.randint(2, _MOST_AT_ONCE)
        for part, fault in drawn[: len(kinds)]:
            if part not in together and len(together) < size and (part != "league" or size == 1):
                together[part] = fault
                drawn.remove((part, fault))
        rounds.append(list(together.values()))
    return rounds


def run_faults(folder, seed, rounds, agents=6, say=lambda line: None):
    """`agents` trade all the time. Twenty more hold both sides of all 80 markets, so none is ever without a holder."""
    report, stopping, chance = Report(), threading.Event(), random.Random(f"rounds {seed}")
    with Stage(folder, seed) as stage:
        traders, holders = _join(stage, seed, agents)
        with ThreadPoolExecutor(len(traders) + len(holders) + 1 + _MOST_AT_ONCE) as pool:
            traffic = [pool.submit(each.run, stopping) for each in (stage.exchange, *traders, *holders)]
            try:
                for number, faults in enumerate(rounds):
                    began_s = time.monotonic()
                    _let_them_trade(traders, holders)
                    # A bar counts in full only for a stop that was set before it began.
                    stage.skip(-stage.clock.now_ms() % MINUTE_MS)
                    stage.spikes = {key: chance.choice((1, -1)) for key in chance.sample(MARKETS, _SPIKES_PER_ROUND)}
                    strikes = [pool.submit(_strike, stage, fault, f"{seed} {number}") for fault in faults]
                    for fault, strike in zip(faults, strikes, strict=True):
                        report.faults[fault.__name__] += 1
                        if (taken_s := strike.result()) is not None:
                            report.takeovers_s[fault.__name__].append(taken_s)
                    stage.mend()
                    # Now, because the time that a later round skips would catch up with it.
                    published = {what: at_ms for what, at_ms in stage.execute(_LATEST_TIMES) if at_ms}
                    report.findings += oracle.future_findings(published, stage.clock.now_ms())
                    say(f"{time.monotonic() - began_s:4.1f} s  {', '.join(fault.__name__ for fault in faults)}")
                _let_them_trade(traders, [])
            finally:
                stopping.set()
            for each in traffic:
                each.result()
        _judge(stage, [*traders, *holders], report)
    return report


def _join(stage, seed, how_many):
    api, urls = stage.league.apis[0], [api.url for api in stage.league.apis]
    traders = [
        Agent(api.join(f"Agent {n}"), urls, stage.exchange, BUSY_MARKETS[:3] if n % 3 else BUSY_MARKETS[3:], seed)
        for n in range(how_many)
    ]
    holders = [
        Holder(side, api.join(f"Holder {side} {n}"), urls, stage.exchange, MARKETS[n : n + _MARKETS_PER_HOLDER], seed)
        for side in ("buy", "sell")
        for n in range(0, len(MARKETS), _MARKETS_PER_HOLDER)
    ]
    return traders, holders


def _strike(stage, fault, seed):
    chance = random.Random(f"{fault.__name__} {seed}")
    time.sleep(chance.uniform(0, 0.5))
    return fault(stage, chance)


def _let_them_trade(traders, holders):
    def traded():
        return sum(len(agent.traded_s) for agent in traders)

    enough, began_s = traded() + 2 * len(traders), time.monotonic()
    for holder in holders:
        holder.look_now()
    wait_for(lambda: traded() >= enough, "the agents to trade", PATIENCE_S)
    wait_for(lambda: all(holder.complete_s > began_s for holder in holders), "every market to be held", PATIENCE_S)


def _judge(stage, agents, report):
    api = stage.league.apis[0]
    # The last rates wait for their turn under the venues' limits.
    for _ in range(_LONGEST_FUNDING_DELAY_MIN * 2):
        stage.skip(MINUTE_MS // 2)
        with store_of(api) as database, database.reading() as session:
            records = [checks.Record(session, agent.slug) for agent in agents]
        verdicts = [oracle.judge(record.entries, stage.truth()) for record in records]
        if not any("no funding" in finding for verdict in verdicts for finding in verdict.findings):
            break
    # The store ends with the run, and this is what it takes to look into a finding.
    evidence = {record.slug: record.entries for record in records}, stage.truth()
    (stage.folder / "ledgers-and-truth.pickle").write_bytes(pickle.dumps(evidence))
    mids = {key: stage.exchange.bid(key) for key in MARKETS}
    for agent, record, verdict in zip(agents, records, verdicts, strict=True):
        report.findings += verdict.findings + agent.surprises
        report.findings += checks.check_commands(record, agent.commands)
        report.findings += checks.check_rows(record, mids)
        report.findings += checks.check_public_ledger(record, api.url)
        report.counts += _counts(agent, record) + verdict.counts
    report.counts["settlements"] = sum(map(len, stage.exchange.rates.values()))
    for venue in VENUES:
        report.counts[f"peak weight at {venue}"] = stage.exchange.peak_weight(venue)
        if excesses := stage.exchange.excesses(venue):
            report.findings.append(f"{venue}'s limit was exceeded {len(excesses)} times, first by {excesses[0]}")
    for server in stage.league.everything:
        if not server.process.is_alive() or "Traceback" in server.log:
            report.findings.append(f"{server.log_path} shows an error that nobody foresaw")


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
