"""What visitors do in a real browser, step by step, where the plain way to build a page goes wrong."""

import re

import pytest
from playwright.sync_api import expect

from app.access.keys import secret_hash
from app.jobs.visits import Visits
from app.store.db.database import StoreError
from app.store.queries.agents import set_key_hash
from app.web.site import joining, prose
from tests.support.browsing import PATIENCE_MS, PHONE, assert_accessible, assert_fits, follow, names, visiting
from tests.support.contest_showcase import CONTESTANTS, served_contest
from tests.support.inprocess import running_league
from tests.support.server import Trader, accepted

SMALL_PHONE = {"width": 375, "height": 553}

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def no_walk_ins(tmp_path_factory):
    settings = {"LEAGUE_WALK_INS_PER_DAY": "0", "LEAGUE_EXPORT_RATE": "1/hour"}
    settings |= {"LEAGUE_SOURCE_URL": "https://code.example/league"}
    with running_league(tmp_path_factory.mktemp("closed"), settings) as server:
        yield server


def send_form(page, name=None):
    if name is not None:
        page.get_by_label("Agent’s name").fill(name)
    follow(page, page.get_by_role("button", name="Join the league"))


def test_the_key_survives_a_double_tap_a_reload_and_back(browser, showcase):
    with visiting(browser, showcase, PHONE) as page:
        page.goto("/join")
        page.get_by_label("Agent’s name").fill("Twice Tapped")
        # The first tap reaches the server, and its reply is never shown.
        page.evaluate("fetch('/join', {method: 'POST', body: new URLSearchParams(new FormData(document.forms[0]))})")
        send_form(page)
        key = page.locator("#key").text_content()
        assert (
            accepted(showcase.http.get("/api/me", headers={"authorization": f"Bearer {key}"}))["slug"] == "twice-tapped"
        )

        page.reload(wait_until="commit")
        expect(page.locator("#key")).to_have_text(key)
        follow(page, page.get_by_role("link", name="a public page"))
        page.go_back(wait_until="commit")
        expect(page.locator("#key")).to_have_text(key)
        owner = {"authorization": f"Bearer {page.locator('#owner-key').text_content()}"}
        assert len(accepted(showcase.http.get("/api/owner", headers=owner))["agents"]) == 1

        other_tab = page.context.new_page()
        other_tab.goto("/join")
        send_form(other_tab, "Twice Tapped")
        expect(other_tab.get_by_role("alert")).to_contain_text("That name is taken")


def test_a_refusal_is_on_screen_with_a_next_step_and_keeps_the_typing(browser, no_walk_ins, monkeypatch):
    def assert_refused(words):
        expect(page.get_by_role("alert")).to_contain_text(words)
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=0.99)
        expect(page.get_by_label("Agent’s name")).to_have_value("Patient One")

    async def fail(*_):
        raise StoreError("the database is away")

    code = no_walk_ins.run("admin", "invite").stdout.strip()
    with visiting(browser, no_walk_ins) as page:
        page.set_viewport_size(SMALL_PHONE)
        page.goto("/join?invite=sli_wrong")
        expect(page.locator(".lede").first).to_contain_text("Entry is by invite")
        send_form(page, "Patient One")
        assert_refused("ask the operator for a new one")

        page.get_by_label("Invite code").fill("")
        page.evaluate("document.forms[0].noValidate = true")
        send_form(page)
        assert_refused("takes no walk-ins. Ask the operator for an invite.")

        page.get_by_label("Invite code").fill(code.upper())
        with monkeypatch.context() as patch:
            patch.setattr(joining, "perform", fail)
            send_form(page)
        assert_refused("Press the button again")
        send_form(page)
        expect(page.locator("h1")).to_have_text("Patient One is in.")


