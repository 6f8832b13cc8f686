"""Resolves the symbol that an agent wrote, such as `BTC` or `bybit:BTCUSDT`, to a market."""

import difflib
import re
from collections.abc import Mapping

from app.contract.fields import shown
from app.contract.inputs import invalid
from app.engine.prices import Instrument
from app.engine.refusal import Code, Refusal
from app.market.coins import coin_of
from app.runtime.league import League

_BUNDLE = re.compile(r"^(?:10{3,}|K)|10{3,}$")


class Symbols:
    def __init__(self, league: League) -> None:
        self._league = league
        self._indexed: Mapping[str, Instrument] | None = None
        self._by_venue: dict[str, dict[str, Instrument]] = {}

    def venue(self, written: str | None) -> str:
        """Resolves a venue's name. The default is the first that this league runs."""
        running = self._league.venues
        venue = running[0] if written is None else written.lower()
        if venue not in running:
            raise Refusal(
                Code.UNKNOWN_MARKET,
                f"This league has no venue {shown(written)}.",
                field="venue",
                hint=f"one of: {', '.join(running)}",
            )
        return venue

    def split(self, written_venue: str | None, written: str) -> tuple[str | None, str]:
        """Splits `bybit:DOGEUSDT` into venue and symbol. Other colons belong to the symbol, as in `BTC/USDT:USDT`."""
        prefix, _, symbol = (part.strip() for part in written.partition(":"))
        if not symbol or prefix.lower() not in self._league.rules.venues:
            return written_venue, written
        if written_venue is not None and written_venue.lower() != prefix.lower():
            raise invalid(
                "venue",
                f"The symbol {shown(written)} is on {prefix.lower()}, but venue is {shown(written_venue)}.",
                "Name the venue once: in the symbol, or as venue.",
            )
        return prefix, symbol

    def find(self, venue: str, written: str) -> Instrument | None:
        spellings = self._spellings(venue)
        if found := spellings.get(written) or spellings.get(written.upper()):
            return found
        return spellings.get(coin_of(written))

    def resolve(self, written_venue: str | None, written: str) -> Instrument:
        written_venue, written = self.split(written_venue, written)
        venue = self.venue(written_venue)
        if (instrument := self.find(venue, written)) is not None:
            return instrument
        rules, searched = self._league.rules, [venue]
        if written_venue is None:
            # A rulebook that names its markets has chosen where each is traded.
            searched += [each for each in self._league.venues if each != venue and rules.venues[each].symbols]
            for other in searched[1:]:
                if (instrument := self.find(other, written)) is not None:
                    return instrument
        # A venue that has been down since the start has listed nothing, not even what the rulebook names.
        homes = (each for each in searched if coin_of(written) in map(coin_of, rules.venues[each].symbols or ()))
        venue = next(homes, venue)
        if not self._spellings(venue):
            trouble = next(status.trouble for status in self._league.market_data.venues() if status.venue == venue)
            raise Refusal(
                Code.STALE_PRICE,
                f"{venue} has no prices just now: {trouble or 'it lists no market that is liquid enough'}",
                hint="GET /api/markets shows what can be traded.",
                retry_after_s=10,
            )
        if self._league.prices.is_practice:
            hint = f"It has {', '.join(self._league.market_data.instruments())}. Only an unmasked run has real symbols."
            message = f"This practice run has no market {shown(written)} on {venue}."
            raise Refusal(Code.UNKNOWN_MARKET, message, field="symbol", hint=hint)
        which = "liquid markets" if rules.venues[venue].symbols is None else "the markets that its rulebook names"
        raise Refusal(
            Code.UNKNOWN_MARKET,
            f"{shown(written)} is not listed on {' or '.join(searched)}: the league lists only {which}.",
            field="symbol",
            hint=f"{self._suggestion(searched, written)}GET /api/markets, or the list_markets tool, has them all.",
        )

    def _suggestion(self, venues: list[str], written: str) -> str:
        coin = coin_of(written)
        coins = {coin_of(each.symbol): each.symbol for venue in venues for each in self._spellings(venue).values()}
        for listed, symbol in coins.items():
            if _BUNDLE.sub("", listed, count=1) == coin:
                return f"{symbol} is listed, but one unit of it is a bundle of 1,000 coins or more, and priced so. "
        for other in self._league.venues:
            if self.find(other, written) is not None:
                return f"It is listed on the venue {other}. "
        nearest = difflib.get_close_matches(coin, coins, n=1)
        return f"Did you mean {coins[nearest[0]]}? " if nearest else ""

    def _spellings(self, venue: str) -> dict[str, Instrument]:
        if (instruments := self._league.market_data.instruments()) is not self._indexed:
            self._indexed, self._by_venue = instruments, {}
            # Later spellings win, so a venue's exact symbol is never read as an alias of another market.
            for spell in (coin_of, str.upper, str):
                for instrument in instruments.values():
                    self._by_venue.setdefault(instrument.venue, {})[spell(instrument.symbol)] = instrument
        return self._by_venue.get(venue, {})
