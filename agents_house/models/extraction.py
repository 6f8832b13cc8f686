"""Finds the JSON in a model's reply: after its thinking, among its prose, and with its syntax repaired."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from json_repair import repair_json

# Repair is slow. Twenty actions with long reasons fit.
_LONGEST_REPAIR = 30_000
_LONGEST_ANSWER = 200_000
_MOST_VALUES = 50
_CUT_OFF = "The reply was cut off, or its brackets do not match."

_THINKING = (
    r"(?:\w+:|(?:inner|internal|chain[_-]of)[_-])?"
    r"(?:think|thinking|thoughts?|reason|reasoning|analysis|reflection|scratchpad|monologue|deliberation|draft|cot)"
    r"(?:[_-](?:process|content|steps))?"
)
# A tag inside a JSON string is only text, so strings are matched too, and passed over.
_TAG = re.compile(
    r'"\s{0,9}:\s{0,9}"(?:[^"\\\n]|\\.)*+"(?=\s*+[,}])'
    rf"|[<◁](?P<closes>/?)(?P<name>{_THINKING})(?: [\w =\"'-]{{0,60}})?[>▷]"
    r"|\[(?P<closes_square>/?)(?P<name_square>THINK)\]"
    # The marks of gpt-oss, OpenThoughts, Cohere, Gemma and Ollama, and a fenced block.
    r"|(?P<begins><\|channel\|>analysis|<\|(?:begin_of_thought|start_thinking)\|>|<\|channel>thought|^```think\w*$)"
    r"|(?P<ends><\|end\|>|^```$)"
    r"|(?P<final><\|channel\|>final\b[^{\[]{0,60}?<\|message\|>|assistantfinal|<\|(?:end_of_thought|end_thinking)\|>"
    r"|<channel\|>|^\.\.\.done thinking\.)",
    re.IGNORECASE | re.MULTILINE,
)
_WITHDRAWN = re.compile(
    r"\b(?:scratch that|on second thoughts?|decided against (?:it|this|that)|changed my mind"
    r"|never ?mind(?! (?:the|a|an|my)\b(?! above))"
    r"|(?:ignore|disregard|cancel|withdraw) (?:that|the above)(?=[.,;:!]))",
    re.IGNORECASE,
)
# It begins a sentence, since "SOL's final verdict" is of one market alone.
_FINAL = (
    r"(?:(?:^|(?<=[.!?}\]] ))[#*_> -]{0,9}+(?:(?:so|my|the),? ){0,2}"
    r"final(?: (?:answer|decision|action|verdict|call|output))?[*_]*+(?::| is\b)|<(?:final_)?(?:answer|decision)>)"
)
_FINAL_HOLD = re.compile(
    rf"""{_FINAL}[\s*_`"\[:]*+(?:hold|wait|no[ _](?:trade|action)|do nothing)[ *_`"\]]*+(?:$|[.!<(—]|- )"""
    # An empty list under another label, such as "Positions:", is no answer.
    rf"|(?:{_FINAL}[\s*]*+(?:```(?:json)?)?|(?<![:\s])\s*+```(?:json)?)\s*+(?:\[\s*+\]|\{{\s*+\}})",
    re.IGNORECASE | re.MULTILINE,
)
_FINAL_MISSING = re.compile(rf"{_FINAL}[\s*]*+(?:```(?:json)?\s*+)?\Z", re.IGNORECASE | re.MULTILINE)
# The words that may introduce one action of several. Others, such as "or" and "instead", may make it a rival.
_LABEL_WORDS = {"and", "also", "then", "next", "for", "on", "in", "to", "the", "a", "my", "position", "trade", "action"}
_LABEL_WORDS |= {"decision", "open", "close", "long", "short", "buy", "sell", "hold"}
# Models that think in Chinese slip into its punctuation between fields.
_FULL_WIDTH_SYNTAX = re.compile(r'[{｛,，]\s*+["“]\w++["”]\s*+：|[｛，]\s*+["“]\w++["”]\s*+:')
_HALF_WIDTH = str.maketrans("｛｝［］：，", "{}[]:,")
_FENCE = re.compile(r"```(?:json)?", re.IGNORECASE)
_COMMENT = r"//[^\n]*+|#[^\n]*+|/\*.*?(?:\*/|\Z)"
_KEY = r"""(?:["'“]|\w[\w/.-]{0,60}+\s*+:)"""
_START = re.compile(rf"(?:\[\s*+)?\{{\s*+(?:{_KEY}|//|/\*|#|\Z)|\[\s*+(?://|/\*|\Z)")
_MORE_WORDS = r""" [a-z][^"“:{}\[\]\n]{0,400}+"\s*+[,}]"""
# A quote ends a string only before a delimiter, so that "it's" and a "quoted" word stay inside it.
_STRING = "|".join(
    rf"""{opens}(?:[^\\]|\\.)*?(?:{closes}(?=[ \t]*+(?:[:}}\]\r\n/#]|,(?!{_MORE_WORDS}))|[ \t]++["'“]|\Z)|\Z)"""
    for opens, closes in (('"', '"'), (r"(?<!\w)'", "'"), ("“", "”"))
)
_TOKEN = re.compile(
    rf"{_STRING}|(?P<comment>{_COMMENT})|(?P<opens>[{{\[])|(?P<closes>[}}\]])|(?P<gap>\.\.\.|…)", re.DOTALL
)
_BARE = r"""[-+$.\w](?:[^"'“\n{}\[\]:]|:(?=\w)){0,400}?"""
_BARE_VALUE = re.compile(rf"{_STRING}|:[ \t]*+(?P<bare>{_BARE})(?=[ \t]*+(?:,\s*+{_KEY}|,?[ \t]*+[}}\r\n]))", re.DOTALL)
_LITERALS = ("true", "false", "null", "none")
_NUMBER = r"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]{1,3})?"
_WORD = re.compile(rf"(?P<number>{_NUMBER})|[^\W\d_]+|[%*]")
_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{4}|.)|[^\x00-\x7f]")
_FIELD_IN_TEXT = re.compile(r"""\\"\w+\\"\s*:|, ?'\w+'\s*:""")


