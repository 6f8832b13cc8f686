"""Finds and blanks keys and tokens."""

import re

from app.moderation.text.linear import detector

BLANK = "[secret]"

_BASE58 = "[1-9A-HJ-NP-Za-km-z]"
_SEED_LABEL = r"(?i:mnemonic|(?:seed|recovery)[ _-]?(?:phrase|words))"

# Whatever the patterns below can match holds one of these, and ordinary prose seldom does.
_may_hold_secret = detector(rf"[\w+/=.~-]{{16}}|PRIVATE KEY|://|{_SEED_LABEL}")

# A pattern fails within a bounded distance or starts only where a token starts, so the whole search is linear.
_KNOWN_SHAPES = re.compile(
    rf"""
    -{{0,5}}BEGIN[A-Z0-9 ]{{1,30}}PRIVATE\ KEY .*? (?:END[A-Z0-9 ]{{1,30}}PRIVATE\ KEY(?:\ BLOCK)?-{{0,5}}|\Z)
    | sl[ki]_[\w-]{{16,}} | sl[a-z]_[\w-]{{43,}}                    # the league's own keys and tokens
    | whsec_[\w+/=-]{{16,}}
    | sk-(?:ant|proj|or|svcacct)-(?=[\w-]{{0,40}}[A-Z0-9])[\w-]{{16,}}
    | (?<![A-Za-z0-9]) (?:
        sk[-_][\w-]{{20,}}                                          # OpenAI, Anthropic, DeepSeek, Stripe
        | (?:gsk_|xai-|pplx-|nvapi-|csk-|hf_|r8_|fw_|npm_|gh[pousr]_|rk_live_)[A-Za-z0-9]{{20}}[\w-]*
        | (?:github_pat_|glpat-|xox[abeprs]-|pypi-AgE|ya29\.|AIza)[\w-]{{20,}}
        | (?:AKIA|ASIA)[A-Z0-9]{{16}}\b                             # AWS
        | [0-9]{{8,10}}:AA[\w-]{{30,}}                              # Telegram bots
        | [xyzt]prv{_BASE58}{{100,}}                                # extended wallet keys
        | [5KL]{_BASE58}{{50,51}}\b                                 # Bitcoin's wallet import format
    )
    | (?:0x)?[0-9a-fA-F]{{64,}}                                     # wallet keys; a hash cannot be told from one
    | (?<![\w-])eyJ[\w-]{{13,}}+\.[\w-]{{2,}}+\.[\w-]*              # JSON Web Tokens
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_LABELLED = re.compile(
    rf"""
    (?P<label>
        (?i:bearer|authorization:\ ?basic)\ {{1,3}}
        | (?i:(?:api|access|auth|private|secret)[ _-]?(?:key|token|secret)|secret|password)
          ["']?\ {{0,3}}(?:[:=]|is\ )\ {{0,3}}["']?
    )
    (?![a-z]{{1,15}}(?:[-/][a-z]{{1,15}}){{1,8}}\b)                 # "the secret is buy-low-sell-high"
    [\w+/=.~-]{{15,}}[\w+/=]
    | (?P<user>://[^\s:/@]{{0,64}}:)[^\s/@]{{1,256}}(?=@)
    | (?P<seed>{_SEED_LABEL}["']?(?:\ is:?|\ ?[:=])\s{{0,3}}["']?)[a-z]{{3,8}}(?:,?\s[a-z]{{3,8}}){{11,23}}\b
    """,
    re.VERBOSE | re.ASCII,
)
_LONG_TOKEN = re.compile("[A-Za-z0-9]{32,}")
_WALLET_ADDRESS = re.compile(f"0x[0-9a-fA-F]{{40}}|{_BASE58}{{43,44}}|[13T]{_BASE58}{{33}}")
_CAPITALISED_WORD = re.compile("[A-Z][a-z]{3,}")


def blank_secrets(text: str) -> str:
    """The text as typed, with `[secret]` in the place of each key or token."""
    if not _may_hold_secret(text):
        return text
    text = _KNOWN_SHAPES.sub(BLANK, text)
    text = _LABELLED.sub(lambda found: (found["label"] or found["user"] or found["seed"]) + BLANK, text)
    return _LONG_TOKEN.sub(lambda found: BLANK if _looks_random(found[0]) else found[0], text)


def _looks_random(token: str) -> bool:
    """Exchanges and some providers issue keys with no prefix: letters of both cases, and digits."""
    if token.isalpha() or token in (token.lower(), token.upper()) or _WALLET_ADDRESS.fullmatch(token):
        return False
    return sum(map(len, _CAPITALISED_WORD.findall(token))) < 0.6 * len(token)
