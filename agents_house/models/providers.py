"""One call to a language model, over OpenAI's chat completions or Anthropic's messages."""

import asyncio
import json
import logging
import re
from collections.abc import Mapping
from typing import Any

import httpx
from msgspec import Struct

from agents_house.models.completions import Completion, ProviderError, completion_in
from agents_house.roster import ModelEntry
from app.venues.common.addresses import http_client
from skill_league.errors import retry_after_s

log = logging.getLogger(__name__)

# Where the roster sets no `max_tokens`: room for thinking, and a limit that any server takes.
ROOMY_TOKENS, MODEST_TOKENS = 16_384, 4096

# Later versions refuse any temperature.
_ANTHROPIC_VERSION = "2023-06-01"
# OpenAI's reasoning models refuse `max_tokens`, and many compatible servers know nothing else.
_OPENAI_HOSTS = ("api.openai.com", ".openai.azure.com")
_LARGEST_BYTES = 2 * 2**20
# What a provider wraps around the messages.
_FRAMING_TOKENS = 100
_BAD_REQUESTS = (400, 422)
_ABOUT_SCHEMA = re.compile(r"response.format|output.config|schema|grammar|structured", re.IGNORECASE)
_ABOUT_LIMIT = re.compile(r"max\w*.(\w+.)?tokens|context (length|size|window)", re.IGNORECASE)


class Prompt(Struct, frozen=True):
    """`schema` is the JSON Schema of the reply."""

    system: str
    user: str
    schema: Mapping[str, Any] | None = None

    @property
    def text(self) -> str:
        return f"{self.system}\n\n{self.user}"

    @property
    def most_tokens(self) -> int:
        """An upper bound, since no token is shorter than a byte."""
        return len(self.text.encode()) + len(json.dumps(self.schema or "")) + _FRAMING_TOKENS


class _Options(Struct, frozen=True):
    is_structured: bool
    max_tokens: int


class Provider:
    """A call that may have been billed is never tried again: the next cycle has fresher prices.

    If the provider refuses the schema or the default limit of tokens, it is asked without, and that is remembered.
    """

    def __init__(self, entry: ModelEntry, environment: Mapping[str, str]) -> None:
        self._entry = entry
        self._key = entry.key_env and environment[entry.key_env].strip()
        self._http = http_client(entry.base_url, timeout=None)
        self.is_structured = entry.structured_output
        self.max_tokens = entry.max_tokens or ROOMY_TOKENS

    async def aclose(self) -> None:
        await self._http.aclose()

    async def complete(self, prompt: Prompt, max_tokens: int | None = None) -> Completion:
        first = options = _Options(self.is_structured and prompt.schema is not None, max_tokens or self.max_tokens)
        while True:
            try:
                completion = await self._call(self._request(prompt, options))
                break
            except ProviderError as error:
                if (plainer := self._plainer(options, error)) is None:
                    raise
                options = plainer
        if options.is_structured != first.is_structured:
            log.info("%s: its provider refused structured output, so replies are read as text", self._entry.name)
            self.is_structured = False
        if options.max_tokens != first.max_tokens:
            log.info("%s: its provider refused a limit of %d tokens", self._entry.name, first.max_tokens)
            self.max_tokens = options.max_tokens
        return completion

    def _plainer(self, options: _Options, error: ProviderError) -> _Options | None:
        """What to ask for after this refusal, or None if asking for less cannot help."""
        if error.may_be_billed:
            return None
        if self._entry.max_tokens is None and options.max_tokens > MODEST_TOKENS and _ABOUT_LIMIT.search(error.detail):
            return _Options(options.is_structured, MODEST_TOKENS)
        # Not every server says what it dislikes about a request.
        if options.is_structured and (error.status in _BAD_REQUESTS or _ABOUT_SCHEMA.search(error.detail)):
            return _Options(False, options.max_tokens)
        return None

    def _request(self, prompt: Prompt, options: _Options) -> httpx.Request:
        entry, base = self._entry, self._entry.base_url.rstrip("/")
        schema = prompt.schema if options.is_structured else None
        if entry.api == "anthropic":
            url = f"{base.removesuffix('/v1')}/v1/messages"
            headers = {"anthropic-version": _ANTHROPIC_VERSION} | ({"x-api-key": self._key} if self._key else {})
            fields = _message_fields(entry, prompt, schema) | {"max_tokens": options.max_tokens}
        else:
            url = f"{base.removesuffix('/chat/completions')}/chat/completions"
            headers = {"authorization": f"Bearer {self._key}"} if self._key else {}
            limit = "max_completion_tokens" if httpx.URL(url).host.endswith(_OPENAI_HOSTS) else "max_tokens"
            fields = _chat_fields(entry, prompt, schema) | {limit: options.max_tokens}
        body = _given(model=entry.model, temperature=entry.temperature, **fields) | entry.extra_body
        # It holds two separate options, so an extra field in it must not push them out.
        if isinstance(ours := fields.get("output_config"), dict) and isinstance(body["output_config"], dict):
            body["output_config"] = ours | body["output_config"]
        return self._http.build_request("POST", url, json=body, headers=headers)

    async def _call(self, request: httpx.Request) -> Completion:
        response, body = await self._send(request)
        # A provider may quote the key, especially in an error.
        text = body.decode(errors="replace")
        text = text.replace(self._key, "[key]") if self._key and len(self._key) > 8 else text
        try:
            return completion_in(self._entry.api, response.status_code, text)
        except ProviderError as error:
            error.pause_s = retry_after_s(response)
            raise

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


def _chat_fields(entry: ModelEntry, prompt: Prompt, schema: Mapping[str, Any] | None) -> dict[str, Any]:
    wanted = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}}
    return {
        "messages": [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}],
        "seed": entry.seed,
        "reasoning_effort": entry.reasoning_effort,
        "response_format": schema and wanted,
    }


def _message_fields(entry: ModelEntry, prompt: Prompt, schema: Mapping[str, Any] | None) -> dict[str, Any]:
    effort = None if entry.reasoning_effort == "none" else entry.reasoning_effort
    schema = schema and _unbounded(schema)
    return {
        "system": prompt.system,
        "messages": [{"role": "user", "content": prompt.user}],
        "thinking": entry.reasoning_effort and {"type": "adaptive" if effort else "disabled"},
        "output_config": _given(effort=effort, format=schema and {"type": "json_schema", "schema": schema}) or None,
    }


def _unbounded(schema: Any) -> Any:
    """Anthropic refuses a schema that bounds a list or a text."""
    if isinstance(schema, Mapping):
        return {name: _unbounded(each) for name, each in schema.items() if name not in ("maxItems", "maxLength")}
    return [_unbounded(each) for each in schema] if isinstance(schema, list) else schema


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