class BadReply(Exception):
    pass


class Twice(tuple[Any, ...]):
    """The differing values of a key that one object gives more than once."""


class Lines(list[Any]):
    """Values with nothing between them but their numbers or labels, which may be one list without its brackets."""


class FinalHold:
    """The words after the last JSON value say that the final answer is to do nothing."""


def values_in(reply: str, *, allow_prose: bool) -> list[Any]:
    """Each JSON object, or list of them, outside the model's thinking. Without `allow_prose` nothing is repaired."""
    if not (text := _without_thinking(reply).strip().removeprefix("\ufeff")):
        raise BadReply("The reply is empty, or holds only thinking.")
    if len(text) > _LONGEST_ANSWER:
        raise BadReply(f"The reply has over {_LONGEST_ANSWER:,} characters besides its thinking.")
    if _FENCE.sub("", text).strip() == "[]":
        return [[]]
    if allow_prose and text.startswith('"') and (inner := unquoted(text)) is not text:
        return [unquoted(inner)]
    if allow_prose and _FULL_WIDTH_SYNTAX.search(text):
        text = text.translate(_HALF_WIDTH)
    values: list[Any] = []
    prose, at = [], 0
    while start := _START.search(text, at):
        if len(values) == _MOST_VALUES:
            raise BadReply(f"The reply holds more than {_MOST_VALUES} JSON values.")
        prose.append(text[at : start.start()])
        value, at = _value_at(text, start.start(), may_repair=allow_prose)
        values.append(value)
    if not values:
        if allow_prose and _FINAL_HOLD.search(text):
            return [[]]
        raise BadReply("The reply holds no JSON.")
    if not allow_prose and (len(values) > 1 or _FENCE.sub("", "".join([*prose, text[at:]])).strip()):
        raise BadReply("The reply has prose around its JSON.")
    if withdrawn := _WITHDRAWN.search(text, at):
        raise BadReply(f"The reply takes its answer back, with {withdrawn[0]!r}, and gives no other.")
    if _FINAL_MISSING.search(text, at):
        raise BadReply("The reply was cut off before its final answer.")
    is_one_a_line = len(values) > 1 and all(map(_is_label, prose[1:], values[1:]))
    values = [Lines(values)] if is_one_a_line else values
    return [*values, FinalHold] if _FINAL_HOLD.search(text, at) else values


