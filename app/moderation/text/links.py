"""Detects links, and tells them from tickers, coins' names, and full stops with no space after them."""

# ruff: noqa: SIM905

import re
from itertools import pairwise

from bleach.linkifier import TLDS, build_url_re

from app.moderation.text.linear import detector

# Top-level domains that are neither words nor stock exchanges' suffixes, so they count in capitals too.
_SURE_ENDINGS = frozenset("com net org io xyz info biz ru cn gg ly onion рф".split())
_BARE_ENDINGS = _SURE_ENDINGS | frozenset(
    "ai app br ca cc ch club co cz de dev edu eu fi finance fr fun gov icu jp kr link me nl online pl pw shop site "
    "store tech tk top tv ua uk vip vn website ws".split()
)
# These read as the next word or a field's name (`support.so`, `snapshot.market`) unless a path follows.
_WORDLIKE_ENDINGS = "bot capital cash click cloud exchange fund live market money network page trade trading win zone"

# Coins and venues whose name is a domain. With a path or a subdomain they are links like any other.
_COIN_NAMES = frozenset(
    "bonk.fun crypto.com curve.fi daos.fun ether.fi fetch.ai flock.io gate.io harvest.finance io.net letsbonk.fun "
    "friend.tech pump.fun trade.xyz yearn.fi yearn.finance dfi.money".split()
)

_URL = build_url_re(tlds=sorted({*TLDS, *_BARE_ENDINGS, *_WORDLIKE_ENDINGS.split()}))
# bleach's pattern is quadratic, so it is shown only a host's last two labels, which are bounded here.
_LETTER = "0-9A-Za-zÀ-ÖØ-öø-ɏЀ-ӿ"
_HOST = re.compile(rf"(?<![{_LETTER}-])(?P<host>[{_LETTER}-]++(?:\.[{_LETTER}-]++)++)(?P<path>(?::\d{{2,5}})?/\w)?")
_MAX_LABEL_CHARS = 63

_DOT_IN_DISGUISE = r"[\[({<] ?(?:\.|(?i:dot)) ?[\])}>]"
_DISGUISED_DOT = re.compile(rf" ?{_DOT_IN_DISGUISE} ?")
_SPELLED_DOT = re.compile(
    # DOT is also a coin, "com" is Portuguese, and the dot com bubble is history.
    r"(?<=\w\w)(?<!\b[Tt]he)(?<!\blike)(?: dot (?=[a-z])| DOT (?=[A-Z])| \. ?(?=[a-z])|(?<=[a-z0-9])。(?=[a-z]))"
    r"(?=(?i:(?:com|net|org|io|xyz)\b(?![ -](?:bubble|crash|boom|bust|era|of|long|short|stop|alvo)\b)|(?:me|gg|ly)/))"
)
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_OUTRIGHT = (
    r"(?i:[a-z]://[^\s/]|\bh(?:tt|xx)ps?(?: ?: ?/ ?/|\[:\]//|:[/\\]+\w)|\bwww\.[\pL\d]"
    r"|\b(?:mailto|javascript):[^\s]|\bmagnet:\?|\bdata:[a-z]+/[a-z+.-]+[;,])"
    rf"|\b{_OCTET}(?:\.{_OCTET}){{3}}(?::\d\d|/[a-z])"
)
_is_outright_link = detector(_OUTRIGHT)
_may_hold_link = detector(rf"{_OUTRIGHT}|{_DOT_IN_DISGUISE}|\.[A-Za-zр][A-Za-zф]|。[a-z]| (?:dot|DOT|\.) ")


def holds_link(text: str) -> bool:
    if not _may_hold_link(text):
        return False
    # "Polkadot (DOT) net flows" names the coin.
    text = _DISGUISED_DOT.sub(lambda dot: dot[0] if dot[0].startswith(" (DOT)") else ".", text)
    text = _SPELLED_DOT.sub(".", text)
    return _is_outright_link(text) or any(_is_link(found["host"], found["path"]) for found in _HOST.finditer(text))


def _is_link(host: str, path: str | None) -> bool:
    labels = host.strip("-").split(".")
    if len(labels) < 2 or (path is None and ".".join(labels).lower() in _COIN_NAMES):
        return False
    name, ending = labels[-2][-_MAX_LABEL_CHARS:].strip("-"), labels[-1][:_MAX_LABEL_CHARS]
    if path is not None and not (host + path).isupper() and _URL.fullmatch(f"{name}.{ending}"):
        return True
    # Any label may be the ending, since the next sentence can follow with no space: "see example.com.Then".
    return any(_ends_host(name, label.partition("-")[0]) for name, label in pairwise(labels))


def _ends_host(name: str, ending: str) -> bool:
    if ending.islower():
        return ending in _BARE_ENDINGS
    if ending.isupper():
        return ending.lower() in _SURE_ENDINGS
    # One capital starts a sentence ("sold.Net gain"), unless the whole is in title case ("Example.Com").
    return name.istitle() and ending.lower() in {"com", "org", "io", "xyz"}
