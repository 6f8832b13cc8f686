"""Defines an operation, from which its REST route, MCP tool and OpenAPI description are all generated."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, get_type_hints

from app.access.call import Allowance, Call
from app.contract.inputs import Input

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]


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
    # For a costly read that waits for nothing but the database. See `app.access.pacing`.
    paced: bool
    # It needs an owner's key in place of an agent's, and its handler checks that.
    by_owner: bool = False
    # False if it makes no sense inside a practice run, where it is then refused.
    in_run: bool = True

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
    by_owner: bool = False,
    in_run: bool = True,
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
            by_owner=by_owner,
            in_run=in_run,
        )

    return define
