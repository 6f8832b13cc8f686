"""A fault run. The seed fixes the faults, the prices and the agents' dice, but not how the machine interleaves them."""

import asyncio
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.exchange_markets import MINUTE_MS
from tests.support.faults.kinds import FAULTS, SLOW_FAULTS, fill_disk_for_long
from tests.support.faults.report import LOOKS_FOR_FUNDING, Evidence, Report, future_findings
from tests.support.faults.stage import PATIENCE_S, Stage
from tests.support.faults.traffic import join_agents
from tests.support.ledgers import store_of
from tests.support.server import wait_for

_MOST_AT_ONCE = 4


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


def run_faults(folder, seed, rounds, agents=6, per_venue=40, say=lambda line: None):
    """`agents` trade all the time. Others hold both sides of every market, so none is ever without a holder."""
    report, stopping, chance = Report(), threading.Event(), random.Random(f"rounds {seed}")
    with Stage(folder, seed, per_venue) as stage:
        apis, markets = stage.league.apis, stage.exchange.markets
        traders, holders = join_agents(apis[0], [api.url for api in apis], stage.exchange, seed, agents)
        with ThreadPoolExecutor(len(traders) + len(holders) + 1 + _MOST_AT_ONCE) as pool:
            traffic = [pool.submit(asyncio.run, agent.run(stopping)) for agent in (*traders, *holders)]
            traffic.append(pool.submit(stage.exchange.run, stopping))
            try:
                for number, faults in enumerate(rounds):
                    began_s = time.monotonic()
                    _let_them_trade(traders, holders)
                    # A bar counts in full only for a stop that was set before it began.
                    stage.skip(-stage.clock.now_ms() % MINUTE_MS)
                    stage.spikes = {key: chance.choice((1, -1)) for key in chance.sample(markets, per_venue)}
                    strikes = [pool.submit(_strike, stage, fault, f"{seed} {number}") for fault in faults]
                    for fault, strike in zip(faults, strikes, strict=True):
                        report.faults[fault.__name__] += 1
                        # No engine can trade while the disk is full, however soon it has taken over.
                        if (taken_s := strike.result()) is not None and fill_disk_for_long not in faults:
                            report.takeovers_s[fault.__name__].append(taken_s)
                    stage.mend()
                    with store_of(apis[0]) as database:
                        report.findings += future_findings(database, stage.clock.now_ms())
                    say(f"{time.monotonic() - began_s:4.1f} s  {', '.join(fault.__name__ for fault in faults)}")
                _let_them_trade(traders, [])
            finally:
                stopping.set()
            for each in traffic:
                each.result()
        _judge(stage, [*traders, *holders], report)
    return report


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
    for _ in range(LOOKS_FOR_FUNDING):
        stage.skip(MINUTE_MS // 2)
        if not (evidence := Evidence(api, stage.exchange, agents)).lacks_funding():
            break
    evidence.save(stage.folder)
    evidence.judge(report, lambda path: api.url + path)
    for server in stage.league.everything:
        if not server.process.is_alive() or "Traceback" in server.log:
            report.findings.append(f"{server.log_path} shows an error that nobody foresaw")
