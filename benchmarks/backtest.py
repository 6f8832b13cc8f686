"""How fast a month of one-minute bars in four markets is backtested, against only building those bars."""

import platform
import time

from agents_house.backtest.run import backtest
from agents_house.strategies.reference import STRATEGIES
from app.engine.times import DAY_MS
from app.market.history import History
from app.market.simulated import Simulation
from app.rulebooks import load_rulebook


def main() -> None:
    drawn = Simulation(1, 0).between(0, 30 * DAY_MS)
    month = History(drawn.label, (series for series in drawn.series.values() if series.instrument.venue == "bybit"))
    rules = load_rulebook()
    began = time.process_time()
    count = sum(len(minute.bars) for minute in month.minutes())
    building_s = time.process_time() - began
    print(f"{count:,} bars; processor time on {platform.machine()}, Python {platform.python_version()}")
    for name, strategy in STRATEGIES.items():
        began = time.process_time()
        trades = len(backtest(strategy, month, rules).trades)
        took_s = time.process_time() - began
        print(
            f"{name:<15}{count / took_s:>9,.0f} bars a second, {building_s / took_s:.2f} of building, {trades} trades"
        )


if __name__ == "__main__":
    main()
