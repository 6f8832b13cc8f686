"""What a provider's answer means: a completion, or an error, whatever its HTTP status."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

_LONGEST_DETAIL = 500
_CUT_OFF = "The reply was cut off at the limit of tokens."
_BROKEN_OFF = "The provider broke the reply off."
_DECLINED = "The model declined to answer."
_FLAWS = {
    **dict.fromkeys(("length", "max_tokens", "model_context_window_exceeded"), _CUT_OFF),
    **dict.fromkeys(("abort", "pause_turn", "insufficient_system_resource", "schema_enforcement_failed"), _BROKEN_OFF),
    **dict.fromkeys(("content_filter", "refusal"), _DECLINED),
}
_STATUSES = {
    401: "the key is wrong",
    402: "the account has no credit",
    403: "the key may not do this",
    404: "there is no such model or address",
    429: "the rate limit or the quota is used up",
    529: "it is overloaded",
}
# After a gateway's error or timeout, the model may still have run and been billed.
_GATEWAY_STATUSES = (502, 504, 524)
_ERROR_KEY = re.compile(r"err|(?:message|msg|detail)$", re.IGNORECASE)
_Tokens = Annotated[int, Meta(ge=0, le=10_000_000)]


class Completion(Struct, frozen=True):
    """The counts are None where the provider gave none. `flaw` says why the text must not be acted on."""

    text: str
    input_tokens: int | None
    output_tokens: int | None
    flaw: str | None


class ProviderError(Exception):
    """The message is safe to publish. `detail` is not: it is the provider's text, which can name the account."""

    def __init__(self, message: str, *, may_be_billed: bool, detail: str = "", status: int | None = None) -> None:
        super().__init__(message)
        self.may_be_billed, self.detail, self.status = may_be_billed, detail[:_LONGEST_DETAIL], status
        self.pause_s: float | None = None


class _Block(Struct):
    type: str = "text"
    text: str = ""


class _ChatMessage(Struct):
    content: str | list[_Block] | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _ChatMessage
    finish_reason: str | None = None


class _ChatUsage(Struct):
    prompt_tokens: _Tokens | None = None
    completion_tokens: _Tokens | None = None
    total_tokens: _Tokens | None = None


class _Chat(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: _ChatUsage | None = None

    def completion(self) -> Completion:
        message, usage = self.choices[0].message, self.usage or _ChatUsage()
        text = _text_of(message.content) if isinstance(message.content, list) else message.content
        written = usage.completion_tokens
        if usage.prompt_tokens is not None and usage.total_tokens is not None:
            # xAI and Google bill for thinking, but count it only in the total.
            written = max(written or 0, usage.total_tokens - usage.prompt_tokens)
        flaw = _DECLINED if message.refusal else _FLAWS.get(self.choices[0].finish_reason or "")
        return Completion(text or message.refusal or "", usage.prompt_tokens, written, flaw)


class _MessageUsage(Struct):
    input_tokens: _Tokens
    output_tokens: _Tokens
    cache_creation_input_tokens: _Tokens | None = None
    cache_read_input_tokens: _Tokens | None = None


class _Message(Struct):
    content: list[_Block]
    usage: _MessageUsage
    stop_reason: str | None = None

    def completion(self) -> Completion:
        usage = self.usage
        read = usage.input_tokens + (usage.cache_creation_input_tokens or 0) + (usage.cache_read_input_tokens or 0)
        return Completion(_text_of(self.content), read, usage.output_tokens, _FLAWS.get(self.stop_reason or ""))


def completion_in(api: str, status: int, body: str) -> Completion:
    """Raises `ProviderError` for anything else."""
    if status != 200:
        message = f"The provider answered HTTP {status}{_meaning(status)}."
        raise ProviderError(message, may_be_billed=status in _GATEWAY_STATUSES, detail=body, status=status)
    try:
        answer = msgspec.json.decode(body)
        if (error := _error_in(answer)) is None:
            if api == "anthropic":
                return msgspec.convert(answer, _Message).completion()
            return msgspec.convert(answer, _Chat).completion()
    except (msgspec.DecodeError, RecursionError) as fault:
        message = "The provider's answer is not a completion."
        raise ProviderError(message, may_be_billed=True, detail=f"{fault}: {body}") from None
    code = error.get("code") if isinstance(error, dict) else None
    code = code if isinstance(code, int) and 400 <= code < 600 else None
    message = f"The provider answered with an error{f' ({code})' if code else ''}{_meaning(code)}."
    raise ProviderError(message, may_be_billed=False, detail=msgspec.json.encode(error).decode(), status=code)


def _error_in(answer: Any) -> object:
    """The error in an answer that came with HTTP 200, as OpenRouter, MiniMax and many gateways send them."""
    match answer:
        case [first, *_]:
            return _error_in(first)
        case {"error": error} if error:
            return error
        case {"base_resp": {"status_code": code} as error} if code:
            return error
        case {"choices": [dict(choice), *_]}:
            return choice.get("error") or (choice if choice.get("finish_reason") == "error" else None)
        case dict() if "content" not in answer and any(_ERROR_KEY.match(key) and answer[key] for key in answer):
            return answer
    return None


def _meaning(status: int | None) -> str:
    return f": {_STATUSES[status]}" if status in _STATUSES else ""


def _text_of(blocks: list[_Block]) -> str:
    return "".join(block.text for block in blocks if block.type == "text")
