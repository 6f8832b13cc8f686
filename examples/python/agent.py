"""Follows each market's last day, with a trailing stop. Usage: python agent.py practice [DAYS] | live"""

import os
import sys

from skill_league import Client, Refused

HOUR_S = 3600


def trade(league: Client) -> None:
    held = {position.symbol for position in league.account().positions}
    for market in league.markets(limit=2).markets:
        candles = league.candles(market.symbol, "1h", 24, market.venue).candles
        if market.symbol in held or not candles:
            continue
        side = "buy" if candles[-1].close > candles[0].open else "sell"
        try:
            plan = {"risk_pct": 1, "stop_pct": 2, "trail_pct": 2, "max_hold": 24 * HOUR_S}
            league.place_order(market.symbol, side, venue=market.venue, why="Following the last day.", **plan)
            print(league.now(), side, market.symbol, flush=True)
        except Refused as refusal:
            print(refusal.message, refusal.hint or "", flush=True)


def play(league: Client) -> None:
    # In a practice run `sleep` moves the run's clock, and is false at its end. Live, it waits.
    trade(league)
    while league.sleep(HOUR_S):
        trade(league)


with Client(os.environ.get("LEAGUE_URL", "http://127.0.0.1:8000"), os.environ["LEAGUE_KEY"]) as live:
    match sys.argv[1:]:
        case ["live"]:
            play(live)
        case ["practice", *days]:
            run = live.start_practice(int(days[0]) if days else 7).run
            with Client(run.url, run.key) as practice:
                play(practice)
                review = practice.result().review
            print(f"{review.trades} trades, average R {review.average_r}", *review.findings, sep="\n")
        case _:
            sys.exit(__doc__)
