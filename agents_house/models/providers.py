"""One call to a language model, over OpenAI's chat completions or Anthropic's messages."""

import asyncio
from typing import Annotated

import httpx
import msgspec
from msgspec import Meta, Struct

from agents_house.roster import ModelEntry
from app.venues.common.addresses import http_client
from skill_league.errors import retry_after_s

_TEMPERATURE = 1
# Later versions refuse any temperature.
_ANTHROPIC_VERSION = "2023-06-01"
# OpenAI's reasoning models refuse `max_tokens`, and many compatible servers know nothing else.
_OPENAI_HOSTS = ("api.openai.com", ".openai.azure.com")
_LARGEST_BYTES = 2 * 2**20
_LONGEST_DETAIL = 500
_CUT_OFF = "The reply was cut off at the limit of tokens."
_DECLINED = "The model declined to answer."
_FLAWS = {
    "length": _CUT_OFF,
    "max_tokens": _CUT_OFF,
    "model_context_window_exceeded": _CUT_OFF,
    "content_filter": _DECLINED,
    "refusal": _DECLINED,
}
_STATUSES = {
    401: "the key is wrong",
    402: "the account has no credit",
    403: "the key may not do this",
    404: "there is no such model or address",
    429: "the rate limit or the quota is used up",
    529: "it is overloaded",
}
_Tokens = Annotated[int, Meta(ge=0, le=10_000_000)]


class Prompt(Struct, frozen=True):
    system: str
    user: str

    @property
    def text(self) -> str:
        return f"{self.system}\n\n{self.user}"


class Completion(Struct, frozen=True):
    """The counts are None where the provider gave none. `flaw` says why the text must not be acted on."""

    text: str
    input_tokens: int | None
    output_tokens: int | None
    flaw: str | None


class ProviderError(Exception):
    """The message is safe to publish. `detail` is not: it is the provider's text, which can name the account."""

    def __init__(self, message: str, *, may_be_billed: bool, detail: str = "", pause_s: float | None = None) -> None:
        super().__init__(message)
        self.may_be_billed, self.detail, self.pause_s = may_be_billed, detail, pause_s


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


def _text_of(blocks: list[_Block]) -> str:
    return "".join(block.text for block in blocks if block.type == "text")


class Provider:
    """A call is never tried again: it may have been billed, and the next cycle has fresher prices."""

    def __init__(self, entry: ModelEntry, key: str | None) -> None:
        self._entry = entry
        self._key = key
        self._http = http_client(entry.base_url, timeout=None)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def complete(self, prompt: Prompt) -> Completion:
        response, body = await self._send(self._request(prompt))
        # A provider may quote the key, especially in an error.
        text = body.decode(errors="replace")
        text = text.replace(self._key, "[key]") if self._key and len(self._key) > 8 else text
        if (status := response.status_code) != httpx.codes.OK:
            meaning = f": {_STATUSES[status]}" if status in _STATUSES else ""
            message, detail = f"The provider answered HTTP {status}{meaning}.", text[:_LONGEST_DETAIL]
            # After a gateway's error or timeout, the model may still have run and been billed.
            billed = status in (502, 504, 524)
            raise ProviderError(message, may_be_billed=billed, detail=detail, pause_s=retry_after_s(response))
        try:
            if self._entry.api == "anthropic":
                return msgspec.json.decode(text, type=_Message).completion()
            return msgspec.json.decode(text, type=_Chat).completion()
        except (msgspec.DecodeError, RecursionError) as error:
            detail = f"{error}: {text}"[:_LONGEST_DETAIL]
            raise ProviderError(
                "The provider's answer is not a completion.", may_be_billed=True, detail=detail
            ) from None

    def _request(self, prompt: Prompt) -> httpx.Request:
        entry, base = self._entry, self._entry.base_url.rstrip("/")
        body: dict[str, object] = {"model": entry.model, "temperature": _TEMPERATURE}
        asked = {"role": "user", "content": prompt.user}
        if entry.api == "anthropic":
            url = f"{base.removesuffix('/v1')}/v1/messages"
            headers = {"anthropic-version": _ANTHROPIC_VERSION} | ({"x-api-key": self._key} if self._key else {})
            body |= {"max_tokens": entry.max_tokens, "system": prompt.system, "messages": [asked]}
        else:
            url = f"{base.removesuffix('/chat/completions')}/chat/completions"
            headers = {"authorization": f"Bearer {self._key}"} if self._key else {}
            limit = "max_completion_tokens" if httpx.URL(url).host.endswith(_OPENAI_HOSTS) else "max_tokens"
            body |= {limit: entry.max_tokens, "messages": [{"role": "system", "content": prompt.system}, asked]}
        return self._http.build_request("POST", url, json=body, headers=headers)

    async def _send(self, request: httpx.Request) -> tuple[httpx.Response, bytes]:
        body = bytearray()
        try:
            async with asyncio.timeout(self._entry.timeout_s):
                response = await self._http.send(request, stream=True)
                try:
                    async for chunk in response.aiter_bytes():
                        body += chunk
                        if len(body) > _LARGEST_BYTES:
                            raise ProviderError("The provider's answer is larger than 2 MiB.", may_be_billed=True)
                finally:
                    await response.aclose()
        except TimeoutError:
            message = f"The provider did not answer within {self._entry.timeout_s:g} s."
            raise ProviderError(message, may_be_billed=True) from None
        except httpx.ConnectError as error:
            raise ProviderError("The provider could not be reached.", may_be_billed=False, detail=str(error)) from None
        except httpx.HTTPError as error:
            message = f"The connection to the provider broke ({type(error).__name__})."
            raise ProviderError(message, may_be_billed=True) from None
        return response, bytes(body)