def unquoted(value: Any) -> Any:
    """The JSON that a text holds, as a tool call's arguments do. Anything else is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            return json.loads(value, object_pairs_hook=_fields, strict=False)
    return value


def _is_label(prose: str, value: Any) -> bool:
    words = {word for word in re.findall(r"[^\W\d_]+", _FENCE.sub("", prose)) if word.lower() not in _LABEL_WORDS}
    return len(words) < 3 and all(word.isupper() and len(word) > 2 and word in str(value) for word in words)


def _without_thinking(reply: str) -> str:
    """A closing tag with no opening one ends thinking that began in the prompt's template."""
    kept: list[str] = []
    at, inside = 0, None
    for tag in _TAG.finditer(reply):
        name = "marked" if tag["begins"] else (tag["name"] or tag["name_square"] or "").lower()
        closes = tag["closes"] or tag["closes_square"]
        if tag["final"] or (closes and inside is None):
            kept, at, inside = [], tag.end(), None
        elif (closes and name == inside) or (tag["ends"] and inside == "marked"):
            at, inside = tag.end(), None
        elif name and inside is None:
            kept.append(reply[at : tag.start()])
            inside = name
    if inside is not None:
        raise BadReply("The reply was cut off while the model was thinking.")
    return "\n".join([*kept, reply[at:]])


def _value_at(text: str, start: int, *, may_repair: bool) -> tuple[Any, int]:
    """The value that begins at `start`, and where it ends."""
    decoder = json.JSONDecoder(object_pairs_hook=_fields, strict=False)
    try:
        try:
            return decoder.raw_decode(text, start)
        except json.JSONDecodeError:
            if not may_repair:
                raise
        source, end = _bracketed(text, start)
        if any(token["gap"] for token in _TOKEN.finditer(source)):
            # With parts left out it is a sketch of the format, and no answer.
            return None, end
        source = _BARE_VALUE.sub(_quoted, source)
        repaired = repair_json(source, skip_json_loads=True, ensure_ascii=False)
        # The library also guesses: it makes 100000 of `100000 * 0.98`. Only punctuation may change.
        if list(_words(repaired)) != list(_words(source)) or _FIELD_IN_TEXT.search(repaired):
            raise BadReply("The reply is not valid JSON, and repairing it would change what it says.")
        return decoder.decode(repaired), end
    except (ValueError, RecursionError) as error:
        raise BadReply(f"The reply is not valid JSON: {str(error)[:100].rstrip('.')}.") from None


def _bracketed(text: str, start: int) -> tuple[str, int]:
    """The text up to the matching bracket, without comments. No bracket is ever supplied: the rest may be missing."""
    pieces, at, depth = [], start, 0
    for token in _TOKEN.finditer(text, start, start + _LONGEST_REPAIR):
        if token["comment"]:
            pieces.append(text[at : token.start()])
            at = token.end()
        depth += bool(token["opens"]) - bool(token["closes"])
        if not depth:
            return " ".join([*pieces, text[at : token.end()]]), token.end()
    if len(text) - start > _LONGEST_REPAIR:
        raise BadReply(f"The reply is not valid JSON, and over {_LONGEST_REPAIR:,} characters are not repaired.")
    raise BadReply(_CUT_OFF)


def _quoted(found: re.Match[str]) -> str:
    """Makes text of a value such as `50%`, so that it is read, or refused, as that one field."""
    bare = found["bare"]
    return found[0] if bare is None or bare.lower() in _LITERALS else f": {json.dumps(bare)}"


def _words(text: str) -> Iterator[str | Decimal]:
    for word in _WORD.finditer(_ESCAPE.sub(" ", text.lower())):
        yield Decimal(word[0]) if word["number"] else word[0].replace("none", "null")


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if (earlier := fields.setdefault(name, value)) is not value and earlier != value:
            fields[name] = Twice((earlier, value))
    return fields
