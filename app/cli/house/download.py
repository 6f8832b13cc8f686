"""Downloads a venue's bars and funding into a recording, with retries."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing
from pathlib import Path

import typer
from tenacity import RetryCallState, retry_if_exception, stop_after_attempt

from app.backoff import Backoff
from app.clock import Clock
from app.contract.fields import shown
from app.engine.prices import Bar, Settlement
from app.engine.times import DAY_MS, MINUTE_MS, rfc3339
from app.market.coins import coin_of
from app.market.recording import RecordingError, read_label, write_label, write_market
from app.settings import Settings, SetupError
from app.venues.common.rest import Blocked
from app.venues.live import live_source
from app.venues.registry import DOWNLOADABLE, spec_of
from app.venues.source import Source, SourceError

# Short enough for a venue to send its funding in one page, so that a failure never leaves half an answer.
_STRETCH_MS = 3 * DAY_MS
# The pauses between so many attempts add up to more than the longest window in which a venue counts requests.
_BACKOFF, _ATTEMPTS = Backoff(1, 60), 8


async def download(
    settings: Settings,
    venue: str,
    written: Sequence[str],
    span: tuple[int, int],
    folder: Path,
    clock: Clock,
    on_progress: Callable[[float], None],
) -> list[str]:
    """Returns a summary line for each symbol. Each is written once complete, and kept if a later one fails."""
    report = []
    may_pass = retry_if_exception(lambda error: isinstance(error, SourceError) and not isinstance(error, Blocked))
    patiently = _BACKOFF.attempts(retry=may_pass, stop=stop_after_attempt(_ATTEMPTS), before_sleep=_note_the_wait)
    label = f"recorded {spec_of(venue).title} prices"
    try:
        async with aclosing(_source(settings, venue, clock)) as source:
            await asyncio.to_thread(_check_same_origin, folder, label)
            symbols = await _symbols(source, written)
            for done, symbol in enumerate(symbols):
                bars: list[Bar] = []
                rates: list[Settlement] = []
                ends = range(span[1], span[0], -_STRETCH_MS)
                # Newest first: a source may skip the request for a span later than one that it has just fetched.
                for step, end_ms in enumerate(ends, 1):
                    start_ms = max(span[0], end_ms - _STRETCH_MS)
                    bars[:0] = await patiently(source.bars, symbol, "1m", start_ms, end_ms - 1)
                    rates[:0] = await patiently(source.settlements, symbol, start_ms - 1, end_ms - 1, set())
                    on_progress((done + step / len(ends)) / len(symbols))
                if not bars:
                    lack = f"The venue has no {symbol} bars for those days. {spec_of(venue).history_note}"
                    raise RecordingError(lack.strip())
                await asyncio.to_thread(_write, folder, label, symbol, bars, rates)
                report.append(_summary(symbol, bars, rates, span))
    except (SourceError, RecordingError) as error:
        raise SetupError("\n".join([*report, str(error)])) from None
    return report


def _source(settings: Settings, venue: str, clock: Clock) -> Source:
    if venue not in DOWNLOADABLE:
        raise SetupError(f"There is no venue {shown(venue)}. Give {' or '.join(DOWNLOADABLE)}.")
    # Marked as set, so that the venue asked for is called even if another is on loopback.
    addresses = {name: getattr(settings, name) for name in spec_of(venue).addresses}
    source = live_source(venue, settings.model_copy(update=addresses), (), clock)
    source.prices_funding = False
    return source


async def _symbols(source: Source, written: Sequence[str]) -> list[str]:
    # Asked only once, so that a wrong address or no network is reported at once.
    traded = {coin_of(each.instrument.symbol): each.instrument.symbol for each in await source.offerings()}
    coins = [coin_of(word) for each in written for word in each.replace(",", " ").split()]
    if unknown := [coin for coin in coins if coin not in traded]:
        raise SetupError(f"{source.venue} has no market for {', '.join(map(shown, unknown))}.")
    return [traded[coin] for coin in dict.fromkeys(coins)]


def _note_the_wait(state: RetryCallState) -> None:
    typer.echo(f"Note: {state.outcome and state.outcome.exception()} Waiting {state.upcoming_sleep:g} s.", err=True)


def _check_same_origin(folder: Path, label: str) -> None:
    """Refuses a folder of other prices: it has one label, and files from elsewhere must not be replaced."""
    if any(folder.glob("*_1m.csv*")) and (found := read_label(folder)) != label:
        raise RecordingError(f"{folder} already holds {found}. Give another --recording for {label}.")


def _write(folder: Path, label: str, symbol: str, bars: list[Bar], rates: list[Settlement]) -> None:
    write_label(folder, label)
    write_market(folder, symbol, bars, rates)


def _summary(symbol: str, bars: list[Bar], rates: list[Settlement], span: tuple[int, int]) -> str:
    missing = (span[1] - span[0]) // MINUTE_MS - len(bars)
    lack = f" The venue had no bars for {missing:,} of the minutes." if missing else ""
    days = f"{rfc3339(bars[0].start_ms)[:10]} to {rfc3339(bars[-1].start_ms)[:10]}"
    return f"{symbol}: {len(bars):,} bars and {len(rates)} funding rates, {days}.{lack}"
