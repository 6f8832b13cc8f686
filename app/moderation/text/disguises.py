"""Normalises text that is disguised to evade the filter."""

import html
import re
import unicodedata
from functools import cache
from importlib.resources import files

import msgspec

from app.moderation.text.linear import detector

# Unicode's default-ignorable code points, and the blank Braille cell.
_INVISIBLE = (
    "\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u2800\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
INVISIBLE = re.compile(f"[{_INVISIBLE}]")
ACCENTS = re.compile("[\u0300-\u036f]")

_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-z]{2,8});")
_WORD = re.compile(r"[^\W\d_]+")
_has_invisible = detector(f"[{_INVISIBLE}]")
_has_piled_marks = detector(r"[\pM\x{ff9e}\x{ff9f}]{8}")
_LONG_FOREIGN_RUN = re.compile(r"[^\x00-\x7f]{64}")
# Phonetic letters, Greek, Cyrillic, Armenian, Cherokee, small capitals and Lisu.
_ALIKE = "[\u0250-\u02af\u0370-\u058f\u13a0-\u13ff\u1d00-\u1d2b\ua4d0-\ua4ff]"
_mixes_scripts = detector(f"[A-Za-z]{_ALIKE}|{_ALIKE}[A-Za-z]")


def undisguised(text: str) -> str:
    """What a reader sees: no entities, invisible characters, styled letters, or foreign letters in Latin words."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if text.isascii():
        return text
    if _has_invisible(text):
        text = INVISIBLE.sub("", text)
    if _has_piled_marks(text):
        # Normalising sorts each pile of marks in quadratic time, so a joiner breaks the piles up.
        text = _LONG_FOREIGN_RUN.sub("\\g<0>\u034f", text)
    # Two Arabic ligatures stand for whole phrases, and would multiply the length of the text.
    text = unicodedata.normalize("NFKC", text.replace("\ufdfa", " ").replace("\ufdfb", " "))
    if ACCENTS.search(text):
        text = ACCENTS.sub("", text)
    return _WORD.sub(_latinised, text) if _mixes_scripts(text) else text


@cache
def prototypes() -> dict[str, str]:
    """For each character that Unicode's confusables data (UTS #39) lists, the one that stands for its look."""
    data = (files("confusable_homoglyphs") / "confusables.json").read_bytes()
    # The package lists each pair both ways, and wraps right-to-left letters in direction marks.
    alike = {
        glyph.strip("\u200e"): [other["c"].strip("\u200e") for other in others]
        for glyph, others in msgspec.json.decode(data, type=dict[str, list[dict[str, str]]]).items()
    }
    return {
        glyph: min([glyph, *others], key=lambda other: (-len(alike.get(other, ())), other))
        for glyph, others in alike.items()
        if len(glyph) == 1
    }


def latin_look(letter: str) -> str | None:
    """The ASCII letters that a letter from elsewhere passes for."""
    for look in (prototypes().get(letter, letter), letter):
        if look.isascii() and look.isalpha():
            return look
        if small_capital := re.fullmatch("LATIN LETTER SMALL CAPITAL ([A-Z])", unicodedata.name(look[0], "")):
            return small_capital[1].lower()
    return None


def _latinised(match: re.Match[str]) -> str:
    word = match[0]
    if word.isascii() or not _mixes_scripts(word):
        return word
    return "".join(letter if letter.isascii() else latin_look(letter) or letter for letter in word)