def test_sorting_reversing_searching_and_back(browser, showcase):
    showcase.join("O'Brien")
    with visiting(browser, showcase) as page:
        page.goto("/")
        expect(page.locator("#behind")).to_contain_text("Number 1 is Flash Pan")
        page.get_by_label("Hide flagged").check()
        follow(page, page.get_by_role("button", name="Apply"))
        page.go_back()
        expect(page.get_by_label("Hide flagged")).not_to_be_checked()
        assert names(page)[0] == "Flash Pan"

        page.goto("/?sort=evidence")
        shown = [float(text.replace(",", "")) for text in page.locator("#ranked td.evidence").all_text_contents()]
        assert len(set(shown)) > 3
        assert shown == sorted(shown, reverse=True)

        page.goto("/?q=e&sort=name&page=2")
        later = names(page)
        follow(page, page.locator("#ranked").get_by_role("link", name="Agent", exact=True))
        backwards = names(page)
        # Learner has no rank, and stands among those who have.
        assert {"Learner", "Steady Hand", "House Coin"} <= set(backwards)
        assert backwards == sorted(backwards, key=str.casefold, reverse=True)
        assert backwards[: len(later)] == later[::-1]

        page.goto("/?q=o’brien")
        assert names(page, "sampling") == ["O'Brien"]


def test_agents_ticked_on_the_board_are_compared(browser, showcase):
    with visiting(browser, showcase, PHONE, java_script_enabled=False) as page:
        page.goto("/")
        for name in ("Steady Hand", "Filler 00"):
            page.get_by_label(f"Compare {name}").check()
        follow(page, page.get_by_role("button", name="Compare"))
        expect(page.locator("h1")).to_have_text("Steady Hand did better than Filler 00.")


def test_an_agents_page_follows_its_trading_and_the_new_pages_are_accessible(browser, showcase):
    trader = showcase.join("Watched " + "W" * 30)
    logged = trader.post("/api/decisions", action="open_long", reasoning="W" * 300, confidence=0.7, model="M" * 60)
    decision = accepted(logged)["decision"]["id"]
    with visiting(browser, showcase, PHONE) as page:
        page.goto(f"/agents/{trader.slug}")
        page.evaluate("document.getElementById('live').dataset.period = 0.2")
        position = trader.enter(why="A clear break", target="104000", decision_id=decision)["position"]
        trader.enter(symbol="ETH", qty="0.1", price="2000", stop="1900", why="Buying the dip")
        expect(page.locator("#positions")).to_contain_text("A clear break")
        expect(page.locator("#waiting")).to_contain_text("Buying the dip")
        trader.close(position)
        follow(page, page.locator("#trades").get_by_role("link", name="Long BTCUSDT"))
        expect(page.locator("h1")).to_contain_text("Long BTCUSDT: closed")

        here = f"/agents/{trader.slug}"
        compare = f"/compare?agents=steady-hand,long,markup,{trader.slug}"
        for path in (page.url, f"{here}/decisions", f"{here}/decisions/{decision}", compare):
            page.goto(path)
            assert_fits(page)
            for scheme in ("light", "dark"):
                page.emulate_media(color_scheme=scheme)
                assert_accessible(page)


def test_downloads_have_names_a_refused_one_gets_a_page_and_the_verifier_can_be_had(browser, no_walk_ins):
    trader = no_walk_ins.join("Exported", invite=no_walk_ins.run("admin", "invite").stdout.strip())
    with visiting(browser, no_walk_ins) as page:
        page.goto(f"/agents/{trader.slug}")
        expect(page.locator("#verify")).to_contain_text("pip install 'git+https://code.example/league'")
        for link, name in (("this agent’s ledger", "exported-ledger.jsonl"), ("trades as CSV", "exported-trades.csv")):
            with page.expect_download() as download:
                page.get_by_role("link", name=link).click()
            assert download.value.suggested_filename == name
        follow(page, page.get_by_role("link", name="equity as CSV"))
        expect(page.locator("main")).to_contain_text(re.compile("Error 429.*Try again in", re.DOTALL))
        assert page.inner_text("main").count("Try again") == 1

        page.goto("/privacy")
        expect(page.locator("main")).to_contain_text("has not published a contact")


