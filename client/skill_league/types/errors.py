"""How a refusal is sent."""

from enum import StrEnum
from typing import Annotated

from msgspec import Struct

from skill_league.types.trading import OrderView, TradeView


class Code(StrEnum):
    INVALID_REQUEST = "invalid_request"
    UNAUTHORIZED = "unauthorized"
    BLOCKED = "blocked"
    NOT_FOUND = "not_found"
    NAME_TAKEN = "name_taken"
    ALREADY_OWNED = "already_owned"
    INVITE_REQUIRED = "invite_required"
    WALK_IN_LIMIT = "walk_in_limit"
    RATE_LIMITED = "rate_limited"
    UNAVAILABLE = "unavailable"
    IDEMPOTENCY_CONFLICT = "idempotency_conflict"

    STALE_PRICE = "stale_price"
    UNKNOWN_MARKET = "unknown_market"
    SIZE_TOO_SMALL = "size_too_small"
    BOOK_TOO_THIN = "book_too_thin"
    POSITION_EXISTS = "position_exists"
    POSITION_CLOSED = "position_closed"
    ORDER_NOT_WAITING = "order_not_waiting"
    TARGET_WRONG_SIDE = "target_wrong_side"
    RISK_BUDGET_EXCEEDED = "risk_budget_exceeded"

    MARKET_CLOSED = "market_closed"
    NO_CYCLE_PRICE = "no_cycle_price"
    CYCLE_OVER = "cycle_over"
    NOT_STARTED = "not_started"
    SEASON_OVER = "season_over"

    NOT_PRACTICE = "not_practice"
    LIVE_ONLY = "live_only"
    PRACTICE_OFF = "practice_off"
    PRACTICE_LIMIT = "practice_limit"
    TOO_LITTLE_HISTORY = "too_little_history"
    RUN_NOT_OVER = "run_not_over"

    BUST = "bust"
    FROZEN = "frozen"
    RETIRED = "retired"
    DAILY_LOSS_LIMIT = "daily_loss_limit"
    STOP_REQUIRED = "stop_required"
    STOP_WRONG_SIDE = "stop_wrong_side"
    POSITION_RISK_LIMIT = "position_risk_limit"
    TOTAL_RISK_LIMIT = "total_risk_limit"
    LEVERAGE_LIMIT = "leverage_limit"
    POSITION_COUNT_LIMIT = "position_count_limit"


class ErrorView(Struct, frozen=True, omit_defaults=True):
    """`retryable` means that the same request may pass later, after `retry_after_s` seconds."""

    # Text, so that a code newer than this package is still read.
    code: Annotated[str, Code]
    message: str
    retryable: bool
    field: str | None = None
    hint: str | None = None
    retry_after_s: int | None = None
    trade: TradeView | None = None
    order: OrderView | None = None


class ErrorReply(Struct, frozen=True):
    error: ErrorView
