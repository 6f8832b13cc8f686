"""The filters of an agent's list of trades."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, create_model

from app.contract.fields import Choice, OptionalTime, OptionalWord
from app.contract.inputs import Paged
from app.engine.orders import Direction

# A class statement cannot name a field `from`.
_FROM: Any = {"from": (Annotated[OptionalTime, Field(description="Closed at or after this time.")], None)}


class ListTrades(create_model("_From", __base__=Paged, **_FROM), Paged):  # type: ignore[misc]
    aliases: ClassVar = {"start": "from", "since": "from", "end": "to", "until": "to", "market": "symbol"}

    symbol: Annotated[OptionalWord, Field(description="Such as BTC, or venue:BTC for one venue.")] = None
    strategy: Annotated[OptionalWord, Field(description="Only this label.")] = None
    side: Annotated[
        Direction | None,
        Choice("long", "short", synonyms={"buy": "long", "sell": "short"}),
        Field(description="Only this side."),
    ] = None
    to: Annotated[OptionalTime, Field(description="Closed before this time.")] = None

    @property
    def from_ms(self) -> int | None:
        from_ms: int | None = getattr(self, "from")
        return from_ms
