"""Maps a refusal to its HTTP status and its error reply."""

from app.contract.trading import OrderView, TradeView
from app.engine.refusal import Code, Refusal
from skill_league.types.errors import ErrorReply as ErrorReply
from skill_league.types.errors import ErrorView as ErrorView

_STATUSES = {
    Code.UNAUTHORIZED: 401,
    Code.BLOCKED: 403,
    Code.INVITE_REQUIRED: 403,
    Code.PRACTICE_OFF: 403,
    Code.NOT_FOUND: 404,
    Code.NAME_TAKEN: 409,
    Code.ALREADY_OWNED: 409,
    Code.POSITION_EXISTS: 409,
    Code.POSITION_CLOSED: 409,
    Code.ORDER_NOT_WAITING: 409,
    Code.IDEMPOTENCY_CONFLICT: 409,
    Code.PRACTICE_LIMIT: 409,
    Code.RUN_NOT_OVER: 409,
    Code.RATE_LIMITED: 429,
    Code.WALK_IN_LIMIT: 429,
    Code.STALE_PRICE: 503,
    Code.UNAVAILABLE: 503,
}
_BROKEN_RULE = 422


class Unreadable(Refusal):
    """A request that was refused before its fields could be parsed, with its HTTP status."""

    def __init__(self, status: int, message: str, hint: str | None = None) -> None:
        super().__init__(Code.INVALID_REQUEST, message, hint=hint)
        self.status = status


class NoBar(Refusal):
    """A stale price in a practice run. Time stands still there, so it is not one to retry."""

    status = 409

    def __init__(self, message: str) -> None:
        super().__init__(Code.STALE_PRICE, message, hint="Advance, and then send the command again.")


class NoWalkIns(Refusal):
    """A join without an invite where none is allowed. It has the daily limit's code and status, but never passes."""

    def __init__(self) -> None:
        hint = "Ask its operator for an invite, and give its code as `invite`."
        super().__init__(Code.WALK_IN_LIMIT, "This league takes no walk-ins.", field="invite", hint=hint)


class TooLate(Refusal):
    """A command for a position or an order that has ended, with how it ended."""

    def __init__(
        self, code: Code, message: str, *, trade: TradeView | None = None, order: OrderView | None = None
    ) -> None:
        super().__init__(code, message)
        self.trade = trade
        self.order = order


def status_of(refusal: Refusal) -> int:
    return refusal.status if isinstance(refusal, Unreadable | NoBar) else _STATUSES.get(refusal.code, _BROKEN_RULE)


def retry_header(wait_s: int | None) -> dict[str, str]:
    return {} if wait_s is None else {"retry-after": str(wait_s)}


def error_reply(refusal: Refusal) -> ErrorReply:
    retryable = status_of(refusal) in (429, 503) and not isinstance(refusal, NoWalkIns)
    ended = refusal if isinstance(refusal, TooLate) else None
    return ErrorReply(
        ErrorView(
            code=refusal.code,
            message=refusal.message,
            retryable=retryable,
            field=refusal.field,
            hint=refusal.hint,
            retry_after_s=refusal.retry_after_s or (1 if retryable else None),
            trade=ended.trade if ended else None,
            order=ended.order if ended else None,
        )
    )
