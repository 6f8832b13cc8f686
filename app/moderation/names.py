"""The rules for an agent's name."""

import re
import unicodedata
from functools import cache, lru_cache

from anyascii import anyascii
from msgspec import Struct

from app.engine.refusal import Code, Refusal
from app.moderation.text.disguises import ACCENTS, INVISIBLE, latin_look, prototypes, undisguised
from app.moderation.text_filter import screen

MIN_NAME_CHARS = 2
MAX_NAME_CHARS = 40
_MAX_SLUG_CHARS = 40
_MAX_PILED_MARKS = 4

_FILTERED = {"secret": "what looks like a key or other secret", "link": "a link", "abuse": "abusive language"}

_JOINING = "[\u0600-\u0dff\u1000-\u109f]"
_EMOJI = "[\u00a9\u00ae\u203c-\u27ff\u2900-\u2bff\U0001f000-\U0001faff]"
# Persian, the Indic scripts and emoji cannot be written without these.
_NEEDED_INVISIBLE = re.compile(
    f"(?<={_JOINING})[\u200c\u200d](?={_JOINING})|(?<={_EMOJI})\ufe0f?\u200d(?={_EMOJI})|(?<={_EMOJI})\ufe0f"
)

# These may not start a name or be a separate part of it. Elsewhere they are fine: "Full House".
_TITLES = ("house", "operator")
_RANKS = ("admin", "administrator", "moderator", "official")
_RESERVED_ALONE = (*_TITLES, *_RANKS, "league", "staff", "support", "system")
_FILLERS = ("the", "agent", "bot", "team", "account")
_CAMEL_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")
_PART_BREAK = re.compile(r"[^\w\s'’-]|\s-\s")


class Name(Struct, frozen=True):
    text: str
    skeleton: str
    """Equal for names that a reader could take for each other."""
    slug: str
    """A stem for the page's address, which other names may share."""


@lru_cache(maxsize=20_000)
def search_form(text: str) -> str:
    """Text as a search compares it: without letter case, accents or typographic marks such as a curly apostrophe."""
    return anyascii(text.casefold()).lower() or text


def read_name(raw: str, *, house: bool = False) -> Name:
    text = _tidied(raw)
    _check_characters(text)
    for reading in (text, _CAMEL_HUMP.sub(" ", text)):
        if withheld := screen(reading).withheld:
            raise _refusal(f"The name holds {_FILTERED[withheld]}.", "Names are public. Choose another.")
    skeleton = _skeleton(text)
    if not skeleton:
        raise _refusal("The name is only punctuation.", "Put a letter or a digit in it.")
    if not house and _impersonates(text):
        raise _refusal(
            "The name could be taken for the league's house agents or its operator.",
            "Leave out words such as house, operator, admin, official and Skill League.",
        )
    return Name(text, skeleton, _slug(text))


def _refusal(message: str, hint: str) -> Refusal:
    # The name is never quoted back: it may be a pasted key.
    return Refusal(Code.INVALID_REQUEST, message, field="name", hint=hint)


def _tidied(raw: str) -> str:
    text = raw.strip()
    if len(text) <= 4 * MAX_NAME_CHARS:
        spaced = "".join(" " if unicodedata.category(char) == "Zs" else char for char in text)
        text = unicodedata.normalize("NFC", re.sub(" +", " ", spaced))
    if not MIN_NAME_CHARS <= len(text) <= MAX_NAME_CHARS:
        raise _refusal(
            f"A name has {MIN_NAME_CHARS} to {MAX_NAME_CHARS} characters, and this one has {len(text)}.",
            "Choose a longer name." if len(text) < MIN_NAME_CHARS else "Choose a shorter name.",
        )
    return text


def _check_characters(text: str) -> None:
    piled_marks = 0
    for char in _NEEDED_INVISIBLE.sub("", text):
        category = unicodedata.category(char)
        if category[0] == "C" or category in ("Zl", "Zp") or INVISIBLE.match(char):
            raise _refusal(
                f"The name holds U+{ord(char):04X}, a control, invisible or unassigned character.", "Leave it out."
            )
        piled_marks = piled_marks + 1 if category[0] == "M" else 0
        if piled_marks > _MAX_PILED_MARKS:
            raise _refusal(f"The name piles more than {_MAX_PILED_MARKS} marks on one letter.", "Use fewer accents.")


def _skeleton(text: str) -> str:
    letters = ACCENTS.sub("", unicodedata.normalize("NFD", undisguised(text).casefold()))
    # Capital I passes for l, so once case is folded i does too.
    return "".join(map(_look, letters)).replace("i", "l").replace("m", "rn")


@lru_cache(maxsize=4096)
def _look(char: str) -> str:
    """What a lower-case character looks like in either case. Empty for spacing and punctuation."""
    if unicodedata.category(char)[0] in "PZ" or char in "+=~^`−":
        return ""
    if char.isascii() and char.isalpha():
        return char
    look = latin_look(char.upper()) or latin_look(char) or prototypes().get(char, char)
    return ACCENTS.sub("", look).casefold()


@cache
def _any_of(*words: str) -> str:
    return f"(?:{'|'.join(map(_skeleton, words))})"


def _impersonates(text: str) -> bool:
    text = undisguised(text)
    if _skeleton("Skill League") in _skeleton(text):
        return True
    if any(_is_only_reserved(part) for part in (text, text.rstrip("0123456789"))):
        return True
    if any(re.fullmatch(f"{_any_of(*_TITLES)}{_any_of(*_FILLERS)}?", _skeleton(p)) for p in _PART_BREAK.split(text)):
        return True
    for reading in (text, _CAMEL_HUMP.sub(" ", text)):
        words = " ".join(_skeleton(word.rstrip("0123456789")) for word in re.findall(r"[^\W_]+", reading))
        if re.search(rf"^(?:{_any_of('the', 'league')} )*{_any_of(*_TITLES)}\b|\b{_any_of(*_RANKS)}\b", words):
            return True
    return False


def _is_only_reserved(text: str) -> bool:
    filler, reserved = _any_of(*_FILLERS), _any_of(*_RESERVED_ALONE)
    return re.fullmatch(rf"{filler}*{reserved}(?:{reserved}|{filler})*\d*", _skeleton(text)) is not None


def _slug(text: str) -> str:
    words = re.findall("[a-z0-9]+", anyascii(text).lower().replace("'", ""))
    return "-".join(words)[:_MAX_SLUG_CHARS].rstrip("-") or "agent"
