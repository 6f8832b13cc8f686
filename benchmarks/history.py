"""How fast a simulated month is drawn and turned into bars, against building the same bars from text."""

import time
from decimal import Decimal

from app.engine.prices import Bar
from app.engine.times import DAY_MS
from app.market.simulated import Simulation


def main() -> None:
    began = time.process_time()
    month = Simulation(1, 0).between(0, 30 * DAY_MS)
    drawn = time.process_time()
    count = sum(len(minute.bars) for minute in month.minutes())
    played = time.process_time()
    rows = [
        (bar.market, bar.start_ms, bar.last_ms, [*map(str, (bar.open, bar.high, bar.low, bar.close, bar.volume))])
        for market in month.series
        for bar in month.bars(market)
    ]
    parsing = time.process_time()
    for market, start_ms, last_ms, texts in rows:
        Bar(market, start_ms, last_ms, *map(Decimal, texts))
    parsed_s = time.process_time() - parsing
    print(f"Drawing 30 days in {len(month.series)} markets: {drawn - began:.2f} s")
    print(f"History.minutes: {count / (played - drawn):,.0f} bars a second")
    print(f"Its rate over that of parsing the same bars, ungrouped, from text: {parsed_s / (played - drawn):.2f}")


if __name__ == "__main__":
    main()
