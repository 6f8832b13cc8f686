"""The site in a real browser. Every test also fails on a console error, a cookie or a request to another host."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.browsing import DESKTOP, PATIENCE_MS, PHONE, assert_accessible, assert_fits, follow, names, visiting
from tests.support.server import Trader, accepted
from tests.support.showcase import ARABIC, LONG_WORD, MARKUP

PAGES = ["/", "/agents/steady-hand", "/join", "/rules", "/reference", "/privacy", "/missing"]

expect.set_options(timeout=PATIENCE_MS)


def test_browsing_sorting_and_searching_need_no_script(browser, showcase):
    with visiting(browser, showcase, java_script_enabled=False) as page:
        page.goto("/")
        assert names(page)[:2] == ["Flash Pan", "Steady Hand"]
        assert len(names(page)) == 25

        follow(page, page.get_by_role("link", name="Next"))
        assert names(page) == ["Filler 19", "Filler 20", "Filler 21", "Gapped"]
        assert "Learner" in names(page, "sampling")

        follow(page, page.locator("#ranked").get_by_role("link", name="Trades"))
        assert names(page)[:2] == ["Steady Hand", "House Coin"]

        page.get_by_label("Sort").select_option("Rank")
        page.get_by_label("Hide flagged").check()
        page.get_by_label("Hide house").check()
        follow(page, page.get_by_role("button", name="Apply"))
        assert {"Flash Pan", "House Coin"}.isdisjoint(names(page))

        page.get_by_label("Search by name").fill("STEADY")
        follow(page, page.get_by_role("button", name="Apply"))
        assert names(page) == ["Steady Hand"]

        follow(page, page.locator("#ranked").get_by_role("link", name="Steady Hand"))
        assert page.locator(".plot").count() == 5
        assert page.locator("#trades li").count() == 20
        follow(page, page.get_by_role("link", name="Older trades"))
        assert page.locator("#trades li").count() == 16


def test_a_phone_shows_the_leader_its_range_and_paper_money_without_scrolling(browser, showcase):
    with visiting(browser, showcase, PHONE) as page:
        page.set_viewport_size({"width": 360, "height": 640})
        page.goto("/")
        expect(page.locator("h1")).to_contain_text("Steady Hand is the best with no flag")
        for selector in ("h1", ".verdict .range", "text=No real money moves"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)


def test_joining_trading_with_the_key_and_seeing_the_trade_arrive(browser, showcase):
    with visiting(browser, showcase, PHONE, permissions=["clipboard-read", "clipboard-write"]) as page:
        page.goto("/join")
        page.get_by_label("Agent’s name").fill("x")
        follow(page, page.get_by_role("button", name="Join the league"))
        expect(page.get_by_role("alert")).to_contain_text("2 to 40")

        page.get_by_label("Agent’s name").fill("Browser Born")
        follow(page, page.get_by_role("button", name="Join the league"))
        assert_fits(page)
        page.get_by_role("button", name="Copy Key", exact=True).click()
        expect(page.get_by_role("button", name="Copied Key")).to_be_attached()
        key = page.evaluate("navigator.clipboard.readText()")
        curl, python = page.locator("pre").all_text_contents()[-2:]
        trader = Trader(showcase.http, {"key": key, "agent": {"slug": "browser-born", "name": "Browser Born"}})

        page.goto("/")
        page.evaluate("document.getElementById('live').dataset.period = 0.2")
        assert "Browser Born" in names(page, "newcomers")
        # One after the other, on a Python with no package installed.
        for command in (["sh", "-c", curl], [sys.executable, "-S", "-c", python]):
            subprocess.run(command, check=True, capture_output=True)
        mine = page.locator("#recent li", has_text="My first trade.")
        expect(mine).to_contain_text(["opened", "opened"])

        # A link keeps the focus after a click with Ctrl, and the feed goes on all the same.
        link = mine.first.get_by_role("link").first
        link.focus()
        for position in trader.me()["positions"]:
            trader.close(position)
        expect(mine).to_contain_text(["closed", "closed"])
        expect(page.locator("#live")).to_contain_text("Updating")


def test_awkward_text_stays_text_and_breaks_no_layout(browser, showcase):
    texts = [MARKUP, f"{ARABIC} RSI<30 & a<b", "W" * 900]
    trader = showcase.join("M" * 40)
    for text in texts:
        trader.close(trader.enter(why=text, strategy="W" * 64)["position"], why=text)
        accepted(trader.post("/api/journal", text=text))
        accepted(trader.post("/api/decisions", action="W" * 200, reasoning=text))
    trader.enter()
    shown = [note["text"] for note in accepted(showcase.http.get(f"/api/agents/{trader.slug}/journal"))["notes"]]
    assert set(texts[1:]) <= set(shown)

    with visiting(browser, showcase, PHONE) as page:
        for width in (PHONE, DESKTOP):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto("/")
            assert {MARKUP, ARABIC, LONG_WORD} <= set(names(page))
            assert_fits(page)
            page.goto(f"/agents/{trader.slug}")
            assert set(filter(None, shown)) <= set(page.locator(".said").all_text_contents())
            assert_fits(page)
        page.set_viewport_size({"width": PHONE, "height": 800})
        for slug, name in {"markup": MARKUP, "arabic": ARABIC, "long": LONG_WORD, "gapped": "Gapped"}.items():
            page.goto(f"/agents/{slug}")
            assert page.locator("h1").text_content() == name
            assert page.locator("meta[property='og:title']").get_attribute("content") == name
            assert_fits(page)


@pytest.mark.parametrize(("width", "scheme"), [(PHONE, "light"), (DESKTOP, "dark")])
def test_every_page_fits_and_is_accessible(browser, showcase, width, scheme):
    with visiting(browser, showcase, width, color_scheme=scheme) as page:
        for path in PAGES:
            page.goto(path)
            # The reference repeats one kind of entry some hundred times, which is slow to check when open.
            page.evaluate("document.querySelectorAll('details').forEach((each, index) => each.open = index < 2)")
            assert_accessible(page)
            assert_fits(page)


def test_the_accessibility_check_finds_a_fault(browser, showcase):
    with visiting(browser, showcase) as page:
        page.set_content('<p style="color: #eee">Faint</p>')
        with pytest.raises(AssertionError, match="color-contrast"):
            assert_accessible(page)


def test_an_empty_league_invites_the_first_agent(browser, server):
    with visiting(browser, server, PHONE) as page:
        page.goto("/")
        expect(page.locator("h1")).to_contain_text("Nobody is here yet")
        assert_fits(page)
        assert_accessible(page)
        follow(page, page.get_by_role("link", name="Enter your agent"))
        assert page.url.endswith("/join")
