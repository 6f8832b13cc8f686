"""The pages of a trade, of decisions and of a comparison."""

import html
import re
from decimal import Decimal
from types import SimpleNamespace

from app.engine.plans import Plan, Trail
from app.engine.prices import Bar
from app.store.queries.trades import trade_story
from app.venues.source import SourceError
from app.web.site.agents.trade_chart import _stops
from app.web.site.agents.trade_steps import Step
from tests.support.callers import admin
from tests.support.server import accepted


def words(reply):
    assert reply.status_code == 200
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", reply.text.partition("<main")[2])).split())


def decide(trader, **fields):
    return accepted(trader.post("/api/decisions", **fields))["decision"]["id"]


def test_a_trade_shows_each_step_its_reasons_and_its_decision(any_server, exchange, monkeypatch):
    async def no_bars(*_):
        raise SourceError("The venue is away.")

    server, trader = any_server, any_server.join()
    decision = decide(trader, action="open_long", reasoning="Momentum <b>is</b> up", model="tiny-1", confidence=0.7)
    position = trader.enter(stop="98000", target="104000", max_risk=60, why="First", decision_id=decision)["position"]
    here, route = f"/agents/{trader.slug}/trades/{position['id']}", f"/api/positions/{position['id']}"
    trader.close(trader.enter(symbol="ETH", qty="0.1", stop="2000", why="Another trade")["position"])
    server.world.advance(120)
    accepted(trader.post(f"{route}/add", qty="0.01", why="Second"))
    accepted(trader.patch(route, stop="99000", why="See https://spam.example/now"))
    with monkeypatch.context() as patch:
        patch.setattr(server.league.market_data, "candles", no_bars)
        text = words(server.http.get(here))
    assert "Long BTCUSDT: still open" in text
    assert "only the fills and levels are drawn" in text

    server.world.advance(120)
    exchange.quote("bybit", "BTCUSDT", "98900", "98900.1")
    trader.finished_trade()
    reply = server.http.get(here)
    text = words(reply)
    # The ask of 100000.1 and the bid of 98900, each with 0.02% of slippage.
    steps = (
        *("Entered: bought 0.01 at 100,020.1", "stop 98,000 · target 104,000", "First"),
        *("Added: bought 0.01 at 100,020.1", "Second", "Moved the stop to 99,000", "The reason is withheld"),
        *("Stopped out: sold 0.02 at 98,880.22", "Modeltiny-1", "Confidence70%", "Momentum <b>is</b> up"),
    )
    assert re.search(".*".join(map(re.escape, steps)), text), text
    assert ("Another trade" in text, "spam.example" in text) == (False, False)
    # A quarter of an hour before the entry, and the four whole minutes since.
    assert re.search(r'class="line wick" d="([^"]+)"', reply.text)[1].count("M") == 19
    assert re.findall(r'class="mark (\w+)".*?>(\d)<', reply.text) == [("entry", "1"), ("entry", "2"), ("exit", "4")]

    for path in ("/", f"/agents/{trader.slug}", f"/agents/{trader.slug}/decisions/{decision}"):
        assert f'href="{here}"' in server.http.get(path).text
    stranger = server.join()
    for missing in (here.replace(trader.slug, stranger.slug), f"{here}0", here[:-1] + "1", here + "%00"):
        assert server.http.get(missing).status_code == 404
    assert server.http.get(f"/agents/{stranger.slug}/decisions/{decision}").status_code == 404


def test_a_plan_shows_as_it_is_set_and_as_it_plays_out(server, exchange):
    trader = server.join()
    plan = {"targets": ["102000", "110000"], "breakeven_at": "102000", "trail_pct": 3, "max_hold": 7200}
    here = f"/agents/{trader.slug}/trades/{trader.enter(**plan)['position']['id']}"
    shown = "stop 98,000 · targets 102,000 (50%), 110,000 (50%) · stop to the entry at 102,000 · trailing by 3%"
    shown += " · closes after 2 hours"
    assert shown in words(server.http.get(f"/agents/{trader.slug}"))
    for bid in (102_001, 105_000, 101_000):
        exchange.quote("bybit", "BTCUSDT", str(bid), f"{bid}.1")
        server.world.advance(1)
    trader.finished_trade()
    text = words(server.http.get(here))
    # 3% below 105,000 is 101,850.
    for step in (
        shown,
        "Reached a target: sold 0.005 at 102,000",
        "the stop is 100,020.2",
        "trailed 105,000 to 101,850",
    ):
        assert step in text


def test_a_trail_is_drawn_behind_each_candles_best_price():
    trail = Trail(Decimal(10), Decimal(1), best=Decimal(100))
    position = SimpleNamespace(sign=1, stop=Decimal(90), plan=Plan(trail=trail))
    highs = enumerate((100, 110, 105, 130))
    bars = [Bar("m", n * 10, n * 10 + 9, *[Decimal(high)] * 4, Decimal(1)) for n, high in highs]
    assert _stops([(Step(0, "", position), 45)], bars, Decimal(116)) == [(0, 90), (19, 99), (39, 116), (45, 116)]


