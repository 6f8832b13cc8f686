import re

import pytest
from argon2 import PasswordHasher
from sqlmodel import select

from app.engine.times import HOUR_MS
from app.settings import SetupError
from app.store.tables.operator import OperatorSessionRow
from app.web.operator.sessions import Sessions
from tests.support.callers import BEHIND_PROXY, Place, admin
from tests.support.events import store_of
from tests.support.inprocess import running_league
from tests.support.seeding import seed_agent
from tests.support.server import accepted, wait_for
from tests.support.templates import copy_postgres_template

PASSWORD = "correct horse & bättery"
CHEAP = PasswordHasher(time_cost=1, memory_cost=64, parallelism=1)
HASH = CHEAP.hash(PASSWORD)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def guarded(request, tmp_path_factory):
    url = copy_postgres_template(request.getfixturevalue("postgres_server")) if request.param == "postgres" else None
    env = BEHIND_PROXY | {"LEAGUE_OPERATOR_PASSWORD_HASH": HASH, "LEAGUE_DATABASE_URL": url}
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

    def post(self, act, headers=None, at=None, **fields):
        """Returns the page that a browser would end on. `at` is the query of the page that the form was on."""
        form = {"act": act, "token": self.token, **fields}
        reply = self.place.request("POST", "/operator", self.headers | (headers or {}), data=form, params=at)
        return self.place.request("GET", reply.headers["Location"], self.headers) if reply.status_code == 303 else reply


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


def test_signing_out_ends_that_session_and_no_other_even_after_a_restart(guarded):
    operator, other = Operator(guarded), Operator(guarded)
    operator.place.request("POST", "/operator/logout", operator.headers, data={"token": operator.token})
    guarded.restart()
    assert 'type="password"' in operator.read().text
    assert operator.post("invite", label="after signing out").status_code == 403
    assert "after signing out" not in admin(guarded, "invites")
    assert "Private notes" in other.read().text


def test_the_page_opens_on_health(guarded):
    page = Operator(guarded).read().text
    checks = re.findall(r'<li class="\w+"><b>(.*?)</b>', page[: page.index("<h2>Agents")])
    assert {"Feed bybit", "Feed hyperliquid", "Owed bars", "Last night", "Last backup", "Disk"} <= set(checks)
    assert "11 of 11 markets have a fresh book" in page
    assert "The store holds" in page


def test_a_form_that_is_sent_twice_is_carried_out_once(guarded):
    operator, trader = Operator(guarded), guarded.join()
    first, second = (operator.post("invite", uses="1", label="twice") for _ in range(2))
    reloaded = operator.place.request("GET", str(first.url), operator.headers)
    (code,) = {re.search(r"sli_[\w-]+", page.text)[0] for page in (first, second, reloaded)}
    assert admin(guarded, "invites").count("twice") == 1
    assert code not in Operator(guarded).place.request("GET", str(first.url), Operator(guarded).headers).text
    with store_of(guarded) as database, database.reading() as session:
        assert code not in repr(session.exec(select(OperatorSessionRow)).all())
    operator.token = re.search('name="token" value="(.*?)"', reloaded.text)[1]
    assert code not in operator.post("invite", uses="1", label="twice").text
    assert admin(guarded, "invites").count("twice") == 2

    for _ in range(2):
        page = operator.post("rename", target=trader.slug, name="Clicked Twice", at={"agent": trader.slug})
        assert (page.status_code, "<h1><bdi>Clicked Twice" in page.text) == (200, True)


def test_a_key_that_is_reissued_twice_by_one_form_is_one_key(guarded):
    operator, trader = Operator(guarded), guarded.join()
    pages = [operator.post("reissue-key", target=trader.slug) for _ in range(2)]
    (trader.key,) = {re.search(r"slk_[\w-]+", page.text)[0] for page in pages}
    assert trader.me()["slug"] == trader.slug


def test_a_refused_form_keeps_its_page_and_its_typing(guarded):
    operator, trader = Operator(guarded), guarded.join()
    page = operator.post("block", target=trader.slug, reason='"Spam"', at={"agent": trader.slug}, **{"for": "a bit"})
    assert (page.status_code, f"<h1><bdi>{trader.name}" in page.text) == (422, True)
    assert ['name="for" value="a bit"' in page.text, 'name="reason" value="&#34;Spam&#34;"' in page.text] == [True] * 2
    page = operator.post("invite", uses="3", expires="soon", house="on", at={"search": "abc"}).text
    typed = ('name="uses" value="3"', 'name="house" checked', 'name="search" value="abc"', 'name="for" value=""')
    assert [each for each in typed if each not in page] == []


def test_a_block_with_no_end_shows_on_the_agents_row_and_page_with_a_way_to_lift_it(guarded):
    operator, trader = Operator(guarded), guarded.join()
    operator.post("block", target=trader.slug)
    row = re.search(r'<td class="name".*?</tr>', operator.read(search=trader.slug).text, re.DOTALL)[0]
    assert ("blocked" in row, 'value="unblock"' in row) == (True, True)
    page = operator.read(agent=trader.slug).text
    assert ("no end" in page, "lifted" in page, 'value="unblock"' in page) == (True, False, True)


def test_every_agent_is_on_some_page(guarded):
    now_ms = guarded.world.now_ms()
    with store_of(guarded) as database, database.writing() as session:
        for number in range(51):
            seed_agent(session, f"Ёж {number}", now_ms, last_seen_ms=now_ms)
    operator = Operator(guarded)
    first = operator.read(search="ЁЖ").text
    older = re.search(r'rel="next" href="(.*?)#', first)[1].replace("&amp;", "&")
    second = operator.place.request("GET", older, operator.headers).text
    assert re.findall(r"<bdi>Ёж (\d+)", first + second) == [str(number) for number in range(50, -1, -1)]
    assert ('rel="next"' in second, 'rel="prev"' in second) == (False, True)


def test_the_page_looks_after_people_too(guarded):
    operator, trader = Operator(guarded), guarded.join()
    accepted(trader.patch("/api/me", model="rude-1"))
    operator.post("notice", text="Back soon.")
    assert trader.me()["notice"].endswith("Back soon.")
    operator.post("clear-notice")
    assert trader.me().get("notice") is None
    page = operator.post("invite", uses="2", label="page group").text
    operator.post("revoke", target=re.findall(r"inv_\w+", page[: page.index("page group")])[-1])
    assert "page group\trevoked" in admin(guarded, "invites")
    operator.post("group", target=trader.slug, label="Night class")
    assert trader.slug in admin(guarded, "agents", "night class")
    operator.post("clear-profile", target=trader.slug)
    assert "rude-1" not in guarded.http.get(f"/api/agents/{trader.slug}").text
    trader.key = re.search(r"slk_[\w-]+", operator.post("reissue-key", target=trader.slug).text)[0]
    assert operator.post("erase", target=trader.slug, confirm="yes").status_code == 422
    trader.me()
    page = operator.post("erase", target=trader.slug, confirm=trader.slug, at={"agent": trader.slug})
    assert ("<h1><bdi>Erased agent" in page.text, trader.get("/api/me").status_code) == (True, 401)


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
