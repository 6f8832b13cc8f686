"""The operator's settings. Each is an environment variable: `LEAGUE_` and its name in capitals."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlsplit

from limits import parse
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError, create_model
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from redis import ConnectionPool

from app.venues.registry import ADDRESSES, VENUES

_SITE_ROOT = re.compile(r"https?://[^/\\?#@\s]+")
_CODE_HOSTS = ("github.com", "gitlab.com", "codeberg.org", "bitbucket.org", "git.sr.ht", "huggingface.co")


class SetupError(Exception):
    """The league cannot start as it is set up. The message says what to fix."""


def _words(value: object) -> object:
    return value.lower().replace(",", " ").split() if isinstance(value, str) else value


def _networks(value: object) -> object:
    words = _words(value)
    return [ip_network(word, strict=False) for word in words] if isinstance(words, list) else words


def _rate(value: str) -> str:
    try:
        parse(value)
    except ValueError:
        raise ValueError("write a rate such as 120/minute") from None
    return value


def _address(*schemes: str) -> AfterValidator:
    def check(value: str) -> str:
        if not value.startswith(tuple(f"{scheme}://" for scheme in schemes)):
            raise ValueError(f"write an address that starts with {' or '.join(f'{s}://' for s in schemes)}")
        return value.rstrip("/")

    return AfterValidator(check)


def _site_root(value: str) -> str:
    """Pages link to /rules, /static and the rest from the root of their host."""
    try:
        parts = urlsplit(value)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        has_host = False
    if not has_host or not _SITE_ROOT.fullmatch(value):
        raise ValueError(
            "write only the scheme, the host and any port, such as https://league.example.org. The league cannot be "
            "served under a path, and its address takes no query, fragment or user name: give it a host of its own"
        )
    return value


def _redis_address(value: SecretStr) -> SecretStr:
    try:
        ConnectionPool.from_url(value.get_secret_value())
    except ValueError:
        raise ValueError("write an address such as redis://127.0.0.1:6379/0") from None
    return value


def _alert_address(value: SecretStr) -> SecretStr:
    if not re.fullmatch(r"https?://[^/?#\s]+\S*", value.get_secret_value()):
        raise ValueError("write the whole address of a webhook, such as https://ntfy.sh/your-topic")
    return value


def _header(value: SecretStr) -> SecretStr:
    """Refuses a value that cannot go in a header: the HTTP client's error would put it in the log."""
    text = value.get_secret_value()
    if not (text.isascii() and text.isprintable()) or " " in text:
        raise ValueError("write the key alone, without spaces or line breaks")
    return value


Rate = Annotated[str, AfterValidator(_rate)]
HttpAddress = Annotated[str, _address("https", "http")]
SocketAddress = Annotated[str, _address("wss", "ws")]
ApiKey = Annotated[SecretStr, AfterValidator(_header)]

_VENUE_FIELDS: dict[str, Any] = {
    name: (SocketAddress if name.endswith("_ws") else HttpAddress, default) for name, default in ADDRESSES.items()
} | {name: (ApiKey | None, None) for spec in VENUES.values() for name in spec.api_keys}
if TYPE_CHECKING:

    class _VenueSettings(BaseSettings): ...
else:
    _VenueSettings = create_model("VenueSettings", __base__=BaseSettings, **_VENUE_FIELDS)


class Settings(_VenueSettings):
    model_config = SettingsConfigDict(env_prefix="LEAGUE_", env_ignore_empty=True, frozen=True)

    database_url: SecretStr | None = None
    redis_url: Annotated[SecretStr, AfterValidator(_redis_address)] | None = None
    public_url: Annotated[HttpAddress, AfterValidator(_site_root)] | None = None
    secret: SecretStr | None = None
    contact: str | None = None
    # The git repository from which visitors can install the verifier and the client.
    source_url: HttpAddress | None = None
    # Used where `--rulebook` is left out.
    rulebook: str | None = None
    # An argon2 hash. Without one there is no operator page.
    operator_password_hash: SecretStr | None = None

    trusted_proxies: Annotated[tuple[IPv4Network | IPv6Network, ...], NoDecode, BeforeValidator(_networks)] = ()
    address_header: str = "X-Forwarded-For"

    # Unset means every venue of the rulebook. The venues' own settings are declared in their specs.
    venues: Annotated[tuple[str, ...] | None, NoDecode, BeforeValidator(_words)] = None

    # Unset means the rulebook's figure.
    walk_ins_per_day: Annotated[int, Field(ge=0)] | None = None
    key_rate: Rate = "120/minute"
    address_rate: Rate = "600/minute"
    export_rate: Rate = "10/minute"
    registration_rate: Rate = "60/hour"
    daily_writes: Annotated[int, Field(ge=0)] = 5000
    daily_text_bytes: Annotated[int, Field(ge=0)] = 4_000_000
    webhook_allow_private: bool = False
    homepage_hosts: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_words)] = _CODE_HOSTS
    # Zero stops the fetching and the deleting of price history.
    history_days: Annotated[int, Field(ge=0, le=3650)] = 90

    practice: bool = True
    practice_open_runs: Annotated[int, Field(ge=1)] = 25
    practice_idle_days: Annotated[float, Field(gt=0, le=3650)] = 7
    practice_rate: Rate = "60000/minute"

    # Unset means text on a terminal, and JSON anywhere else.
    log_format: Literal["json", "text"] | None = None

    alert_url: Annotated[SecretStr, AfterValidator(_alert_address)] | None = None
    min_free_mb: Annotated[int, Field(ge=0)] = 1000
    # Setting it switches scheduled backups on.
    backup_dir: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] | None = None
    backup_hours: Annotated[float, Field(ge=0.001, le=24 * 366)] = 24
    backups_kept: Annotated[int, Field(ge=1)] = 7

    @property
    def backup_period_ms(self) -> int:
        return round(self.backup_hours * 3_600_000)


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = (
            f"LEAGUE_{str(fault['loc'][0]).upper()}: {fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
        )
        raise SetupError("\n".join(faults)) from None