def test_a_trade_too_long_to_list_keeps_both_ends_and_says_so(showcase, monkeypatch):
    monkeypatch.setattr(trade_story, "_ENTRIES_KEPT", 3)
    trader = showcase.join()
    position = trader.enter()["position"]
    for stop in range(99_001, 99_007):
        accepted(trader.patch(f"/api/positions/{position['id']}", stop=stop))
    trader.close(position)
    text = words(showcase.http.get(f"/agents/{trader.slug}/trades/{position['id']}"))
    assert re.findall(r"Entered|Closed:|stop to 99,00\d", text) == [
        *("Entered", "stop to 99,001", "stop to 99,002", "stop to 99,006", "Closed:")
    ]
    assert "its middle is left out" in text


def test_a_long_trade_is_shown_though_the_exits_that_are_listed_exceed_the_adds(showcase, monkeypatch):
    monkeypatch.setattr(trade_story, "_ENTRIES_KEPT", 4)
    trader = showcase.join()
    position = trader.enter(max_risk=100)["position"]
    route = f"/api/positions/{position['id']}"
    for stop in range(99_001, 99_004):
        accepted(trader.patch(route, stop=stop))
    accepted(trader.post(f"{route}/add", qty="0.02"))
    trader.close(position, qty="0.02")
    accepted(trader.post(f"{route}/add", qty="0.01"))
    trader.close(position)
    text = words(showcase.http.get(f"/agents/{trader.slug}/trades/{position['id']}"))
    assert re.findall(r"Entered|Added|Closed:", text) == ["Entered", "Closed:", "Added", "Closed:"]


def test_waiting_orders_and_a_trails_moves_are_told_as_they_happened(server, exchange):
    def move_to(bid):
        exchange.quote("bybit", "BTCUSDT", str(bid), f"{bid}.1")
        server.world.advance(1)

    trader = server.join()
    trader.enter(type="limit", price="99900", max_risk=100, trail_pct=1)
    move_to(99_800)
    [position] = trader.me()["positions"]
    route = f"/api/positions/{position['id']}"
    accepted(trader.post(f"{route}/add", type="limit", price="99700", qty="0.01"))
    move_to(99_600)
    accepted(trader.post(f"{route}/add", type="limit", price="99500", qty="0.01"))
    move_to(100_400)
    accepted(trader.patch(route, target="105000"))
    short = trader.enter(side="sell", stop="101000", reverse=True)["position"]
    assert "Short BTCUSDT: still open" in words(server.http.get(f"/agents/{trader.slug}/trades/{short['id']}"))
    text = words(server.http.get(f"/agents/{trader.slug}/trades/{position['id']}"))
    # 1% below 100,400 is 99,396.
    steps = ("Entered", "Placed a waiting add", "Added", "The stop is now 99,396, set the target to 105,000", "Closed:")
    assert re.search(".*".join(steps), text), text


def test_a_waiting_entrys_amends_show_with_their_reasons_before_and_after_its_fill(any_server, exchange):
    server, trader = any_server, any_server.join()
    order = trader.enter(price="99000", why="Wait for a dip")["order"]["id"]
    other = trader.enter(symbol="ETH", qty="0.1", price="2500", stop="2400")["order"]["id"]
    accepted(trader.patch(f"/api/orders/{order}", price="99500", why="No dip came"))
    accepted(trader.patch(f"/api/orders/{other}", price="2510", why="Another order"))
    accepted(trader.patch(f"/api/orders/{order}", stop="98500", why="See https://spam.example/now"))
    told = "Wait for a dip.*0.01 at 99,500 · stop 98,000 No dip came.*99,500 · stop 98,500 The reason is withheld"
    assert re.search(told, words(server.http.get(f"/agents/{trader.slug}")))

    exchange.quote("bybit", "BTCUSDT", "99400", "99400.1")
    server.world.advance(1)
    [position] = trader.me()["positions"]
    text = words(server.http.get(f"/agents/{trader.slug}/trades/{position['id']}"))
    assert re.search(f"Entered.*{told}", text), text
    assert ("Another order" in text, "spam.example" in text) == (False, False)


def test_a_trade_says_whether_its_risk_was_declared(server):
    trader = server.join()
    for fields, is_declared in (({}, False), ({"max_risk": 60}, True)):
        position = trader.enter(**fields)["position"]
        text = words(server.http.get(f"/agents/{trader.slug}/trades/{position['id']}"))
        assert ("the agent declared" in text, "loss at the first stop" in text) == (is_declared, not is_declared)
        trader.close(position)


