"""A fault run. The seed fixes the faults, the prices and the agents' dice, but not how the machine interleaves them."""

import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from tests.support.faults import checks
from tests.support.faults.stage import FAULTS, PATIENCE_S, Stage
from tests.support.faults.traffic import Agent, Prices
from tests.support.ledgers import store_of
from tests.support.server import wait_for

_MOST_AT_ONCE = 4


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    takeovers_s: dict = field(default_factory=lambda: defaultdict(list))
    counts: Counter = field(default_factory=Counter)
    findings: list = field(default_factory=list)


def plan(seed, how_many=None):
    """Rounds of faults that overlap. Every kind comes once before any comes again, and by default only once."""
    chance = random.Random(f"plan {seed}")
    kinds = [(part, fault) for part, faults in FAULTS.items() for fault in faults]
    drawn = []
    while len(drawn) < (how_many or len(kinds)):
        drawn += chance.sample(kinds, len(kinds))
    drawn, rounds = drawn[:how_many], []
    while drawn:
        together, size = {}, chance.randint(2 if how_many else _MOST_AT_ONCE, _MOST_AT_ONCE)
        for part, fault in drawn[: len(kinds)]:
            if part not in together and len(together) < size:
                together[part] = fault
                drawn.remove((part, fault))
        rounds.append(list(together.values()))
    return rounds


def run_faults(folder, seed, rounds, agents=12, say=lambda line: None):
    report, stopping = Report(), threading.Event()
    with Stage(folder) as stage, ThreadPoolExecutor(agents + 1 + _MOST_AT_ONCE) as pool:
        prices, apis = Prices(stage.exchange, seed), stage.league.apis
        for number in range(agents):
            trader, venue = apis[0].join(f"Agent {number}"), "bybit" if number % 4 else "hyperliquid"
            stage.agents.append(Agent(trader, [api.url for api in apis], prices, venue, seed))
        traffic = [pool.submit(each.run, stopping) for each in (prices, *stage.agents)]
        try:
            for number, faults in enumerate(rounds):
                began_s = time.monotonic()
                _let_them_trade(stage)
                strikes = [pool.submit(_strike, stage, fault, f"{seed} {number}") for fault in faults]
                for fault, strike in zip(faults, strikes, strict=True):
                    report.faults[fault.__name__] += 1
                    if (taken_s := strike.result()) is not None:
                        report.takeovers_s[fault.__name__].append(taken_s)
                stage.mend()
                say(f"{time.monotonic() - began_s:4.1f} s  {', '.join(fault.__name__ for fault in faults)}")
            _let_them_trade(stage)
        finally:
            stopping.set()
        for each in traffic:
            each.result()
        _judge(stage, prices, report)
    return report


def _strike(stage, fault, seed):
    chance = random.Random(f"{fault.__name__} {seed}")
    time.sleep(chance.uniform(0, 0.5))
    return fault(stage, chance)


def _let_them_trade(stage):
    def traded():
        return sum(len(agent.traded_s) for agent in stage.agents)

    enough = traded() + 4 * len(stage.agents)
    wait_for(lambda: traded() >= enough, "the agents to trade", PATIENCE_S)


def _judge(stage, prices, report):
    api, records, unsettled = stage.league.apis[0], [], []

    def has_settled():
        with store_of(api) as database, database.reading() as session:
            records[:] = [checks.Record(session, agent.slug) for agent in stage.agents]
        unsettled.clear()
        for record in records:
            unsettled.extend((*checks.check_funding(record, prices.rates), *checks.check_stops(record, prices.bids)))
        return not unsettled or time.sleep(1)

    # The last rates take a few seconds to be booked. What is wrong after that is reported, the auditor's verdict too.
    with suppress(AssertionError):
        wait_for(has_settled, "funding and stops", PATIENCE_S / 2)
    has_settled()
    report.findings += unsettled
    for agent, record in zip(stage.agents, records, strict=True):
        report.findings += agent.surprises
        report.findings += checks.check_commands(record, agent.commands)
        report.findings += checks.check_rows(record, prices.bids)
        report.findings += checks.check_public_ledger(record, api.url)
        report.counts += _counts(agent, record)
    report.counts["settlements"] = len(prices.rates)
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
            "stops": sum(trade.exit_reason == "stop" for trade in record.trades),
            "exits recovered from bars": sum(trade.recovered for trade in record.trades),
            "funding payments": len(record.audit.funded),
        }
    )
