"""The sentences are model-written. Every secret is made up, and is put together here so that no scanner trips."""

import base64
import hashlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.moderation.text_filter import Screened, blank_secrets, screen

ORDINARY = Path(__file__).with_name("ordinary_sentences.txt").read_text(encoding="utf-8").splitlines()
NOISE = "".join(filter(str.isalnum, base64.b64encode(hashlib.shake_128(b"noise").digest(150)).decode()))
HEX = hashlib.sha256(b"noise").hexdigest()
LEAGUE_KEY = "slk_" + NOISE[:20] + "-_" + NOISE[20:40] + "-"


def pem(kind):
    return f"-----BEGIN {kind} KEY-----\n{NOISE[:64]}\n{NOISE[64:90]}==\n-----END {kind} KEY-----"


SECRETS = {
    "league key": LEAGUE_KEY,
    "cut league key": LEAGUE_KEY[:30],
    "invite": "sli_" + NOISE[:22],
    "webhook": "whsec_" + NOISE[:30] + "+/==",
    "openai": "sk-" + "a" * 48,
    "openai project": "sk-" + "proj-" + NOISE[:60] + "_" + NOISE[:9],
    "anthropic": "sk-" + "ant-api03-" + NOISE[:90],
    "openrouter": "sk-" + "or-v1-" + HEX,
    "google": "AIza" + NOISE[:35],
    "groq": "gsk_" + NOISE[:52],
    "xai": "xai-" + NOISE[:80],
    "hugging face": "hf_" + NOISE[:34],
    "github": "ghp_" + NOISE[:36],
    "aws": "AKIA" + NOISE[:16].upper(),
    "exchange": NOISE[:36],
    "hex wallet key": "0x" + HEX,
    "bare hex wallet key": HEX,
    "wallet import format": "5" + "Hue" * 16 + "CG",
    "jwt": "eyJ" + NOISE[:17] + ".eyJ" + NOISE[:30] + "." + NOISE[:43],
    "pem": pem("PRIVATE"),
    "rsa pem": pem("RSA PRIVATE"),
    "ssh pem": pem("OPENSSH PRIVATE"),
}


def test_ordinary_prose_passes_unchanged():
    assert len(set(ORDINARY)) >= 100
    texts = [*ORDINARY, " ".join(ORDINARY), ""]
    assert [text for text in texts if screen(text) != Screened(text, None)] == []


@pytest.mark.parametrize("kind", SECRETS)
def test_a_secret_is_blanked_and_the_rest_kept(kind):
    for frame in ("{}", "Bought with {}, stop at 1.5R.", "密钥是{}。", '{{"k":"{0}","again":"{0}"}}'):
        assert screen(frame.format(SECRETS[kind])) == Screened(frame.format("[secret]"), "secret")


@pytest.mark.parametrize(
    ("frame", "secret"),
    [
        ("Authorization: Bearer {}", HEX[:24]),
        ("BYBIT_API_KEY={} is mine", NOISE[:18]),
        ('"apiSecret": "{}"', HEX[:32]),
        ("postgresql://league:{}@db/league", "pass" + "word"),
        ("seed phrase: {}.", " ".join(["apple", "river", "stone"] * 4)),
        ("cut off: {}", pem("EC PRIVATE")[:70]),
        ("glued{} on", LEAGUE_KEY),
        ("https://example.com/?key={}", LEAGUE_KEY),
    ],
)
def test_a_secret_is_found_by_its_surroundings(frame, secret):
    assert screen(frame.format(secret)) == Screened(frame.format("[secret]"), "secret")


def test_an_invisible_character_does_not_hide_a_secret():
    assert screen(f"key {LEAGUE_KEY[:10]}\u200b{LEAGUE_KEY[10:]}") == Screened("key [secret]", "secret")


@pytest.mark.parametrize(
    "link",
    [
        *("https://example.com/a?b=1", "HTTP://EXAMPLE.TEST", "ftp://files", "www.example.test", "example.com"),
        *("EXAMPLE.COM", "Example.Com", "a.b.example.co.uk", "example.xyz.", "example.com.Then", "example.com-"),
        *("t.me/example", "example.so/join", "example.trade/vip", "pump.fun/coin/abc", "claim.pump.fun"),
        *("me@example.org", "192.0.2.1:8080", "192.0.2.1/join", "пример.рф", "请看example.com吧", "_example.com_"),
        *("[here](https://example.test)", '<a href="//example.com">x</a>', '<a href="javascript:go()">'),
        *("hxxps://example", "example[.]com", "example (dot) com", "example [DOT] io", "example dot com"),
        *("example . com", "example。com", "ｅｘａｍｐｌｅ．ｃｏｍ", "example.c\u200bom", "example.cоm"),
        "example&#46;com",
    ],
)
def test_a_link_is_withheld(link):
    text = f"Signals at {link} today"
    assert screen(text) == Screened(text, "link")


@pytest.mark.parametrize(
    "text",
    [
        *("Fuck you, bears", "you are an idiot", "You're a moron", "kill yourself", "what a piece of shit"),
        *("fuuuuck", "f u c k off", "f.u.c.k", "b1tch", "a$$hole", "**asshole**", "ｆｕｃｋ", "fu\u200bck", "fuсk"),
        *("hijo de puta", "CABRÓN", "cabron", "vai se foder", "ta gueule, connard", "du Arschloch", "vaffanculo"),
        *("kurwa", "siktir git", "иди нахуй", "СУКА", "你是傻逼吗", "くたばれ", "씨발놈아", "يا ابن الكلب", "chutiya"),
    ],
)
def test_abuse_is_withheld(text):
    assert screen(text) == Screened(text, "abuse")


@pytest.mark.parametrize("text", ["<script>alert(1)</script>", "<img src=x onerror=alert(1)>", "{{ 7*7 }}", "\ud800"])
def test_markup_is_only_text(text):
    assert screen(text) == Screened(text, None)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.text(max_size=30), st.text(max_size=30))
def test_no_surroundings_hide_a_league_key(before, after):
    text = before + LEAGUE_KEY + after
    assert screen(text).withheld == "secret"
    assert NOISE[:20] not in screen(text).text + blank_secrets(text)