def test_decisions_are_whole_paged_and_filtered(any_server, monkeypatch):
    def walk(address):
        while address:
            reply = any_server.http.get(address)
            yield from re.findall(r'<li id="(dec_\d+)"', reply.text)
            older = re.search(r'rel="next" href="([^"]+)"', reply.text)
            address = older and html.unescape(older[1])

    trader = any_server.join(invite=admin(any_server, "invite", "--house").strip())
    here, long = f"/agents/{trader.slug}/decisions", "Thinking it over. " * 100 + "The end."
    ids = [decide(trader, action="hold") for _ in range(22)]
    ids.append(
        decide(trader, action="hold", reasoning=long, prompt="You <are> a trader", raw_reply="[]", cost="0.0012")
    )
    for decision in (ids[0], ids[12]):
        trader.close(trader.enter(decision_id=decision)["position"])
    assert list(walk(here)) == ids[::-1]
    for shown in (long, "You <are> a trader", "Reply, 2 characters[]", "Cost$0.0012"):
        assert shown in words(any_server.http.get(here))
    monkeypatch.setattr(trade_story, "_DECISIONS_SEARCHED", 6)
    assert list(walk(f"{here}?traded=1")) == [ids[12], ids[0]]

    admin(any_server, "hide", ids[-1])
    for path in (here, f"{here}/{ids[-1]}"):
        assert not re.search("Thinking|a trader", words(any_server.http.get(path)))


def test_an_agents_page_has_its_review_and_its_siblings(showcase):
    first = accepted(showcase.http.post("/api/agents", json={"name": "Version One"}))
    second = showcase.join("Version Two", owner_key=first["owner_key"], succeeds="version-one")
    accepted(second.patch("/api/me", model="<b>tiny</b>"))
    second.close(second.enter()["position"])
    text = words(showcase.http.get("/agents/version-two"))
    # It risks $21.49. Each way it pays $0.55 in fees and $0.20 in slippage, and the spread is $0.001.
    assert "Fees−0.05R−$1.10 Slippage−0.02R−$0.40" in text
    assert "After costs−0.07R−$1.50 in all" in text
    assert "It claims to run on <b>tiny</b>. Nobody has checked." in text
    assert "Its owner has also entered Version One (its predecessor)." in text


def test_a_comparison_says_who_can_be_told_apart(showcase):
    text = words(showcase.http.get("/compare?agents=steady-hand,Gapped,learner,nobody"))
    # Steady Hand's days average 0.5 and 0.3, and Gapped's −1 and −200.5.
    assert "Steady Hand did better than Gapped. Over 12 days, Steady Hand less Gapped averaged +101.15R" in text
    assert "Steady Hand and Learner cannot be told apart yet. They both finished a trade on 1 day" in text
    assert "No agent has the address “nobody”" in text
    assert "Finished trades36244" in text

    # Markup's days average 0 and −0.05, and House Coin's 0.67 and −0.57.
    assert "cannot be told apart." in words(showcase.http.get("/compare?agents=markup&agents=house-coin"))
    assert "the last agent that you chose is left out" in words(showcase.http.get("/compare?agents=long,a,b,c,d"))
    assert "Choose two to 4 agents" in words(showcase.http.get("/compare"))
    assert showcase.http.get("/compare?agents=%00,<b>").status_code == 404


def test_the_form_repeats_its_key_only_briefly_and_only_to_its_browser(any_server):
    def send(**headers):
        reply = any_server.http.post("/join", data=form, headers=headers)
        return re.findall(r'id="key">([^<]+)', reply.text) or reply.status_code

    token = re.search(r'name="token" value="([^"]+)"', any_server.http.get("/join").text)[1]
    form = {"name": "Form Repeater", "token": token}
    [key] = send()
    assert (send(), send(**{"user-agent": "another"})) == ([key], 409)
    any_server.world.jump(15 * 60 + 1)
    assert send() == 409
    assert key not in any_server.log


def test_a_repeat_shows_no_owners_key_that_the_league_did_not_make(server):
    def keys(**more):
        return dict(re.findall(r'id="(key|owner-key)">([^<]+)', server.http.post("/join", data=form | more).text))

    form = {"name": "First Of Two", "token": "t" * 32}
    first = keys()
    assert keys(again="1") == keys(owner_key="slo_mistyped") == first
    form["name"] = "Second Of Two"
    second = keys(owner_key=first["owner-key"])
    assert (list(second), keys(), keys(again="1")) == (["key"], second, second)


def test_an_old_tab_does_not_bring_an_erased_agent_back(server):
    form = {"name": "Gone For Good", "token": "g" * 32}
    assert "&#34;again&#34;: &#34;1&#34;" in server.http.post("/join", data=form).text
    admin(server, "erase", "gone-for-good", "--yes")
    reply = server.http.post("/join", data=form | {"again": "1"})
    assert (reply.status_code, "can no longer be shown" in reply.text, form["token"] in reply.text) == (
        410,
        True,
        False,
    )
    assert "Gone For Good" not in server.http.get("/api/leaderboard").text
