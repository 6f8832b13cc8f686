"""What `league doctor --soak` reports of a venue: lag, gaps, unreadable frames and the use of its rate limits."""

from collections import Counter
from collections.abc import Mapping
from itertools import accumulate

from app.cli.checkup.finding import Finding, Verdict
from app.cli.checkup.listener import Listener
from app.engine.rulebook import Rulebook

# Above these shares it is a fault, and below them a note.
_MOST_SILENCE = 0.05
_MOST_UNREADABLE = 0.01
_TOO_MANY_REQUESTS = (403, 418, 429)


def judge_lag(heard: Listener, offset_ms: int, rules: Rulebook) -> tuple[Verdict, str]:
    """A command waits for a book that is stamped after it, so lag delays every order."""
    median, slow, worst = (_quantile(heard.lags_ms, share) + offset_ms for share in (0.5, 0.99, 1))
    text = (
        f"{heard.lags_ms.total():,} quotes came {median:,} ms after their stamps at the median, "
        f"99% within {slow:,} ms, and the slowest after {worst:,} ms."
    )
    if slow <= (wait_ms := rules.freshness.book_wait_ms):
        return "ok", text
    return "FAULT" if median > wait_ms else "note", f"{text} A command waits only {wait_ms:,} ms for a book."


def judge_gaps(heard: Listener, markets: int, span_ms: int, rules: Rulebook) -> tuple[Verdict, str]:
    stale_s, cuts = rules.freshness.stale_after_ms / 1000, heard.disconnections
    text = f"Disconnections: {len(cuts)}." + (f" The last: {cuts[-1]}" if cuts else "")
    if not heard.gaps:
        return "note" if cuts else "ok", f"None of {markets} markets was silent for over {stale_s:g} s. {text}"
    counts, totals_ms, _ = zip(*heard.gaps.values(), strict=True)
    worst, share = max(heard.gaps, key=lambda symbol: heard.gaps[symbol][2]), sum(totals_ms) / (markets * span_ms)
    return "FAULT" if share > _MOST_SILENCE else "note", (
        f"Silences of over {stale_s:g} s: {sum(counts)}, in {len(heard.gaps)} of {markets} markets, and {share:.1%} of "
        f"their time. The longest was {heard.gaps[worst][2] / 1000:.0f} s, in {worst}. {text}"
    )


def judge_frames(heard: Listener) -> tuple[Verdict, str]:
    unreadable, sample = heard.unreadable()
    text = f"{unreadable:,} of {heard.frames:,} were unreadable" + (f", such as {sample!a}." if unreadable else ".")
    if heard.bad_quotes:
        text += f" Quotes that lacked a side, or were crossed or unreadable: {heard.bad_quotes:,}."
    if unreadable > _MOST_UNREADABLE * heard.frames or heard.bad_quotes > _MOST_UNREADABLE * heard.lags_ms.total():
        return "FAULT", f"{text} The venue may have changed its format: keep a --capture."
    return "note" if unreadable or heard.bad_quotes else "ok", text


def judge_limits(heard: Listener, peaks: Mapping[str, float]) -> tuple[Verdict, str]:
    refused = sum(heard.statuses[status] for status in _TOO_MANY_REQUESTS)
    failed = heard.statuses.total() - heard.statuses[200] - refused
    text = f"This check made {heard.statuses.total():,} requests, of which {refused} were refused and {failed} failed."
    if peaks:
        text += f" Its peak use of each limit: {', '.join(f'{name} {share:.0%}' for name, share in peaks.items())}."
    if refused:
        return "FAULT", f"{text} Something else at this address may be using the venue's limit."
    return "note" if failed else "ok", text


def soak_findings(
    venue: str,
    heard: Listener,
    rules: Rulebook,
    *,
    markets: int,
    span_ms: int,
    offset_ms: int,
    peaks: Mapping[str, float],
) -> list[Finding]:
    judged = {
        "lag": judge_lag(heard, offset_ms, rules),
        "gaps": judge_gaps(heard, markets, span_ms, rules),
        "frames": judge_frames(heard),
        "rate limit": judge_limits(heard, peaks),
    }
    return [Finding(verdict, f"{venue} {subject}", text) for subject, (verdict, text) in judged.items()]


def _quantile(counts: Counter[int], share: float) -> int:
    values, wanted = sorted(counts), share * counts.total()
    return next(
        value for value, seen in zip(values, accumulate(map(counts.__getitem__, values)), strict=True) if seen >= wanted
    )
