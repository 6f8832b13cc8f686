"""A record is one line that no stranger can forge, and it tells no secrets."""

import json
import logging
import subprocess
import sys

import pytest

from app.access.keys import new_invite_code, new_key
from app.cli.logs import formatter_for
from app.settings import Settings
from tests.support.server import ROOT

SETTINGS = {"database_url": "postgresql://league:open%20sesame@db/league", "secret": "the league's own"}
FORGERY = 'x\n2026-01-01T00:00:00.000Z ERROR forged\r\u2028\x85\x1b[2J\ud800"}\n{"level": "ERROR"}'


def written(message, *arguments, error=None, on_terminal=False, **settings):
    exc_info = error and (type(error), error, None)
    record = logging.LogRecord("app.test", logging.WARNING, "", 0, message, arguments, exc_info)
    record.created = 86_400.25
    return formatter_for(Settings(**SETTINGS, **settings), on_terminal=on_terminal).format(record)


def test_it_is_text_on_a_terminal_and_json_elsewhere_unless_the_setting_says():
    text = "1970-01-02T00:00:00.250Z WARNING 3 left"
    fields = {"time": "1970-01-02T00:00:00.250Z", "level": "WARNING", "logger": "app.test", "message": "3 left"}
    assert written("%d left", 3, on_terminal=True) == written("%d left", 3, log_format="text") == text
    assert json.loads(written("%d left", 3)) == fields
    assert json.loads(written("%d left", 3, on_terminal=True, log_format="json")) == fields


def test_a_strangers_text_cannot_forge_a_line():
    line = written("%s", FORGERY, error=ValueError(FORGERY))
    assert (line.isascii(), line.isprintable(), json.loads(line)["message"]) == (True, True, FORGERY)
    first, *others = written("%s", FORGERY, error=ValueError(FORGERY), on_terminal=True).splitlines()
    assert first.endswith('{"level": "ERROR"}')
    assert all(each.startswith("    ") for each in others)
    assert "".join([first, *others]).isprintable()


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("from ('203.0.113.9', 4711)", "from ('[address]', 4711)"),
        ("from [2001:db8::7]:443 and 2001:db8:1:2:3:4:5:6", "from [[address]]:443 and [address]"),
        (f"key {new_key()} and invite {new_invite_code()}", "key [secret] and invite [secret]"),
        ("404 for url 'https://hooks.example/T0/hush?x=1'.", "404 for url '[url]'."),
        ("redis://:pw@cache:6379 is away", "[url] is away"),
        ("neither open sesame nor the league's own", "neither [secret] nor [secret]"),
        ("bybit:BTCUSDT at 2026-01-01T12:30:00.000Z, 1.5", "bybit:BTCUSDT at 2026-01-01T12:30:00.000Z, 1.5"),
    ],
    ids=["ipv4", "ipv6", "keys", "webhook", "redis", "settings", "ordinary"],
)
def test_what_is_private_leaves_messages_and_tracebacks(text, cleaned):
    fields = json.loads(written("%s", text, error=OSError(text)))
    assert (fields["message"], fields["traceback"]) == (cleaned, f"OSError: {cleaned}")


def test_a_record_is_bounded_and_a_faulty_one_shows_no_arguments():
    assert len(written("word " * 20_000, error=OSError("word " * 20_000))) < 25_000
    assert json.loads(written("%d", "private"))["message"] == "%d"


def test_what_python_would_print_by_itself_is_cleaned_too():
    program = """
import threading, warnings
from app.cli.logs import start_logging
def fail(): raise OSError("203.0.113.9")
start_logging()
warnings.warn("203.0.113.9")
thread = threading.Thread(target=fail)
thread.start(), thread.join()
fail()
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert [json.loads(line)["level"] for line in result.stderr.splitlines()] == ["WARNING", "ERROR", "CRITICAL"]
    assert (result.returncode, "203.0.113.9" in result.stderr) == (1, False)
