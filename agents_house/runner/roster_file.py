"""Reads a roster's TOML file. A mistake is named with its line, its agent and its field."""

import difflib
import json
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

import httpx
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agents_house.roster import ModelEntry, ModelSettings, ReverseEntry, Roster, RosterEntry, RuleEntry, span_ms
from agents_house.strategies.loading import load_strategy
from agents_house.strategies.reference import tuned
from agents_house.strategies.vetting import Guardrails
from app.contract.fields import shown
from app.files import decoded
from app.settings import SetupError
from app.signals.periods import Periods

_T = TypeVar("_T", bound=Struct)

_LARGEST_BYTES = 2**20
_MOST_AGENTS = 200
_MOST_DOLLARS = 100_000
_LARGEST_PORT = 65_535
_KINDS: dict[str, type[RosterEntry]] = {kind.__struct_config__.tag: kind for kind in get_args(RosterEntry)}
_TABLES: dict[str, type[Struct]] = {"indicators": Periods, "guardrails": Guardrails}
_AGENT_HEADER = re.compile(r"\s*\[\[\s*[\"']?agent[\"']?\s*]]")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_MARKET = re.compile(r"[a-z]+:[^\s:]+")
_TEXT_FILE = re.compile(r"\S+\.(?:txt|md)", re.IGNORECASE)
_OR_DISABLE = ", or write enabled = false"
# The runner reads one whole reply to its own prompt, and the cap relies on its limit of tokens.
_NOT_EXTRA = ("model", "messages", "system", "stream", "n", "max_tokens", "max_completion_tokens")


class RosterError(ValueError):
    pass


class _Mistake(Exception):
    def __init__(self, field: str, message: str) -> None:
        self.field, self.message = field, message


def read_roster(path: Path, environment: Mapping[str, str]) -> Roster:
    """`environment` must hold the provider key of each model that is enabled."""
    text = _text(path)
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RosterError(f"{path} is not valid TOML: {error}") from None
    lines = text.split("\n")
    try:
        _refuse_unknown(document, ("agent", "models"))
        models = _convert(document.get("models", {}), ModelSettings, "models.")
        tables = document.get("agent")
        if not (isinstance(tables, list) and tables and all(isinstance(table, dict) for table in tables)):
            raise _Mistake("agent", "Begin each agent with a line that says [[agent]].")
        if len(tables) > _MOST_AGENTS:
            raise _Mistake("agent", f"There are {len(tables)} agents, and there may be {_MOST_AGENTS}.")
    except _Mistake as mistake:
        line = _line_of(mistake.field, lines, range(len(lines)))
        raise RosterError(f"{path}{f', line {line}' if line else ''}, {mistake.field}: {mistake.message}") from None
    originals = [str(table.get("name")) for table in tables if _kind_of(table) != "reverse"]
    entries: list[RosterEntry] = []
    for index, table in enumerate(tables):
        try:
            entries.append(_entry(table, entries, originals, environment, path.parent))
        except _Mistake as mistake:
            raise RosterError(f"{path}, {_place(lines, tables, index, mistake.field)}: {mistake.message}") from None
    on = {entry.name for entry in entries if entry.enabled}
    enabled = tuple(each for each in entries if each.enabled and (not isinstance(each, ReverseEntry) or each.of in on))
    if not enabled:
        raise RosterError(f"{path} has no agent that is enabled.")
    return Roster(enabled, models)


