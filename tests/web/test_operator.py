import re

import pytest
from argon2 import PasswordHasher

from app.engine.times import HOUR_MS
from app.settings import SetupError
from app.web.operator.sessions import Sessions
from tests.support.callers import BEHIND_PROXY, Place
from tests.support.inprocess import running_league
from tests.support.server import accepted, wait_for

PASSWORD = "correct horse & bättery"
CHEAP = PasswordHasher(time_cost=1, memory_cost=64, parallelism=1)
HASH = CHEAP.hash(PASSWORD)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    env = BEHIND_PROXY | {"LEAGUE_OPERATOR_PASSWORD_HASH": HASH}
    with running_league(tmp_path_factory.mktemp("op"), env) as server:
        yield server


class Operator:
    def __init__(self, server):
        self.place = Place(server)
        self.login = self.place.request("POST", "/operator/login", data={"password": PASSWORD})
        self.headers = {"Cookie": self.login.headers["Set-Cookie"].partition(";")[0]}
        server.http.cookies.clear()
        self.token = re.search('name="token" value="(.*?)"', self.read().text)[1]

    def read(self, **params):
        return self.place.request("GET", "/operator", self.headers, params=params)

    def post(self, act, headers=None, **fields):
        form = {"act": act, "token": self.token, **fields}
        return self.place.request("POST", "/operator", self.headers | (headers or {}), data=form)


def test_there_is_no_page_without_a_password(server):
    assert server.http.get("/operator").status_code == 404
    assert server.http.post("/operator/login", data={"password": ""}).status_code == 404


def test_a_stranger_gets_only_the_form_and_ten_attempts(guarded):
    trader, place = guarded.join(), Place(guarded, "203.0.113.77")
    page = place.request("GET", "/operator", {"Cookie": "league_operator=99999999999999.a.b"})
    assert 'type="password"' in page.text
    assert trader.slug not in page.text
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert page.headers["Cache-Control"] == "no-store"

    passwords = [*(f"guess {number}" for number in range(10)), PASSWORD]
    attempts = [place.request("POST", "/operator/login", data={"password": each}) for each in passwords]
    assert [attempt.status_code for attempt in attempts] == [403] * 10 + [429]
    assert attempts[-1].headers["Retry-After"] == "600"
    assert not any("Set-Cookie" in reply.headers for reply in (page, *attempts))
    assert place.address not in guarded.log
    assert Operator(guarded).login.status_code == 303


def test_the_cookie_is_confined_and_signing_out_drops_it(guarded):
    operator = Operator(guarded)
    attributes = set(operator.login.headers["Set-Cookie"].split("; ")[1:])
    assert attributes == {"HttpOnly", "Max-Age=28800", "Path=/operator", "SameSite=strict"}
    over_tls = operator.headers | {"Origin": guarded.url.replace("http:", "https:")}
    out = operator.place.request("POST", "/operator/logout", over_tls, data={"token": operator.token})
    assert {"Max-Age=0", "Secure"} <= set(out.headers["Set-Cookie"].split("; "))


def test_a_form_needs_the_session_its_token_and_the_same_origin(guarded):
    operator, other, trader = Operator(guarded), Operator(guarded), guarded.join()
    for forgery in (
        {"token": ""},
        {"token": "é"},
        {"token": other.token},
        {"headers": {"Cookie": "league_operator="}},
        {"headers": {"Origin": "https://example.com"}},
        {"headers": {"Origin": "null"}},
        {"headers": {"Sec-Fetch-Site": "same-site"}},
    ):
        assert operator.post("delist", target=trader.slug, **forgery).status_code == 403
    accepted(guarded.http.get(f"/api/agents/{trader.slug}"))


def test_the_page_can_do_what_the_command_line_can(guarded):
    operator = Operator(guarded)
    code = re.search(r"sli_[\w-]+", operator.post("invite", uses="1", house="on").text)[0]
    trader = guarded.join(invite=code)
    order = trader.enter(why="rude", strategy="ruder")["order"]["id"]
    for act, expected in (
        ("hide", (None, "ruder")),
        ("hide-strategy", (None, None)),
        ("unhide", ("rude", None)),
        ("unhide-strategy", ("rude", "ruder")),
    ):
        assert f'value="{act}"' in operator.read(agent=trader.slug).text
        assert operator.post(act, target=order).status_code == 200
        assert (trader.orders()[0]["why"], trader.orders()[0]["strategy"]) == expected
    operator.post("rename", target=trader.slug, name="House Cat")
    operator.post("delist", target="house-cat")
    assert guarded.http.get("/api/agents/house-cat").status_code == 404
    operator.post("relist", target="house-cat")
    assert accepted(guarded.http.get("/api/agents/house-cat"))["house"]
    operator.post("block", target="house-cat", **{"for": "1d"})
    wait_for(lambda: trader.get("/api/me").status_code == 403, "the block")
    operator.post("unblock", target="house-cat")
    wait_for(lambda: trader.get("/api/me").is_success, "the block to be lifted")

    mistakes = [operator.post("invite", uses="0"), operator.post("delist", target="\0"), operator.post("dance")]
    assert [reply.status_code for reply in mistakes] == [422, 404, 422]


def test_strangers_text_stays_text(guarded):
    markup = '"><b onclick=x>'
    trader = guarded.join(about=markup, source=markup)
    for private in (True, False):
        accepted(trader.post("/api/journal", text=markup, private=private))
    operator = Operator(guarded)
    for page in (operator.read(), operator.read(agent=trader.slug), operator.read(search=markup)):
        assert "<b onclick" not in page.text
        assert "&lt;b onclick" in page.text


def test_a_session_ends_after_eight_hours_or_with_its_password_or_secret():
    sessions = Sessions(b"secret", HASH)
    session = sessions.begin(0)
    assert sessions.is_valid(session, 8 * HOUR_MS - 1)
    assert not sessions.is_valid(session, 8 * HOUR_MS)
    assert not sessions.is_valid(f"9{session}", 0)
    assert not Sessions(b"another", HASH).is_valid(session, 0)
    assert not Sessions(b"secret", CHEAP.hash(PASSWORD)).is_valid(session, 0)


def test_a_password_in_place_of_its_hash_stops_the_start():
    with pytest.raises(SetupError, match="league admin password"):
        Sessions(b"secret", PASSWORD)
