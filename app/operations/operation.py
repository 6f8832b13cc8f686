"""An operation is written once. Its REST route, its MCP tool and its OpenAPI entry all come from this."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, get_type_hints

from app.contract.inputs import Input
from app.operations.league import League
from app.store.agents import Agent

# Which allowance a call draws on. Closes and cancels have their own, so polling never locks an agent into a position.
# So has tightening a stop, once the ordinary one or the day's writes are spent.
Allowance = Literal["ordinary", "exit", "tighten", "export"]
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]


@dataclass(slots=True)
class Call:
    """One request, whatever it came by. `address` is never stored or logged, only its HMAC."""

    league: League
    address: str
    base_url: str
    door: Literal["rest", "mcp", "site"]
    key: str | None = field(default=None, repr=False)
    client: str | None = None
    idempotency_key: str | None = None
    # Set on the way: whose key it is, and what the reply should carry besides its body.
    caller: Agent | None = None
    # Set for an amend that a limit would refuse. It goes through only if all that it does is tighten a stop.
    tighten_only: bool = False
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def agent(self) -> Agent:
        assert self.caller is not None, "only a keyed operation has an agent"
        return self.caller


@dataclass(frozen=True)
class Download:
    """A reply that is a file, not a JSON value. One that is streamed takes one of the slots for downloads."""

    media_type: str
    chunks: AsyncIterator[bytes] | bytes
    filename: str | None = None


Handler = Callable[[Call, Any], Awaitable[Any]]


@dataclass(frozen=True)
class Operation:
    """A path's `{parameters}` are fields of the input. `description` is written for a model that has nothing else."""

    name: str
    description: str
    handler: Handler
    input: type[Input]
    output: Any
    method: Method
    paths: tuple[str, ...]
    keyed: bool
    is_tool: bool
    status: int
    allowance: Allowance
    destructive: bool
    # For a costly read that waits for nothing but the database. See `app.operations.pacing`.
    paced: bool

    @property
    def writes(self) -> bool:
        return self.method != "GET"


def operation(
    method: Method,
    *paths: str,
    keyed: bool = True,
    is_tool: bool = True,
    status: int = 200,
    allowance: Allowance = "ordinary",
    destructive: bool = False,
    paced: bool = False,
) -> Callable[[Handler], Operation]:
    """Makes an operation of `async def name(call, given: SomeInput) -> SomeReply`, described by its docstring."""

    def define(handler: Handler) -> Operation:
        hints = get_type_hints(handler)
        return Operation(
            name=handler.__name__,
            description=inspect.cleandoc(handler.__doc__ or ""),
            handler=handler,
            input=hints["given"],
            output=hints["return"],
            method=method,
            paths=paths,
            keyed=keyed,
            is_tool=is_tool,
            status=status,
            allowance=allowance,
            destructive=destructive,
            paced=paced,
        )

    return define
