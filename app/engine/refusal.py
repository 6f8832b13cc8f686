"""The error that refuses a request: a code, a message with the figures, and a hint of what would pass."""

from skill_league.types.errors import Code as Code


class Refusal(Exception):
    def __init__(
        self,
        code: Code,
        message: str,
        *,
        field: str | None = None,
        hint: str | None = None,
        retry_after_s: int | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.field = field
        self.hint = hint
        self.retry_after_s = retry_after_s


def invalid(field: str | None, message: str, hint: str | None = None) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, message, field=field, hint=hint)
