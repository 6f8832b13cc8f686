"""One small call to a model, made as the runner would make it, to find a wrong key, id or option before a contest."""

import time
from collections.abc import Mapping
from contextlib import aclosing
from decimal import Decimal
from functools import partial

from msgspec import Struct

from agents_house.models.completions import ProviderError
from agents_house.models.decisions import read_decision
from agents_house.models.extraction import BadReply
from agents_house.models.formats import decision_schema
from agents_house.models.providers import MODEST_TOKENS, Prompt, Provider
from agents_house.models.replies import read_reply
from agents_house.roster import ModelEntry, ModelSettings
from app.engine.money import plain

_MARKET = "bybit:BTCUSDT"
_PROMPT = Prompt(
    "This is a test of the connection. Nothing is traded.",
    'Reply with this JSON and nothing else: {"actions": [{"action": "hold", "reasoning": "Ready."}]}',
    decision_schema([_MARKET]),
)
# The bytes of a small decision's prompt and schema, by which the cap judges a call beforehand.
_USUAL_PROMPT_BYTES = 12_000


class Checkup(Struct, frozen=True):
    """`finding` may hold the provider's own text."""

    is_ready: bool
    finding: str


async def check_model(entry: ModelEntry, settings: ModelSettings, environment: Mapping[str, str]) -> Checkup:
    if (most := entry.cost(_USUAL_PROMPT_BYTES, entry.max_tokens or MODEST_TOKENS)) > entry.daily_cap:
        cap = plain(entry.daily_cap)
        return Checkup(
            False, f"Not called: one decision could cost ${most:.2f}, which is over its daily_cap of ${cap}."
        )
    started_s = time.monotonic()
    async with aclosing(Provider(entry, environment)) as provider:
        try:
            completion = await provider.complete(_PROMPT)
        except ProviderError as error:
            return Checkup(False, f"{error} {error.detail}".strip())
    try:
        if completion.flaw is not None:
            raise BadReply(completion.flaw)
        read = partial(read_decision, prices={_MARKET: Decimal(100_000)})
        read_reply(completion.text, read, allow_prose=settings.allow_prose)
    except BadReply as error:
        return Checkup(False, f"{error} It began: {completion.text[:200]!r}")
    form = "structured output" if provider.is_structured else "plain text"
    finding = (
        f"Answered in {time.monotonic() - started_s:.1f} s, as {form}, with a limit of {provider.max_tokens:,} tokens."
    )
    if completion.input_tokens is None or completion.output_tokens is None:
        return Checkup(
            True, f"{finding} It gives no counts of tokens, so each call is charged the most that it could cost."
        )
    cost = plain(entry.cost(completion.input_tokens, completion.output_tokens))
    return Checkup(
        True, f"{finding} {completion.input_tokens:,} tokens in and {completion.output_tokens:,} out cost ${cost}."
    )
