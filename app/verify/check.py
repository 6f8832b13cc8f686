"""One pass over a ledger: its chain, its arithmetic, a saved head and a published score."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import Any

from app.verify.audit import Audit
from app.verify.chain import Chain
from app.verify.exposures import Exposures
from app.verify.faults import CannotCheck, Fault, require, shown
from app.verify.holding import AuditedTrade
from app.verify.published import Published, compare
from app.verify.reading import objects_in
from app.verify.rules import Cautions, Editions, Rules, Scoring
from app.verify.score import Score, score_of, with_timing
from app.verify.times import epoch_ms


class Check:
    """The first of the `known` rulebooks scores a ledger whose own is not among them."""

    def __init__(self, known: list[Rules], saved_head: str | None = None, published: Published | None = None) -> None:
        self.chain = Chain()
        self.editions = Editions(known)
        self.audit = Audit(self.editions)
        self.published = published
        # Set it before reading, to hold the ledger to the market afterwards.
        self.exposures: Exposures | None = None
        self.saved_head = saved_head
        self.saved_head_seq: int | None = None
        self._usual_scoring = known[0].scoring
        self._at_published_head: list[Score] = []

    def read(self, chunks: Iterable[bytes]) -> None:
        """Raises `Fault` at the first bad entry."""
        objects = objects_in(chunks)
        while True:
            place = f"entry {self.chain.seq + 1}"
            with _blaming(place):
                line, value = next(objects, (0, {}))
            if not line:
                break
            with _blaming(f"{place} (line {line})"):
                self._take(value)
        require(self.chain.seq, "entry 1: there is none, and every ledger begins with account.opened")
        require(
            self.saved_head is None or self.saved_head_seq is not None,
            f"the saved head: it is the hash of none of the {self.chain.seq} entries, so the ledger has been cut or "
            "rewritten since, or the head is another agent's",
        )

    def score(self) -> Score:
        """The score of the whole ledger, as the next midnight would give it."""
        trades = self.audit.trades.values()
        last_ms = max((trade.sizes[-1][0] for trade in trades), default=0)
        later = self.editions.after(self.audit.edition)
        return score_of(trades, self._scoring(later[-1].edition if later else self.audit.edition), last_ms + 1)

    def compare_published(self) -> None:
        if (published := self.published) is None:
            return
        with _blaming(f"the score published as of {shown(published.as_of)}"):
            if not self._at_published_head:
                raise Fault(
                    f"its head is entry {published.head.seq}, and this ledger has no such entry with that hash. The "
                    "ledger has been cut or rewritten, was saved before that score, or is another agent's"
                )
            for score in self._at_published_head[1:]:
                with suppress(Fault):
                    compare(published, score)
                    return
            compare(published, self._at_published_head[0])

    def _take(self, value: dict[str, Any]) -> None:
        if isinstance(refusal := value.get("error"), dict):
            raise Fault(f"it is no entry, but a server's refusal: {shown(refusal.get('message'), 200)}")
        self.audit.take(entry := self.chain.extend(value))
        if self.exposures is not None:
            self.exposures.take(entry)
        if self.chain.hash == self.saved_head:
            self.saved_head_seq = self.chain.seq
        published = self.published
        if published is not None and (self.chain.seq, self.chain.hash) == (published.head.seq, published.head.hash):
            self._at_published_head = [self._score_as(published, is_repriced=False)]
            if any(self._may_be_repriced(trade, published) for trade in self.audit.trades.values()):
                self._at_published_head.append(self._score_as(published, is_repriced=True))

    def _may_be_repriced(self, trade: AuditedTrade, published: Published) -> bool:
        """The first release valued every open trade at the costs in force on the night."""
        return bool(trade.qty) and published.rulebook in self.editions.charging(trade.edition)[1:]

    def _score_as(self, published: Published, *, is_repriced: bool) -> Score:
        try:
            cut_off_ms = epoch_ms(published.as_of)
        except Fault as fault:
            raise CannotCheck(f"The published score has no cut-off: {fault}.") from None
        quotes = {quote.position_id: quote for quote in published.open_quotes}

        def open_pnl(trade: AuditedTrade) -> Fraction:
            if (quote := quotes.get(trade.id)) is None:
                raise Fault(f"the score published at it gives no quote for the open trade {trade.id}")
            edition = published.rulebook if is_repriced and self._may_be_repriced(trade, published) else trade.edition
            if (costs := self.editions.taker_costs(edition, trade.market)) is None:
                raise CannotCheck(f"Scoring the open trade {trade.id} needs its rulebook. Give --rulebook.")
            return trade.pnl - trade.loss_between(trade.average, quote.bid if trade.sign > 0 else quote.ask, *costs)

        trades, scoring = self.audit.trades.values(), self._scoring(published.rulebook)
        score = score_of(trades, scoring, cut_off_ms, open_pnl)
        if not published.has_timing:
            return score
        rules, since = self.editions.rules(published.rulebook), published.since_candidate
        cautions = Cautions() if rules is None else rules.cautions
        candidate_at = None if since is None else since.at
        return with_timing(score, trades, (scoring, cautions), cut_off_ms, published.midnight_prices, candidate_at)

    def _scoring(self, edition: str) -> Scoring:
        rules = self.editions.rules(edition)
        return self._usual_scoring if rules is None else rules.scoring


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise Fault(f"{place}: {fault}") from None
    except RecursionError:
        raise Fault(f"{place}: it is nested too deeply to be an entry") from None
