"""The rulebook figures that the check needs, and what it does without them."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Annotated, Literal

from msgspec import Meta, Struct

from app.verify.entries import Fill
from app.verify.exact import agree
from app.verify.faults import require, shown

Rate = Literal["taker_fee", "maker_fee", "slippage"]


class Costs(Struct, frozen=True):
    taker_fee: Fraction
    maker_fee: Fraction
    slippage: Fraction


class Limits(Struct, frozen=True):
    daily_loss: Fraction | None = None


class Scoring(Struct, frozen=True):
    resamples: Annotated[int, Meta(ge=1, le=1_000_000)]
    range_share: Fraction
    min_trades: int
    candidate_days: int
    open_losses_gap: Fraction
    small_moves_below: Fraction
    strict: bool


class Cautions(Struct, frozen=True):
    timing_share: Fraction = Fraction(1, 2)
    idle_days: int = 14
    strict: bool = False


class Fills(Struct, frozen=True):
    price: Literal["book", "cycle"] = "book"
    funding: bool = True


class Depth(Struct, frozen=True):
    walk: bool = False
    max_age_ms: int = 10_000


class Dates(Struct, frozen=True):
    start: str | None = None
    end: str | None = None


class Rules(Struct, frozen=True):
    name: str
    version: int
    capital: Fraction
    venues: dict[str, Costs]
    limits: Limits
    scoring: Scoring
    cycle_ms: int | None = None
    cautions: Cautions = Cautions()
    fills: Fills = Fills()
    depth: Depth = Depth()
    dates: Dates = Dates()
    # Set only if this edition's open trades kept its costs when it was replaced.
    replaced_at: str | None = None
    earlier_editions: tuple["Rules", ...] = ()

    @property
    def edition(self) -> str:
        return f"{self.name}/{self.version}"

    def differences_from(self, other: "Rules") -> list[str]:
        """Dates do not count: every league has its own, as it has its own history."""
        keys = (key for key in self.__struct_fields__ if key not in ("dates", "replaced_at", "earlier_editions"))
        return [key for key in keys if getattr(self, key) != getattr(other, key)]


class Editions:
    """The known rulebook editions. For an unknown one, a rate's first use is trusted and later ones must match."""

    def __init__(self, known: Iterable[Rules]) -> None:
        self.known = {rules.edition: rules for rules in known}
        self.named: dict[str, Rules | None] = {}
        self._on_trust: dict[tuple[str, str, Rate], Fraction] = {}

    def rules(self, edition: str) -> Rules | None:
        return self.named.setdefault(edition, self.known.get(edition))

    def after(self, edition: str) -> list[Rules]:
        """The known editions that followed this one, oldest first."""
        name, _, version = edition.rpartition("/")
        if not (version.isascii() and version.isdigit() and len(version) < 20):
            return []
        later = (rules for rules in self.known.values() if rules.name == name and rules.version > int(version))
        return sorted(later, key=lambda rules: rules.version)

    def since(self, edition: str) -> list[Rules] | None:
        """The editions that may be in force once a ledger has named this one, or None if it is not known."""
        rules = self.rules(edition)
        return None if rules is None else [rules, *self.after(edition)]

    def charging(self, edition: str) -> list[str]:
        """The editions whose costs a trade of this one may pay. The first release moved open trades to new costs."""
        found, last = [edition], self.known.get(edition)
        for later in self.after(edition):
            if last is not None and last.replaced_at is not None:
                break
            found.append(later.edition)
            last = later
        return found

    def charged(self, edition: str, market: str, fill: Fill) -> str:
        """The edition whose rates a later fill of a trade states, or failing that the trade's own."""
        stated: dict[Rate, Fraction] = {"taker_fee": fill.fee_rate, "slippage": fill.slippage}
        if fill.liquidity == "maker":
            stated = {"maker_fee": fill.fee_rate}
        for each in self.charging(edition):
            if all(self.rate(each, market, rate) == figure for rate, figure in stated.items()):
                return each
        return edition

    def rate(self, edition: str, market: str, rate: Rate) -> Fraction | None:
        venue = market.partition(":")[0]
        if (rules := self.rules(edition)) is None:
            return self._on_trust.get((edition, venue, rate))
        require(venue in rules.venues, f"the rulebook {shown(edition)} has no venue {shown(venue)}")
        figure: Fraction = getattr(rules.venues[venue], rate)
        return figure

    def taker_costs(self, edition: str, market: str) -> tuple[Fraction, Fraction] | None:
        """The taker fee and the slippage, once both are known."""
        fee, slippage = self.rate(edition, market, "taker_fee"), self.rate(edition, market, "slippage")
        return None if fee is None or slippage is None else (fee, slippage)

    def check_rate(self, edition: str, market: str, rate: Rate, stated: Fraction) -> None:
        expected = self.rate(edition, market, rate)
        if expected is None:
            expected = self._on_trust[edition, market.partition(":")[0], rate] = stated
        agree(f"under the rulebook {shown(edition)}, its {rate.replace('_', ' ')} rate", stated, expected)
