"""What the studies share: arguments, rules without costs, a checked drain of the engine, errors and tables."""

import argparse
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from app.engine.engine import Engine
from app.engine.events import TradeFinished
from app.engine.money import ZERO
from app.engine.orders import Trade
from app.engine.refusal import Refusal
from app.engine.rulebook import Rulebook
from app.engine.state import Changes
from app.market.history import History
from app.market.recording import RecordingError, read_recording


class Estimate(NamedTuple):
    mean: float
    error: float
    size: int
    clusters: int

    def show(self, places: int = 2, scale: float = 1, sign: str = "+") -> str:
        return f"{self.mean * scale:{sign}.{places}f} ± {self.error * scale:.{places}f}" if self.size else "none"


def clustered_mean(values: Iterable[tuple[Hashable, float]]) -> Estimate:
    """The mean of (cluster, value) pairs. Its standard error takes only whole clusters as independent."""
    clusters: defaultdict[Hashable, list[float]] = defaultdict(list)
    for cluster, value in values:
        clusters[cluster].append(value)
    size, groups = sum(map(len, clusters.values())), len(clusters)
    mean = sum(map(sum, clusters.values())) / size if size else 0.0
    if groups < 2:
        return Estimate(mean, math.inf, size, groups)
    squares = sum((sum(each) - mean * len(each)) ** 2 for each in clusters.values())
    return Estimate(mean, math.sqrt(squares * groups / (groups - 1)) / size, size, groups)


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def read_recordings(parser: argparse.ArgumentParser, folders: Iterable[Path]) -> list[History]:
    try:
        return [read_recording(folder) for folder in folders]
    except RecordingError as error:
        parser.error(str(error))


def without_costs(rules: Rulebook) -> Rulebook:
    free = {name: replace(venue, taker_fee=ZERO, maker_fee=ZERO, slippage=ZERO) for name, venue in rules.venues.items()}
    return replace(rules, venues=free)


def checked_changes(engine: Engine) -> Changes:
    """A fault would silently take an agent out."""
    changes = engine.drain()
    for _, fault in changes.faults:
        raise fault
    return changes


def drain(engine: Engine) -> tuple[list[tuple[int, Trade]], list[tuple[int, Refusal]]]:
    """The trades finished, by agent, and the refusals, by ticket."""
    changes = checked_changes(engine)
    return (
        [(entry.agent, entry.event.trade) for entry in changes.entries if isinstance(entry.event, TradeFinished)],
        [(ticket, answer) for ticket, answer in changes.answers if isinstance(answer, Refusal)],
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