def model_entry(fields: dict[str, Any], environment: Mapping[str, str]) -> ModelEntry:
    """One model from a command's options, checked as in a file. A mistake names the option."""
    try:
        return cast("ModelEntry", _entry(fields | {"kind": "model"}, [], [], environment, Path()))
    except _Mistake as mistake:
        message = mistake.message.replace(_OR_DISABLE, "")
        raise RosterError(f"--{mistake.field.replace('_', '-')}: {message}") from None


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_BYTES + 1)
    except OSError as error:
        raise RosterError(f"Cannot read the roster {path}: {error.strerror}.") from None
    if len(data) > _LARGEST_BYTES:
        raise RosterError(f"{path} is larger than 1 MiB, so it cannot be a roster.")
    try:
        text = decoded(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise RosterError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
    return re.sub(r"\r+\n?", "\n", text)


def _kind_of(table: Mapping[str, object]) -> str:
    return str(table.get("kind")).strip().lower()


def _entry(
    table: dict[str, Any],
    earlier: list[RosterEntry],
    originals: list[str],
    environment: Mapping[str, str],
    folder: Path,
) -> RosterEntry:
    if (kind := _KINDS.get(_kind_of(table))) is None:
        raise _Mistake("kind", f"Give one of {', '.join(_KINDS)}.")
    if kind is ModelEntry and "every" in table and span_ms(str(table["every"])) is None:
        raise _Mistake("every", 'Give a time with its unit, such as "15m", "4h" or "1d".')
    entry: RosterEntry = _convert({name: value for name, value in table.items() if name != "kind"}, kind)
    if any(entry.name.casefold().split() == other.name.casefold().split() for other in earlier):
        raise _Mistake("name", "An earlier agent has this name.")
    if isinstance(entry, ReverseEntry):
        if entry.of not in originals:
            raise _Mistake("of", f"No rule or model agent is called {shown(entry.of)}.{_guess(entry.of, originals)}")
        return entry
    if wrong := [market for market in entry.markets if not _MARKET.fullmatch(market)]:
        raise _Mistake("markets", f"Write {shown(wrong[0])} as venue:symbol, such as bybit:BTCUSDT or hyperliquid:BTC.")
    if isinstance(entry, RuleEntry) and ":" in entry.strategy:
        return _with_own_strategy(entry, folder)
    if entry.strategy is not None:
        for field, parameters in (("strategy", {}), ("parameters", entry.parameters)):
            try:
                tuned(entry.strategy, parameters)
            except ValueError as error:
                raise _Mistake(field, str(error)) from None
    elif entry.parameters:
        raise _Mistake("parameters", "They need a strategy.")
    if isinstance(entry, ModelEntry):
        _check_request(entry)
        _check_model(entry, environment)
    return entry


def _with_own_strategy(entry: RuleEntry, folder: Path) -> RuleEntry:
    """A strategy's file is found from the roster's folder, and loaded now so that a mistake shows before joining."""
    if entry.strategy.rpartition(":")[0].endswith(".py"):
        entry = replace(entry, strategy=str(folder / entry.strategy))
    try:
        if entry.enabled:
            load_strategy(entry.strategy, entry.parameters)
    except SetupError as error:
        raise _Mistake("strategy", str(error)) from None
    return entry


def _check_request(entry: ModelEntry) -> None:
    if _TEXT_FILE.fullmatch(entry.prompt.strip()):
        raise _Mistake(
            "prompt", 'It names a file. Give the instructions themselves, between """ marks if they are long.'
        )
    if entry.strategy is not None and not entry.house_strategies:
        raise _Mistake("strategy", "It names a house strategy, and house_strategies is false.")
    if entry.api == "anthropic" and entry.seed is not None:
        raise _Mistake("seed", "Anthropic's API takes no seed.")
    if entry.api == "anthropic" and entry.reasoning_effort == "minimal":
        raise _Mistake("reasoning_effort", "Anthropic's lowest effort is low.")
    if taken := [name for name in entry.extra_body if name in _NOT_EXTRA]:
        raise _Mistake(f"extra_body.{taken[0]}", "The runner sets this field of the request itself.")
    try:
        json.dumps(entry.extra_body, allow_nan=False)
    except (TypeError, ValueError):
        raise _Mistake("extra_body", "JSON has no dates, times, inf or nan. Put such a value in quotes.") from None


def _check_model(entry: ModelEntry, environment: Mapping[str, str]) -> None:
    try:
        url = httpx.URL(entry.base_url)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise _Mistake("base_url", "Write an address such as https://api.openai.com/v1, with no password or query.")
    if not 0 <= (url.port or 0) <= _LARGEST_PORT:
        raise _Mistake("base_url", f"A port is from 1 to {_LARGEST_PORT}.")
    for field in ("input_price", "output_price", "daily_cap"):
        dollars: Decimal = getattr(entry, field)
        if not (dollars.is_finite() and 0 <= dollars <= _MOST_DOLLARS):
            raise _Mistake(field, f"Give dollars, from 0 to {_MOST_DOLLARS}.")
    if not 0 <= entry.guardrails.min_confidence <= 1:
        raise _Mistake("guardrails.min_confidence", "Give a number from 0 to 1.")
    if (size := entry.guardrails.max_size) is not None and not (size.is_finite() and size > 0):
        raise _Mistake("guardrails.max_size", "Give a share of equity above 0, such as 0.5 for half.")
    if entry.key_env is None:
        return
    # Never quoted, since someone may have pasted the key itself.
    if not _VARIABLE.fullmatch(entry.key_env):
        raise _Mistake("key_env", "Give the name of an environment variable, in capitals, and not the key itself.")
    key = environment.get(entry.key_env, "").strip()
    if entry.enabled and not key:
        raise _Mistake("key_env", f"That variable is not set. Set it to the provider's key{_OR_DISABLE}.")
    if entry.enabled and not (key.isascii() and key.isprintable()):
        raise _Mistake("key_env", "That variable holds a character that no key has.")


def _convert(table: object, kind: type[_T], prefix: str = "") -> _T:
    if isinstance(table, dict):
        _refuse_unknown(table, kind.__struct_fields__, prefix)
        for name in table.keys() & _TABLES.keys():
            _convert(table[name], _TABLES[name], f"{name}.")
    try:
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        message, _, field = str(error).partition(" - at `$.")
        field = re.split(r"[`\[]", field)[0]
        if missing := re.fullmatch(r"Object missing required field `(\w+)`", message):
            raise _Mistake(prefix + missing[1], "It is missing.") from None
        if message.startswith("Invalid enum value"):
            choices = next(get_args(each.type) for each in msgspec.structs.fields(kind) if each.name == field)
            # Those of an optional field are one level down.
            choices = get_args(choices[0]) or choices
            message = f"Give one of {', '.join(choices)}"
        raise _Mistake((prefix + field).rstrip("."), f"{message.rstrip('.')}.") from None


def _refuse_unknown(table: Mapping[str, object], known: Collection[str], prefix: str = "") -> None:
    for name in table:
        if name in ("key", "api_key") and "key_env" in known:
            raise _Mistake(name, "Keep the key in an environment variable, and give that variable's name as key_env.")
        if name not in known:
            fields = f" The fields are {', '.join(known)}."
            raise _Mistake(prefix + shown(name)[1:-1], f"There is no such field.{_guess(name, known) or fields}")


def _guess(written: str, known: Iterable[str]) -> str:
    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(written[:60].lower(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]}?" if nearest else ""


def _place(lines: list[str], tables: list[dict[str, Any]], index: int, field: str) -> str:
    name = tables[index].get("name")
    place = f"agent {index + 1}{f' ({shown(name)})' if isinstance(name, str) else ''}, {field}"
    starts = [number for number, line in enumerate(lines) if _AGENT_HEADER.match(line)]
    if len(starts) != len(tables):
        return place
    within = range(starts[index], [*starts, len(lines)][index + 1])
    return f"line {_line_of(field, lines, within) or starts[index] + 1}, {place}"


def _line_of(field: str, lines: list[str], within: range) -> int | None:
    """TOML's reader keeps no positions, so the key is looked for: the innermost first, then the table that holds it."""
    for key in reversed(field.split(".")):
        pattern = re.compile(rf"\s*\[*(\w+\.)?[\"']?{re.escape(key)}[\"']?\s*[=\]]")
        for number in within:
            if pattern.match(lines[number]):
                return number + 1
    return None
