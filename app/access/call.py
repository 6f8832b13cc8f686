"""One request to the league, whether it came by REST, MCP or the site."""

from dataclasses import dataclass, field
from typing import Literal

from app.runtime.league import League
from app.store.queries.agents import Agent

# The rate limit that a call counts against. Closes and cancels have their own, so polling never blocks an exit.
# Tightening a stop has one too, used once the ordinary limit or the day's writes are spent.
Allowance = Literal["ordinary", "exit", "tighten", "export"]


@dataclass(slots=True)
class Call:
    """`address` is never stored or logged, only its HMAC."""

    league: League
    address: str
    base_url: str
    interface: Literal["rest", "mcp", "site"]
    key: str | None = field(default=None, repr=False)
    # At /mcp/account, where `key` is an OAuth access token.
    is_signed_in: bool = False
    client: str | None = None
    idempotency_key: str | None = None
    # The practice run that it is for: by the secret in its address, or by the id of one that `caller` started.
    run_token: str | None = field(default=None, repr=False)
    run_id: str | None = None
    # Makes the keys that it issues repeatable. Without it they are random.
    key_seed: bytes | None = field(default=None, repr=False)
    # Set while it is handled: the key's agent here, and the reply's status and headers below.
    caller: Agent | None = None
    # Set for an amend that a limit would refuse. It goes through only if all that it does is tighten a stop.
    tighten_only: bool = False
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def agent(self) -> Agent:
        assert self.caller is not None, "only a keyed operation has an agent"
        return self.caller
