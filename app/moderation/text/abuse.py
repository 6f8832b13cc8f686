"""Finds the listed insults as whole words, also when stretched, spaced out or spelled with digits."""

import unicodedata
from importlib.resources import files

from app.moderation.text.linear import detector

_STAND_INS = {"a": "a4@", "e": "e3", "i": "i1!", "o": "o0", "s": "s5$", "u": "uü"}
# Digits and symbols end a word, and so do the scripts that are written without spaces.
_EDGE = r"[^a-zß-öø-\x{1fff}\x{ac00}-\x{d7af}]"
_GAP = r"[\s.,*_'’-]"
_SHORTEST_DISGUISED_WORD = 4


def _letter(letter: str) -> str:
    if letter == " ":
        return f"{_GAP}+"
    unaccented = unicodedata.normalize("NFD", letter)[0]
    return f"[{_STAND_INS.get(letter, letter)}{unaccented if unaccented.isascii() else ''}]+"


def _pattern(term: str) -> str:
    word = term.strip("*")
    letters = [_letter(letter) for letter in word]
    spellings = ["".join(letters)]
    if word.isascii() and word.isalpha() and len(word) >= _SHORTEST_DISGUISED_WORD:
        spellings.append(f"{_GAP}{{1,2}}".join(letters))
    return "|".join(spellings)


def _whole_list() -> str:
    lines = (files(__package__) / "abuse.txt").read_text(encoding="utf-8").splitlines()
    terms = [term.strip() for line in lines if line and not line.startswith("#") for term in line.split(",")]
    by_edges: dict[tuple[str, str], list[str]] = {}
    for term in terms:
        edges = ("" if term.startswith("*") else _EDGE, "" if term.endswith("*") else _EDGE)
        by_edges.setdefault(edges, []).append(_pattern(term))
    return "|".join(f"{before}(?:{'|'.join(words)}){after}" for (before, after), words in by_edges.items())


_holds_listed_word = detector(_whole_list())


def holds_abuse(text: str) -> bool:
    return _holds_listed_word(f" {text.lower()} ")