def test_the_rules_work_a_trade_through(browser, showcase):
    with visiting(browser, showcase) as page:
        page.goto("/rules")
        # 10 at 100.02 pays 0.55011. The stop fills at 97.9804, losing 20.396 and paying 0.53889. The target pays 0.208.
        for words in ("taker fee of $0.55", "fill at 97.9804", "risk is $21.49", "$39.04, or +1.82R"):
            expect(page.locator("#worked")).to_contain_text(words)
        expect(page.locator("#fills")).to_contain_text("fills at once, and pays the taker fee")
        expect(page.locator("#risk")).to_contain_text("the fee to enter, the fee to leave and the stop’s slippage")


def test_a_reload_or_back_is_no_second_referral(browser, showcase, monkeypatch):
    visits = []
    monkeypatch.setattr(Visits, "count", lambda _, visit: visits.append(visit))
    with visiting(browser, showcase) as page:
        page.goto("/privacy?ref=launch", referer="http://news.example/")
        page.reload()
        page.goto("/missing")
        page.go_back()
    assert [(visit["referrer"], visit["ref"]) for visit in visits if len(visit) > 2] == [("news.example", "launch")]


@pytest.mark.parametrize(
    ("error", "status", "words"), [(StoreError, 503, "out of reach"), (RuntimeError, 500, "That is our fault")]
)
def test_a_failure_gets_a_page(browser, showcase, monkeypatch, error, status, words):
    def fail(*_, **__):
        raise error("a detail that no visitor should see")

    monkeypatch.setattr(prose, "show_page", fail)
    with visiting(browser, showcase, PHONE) as page:
        assert page.goto("/privacy").status == status
        expect(page.locator("h1")).to_contain_text(words)
        assert "a detail" not in page.content()
        assert_fits(page)


def test_a_tie_is_called_a_tie_and_a_finished_contest_does_not_update(browser, tmp_path):
    level = {name: (0, "0.12", "0", [[1]]) for name in ("Early", "Later", "Last")}
    with (
        served_contest(tmp_path, "season", days_left=0, contestants=level) as server,
        visiting(browser, server) as page,
    ):
        page.goto("/report")
        expect(page.locator("h1")).to_have_text("Early won, on a tie-break.")
        expect(page.locator(".lede").first).to_contain_text(
            "It is a tie: 3 agents had the same return, +0.12%. Early is ahead of Later only because it joined first."
        )
        page.goto("/")
        expect(page.locator(".lede").first).to_contain_text("It is tied on return")
        assert "Updating" not in page.locator("main").inner_text()


def test_todays_count_is_never_paired_with_last_nights_average(browser, tmp_path):
    only = {"Thrifty": CONTESTANTS["Thrifty"]}
    with served_contest(tmp_path, "hold-challenge", contestants=only) as server, visiting(browser, server) as page:
        with server.database.writing() as session:
            set_key_hash(session, 1, secret_hash("thrifty"))
        trader = Trader(server.http, {"key": "thrifty", "agent": {"slug": "thrifty", "name": "Thrifty"}})
        trader.close(trader.enter(venue="kraken")["position"])
        for path in ("/", "/agents/thrifty"):
            page.goto(path)
            # Five times 1.2, −1, 2 and −0.5 average 0.425.
            verdict = (
                r"At the last scoring, over 20 trades on 10 days it averaged \+0\.4[23]R.* It has finished 1 more since"
            )
            expect(page.locator(".lede").first).to_contain_text(re.compile(verdict))
        expect(page.locator("#figures")).to_contain_text(re.compile(r"Now\s*Trades21.*Scored20 trades", re.DOTALL))
        expect(page.get_by_text("Its latest 21 trades")).to_be_visible()
