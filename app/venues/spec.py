"""What the rest of the league may know about a venue. Every command imports the specs, so they hold only data."""

from dataclasses import KW_ONLY, dataclass, field

from app.venues.common.trading_hours import TradingHours


@dataclass(frozen=True)
class VenueSpec:
    # The name of its folder, which rulebooks, markets and ledgers also use.
    name: str
    title: str
    _: KW_ONLY
    # Its settings with their defaults. A socket's name ends in `_ws`, and an HTTP service's in `_rest`.
    addresses: dict[str, str] = field(default_factory=dict)
    # Optional secret settings, for HTTP headers.
    api_keys: tuple[str, ...] = ()
    # None for a spot market. Only simulated prices use the figure: a live source reports the venue's own times.
    funding_interval_ms: int | None = None
    # None for a market that never closes. One with hours is taken to trade shares.
    hours: TradingHours | None = None
    # Whether it lists its markets with their turnover. If not, a rulebook must name them.
    lists_markets: bool = False
    # A pattern and an example, for a venue that accepts a misspelt symbol and then never quotes it.
    symbol_format: tuple[str, str] = (".*", "")
    # Whether its books carry its present time, many times a second, so that the clock can be checked against them.
    stamps_books: bool = False
    # Whether its rate limit is too tight to read every market's bars as a cycle begins.
    has_tight_limit: bool = False
    # How far back it has one-minute bars, if that is only days.
    minute_bars_kept_ms: int | None = None
    # Whether `league-house fetch` offers it, and what to add when it has no bars for the days asked for.
    downloadable: bool = False
    history_note: str = ""

    def setting_for(self, suffix: str) -> str:
        """The address setting that ends so, or else its first one."""
        return min(self.addresses, key=lambda name: not name.endswith(suffix))
